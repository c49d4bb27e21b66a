"""A typed column: floats, or codes into a tuple of levels."""

from collections import Counter
from numbers import Real
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from mismeasure.arrays import Array
from mismeasure.study.data.text import NUMBER

LARGEST_EXACT = 2**53  # floats cannot tell larger whole numbers apart, and identifiers can be that large

# "text" and "categorical" are labels. "written" is text that looks like measurements: it may be asked for as numbers
# or as labels, but is neither until then. "number" is for numbers that are kept as levels, as long identifiers are.
Origin: TypeAlias = Literal["text", "categorical", "written", "number", "date"]


class Coded(NamedTuple):
    """Each row's position in `levels`, or -1 where empty."""

    codes: Array
    levels: tuple[Any, ...]
    origin: Origin = "text"

    @property
    def words(self) -> list[str]:
        return list(map(str, self.levels))

    @property
    def counts(self) -> Array:
        """The rows of each level."""
        return np.bincount(self.codes + 1, minlength=len(self.levels) + 1)[1:]

    def translate(self, values: Any, empty: Any = np.nan) -> Array:
        """Each row's entry of `values`, which has one for each level."""
        return np.append(values, empty)[self.codes]

    def keeping(self, kept: Array) -> "Coded":
        """With only those levels. The rows of the others are empty."""
        if kept.all():
            return self
        levels = tuple(level for level, is_kept in zip(self.levels, kept) if is_kept)
        return Coded(self.translate(np.where(kept, np.cumsum(kept) - 1, -1), -1), levels, self.origin)

    def present(self) -> "Coded":
        """Without the levels that no row has."""
        return self.keeping(self.counts > 0)


Cells: TypeAlias = Array | Coded


def take(cells: Cells, rows: Array) -> Cells:
    return cells._replace(codes=cells.codes[rows]) if isinstance(cells, Coded) else cells[rows]


def as_categories(cells: Cells) -> Coded:
    """The levels that occur, in order: a categorical's own, and otherwise rising. Whole numbers become integers."""
    if isinstance(cells, Coded):
        return cells.present()
    codes, levels = pd.factorize(cells, sort=True)
    is_whole = (levels == np.floor(levels)).all() and (np.abs(levels) < LARGEST_EXACT).all()
    return Coded(codes, tuple((levels.astype(np.int64) if is_whole else levels).tolist()), "number")


def recode(cells: Coded, levels: tuple[Any, ...]) -> Array:
    """Each row's position among other levels; -1 if it has none.

    Levels match by their spelling. Two tables may hold one key as text and as numbers, so "01" also matches the number
    1, unless another text on its side spells 1 as well. It never matches the text "1".
    """
    own, other = cells.levels, levels
    if _are_numbers(own) != _are_numbers(other):
        own, other = as_numbered(own), as_numbered(other)
    position = {spell(level): number for number, level in enumerate(other)}
    return cells.translate(np.array([position.get(spell(level), -1) for level in own], dtype=np.intp), -1)


def _are_numbers(levels: tuple[Any, ...]) -> bool:
    return all(isinstance(level, Real) for level in levels)


def as_numbered(levels: tuple[Any, ...]) -> tuple[Any, ...]:
    """With each text replaced by the number that it alone spells."""
    numbers = [_number(level) if isinstance(level, str) and NUMBER.fullmatch(level) else level for level in levels]
    counts = Counter(numbers)
    return tuple(number if counts[number] == 1 else level for number, level in zip(numbers, levels))


def _number(word: str) -> float:
    return int(word) if word.isdecimal() and len(word) < 100 else float(word)


def spell(level: Any) -> str:
    return str(int(level)) if isinstance(level, float) and level.is_integer() else str(level)
