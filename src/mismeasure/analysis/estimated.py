"""A study fitted by one of the classical methods."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd
from scipy.special import ndtri

from mismeasure.analysis.predict.curves import Contrasts
from mismeasure.analysis.result import Fit
from mismeasure.arrays import Array
from mismeasure.estimators.method import Estimate, Method
from mismeasure.exceptions import ModelError
from mismeasure.options import checked_methods
from mismeasure.presentation.estimates import method_sections
from mismeasure.presentation.printout import printout
from mismeasure.results.pickling import Picklable
from mismeasure.study import limits
from mismeasure.study.spec.specification import one_of
from mismeasure.study.study import Study

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_PANELS = 24
OWNERS = {
    "log_likelihood": "'ml' or 'naive', with the model's standard errors",
    "profile": "'ml' or 'naive', with the model's standard errors",
    "pooling": "'mi'",
    "simulated": "'simex'",
    "extrapolated": "'simex'",
    "failures": "'rc', 'eee' or 'simex', with se='bootstrap'",
}


class NotOfferedError(ModelError, AttributeError):
    """A fit was asked for something that its method cannot give."""


@checked_methods
@dataclass(frozen=True, eq=False, repr=False)
class EstimatedFit(Picklable):
    """Estimates with standard errors and confidence intervals. Print it for an account in words.

    Some methods add to it. ML and the naive fit: `log_likelihood`, and `profile(name, level=0.95)` for a
    profile-likelihood interval. MI: `pooling`, the degrees of freedom and fraction of missing information. SIMEX:
    `simulated` and `extrapolated`, by lambda. A bootstrap: `failures`, the reason for each failed resample.
    """

    study: Study
    method: Method
    estimate: Estimate

    def summary(self) -> pd.DataFrame:
        """The estimate (as both mean and q50), its standard error (sd), and its 95% interval."""
        return self.estimate.table.copy()

    def covariance(self) -> pd.DataFrame:
        """Of the estimates, as they are reported."""
        return self.estimate.covariance.copy()

    @property
    def rows(self) -> int:
        """How many entered the outcome's regression."""
        return self.estimate.rows

    def ratio(
        self, name: str | None = None, *, per: Any = None, fold: Any = None, start: Any = None, at: Any = None
    ) -> pd.DataFrame:
        """The odds, rate or hazard ratio, with the arguments of `Fit.ratio`."""
        return _WaldContrasts(cast(Any, self)).steps(name, True, per, fold, start, at)

    def difference(
        self, name: str | None = None, *, per: Any = None, fold: Any = None, start: Any = None, at: Any = None
    ) -> pd.DataFrame:
        """The change in the linear predictor, with the arguments of `Fit.difference`."""
        return _WaldContrasts(cast(Any, self)).steps(name, False, per, fold, start, at)

    def curve(
        self, name: str, values: Any = None, *, reference: Any = None, at: Any = None, scale: str | None = None
    ) -> pd.DataFrame:
        """The dose-response curve with a pointwise band, with the arguments of `Fit.curve`."""
        if isinstance(name, str) and name in self.study.specification.effects:
            raise ModelError(f"The levels of {name!r} have a posterior, not estimates. Fit with method='bayes'.")
        return _WaldContrasts(cast(Any, self)).curve(name, values, reference, at, scale)

    def plot(self, names: Any = None, *, figure: "Figure | None" = None) -> "Figure":
        """The named parameters, by default the outcome's coefficients. For SIMEX, with their extrapolation."""
        from mismeasure.presentation.plots.methods import plot_side_by_side, plot_simex

        table, details = self.estimate.table, self.estimate.details
        if "simulated" in details:
            chosen = chosen_parameters(self.study, names, details["simulated"].columns)
            return plot_simex(details["simulated"], details["extrapolated"], table.loc[chosen], figure)
        chosen = chosen_parameters(self.study, names, table.index)
        return plot_side_by_side({name: table.loc[[name]].set_axis([self.method.label]) for name in chosen}, figure)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not (name in OWNERS or hasattr(Fit, name) or name == "posterior"):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        if name not in self.estimate.details:
            owners = OWNERS.get(name, "'bayes'")
            raise NotOfferedError(f"A fit by {self.method.label} has no `{name}`. That needs method={owners}.")
        return self.estimate.details[name]

    def __repr__(self) -> str:
        return printout(method_sections(self.study, self.method, self.estimate))


class _WaldContrasts(Contrasts):
    """A multiple of one coefficient keeps that coefficient's own interval. Any other contrast has a normal one."""

    def _summarise(self, weights: Array, transform: Any, effect: Array | None = None) -> Array:
        fit = cast(EstimatedFit, self.sampled)
        names = [column.name for column in fit.study.design]
        fixed = {p.name: p.prior for p in fit.study.model.parameters if not p.is_free}
        table = fit.estimate.table.reindex(names)
        covariance = fit.estimate.covariance.reindex(index=names, columns=names, fill_value=0.0).to_numpy()
        centre = weights @ table["mean"].fillna(fixed).to_numpy()
        error = np.sqrt(np.maximum(np.einsum("ij,jk,ik->i", weights, covariance, weights), 0))
        ends = centre + ndtri([[0.025], [0.975]]) * error
        for row in np.flatnonzero((np.count_nonzero(weights, axis=1) == 1) & (error > 0)):
            (j,) = np.flatnonzero(weights[row])
            ends[:, row] = np.sort(weights[row, j] * table.iloc[j][["q2.5", "q97.5"]].to_numpy())
        step = 1e-5 * np.maximum(error, 1e-300)
        spread = (transform(centre + step) - transform(centre - step)) / 2e-5
        return np.column_stack([transform(centre), spread, transform(ends[0]), transform(centre), transform(ends[1])])


def chosen_parameters(study: Study, names: Any, known: Iterable[str]) -> list[str]:
    """The names, checked. By default the outcome's coefficients but the intercept, those of true values first."""
    known = tuple(known)
    if names is None:
        slopes = [column.name for column in study.design if column.factors and column.name in known]
        slopes.sort(key=lambda name: name in study.outcome.coefficients)
        return (slopes or list(known))[:MOST_PANELS]
    names = [one_of(name, known, "parameter") for name in (names if pd.api.types.is_list_like(names) else [names])]
    if not names:
        raise ModelError("There is no parameter to plot.")
    limits.within(len(names), 4 * MOST_PANELS, "panels in a plot")
    return names
