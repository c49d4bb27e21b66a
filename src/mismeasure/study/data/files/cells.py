"""What the text in a column means: numbers, yes and no, dates, or labels."""

import re

import numpy as np
import pandas as pd

from mismeasure.exceptions import DataError
from mismeasure.study.data.columns import EMPTY_WORDS

ANSWERS = [{"no": 0, "yes": 1}, {"false": 0, "true": 1}, {"n": 0, "y": 1}, {"f": 0, "t": 1}]
DATE = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d)?)?")
GAP = "[ '\u00a0\u2009\u202f\u2019]"


def _written_with(point: str, other: str) -> str:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:(?:[{other}]|{GAP})\d{{3}})+)"
    return rf"(?:(?:<=?|\u2264)\s*)?[-+\u2212]?(?:{whole}(?:[{point}]\d*)?|[{point}]\d+)(?:[eE][-+]?\d+)?"


# A number, perhaps after "<", for each decimal mark. The other mark may set off thousands.
WRITTEN = {".": re.compile(_written_with(".", ","), re.ASCII), ",": re.compile(_written_with(",", "."), re.ASCII)}
NUMBER = re.compile("|".join(pattern.pattern for pattern in WRITTEN.values()), re.ASCII)
INFINITE = re.compile(r"[-+]?inf(inity)?", re.IGNORECASE)
PLAIN = {
    mark: str.maketrans({other: None, mark: ".", "\u2212": "-"} | dict.fromkeys(GAP[1:-1]))
    for mark, other in (".,", ",.")
}


def interpret(table: pd.DataFrame, decimal: str | None, usual_mark: str | None) -> pd.DataFrame:
    """The table with its text columns converted.

    A number such as 1,234 reads both ways. It follows `decimal`, or else the other numbers of its column, or else
    those of the file. A column that mixes numbers and words stays text, which a fit refuses as a covariate.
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
        if 2 * len(self.numbers["."] | self.numbers[","]) < len(filled):
            self.numbers = {mark: set() for mark in WRITTEN}
        point, comma = self.numbers.values()
        self.words = filled - point - comma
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
        cells = pd.Series(np.array([*texts, None], dtype=object)[self.codes], self.index)
        if all(map(INFINITE.fullmatch, self.words)) and not any(text[0] in "<\u2264" for text in plain):
            return _as_numbers(cells, list(plain.values()) + list(self.words))
        if not plain:
            for answers in ANSWERS:
                if {word.lower() for word in self.words} <= set(answers):
                    return cells.str.lower().map(answers)
            if all(map(DATE.fullmatch, self.words)):
                dates = pd.to_datetime(cells, format="ISO8601", errors="coerce")
                return dates if dates.count() == cells.count() else cells
        return cells


def _as_numbers(cells: pd.Series, texts: list[str]) -> pd.Series:
    """Whole numbers too long for a float to keep apart are identifiers, and stay text."""
    if not all(text.lstrip("+-").isdigit() for text in texts):
        return cells.astype(float)
    if any(len(text) > 15 for text in texts):
        return cells
    return cells.astype(float if cells.hasnans else np.int64)
