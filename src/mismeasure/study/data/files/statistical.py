"""Files of SAS, Stata and SPSS, read by pyreadstat. Their columns have types, so no text in them is interpreted."""

import codecs
import mmap
import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mismeasure.arrays import Array
from mismeasure.exceptions import DataError
from mismeasure.study.data.columns import spell
from mismeasure.study.data.containers import widen
from mismeasure.study.data.frames import LABELLED_CODES
from mismeasure.study.data.missing_codes import codes_among_labelled

READERS = {".dta": "read_dta", ".sav": "read_sav", ".zsav": "read_sav", ".sas7bdat": "read_sas7bdat"}
TRANSPORT = (".xpt", ".xport")
SUFFIXES = (*READERS, *TRANSPORT)
EXACT_POWERS = 22  # of ten, in double precision
RECORD = 80  # bytes: a transport file is a sequence of such records
MEMBER = re.compile(rb"HEADER RECORD\*{7}(?:MEMBER |MEMBV8 ) HEADER RECORD!{7}")


def read_statistical(path: Path, encoding: str | None) -> pd.DataFrame:
    import pyreadstat

    suffix = path.suffix.lower()
    if suffix in TRANSPORT:
        table, about = _read_transport(path, encoding or "utf-8")
    else:
        read = getattr(pyreadstat, READERS[suffix])
        table, about = read(path, encoding=encoding and codecs.lookup(encoding).name, dates_as_pandas_datetime=True)
    for name, kind in about.readstat_variable_types.items():
        labels = about.variable_value_labels.get(name)
        if kind != "string" and pd.api.types.infer_dtype(table[name]) in ("integer", "empty") and table[name].hasnans:
            table[name] = table[name].astype(float)  # from Python's objects; these integers have 32 bits at most
        if kind == "string":
            table[name] = table[name].where(table[name] != "")
        elif kind == "float" and table[name].dtype.kind == "f":
            table[name] = widen(table[name].to_numpy(np.float32))
        elif suffix in (".sas7bdat", *TRANSPORT) and table[name].dtype.kind == "f":
            table[name] = _uncut(table[name].to_numpy(), about.variable_storage_width[name], suffix in TRANSPORT)
        if labels and table[name].dtype.kind in "if":
            _apply_labels(table, name, labels)
    return table


def _read_transport(path: Path, encoding: str) -> tuple[pd.DataFrame, Any]:
    """The format names no encoding. Latin-1 keeps every byte, so only the cells, and no description, need decoding."""
    import pyreadstat

    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        members, size = sum(match.start() % RECORD == 0 for match in MEMBER.finditer(content)), len(content)
    if members > 1:
        raise DataError(f"it holds {members} data sets. Export the one to analyse to a file of its own.")
    if not members:
        raise DataError("it is not in SAS's XPORT format. If PROC CPORT wrote it, export the data set as .sas7bdat.")
    if size % RECORD:
        raise DataError("it ends in the middle of a record, so it has been cut short. Copy or download it again.")
    table, about = pyreadstat.read_xport(path, encoding="iso8859-1", dates_as_pandas_datetime=True)
    for name in (name for name, kind in about.readstat_variable_types.items() if kind == "string"):
        table[name] = table[name].map({text: text.encode("latin-1").decode(encoding) for text in set(table[name])})
    return table, about


def _uncut(values: Array, width: int, is_transport: bool) -> Array:
    """SAS stores a short number by cutting off its last bytes. This is the shortest decimal that is cut to each value.

    A data set's numbers are IEEE, with 12 bits before the fraction and a hidden one. A transport file's are IBM, with
    8 bits before the fraction and a power of 16.
    """
    if not 0 < width < 8:
        return values
    size, exponent = np.abs(values), np.frexp(values)[1]
    lost = np.ldexp(1.0, -(-exponent // 4) * 4 - (8 * width - 8) if is_transport else exponent - (8 * width - 11))
    shortest = size
    for scale in 10.0 ** np.arange(EXACT_POWERS, -1, -1):
        rounded = np.ceil(size * scale) / scale
        shortest = np.where(rounded - size < lost, rounded, shortest)
    return np.copysign(shortest, values)


def _apply_labels(table: pd.DataFrame, name: str, labels: Mapping[Any, str]) -> None:
    """Codes that all have labels become categories, in the order of the codes. Zeros and ones stay numbers.

    A scale with labels on only some of its values is numbers. Those that may mean missing are noted for the fit.
    """
    codes, values = pd.factorize(table[name].astype(float), sort=True)
    if values.isin([0, 1]).all():
        return
    if values.isin(list(labels)).all():
        words = [labels[value].strip() or spell(value) for value in values]
        counts = Counter(words)
        levels = [word if counts[word] == 1 else f"{word} ({spell(value)})" for word, value in zip(words, values)]
        table[name] = pd.Categorical.from_codes(codes, pd.Index(levels))
    elif suspects := codes_among_labelled(values.to_numpy(), labels):
        table.attrs.setdefault(LABELLED_CODES, {})[name] = [[code, labels[code]] for code in suspects]
