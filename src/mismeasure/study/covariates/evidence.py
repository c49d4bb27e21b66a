"""What the data say about one true variable, on the scale of its exposure model."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import cycle
from typing import Any

import numpy as np

from mismeasure.arrays import Array
from mismeasure.study.data.columns import recode
from mismeasure.study.data.frames import Frame
from mismeasure.study.predictor.builder import TableBuilder
from mismeasure.study.spec.error_models import ErrorModel

Levels = tuple[Any, ...]
LEAST_MISPLACED = 5


@dataclass(frozen=True, eq=False)
class Readings:
    """One entry for each reading: whose it is, its position in `measured`, and its level of `differential`.

    `weight` is its known precision, or the multiple of an estimated one. If it is `below` a limit, `value` is that.
    """

    unit: Array
    column: Array
    level: Array
    value: Array
    weight: Array
    below: Array

    def __len__(self) -> int:
        return len(self.unit)

    def __getitem__(self, chosen: Array) -> "Readings":
        return self if chosen.all() else Readings(*(getattr(self, entry.name)[chosen] for entry in fields(self)))

    def total(self, values: Array | None, units: int) -> Array:
        return np.bincount(self.unit, values, units).astype(float, copy=False)

    def means(self, units: int) -> Array:
        """Each unit's weighted mean, or NaN."""
        weight = self.total(self.weight, units)
        return self.total(self.weight * self.value, units) / np.where(weight > 0, weight, np.nan)

    def ranks(self) -> Array:
        """Each reading's number among those of its unit, from zero."""
        order = np.argsort(self.unit, kind="stable")
        ranks = np.empty(len(self), dtype=np.intp)
        ranks[order] = np.arange(len(self)) - np.searchsorted(self.unit[order], self.unit[order])
        return ranks


_NONE = np.zeros(0, dtype=np.intp)
NO_READINGS = Readings(_NONE, _NONE, _NONE, np.zeros(0), np.zeros(0), np.zeros(0, dtype=bool))


@dataclass(frozen=True, eq=False)
class Observations:
    """Arrays have an entry for each unit, NaN where there is nothing.

    `exact` is the true value and `limit` a bound that it lies below, and above `floor`. `read_exactly` is the value of
    an error-free reading. `indirect` holds the surrogates and instruments, and `assigned` a Berkson setting or
    the rough value of a unit's `calibrated` readings, which are in the form that their calibration gave them.
    """

    exact: Array
    limit: Array
    floor: Array
    read_exactly: Array
    assigned: Array
    readings: Readings
    indirect: dict[str, Array]
    level: Array
    calibrated: Any = None

    @cached_property
    def counts(self) -> Array:
        return self.readings.total(None, len(self.exact))

    @cached_property
    def is_direct(self) -> Array:
        """Whether a unit has a value, a bound or an unbiased reading."""
        return (self.counts > 0) | ~np.isnan(np.fmax(np.fmax(self.exact, self.limit), self.read_exactly))

    @property
    def beside_limits(self) -> tuple[Array, Array]:
        """Every exact value or reading that was seen, and the limit of every one that was not."""
        readings = self.readings
        seen = np.concatenate([self.exact, self.read_exactly, readings.value[~readings.below]])
        limits = np.concatenate([self.limit, readings.value[readings.below]])
        return seen[~np.isnan(seen)], limits[~np.isnan(limits)]

    @cached_property
    def is_informed(self) -> Array:
        return self.is_direct | ~np.isnan(np.fmax.reduce([self.assigned, *self.indirect.values()]))


