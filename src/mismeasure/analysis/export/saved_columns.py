"""The columns that a fit read, as they are kept in its file."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from mismeasure.study.data.columns import Cells, Coded
from mismeasure.study.data.frames import Frame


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
        return Coded(*cells) if isinstance(cells, tuple) else cells


def used_cells(frame: Frame) -> Columns:
    return Columns(frame.labels, frame.used)
