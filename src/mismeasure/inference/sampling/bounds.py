"""Keeps a sampler from evaluating points that cannot matter.

A heavy-tailed draw can put an sd at 1e-25 or a slope at 1,000. The density there is slow to find, and may be all
rounding: one false peak would take the whole weight.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from mismeasure.arrays import Array
from mismeasure.inference.coordinates import Coordinates

MARGIN = 8.0  # on a log or logit scale, where a tail toward a bound has lost all but e^-8 of its mass
PRIOR_FALL, PRIOR_SDS = 25.0, 6.0


class Density(Protocol):
    """What a sampler needs of a posterior: a `LogPosterior`, or an emulator of one."""

    @property
    def coordinates(self) -> Coordinates: ...

    @property
    def cost(self) -> float: ...

    def evaluate_corrected(self, points: Array, gradient: bool = True) -> tuple[Array, Array, Array]: ...


@dataclass(frozen=True, eq=False)
class TrustBounds:
    """Bounds on the coordinates, and a least log prior, each far beyond those of a cloud of points."""

    target: Density
    low: Array
    high: Array
    least_prior: float

    @staticmethod
    def around(target: Density, points: Array) -> "TrustBounds":
        margin = np.where(target.coordinates.is_log | target.coordinates.is_logit, MARGIN, np.inf)
        low, high = np.quantile(points, [0.01, 0.99], axis=0)
        prior = _log_prior(target, points)
        below, middle = np.quantile(prior[np.isfinite(prior)], [0.16, 0.5])  # a Gaussian cloud can cross a bound
        return TrustBounds(target, low - margin, high + margin, middle - PRIOR_FALL - PRIOR_SDS * (middle - below))

    def evaluate(self, points: Array, gradient: bool = True) -> tuple[Array, Array]:
        """The corrected log density, which is -inf outside, and a gradient that is exact but for the correction."""
        inside = np.asarray(((points > self.low) & (points < self.high)).all(1))
        inside[inside] = _log_prior(self.target, points[inside]) > self.least_prior
        log, slopes = np.full(len(points), -np.inf), np.zeros(points.shape)
        if inside.any():
            log[inside], slopes[inside], correction = self.target.evaluate_corrected(points[inside], gradient)
            log[inside] += correction
        return log, slopes


def _log_prior(target: Density, points: Array) -> Array:
    with np.errstate(all="ignore"):
        values = target.coordinates.values(points)
        return target.coordinates.log_prior(values, np.zeros(values.shape))
