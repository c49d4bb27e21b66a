"""Exact values in some of the units."""

from dataclasses import dataclass, replace

import numpy as np

from mismeasure.exceptions import DataError
from mismeasure.study.covariates.measurements.base import Measurement
from mismeasure.study.covariates.observations import Levels, Observations
from mismeasure.study.covariates.part import StandIn
from mismeasure.study.covariates.reader import CellCoding, Reader
from mismeasure.study.covariates.variable import Variable
from mismeasure.study.data.columns import spell
from mismeasure.study.data.frames import Frame
from mismeasure.wording import listed

LEAST_TO_BE_BINARY = 10  # fewer cells than this may show two values by chance, unless those are 0 and 1


@dataclass(frozen=True, eq=False)
class Validation(Measurement):
    column: str

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.column,)

    def gather(self, reader: Reader, observed: Observations) -> Observations:
        return replace(observed, exact=reader.column(reader.frame, self.column))

    def stand_in(self, variable: Variable) -> StandIn:
        return StandIn(variable.observed.exact, self.column)


@dataclass(frozen=True, eq=False)
class OwnColumn(Measurement):
    """The variable's own column, which is exact where it is not empty. If it is `categorical`, numbers are levels."""

    categorical: bool = False

    reads_own_column = True

    def settle(self, name: str, coding: CellCoding, frame: Frame) -> CellCoding:
        return coding if coding.is_log else replace(coding, levels=_levels(name, frame, self.categorical))

    def gather(self, reader: Reader, observed: Observations) -> Observations:
        return replace(observed, exact=reader.column(reader.frame, reader.name))

    def stand_in(self, variable: Variable) -> StandIn:
        return StandIn(variable.observed.exact, f"{variable.name} as recorded")

    def describe(self, variable: Variable) -> str:
        levels = f"has the levels {listed(list(map(spell, variable.levels or ())))}, and " * variable.is_factor
        return f"{variable.name} {levels}is exact where it is not missing"


def _levels(name: str, frame: Frame, is_categorical: bool) -> Levels | None:
    if is_categorical or frame.is_factor(name):
        found = frame.categories(name)
        if len(found.levels) == 1:
            raise DataError(f"{name!r} is constant wherever it was measured, so its effect cannot be estimated.")
        return (found.levels if found.origin == "number" else tuple(map(spell, found.levels))) or None
    values = frame.numbers(name)
    values = values[~np.isnan(values)]
    ends = (values.min(), values.max()) if len(values) else (0, 0)
    if ends[0] == ends[1] or ((values > ends[0]) & (values < ends[1])).any():
        return None
    return frame.categories(name).levels if ends == (0, 1) or len(values) >= LEAST_TO_BE_BINARY else None
