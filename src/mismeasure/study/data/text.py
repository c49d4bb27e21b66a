"""What a piece of text spells: a number, an answer, a limit or nothing. Files and frames both come here for it."""

import re
from collections.abc import Sequence

import numpy as np

from mismeasure.arrays import Array

EMPTY_WORDS = frozenset({"", ".", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "<NA>"})
PRINTED_GAPS = frozenset({".", "nan", "NaN", "<NA>"})  # what software makes of a gap when it turns numbers into text
ANSWERS = {"no": 0.0, "false": 0.0, "yes": 1.0, "true": 1.0}
INITIALS = ({"n": 0.0, "y": 1.0}, {"f": 0.0, "t": 1.0})
NUMBER = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?")
INFINITE = re.compile(r"[-+]?inf(inity)?", re.IGNORECASE)
WRITTEN_LIMIT = re.compile(rf"(?:<=?|\u2264)\s*({NUMBER.pattern})\s*")
NAMED_LIMIT = re.compile(r"<\s*(L?LO[DQ]|M?DL)", re.IGNORECASE)
WRITTEN_UPPER_LIMIT = re.compile(rf"(?:>=?|\u2265)\s*({NUMBER.pattern})\s*")
NAMED_UPPER_LIMIT = re.compile(r">\s*U?LO[DQL]", re.IGNORECASE)
NUMBER_LIKE = re.compile(r"[-+]?([$€£] ?)?\.?\d[\d.,]*([eE][-+]?\d+)?( ?[%$€£])?")
ZERO_PADDED = re.compile(r"0\d")

MOST_NUMBERED_LEVELS = 20  # a factor seldom has more, and a measurement seldom has fewer values
SCALE_POINTS = 5  # the fewest numbers that look like a scale
STRAY_SHARE = 0.1  # of the rows: words that are rarer than this, among numbers, are slips or notes


def parse_numbers(words: Sequence[str]) -> Array:
    """The number that each of a column's distinct words spells, or NaN.

    Yes/no and true/false are 1/0 in a column with no other number, and so are their initials in one with nothing else.
    """
    numbers = np.array([float(w) if NUMBER.fullmatch(w) or INFINITE.fullmatch(w) else np.nan for w in words])
    if not np.isin(numbers[~np.isnan(numbers)], (0, 1)).all():
        return numbers
    lower = [word.lower() for word in words]
    answers = next((pair for pair in INITIALS if set(lower) <= set(pair)), ANSWERS)
    return np.array([answers.get(word, number) for word, number in zip(lower, numbers)])


def parse_limits(words: Sequence[str]) -> Array:
    """The limit in each word that is written like "<0.2" or ">200", or NaN."""
    matches = (WRITTEN_LIMIT.fullmatch(word) or WRITTEN_UPPER_LIMIT.fullmatch(word) for word in words)
    return np.array([float(match[1]) if match else np.nan for match in matches])


def says_below(words: Sequence[str]) -> Array:
    """Whether each word says that it is below a limit, by a number or by the limit's usual name."""
    return np.array([bool(WRITTEN_LIMIT.fullmatch(word) or NAMED_LIMIT.fullmatch(word)) for word in words], dtype=bool)


def says_above(words: Sequence[str]) -> Array:
    return np.array(
        [bool(WRITTEN_UPPER_LIMIT.fullmatch(w) or NAMED_UPPER_LIMIT.fullmatch(w)) for w in words], dtype=bool
    )


def looks_measured(words: Sequence[str], counts: Array) -> bool:
    """Whether text looks like measurements that lost their type, and not like labels. `counts` are each word's rows.

    Nothing is converted on this evidence: it decides only whether the user must say which of the two is meant.
    """
    numeric, below = np.array([bool(NUMBER_LIKE.fullmatch(word)) for word in words], dtype=bool), says_below(words)
    numbers, others = int(numeric.sum()), ~numeric & ~below
    if numbers >= SCALE_POINTS and 2 * numbers > counts.sum():  # most rows would have a level to themselves
        return True
    if not numbers or (any(map(ZERO_PADDED.match, words)) and _are_whole_or_few(words, numbers)):
        return False
    rest = set(np.array(words)[others])
    if numbers > MOST_NUMBERED_LEVELS or (rest <= EMPTY_WORDS and (below.any() or rest & PRINTED_GAPS)):
        return True
    is_rare = 0 < counts[others].sum() < STRAY_SHARE * counts.sum()
    return bool(is_rare or (len(rest) == 1 and numbers >= SCALE_POINTS))


def _are_whole_or_few(words: Sequence[str], numbers: int) -> bool:
    """One "05.2" among many fractions is a way of typing, and does not make codes of them."""
    return numbers <= MOST_NUMBERED_LEVELS or not any("." in word for word in words)
