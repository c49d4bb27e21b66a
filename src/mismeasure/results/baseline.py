"""Draws of a Cox baseline that was eliminated from the fit, one for each point of the parameters."""

import numpy as np

from mismeasure.arrays import Array
from mismeasure.model.likelihoods.base import State
from mismeasure.results.interpolation import interpolate
from mismeasure.results.posterior import Posterior

ERROR = 0.05  # allowed in a cumulative hazard at one point, as a share of its sd given the parameters


def baseline_state(posterior: Posterior, points: Array, rng: np.random.Generator) -> State:
    """What `BreslowLikelihood` needs to predict. Any other likelihood needs nothing."""
    target = posterior.target
    if not (baseline := target.baseline):
        return {}
    sets = baseline.sets

    def is_close(values: Array, errors: Array) -> bool:
        jumps = np.exp(values)
        variance = sets.running(jumps**2 / sets.events)[:, 1:]
        return bool((sets.running(jumps * errors)[:, 1:] ** 2 / variance).mean() < ERROR**2)

    modes = interpolate(
        lambda at: target.log_jumps(target.coordinates.values(at)), points, target.coordinates, is_close
    )
    level = target.coordinates.values(points)[:, baseline.levels]
    return {"risk_sets": sets, "running": sets.running(np.exp(baseline.drawn(modes, rng) + level))}
