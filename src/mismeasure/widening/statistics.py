"""The tests that the screens are made of. Each gives a p-value."""

from typing import Any

import numpy as np
from numpy.polynomial.hermite_e import hermevander
from scipy import sparse
from scipy.special import chdtrc, ndtr

from mismeasure.arrays import Array

LEAST_ROWS = 20
RIDGE = 1e-10
FARTHEST = 30.0  # sds, which stand for infinity


def skewness(values: Array) -> tuple[float, float]:
    """Of standardised values, and the chance of one so far to the right among normal ones (D'Agostino's test)."""
    n, skew = len(values), float(values @ values**2 / len(values))
    beta = 3 * (n * n + 27 * n - 70) * (n + 1) * (n + 3) / ((n - 2.0) * (n + 5) * (n + 7) * (n + 9))
    square = np.sqrt(2 * (beta - 1)) - 1
    scaled = skew * np.sqrt((n + 1) * (n + 3) / (6 * (n - 2)) * (square - 1) / 2)
    return skew, float(ndtr(-np.arcsinh(scaled) / np.sqrt(0.5 * np.log(square))))


def kurtosis(values: Array) -> tuple[float, float]:
    """The excess, and the chance of tails so heavy among normal values (Anscombe and Glynn's test)."""
    n, fourth = float(len(values)), float(np.mean((values**2) ** 2))
    variance = 24 * n * (n - 2) * (n - 3) / ((n + 1) ** 2 * (n + 3) * (n + 5))
    skew = 6 * (n * n - 5 * n + 2) / ((n + 7) * (n + 9)) * np.sqrt(6 * (n + 3) * (n + 5) / (n * (n - 2) * (n - 3)))
    shape = 6 + 8 / skew * (2 / skew + np.sqrt(1 + 4 / skew**2))
    stretched = 1 + (fourth - 3 * (n - 1) / (n + 1)) * np.sqrt(2 / (shape - 4) / variance)
    score = (1 - 2 / (9 * shape) - np.cbrt((1 - 2 / shape) / max(stretched, 1e-9))) / np.sqrt(2 / (9 * shape))
    return fourth - 3, float(ndtr(-score))


def censored_skewness(ends: Array, columns: Array) -> float:
    """The score test of skewness in standard normal values that lie between their two `ends`, beside a regression on
    the rows of `columns`. The scores are the means of Hermite polynomials, which are closed: between a and b, that of
    He_(k+1) is [He_k(a) phi(a) - He_k(b) phi(b)] / [Phi(b) - Phi(a)]."""
    ends = ends.clip(-FARTHEST, FARTHEST)
    (low, high), hermite = ends, np.moveaxis(hermevander(ends, 3), -1, 0)
    mass = np.sqrt(2 * np.pi) * np.where(low > 0, ndtr(-low) - ndtr(-high), ndtr(high) - ndtr(low))
    between = -np.diff(hermite[:3] * np.exp(-0.5 * ends**2), axis=1)[:, 0] / np.maximum(mass, 1e-300)
    mean, spread, skew = np.where(low == high, hermite[1:, 0], between)
    return score_test(skew, np.vstack([mean, spread, mean * columns]))[0]


def unexplained(values: Array, columns: Array) -> Array:
    """Each row of `values`, less its regression on a constant and the rows of `columns`."""
    values, columns = (array - array.mean(-1, keepdims=True) for array in (values, columns))
    return _less_projection(values, columns)


def partial_association(values: Array, columns: Array, given: Array, weights: Array) -> float:
    """Of values with some rows of `columns`, beyond the rows of `given`, in the weighted population."""
    root, given = np.sqrt(weights), np.vstack([np.ones(len(values)), given - given.mean(1, keepdims=True)])
    left = _less_projection(root * np.vstack([values, columns]), root * given)
    return score_test(left[0] * left[1:], given[:0])[0]


def _less_projection(values: Array, columns: Array) -> Array:
    """A slight ridge lets the rows of `columns` be collinear, or zero."""
    gram = columns @ columns.T
    ridge = np.diag(RIDGE * gram.diagonal() + (gram.diagonal() == 0))
    return values - np.linalg.solve(gram + ridge, columns @ values.T).T @ columns


def association(values: Array, columns: Array) -> float:
    """Of values with some rows of `columns`: n R^2 is chi-square, whatever the values' own law (Koenker's test)."""
    columns = np.atleast_2d(columns)
    rank = np.count_nonzero(np.ptp(columns, axis=1))
    if len(values) < LEAST_ROWS + rank or not rank or not np.ptp(values):
        return 1.0
    return float(chdtrc(rank, len(values) * (1 - unexplained(values, columns).var() / values.var())))


def score_test(scores: Array, nuisance: Array) -> tuple[float, float]:
    """For rows' scores of some further parameters, beside those of the fitted ones: the chance of a total so large in
    any direction, and of a first total so far above zero. Its variance is the scores' own outer product."""
    left = _less_projection(np.atleast_2d(scores), nuisance)
    totals, left = left.sum(1), left - left.mean(1, keepdims=True)
    covariance = left @ left.T
    if not np.isfinite(covariance).all() or not covariance[0, 0] > 0:
        return 1.0, 1.0
    statistic = totals @ np.linalg.lstsq(covariance, totals, 1e-10)[0]
    return float(chdtrc(len(totals), statistic)), float(ndtr(-totals[0] / np.sqrt(covariance[0, 0])))


def variance_component(residuals: Array, loadings: Any, kernel: Any) -> float:
    """The score test of an effect u with covariance `kernel`, which rows read as loadings @ u.

    With M = loadings kernel loadings', the statistic is r'Mr, less the noise of its diagonal. It is taken to be a
    multiple of a chi-square with the same mean and variance (Satterthwaite).
    """
    totals, product = loadings.T @ residuals, sparse.csr_array(kernel @ (loadings.T @ loadings))
    diagonal = np.asarray((loadings @ kernel).multiply(loadings).sum(axis=1)).ravel()
    mean, variance = diagonal.sum(), 2 * (product.multiply(product.T).sum() - diagonal @ diagonal)
    if not variance > 1e-9 * mean:
        return 1.0
    statistic = totals @ (kernel @ totals) - diagonal @ (residuals**2 - 1)
    return float(chdtrc(2 * mean**2 / variance, max(statistic, 0.0) * 2 * mean / variance))
