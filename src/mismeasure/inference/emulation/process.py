"""A Gaussian process that is fitted to values and gradients, about a concave quadratic trend."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from mismeasure.arrays import Array
from mismeasure.inference.approximation import scatter_root
from mismeasure.inference.numerics.batching import batches

# The kernel. On seven models, errors at held-out points were near their least around these three values.
LENGTH = 3.5  # in sds of the points, along the direction in which the trend misses most
POWER = 0.35  # along another, it is longer by this power of the ratio of their mean square misses
AMPLITUDE = 10.0  # times what would just give the misses: a large one makes the process a polynomial near the points
NOISE = 0.02  # in a log density, and in its slope over one sd: the error that quadrature is allowed
TREND_ERROR = 0.2  # the trend's usual miss, in the same units
HEADROOM = 2.0  # with the range of the trend's errors, how far above their largest the process may rise
LEAST_CURVATURE = 0.01  # of the trend, in the same units, so that it falls in every direction


class Observed(NamedTuple):
    """A function at some points. Each gradient's error is `doubts` times the usual."""

    points: Array
    values: Array
    gradients: Array
    doubts: Array

    @property
    def weights(self) -> Array:
        """Of the gradients in a trend, whose own misfit is the larger error until a doubt is great."""
        weights = 1 / (1 + (NOISE * self.doubts / TREND_ERROR) ** 2)
        return weights / weights.sum()


@dataclass(frozen=True, eq=False)
class Trend:
    """slope . z - z' curvature z / 2, where x = centre + root @ z whitens the points to which it was fitted."""

    centre: Array
    root: Array
    slope: Array
    curvature: Array

    @staticmethod
    def fitted(data: Observed) -> "Trend":
        """By least squares on the gradients."""
        weights = data.weights
        moves = data.points - (centre := weights @ data.points)
        root = scatter_root(moves * np.sqrt(weights)[:, None])
        z, slopes = np.linalg.solve(root, moves.T).T, data.gradients @ root
        products = (z.T * weights) @ slopes
        bends, axes = np.linalg.eigh(-0.5 * (products + products.T))
        return Trend(centre, root, weights @ slopes, (axes * np.maximum(bends, LEAST_CURVATURE)) @ axes.T)

    def whitened(self, points: Array) -> Array:
        return (points - self.centre) @ np.linalg.inv(self.root).T

    def misses(self, data: Observed) -> Array:
        """What it leaves of the gradients, in z."""
        return data.gradients @ self.root - self.slope + self.whitened(data.points) @ self.curvature

    def __call__(self, z: Array) -> Array:
        return ((self.slope - 0.5 * z @ self.curvature) * z).sum(1)


@dataclass(frozen=True, eq=False)
class GaussianProcess:
    """The trend in z, a level, and with t = z @ rates,

        sum_i exp(-|t - knots_i|^2 / 2) (heights_i + tilts_i . (t - knots_i)),

    which is the posterior mean under a squared-exponential kernel. It never exceeds the `ceiling`.
    """

    trend: Trend
    level: float
    rates: Array
    knots: Array
    heights: Array
    tilts: Array
    ceiling: float

    @staticmethod
    def fitted(data: Observed) -> "GaussianProcess":
        """The kernel is shortest along the directions in which the trend misses most."""
        trend, (count, size) = Trend.fitted(data), data.points.shape
        z = trend.whitened(data.points)
        values, slopes = data.values - trend(z), trend.misses(data)
        misses, axes = np.linalg.eigh((slopes.T * data.weights) @ slopes + NOISE**2 * np.eye(size))
        rates = axes * (misses / misses[-1]) ** POWER / LENGTH
        amplitude, level = AMPLITUDE * LENGTH * np.sqrt(misses[-1]), float(values.mean())
        scales = np.linalg.norm(rates, axis=0)
        noise = np.column_stack([np.ones(count), np.outer(data.doubts, 1 / scales)]).ravel() * NOISE / amplitude
        observed = np.column_stack([values - level, slopes @ axes / scales]).ravel()
        covariance = _kernel(z @ rates)
        covariance[np.diag_indices_from(covariance)] += noise**2 + 1e-12
        solved = cho_solve(cho_factor(covariance.T, overwrite_a=True, check_finite=False), observed).reshape(count, -1)
        ceiling = values.max() - level + np.ptp(values) + HEADROOM
        return GaussianProcess(trend, level, rates, z @ rates, solved[:, 0], solved[:, 1:], ceiling)

    def __call__(self, points: Array) -> Array:
        z = self.trend.whitened(points)
        t, rest = z @ self.rates, np.empty(len(z))
        heights, squares = self.heights - (self.tilts * self.knots).sum(1), 0.5 * (self.knots**2).sum(1)
        for at in batches(len(t), len(heights)):
            near = np.exp(t[at] @ self.knots.T - squares - 0.5 * (t[at] ** 2).sum(1, keepdims=True))
            rest[at] = near @ heights + (near @ self.tilts * t[at]).sum(1)
        return self.level + self.trend(z) + np.minimum(rest, self.ceiling)


def _kernel(t: Array) -> Array:
    """The covariance of the value and the gradient at each point. With d the gap of two points and k = exp(-d'd / 2),
    its block is k times [[1, d'], [-d, I - d d']]."""
    count, size = t.shape
    gaps = t[:, None] - t
    near = np.exp(-0.5 * (gaps**2).sum(2, keepdims=True))
    left = np.concatenate([near, -near * gaps], 2).swapaxes(1, 2)
    blocks = left[..., None] * np.concatenate([np.ones_like(near), gaps], 2)[:, None]
    for k in range(1, size + 1):
        blocks[:, k, :, k] += near[..., 0]
    return blocks.reshape(count * (size + 1), -1)
