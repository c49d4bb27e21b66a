"""Rubin's rules."""

from collections.abc import Iterable
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from mismeasure.arrays import Array
from mismeasure.estimators.optimise.maximum_likelihood import tabulate
from mismeasure.exceptions import DataError, ModelError
from mismeasure.options import checked_options
from mismeasure.results.intervals import Interval


class Pooled(NamedTuple):
    mean: Array
    variance: Array
    degrees: Array
    missing_information: Array


def rubin(estimates: Array, variances: Array, complete_degrees: float) -> Pooled:
    """From m rows of estimates and their variances: T = W + (1 + 1/m) B, of which the share r is the second part.

    The degrees of freedom are Barnard and Rubin's, 1 / df = r^2 / (m - 1) + (n + 3) / ((n + 1) n (1 - r)) with n
    those of a complete data set. The fraction of missing information is r + 2 (1 - r) / (df + 3), taken relative
    to the same factor in complete data: 1 - (1 - r) (df + 1) (n + 3) / ((df + 3) (n + 1)).
    """
    count, small = len(estimates), 1 + 2 / (complete_degrees + 1)
    between = (1 + 1 / count) * estimates.var(0, ddof=1)
    total = variances.mean(0) + between
    share = np.divide(between, total, out=np.zeros_like(total), where=total > 0)
    with np.errstate(divide="ignore"):
        degrees = 1 / (share**2 / (count - 1) + small / complete_degrees / np.maximum(1 - share, 1e-12))
    return Pooled(estimates.mean(0), total, degrees, 1 - (1 - share) * (1 - 2 / (degrees + 3)) * small)


@checked_options
def pool(
    results: Iterable[Any], errors: Iterable[Any] | None = None, *, df: float = np.inf, level: float = 0.95
) -> pd.DataFrame:
    """Combine the analyses of several completed data sets by Rubin's rules.

    results: fits by statsmodels, lifelines or mismeasure; or, with `errors`, the estimates of each analysis as a
        number, an array, a Series or a dict.
    errors: the standard errors that go with such estimates.
    df: the residual degrees of freedom of one analysis, which matter in small samples.

    The table has the columns of every summary, then "df" and "fmi", the fraction of missing information.
    """
    if not isinstance(df, Real) or not df > 0:
        raise ModelError(f"`df` must be a positive number, not {df!r}.")
    results = _rows(results)
    if len(results) < 2:
        raise DataError(f"Pooling needs the analyses of at least two completed data sets, not {len(results)}.")
    sides = zip(*map(_read, results)) if errors is None else (results, _rows(errors))
    estimates, spreads = (pd.DataFrame([_series(one) for one in side]) for side in sides)
    if estimates.shape != spreads.shape or set(estimates.columns) != set(spreads.columns):
        raise DataError("The estimates and their standard errors must match, analysis by analysis and name by name.")
    values, sds = estimates.to_numpy(), spreads[estimates.columns].to_numpy()
    if (bad := ~(np.isfinite(values + sds) & (sds >= 0)).all(0)).any():
        raise DataError(f"Some analysis has no finite estimate and standard error of {estimates.columns[bad][0]!r}.")
    pooled = rubin(values, sds**2, df)
    error = np.sqrt(pooled.variance)
    interval = Interval(level)
    reach = stdtrit(pooled.degrees, interval.probabilities[-1]) * error
    table = tabulate(list(estimates.columns), pooled.mean, error, pooled.mean - reach, pooled.mean + reach, interval)
    return table.assign(df=pooled.degrees, fmi=pooled.missing_information)


def _rows(values: Iterable[Any]) -> list[Any]:
    return [row for _, row in values.iterrows()] if isinstance(values, pd.DataFrame) else list(values)


def _series(values: Any) -> pd.Series:
    try:
        return pd.Series(values, dtype=float).rename(None)
    except (TypeError, ValueError):
        raise DataError(f"Estimates and standard errors must be numbers, not {values!r:.80}.") from None


def _read(result: Any) -> tuple[Any, Any]:
    for names in (("params", "bse"), ("params_", "standard_errors_")):
        if all(hasattr(result, name) for name in names):
            return getattr(result, names[0]), getattr(result, names[1])
    if not hasattr(result, "study"):
        raise DataError(f"Cannot read estimates from {type(result).__name__}. Pass pool(estimates, standard_errors).")
    summary = result.summary()
    return summary["mean"], summary["sd"]
