"""The columns that a fit read, as they are kept in its file."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mismeasure.study.data.columns import LARGEST_EXACT, Cells, Coded
from mismeasure.study.data.frames import Frame
from mismeasure.study.data.text import NUMBER, NUMBER_LIKE, parse_limits, parse_numbers


@dataclass(frozen=True, eq=False)
class Columns:
    """The columns of a frame that a fit read. One of labels is a tuple: its codes, its levels and their origin."""

    labels: pd.Index
    cells: dict[str, Any]


class Restored(Frame):
    """`version` is the format version of the file that held the columns."""

    def __init__(self, columns: Columns, version: int) -> None:
        super().__init__(list(columns.cells), columns.labels, "the saved data")
        self._columns, self._version = columns, version

    def _load(self, name: str) -> Cells:
        cells = self._columns.cells[name]
        if not isinstance(cells, tuple):
            return cells
        return _from_version_1(Coded(*cells)) if self._version == 1 else Coded(*cells)


def _from_version_1(cells: Coded) -> Cells:
    """Version 1 took text for numbers unless it had under five of them, in under half of its rows.

    Such text gets the type that says so, which a later file then keeps. Floats were stored as they were fitted, and
    words such as "NA" as empty cells, so those need nothing.
    """
    words, counts = cells.words, cells.counts
    numeric = np.array([bool(NUMBER_LIKE.fullmatch(word)) for word in words], dtype=bool)
    if cells.origin != "text" or not numeric.any():
        return cells
    if numeric.sum() < 5 and 2 * counts[numeric | ~np.isnan(parse_limits(words))].sum() < counts.sum():
        return cells
    if all(map(NUMBER.fullmatch, words)):
        numbers = parse_numbers(words)
        if len(np.unique(numbers)) == len(numbers) and (np.abs(numbers) < LARGEST_EXACT).all():
            return cells.translate(numbers)
    return cells._replace(origin="number")


def used_cells(frame: Frame) -> Columns:
    return Columns(frame.labels, frame.used)
