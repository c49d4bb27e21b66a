"""Measurements that the model puts on one scale must agree. A column in other units would be taken for a large error.

A difference is refused only if it is both large and far beyond chance. Each test allows for errors of unequal size,
and for rows that were chosen for a second measurement by their first.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, stdtr

from mismeasure.arrays import Array
from mismeasure.exceptions import DataError
from mismeasure.model.priors import Prior
from mismeasure.study.builder import Builder
from mismeasure.study.evidence import Evidence
from mismeasure.study.variables import Sample, Variable

CHANCE = 1e-6
RANK_CHANCE = 1e-4  # ranks are exact whatever the tails, and six values can give no less
LEAST_PAIRS = 3
OFFSET = 0.5  # in sds; between two replicates, this much would raise a slope by 7% or more
STEEP = 1.5  # a slope of one measurement on another, which errors alone keep at 1 or less
LARGER, FAR_LARGER, APART = 2.0, 5.0, 3.0  # two multiples, and a distance in the narrower column's sds


class Series(NamedTuple):
    """A value for each unit, or NaN. `is_shifted` says that the model gives it an offset from the first series."""

    name: str
    values: Array
    is_shifted: bool = False

    @property
    def filled(self) -> Array:
        return self.values[~np.isnan(self.values)]


def check_agreement(builder: Builder, variable: Variable) -> None:
    direct = []
    for sample in variable.samples:
        for level in range(len(variable.suffixes)):
            columns = [one for one in _series(builder, variable, sample.evidence, level) if len(one.filled)]
            direct += columns[: level == 0]
            for other in columns[1:]:
                _compare(variable, sample, columns[0], other)
    # The size of an error on the log scale is the same in any units, but a surrogate's intercept is not.
    needs_units = variable.error.transform != "log" or variable.error.indirect
    if len(variable.samples) > 1 and needs_units and f"{variable.name}[external]~sigma" not in builder.stated:
        for name in variable.error.indirect:
            _compare_studies(variable, *(Series(name, one.evidence.indirect[name]) for one in variable.samples))
        if len(direct) > 1:
            _compare_studies(variable, *direct)


def _series(builder: Builder, variable: Variable, evidence: Evidence, level: int) -> Iterator[Series]:
    """Values under the highest detection limit are all raised to it, so that every column is cut alike."""
    error, readings, units = variable.error, evidence.readings, len(evidence.exact)
    if error.kind == "berkson":
        line = [builder.parameters[f"{variable.name}~{part}"].prior for part in ("Intercept", error.measured[0])]
        if not isinstance(slope := line[1], Prior):
            intercept = 0.0 if isinstance(line[0], Prior) else line[0]
            yield Series(error.measured[0], intercept + slope * evidence.assigned)
            yield Series(error.validation or "", evidence.exact, isinstance(line[0], Prior))
        return
    if error.kind == "calibrated":
        yield Series(error.measured[0], evidence.assigned)
    floor, readings = readings.value[readings.below].max(initial=-np.inf), readings[readings.level == level]
    counts = np.bincount(readings.column)
    for position, column in enumerate(sorted(np.flatnonzero(counts), key=lambda k: k if error.shift else -counts[k])):
        values = np.maximum(readings[readings.column == column].means(units), floor)
        yield Series(error.measured[column], values, error.shift and position > 0)
    if error.validation:
        yield Series(error.validation, np.maximum(evidence.exact, floor), level > 0)


def _compare(variable: Variable, sample: Sample, first: Series, other: Series) -> None:
    error, both = variable.error, ~np.isnan(first.values + other.values)
    is_log, is_paired = error.transform == "log", np.count_nonzero(both) >= LEAST_PAIRS
    a, b = (first.values[both], other.values[both]) if is_paired else (first.filled, other.filled)
    differs = is_paired and (
        (not other.is_shifted and _is_offset(a, b, first.filled, other.filled))
        or _is_steep(a, b, other.filled)
        or _is_steep(b, a, first.filled)
    )
    if not differs and error.kind != "berkson" and not (is_log and other.is_shifted):
        differs = _is_multiple(a, b, is_log) and _is_multiple(first.filled, other.filled, is_log)
    if differs:
        frame = sample.sheet.frame
        where = f"in the {frame.where(both)} with both" if is_paired else f"in {frame.title}"
        raise DataError(
            f"Columns {first.name!r} and {other.name!r} cannot measure {variable.name!r} on one scale: {where}, "
            f"{_figures(a, b, is_log)}. If their units differ, convert one. {_remedy(variable, first, other)}"
        )


def _compare_studies(variable: Variable, ours: Series, theirs: Series) -> None:
    is_log, a, b = variable.error.transform == "log", ours.filled, theirs.filled
    if _is_multiple(a, b, is_log):
        raise DataError(
            f"Column {ours.name!r} of the data and column {theirs.name!r} of the external study of {variable.name!r} "
            f"seem to be in different units: {_figures(a, b, is_log)}. Convert one. If those people do differ so much, "
            f"and yet share the error, state their spread, as priors={{'{variable.name}[external]~sigma': ...}}."
        )


def _figures(a: Array, b: Array, is_log: bool) -> str:
    whose = "their logarithms'" if is_log else "their"
    return f"{whose} means are {a.mean():.4g} and {b.mean():.4g}, with sds of {a.std():.3g} and {b.std():.3g}"


def _remedy(variable: Variable, first: Series, other: Series) -> str:
    error = variable.error
    if error.kind == "berkson":
        return "If the true values follow some other line, estimate it with intercept=None and slope=None."
    if error.kind == "calibrated":
        return "Exact values must be on the scale of the calibration's reference."
    if other.name == error.validation:
        return f"If {first.name!r} is biased, make it a surrogate: surrogates={first.name!r}."
    offset = "" if error.shift else "If they differ by a constant, give shift=True. "
    return f"{offset}If one is biased, make it a surrogate, as in surrogates={other.name!r}."


def _is_offset(a: Array, b: Array, all_a: Array, all_b: Array) -> bool:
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


def _is_steep(a: Array, b: Array, all_b: Array) -> bool:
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


def _is_multiple(a: Array, b: Array, is_log: bool) -> bool:
    """Whether one column is several times the other in both size and spread, as after a change of units.

    The values need not be paired. Chance is judged by a rank-sum test on the sizes of those that are not zero.
    """
    if min(len(a), len(b)) < LEAST_PAIRS:
        return False
    small, large = sorted((np.exp(a), np.exp(b)) if is_log else (a, b), key=np.std)
    narrow, wide = small.std(), large.std()
    size, greater = np.hypot(small.mean(), narrow), np.hypot(large.mean(), wide)
    least = LARGER if abs(large.mean() - small.mean()) > APART * narrow else FAR_LARGER
    if not (wide > least * narrow and greater > least * size > 0):
        return False
    small, large = np.sort(np.abs(small[small != 0])), np.abs(large[large != 0])
    above = (np.searchsorted(small, large) + np.searchsorted(small, large, "right")).mean() / (2 * len(small))
    error = np.sqrt((len(small) + len(large) + 1) / (12 * len(small) * len(large)))
    return bool(above > 0.75 and ndtr((0.5 - above) / error) < RANK_CHANCE)
