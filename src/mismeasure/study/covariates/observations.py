"""What the data say about one true variable, on the scale of its exposure model."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from mismeasure.arrays import Array

Levels = tuple[Any, ...]
BELOW, ABOVE = -1, 1  # the sides of a limit


@dataclass(frozen=True, eq=False)
class Readings:
    """One entry for each reading: whose it is, its position in `measured`, and its level of `differential`.

    `weight` is its known precision, or the multiple of an estimated one. `side` is zero for a reading that was
    seen. Otherwise it is BELOW or ABOVE, and `value` is the limit.
    """

    unit: Array
    column: Array
    level: Array
    value: Array
    weight: Array
    side: Array

    @property
    def below(self) -> Array:
        return self.side == BELOW

    @property
    def above(self) -> Array:
        return self.side == ABOVE

    @property
    def censored(self) -> Array:
        return self.side != 0

    @property
    def window(self) -> tuple[float, float]:
        """The range in which no reading was censored."""
        return self.value[self.below].max(initial=-np.inf), self.value[self.above].min(initial=np.inf)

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
NO_READINGS = Readings(_NONE, _NONE, _NONE, np.zeros(0), np.zeros(0), _NONE)


@dataclass(frozen=True, eq=False)
class Observations:
    """Arrays have an entry for each unit, NaN where there is nothing.

    `exact` is the true value, `limit` a bound that it lies below and `floor` one that it lies above. `read_exactly` is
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

    @staticmethod
    def nothing(units: int) -> "Observations":
        empty = np.full(units, np.nan)
        return Observations(empty, empty, empty, empty, empty, NO_READINGS, {}, np.zeros(units, np.intp))

    @cached_property
    def known(self) -> Array:
        """The value that the readings measure, where it is known exactly."""
        return np.fmax(self.exact, self.read_exactly)

    @cached_property
    def bound(self) -> Array:
        """The limit that a censored value lies beyond."""
        return np.fmax(self.limit, self.floor)

    @cached_property
    def is_bounded(self) -> Array:
        return ~np.isnan(self.bound)

    @property
    def has_limits(self) -> bool:
        """Whether any value or reading is censored."""
        return bool(self.is_bounded.any() or self.readings.censored.any())

    @cached_property
    def counts(self) -> Array:
        return self.readings.total(None, len(self.exact))

    @cached_property
    def is_direct(self) -> Array:
        """Whether a unit has a value, a bound or an unbiased reading."""
        return (self.counts > 0) | self.is_bounded | ~np.isnan(self.known)

    def beside_limits(self, side: int) -> tuple[Array, Array]:
        """Every exact value or reading that was seen, and the limit of every one that lies on this side of its own."""
        readings, bounds = self.readings, self.limit if side == BELOW else self.floor[np.isnan(self.limit)]
        seen = np.concatenate([self.exact, self.read_exactly, readings.value[~readings.censored]])
        limits = np.concatenate([bounds, readings.value[readings.side == side]])
        return seen[~np.isnan(seen)], limits[~np.isnan(limits)]

    @cached_property
    def is_informed(self) -> Array:
        return self.is_direct | ~np.isnan(np.fmax.reduce([self.assigned, *self.indirect.values()]))
