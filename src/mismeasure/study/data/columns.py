"""One column of any frame library, as floats or as coded text."""

import re
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from mismeasure.arrays import Array

EMPTY_WORDS = frozenset({"", ".", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "<NA>"})
BINARY_WORDS = {"no": 0.0, "false": 0.0, "yes": 1.0, "true": 1.0}
NUMBER = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?")
WRITTEN_LIMIT = re.compile(rf"(?:<=?|\u2264)\s*({NUMBER.pattern})\s*")
NAMED_LIMIT = re.compile(r"<\s*(L?LO[DQ]|M?DL)", re.IGNORECASE)
NUMBER_LIKE = re.compile(r"[-+]?([$€£] ?)?\.?\d[\d.,]*([eE][-+]?\d+)?( ?[%$€£])?")
NUMERIC_OBJECTS = frozenset({"floating", "integer", "mixed-integer-float", "boolean", "decimal", "empty"})
LARGEST_EXACT = 2**53  # floats cannot tell larger whole numbers apart, and identifiers can be that large


class Coded(NamedTuple):
    """Each row's position in `levels`, or -1 where empty. `origin` is "text", "categorical", "number" or "date"."""

    codes: Array
    levels: tuple[Any, ...]
    origin: str = "text"

    def translate(self, values: Any, empty: Any = np.nan) -> Array:
        """Each row's entry of `values`, which has one for each level."""
        return np.append(values, empty)[self.codes]

    def present(self) -> "Coded":
        """Without the levels that no row has."""
        used = np.bincount(self.codes + 1, minlength=len(self.levels) + 1)[1:] > 0
        if used.all():
            return self
        levels = tuple(level for level, kept in zip(self.levels, used) if kept)
        return Coded(self.translate(np.cumsum(used) - 1, -1), levels, self.origin)


Cells: TypeAlias = Array | Coded


def read_cells(values: Any) -> Cells:
    """A copy of a pandas column or a one-dimensional sequence."""
    dtype = getattr(values, "dtype", None)
    if isinstance(dtype, np.dtype) and dtype.kind in "fb" and not isinstance(values, np.ma.MaskedArray):
        return np.array(values, dtype=float)
    series = values if isinstance(values, pd.Series) else pd.Series(values)
    if isinstance(series.dtype, pd.CategoricalDtype):
        blank = [level for level in series.cat.categories if isinstance(level, str) and level.strip() in EMPTY_WORDS]
        series = series.cat.set_categories(series.cat.categories.drop(blank)) if blank else series
        return Coded(series.cat.codes.to_numpy().astype(np.intp), tuple(series.cat.categories), "categorical")
    content = "floating" if series.dtype.kind in "fiub" else pd.api.types.infer_dtype(series, skipna=True)
    if content in NUMERIC_OBJECTS:
        numbers = _floats(series)
        is_whole = content == "integer" or series.dtype.kind in "iu"
        return _sorted(series, "number") if is_whole and (np.abs(numbers) >= LARGEST_EXACT).any() else numbers
    return _sorted(series, "date") if content.startswith(("date", "time", "period")) else _text(series)


def _floats(series: pd.Series) -> Array:
    if isinstance(series.dtype, np.dtype) and series.dtype.kind != "O":
        return series.to_numpy().astype(float)
    return np.where(series.isna(), np.nan, series.to_numpy(object)).astype(float)


def _sorted(series: pd.Series, origin: str) -> Coded:
    codes, levels = pd.factorize(series, sort=True)
    return Coded(codes, tuple(levels), origin)


def _text(series: pd.Series) -> Coded:
    codes, distinct = pd.factorize(series)
    words = [str(word).strip() for word in distinct]
    answers = {word for word in words if word.lower() in BINARY_WORDS}
    if len({word.lower() for word in answers}) < len(answers):  # other labels may differ by case, as Aa and aa do
        words = [word.lower() if word in answers else word for word in words]
    levels = sorted(set(words) - EMPTY_WORDS)
    position = {level: number for number, level in enumerate(levels)}
    return Coded(np.array([*(position.get(word, -1) for word in words), -1])[codes], tuple(levels))


def take(cells: Cells, rows: Array) -> Cells:
    return cells._replace(codes=cells.codes[rows]) if isinstance(cells, Coded) else cells[rows]


def parse_levels(cells: Coded) -> Array:
    """The number that each level spells, or NaN. Yes/no and true/false are 1/0 in a column with no other number."""
    words = [str(level) for level in cells.levels]
    numbers = np.array([float(word) if NUMBER.fullmatch(word) else np.nan for word in words])
    if np.isin(numbers[~np.isnan(numbers)], (0, 1)).all():
        return np.array([BINARY_WORDS.get(word.lower(), number) for word, number in zip(words, numbers)])
    return numbers


def parse_limits(cells: Coded) -> Array:
    """The limit of each level that is written like "<0.2", or NaN."""
    matches = (WRITTEN_LIMIT.fullmatch(str(level)) for level in cells.levels)
    return np.array([float(match[1]) if match else np.nan for match in matches])


def parse_marks(cells: Coded) -> Array:
    """1 for each level that says that it is below a limit, by a number or by the limit's usual name, and else 0."""
    is_named = [bool(NAMED_LIMIT.fullmatch(str(level))) for level in cells.levels]
    return (~np.isnan(parse_limits(cells)) | np.array(is_named, dtype=bool)).astype(float)


def is_factor(cells: Cells) -> bool:
    """Whether text is a set of labels, and not numbers among which a few words have strayed."""
    if not isinstance(cells, Coded) or cells.origin != "text":
        return isinstance(cells, Coded) and cells.origin == "categorical"
    numeric = np.array([bool(NUMBER_LIKE.fullmatch(level)) for level in cells.levels], dtype=bool)
    if not numeric.any():
        return True
    counts = np.bincount(cells.codes + 1, minlength=len(cells.levels) + 1)[1:]
    written = numeric | ~np.isnan(parse_limits(cells))
    return bool(numeric.sum() < 5 and 2 * counts[written].sum() < counts.sum())


def as_categories(cells: Cells) -> Coded:
    """The levels that occur, in order: a categorical's own, and otherwise rising. Whole numbers become integers."""
    if isinstance(cells, Coded):
        cells = cells.present()
        if cells.origin != "text" or not all(map(NUMBER.fullmatch, cells.levels)):
            return cells
        numbers = parse_levels(cells)
        if len(np.unique(numbers)) < len(numbers) or (np.abs(numbers) >= LARGEST_EXACT).any():
            return cells
        cells = cells.translate(numbers)
    codes, levels = pd.factorize(cells, sort=True)
    is_whole = (levels == np.floor(levels)).all() and (np.abs(levels) < LARGEST_EXACT).all()
    return Coded(codes, tuple((levels.astype(np.int64) if is_whole else levels).tolist()), "number")


def recode(cells: Coded, levels: tuple[Any, ...]) -> Array:
    """Each row's position among other levels, which match by their spelling; -1 if it has none."""
    position = {spell(level): number for number, level in enumerate(levels)}
    return cells.translate(np.array([position.get(spell(level), -1) for level in cells.levels], dtype=np.intp), -1)


def spell(level: Any) -> str:
    return str(int(level)) if isinstance(level, float) and level.is_integer() else str(level)
