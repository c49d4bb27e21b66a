"""Nodes for values that cannot be folded: those that are bounded, or that enter non-linearly."""

from collections.abc import Mapping

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from mismeasure.arrays import Array, Numeric
from mismeasure.inference.numerics.quadrature import Rule, average
from mismeasure.inference.numerics.small_matrices import Matrix, cholesky, dot, total

Bounds = tuple[Array | None, Array | None]


def place(
    rule: Rule,
    mean: list[Numeric],
    covariance: Matrix,
    bounds: list[Bounds],
    sites: Mapping[int, tuple[Numeric, Numeric]],
) -> tuple[list[Array], Array]:
    """Carry a standard rule onto N(mean, covariance) cut to the bounds, one value after another (Genz's transform).

    The normal may hold Gaussian `sites` that stand for the bounds. Each value's own is then divided out before it is
    cut, and those of the later values steer it to where they too can be met, which keeps the weights nearly equal.
    Returns each value at the nodes, and log weights for plain integration over the bounded region.
    """
    noise: list[Array] = []
    values, log_weights = [], [rule.log_weights]
    for i, (node, centre, row, (lower, upper)) in enumerate(zip(rule.nodes, mean, cholesky(covariance), bounds)):
        centre = expected = total([centre, dot(noise, row)])
        scale = row[-1]
        if i in sites:
            widening = 1 / (1 - sites[i][0] * scale * scale)
            centre, scale = widening * (centre - sites[i][1] * scale * scale), scale * np.sqrt(widening)
        if lower is not None or upper is not None:
            ends = [None if bound is None else (bound - centre) / scale for bound in (lower, upper)]
            cut, log_mass = _truncate(node, *ends)
            log_weights.append(log_mass + 0.5 * (cut * cut - node * node))
            node = cut
        values.append(centre + scale * node)
        noise.append((values[-1] - expected) / row[-1] if i in sites else node)
        log_weights.append(np.log(scale))
    return values, np.asarray(total(sorted(log_weights, key=np.size)))


def _truncate(node: Array, low: Array | None, high: Array | None) -> tuple[Array, Array]:
    """The quantile of the standard normal cut to (low, high) that matches `node`, and the log of the mass kept.

    All is done in the lower tail, where logs of probabilities keep their precision.
    """
    if low is None:
        log_mass = log_ndtr(high)
        return ndtri_exp(log_mass + log_ndtr(node)), log_mass
    high = np.full_like(low, np.inf) if high is None else high
    sign = np.where(low > -high, -1.0, 1.0)
    log_top = log_ndtr(np.maximum(sign * low, sign * high))
    log_ratio = log_ndtr(np.minimum(sign * low, sign * high)) - log_top
    log_kept = np.log(-np.expm1(log_ratio))
    log_share = np.minimum(np.logaddexp(log_ratio, log_kept + log_ndtr(sign * node)), -1e-300)
    return sign * ndtri_exp(log_top + log_share), log_top + log_kept


def recentre(shares: Array, values: list[Array], covariance: Matrix, is_unimodal: bool) -> tuple[list[Numeric], Matrix]:
    """The mean and covariance that a first pass found, widened by its nodes' gap, which could hide a peak.

    Unless it `is_unimodal`, an integrand that needed many nodes may have a slight mode far off, to be kept in reach.
    """
    mean, count = [average(shares, value) for value in values], len(shares) ** (1 / len(values))
    gap = max(4 / count**2, 0.25 * (count > 20 and not is_unimodal))
    moves = [value - centre for value, centre in zip(values, mean)]
    widened: Matrix = [
        [average(shares, move * moves[j]) + gap * covariance[i][j] for j in range(i + 1)]
        for i, move in enumerate(moves)
    ]
    return [*mean], widened
