"""Fitting a latent Gaussian model."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mismeasure.exceptions import ModelError, suggest
from mismeasure.model.assembly.builder import Compiled
from mismeasure.model.latent_gaussian import LatentGaussianModel
from mismeasure.options import checked_options
from mismeasure.results.core import PosteriorResult
from mismeasure.results.intervals import Interval
from mismeasure.results.marginals import COLUMNS
from mismeasure.results.posterior import Posterior, infer
from mismeasure.results.surfaces import require_spatial, surface_at


@dataclass(frozen=True, eq=False, repr=False)
class InlaResult(PosteriorResult):
    """Posterior marginals of a latent Gaussian model. Parameters that are fixed at a number are left out."""

    compiled: Compiled
    posterior: Posterior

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

    def surface(self, name: str, at: Any = None) -> pd.DataFrame:
        """A Matern field at the places in the table `at`, by default on a grid about its locations."""
        return surface_at(self.posterior, require_spatial(self.compiled.effects.get(name), name), at)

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
    compiled = model.compile(y)
    return InlaResult(compiled, infer(compiled.model, int_strategy=int_strategy, strategy=strategy))
