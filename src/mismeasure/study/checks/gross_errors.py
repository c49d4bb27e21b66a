"""A few cells that cannot be measurements of their row at all, as when two are swapped or a decimal point slips.

Wild readings, whose errors are only several times the usual size, are left to the model.
"""

from collections.abc import Callable, Collection, Sequence

import numpy as np

from mismeasure.arrays import Array
from mismeasure.study.checks.two_sample import MANY_ROWS
from mismeasure.study.data.frames import Frame

MOST_ROWS = 3  # at one end; more than this is a tail, or a part of the column in other units
# Gaps to the other values, in their whole range: for a value beyond its column's tail, and for a reading or an exact
# value that its own row contradicts. The last is small, because the model cannot take an exact value to be wild.
LONE_GAP, READING_GAP, EXACT_GAP = 3.0, 8.0, 1.0
TAIL_ROWS, TAIL_CHANCE = 20, 2e-4  # the values that show how heavy the tail is, and how unlikely the gap must be in it
DISCORD = 12.0  # in root mean square differences between the two columns' other rows


def refuse_gross_errors(
    frame: Frame,
    name: str,
    values: Array,
    others: Sequence[Array],
    natural: Callable[[Array], Array],
    allowed: Collection[float],
    is_exact: bool,
) -> None:
    """`others` measure the same thing on the same scale. `natural` takes values to the scale of the cells."""
    filled = values[~np.isnan(values)]
    if len(filled) < MANY_ROWS + MOST_ROWS:
        return
    ordered = np.sort(filled)
    for side, count in ((side, count) for side in (-1, 1) for count in range(1, MOST_ROWS + 1)):
        rest, nearest = ordered[::side][:-count], ordered[::side][-count]
        gap, reach = abs(nearest - rest[-1]), abs(rest[-1] - rest[0])
        if not gap > EXACT_GAP * reach > 0:
            continue
        far = side * values >= side * nearest
        if gap > LONE_GAP * reach and not _is_in_tail(side * rest, side * nearest):
            far &= ~np.any([side * (other - rest[-1]) > 0 for other in others], axis=0)
        else:
            far &= np.any([_contradicts(other, values, far, rest) for other in others], axis=0)
            far &= is_exact or gap > READING_GAP * reach
        far &= ~np.isclose(natural(values)[:, None], list(allowed)).any(1)
        if far.any():
            cell, (low, high) = natural(values[far])[0], np.sort(natural(rest[[0, -1]]))
            remedy = (
                f"Its other values run from {low:.4g} to {high:.4g}. Look for swapped cells or a slipped decimal "
                f"point, and correct the cell or leave it empty; if it is real, fit with allow_values=[{cell:.8g}]."
            )
            frame.refuse(far, f"Column {name!r} has {cell:.6g}, far from every other value,", remedy)


def _is_in_tail(rest: Array, value: float) -> bool:
    """Whether a power-law tail through the top of the sorted `rest` could reach the value.

    Hill's estimate g of its index is the mean of k exponential variables, so the next log spacing s has the chance
    (1 + s / (k g))^-k.
    """
    distinct, centre = np.unique(rest), np.median(rest)
    logs = np.log(distinct[distinct > centre][-TAIL_ROWS - 1 :] - centre)
    if len(logs) < TAIL_ROWS // 2:
        return True
    return bool((1 + (np.log(value - centre) - logs[-1]) / np.sum(logs - logs[0])) ** (1 - len(logs)) > TAIL_CHANCE)


def _contradicts(other: Array, values: Array, far: Array, rest: Array) -> Array:
    """The rows in which the other measurement is ordinary, and differs as no other pair does."""
    differences = values - other
    usual = differences[~far & ~np.isnan(differences)]
    if len(usual) < MANY_ROWS // 2:
        return np.zeros(len(values), bool)
    is_ordinary = np.abs(other - np.median(rest)) < np.ptp(rest)
    return is_ordinary & (np.abs(differences) > DISCORD * np.sqrt(np.mean(usual**2)))
