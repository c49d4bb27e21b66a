"""Long tables of readings, as one frame with the columns study, subject, method, reader, occasion and value.

All but the value are text, and "" stands for a label that was not given.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mismeasure.arrays import Array
from mismeasure.exceptions import DataError, ModelError
from mismeasure.study.data.columns import NUMBER, spell
from mismeasure.study.data.frames import Frame, Source, Subset
from mismeasure.study.data.missing_codes import refuse_codes

ONLY_STUDY = "all"


@dataclass(frozen=True)
class Roles:
    """The caller's names for the columns. None means that there is no such column."""

    subject: str
    method: str
    value: str
    reader: str | None
    study: str | None
    occasion: str | None

    def __post_init__(self) -> None:
        for role, name in vars(self).items():
            if not isinstance(name, str) and (name is not None or role in ("subject", "method", "value")):
                raise ModelError(f"`{role}` takes the name of a column, not {type(name).__name__}.")


def labels(frame: Frame, column: str | None, needed: Array | None = None) -> Array:
    """A column as text. It may be absent, or have empty cells, only if no row is `needed`."""
    if column is not None:
        frame.refuse_miscased(column)
    if column is None or (needed is None and column not in frame):
        return np.full(frame.rows, "", dtype=object)
    if needed is not None:
        frame.refuse(needed & frame.empty(column), f"Column {column!r} is empty beside a reading", "Fill it in.")
    coded = frame.categories(column)
    return coded.translate(np.array([spell(level) for level in coded.levels], dtype=object), "")


def in_order(names: Iterable[str]) -> tuple[str, ...]:
    """The distinct labels: numbers by their size, then words."""
    return tuple(sorted(set(names), key=lambda name: (float(name) if NUMBER.fullmatch(name) else np.inf, name)))


def number(readings: pd.DataFrame, *keys: str) -> Array:
    """Each row's group, from zero in order of appearance. A row whose last key is empty is a group of its own."""
    groups = readings.groupby(list(keys), sort=False).ngroup().to_numpy()
    return pd.factorize(np.where(readings[keys[-1]].to_numpy() == "", -1 - np.arange(len(groups)), groups))[0]


def read_substudies(data: Any, columns: Roles, allowed: Collection[float]) -> tuple[pd.DataFrame, int]:
    """One table, a list of them or a dict of them by name. Rows with no value are left out, and counted."""
    if isinstance(data, list | tuple):
        data = dict(enumerate(data, 1))
    elif not (isinstance(data, Mapping) and data and all(map(_is_table, data.values()))):
        data = {ONLY_STUDY: data}
    frames = {
        str(name): Source(table, f"substudy {name!r}" if len(data) > 1 else "the data", any_case=True)
        for name, table in data.items()
    }
    if not frames:
        raise DataError("There is no table of readings.")
    for column in (columns.occasion, None if columns.reader == "reader" else columns.reader):
        if column is not None:
            next((frame for frame in frames.values() if column in frame), next(iter(frames.values()))).cells(column)
    parts = [_substudy(name, frame, columns, len(frames) > 1) for name, frame in frames.items()]
    for frame, part in zip(frames.values(), parts):
        refuse_coded(frame, columns.value, part, allowed)
    readings = pd.concat(parts, ignore_index=True)
    return readings, sum(frame.rows for frame in frames.values()) - len(readings)


def refuse_coded(
    frame: Frame, column: str, readings: pd.DataFrame, allowed: Collection[float], fitted: pd.DataFrame | None = None
) -> None:
    """Each method has a scale of its own, on which a code for a missing value stands out."""
    for method, rows in readings.groupby("method", sort=False):
        known = None if fitted is None else fitted.loc[fitted["method"] == method, "value"].to_numpy()
        refuse_codes(Subset(frame, rows.index.to_numpy()), column, rows["value"].to_numpy(), allowed, True, known)


def _is_table(value: Any) -> bool:
    return isinstance(value, Mapping) or hasattr(value, "columns")


def _substudy(name: str, frame: Frame, columns: Roles, is_one_of_several: bool) -> pd.DataFrame:
    if columns.method in ("ml", "bayes") and columns.method not in frame:
        raise ModelError(
            f"`method` names the column of methods. To choose the fit, write estimator={columns.method!r}."
        )
    value = frame.numbers(columns.value)
    seen = ~np.isnan(value)
    if not seen.any():
        raise DataError(f"Column {columns.value!r} is empty in every row of {frame.title}.")
    study = name if columns.study is None else f"{name}:" * is_one_of_several + labels(frame, columns.study, seen)
    parts = {
        "study": study,
        "subject": labels(frame, columns.subject, seen),
        "method": labels(frame, columns.method, seen),
        "reader": labels(frame, columns.reader),
        "occasion": labels(frame, columns.occasion),
        "value": value,
    }
    return pd.DataFrame(parts)[seen]


def read_new(frame: Frame, columns: Roles, method: str | None, reader: Any) -> pd.DataFrame:
    """Further readings, indexed by their position in the frame. `method` and `reader` stand for absent columns."""
    value = frame.numbers(columns.value)
    seen = ~np.isnan(value)
    if method is None and columns.method not in frame:
        raise DataError(f"There is no column {columns.method!r} in {frame.title}. Add it, or name the one `method`.")
    parts = {
        "study": "",
        "subject": labels(frame, columns.subject),
        "method": labels(frame, columns.method, seen) if method is None else spell(method),
        "reader": labels(frame, columns.reader) if reader is None else spell(reader),
        "occasion": labels(frame, columns.occasion),
        "value": value,
    }
    return pd.DataFrame(parts)[seen]
