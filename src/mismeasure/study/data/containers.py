"""A column of pandas, Polars, Arrow or NumPy, or a list, read into typed cells. Its declared type is believed."""

from typing import Any

import numpy as np
import pandas as pd

from mismeasure.arrays import Array
from mismeasure.study.data.columns import LARGEST_EXACT, Cells, Coded, Origin
from mismeasure.study.data.text import ANSWERS, EMPTY_WORDS, NUMBER, looks_measured

NUMERIC_OBJECTS = frozenset({"floating", "integer", "mixed-integer-float", "boolean", "decimal", "empty"})


def read_cells(values: Any) -> Cells:
    """A copy of a column or a one-dimensional sequence."""
    dtype = getattr(values, "dtype", None)
    if isinstance(dtype, np.dtype) and dtype.kind in "fb" and not isinstance(values, np.ma.MaskedArray):
        return widen(np.asarray(values))
    series = _as_series(values)
    if isinstance(series.dtype, pd.CategoricalDtype):
        return _categorical(series)
    content = "floating" if series.dtype.kind in "fiub" else pd.api.types.infer_dtype(series, skipna=True)
    if content in NUMERIC_OBJECTS or content == "integer-na":
        return _numeric(series)
    return _sorted(series, "date") if content.startswith(("date", "time", "period")) else _text(series)


def declares_order(values: Any) -> bool:
    return bool(getattr(_as_series(values).dtype, "ordered", False))


def widen(values: Array) -> Array:
    """A copy in double precision. A narrower float becomes the shortest decimal that it stands for: 5.7 stays 5.7."""
    wide = values.astype(float)
    if values.dtype.kind == "f" and values.dtype.itemsize < wide.dtype.itemsize:
        fractions = wide != np.floor(wide)
        distinct, position = np.unique(values[fractions], return_inverse=True)
        wide[fractions] = distinct.astype(str).astype(float)[position]
    return wide


def _as_series(values: Any) -> pd.Series:
    """Without the losses of the usual conversions, which make floats of integers beside a gap and sort the levels."""
    if isinstance(getattr(values, "dtype", None), pd.ArrowDtype):
        values = pd.Series(values).array.__arrow_array__()
    if isinstance(values, pd.Series):
        return values
    if isinstance(values, list | tuple):
        return pd.Series(values, dtype=object)
    if isinstance(values, np.ma.MaskedArray) and values.dtype.kind in "iu":
        return pd.Series(values.tolist(), dtype=object)
    library = type(values).__module__.partition(".")[0]
    if library == "pyarrow":
        return values.to_pandas(integer_object_nulls=True, date_as_object=False)
    return _from_polars(values) if library == "polars" else pd.Series(values)


def _from_polars(series: Any) -> pd.Series:
    """Polars' own `to_pandas` needs pyarrow. Only its Enum has an order of levels."""
    import polars

    if series.dtype in (polars.Enum, polars.Categorical):
        levels = series.dtype.categories.to_list() if series.dtype == polars.Enum else None
        return pd.Series(pd.Categorical(series.to_list(), levels, ordered=levels is not None))
    return pd.Series(series.to_list(), dtype=object) if series.dtype.is_integer() else pd.Series(series.to_numpy())


def _categorical(series: pd.Series) -> Coded:
    levels = series.cat.categories
    levels = pd.Index(widen(levels.to_numpy())) if levels.dtype.kind == "f" else levels
    is_blank = np.array([isinstance(level, str) and not level.strip() for level in levels], dtype=bool)
    return Coded(series.cat.codes.to_numpy().astype(np.intp), tuple(levels), "categorical").keeping(~is_blank)


def _numeric(series: pd.Series) -> Cells:
    """Floats, unless they would round a whole number that the column holds exactly."""
    filled = series.notna().to_numpy()
    given, numbers = series[filled].to_numpy(), np.full(len(series), np.nan)
    numbers[filled] = widen(given)
    if given.dtype == object and any(kind in (np.float32, np.float16) for kind in set(map(type, given))):
        numbers[filled] = [float(str(value) if isinstance(value, np.floating) else value) for value in given]
    large = given[np.abs(numbers[filled]) >= LARGEST_EXACT]
    return numbers if all(isinstance(value, float | np.floating) for value in large) else _sorted(series, "number")


def _sorted(series: pd.Series, origin: Origin) -> Coded:
    codes, levels = pd.factorize(series, sort=True)
    return Coded(codes, tuple(levels), origin)


def _text(series: pd.Series) -> Coded:
    """Labels, without the spaces round them. A word such as "NA" is empty only among measurements."""
    codes, distinct = pd.factorize(series)
    words = [str(word).strip() for word in distinct]
    answers = {word for word in words if word.lower() in ANSWERS}
    if len({word.lower() for word in answers}) < len(answers):  # other labels may differ by case, as Aa and aa do
        words = [word.lower() if word in answers else word for word in words]
    levels = sorted(set(words) - {""})
    if all(map(NUMBER.fullmatch, levels)):
        levels.sort(key=float)
    position = {level: number for number, level in enumerate(levels)}
    cells = Coded(np.array([*(position.get(word, -1) for word in words), -1])[codes], tuple(levels))
    if not looks_measured(levels, cells.counts):
        return cells
    return cells._replace(origin="written").keeping(np.array([level not in EMPTY_WORDS for level in levels]))
