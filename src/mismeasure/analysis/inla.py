"""Fitting a latent Gaussian model."""

from collections.abc import Iterable
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from mismeasure.analysis.export.saved_latent_model import CLASSES, model_content, restored_model
from mismeasure.analysis.export.saved_posterior import posterior_content, require_same_parameters, restored_posterior
from mismeasure.analysis.latent.contents import Contents, of_compiled
from mismeasure.analysis.latent.densities import beside_prior
from mismeasure.analysis.latent.result import LatentResult
from mismeasure.analysis.loading import KINDS
from mismeasure.exceptions import ModelError, suggest
from mismeasure.model.assembly.builder import Compiled
from mismeasure.model.latent_gaussian import LatentGaussianModel
from mismeasure.options import checked_options
from mismeasure.results.intervals import Interval
from mismeasure.results.marginals import COLUMNS
from mismeasure.results.posterior import Posterior, infer
from mismeasure.results.surfaces import require_spatial, surface_at
from mismeasure.storage import netcdf
from mismeasure.storage.atomic import PathLike
from mismeasure.study.spec.specification import one_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

KIND = "latent Gaussian model"


@dataclass(frozen=True, eq=False, repr=False)
class InlaResult(LatentResult):
    """Posterior marginals of a latent Gaussian model. Parameters that are fixed at a number are left out."""

    compiled: Compiled
    posterior: Posterior
    model: LatentGaussianModel
    y: Any

    def fixed_effects(self, level: float = 0.95) -> pd.DataFrame:
        """The coefficients of `Intercept` and `FixedEffects`."""
        summary = self.summary(level)
        return summary[summary.index.isin(self.compiled.fixed_effects)]

    def hyperparameters(self, level: float = 0.95) -> pd.DataFrame:
        """Each likelihood's copy coefficients and own parameters, then those of the components. Spreads are sds."""
        summary = self.summary(level)
        return summary[~summary.index.isin(self.compiled.fixed_effects)]

    def random_effects(self, name: str, level: float = 0.95) -> pd.DataFrame:
        """The named component's values, one row a level."""
        effects = self.compiled.effects
        if name not in effects:
            raise ModelError(f"The model has no latent component {name!r}. {suggest(name, effects)}")
        effect, interval = effects[name], Interval(level)
        if effect.vanishes:
            figures = np.zeros((effect.size, len(COLUMNS)))
        else:
            figures = self.posterior.latent(effect.block.source, interval=interval)[effect.block.nodes]
        return interval.table(figures, effect.labels)

    def surface(self, name: str, at: Any = None, level: float = 0.95) -> pd.DataFrame:
        """A Matern field at the places in the table `at`, by default on a grid about its locations."""
        return surface_at(self.posterior, require_spatial(self.compiled.effects.get(name), name), at, Interval(level))

    def plot(self, kind: str = "marginals", what: Any = None, *, figure: "Figure | None" = None) -> "Figure":
        """Draw the "marginals" or "estimates" of parameters, the "effects" by level, or the "map" of a Matern field.

        `what` names the parameters or components. `figure` is an empty one to draw on.
        """
        from mismeasure.analysis.export.plotting import chosen_names
        from mismeasure.presentation.plots.effects import plot_effects
        from mismeasure.presentation.plots.estimates import plot_estimates, plot_marginals
        from mismeasure.presentation.plots.maps import plot_maps

        effects, parameters = self.compiled.effects, self.posterior.reported
        fields = [name for name, effect in effects.items() if effect.component.is_continuous]
        if one_of(kind, ("marginals", "estimates", "effects", "map"), "kind of plot") == "map":
            name = chosen_names(what, fields, fields, "Matern field")[0]
            return plot_maps(name, self.surface(name), effects[name], figure)
        if kind == "effects":
            names = chosen_names(what, effects, effects, "latent component")
            return plot_effects({name: self.random_effects(name) for name in names}, figure)
        names = chosen_names(what, parameters, parameters, "parameter")
        if kind == "estimates":
            return plot_estimates(self.summary().loc[names], None, "parameters", figure)
        return plot_marginals({name: beside_prior(self.posterior, name) for name in names}, figure)

    def save(self, path: PathLike) -> None:
        """Write a NetCDF file for `mismeasure.load`. It holds the model's data."""
        content = {"model": model_content(self.model, self.y), **posterior_content(self.posterior)}
        netcdf.write(path, KIND, KINDS[KIND][0], content)

    @cached_property
    def _contents(self) -> Contents:
        return of_compiled(self.compiled)

    def __repr__(self) -> str:
        table = self.summary().to_string(float_format="{:.4g}".format)
        return f"{table}\n\nLog marginal likelihood: {self.log_marginal_likelihood:.2f}"


@checked_options
def inla(model: LatentGaussianModel, y: Any, *, int_strategy: str = "auto", strategy: str = "units") -> InlaResult:
    """Fit the model to the response `y`, in which NaN marks a row that was not observed.

    `int_strategy` is the rule over the hyperparameters: "auto", "grid", "ccd", or "eb" to hold them at their mode.
    `strategy="laplace"` leaves true values in the sparse field, as classical INLA does, where "units" integrates
    each one out.
    """
    if not isinstance(model, LatentGaussianModel):
        raise ModelError(f"inla takes a LatentGaussianModel, not {type(model).__name__}.")
    model, y = deepcopy((model, y))  # the result must outlast any change to the caller's arrays
    compiled = model.compile(y)
    return InlaResult(compiled, infer(compiled.model, int_strategy=int_strategy, strategy=strategy), model, y)


def restore(stored: netcdf.Stored, classes: Iterable[type]) -> InlaResult:
    """For `load`. The model is compiled again, and keeps the default priors that it was fitted with."""
    content = stored.content([*CLASSES, *classes])
    model, y = restored_model(content["model"], classes)
    compiled = model.compile(y)
    require_same_parameters(stored, content, compiled.model)
    described = replace(compiled.model, parameters=tuple(content["parameters"]))
    posterior = restored_posterior(stored, content, described, sum(table.rows for table in described.tables))
    return InlaResult(replace(compiled, model=described), posterior, model, y)
