"""Measurements that the model puts on one scale must agree, and each must have an error of its own.

A column in other units would be taken for a large error, and a copy for a small one.
"""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from mismeasure.arrays import Array
from mismeasure.exceptions import DataError
from mismeasure.model.default_priors import COLLINEAR
from mismeasure.model.priors import Prior
from mismeasure.study.checks.gross_errors import refuse_gross_errors
from mismeasure.study.checks.identification import Identification
from mismeasure.study.checks.selection import refuse_enrolled
from mismeasure.study.checks.two_sample import LEAST_PAIRS, MANY_ROWS, is_multiple, is_offset, is_opposed, is_steep
from mismeasure.study.covariates.observations import Observations
from mismeasure.study.covariates.variable import Sample, Variable

JUDGED_ROWS = 10_000
ZERO_GAP = 4.0  # from zero to the least other value, in sds of the difference between two measurements


class Series(NamedTuple):
    """A value for each unit, or NaN. `is_shifted` says that the model gives it an offset from the first series."""

    name: str
    values: Array
    is_shifted: bool = False

    @property
    def filled(self) -> Array:
        return self.values[~np.isnan(self.values)]


def check_agreement(identification: Identification, variable: Variable, allowed: Collection[float]) -> None:
    if variable.is_factor:
        return
    direct = []
    for sample in variable.samples:
        for level in range(len(variable.suffixes)):
            columns = [one for one in _series(identification, variable, sample.observed, level) if len(one.filled)]
            _check_columns(identification, variable, sample, columns, allowed)
            direct += columns[: level == 0]
    if variable.levels:
        return
    if variable.error.readings is not None:
        _refuse_repeated_rows(variable)
    # The size of an error on the log scale is the same in any units, but a surrogate's intercept is not.
    needs_units = not variable.error.is_log or variable.error.indirect
    if len(variable.samples) > 1 and needs_units and f"{variable.name}[external]~sigma" not in identification.stated:
        for name in variable.error.indirect:
            _compare_studies(variable, *(Series(name, one.observed.indirect[name]) for one in variable.samples))
        if len(direct) > 1:
            _compare_studies(variable, *direct)


def _check_columns(
    identification: Identification,
    variable: Variable,
    sample: Sample,
    columns: list[Series],
    allowed: Collection[float],
) -> None:
    """Each against the first, which is the fullest or the one without a shift."""
    readings = [one for one in columns if one.name in variable.error.measured]
    if len(readings) > 1:
        _refuse_opposed(variable, *readings[:2])
    if variable.levels:
        return
    is_whole = not sample.observed.readings.censored.any()  # else the columns have been cut at the limit
    for one in [*columns, *(Series(*pair) for pair in sample.observed.indirect.items())] if is_whole else ():
        others = [other.values for other in columns if other is not one and one.name not in sample.observed.indirect]
        is_exact = one.name == variable.error.validation
        refuse_gross_errors(sample.units.frame, one.name, one.values, others, variable.natural, allowed, is_exact)
    if len(readings) > 1 and is_whole:
        first, second, *later = sorted(readings, key=lambda one: variable.error.measured.index(one.name))
        refuse_enrolled(variable.name, first[:2], second[:2], [one.name for one in later])
    for other in columns[1:]:
        if 0 not in allowed and not variable.error.is_log:
            _refuse_lone_zeros(sample, columns[0], other)
        _compare(identification, variable, sample, columns[0], other)
    if len(readings) > 1 and is_whole:
        _refuse_derived(variable, sorted(readings, key=lambda one: variable.error.measured.index(one.name)))


def _series(identification: Identification, variable: Variable, observed: Observations, level: int) -> Iterator[Series]:
    """Values beyond the innermost limits are all moved to those, so that every column is cut alike."""
    error, readings, units = variable.error, observed.readings, len(observed.exact)
    if assigned := error.law.assigned:
        line = [identification.parameters[f"{variable.name}~{part}"].prior for part in ("Intercept", assigned)]
        if not isinstance(slope := line[1], Prior):
            intercept = 0.0 if isinstance(line[0], Prior) else line[0]
            yield Series(assigned, intercept + slope * observed.assigned)
            yield Series(error.validation or "", observed.exact, isinstance(line[0], Prior))
        return
    if error.is_calibrated:
        yield Series(error.measured[0], observed.assigned)
    window, readings = readings.window, readings[readings.level == level]
    counts = np.bincount(readings.column)
    for position, column in enumerate(sorted(np.flatnonzero(counts), key=lambda k: k if error.shift else -counts[k])):
        values = np.clip(readings[readings.column == column].means(units), *window)
        yield Series(error.measured[column], values, error.shift and position > 0)
    if error.validation:
        yield Series(error.validation, np.clip(observed.exact, *window), level > 0)


def _of_population(identification: Identification, sample: Sample, series: Series) -> Array:
    """Its filled cells, each repeated in proportion to any survey's weight, and as many in all."""
    weights = identification.sampled(sample.units, np.flatnonzero(~np.isnan(series.values)))[0]
    return np.repeat(series.filled, np.diff(np.round(weights.cumsum() / weights.mean()), prepend=0).astype(np.intp))


