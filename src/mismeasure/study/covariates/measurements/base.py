"""What measurements share."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from mismeasure.arrays import Array
from mismeasure.model.roles import Role
from mismeasure.study.covariates.observations import NO_READINGS, Readings
from mismeasure.study.covariates.part import Part
from mismeasure.study.covariates.reader import Reader


@dataclass(frozen=True, eq=False)
class Measurement(Part):
    """Its `gather` reads its columns, and its `write` adds the equations that tie them to the true value."""

    role = Role.READING

    @property
    def flags(self) -> tuple[str, ...]:
        """The columns that mark values as beyond a limit."""
        return ()


@dataclass(frozen=True, eq=False)
class Direct(Measurement):
    """Readings of the value itself, in the columns `measured`. They may come in long form."""

    measured: tuple[str, ...]

    is_estimated: ClassVar[bool] = True  # whether the study's own data give the error, and not some earlier fit

    @property
    def columns(self) -> tuple[str, ...]:
        return self.measured


def stacked(reader: Reader, values: Array, sides: Array, weights: Array) -> Readings:
    """The readings among `values`. All three arrays broadcast to (column, row of the source)."""
    filled = ~np.isnan(values)
    column, row = np.nonzero(filled)
    if not len(row):
        return NO_READINGS
    level = reader.stratum(reader.source, np.asarray(filled.any(0)))[row]
    weight, side = (np.broadcast_to(array, values.shape)[filled] for array in (weights, sides))
    return Readings(reader.unit[row], column, level, values[filled], weight, side)
