"""Draws of a Cox baseline that was eliminated from the fit, one for each point of the parameters."""

import numpy as np

from mismeasure.arrays import Array
from mismeasure.model.likelihoods.base import State
from mismeasure.results.interpolation import interpolate
from mismeasure.results.posterior import Posterior

ERROR = 0.05  # allowed in a cumulative hazard at one point, as a share of its sd given the parameters


class BaselineModes:
    """The log jumps at their mode, as (point, event time). Each point is solved for only once."""

    def __init__(self, posterior: Posterior) -> None:
        self._target = posterior.target
        self._found: dict[bytes, Array] = {}

    def __call__(self, points: Array) -> Array:
        new = points[[point.tobytes() not in self._found for point in points]]
        if len(new):
            solved = self._target.log_jumps(self._target.coordinates.values(new))
            self._found.update(zip((point.tobytes() for point in new), solved))
        return np.array([self._found[point.tobytes()] for point in points])


def baseline_state(
    posterior: Posterior, points: Array, rng: np.random.Generator, jumps_at: BaselineModes | None = None
) -> State:
    """What `BreslowLikelihood` needs to predict. Any other likelihood needs nothing."""
    target = posterior.target
    if not (baseline := target.baseline):
        return {}
    sets = baseline.sets

    def is_close(values: Array, errors: Array) -> bool:
        jumps = np.exp(values)
        variance = sets.running(jumps**2 / sets.events)[:, 1:]
        return bool((sets.running(jumps * errors)[:, 1:] ** 2 / variance).mean() < ERROR**2)

    modes = interpolate(jumps_at or BaselineModes(posterior), points, target.coordinates, is_close)
    level = target.coordinates.values(points)[:, baseline.levels]
    return {"risk_sets": sets, "running": sets.running(np.exp(baseline.drawn(modes, rng) + level))}
