"""A fitted calibration."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from mismeasure.calibration.apply.inverse import invert
from mismeasure.calibration.apply.population import population_draws
from mismeasure.calibration.apply.truth import true_values
from mismeasure.calibration.checks import diagnostics
from mismeasure.calibration.estimates import Estimates
from mismeasure.calibration.estimation import summarise_draws
from mismeasure.calibration.model.covariate import STORED, Covariate
from mismeasure.calibration.printout import sections
from mismeasure.calibration.spec.readings import Roles, read_new, refuse_coded
from mismeasure.calibration.spec.scheme import TRUE_MEAN
from mismeasure.exceptions import DataError, ModelError, suggest
from mismeasure.presentation.sections import printout
from mismeasure.randomness import own_stream
from mismeasure.results.core import Result
from mismeasure.results.intervals import USUAL, Interval
from mismeasure.results.marginals import COLUMNS
from mismeasure.storage import netcdf
from mismeasure.storage.atomic import PathLike
from mismeasure.study.data.frames import Frame, Source

if TYPE_CHECKING:
    from matplotlib.figure import Figure

KINDS, PLOTS = ("inverse", "posterior"), ("identity", "bland-altman", "residuals")
KIND, VERSION = "calibration", 1  # of the saved file


@dataclass(frozen=True, eq=False, repr=False)
class Calibration(Result):
    """What `calibrate` returns. `readings` are those of the substudies, and `record` says how the fit was computed."""

    columns: Roles
    readings: pd.DataFrame
    estimates: Estimates
    parameters: pd.DataFrame
    record: Mapping[str, Any]
    allow_values: tuple[float, ...] = ()

    @property
    def reference(self) -> str:
        return self.estimates.scheme.reference

    def _summary(self, interval: Interval) -> pd.DataFrame:
        """A row for each free parameter, then for each substudy's true mean and each random reader's effect.

        The ends of any but the usual interval come from the draws.
        """
        if interval == USUAL:
            return self.parameters.copy()
        scheme, draws = self.estimates.scheme, self.estimates.draws
        means = {TRUE_MEAN(study): scheme.true_mean(draws, study) for study in scheme.anchors}
        table = summarise_draws({**draws, **means}, interval).loc[self.parameters.index]
        return table.assign(**self.parameters[["mean", "sd", "q50"]])

    def draws(self) -> pd.DataFrame:
        """The joint draws of the parameters that carry their uncertainty into `apply`."""
        return pd.DataFrame(self.estimates.draws)

    def apply(
        self,
        new: Any,
        kind: str = "inverse",
        *,
        method: str | None = None,
        reader: Any = None,
        value: str | None = None,
        population: str | tuple[float, float] | None = None,
        seed: int = 0,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """Each row's true value on the reference's scale, with an interval, on the index of `new`.

        `new` has the columns of the substudies, unless `value` names another; `method` and `reader` give one for all
        rows. The interval counts the reading's error and the uncertainty of the calibration.

        kind="inverse" undoes the method's line for each reading. It is unbiased whatever the true value.
        kind="posterior" pools the readings of a subject and shrinks them towards their `population`: that of the new
        readings themselves by default, or else a substudy's name or a (mean, sd).
        """
        if kind not in KINDS:
            raise ModelError(f"`apply` has no kind {kind!r}. {suggest(kind, KINDS)}")
        if kind == "inverse" and population is not None:
            raise ModelError("The inverse regression uses no `population`. Did you mean kind='posterior'?")
        frame, readings = self._read(new, method, reader, value)
        table, interval = np.full((frame.rows, len(COLUMNS)), np.nan), Interval(level)
        if kind == "inverse":
            table[readings.index] = invert(self.estimates, readings, interval)
        else:
            mean, sd = population_draws(self.estimates, readings, population, own_stream(seed))
            table[readings.index] = true_values(self.estimates, readings, mean, sd, interval)
        return interval.table(table, frame.labels)

    def population(
        self,
        new: Any,
        *,
        method: str | None = None,
        reader: Any = None,
        value: str | None = None,
        seed: int = 0,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """The mean and sd of the true values in the population that `new` was drawn from.

        The calibration's uncertainty is common to all rows and does not average out, as it would seem to in a standard
        error computed from the output of `apply`.
        """
        readings = self._read(new, method, reader, value)[1]
        mean, sd = population_draws(self.estimates, readings, None, own_stream(seed))
        return summarise_draws({"true_mean": mean, "true_sd": sd}, Interval(level))

    def table(
        self, new: Any = None, *, method: str | None = None, reader: Any = None, value: str | None = None
    ) -> pd.DataFrame:
        """Each substudy's readings by each method, and any `new` ones, before and after the inverse regression.

        The columns are the median, the quartiles and the coefficient of variation in percent, and then the correlation
        of the two with its 95% interval.
        """
        parts = [self.estimates.admit(self.readings)]
        if new is not None:
            parts.append(self._read(new, method, reader, value)[1].assign(study="(new)"))
        return diagnostics.before_and_after(self.estimates, pd.concat(parts, ignore_index=True))

    def agreement(self) -> pd.DataFrame:
        """For each pair of methods compared, the mean difference and the 95% limits of agreement, before and after."""
        return diagnostics.agreement(diagnostics.pairs(self.estimates, self.readings))

    def residuals(self) -> pd.DataFrame:
        """The substudies' readings, each with its fitted value and its residual, raw and standardised."""
        return diagnostics.residuals(self.estimates, self.readings)

    def plot(self, kind: str = "identity", figure: "Figure | None" = None) -> "Figure":
        """An "identity" or "bland-altman" plot of each pair of methods before and after, or their "residuals"."""
        if kind not in PLOTS:
            raise ModelError(f"A calibration has no plot {kind!r}. {suggest(kind, PLOTS)}")
        from mismeasure.presentation.plots import calibration as plots

        if kind == "residuals":
            return plots.residuals(self.residuals(), figure)
        pairs = diagnostics.pairs(self.estimates, self.readings)
        if kind == "identity":
            return plots.identity(pairs, figure)
        return plots.bland_altman(pairs, diagnostics.agreement(pairs), figure)

    def save(self, path: PathLike) -> None:
        """Write a file that `load` reads. It holds the substudies' readings as well as the estimates."""
        netcdf.write(path, KIND, VERSION, {"calibration": self})

    @property
    def covariate(self) -> Covariate:
        """What `Calibrated` hands to an outcome model."""
        return Covariate(self.estimates, self.columns)

    def describe(self, new: Any = None) -> str:
        """The printout, with any `new` readings in its table of before and after."""
        return printout(sections(self.estimates.scheme, self.readings, self.parameters, self.table(new), self.record))

    def __repr__(self) -> str:
        return self.describe()

    def _read(self, new: Any, method: str | None, reader: Any, value: str | None) -> tuple[Frame, pd.DataFrame]:
        frame = Source(new, "the new readings", any_case=True)
        readings = read_new(frame, replace(self.columns, value=value or self.columns.value), method, reader)
        if readings.empty:
            raise DataError("Every one of the new readings is empty.")
        refuse_coded(frame, value or self.columns.value, readings, self.allow_values, self.readings)
        return frame, self.estimates.admit(readings)


def restore(stored: netcdf.Stored, classes: tuple[type, ...]) -> Calibration:
    """For `load`."""
    return stored.content([Calibration, *STORED])["calibration"]
