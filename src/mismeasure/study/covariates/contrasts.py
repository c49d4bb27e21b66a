"""What the data show of the errors directly: differences between a unit's measurements."""

import numpy as np

from mismeasure.arrays import Array
from mismeasure.study.covariates.variable import Variable

MOST_OCCASIONS = 30


def by_occasion(variable: Variable) -> tuple[Array, Array]:
    """The main study's uncensored readings and their weights, as (occasion, unit), with NaN where there is none."""
    readings = variable.observed.readings
    occasion = readings.column if variable.error.readings is None else readings.ranks()
    kept = ~readings.censored & (occasion < MOST_OCCASIONS)
    values, weights = np.full((2, int(occasion[kept].max(initial=0)) + 1, variable.units.rows), np.nan)
    at = occasion[kept], readings.unit[kept]
    values[at], weights[at] = readings.value[kept], readings.weight[kept]
    return values, weights


def contrasts(values: Array, weights: Array, exact: Array) -> tuple[Array, Array]:
    """Each reading less its unit's exact value, or else less the mean of its earlier readings (Helmert's contrasts),
    scaled to a weight of one; and the level that each is independent of. Normal errors make them independent."""
    weights = np.where(np.isnan(values), 0.0, weights)
    totals, sums = np.cumsum(weights, axis=0), np.cumsum(np.nan_to_num(values) * weights, axis=0)
    with np.errstate(all="ignore"):
        before = totals - weights
        helmert = (values - (sums - values * weights) / before) * np.sqrt(weights * before / totals)
        helmert[before == 0] = np.nan
        is_exact = ~np.isnan(exact)
        levels = np.where(is_exact, exact, sums[-1] / totals[-1])
    return np.where(is_exact, (values - exact) * np.sqrt(weights), helmert), levels


def paired_errors(first: Variable, second: Variable) -> tuple[Array, Array]:
    """Contrasts of two variables' readings over the same occasions, which are correlated as their errors are."""
    (a, a_weights), (b, b_weights) = by_occasion(first), by_occasion(second)
    count = min(len(a), len(b))
    both = ~np.isnan(a[:count] + b[:count])
    unknown = np.isnan(first.observed.known + second.observed.known)
    found = [
        contrasts(
            np.where(both, values[:count], np.nan), weights[:count], np.where(unknown, np.nan, one.observed.known)
        )[0]
        for one, values, weights in ((first, a, a_weights), (second, b, b_weights))
    ]
    kept = ~np.isnan(found[0])
    return found[0][kept], found[1][kept]