@dataclass(frozen=True, eq=False)
class Gatherer:
    """Reads one table. A measurement that it lacks is empty, as a substudy or new rows need not have them all.

    `levels` are those of a binary variable, and `strata` those of `differential`. `is_exact` says, for each of those
    strata, whether the error's sd is fixed at zero.
    """

    name: str
    error: ErrorModel
    levels: Levels | None
    strata: Levels
    is_exact: tuple[bool, ...]

    def for_new_rows(self, frame: Frame) -> "Gatherer":
        """New rows may give the true value under its own name, and then need no flag or limit."""
        error, changes = self.error, dict[str, Any]()
        if error.kind == "censored":
            changes["flag"] = tuple(column for column in error.flag if column in frame)
            changes |= {
                key: None for key in ("limit", "lower") if isinstance(v := getattr(error, key), str) and v not in frame
            }
        elif error.kind != "missing" and self.name in frame and self.name not in error.columns:
            changes["validation"] = self.name
        return replace(self, error=replace(error, **changes))

    def gather(self, sheet: TableBuilder, long: tuple[Frame, Array] | None = None) -> Observations:
        error, frame, nothing = self.error, sheet.frame, np.full(sheet.rows, np.nan)
        for name in error.columns:
            (long[0] if long else frame).refuse_miscased(name, error.columns)
        exact, limit, floor = self._column(frame, error.validation), nothing, nothing
        if error.kind == "missing":
            exact = self._column(frame, self.name)
        if error.kind == "censored" and self.name in frame:
            values, below = self._limited(frame, self.name, error.flag[0] if error.flag else None)
            exact, limit = np.where(below, np.nan, values), np.where(below, values, np.nan)
            floor = self._floor(frame, limit)
        is_assigned = error.kind == "berkson"
        assigned = self._column(frame, error.measured[0]) if is_assigned else nothing
        source = long or (frame, np.arange(frame.rows))
        if error.calibration is not None:
            raw, rough = error.calibration.read(error, *source, frame.rows)
            return Observations(
                exact, limit, floor, nothing, rough, NO_READINGS, {}, np.zeros(frame.rows, np.intp), raw
            )
        readings = NO_READINGS if is_assigned else self._readings(*source)
        indirect = {column: self._column(frame, column) for column in error.indirect}
        level = self._stratum(frame, ~np.isnan(np.fmax.reduce([nothing, *indirect.values()])))
        return self._settle(Observations(exact, limit, floor, nothing, assigned, readings, indirect, level), frame)

    def _scaled(self, frame: Frame, values: Array, what: str) -> Array:
        if self.error.transform != "log":
            return values
        remedy = "transform='log' needs positive values. If these are below a limit of detection, flag them as such."
        frame.refuse(values <= 0, f"{what} is zero or negative", remedy)
        return np.log(values)

    def _column(self, frame: Frame, name: str | None) -> Array:
        if name is None or name not in frame:
            return np.full(frame.rows, np.nan)
        if self.error.kind == "misclassified":
            return frame.binary(name)
        if self.levels is None:
            return self._scaled(frame, frame.numbers(name), f"Column {name!r}")
        codes = recode(frame.categories(name), self.levels)
        frame.refuse((codes < 0) & ~frame.empty(name), f"Column {name!r} has a third value", f"It has {self.levels}.")
        return np.where(codes < 0, np.nan, codes)

    def _limited(self, frame: Frame, name: str, flag: str | None) -> tuple[Array, Array]:
        """A column's values, with the limit in place of each that is below it, and which those are."""
        written, limit = frame.written_limits(name), frame.number_or_column(self.error.limit)
        below = frame.marked_below(name) | (flag is not None and frame.binary(flag) == 1)
        values = frame.numbers(name, ignore=below)
        if flag is None:
            below |= values < limit
            self._refuse_ambiguous(frame, name, below, np.isnan(values) & ~below, values == limit)
        else:
            problem = f"Column {flag!r} is empty beside a value of {name!r} that is not above its limit"
            frame.refuse(frame.empty(flag) & (values <= limit), problem, "Say in each whether it is below the limit.")
        values = np.where(below, np.where(np.isnan(written), limit, written), values)
        frame.refuse(below & np.isnan(values), f"{name!r} is flagged but has no limit", "Give `limit` for those rows.")
        if flag is not None and below.any():
            self._refuse_misplaced(frame, name, flag, np.where(below, np.nan, values), values[below].min())
        return self._scaled(frame, values, f"Column {name!r}, or its limit,"), below

    def _refuse_misplaced(self, frame: Frame, name: str, flag: str, values: Array, limit: float) -> None:
        """A few values may be reported from under the least limit, but not most of them, and not all of them at it."""
        detected = ~np.isnan(values)
        under = values < limit if (values > limit).any() else detected
        if under.sum() > max(detected.sum() / 2, LEAST_MISPLACED):
            remedy = f"Check that {flag!r} is true where a value is below its limit, and that the two share a scale."
            frame.refuse(under, f"Column {name!r} is at or under every limit and yet not flagged", remedy)

    def _refuse_ambiguous(self, frame: Frame, name: str, below: Array, empty: Array, at_limit: Array) -> None:
        remedy = "Say which cells are below the limit: give `flag`, or write them as '<0.2'."
        if self.error.kind == "censored" or not below.any():
            frame.refuse(empty, f"Column {name!r} is empty, which may mean missing or below the limit,", remedy)
        if not below.any() and at_limit.sum() > 1:
            frame.refuse(at_limit, f"Column {name!r} equals its limit, which may be a substitute,", remedy)

    def _floor(self, frame: Frame, limit: Array) -> Array:
        floor = np.where(np.isnan(limit), np.nan, frame.number_or_column(self.error.lower))
        if self.error.transform == "log":
            floor = np.log(np.where(floor > 0, floor, np.nan))
        frame.refuse(floor >= limit, f"`lower` is not below the limit of {self.name!r}", "Correct one of them.")
        return floor

    def _stratum(self, frame: Frame, needed: Array) -> Array:
        column = self.error.differential
        if column is None or not needed.any():
            return np.zeros(frame.rows, dtype=np.intp)
        codes = recode(frame.categories(column), self.strata)
        problem = f"Column {column!r}, on which the error of {self.name!r} depends, is empty or has a new level"
        frame.refuse(needed & (codes < 0), problem, "Remove those rows, or their readings.")
        return codes

    def _reading(self, frame: Frame, name: str, flag: str | None) -> tuple[Array, Array]:
        if name in frame and (self.error.limit is not None or flag):
            return self._limited(frame, name, flag)
        return self._column(frame, name), np.zeros(frame.rows, dtype=bool)

    def _readings(self, frame: Frame, unit: Array) -> Readings:
        error = self.error
        if not error.measured:
            return NO_READINGS
        flags = cycle(error.flag or [None])
        values, below = map(np.array, zip(*(self._reading(frame, *pair) for pair in zip(error.measured, flags))))
        filled = ~np.isnan(values)
        (column, row), needed = np.nonzero(filled), filled.any(0)
        if not len(row):
            return NO_READINGS
        level, weight = self._stratum(frame, needed)[row], self._weights(frame, needed)[row]
        if any(self.is_exact):
            weight = np.where(np.array(self.is_exact)[level], np.inf, weight)
        return Readings(unit[row], column, level, values[filled], weight, below[filled])

    def _weights(self, frame: Frame, needed: Array) -> Array:
        """Infinite for an exact reading."""
        weight = np.ones(frame.rows)
        if (name := self.error.precision_weights) is not None:
            weight = frame.numbers(name)
            remedy = "A precision weight must be positive. To ignore a reading, leave it empty."
            frame.refuse(needed & ~(weight > 0), f"Column {name!r} is empty or not positive", remedy)
        return weight * known_precision(frame, self.error.sd, needed) if isinstance(self.error.sd, str) else weight

    def _settle(self, evidence: Observations, frame: Frame) -> Observations:
        """Readings without error become exact values or bounds."""
        is_exact = np.isinf(evidence.readings.weight)
        if not is_exact.any():
            return evidence
        sure = evidence.readings[is_exact]
        values, bounds, value, limit = sure[~sure.below], sure[sure.below], *np.full((2, frame.rows), np.nan)
        value[values.unit] = values.value
        np.fmin.at(limit, bounds.unit, bounds.value)
        differs = values.total(value[values.unit] != values.value, frame.rows) > 0
        if self.error.kind != "mixture":
            differs |= np.abs(value - evidence.exact) > 0
        frame.refuse(differs, f"Exact values of {self.name!r} disagree", "An error sd of zero cannot be right there.")
        limit[~np.isnan(np.fmax(value, evidence.exact))] = np.nan
        return replace(evidence, read_exactly=value, limit=limit, readings=evidence.readings[~is_exact])


def known_precision(frame: Frame, column: str, needed: Array) -> Array:
    """1 / sd^2 from a column of standard deviations, and infinite where they are zero."""
    sd = frame.numbers(column)
    frame.refuse(sd < 0, f"Column {column!r} is negative", "A standard deviation cannot be.")
    frame.refuse(needed & np.isnan(sd), f"Column {column!r} is empty beside a reading", "Give the sd, or 0 if exact.")
    with np.errstate(divide="ignore"):
        return 1 / sd**2
