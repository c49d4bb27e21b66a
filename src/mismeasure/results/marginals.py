"""Summaries of marginals: from a table of quantiles, or from four moments."""

import numpy as np
from scipy.special import betaincinv, ndtr

from mismeasure.arrays import Array
from mismeasure.inference import PROBIT_WEIGHTS, PROBITS, unskewed
from mismeasure.results.intervals import USUAL, Interval

COLUMNS = USUAL.columns
BISECTIONS = 16  # of some twenty sds
MILD_SKEW, MILD_KURTOSIS = 0.35, 0.5  # within these, the Cornish-Fisher series is good to 0.01 standard deviations


def summarise(values: Array, weights: Array, quantiles: Array, interval: Interval = USUAL) -> Array:
    """The five `COLUMNS`, from weighted values along the last axis and the quantiles at `PROBITS`."""
    mean = values @ weights
    return np.column_stack([mean, np.sqrt((values - mean[:, None]) ** 2 @ weights), interval.read(quantiles)])


def _standardise(moments: Array) -> tuple[Array, Array, Array]:
    """The sd, skewness and excess kurtosis, from four moments about some centre."""
    first, second, third, fourth = moments
    square = first * first
    variance = second - square
    is_known = variance <= 1e-13 * second
    is_plain = variance <= 1e-6 * second  # rounding has then swamped the higher moments
    variance = np.where(is_known, 1.0, variance)
    sd = np.sqrt(variance)
    skew = (third - first * (3 * second - 2 * square)) / (variance * sd)
    kurtosis = (fourth - 4 * first * third + square * (6 * second - 3 * square)) / (variance * variance) - 3
    return np.where(is_known, 0.0, sd), np.where(is_plain, 0.0, skew), np.where(is_plain, 0.0, kurtosis)


def has_strong_shape(moments: Array) -> bool:
    _, skew, kurtosis = _standardise(moments)
    return bool(((np.abs(skew) > 2 * MILD_SKEW) | (np.abs(kurtosis) > 2 * MILD_KURTOSIS)).any())


def class_quantiles(moments: Array, probabilities: Array) -> Array:
    """Those of mixtures of skewed normals, as (entry, probability), from `class_moments`. By bisection."""
    shares = moments[:, 0, :, None] / moments[:, 0].sum(0)[:, None]
    own = (moments[:, 1:] / np.maximum(moments[:, :1], 1e-200)).swapaxes(0, 1)
    sd, skew, _ = (part[..., None] for part in _standardise(np.concatenate([own, own[:1]])))
    mean, sd, skew = own[0, ..., None], np.maximum(sd, 1e-100), np.clip(skew, -2, 2)
    counts = shares > 1e-8
    low, high = np.where(counts, mean - 8 * sd, np.inf).min(0), np.where(counts, mean + 8 * sd, -np.inf).max(0)
    for _ in range(BISECTIONS):
        middle = 0.5 * (low + high)
        is_below = (shares * ndtr(unskewed((middle - mean) / sd, skew))).sum(0) < probabilities
        low, high = np.where(is_below, middle, low), np.where(is_below, high, middle)
    return 0.5 * (low + high)


def summarise_moments(centre: Array, moments: Array, transform: str | None = None, interval: Interval = USUAL) -> Array:
    """The five `COLUMNS`, from four moments about `centre`; or those of the exponential, if `transform` is "exp"."""
    first, (sd, skew, kurtosis) = moments[0], _standardise(moments)
    scores = interval.scores if transform is None else PROBITS
    quantiles = (centre + first)[:, None] + sd[:, None] * standard_quantiles(skew, kurtosis, scores)
    if transform is None:
        return np.column_stack([centre + first, sd, quantiles])
    table = summarise(np.exp(quantiles), PROBIT_WEIGHTS, np.exp(quantiles), interval)
    table[sd == 0, 1] = 0.0
    return table


