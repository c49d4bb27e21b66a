"""A normal law cut to a box, by expectation propagation (EP).

Each bound is replaced by a Gaussian site exp(nu z - tau z^2 / 2). A site is fitted by dividing it out of the marginal,
which leaves the cavity, and matching the mean and variance of the cavity cut to the bound. One bound is exact.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.special import erfcx, log_ndtr

from mismeasure.arrays import Array, Numeric
from mismeasure.inference.numerics.small_matrices import Matrix, total
from mismeasure.inference.units.genz import Bounds
from mismeasure.model.priors import LOG_TWO_PI

SWEEPS = 3  # fixed, so that the result is smooth in the parameters; a fourth changes less than EP's own error
LEAST_SHARE = 1e-8  # of a cavity's variance that a bound leaves: below this, rounding has swamped it


class Propagated(NamedTuple):
    """The Gaussian q that stands for the cut law, and each bounded value's site as (tau, nu).

    The log of the box's probability is `log` + log N(q's mean) - log N(N's mean), for the uncut law N.
    """

    mean: list[Numeric]
    covariance: Matrix
    log: Numeric
    sites: dict[int, tuple[Numeric, Numeric]]


def propagate(mean: list[Numeric], covariance: Matrix, bounds: Mapping[int, Bounds]) -> Propagated:
    """With the sites scaled to Z_i q_i / cavity_i, the probability is N(z) / q(z) times their product, at any z."""
    mean, covariance = list(mean), [list(row) for row in covariance]
    sites: dict[int, tuple[Numeric, Numeric]] = {}
    volume: Numeric = 1.0  # |q's covariance| over |N's|

    def cavity(i: int) -> tuple[Numeric, Numeric]:
        if i not in sites:
            return mean[i], covariance[i][i]
        variance = 1 / (1 / covariance[i][i] - sites[i][0])
        return variance * (mean[i] / covariance[i][i] - sites[i][1]), variance

    for i in [*bounds] * min(len(bounds), SWEEPS):
        centre, variance = cavity(i)
        sd = np.sqrt(variance)
        first, share = _cut_moments(*_standardised(bounds[i], centre, sd))
        cut_mean, cut_variance = centre + sd * first, variance * np.maximum(share, LEAST_SHARE)
        sites[i] = 1 / cut_variance - 1 / variance, cut_mean / cut_variance - centre / variance
        # Give z_i its new marginal, and keep the law of the others given z_i.
        column, inverse = list(covariance[i]), 1 / covariance[i][i]
        ratio = cut_variance * inverse
        move, loss, volume = (cut_mean - mean[i]) * inverse, (1 - ratio) * inverse, volume * ratio
        for j, entry in enumerate(column):
            mean[j], lost = mean[j] + entry * move, entry * loss
            for k in range(j + 1):
                covariance[j][k] = covariance[k][j] = covariance[j][k] - lost * column[k]
    parts = []
    for i, ends in bounds.items():
        centre, variance = cavity(i)
        parts += [_log_mass(*_standardised(ends, centre, np.sqrt(variance))), 0.5 * (mean[i] - centre) ** 2 / variance]
        volume = volume * (variance / covariance[i][i])
    return Propagated(mean, covariance, total([*parts, 0.5 * np.log(volume)]), sites)


def _standardised(bounds: Bounds, centre: Numeric, sd: Numeric) -> Bounds:
    lower, upper = (None if bound is None else (bound - centre) / sd for bound in bounds)
    return lower, upper


def _log_mass(low: Array | None, high: Array | None) -> Array:
    """The standard normal's between two ends, mirrored into the lower tail, where its logs keep their precision."""
    if low is None:
        return log_ndtr(high)
    high = np.full_like(low, np.inf) if high is None else high
    top, bottom = log_ndtr(np.minimum(high, -low)), log_ndtr(np.minimum(low, -high))
    return top + np.log(-np.expm1(bottom - top))


def _cut_moments(low: Array | None, high: Array | None) -> tuple[Array, Array]:
    """The mean and variance of the standard normal between two ends."""
    if low is None:
        assert high is not None
        mean = -np.sqrt(2 / np.pi) / erfcx(-np.sqrt(0.5) * high)
        return mean, 1 + mean * (high - mean)
    high, log_mass = np.full_like(low, np.inf) if high is None else high, _log_mass(low, high)
    low, high = np.maximum(low, -1e100), np.minimum(high, 1e100)  # so that an end times no density is zero
    at_low, at_high = (np.exp(-0.5 * (end * end + LOG_TWO_PI) - log_mass) for end in (low, high))
    mean = at_low - at_high
    return mean, 1 + low * at_low - high * at_high - mean * mean
