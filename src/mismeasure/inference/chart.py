"""Coordinates in which a posterior is easier to sample."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from mismeasure.arrays import Array
from mismeasure.inference.approximation import scatter_root
from mismeasure.inference.target import Target


@dataclass(frozen=True, eq=False)
class Chart:
    """White points map to y = mean + root @ white, and then each standard deviation is unbent.

    On the log scale an sd that may be zero has a long tail, and variances that share a total lie on a sharp corner.
    So sd = knee * expm1(rate * softplus(y)): linear through the bulk, and logarithmic only near zero and far above.
    """

    target: Target
    knee: Array
    rate: Array
    mean: Array
    root: Array

    @staticmethod
    def around(target: Target, points: Array) -> "Chart":
        """The chart in which a cloud of points has mean zero and unit covariance."""
        size, sds = points.shape[1], np.exp(points[:, target.coordinates.is_log])
        knee = 3 * np.median(sds, axis=0)
        chart = Chart(target, knee, 0.5 * np.log1p(sds / knee).std(0), np.zeros(size), np.eye(size))
        bent = chart.to_white(points)
        root = scatter_root(bent - bent.mean(0)) / np.sqrt(len(points))
        return replace(chart, mean=bent.mean(0), root=root)

    def to_white(self, points: Array) -> Array:
        bent, is_log = points.copy(), self.target.coordinates.is_log
        softplus = np.log1p(np.exp(points[:, is_log]) / self.knee) / self.rate
        bent[:, is_log] = softplus + np.log(-np.expm1(-softplus))
        return np.linalg.solve(self.root, (bent - self.mean).T).T

    def _unbend(self, white: Array) -> tuple[Array, Array, Array]:
        """The target's points, d point / d y for each sd, and the derivative of its log."""
        points, is_log = self.mean + white @ self.root.T, self.target.coordinates.is_log
        with np.errstate(all="ignore"):
            share, exponent = expit(points[:, is_log]), self.rate * np.logaddexp(0.0, points[:, is_log])
            points[:, is_log] = np.log(self.knee * np.expm1(exponent))
            stretch = self.rate * share / -np.expm1(-exponent)
            return points, stretch, 1 - share - stretch * np.exp(-exponent)

    def to_points(self, white: Array) -> Array:
        return self._unbend(white)[0]

    def evaluate(self, white: Array, gradient: bool = True) -> tuple[Array, Array]:
        """The log density of the white points, and a gradient that is exact but for the field's correction."""
        points, stretch, bend = self._unbend(white)
        log, slopes, correction = self.target.survey(points, gradient)
        log += correction
        possible, is_log = np.isfinite(log), self.target.coordinates.is_log
        log[possible] += np.log(stretch[possible]).sum(1) + np.linalg.slogdet(self.root)[1]
        slopes[:, is_log] = np.where(possible[:, None], slopes[:, is_log] * stretch + bend, 0.0)
        return log, slopes @ self.root
