"""Reading a table from a file, in the format that its suffix names."""

import gzip
import io
import os
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from mismeasure.exceptions import DataError, MismeasureError, suggest
from mismeasure.options import checked_options
from mismeasure.study.data.columns import LARGEST_EXACT
from mismeasure.study.data.files.cells import interpret
from mismeasure.study.data.files.inla_graph import inla_edges, inla_numbers
from mismeasure.study.data.files.layout import Rows, split_text, tabulate
from mismeasure.study.data.files.statistical import SUFFIXES, read_statistical

PathLike: TypeAlias = str | os.PathLike[str]
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET = (".parquet", ".pq")
R_FILES = {".rds": "data <- readRDS(file)", ".rda": "load(file)", ".rdata": "load(file)"}
ARCHIVES = (".zip", ".bz2", ".xz", ".7z", ".zst", ".tar", ".tgz")


class Loaded(NamedTuple):
    """A file's cells. If they have no types, `usual_mark` is the decimal mark to assume when no cell shows it."""

    table: pd.DataFrame
    is_typed: bool
    usual_mark: str | None = "."


@checked_options
def read_data(
    path: PathLike, *, sheet: str | None = None, decimal: str | None = None, encoding: str | None = None
) -> pd.DataFrame:
    """A CSV, TSV, Excel, Parquet, Stata, SAS or SPSS file as a data frame.

    Text files and sheets are indexed by line number, and their cells are interpreted; other formats keep the types
    that they declare. `sheet` picks a workbook's sheet, `decimal` ("." or ",") settles numbers such as 1,234, and
    `encoding` names that of a file which is not in UTF-8 and does not say so.
    """
    if decimal not in (None, ".", ","):
        raise DataError(f"`decimal` is '.' or ',', not {decimal!r}.")
    with _reading(path) as file:
        table, is_typed, usual_mark = _load(file, sheet, encoding)
        if table.empty:
            raise DataError("it holds no rows of data.")
        return table if is_typed else interpret(table, decimal, usual_mark)


def read_as_written(path: PathLike, sheet: str | None, encoding: str | None) -> pd.DataFrame:
    """The cells of `read_data`, before any text is turned into numbers, answers or dates."""
    with _reading(path) as file:
        return _load(file, sheet, encoding).table


def read_graph(path: PathLike) -> pd.DataFrame:
    """A graph file as a table of edges, for `Besag` or `BYM2`.

    An edge list has a header, then two neighbouring levels a row; an island is a level with an empty cell beside it.
    The nodes of an R-INLA graph, in text or binary, are the levels 1 to n, as in R, even if the file counts from 0.
    """
    with _reading(path) as file:
        with _open_bytes(file) as stream:
            if numbers := inla_numbers(stream.read()):
                return inla_edges(numbers)
        table, is_typed, usual_mark = _load(file, None, None)
        if table.shape[1] != 2 or table.empty:
            raise DataError(f"a graph is two columns of neighbouring levels, but this has shape {table.shape}.")
        if is_typed:
            return table
        if table.isin(list(table.columns)).any(axis=None):
            raise DataError("its first line is an edge. Put a header above it, such as from,to.")
        # Both columns hold the same levels, so they must be read as the same type.
        levels = interpret(pd.DataFrame({"level": table.to_numpy().ravel()}), None, usual_mark)
        return pd.DataFrame(levels.to_numpy().reshape(-1, 2), columns=table.columns)


@contextmanager
def _reading(path: PathLike) -> Iterator[Path]:
    """The file, which is named in every error. The libraries that parse a damaged file raise errors of every type."""
    try:
        file = Path(path).expanduser()
        if not file.exists() or file.is_dir():
            raise DataError("there is no such file.")
        yield file
    except MismeasureError as error:
        raise DataError(f"{path}: {error}") from None
    except UnicodeError:
        raise DataError(f"{path}: its text cannot be decoded. Save it as UTF-8, or name its `encoding`.") from None
    except ImportError as error:
        raise DataError(f"{path}: this format needs a package that is not installed. {error}") from None
    except Exception as error:
        raise DataError(f"{path}: it cannot be read ({error}).") from None


def _open_bytes(path: Path) -> IO[bytes] | gzip.GzipFile:
    return gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")


def _load(path: Path, sheet: str | None, encoding: str | None) -> Loaded:
    suffix = path.suffix.lower()
    _refuse_unreadable(suffix, Path(path.stem).suffix.lower())
    if suffix in WORKBOOKS:
        return Loaded(tabulate(_sheet_rows(path, sheet)), False)
    if sheet is not None:
        raise DataError("only a workbook has sheets.")
    if suffix in PARQUET:
        return Loaded(_parquet(path), True)
    if suffix in SUFFIXES:
        return Loaded(read_statistical(path, encoding), True)
    with io.TextIOWrapper(_open_bytes(path), encoding or "utf-8-sig", newline="") as file:
        rows, delimiter = split_text(unicodedata.normalize("NFC", file.read()))
    return Loaded(tabulate(rows), False, None if delimiter == ";" else ".")


def _refuse_unreadable(suffix: str, inner: str) -> None:
    if suffix in R_FILES:
        raise DataError(
            f"it is a file of R objects, which only R reads in full. In R, run {R_FILES[suffix]}, and then "
            'arrow::write_parquet(data, "data.parquet"), which keeps factors, or '
            'write.csv(data, "data.csv", row.names = FALSE).'
        )
    if suffix in ARCHIVES or (suffix == ".gz" and inner in (*WORKBOOKS, *PARQUET, *SUFFIXES, *R_FILES, *ARCHIVES)):
        raise DataError("it is compressed, and only text in gzip (.csv.gz) is read that way. Unpack it first.")


def _parquet(path: Path) -> pd.DataFrame:
    """Integers beside an empty cell become floats, unless that would round them."""
    from pyarrow import parquet

    table = parquet.read_table(path).to_pandas(integer_object_nulls=True)
    for name in table:
        if table[name].dtype == object and pd.api.types.infer_dtype(table[name]) == "integer":
            is_exact = table[name].dropna().abs().max() < LARGEST_EXACT
            table[name] = table[name].astype(float) if is_exact else table[name]
    return table.reset_index(drop=not any(table.index.names))


def _sheet_rows(path: Path, sheet: str | None) -> Rows:
    sheets = pd.read_excel(path, sheet_name=None, header=None, dtype=object, na_filter=False, engine="calamine")
    if sheet is None:
        tables = [name for name, cells in sheets.items() if min(cells.shape) > 1] or list(sheets)[:1]
        if len(tables) > 1:
            raise DataError(f"it has several sheets of data ({', '.join(map(repr, tables))}). Name one as `sheet`.")
        sheet = tables[0]
    if sheet not in sheets:
        raise DataError(f"it has no sheet {sheet!r}. {suggest(sheet, sheets)}")
    return {line: list(map(_as_text, row)) for line, row in enumerate(sheets[sheet].to_numpy().tolist(), 1)}


def _as_text(cell: object) -> str:
    """A stored number gets four decimals or more, so that its point cannot pass for a thousands mark."""
    if isinstance(cell, float):
        return np.format_float_positional(cell, min_digits=4)
    return unicodedata.normalize("NFC", str(cell))
