"""Integration by sampling: importance sampling while its weights are even, and chains when they are not."""

from typing import Any

import numpy as np

from mismeasure.exceptions import ConvergenceError
from mismeasure.inference import importance
from mismeasure.inference.approximation import Approximation
from mismeasure.inference.chains import run_chains
from mismeasure.inference.target import PATIENCE, QUICK, Target
from mismeasure.progress import beat

MOST_DRAWS = 24_000
LEAST_FOR_CHAINS, MOST_FOR_CHAINS = 80_000, 400_000  # evaluations
LEAST_EFFECTIVE = 500


def can_sample(target: Target) -> bool:
    return importance.EFFECTIVE * target.cost < PATIENCE


def by_sampling(target: Target, start: Approximation, worst: int) -> tuple[Approximation, dict[str, Any]]:
    """`start` shapes the first proposal, and `worst` is the coordinate that is furthest from Gaussian."""
    beat("importance sampling")
    most, basis = int(PATIENCE / (target.cost + 1)), start.moments()[1]
    while True:
        sampler = importance.Sampler(target, start)
        is_sound, checks = sampler.run(min(most, MOST_DRAWS))
        start = importance.weighted_sample(sampler.points, sampler.weights, sampler.log_evidence, worst)
        if not target.refine_at_edges(start, basis):
            break
        start = importance.weighted_sample(sampler.cloud(4096), np.ones(4096), 0.0, worst)
    # Uneven weights hint at a part of the posterior that no proposal reached. Chains find those, where they are cheap.
    is_doubtful = checks["effective"] < 0.25 * sampler.count and LEAST_FOR_CHAINS * target.cost < QUICK
    if (is_sound and not is_doubtful) or (most < LEAST_FOR_CHAINS and checks["effective"] > LEAST_EFFECTIVE):
        return start, {"rule": "importance", "verified": is_sound, "draws": sampler.count} | checks
    effective = np.full(target.coordinates.size, checks["effective"])
    if most >= LEAST_FOR_CHAINS:
        beat("running chains")
        points, effective = run_chains(target, sampler.cloud(4096), importance.EFFECTIVE, min(most, MOST_FOR_CHAINS))
        worst = int(effective.argmin())
    if effective[worst] < LEAST_EFFECTIVE:
        raise ConvergenceError(
            f"The posterior is too irregular to integrate, above all in {target.coordinates.names[worst]!r}, where the "
            f"draws were worth {effective[worst]:.0f} independent ones. The data say little about it: fix it, or give "
            "it a prior."
        )
    sample = importance.weighted_sample(points, np.full(len(points), 1 / len(points)), sampler.log_evidence, worst)
    return sample, {"rule": "chains", "verified": True, "draws": len(points), "effective": float(effective[worst])}


def log_evidence(target: Target, approximation: Approximation, record: dict[str, Any]) -> float:
    """Expansions leave an error of order 1 / n in the normalising constant, and chains do not give it. A sample from
    a proposal that is fitted to the posterior mends both."""
    is_expanded = record["rule"] == "expansion" or (record["rule"] == "grid" and record["strain"] > 0.1)
    count = 2048 if is_expanded else 16384 * (record["rule"] == "chains")
    if not count or count * target.cost > (QUICK if is_expanded else PATIENCE):
        return approximation.log_evidence
    sampler = importance.Sampler(target, approximation)
    sampler.extend(count)
    return sampler.log_evidence