def tabulate_moments(centre: float, moments: Array) -> Array:
    """One value's quantiles at `PROBITS`, from its four moments about `centre`."""
    sd, skew, kurtosis = _standardise(moments[:, None])
    return centre + moments[0] + sd * standard_quantiles(skew, kurtosis, PROBITS)[0]


def standard_quantiles(skew: Array, kurtosis: Array, scores: Array) -> Array:
    """Quantiles at normal `scores` of laws with mean zero, variance one, and these skews and excess kurtoses."""
    cubes = scores**3
    series = [scores, (scores**2 - 1) / 6, (cubes - 3 * scores) / 24, (5 * scores - 2 * cubes) / 36]
    quantiles = np.column_stack([np.ones(len(skew)), skew, kurtosis, skew * skew]) @ np.array(series)
    strong = (np.abs(skew) > MILD_SKEW) | (np.abs(kurtosis) > MILD_KURTOSIS)
    if strong.any():
        shapes, which = np.unique(np.round(25 * skew[strong] + 10j * kurtosis[strong]), return_inverse=True)
        quantiles[strong] = _pearson(shapes.real / 25, shapes.imag / 10, ndtr(scores))[which]
    return quantiles


def _pearson(skew: Array, kurtosis: Array, probabilities: Array) -> Array:
    """Pearson's family covers every pair of moments, from a truncated normal's hard edge to a scale mixture's tails."""
    square = skew * skew
    kurtosis = np.maximum(kurtosis, square - 1.9)
    gap = 3 * square - 2 * kurtosis  # positive for the beta laws, which have two ends
    quantiles, is_beta = np.empty((len(skew), len(probabilities))), gap > 1e-3
    total = (6 * (kurtosis - square + 2) / np.where(is_beta, gap, 1.0))[is_beta, None]
    share = 0.5 - 0.5 * skew[is_beta, None] / np.sqrt(square[is_beta, None] + 16 * (total + 1) / (total + 2) ** 2)
    beta = betaincinv(total * share, total * (1 - share), probabilities)
    quantiles[is_beta] = (beta - share) / np.sqrt(share * (1 - share) / (total + 1))
    quantiles[~is_beta] = _open_pearson(skew[~is_beta, None], kurtosis[~is_beta, None], probabilities)
    return quantiles


def _open_pearson(skew: Array, kurtosis: Array, probabilities: Array) -> Array:
    """The other members, by integrating p' / p = -(a x + b) / (c + b x + d x^2), mirrored to a positive skew."""
    square = skew * skew
    a, b = 10 * kurtosis + 12 - 12 * square, np.abs(skew) * (kurtosis + 6)
    c, d = 4 * kurtosis + 12 - 3 * square, 2 * kurtosis - 3 * square
    discriminant = b * b - 4 * c * d
    edge = np.where((discriminant > 0) & (b > 0), -2 * c / (b + np.sqrt(np.abs(discriminant)) + 1e-300), -np.inf)
    # The grid is finest at the law's lower edge if that is near, and otherwise at its centre.
    from_edge = np.maximum(edge, -4) + np.geomspace(1e-6, 40, 481)
    x = np.where(edge > -4, from_edge, np.maximum(0.5 * np.sinh(np.linspace(-4.4, 4.4, 481)), edge * (1 - 1e-6)))
    middle = 0.5 * (x[:, 1:] + x[:, :-1])
    rises = -(a * middle + b) / (c + b * middle + d * middle * middle) * np.diff(x)
    log_density = np.cumsum(rises, axis=1) - 0.5 * rises
    mass = np.cumsum(np.exp(log_density - log_density.max(1, keepdims=True)) * np.diff(x), axis=1)
    wanted = np.where(skew < 0, 1 - probabilities, probabilities) * mass[:, -1:]
    found = np.array([np.interp(*row) for row in zip(wanted, mass, x[:, 1:])]).reshape(wanted.shape)
    return np.where(skew < 0, -found, found)
