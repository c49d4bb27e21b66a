"""Reads the columns that measure a true variable, on the scale of its law."""

from dataclasses import dataclass

import numpy as np

from mismeasure.arrays import Array
from mismeasure.study.covariates.observations import Levels
from mismeasure.study.data.columns import recode
from mismeasure.study.data.frames import Frame


@dataclass(frozen=True, eq=False)
class CellCoding:
    """How the cells become numbers, as the fit's data settled it.

    `levels` are the true variable's, if any, and `strata` those of the column `differential`. `is_exact` says, for each
    of those strata, whether the error's sd is fixed at zero. `limit_sd` stands in for the known sd that a reading
    below its limit lacks.
    """

    is_log: bool
    levels: Levels | None
    differential: str | None
    strata: Levels
    is_exact: tuple[bool, ...]
    limit_sd: float = np.nan


@dataclass(frozen=True, eq=False)
class Reader:
    """`frame` has a row for each unit. `source` holds the readings, and its row k is that of unit `unit[k]`.

    A measurement that a table lacks is empty, as a substudy or new rows need not have them all.
    """

    name: str
    coding: CellCoding
    frame: Frame
    source: Frame
    unit: Array
    is_replay: bool

    def scaled(self, frame: Frame, values: Array, what: str) -> Array:
        if not self.coding.is_log:
            return values
        remedy = "The log scale needs positive values. If these are below a limit of detection, flag them as such."
        frame.refuse(values <= 0, f"{what} is zero or negative", remedy)
        return np.log(values)

    def column(self, frame: Frame, name: str) -> Array:
        levels = self.coding.levels
        if name not in frame:
            return np.full(frame.rows, np.nan)
        if levels is None:
            return self.scaled(frame, frame.numbers(name), f"Column {name!r}")
        if levels == (0, 1):
            return frame.binary(name)
        codes = recode(frame.categories(name), levels)
        problem = f"Column {name!r} has {'a third value' if len(levels) == 2 else 'an unknown level'}"
        frame.refuse((codes < 0) & ~frame.empty(name), problem, f"It has {levels}.")
        return np.where(codes < 0, np.nan, codes)

    def stratum(self, frame: Frame, needed: Array) -> Array:
        """Each row's level of `differential`."""
        column = self.coding.differential
        if column is None or not needed.any():
            return np.zeros(frame.rows, dtype=np.intp)
        codes = recode(frame.categories(column), self.coding.strata)
        problem = f"Column {column!r}, on which the error of {self.name!r} depends, is empty or has a new level"
        frame.refuse(needed & (codes < 0), problem, "Remove those rows, or their readings.")
        return codes


def known_sds(frame: Frame, column: str, needed: Array) -> Array:
    """A column of standard deviations, in which zero marks an exact value."""
    sd = frame.numbers(column)
    frame.refuse(sd < 0, f"Column {column!r} is negative", "A standard deviation cannot be.")
    remedy = "Give each its sd; where that was not recorded, give the sd of similar readings."
    frame.refuse(needed & np.isnan(sd), f"Column {column!r} is empty beside a reading", remedy)
    return sd


def precision_of(sd: Array) -> Array:
    """Infinite where the sd is zero."""
    with np.errstate(divide="ignore"):
        return 1 / sd**2
