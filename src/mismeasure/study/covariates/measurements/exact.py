"""Exact values in some of the units."""

from dataclasses import dataclass, replace

import numpy as np

from mismeasure.exceptions import DataError
from mismeasure.study.covariates.measurements.base import Measurement
from mismeasure.study.covariates.observations import Levels, Observations
from mismeasure.study.covariates.part import StandIn
from mismeasure.study.covariates.reader import Coding, Reader
from mismeasure.study.covariates.variable import Variable
from mismeasure.study.data.columns import spell
from mismeasure.study.data.frames import Frame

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
    """The variable's own column, numeric or binary, which is exact where it is not empty."""

    reads_own_column = True

    def settle(self, name: str, coding: Coding, frame: Frame) -> Coding:
        return coding if coding.is_log else replace(coding, levels=_two_levels(name, frame))

    def gather(self, reader: Reader, observed: Observations) -> Observations:
        return replace(observed, exact=reader.column(reader.frame, reader.name))

    def stand_in(self, variable: Variable) -> StandIn:
        return StandIn(variable.observed.exact, f"{variable.name} as recorded")

    def describe(self, variable: Variable) -> str:
        return f"{variable.name} is exact where it is not missing"


def _two_levels(name: str, frame: Frame) -> Levels | None:
    if frame.is_factor(name):
        levels = frame.categories(name).levels
        if len(levels) != 2:
            remedy = "Drop those rows with missing='drop', or merge its levels into two."
            raise DataError(
                f"{name!r} has {len(levels)} levels, and only a number or two labels can be Missing. {remedy}"
            )
        return tuple(map(spell, levels))
    values = frame.numbers(name)
    values = values[~np.isnan(values)]
    ends = (values.min(), values.max()) if len(values) else (0, 0)
    if ends[0] == ends[1] or ((values > ends[0]) & (values < ends[1])).any():
        return None
    return frame.categories(name).levels if ends == (0, 1) or len(values) >= LEAST_TO_BE_BINARY else None
