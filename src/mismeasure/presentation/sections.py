"""The parts of any printout, and their layout as plain text."""

import math
import textwrap
from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

WIDTH = 100


class Section(NamedTuple):
    """A table, then sentences. The table's first row is its heading, and its first `words` columns are not figures.

    One that `is_detail` is left to the full account.
    """

    heading: str
    sentences: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()
    words: int = 1
    is_detail: bool = False


def printout(parts: Sequence[Section]) -> str:
    first, *others = parts
    blocks = [[first.heading, *_aligned(first.rows, first.words), *_wrap(first.sentences, "")]]
    for heading, sentences, rows, words, _ in (part for part in others if part.rows or part.sentences):
        blocks.append([heading, *_aligned(rows, words), *[""] * bool(rows and sentences), *_wrap(sentences)])
    return "\n\n".join("\n".join(lines) for lines in blocks)


def _wrap(sentences: Sequence[str], indent: str = "  ") -> list[str]:
    wrapper = textwrap.TextWrapper(WIDTH, indent, indent + "  ", break_on_hyphens=False, break_long_words=False)
    return [wrapper.fill(sentence) for sentence in sentences]


def _aligned(rows: Sequence[Sequence[str]], words: int) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows)]
    padded = (
        [cell.ljust(widths[k]) if k < words else cell.rjust(widths[k]) for k, cell in enumerate(row)] for row in rows
    )
    return ["  ".join(["", *cells]).rstrip() for cells in padded if "".join(cells).strip()]


def figure(value: float, sd: float) -> str:
    """With enough digits to show two of the sd, and at least three decimals for values of ordinary size."""
    place = math.floor(math.log10(sd)) - 1 if 0 < sd < math.inf else -3
    if -7 <= place <= 6:
        return f"{value:.{max(-place, 3 if sd < 1 else 0)}f}"
    return f"{value:.3e}"


def estimate_cells(row: pd.Series, centre: str = "mean") -> list[str]:
    mean, sd, low, high = (figure(row[column], row["sd"]) for column in (centre, "sd", "q2.5", "q97.5"))
    return [mean, sd, f"({low}, {high})"]
