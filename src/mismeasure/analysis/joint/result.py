"""The fit of a study whose markers change over time, or whose causes compete."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
import pandas as pd

from mismeasure.analysis.arguments import whole
from mismeasure.analysis.assess.loo import Loo
from mismeasure.analysis.joint.dynamic import path_table, risk_table
from mismeasure.analysis.joint.leaving_out import leave_people_out
from mismeasure.analysis.joint.people import as_fitted, people_so_far
from mismeasure.analysis.latent.result import PREDICTOR, draw_count
from mismeasure.analysis.population.standardisation import standardise
from mismeasure.analysis.predict.forecast import Sampled
from mismeasure.analysis.result import Fit
from mismeasure.estimators.over_time import carried_forward
from mismeasure.exceptions import MismeasureError, ModelError
from mismeasure.results.intervals import Interval
from mismeasure.results.posterior import Posterior, infer
from mismeasure.results.sampling import even_points, summarise_draws
from mismeasure.study.competing import cause_name
from mismeasure.study.spec.specification import one_of
from mismeasure.study.study import Study
from mismeasure.study.trajectory.path import Path

if TYPE_CHECKING:
    from matplotlib.figure import Figure

CORRELATION_DRAWS = 8192
# What `Fit` offers that holds here as it stands, and what does unless a marker changes over time. All else is refused.
UNCHANGED = {"summary", "naive_summary", "difference", "curve", "random_effects", "check", "report", "save"}
UNCHANGED |= {"draws", "combination", "combinations", "test", "table", "describe"}
UNLESS_MOVING = {"true_values", "misclassification", "predict", "impute", "quantiles", "share", "surface"}
UNLESS_MOVING |= {"density", "reliability", "categories"}


@dataclass(frozen=True, eq=False, repr=False)
class JointFit(Fit):
    """A `Fit` with a `Trajectory` or with competing causes."""

    def survival(
        self,
        new: Any = None,
        times: Any = None,
        *,
        readings: Any = None,
        since: Any = None,
        groups: str = "fitted",
        draws: int | None = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """The probability of no event of any cause by each time, indexed by row and time.

        With a Trajectory it is given each person's `readings` so far, in one table or in a dict of one for each marker,
        and given no event by `since`: a number or a column, and by default the time of the last reading.
        """
        people = people_so_far(self._sampled_by(draws), new, readings, since, groups)
        return risk_table(people, None, times, Interval(level))

    def incidence(
        self,
        new: Any = None,
        times: Any = None,
        *,
        cause: str | None = None,
        readings: Any = None,
        since: Any = None,
        groups: str = "fitted",
        draws: int | None = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """The probability that the outcome's event, or a competing `cause`, comes first and by each time. The other
        arguments are `survival`'s."""
        number, people = self._number(cause), people_so_far(self._sampled_by(draws), new, readings, since, groups)
        return risk_table(people, number, times, Interval(level))

    def trajectory(
        self,
        name: str,
        new: Any = None,
        times: Any = None,
        *,
        readings: Any = None,
        since: Any = None,
        draws: int | None = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """A marker's true value in the units of the data, indexed by row and time. The arguments are `survival`'s.

        With none but the name and the times, it is for the fit's own people, given their outcomes too.
        """
        name, sampled = one_of(name, tuple(self._paths), "marker"), self._sampled_by(draws)
        is_fitted = new is None and readings is None and since is None
        people = as_fitted(sampled) if is_fitted else people_so_far(sampled, new, readings, since, "fitted")
        return path_table(people, name, times, Interval(level))

    def correlations(self, level: float = 0.95) -> pd.DataFrame:
        """The plain correlation of each pair of the paths' random coefficients."""
        assert self._paths and self.study.joint is not None
        coordinates, interval = self.posterior.target.coordinates, Interval(level)
        values = dict(zip(coordinates.labels, coordinates.values(even_points(self.posterior, CORRELATION_DRAWS)).T))
        names, figures = [], []
        for vine in self.study.joint.vines:
            matrices = vine.correlations([values[name] for name in vine.inputs])
            names += [vine.name(i, j, is_partial=False) for i, j in vine.pairs]
            figures += [summarise_draws(matrices[:, i, j, None], interval)[0] for i, j in vine.pairs]
        return interval.table(np.reshape(figures, (-1, 5)), names)

    def ratio(self, name: str | None = None, *, cause: str | None = None, **options: Any) -> pd.DataFrame:
        """As `Fit.ratio`. With `cause`, it is the ratio of that competing cause's hazard."""
        prefix = f"{cause}~" * bool(self._number(cause))
        design = tuple(column._replace(name=prefix + column.name) for column in self.study.design)
        return Fit(replace(self.study, design=design), self.posterior, self.seed).ratio(name, **options)

    def standardise(
        self,
        name: str,
        values: Any = None,
        *,
        time: Any = None,
        cause: str | None = None,
        scale: str = "mean",
        reference: Any = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """As `Fit.standardise`, for the incidence of the outcome's event or of a competing `cause`. The scale
        "survival" is the chance of no event of any cause."""
        if self.study.joint:
            _refuse("standardise", self.study)
        return standardise(self._population, name, values, time, scale, reference, Interval(level), self._number(cause))

    def marginal(self, name: str, at: Any = None) -> pd.DataFrame:
        """As `Fit.marginal`, but for the linear predictor of a hazard that changes with a marker."""
        if self.study.joint and name == PREDICTOR:
            _refuse(PREDICTOR, self.study)
        return super().marginal(name, at)

    def loo(self, *, draws: int | None = None, refits: int = 10) -> Loo:
        """With a Trajectory, each person is left out whole, and their readings and outcome are predicted together."""
        if not self.study.joint:
            return super().loo(draws=draws, refits=refits)
        return leave_people_out(self.study, self.posterior, draw_count(draws), whole(refits, "refits", 0))

    def to_arviz(
        self, draws: int | None = None, *, seed: Any = None, include: Iterable[str] = (), pointwise: bool = False
    ) -> Any:
        """As `Fit.to_arviz`, with no log likelihoods or replicated outcomes."""
        if pointwise:
            raise ModelError("A joint model exports no pointwise densities or replicated outcomes. Use fit.loo().")
        return super().to_arviz(draws, seed=seed, include=include, pointwise=False)

    def plot(
        self, kind: str = "estimates", what: Any = None, *, figure: "Figure | None" = None, **options: Any
    ) -> "Figure":
        """As `Fit.plot`. For "survival", "incidence" and "trajectory", `what` holds the people."""
        if kind not in ("survival", "incidence", "trajectory"):
            return super().plot(kind, what, figure=figure, **options)
        from mismeasure.analysis.joint.plotting import plot_people

        return plot_people(
            self._sampled, self._paths if kind == "trajectory" else (), self._causes, kind, what, figure, options
        )

    @property
    def _paths(self) -> Mapping[str, Path]:
        if not self.study.joint:
            raise ModelError("The fit has no Trajectory.")
        return self.study.joint.paths

    @property
    def _causes(self) -> list[str]:
        formula: Any = self.study.specification.formula
        return [cause_name(event) for event in (formula.response.expression.arguments[-1], *formula.terms.competing)]

    def _sampled_by(self, draws: int | None) -> Sampled:
        return self._sampled if draws is None else Sampled(self.study, self.posterior, draw_count(draws))

    def _number(self, cause: str | None) -> int:
        return 0 if cause is None else self._causes.index(one_of(cause, tuple(self._causes), "cause"))

    @cached_property
    def _naive(self) -> Posterior | str | None:
        if not self.study.joint:
            return Fit(self.study, self.posterior)._naive
        try:
            return infer(carried_forward(self.study)[0].model)
        except MismeasureError as error:
            return str(error)


def _refuse(name: str, study: Study) -> NoReturn:
    if study.joint:
        reason = "a Trajectory, whose true value changes over time. Use trajectory(...), survival(...) or ratio(...)"
    else:
        reason = "competing causes. Use incidence(...) or survival(...)"
    raise ModelError(f"`{name}` is not offered for a fit with {reason}.")


def _guarded(name: str, method: Callable[..., Any]) -> Callable[..., Any]:
    def guarded(self: JointFit, *arguments: Any, **options: Any) -> Any:
        if self.study.joint or name not in UNLESS_MOVING:
            _refuse(name, self.study)
        return method(self, *arguments, **options)

    guarded.__doc__ = method.__doc__
    return guarded


for _name, _method in inspect.getmembers(Fit, inspect.isfunction):
    if not (_name.startswith("_") or _name in vars(JointFit) or _name in UNCHANGED):
        setattr(JointFit, _name, _guarded(_name, _method))


def fit_class(study: Study) -> type[Fit]:
    return JointFit if study.is_joint else Fit
