"""A likelihood averaged over a Gaussian predictor: l(mu, v) = log E p(y | eta), with eta ~ N(mu, v)."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from mismeasure.arrays import Array, Numeric
from mismeasure.inference.numerics import quadrature
from mismeasure.inference.numerics.small_matrices import total
from mismeasure.model.likelihoods.base import Likelihood, State
from mismeasure.model.priors import LOG_TWO_PI

LEAST_VARIANCE = 1e-10  # keeps the moments defined where a slope or a weight is exactly zero
CLOSE = 0.5  # in standard deviations: after a Newton step this short, the centre is good enough for the rule
MOST_KURTOSIS = 0.1  # that a mirrored pair may leave out of a draw: it moves a 2.5% quantile by 0.007 sds


@cache
def _tables(level: int) -> tuple[Array, Array, Array]:
    """The nodes t; their powers 0 to 2 as columns; and their powers 0 to 4, times the weights, as rows."""
    nodes, log_weights = quadrature.line_rule(level)
    powers = nodes[:, None] ** np.arange(5)
    return nodes, np.ascontiguousarray(powers[:, :3]), powers.T * np.exp(log_weights - 0.5 * LOG_TWO_PI)


def _find_mode(likelihood: Likelihood, state: State, mean: Array, variance: Numeric) -> tuple[Array, Array]:
    """The offset from `mean` of the tilted density's mode, and `variance` over the tilted variance there."""
    limit: Numeric = likelihood.largest_step if likelihood.largest_step < np.inf else 3 * np.sqrt(variance)
    offset: Numeric = 0.0
    last: Numeric = 0.0
    for iteration in range(60):
        slope, curvature = likelihood.derivatives(mean + offset if iteration else mean, state)
        sharpening = np.clip(1 - variance * curvature, 0.5, np.inf)
        step = (variance * slope - offset if iteration else variance * slope) / sharpening
        if iteration > 3:  # a row whose step has reversed may be circling its mode
            limit = np.where(step * last < 0, 0.5 * np.minimum(limit, np.abs(last)), limit)
        offset = total([offset, last := step.clip(-limit, limit)])
        if not np.fmax.reduce(step * step * sharpening / variance, axis=None) > CLOSE**2:
            break
    return np.asarray(offset), sharpening


@dataclass(frozen=True)
class Tilted:
    """The density proportional to p(y | eta) N(eta; mean, variance), on nodes eta = mean + offset + scale * t.

    `moments[k]` is the mean of t^(k + 1). `terms / mass` are the nodes' weights, before the rule's own.
    """

    likelihood: Likelihood
    state: State
    mean: Array
    variance: Numeric
    offset: Array
    scale: Array
    log: Array
    moments: Array
    eta: Array
    terms: Array
    mass: Array
    level: int

    def derivatives(self) -> tuple[Array, Array]:
        """dl/dmu = (E eta - mu) / v and d2l/dmu2 = (Var eta - v) / v^2."""
        first, second = self.moments[:2]
        slope = (self.offset + self.scale * first) / self.variance
        return slope, (self.scale * self.scale * (second - first * first) - self.variance) / self.variance**2

    def cumulants(self) -> tuple[Array, Array]:
        """The third and fourth cumulants of eta, over v^3 and v^4."""
        first, second, third, fourth = self.moments
        square, unit = first * first, self.scale / self.variance
        variance = second - square
        skew = third - first * (3 * second - 2 * square)
        peak = fourth - 4 * first * third + square * (6 * second - 3 * square) - 3 * variance * variance
        unit_square = unit * unit
        return skew * unit_square * unit, peak * unit_square * unit_square

    def average(self, values: Array) -> Array:
        weights = _tables(self.level)[2][0].reshape(-1, *[1] * self.mass.ndim)
        return quadrature.average(self.terms * weights / self.mass, values)

    def draw(self, rng: np.random.Generator) -> Array:
        """A draw of (eta - mean) / variance. Where every row is nearly Gaussian, the pick is between a normal draw with
        the right mean and sd and its mirror image, which takes care of the skew."""
        first, second, third, fourth = np.tensordot(_tables(self.level)[2][1:], self.terms, 1) / self.mass
        square, shape = first * first, self.log.shape
        variance = second - square
        kurtosis = (fourth - 4 * first * third + square * (6 * second - 3 * square)) / (variance * variance) - 3
        if self.level and np.abs(kurtosis).max() < MOST_KURTOSIS:
            centre, scale = self.offset + self.scale * first, self.scale * np.sqrt(variance)
            rule = quadrature.mirrored_rule(1, 1, shape, rng)
        else:
            centre, scale = self.offset, self.scale
            rule = quadrature.random_rule(1, quadrature.count_draw_nodes(1, self.level, False), shape, rng)
        moves = centre + scale * rule.nodes[0]
        log_terms = self.likelihood.log_density(self.mean + moves, self.state) - 0.5 * moves**2 / self.variance
        return quadrature.pick(quadrature.normalise(log_terms + rule.log_weights)[1], [moves], rng)[0] / self.variance


def tilt(likelihood: Likelihood, state: State, mean: Array, variance: Numeric, level: int, order: int) -> Tilted:
    """Adaptive quadrature, centred on each row's own mode. `order` is the highest moment wanted."""
    variance = variance + LEAST_VARIANCE
    offset, sharpening = _find_mode(likelihood, state, mean, variance)
    nodes, powers, weighted = _tables(level)
    shape = (len(nodes), *offset.shape)
    # Both eta and the Gaussian's exponent are polynomials in t, so one matrix product gives each at all nodes.
    polynomial = np.empty((3, *offset.shape))
    scale = np.sqrt(variance / sharpening)
    polynomial[0], polynomial[1] = mean + offset, scale
    eta = (powers[:, :2] @ polynomial[:2].reshape(2, -1)).reshape(shape)
    terms = likelihood.log_density(eta, state)
    peak, pull = terms[len(nodes) // 2].copy(), offset / variance
    polynomial[0], polynomial[1], polynomial[2] = peak, pull * scale, 0.5 / sharpening
    terms -= (powers @ polynomial.reshape(3, -1)).reshape(shape)
    np.exp(terms, out=terms)
    sums = (weighted[: order + 1] @ terms.reshape(len(nodes), -1)).reshape(order + 1, *offset.shape)
    log = peak - 0.5 * (pull * offset + np.log(sharpening / (sums[0] * sums[0])))
    return Tilted(likelihood, state, mean, variance, offset, scale, log, sums[1:] / sums[0], eta, terms, sums[0], level)
