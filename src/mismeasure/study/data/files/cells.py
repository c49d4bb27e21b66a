"""The type of each column of a text file or a sheet, once its decimal and thousands marks are taken out."""

import re

import numpy as np
import pandas as pd

from mismeasure.exceptions import DataError
from mismeasure.study.data.columns import LARGEST_EXACT
from mismeasure.study.data.text import EMPTY_WORDS, parse_numbers

DATE = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d)?)?")
FRACTION = re.compile("[.eE]")
GAP = "[ '\u00a0\u2009\u202f\u2019]"


def _written_with(point: str, other: str) -> str:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:(?:[{other}]|{GAP})\d{{3}})+)"
    return rf"(?:(?:[<>]=?|[\u2264\u2265])\s*)?[-+\u2212]?(?:{whole}(?:[{point}]\d*)?|[{point}]\d+)(?:[eE][-+]?\d+)?"


# A number, perhaps after "<" or ">", for each decimal mark. The other mark may set off thousands.
WRITTEN = {".": re.compile(_written_with(".", ","), re.ASCII), ",": re.compile(_written_with(",", "."), re.ASCII)}
NUMBER = re.compile("|".join(pattern.pattern for pattern in WRITTEN.values()), re.ASCII)
PLAIN = {
    mark: str.maketrans({other: None, mark: ".", "\u2212": "-"} | dict.fromkeys(GAP[1:-1]))
    for mark, other in (".,", ",.")
}


def interpret(table: pd.DataFrame, decimal: str | None, usual_mark: str | None) -> pd.DataFrame:
    """The table with its text columns converted.

    A number such as 1,234 reads both ways. It follows `decimal`, or else the other numbers of its column, or else
    those of the file. A column that mixes numbers and words stays text.
    """
    texts = {name: _Column(table[name]) for name in table if pd.api.types.infer_dtype(table[name]) == "string"}
    in_file = set().union(*(column.marks for column in texts.values()))
    table = table.copy()
    for name, column in texts.items():
        marks = {decimal} if decimal else column.marks or in_file
        if usual_mark and not decimal and not column.marks and all(usual_mark in text for text in column.doubtful):
            marks = marks | {usual_mark}
        if column.doubtful and len(marks) != 1:
            raise DataError(
                f"{column.first(column.doubtful)} in column {name!r} may hold a decimal mark or a thousands mark. "
                "Say which character is the `decimal` mark."
            )
        table[name] = column.values(min(marks, default="."))
    return table


class _Column:
    """A column's distinct texts. `marks` are the decimal marks shown by numbers that read only one way."""

    def __init__(self, cells: pd.Series) -> None:
        self.index = cells.index
        self.codes, distinct = pd.factorize(cells)
        self.texts = [text.strip() for text in distinct]
        filled = set(self.texts) - EMPTY_WORDS
        self.numbers = {mark: set(filter(pattern.fullmatch, filled)) for mark, pattern in WRITTEN.items()}
        # The two ends of a set of bands, as in "<1,000", "1,000-5,000" and ">5,000", do not make numbers of it.
        if 2 * sum(not text.startswith((">", "\u2265")) for text in self.numbers["."] | self.numbers[","]) < len(
            filled
        ):
            self.numbers = {mark: set() for mark in WRITTEN}
        point, comma = self.numbers.values()
        self.marks = {mark for mark, only in ((".", point - comma), (",", comma - point)) if only}
        self.doubtful = {text for text in point & comma if "." in text or "," in text}

    def first(self, texts: set[str]) -> str:
        code = next(code for code, text in enumerate(self.texts) if text in texts)
        return f"{self.texts[code]!r} ({self.index.name or 'row'} {self.index[np.argmax(self.codes == code)]})"

    def values(self, mark: str) -> pd.Series:
        plain: dict[str, str] = {}
        for reading in sorted(WRITTEN, key=mark.__eq__):
            plain |= {text: text.translate(PLAIN[reading]) for text in self.numbers[reading]}
        texts = [None if text in EMPTY_WORDS else plain.get(text, text) for text in self.texts]
        codes, words = pd.factorize(np.array([*texts, None], dtype=object))
        codes, numbers = codes[self.codes], parse_numbers(words.tolist())
        # Whole numbers too long for a float to keep apart are identifiers, and stay text.
        has_fractions, is_large = any(map(FRACTION.search, plain.values())), np.abs(numbers) >= LARGEST_EXACT
        is_identifier = not has_fractions and (is_large & np.isfinite(numbers)).any()
        if not is_identifier and not np.isnan(numbers).any():
            is_whole = (codes >= 0).all() and not has_fractions and not is_large.any()
            return pd.Series(np.append(numbers, np.nan)[codes], self.index, np.int64 if is_whole else float)
        cells = pd.Series(np.array([*words, None], dtype=object)[codes], self.index)
        if all(map(DATE.fullmatch, words)):
            dates = pd.to_datetime(cells, format="ISO8601", errors="coerce")
            return dates if dates.count() == cells.count() else cells
        return cells