def _compare(identification: Identification, variable: Variable, sample: Sample, first: Series, other: Series) -> None:
    error, both = variable.error, ~np.isnan(first.values + other.values)
    is_log, is_paired = error.is_log, np.count_nonzero(both) >= LEAST_PAIRS
    a, b = (first.values[both], other.values[both]) if is_paired else (first.filled, other.filled)
    differs = False
    if is_paired:
        all_a, all_b = (_of_population(identification, sample, one) for one in (first, other))
        differs = (
            (not other.is_shifted and is_offset(a, b, all_a, all_b)) or is_steep(a, b, all_b) or is_steep(b, a, all_a)
        )
    if not differs and not error.law.assigned and not (is_log and other.is_shifted):
        differs = is_multiple(a, b, is_log) and is_multiple(first.filled, other.filled, is_log)
    if differs:
        frame = sample.units.frame
        where = f"in the {frame.where(both)} with both" if is_paired else f"in {frame.title}"
        raise DataError(
            f"Columns {first.name!r} and {other.name!r} cannot measure {variable.name!r} on one scale: {where}, "
            f"{_figures(a, b, is_log)}. If their units differ, convert one. {_remedy(variable, first, other)}"
        )


def _refuse_opposed(variable: Variable, first: Series, other: Series) -> None:
    """Only these two are judged. A third may be read just where they disagree, and then oppose one of them."""
    both = ~np.isnan(first.values + other.values)
    if is_opposed(a := first.values[both], b := other.values[both]):
        raise DataError(
            f"Columns {first.name!r} and {other.name!r} both measure {variable.name!r}, but their correlation is "
            f"{np.corrcoef(a, b)[0, 1]:.2f}. If one is coded the other way round, reverse it."
        )


def _refuse_lone_zeros(sample: Sample, first: Series, other: Series) -> None:
    """A zero stands for an empty cell if it is far from every other value, that of its own row included."""
    product = first.values * other.values
    if not (product == 0).any():
        return
    a, b = first.values[product > 0], other.values[product > 0]
    if len(np.unique(a)) < MANY_ROWS:
        return
    far = max(ZERO_GAP * (a - b).std(), np.median(a) / 3)
    lone = (product == 0) & (first.values + other.values > far) & (min(a.min(), b.min()) > far)
    names = " or ".join(repr(one.name) for one in (first, other) if (one.values[lone] == 0).any())
    remedy = "Leave a cell empty if its value is missing; if the zeros are real, fit with allow_values=[0]."
    sample.units.frame.refuse(lone, f"Column {names} is zero, far from the row's other measurement,", remedy)


def _refuse_derived(variable: Variable, readings: list[Series]) -> None:
    """A column that is constant, or a copy or a mean of others. Coarse readings may be so by chance."""
    values = np.array([one.values for one in readings])
    values = values[:, ~np.isnan(values).any(0)][:, :JUDGED_ROWS]
    if max(len(np.unique(row)) for row in values) < MANY_ROWS + len(readings) or (values == values[0]).all():
        return
    values = values - values.mean(1, keepdims=True)
    left = np.abs(np.diag(np.linalg.qr(values.T, mode="r")))
    for position in np.flatnonzero(left <= COLLINEAR * np.linalg.norm(values, axis=1).max()):
        others = ", ".join(repr(one.name) for one in readings[:position])
        fault = f"follows exactly from {others}" if np.ptp(values[position]) else "is constant"
        raise DataError(
            f"Column {readings[position].name!r} {fault}, so it is not a separate reading of {variable.name!r}. "
            "Leave any copy, mean or placeholder out of `measured`."
        )


def _refuse_repeated_rows(variable: Variable) -> None:
    readings = variable.observed.readings
    counts = np.unique(readings.unit + 1j * readings.value, return_counts=True)[1]
    if len(counts) >= MANY_ROWS and counts.min() > 1:
        raise DataError(
            f"Every reading of {variable.name!r} is in `readings` {counts.min()} times or more, as after a merge. "
            "A copy is not a replicate: drop the repeated rows."
        )


def _compare_studies(variable: Variable, ours: Series, theirs: Series) -> None:
    is_log, a, b = variable.error.is_log, ours.filled, theirs.filled
    if is_multiple(a, b, is_log):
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
    if error.law.assigned:
        return "If the true values follow some other line, estimate it with intercept=None and slope=None."
    if error.is_calibrated:
        return "Exact values must be on the scale of the calibration's reference."
    if other.name == error.validation:
        return f"If {first.name!r} is biased, make it a surrogate: surrogates={first.name!r}."
    offset = (
        "" if error.shift else "If they differ by a constant, and nobody was chosen by a reading, give shift=True. "
    )
    return f"{offset}If one is biased, make it a surrogate, as in surrogates={other.name!r}."
