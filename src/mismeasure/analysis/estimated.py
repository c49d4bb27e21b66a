"""A study fitted by one of the classical methods."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd

from mismeasure.analysis.export.saved_columns import used_cells
from mismeasure.analysis.export.saving import read_content, restored_study, study_content
from mismeasure.analysis.loading import KINDS
from mismeasure.analysis.predict.coefficients import EstimatedCoefficients
from mismeasure.analysis.predict.sampling_law import at_face_value, sampling_law
from mismeasure.analysis.regression import RegressionResult
from mismeasure.analysis.result import Fit
from mismeasure.arrays import Array
from mismeasure.estimators.method import Estimate, Method
from mismeasure.estimators.methods.likelihood import Naive
from mismeasure.estimators.methods.registry import CLASSICAL
from mismeasure.estimators.methods.regression_calibration import RC
from mismeasure.estimators.optimise.runaway import Runaway
from mismeasure.estimators.over_time import estimate_joint
from mismeasure.exceptions import MismeasureError, ModelError
from mismeasure.model.parameters import RANGES
from mismeasure.model.roles import Role
from mismeasure.presentation.estimates import method_sections
from mismeasure.presentation.sections import Section
from mismeasure.results.intervals import USUAL, Interval
from mismeasure.results.posterior import Posterior
from mismeasure.storage import netcdf
from mismeasure.storage.atomic import PathLike
from mismeasure.study import limits
from mismeasure.study.spec.specification import one_of
from mismeasure.study.study import Study

if TYPE_CHECKING:
    from matplotlib.figure import Figure

KIND = "classical fit"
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


@dataclass(frozen=True, eq=False, repr=False)
class EstimatedFit(RegressionResult):
    """Estimates with standard errors and confidence intervals. Print it for an account in words.

    Some methods add to it. ML and the naive fit: `log_likelihood`, and `profile(name, level=0.95)` for a
    profile-likelihood interval. MI: `pooling`, the degrees of freedom and fraction of missing information. SIMEX:
    `simulated` and `extrapolated`, by lambda. A bootstrap: `failures`, the reason for each failed resample.
    """

    study: Study
    method: Method
    estimate: Estimate
    seed: int | None = None

    def _summary(self, interval: Interval) -> pd.DataFrame:
        table = self.estimate.table
        if interval != USUAL and (tabulate := self._live.tabulate):
            table = tabulate(interval)
        ranges = {name: RANGES[parameter.kind] for name, parameter in self.study.parameters.items()}
        return self.estimate.runaway.marked(table, ranges).drop(self.study.names(Role.SHAPE), errors="ignore")

    def covariance(self) -> pd.DataFrame:
        """Of the estimates, as they are reported. It is NaN for one that is unbounded."""
        names = self.summary().index
        finite = names.drop(list(self.estimate.runaway.limits), errors="ignore")
        return self.estimate.covariance.loc[finite, finite].reindex(index=names, columns=names)

    @property
    def _coefficients(self) -> EstimatedCoefficients:
        return EstimatedCoefficients(self.study, self.estimate, self._summary)

    @cached_property
    def _naive_coefficients(self) -> EstimatedCoefficients | None:
        try:
            if not self._is_corrected:
                return None
            naive = estimate_joint(self.study, Naive(), None) if self.study.joint else Naive().estimate(self.study)
            return EstimatedFit(self.study, Naive(), naive)._coefficients
        except MismeasureError:
            return None

    @cached_property
    def _law(self) -> Posterior:
        return sampling_law(self._view(self.study)[0].model, self.estimate)

    @property
    def _intervals(self) -> str:
        return f"estimates and confidence intervals (method: {self.method.title})"

    @property
    def _is_corrected(self) -> bool:
        return super()._is_corrected and not isinstance(self.method, Naive)

    def _view(self, study: Study) -> tuple[Study, Array | bool]:
        if study.is_joint:
            raise ModelError("With a Trajectory or competing causes, predictions need method='bayes'.")
        return at_face_value(self.method, study) if isinstance(self.method, Naive) else (study, True)

    def _recorded(self, name: str) -> Array:
        if isinstance(self.method, Naive) and name in self.study.variables:
            return self.method.stand_in(self.study.variables[name]).values
        return super()._recorded(name)

    def _check_scale(self, scale: str) -> None:
        if scale == "outcome" and isinstance(self.method, RC) and self._is_corrected:
            self.method.refuse(
                "its scatter of the outcomes includes that of the true values, which a new outcome would count twice"
            )

    def report(self, path: PathLike) -> None:
        """Write the printout, the table of effects and the plots as one HTML page that needs no other file."""
        from mismeasure.analysis.export.reporting import write_estimates

        write_estimates(self, self._sections(), path)

    def save(self, path: PathLike) -> None:
        """Write a NetCDF file for `mismeasure.load`. It holds the data's index and the columns that the model reads."""
        details = {name: None if callable(value) else value for name, value in self.estimate.details.items()}
        study, imputer = self.study, self.study.imputer
        estimate = replace(self.estimate, details=details, tabulate=None)
        content = {
            "data": used_cells(study.rows.source),
            "method": self.method,
            "estimate": estimate,
            "seed": self.seed,
        }
        content |= study_content(study) | {"imputer": imputer and study_content(imputer)}
        netcdf.write(path, KIND, KINDS[KIND][0], content)

    @cached_property
    def _live(self) -> Estimate:
        """With the functions that a file cannot hold, for which a loaded fit is made again."""
        return self.estimate if self.estimate.tabulate else self.method.estimate(self.study, self.seed)

    @property
    def rows(self) -> int:
        """How many entered the outcome's regression."""
        return self.estimate.rows

    def plot(self, names: Any = None, *, figure: "Figure | None" = None) -> "Figure":
        """The named parameters, by default the outcome's coefficients. For SIMEX, with their extrapolation."""
        from mismeasure.presentation.plots.methods import plot_side_by_side, plot_simex

        table, details = self.summary(), self.estimate.details
        if "simulated" in details:
            unbounded = list(self.estimate.runaway.limits)
            chosen = chosen_parameters(self.study, names, details["simulated"].columns.drop(unbounded, errors="ignore"))
            return plot_simex(details["simulated"], details["extrapolated"], table.loc[chosen], figure)
        chosen = chosen_parameters(self.study, names, table.index)
        return plot_side_by_side({name: table.loc[[name]].set_axis([self.method.label]) for name in chosen}, figure)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not (name in OWNERS or hasattr(Fit, name) or name == "posterior"):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        if name not in self.estimate.details:
            if self.study.survey and name in ("log_likelihood", "profile"):
                raise NotOfferedError(f"A survey's weighted likelihood is not a density, so a fit has no `{name}`.")
            owners = OWNERS.get(name, "'bayes'")
            raise NotOfferedError(f"A fit by {self.method.label} has no `{name}`. That needs method={owners}.")
        return self._live.details[name] if self.estimate.details[name] is None else self.estimate.details[name]

    def _sections(self) -> list[Section]:
        return method_sections(self.study, self.method, self.estimate, self.summary(), self._answer())


def restore(stored: netcdf.Stored, classes: Iterable[type]) -> EstimatedFit:
    """For `load`."""
    content = read_content(stored, [Estimate, Runaway, *map(type, CLASSICAL.values()), *classes])
    study = restored_study(stored, content["data"], content)
    imputer = content["imputer"] and restored_study(stored, content["data"], content["imputer"])
    return EstimatedFit(replace(study, imputer=imputer), content["method"], content["estimate"], content["seed"])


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
