"""A fitted calibration."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from mismeasure.calibration.estimates import Estimates
from mismeasure.calibration.estimation import summarise_draws
from mismeasure.calibration.inverse import invert
from mismeasure.calibration.population import population_draws
from mismeasure.calibration.readings import Columns, read_new
from mismeasure.calibration.truth import true_values
from mismeasure.exceptions import DataError, ModelError, suggest
from mismeasure.results.marginals import COLUMNS
from mismeasure.study.frames import Frame, Source

KINDS = ("inverse", "posterior")


@dataclass(frozen=True, eq=False, repr=False)
class Calibration:
    """What `calibrate` returns. `readings` are those of the substudies, and `record` says how the fit was computed."""

    columns: Columns
    readings: pd.DataFrame
    estimates: Estimates
    parameters: pd.DataFrame
    record: Mapping[str, Any]

    def summary(self) -> pd.DataFrame:
        """A row for each free parameter, then for each substudy's true mean and each random reader's effect."""
        return self.parameters.copy()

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
    ) -> pd.DataFrame:
        """Each row's true value on the reference's scale, with a 95% interval, on the index of `new`.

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
        table = np.full((frame.rows, len(COLUMNS)), np.nan)
        if kind == "inverse":
            table[readings.index] = invert(self.estimates, readings)
        else:
            mean, sd = population_draws(self.estimates, readings, population, np.random.default_rng(seed))
            table[readings.index] = true_values(self.estimates, readings, mean, sd)
        return pd.DataFrame(table, index=frame.labels, columns=COLUMNS)

    def population(
        self, new: Any, *, method: str | None = None, reader: Any = None, value: str | None = None, seed: int = 0
    ) -> pd.DataFrame:
        """The mean and sd of the true values in the population that `new` was drawn from.

        The calibration's uncertainty is common to all rows and does not average out, as it would seem to in a standard
        error computed from the output of `apply`.
        """
        readings = self._read(new, method, reader, value)[1]
        mean, sd = population_draws(self.estimates, readings, None, np.random.default_rng(seed))
        return summarise_draws({"true_mean": mean, "true_sd": sd})

    def _read(self, new: Any, method: str | None, reader: Any, value: str | None) -> tuple[Frame, pd.DataFrame]:
        frame = Source(new, "the new readings")
        readings = read_new(frame, replace(self.columns, value=value or self.columns.value), method, reader)
        if readings.empty:
            raise DataError("Every one of the new readings is empty.")
        return frame, self.estimates.admit(readings)
