"""A study's data as a pandas table again."""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from mismeasure.exceptions import DataError
from mismeasure.study.data.columns import Cells, Coded
from mismeasure.study.data.frames import Frame


def used_columns(frame: Frame) -> pd.DataFrame:
    """Those that the model has read."""
    return pd.DataFrame({name: _column(cells) for name, cells in frame.used.items()}, index=frame.labels)


def all_columns(frame: Frame) -> pd.DataFrame:
    """Every column that holds numbers, dates or labels."""
    columns = {}
    for name in frame.names:
        with suppress(DataError):
            columns[name] = _column(frame.peek(name))
    return pd.DataFrame(columns, index=frame.labels)


def _column(cells: Cells) -> Any:
    if isinstance(cells, Coded):
        labels = pd.Categorical.from_codes(cells.codes, pd.Index(cells.levels, tupleize_cols=False))
        return labels if cells.origin == "categorical" else np.asarray(labels)
    is_whole = (np.abs(cells) < 2**53).all() and (cells == np.floor(cells)).all()
    return cells.astype(np.int64) if is_whole else cells
