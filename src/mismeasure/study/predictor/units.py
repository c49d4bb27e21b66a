"""The units that a table of the model has a row for."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mismeasure.arrays import Array
from mismeasure.study.data.columns import Coded, as_categories
from mismeasure.study.data.frames import Frame

ROWS = "rows"  # the name of the table that holds the data's own rows


@dataclass(frozen=True, eq=False)
class Units:
    """The data's rows, the levels of `groups`, or a substudy's rows. `frame` has a row for each."""

    name: str
    frame: Frame
    groups: Coded | None = None

    @property
    def rows(self) -> int:
        return self.frame.rows

    @cached_property
    def codes(self) -> Array:
        """The unit that each row of the data belongs to."""
        return np.arange(self.rows) if self.groups is None else self.groups.codes

    def index_into(self, other: "Units") -> Array | None:
        """The unit of the other that each of these lies in, or None if they do not nest."""
        if self.groups is None:
            return other.codes
        index = np.empty(self.rows, dtype=np.intp)
        index[self.codes] = other.codes
        return index if (index[self.codes] == other.codes).all() else None


def levels_of(label: str) -> str:
    """The name of the table with a row for each level of a grouping."""
    return f"levels({label})"


def combine(frame: Frame, columns: tuple[str, ...]) -> Coded:
    """The combinations of levels that occur, labelled "a:b"."""
    for name in columns:
        frame.refuse(frame.empty(name), f"Column {name!r} is empty", "Every row needs its group.")
    groups = frame.categories(columns[0])
    for other in map(frame.categories, columns[1:]):
        size = len(other.levels)
        pairs = as_categories((groups.codes * size + other.codes).astype(float))
        labels = tuple(f"{groups.levels[pair // size]}:{other.levels[pair % size]}" for pair in pairs.levels)
        groups = Coded(pairs.codes, labels)
    return groups
