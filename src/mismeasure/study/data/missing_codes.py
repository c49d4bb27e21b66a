"""Codes for a missing value, such as -999, that were left among a column's numbers.

A code is one of the few most extreme values, and is parted from the rest by a gap. The gap is judged against the rest's
own reach on that side, from its median to its end, so that a long tail needs a longer gap.
"""

import re
from collections.abc import Collection
from numbers import Real
from typing import Any

import numpy as np
from pandas.api.types import is_list_like

from mismeasure.arrays import Array
from mismeasure.exceptions import ModelError
from mismeasure.study.data.columns import spell
from mismeasure.study.data.containers import widen
from mismeasure.study.data.frames import Frame

TYPICAL = re.compile(r"-?(9*[789]|77+|88+|9+\.99+|99+\.9)|-[1-6]")
MOST_CODES = 4  # at one end, as with -1, -7, -8 and -9
LEAST_ROWS = 10  # of the rest
MANY_VALUES = 20  # distinct ones, whose end is then a fair guide to where the next might lie
# A row is far out if it is this many interquartile ranges from the median, and this share of rows at most is beyond it.
FAR_OUT, OUTERMOST = 4.0, 0.002
LARGER = 1.5  # than the rest's largest, for a code at the top: 99 is an ordinary value among scores up to 70


def allowed_values(given: Any) -> tuple[float, ...]:
    """The option `allow_values`: a number, or a list of them."""
    values = () if given is None else tuple(given) if is_list_like(given) else (given,)
    if not all(isinstance(value, Real) and not isinstance(value, bool) for value in values):
        raise ModelError(f"`allow_values` lists numbers that are not missing-value codes, as in [999], not {given!r}.")
    return tuple(float(widen(np.array([value]))[0]) for value in values)


def refuse_codes(
    frame: Frame,
    column: str,
    values: Array,
    allowed: Collection[float],
    is_reading: bool,
    fitted: Array | None = None,
    others: Collection[Array] = (),
) -> None:
    """Further rows are judged together with the `fitted` values, which have been accepted already. `others` are the
    model's other columns in the same rows."""
    for code, label in frame.labelled_codes(column).items():
        if code not in allowed:
            problem = (
                f"Column {column!r} has {spell(code)}, which its file labels {label!r}, like a missing-value code,"
            )
            remedy = f"Empty those cells; if the value is real, fit with allow_values=[{spell(code)}]."
            frame.refuse(values == code, problem, remedy)
    together = values if fitted is None else np.concatenate([values, fitted])
    together = together[~np.isnan(together)]
    if allowed:
        together = together[~np.isin(together, list(allowed))]
    if len(together) <= LEAST_ROWS:
        return
    codes = sorted(code for side in (-1, 1) for code in _codes_at(side, together, is_reading))
    codes = [code for code in codes if not _is_borne_out(values == code, others)]
    if codes := [code for code in codes if fitted is None or code not in fitted]:
        rest, listed = together[~np.isin(together, codes)], ", ".join(map(spell, codes))
        remedy = (
            f"Its other values run from {rest.min():.4g} to {rest.max():.4g}. Leave a cell empty if its value is "
            f"missing; if the value is real, fit with allow_values=[{listed}]."
        )
        frame.refuse(np.isin(values, codes), f"Column {column!r} has {listed}, like a missing-value code,", remedy)


def _is_borne_out(holds: Array, others: Collection[Array]) -> bool:
    """Whether the one row that `holds` a value is far out in another column too, and is not coded there."""
    if holds.sum() != 1:
        return False
    for column in others:
        (value,), filled = column[holds], column[~np.isnan(column)]
        if len(np.unique(filled)) >= MANY_VALUES and not _is_typical(value) and (filled == value).sum() == 1:
            low, middle, high = np.quantile(filled, [0.25, 0.5, 0.75])
            beyond = np.mean((filled - value) * (value - middle) > 0)
            if abs(value - middle) > FAR_OUT * (high - low) > 0 and beyond < OUTERMOST:
                return True
    return False


def codes_among_labelled(distinct: Array, labelled: Collection[Any]) -> list[float]:
    """The labelled values of a scale that are spelt like codes and do not continue it, as 99 after ages up to 90.

    The label is evidence, so any gap will do that is wider than the scale's own steps. `distinct` values are in order.
    """
    suspects = [value for value in distinct.tolist() if value in labelled and _is_typical(value)]
    scale = distinct[~np.isin(distinct, suspects)]
    step = np.median(np.diff(scale)) if len(scale) > 1 else 1.0
    low, high = scale[0], scale[-1]
    for value in sorted(suspects, key=lambda value: abs(value - scale[0])):
        if low - step <= value <= high + step and not value < 0 <= low:
            low, high = min(low, value), max(high, value)
    return [value for value in suspects if not low <= value <= high]


def _codes_at(side: int, values: Array, is_reading: bool) -> list[float]:
    """Those at the bottom (side -1) or the top (side 1). Among readings, any value that repeats may be one."""
    end = float(values.max() if side > 0 else values.min())
    if not (_is_typical(end) or (is_reading and np.count_nonzero(values == end) > 1)):
        return []
    distinct, counts = (part[::-side] for part in np.unique(values, return_counts=True))
    for size in range(min(MOST_CODES, len(distinct) - 2), 0, -1):
        codes, rest = distinct[:size].tolist(), distinct[size:]
        needed = max(_least_gap(code, count, rest, is_reading) for code, count in zip(codes, counts))
        if counts[size:].sum() >= LEAST_ROWS and abs(codes[-1] - rest[0]) > needed * abs(rest[0] - np.median(rest)):
            return codes
    return []


def _is_typical(value: float) -> bool:
    return bool(TYPICAL.fullmatch(spell(value)))


def _least_gap(value: float, count: int, rest: Array, is_reading: bool) -> float:
    """In reaches. It is less the harder it is for the value to have arisen honestly."""
    is_rich, is_repeated, is_top = len(rest) >= MANY_VALUES, count > 1, value > rest[0]
    is_substitute = not is_top and value >= 0  # zero, or a fraction of a detection limit
    if is_top and value < LARGER * rest[0]:
        return np.inf
    if not _is_typical(value) or (is_substitute and value < 99):
        return 10.0 if is_reading and is_repeated and is_rich and not is_substitute else np.inf
    if abs(value) < 10 and not is_repeated:
        return 5.0 if is_rich and value < 0 <= rest[0] else np.inf
    if is_rich and value < 0 <= rest[0]:
        return 0.5
    is_all_nines = set(spell(value)) <= set("-.9")
    if is_rich and abs(value) >= 99 and (is_repeated or (is_all_nines and value != 99)):
        return 1.0 if is_repeated else 2.0
    return 5.0 if is_rich or is_repeated else 10.0
