"""pandas tables, columns and indexes, as a label and plainer parts. Each comes back with its own dtype."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from mismeasure.exceptions import DataError
from mismeasure.storage.scalars import Parts, portable_zone


def take_apart(value: Any) -> Parts:
    match value:
        case pd.DataFrame():
            return "table", [[_as_index(column) for _, column in value.items()], *value.axes]
        case pd.Series():
            return "series", [_as_index(value), value.index]
        case pd.Index():
            return _index_parts(value)
    return "column", [_as_index(value)]


def as_pandas(value: Any) -> pd.Series | pd.DataFrame:
    if np.ndim(value) == 1:
        return pd.Series(np.asarray(value), name=getattr(value, "name", None))
    return pd.DataFrame(np.asarray(value), columns=getattr(value, "columns", None))


def _as_index(column: Any) -> pd.Index:
    return pd.Index(column, column.dtype, tupleize_cols=False)


def _index_parts(index: pd.Index) -> Parts:
    match index:
        case pd.RangeIndex():
            return "range_index", [index.start, index.stop, index.step, index.name]
        case pd.MultiIndex():
            return "multi_index", [list(index.levels), list(index.codes), list(index.names)]
        case pd.CategoricalIndex():
            return "category_index", [index.codes, index.categories, index.ordered, index.name]
        case pd.IntervalIndex():
            return "interval_index", [index.left, index.right, index.closed, index.name]
        case pd.DatetimeIndex() if index.tz is not None:
            return "zoned_index", [index.tz_convert(None), portable_zone(index.tz) or "UTC"]
    if isinstance(index.dtype, np.dtype):
        return "typed_index", [index.to_numpy(), index.dtype.name, index.name]
    if isinstance(index.dtype, pd.ArrowDtype):
        return "arrow_index", [_to_arrow_stream(index), index.name]
    return "typed_index", [index.to_numpy(object), str(index.dtype), index.name]


def _to_arrow_stream(index: pd.Index) -> bytes:
    """Arrow's own format, since the names of its types do not all parse."""
    import pyarrow

    table, sink = pyarrow.table({"values": pyarrow.array(index.array)}), pyarrow.BufferOutputStream()
    with pyarrow.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()


def _from_arrow_stream(stream: bytes, name: Any) -> pd.Index:
    try:
        import pyarrow
    except ImportError:
        raise DataError("The file holds Arrow-backed columns or labels. Install pyarrow to load it.") from None
    return pd.Index(pd.arrays.ArrowExtensionArray(pyarrow.ipc.open_stream(stream).read_all()[0]), name=name)


def _table(columns: list[pd.Index], index: pd.Index, names: pd.Index) -> pd.DataFrame:
    table = pd.DataFrame(
        {k: pd.Series(column, dtype=column.dtype) for k, column in enumerate(columns)}, range(len(index))
    )
    return table.set_axis(index).set_axis(names, axis=1)


BUILDERS: dict[str, Callable[..., Any]] = {
    "table": _table,
    "series": lambda values, index: pd.Series(values, index, values.dtype),
    "column": lambda values: values.array,
    "index": lambda values, name: pd.Index(values, name=name, tupleize_cols=False),  # of format version 1
    "typed_index": lambda values, dtype, name: pd.Index(values, dtype, name=name, tupleize_cols=False),
    "arrow_index": _from_arrow_stream,
    "range_index": lambda start, stop, step, name: pd.RangeIndex(start, stop, step, name=name),
    "multi_index": lambda levels, codes, names: pd.MultiIndex(levels, codes, names=names),
    "category_index": lambda *parts: pd.CategoricalIndex(pd.Categorical.from_codes(*parts[:3]), name=parts[3]),
    "interval_index": pd.IntervalIndex.from_arrays,
    "zoned_index": lambda times, zone: times.tz_localize("UTC").tz_convert(zone),
}
