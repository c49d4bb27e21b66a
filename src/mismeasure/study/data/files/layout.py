"""Finding the table in a file: its delimiter, its header and its rows."""

import csv
import io
import re
from collections import Counter
from itertools import islice
from typing import TypeAlias

import pandas as pd

from mismeasure.exceptions import DataError
from mismeasure.study.data.files.cells import NUMBER
from mismeasure.study.data.text import EMPTY_WORDS

Rows: TypeAlias = dict[int, list[str]]  # by line number
DELIMITERS = "\t;|,"  # a comma comes last, because it may be the decimal mark
SAMPLE = 200
TITLE_LINES = 30
TOTAL = re.compile(r"\s*(grand |sub)?(totals?|sum|mean|average)\s*:?\s*", re.IGNORECASE)


def split_text(text: str) -> tuple[Rows, str]:
    """The cells, split at the delimiter that cuts the most lines into the same number of them."""
    if "\0" in text:
        raise DataError("it is not UTF-8 text. Save it as CSV in UTF-8, or name its `encoding`.")
    delimiter = max(DELIMITERS, key=lambda candidate: _agreement(text[:1_000_000], candidate))
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True)
    rows: Rows = {}
    last = 0
    try:
        for row in reader:
            if reader.line_num > last + 1:
                _refuse_swallowed(row, delimiter, last + 1, reader.line_num)
            rows[last := reader.line_num] = row
    except csv.Error as error:
        raise DataError(f"a quotation mark is misplaced on line {last + 1} ({error}).") from None
    return rows, delimiter


def _refuse_swallowed(row: list[str], delimiter: str, first: int, last: int) -> None:
    """Two stray quotation marks in a column make one cell of the rows between them, with all their delimiters."""
    if len(row) > 3 and any(cell.count(delimiter) == (len(row) - 1) * (last - first) for cell in row):
        raise DataError(f"the quotation marks on lines {first} and {last} join those rows into one. Remove them.")


def _agreement(text: str, delimiter: str) -> int:
    lines = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    try:
        return max(Counter(len(row) for row in islice(lines, SAMPLE) if len(row) > 1).values(), default=0)
    except csv.Error:
        return 0


def tabulate(rows: Rows) -> pd.DataFrame:
    """The text below the header, without blank rows, and without columns that have neither a name nor a value."""
    rows = {line: row for line, row in rows.items() if "".join(row).strip()}
    if not rows:
        raise DataError("it is empty.")
    top = _header_line(rows)
    names = [" ".join(cell.split()) for cell in rows[top]]
    while not names[-1]:
        names.pop()
    _check_header(names, top, rows)
    body = {line: row for line, row in rows.items() if line > top}
    _check_body(body, names, len(rows[top]))
    cells = [row[: len(names)] for row in body.values()]
    table = pd.DataFrame(cells, pd.Index(list(body), name="line"), range(len(names)), dtype=object)
    kept = [k for k, name in enumerate(names) if name or "".join(table[k]).strip()]
    return table[kept].set_axis([names[k] or f"column {k + 1}" for k in kept], axis=1)


def _header_line(rows: Rows) -> int:
    """The first of the likeliest lines. A title's own commas may cut it into more words than the header has."""
    width = Counter(map(len, islice(rows.values(), SAMPLE))).most_common(1)[0][0]
    likeness = {line: _likeness_to_header(rows[line]) for line in islice(rows, TITLE_LINES)}
    full = [line for line in likeness if len(rows[line]) == width == likeness[line][0] > 1]
    return max(full or likeness, key=likeness.__getitem__)


def _likeness_to_header(row: list[str]) -> tuple[int, int]:
    """The count of words, then of filled cells. The first cell of a header is empty above row labels."""
    filled = [cell.strip() for cell in row if cell.strip()]
    words = sum(not (NUMBER.fullmatch(cell) or cell in EMPTY_WORDS) for cell in filled)
    is_above_labels = not row[0].strip()
    return words + (is_above_labels and words == len(row) - 1), len(filled) + is_above_labels


def _check_header(names: list[str], top: int, rows: Rows) -> None:
    above = (row for line, row in rows.items() if line < top)
    is_data = (all(NUMBER.fullmatch(cell.strip()) for cell in row[1:]) and len(row) == len(names) > 2 for row in above)
    if all(NUMBER.fullmatch(name) for name in names if name) or any(is_data):
        raise DataError("it has no header. Put the columns' names on a line above the data.")
    for name, count in Counter(names).items():
        if name and count > 1:
            raise DataError(f"the header on line {top} names {name!r} {count} times. Give each column its own name.")


def _check_body(body: Rows, names: list[str], width: int) -> None:
    for line, row in body.items():
        if len(row) < len(names) or "".join(row[width:]).strip():
            raise DataError(
                f"line {line} has {len(row)} cell{'s' * (len(row) > 1)}, but the header has {len(names)}. Remove any "
                "note, keep the delimiters of empty cells, and put quotes round a cell that holds the delimiter."
            )
        if row[0] == names[0] and row[: len(names)] == names:
            raise DataError(f"line {line} repeats the header. Remove it.")
    for line in list(body)[-1:]:
        for k, cell in enumerate(body[line][: len(names)]):
            if TOTAL.fullmatch(cell) and sum(row[k] == cell for row in body.values()) == 1:
                raise DataError(f"line {line} ({cell.strip()!r}) looks like a summary, not an observation. Remove it.")
