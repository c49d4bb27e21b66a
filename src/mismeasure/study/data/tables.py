"""A study's data as a pandas table again."""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from mismeasure.exceptions import DataError
from mismeasure.study.data.columns import LARGEST_EXACT, Cells, Coded, Origin
from mismeasure.study.data.frames import Frame


def used_columns(frame: Frame) -> pd.DataFrame:
    """Those that the model has read. Labels are categorical, so that any sample of the rows reads as labels too."""
    columns = {name: _column(cells, ("categorical", "text")) for name, cells in frame.used.items()}
    return pd.DataFrame(columns, index=frame.labels)


def all_columns(frame: Frame) -> pd.DataFrame:
    """Every column that holds numbers, dates or labels. Those that the model has read keep its spelling."""
    columns, spellings = {}, {frame.header(name): name for name in frame.used}
    for name in (spellings.get(header, header) for header in frame.names):
        with suppress(DataError):
            columns[name] = _column(frame.peek(name), ("categorical",))
    return pd.DataFrame(columns, index=frame.labels)


def _column(cells: Cells, categorical: tuple[Origin, ...]) -> Any:
    if isinstance(cells, Coded):
        labels = pd.Categorical.from_codes(cells.codes, pd.Index(cells.levels, tupleize_cols=False))
        if cells.origin == "number" and (cells.codes < 0).any():  # beside NaN, long identifiers would become floats
            return cells.translate(np.array(cells.levels, dtype=object), None)
        return labels if cells.origin in categorical else np.asarray(labels)
    is_whole = (np.abs(cells) < LARGEST_EXACT).all() and (cells == np.floor(cells)).all()
    return cells.astype(np.int64) if is_whole else cells
