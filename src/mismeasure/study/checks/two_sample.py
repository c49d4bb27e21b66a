"""Tests of whether two columns can measure one thing on one scale.

A difference counts only if it is both large and far beyond chance. Each test allows for errors of unequal size, and for
rows that were chosen for a second measurement by their first. `a` and `b` are the values in the rows that have both.
"""

import numpy as np
from scipy.special import ndtr, stdtr

from mismeasure.arrays import Array

CHANCE = 1e-6
RANK_CHANCE = 1e-4  # ranks are exact whatever the tails, and five values can give no less
LEAST_PAIRS = 3  # a line and the scatter about it
MANY_ROWS = 20
OFFSET = 0.5  # in sds; between two replicates, this much would raise a slope by 7% or more
STEEP = 1.5  # a slope of one measurement on another, which errors alone keep at 1 or less
LARGER, FAR_LARGER, APART = 2.0, 5.0, 3.0  # two multiples, and a distance in the narrower column's sds


def is_opposed(a: Array, b: Array) -> bool:
    if len(a) < MANY_ROWS or np.dot(a - a.mean(), b - b.mean()) >= 0 or np.ptp(a) * np.ptp(b) == 0:
        return False
    correlation, degrees = np.corrcoef(a, b)[0, 1], len(a) - 2
    return _is_beyond_chance(-correlation, np.sqrt((1 - correlation**2) / degrees), degrees)


def is_offset(a: Array, b: Array, all_a: Array, all_b: Array) -> bool:
    """Rows chosen by one measurement regress to the mean in the other, whose mean then lies between the first's in
    those rows and in all. So the distance is that between the two such intervals."""
    (low_a, high_a), (low_b, high_b) = sorted((a.mean(), all_a.mean())), sorted((b.mean(), all_b.mean()))
    gap, spread = max(low_a - high_b, low_b - high_a), max(all_a.std(), all_b.std())
    if not gap > OFFSET * spread:
        return False
    # A few rounded pairs may show no scatter by chance; and errors cannot scatter more than the readings do.
    seen, most = max((a - b).std(ddof=1), spread / 4), np.sqrt(2) * spread
    pairs, rows = len(a), max(len(all_a), len(all_b))
    return _is_beyond_chance(gap, seen / np.sqrt(pairs), pairs - 1) or _is_beyond_chance(
        gap, most / np.sqrt(pairs), rows - 1
    )


def is_steep(a: Array, b: Array, all_b: Array) -> bool:
    """The slope of b on a is a's reliability. Choosing rows by b raises it at most as it raises b's variance.

    The standard error is the jackknife's, so that one far row cannot decide.
    """
    a, b = a - a.mean(), b - b.mean()
    square, product = a @ a, a @ b
    if not product > STEEP * square > 0:
        return False
    slope, most = product / square, max(1.0, b.var() / all_b.var())
    slack = 1 - 1 / len(a) - a * a / square
    if slope < STEEP * most or slack.min() < 1e-9:
        return False
    error = max(np.linalg.norm(a * (b - slope * a) / slack) / square, slope / 4 / np.sqrt(len(a)))
    return _is_beyond_chance(slope - most, error, len(a) - 2)


def _is_beyond_chance(excess: float, error: float, degrees: int) -> bool:
    return bool(error == 0 or stdtr(degrees, -excess / error) < CHANCE)


def is_multiple(a: Array, b: Array, is_log: bool = False, if_apart: float = LARGER) -> bool:
    """Whether one column is several times the other in both size and spread, as after a change of units.

    The values need not be paired. Chance is judged by a rank-sum test on the sizes of those that are not zero.
    """
    if min(len(a), len(b)) < LEAST_PAIRS:
        return False
    small, large = sorted((np.exp(a), np.exp(b)) if is_log else (a, b), key=np.std)
    narrow, wide = small.std(), large.std()
    size, greater = np.hypot(small.mean(), narrow), np.hypot(large.mean(), wide)
    least = if_apart if abs(large.mean() - small.mean()) > APART * narrow else FAR_LARGER
    if not (wide > least * narrow and greater > least * size > 0):
        return False
    small, large = np.sort(np.abs(small[small != 0])), np.abs(large[large != 0])
    above = (np.searchsorted(small, large) + np.searchsorted(small, large, "right")).mean() / (2 * len(small))
    error = np.sqrt((len(small) + len(large) + 1) / (12 * len(small) * len(large)))
    return bool(above > 0.75 and ndtr((0.5 - above) / error) < RANK_CHANCE)
