"""Summaries of marginals: from a table of quantiles, or from four moments."""

import numpy as np
from scipy.special import betaincinv, ndtr

from mismeasure.arrays import Array, Numeric
from mismeasure.inference.approximation import PROBIT_WEIGHTS, PROBITS, REPORTED
from mismeasure.inference.rules import normalise

COLUMNS = ("mean", "sd", "q2.5", "q50", "q97.5")
MILD_SKEW, MILD_KURTOSIS = 0.35, 0.5  # within these, the Cornish-Fisher series is good to 0.01 standard deviations


def summarise(values: Array, weights: Array, quantiles: Array) -> Array:
    """The five `COLUMNS`, from weighted values along the last axis and the quantiles at `PROBITS`."""
    mean = values @ weights
    return np.column_stack([mean, np.sqrt((values - mean[:, None]) ** 2 @ weights), quantiles[:, REPORTED]])


def summarise_moments(centre: Array, moments: Array, transform: str | None = None, curved: Numeric = False) -> Array:
    """The five `COLUMNS`, from four moments about `centre`; or those of the exponential, if `transform` is "exp".

    Entries marked `curved` may have two modes, which Pearson's family would take for two hard edges.
    """
    first, second, third, fourth = moments
    square = first * first
    variance = second - square
    is_known = variance <= 1e-13 * second
    variance = np.where(is_known, 1.0, variance)
    sd = np.sqrt(variance)
    skew = (third - first * (3 * second - 2 * square)) / (variance * sd)
    kurtosis = (fourth - 4 * first * third + square * (6 * second - 3 * square)) / (variance * variance) - 3
    is_plain = is_known | (variance < 1e-6 * second)  # rounding has then swamped the higher moments
    skew, kurtosis, sd = np.where(is_plain, 0.0, skew), np.where(is_plain, 0.0, kurtosis), np.where(is_known, 0.0, sd)
    scores = PROBITS[REPORTED] if transform is None else PROBITS
    standard = standard_quantiles(skew, kurtosis, scores)
    flat = np.flatnonzero(curved & (kurtosis < skew * skew - 0.4))
    for rows in np.array_split(flat, len(flat) // 2000 + 1) if len(flat) else ():
        standard[rows] = _most_entropy(skew[rows], kurtosis[rows], ndtr(scores))
    quantiles = (centre + first)[:, None] + sd[:, None] * standard
    if transform is None:
        return np.column_stack([centre + first, sd, quantiles])
    table = summarise(np.exp(quantiles), PROBIT_WEIGHTS, np.exp(quantiles))
    table[is_known, 1] = 0.0
    return table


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


def _most_entropy(skew: Array, kurtosis: Array, probabilities: Array) -> Array:
    """Quantiles of exp(quartic) with these moments, whose coefficients minimise the convex log Z - a . moments."""
    x = np.sinh(np.linspace(-3, 3, 301))
    powers, widths = x[:, None] ** np.arange(9), np.gradient(x)
    wanted = np.column_stack([0 * skew, 1 + 0 * skew, skew, np.maximum(kurtosis, skew * skew - 1.98) + 3])
    coefficients, orders = np.tile([0.0, -0.3, 0.0, -0.02], (len(skew), 1)), np.arange(1, 5)
    best, previous = np.full(len(skew), np.inf), coefficients
    for _ in range(100):
        log_total, mass = normalise(powers[:, 1:5] @ coefficients.T + np.log(widths)[:, None])
        loss, moments = log_total - (coefficients * wanted).sum(1), mass.T @ powers
        covariance = moments[:, orders[:, None] + orders] - moments[:, 1:5, None] * moments[:, None, 1:5]
        miss, improved = wanted - moments[:, 1:5], (loss <= best + 1e-9)[:, None]
        if np.abs(miss).max() < 1e-3:
            break
        step = np.linalg.solve(covariance + 1e-9 * np.eye(4), miss[..., None])[..., 0]
        coefficients, previous = (
            np.where(improved, coefficients + step, 0.5 * (coefficients + previous)),
            np.where(improved, coefficients, previous),
        )
        best = np.minimum(best, loss)
    return np.array([np.interp(probabilities, cdf, x) for cdf in (mass.cumsum(0) - 0.5 * mass).T])
