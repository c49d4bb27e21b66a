"""Nested values as JSON and plain arrays. Decoding builds only the types listed here and the classes it is given."""

import math
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from mismeasure.arrays import Array
from mismeasure.exceptions import ModelError
from mismeasure.storage import scalars, tables
from mismeasure.storage.scalars import Parts

PLAIN_DTYPE = re.compile(r"bool|u?int\d+|float\d+|(datetime|timedelta)64\[\w+\]")


class Encoder:
    """Turns a value into JSON, in which an object has one key that names its type. Numbers in bulk go to `arrays`."""

    def __init__(self) -> None:
        self.arrays: dict[str, Array] = {}

    def __call__(self, value: Any, place: str = "") -> Any:
        """`place` says where the value lies, and names its arrays."""
        if isinstance(value, np.bool_ | np.integer | np.float64 | np.str_) and not isinstance(value, np.timedelta64):
            value = value.item()
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": repr(value)}
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, list):
            return [self(entry, place) for entry in value]
        if isinstance(value, Mapping):
            return {"dict": [[self(key, place), self(entry, f"{place}_{key}")] for key, entry in value.items()]}
        if isinstance(value, np.ndarray) and value.size and PLAIN_DTYPE.fullmatch(value.dtype.name):
            name = f"{re.sub('[^A-Za-z0-9]+', '_', place).strip('_')[:100] or 'array'}_{len(self.arrays)}"
            self.arrays[name] = _narrow(value)
            return {"array": [name, value.dtype.name, list(value.shape)]}
        label, parts = _take_apart(value)
        return {label: self(parts, place)}


def _narrow(array: Array) -> Array:
    """Classic NetCDF has no 64-bit integers, so one that needs them becomes its low and high halves."""
    if array.dtype.kind in "fb":
        return np.atleast_1d(array).astype("f8" if array.dtype.kind == "f" else "i1")
    wide = np.atleast_1d(array).astype("<i8", order="C")
    return wide.astype("i4") if (wide.astype("i4") == wide).all() else wide.view("<i4").reshape(*wide.shape, 2)


def _take_apart(value: Any) -> Parts:
    if is_dataclass(value):
        return "instance", [type(value).__name__, {f.name: getattr(value, f.name) for f in fields(value) if f.init}]
    if sparse.issparse(value):
        matrix = sparse.coo_array(value)
        return "sparse", [matrix.data, matrix.row, matrix.col, matrix.shape]
    match value:
        case frozenset():
            return "frozenset", [list(value)]
        case tuple() | set() | range():
            return "tuple", list(value)
        case np.ndarray():
            name = value.dtype.name if PLAIN_DTYPE.fullmatch(value.dtype.name) else "object"
            return "listed", [value.ravel().tolist(), name, value.shape]
        case pd.DataFrame() | pd.Series() | pd.Index() | pd.api.extensions.ExtensionArray():
            return tables.take_apart(value)
    if hasattr(value, "to_numpy") and np.ndim(value) in (1, 2):  # a column or a table of another library
        return tables.take_apart(tables.as_pandas(value))
    return scalars.take_apart(value)


def _dtype(name: str) -> np.dtype:
    if name != "object" and not PLAIN_DTYPE.fullmatch(name):
        raise ValueError(f"an array has the type {name!r}")
    return np.dtype(name)


BUILDERS: dict[str, Callable[..., Any]] = {
    "tuple": lambda *entries: entries,
    "frozenset": frozenset,
    "dict": lambda *pairs: dict(pairs),
    "listed": lambda entries, dtype, shape: np.fromiter(entries, _dtype(dtype)).reshape(shape),
    "sparse": lambda data, rows, columns, shape: sparse.coo_array((data, (rows, columns)), shape),
}
BUILDERS |= tables.BUILDERS | scalars.BUILDERS


class Decoder:
    """The inverse of `Encoder`. A dataclass is rebuilt, through its constructor, only if it is among `classes`."""

    def __init__(self, arrays: Mapping[str, Array], classes: Iterable[type] = ()) -> None:
        self._arrays, self._classes = arrays, {one.__name__: one for one in classes}
        self._builders: dict[str, Callable[..., Any]] = {**BUILDERS, "array": self._array, "instance": self._instance}

    def __call__(self, node: Any) -> Any:
        if not isinstance(node, dict):
            return [self(entry) for entry in node] if isinstance(node, list) else node
        ((label, parts),) = node.items()
        return float(parts) if label == "float" else self._builders[label](*self(parts))

    def _array(self, name: str, dtype: str, shape: list[int]) -> Array:
        stored = self._arrays[name]
        if stored.size != math.prod(shape):
            stored = stored.astype("<i4").view("<i8")
        return stored.astype(_dtype(dtype)).reshape(shape)

    def _instance(self, name: str, values: dict[str, Any]) -> Any:
        if name not in self._classes:
            raise ModelError(f"The file uses {name!r}, and holds no code. Give that class: load(path, classes=[...]).")
        return self._classes[name](**values)
