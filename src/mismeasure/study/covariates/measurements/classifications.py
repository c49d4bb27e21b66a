"""Readings that put a unit in one of several levels, and what those levels are."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from mismeasure.arrays import Array
from mismeasure.study.covariates.measurements.base import Direct, stacked
from mismeasure.study.covariates.observations import Levels, Observations
from mismeasure.study.covariates.part import StandIn
from mismeasure.study.covariates.reader import Reader
from mismeasure.study.covariates.variable import Variable
from mismeasure.study.data.columns import Coded, spell
from mismeasure.study.data.frames import Frame


@dataclass(frozen=True, eq=False)
class Classifications(Direct):
    """The levels are those of the readings and of `validation` together. If `categorical`, numbers are levels too."""

    validation: str | None = field(default=None, kw_only=True)
    categorical: bool = field(default=False, kw_only=True)

    def _filled(self, frame: Frame) -> list[str]:
        return [
            name for name in (*self.measured, self.validation) if name in frame and name and not frame.empty(name).all()
        ]

    def are_yes_or_no(self, frame: Frame) -> bool:
        return all(np.isin(frame.numbers_among(name)[~frame.empty(name)], (0, 1)).all() for name in self._filled(frame))

    def levels_in(self, name: str, frame: Frame) -> Levels | None:
        """In a categorical column's own order, and otherwise rising.

        Unless the variable is `categorical`, a 9 or an "unknown" beside yes and no is more likely a gap than a level.
        """
        columns = self._filled(frame)
        for column in () if self.categorical else columns:
            numbers = frame.numbers_among(column)
            if not frame.is_factor(column) or (0 in numbers and 1 in numbers):
                remedy = (
                    f"Code it as 0/1, yes/no or true/false; or, if these are the levels of a factor, write C({name})."
                )
                frame.refuse(
                    ~frame.empty(column) & ~np.isin(numbers, (0, 1)), f"Column {column!r} is not binary", remedy
                )
        found = [frame.categories(column) for column in columns]
        if all(one.origin == "number" for one in found):
            return tuple(sorted({level for one in found for level in one.levels})) or None
        present = {spell(level) for one in found for level in one.levels}
        cells = (frame.cells(column) for column in columns)
        ordered = [
            spell(level)
            for one in cells
            if isinstance(one, Coded) and one.origin == "categorical"
            for level in one.levels
        ]
        return tuple(level for level in dict.fromkeys([*ordered, *sorted(present)]) if level in present)

    def gather(self, reader: Reader, observed: Observations) -> Observations:
        values = np.reshape([reader.column(reader.source, name) for name in self.measured], (-1, reader.source.rows))
        return replace(observed, readings=stacked(reader, values, np.array(0), np.array(1.0)))

    def chances(self, variable: Variable, level: int, draws: Mapping[str, Array]) -> Array:
        """The matrix in one level of `differential`, as (true, rated, draw), from draws of the model's scalars."""
        raise NotImplementedError

    def stand_in(self, variable: Variable) -> StandIn:
        readings, label = variable.observed.readings, ", ".join(self.measured)
        first = readings[readings.ranks() == 0].means(variable.units.rows)
        return StandIn(first, f"the first of {label}" if variable.observed.counts.max() > 1 else label)
