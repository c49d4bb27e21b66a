"""Reading a table from a file, in the format that its suffix names."""

import os
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from mismeasure.exceptions import DataError, MismeasureError, suggest
from mismeasure.options import checked_options
from mismeasure.study.data.files.cells import interpret
from mismeasure.study.data.files.layout import Rows, split_text, tabulate

PathLike: TypeAlias = str | os.PathLike[str]
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
TRANSPORT_ZERO = 16.0**-65  # what pandas makes of a zero in a SAS transport file


@checked_options
def read_data(
    path: PathLike, *, sheet: str | None = None, decimal: str | None = None, encoding: str | None = None
) -> pd.DataFrame:
    """A CSV, TSV, Excel, Parquet, Stata or SAS file as a data frame.

    Text files and sheets are indexed by line number. `sheet` picks a workbook's sheet, `decimal` ("." or ",") settles
    numbers such as 1,234, and `encoding` names that of a text or SAS file which is not in UTF-8.
    """
    if decimal not in (None, ".", ","):
        raise DataError(f"`decimal` is '.' or ',', not {decimal!r}.")
    with _reading(Path(path)):
        table, usual_mark = _load(Path(path), sheet, encoding)
        if table.empty:
            raise DataError("it holds no rows of data.")
        return interpret(table, decimal, usual_mark)


def read_as_written(path: PathLike, sheet: str | None, encoding: str | None) -> pd.DataFrame:
    """The cells of `read_data`, before any text is turned into numbers, answers or dates."""
    with _reading(Path(path)):
        return _load(Path(path), sheet, encoding)[0]


def read_graph(path: PathLike) -> pd.DataFrame:
    """An edge list: a header, then two neighbouring levels a row. An island is a level with an empty cell beside it."""
    with _reading(Path(path)):
        table, usual_mark = _load(Path(path), None, None)
        if table.shape[1] != 2 or table.empty:
            raise DataError(f"a graph is two columns of neighbouring levels, but this has shape {table.shape}.")
        if table.isin(list(table.columns)).any(axis=None):
            raise DataError("its first line is an edge. Put a header above it, such as from,to.")
        # Both columns hold the same levels, so they must be read as the same type.
        levels = interpret(pd.DataFrame({"level": table.to_numpy().ravel()}), None, usual_mark)
        return pd.DataFrame(levels.to_numpy().reshape(-1, 2), columns=table.columns)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    """Name the file in every error. The libraries that parse a damaged file raise errors of every type."""
    try:
        if not path.exists() or path.is_dir():
            raise DataError("there is no such file.")
        yield
    except MismeasureError as error:
        raise DataError(f"{path}: {error}") from None
    except UnicodeError:
        raise DataError(f"{path}: its text cannot be decoded. Save it as UTF-8, or name its `encoding`.") from None
    except ImportError as error:
        raise DataError(f"{path}: this format needs a package that is not installed. {error}") from None
    except Exception as error:
        raise DataError(f"{path}: it cannot be read ({error}).") from None


def _load(path: Path, sheet: str | None, encoding: str | None) -> tuple[pd.DataFrame, str | None]:
    """The table, and the decimal mark to assume when no cell shows it."""
    suffix = path.suffix.lower()
    if suffix in WORKBOOKS:
        return tabulate(_sheet_rows(path, sheet)), "."
    if sheet is not None:
        raise DataError("only a workbook has sheets.")
    if suffix in (".parquet", ".pq"):
        table = pd.read_parquet(path)
        return table.reset_index(drop=not any(table.index.names)), "."
    if suffix == ".dta":
        return _stata(path), "."
    if suffix in (".sas7bdat", ".xpt"):
        return pd.read_sas(path, encoding=encoding or "utf-8").replace(TRANSPORT_ZERO, 0.0), "."
    with path.open(encoding=encoding or "utf-8-sig", newline="") as file:
        rows, delimiter = split_text(unicodedata.normalize("NFC", file.read()))
    return tabulate(rows), None if delimiter == ";" else "."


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


def _stata(path: Path) -> pd.DataFrame:
    """Labelled codes become categories, except zeros and ones, which stay numbers."""
    codes, table = pd.read_stata(path, convert_categoricals=False), pd.read_stata(path)
    for name in table.select_dtypes("category"):
        if codes[name].dropna().isin([0, 1]).all():
            table[name] = codes[name]
        elif not all(isinstance(label, str) for label in table[name].cat.categories):
            table[name] = table[name].astype(str).where(table[name].notna())
    return table
