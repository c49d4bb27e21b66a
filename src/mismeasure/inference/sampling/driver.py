"""Integration by importance sampling, with chains to guide it, or to replace it, where it fails alone."""

import numpy as np

from mismeasure.arrays import Array
from mismeasure.exceptions import ConvergenceError
from mismeasure.inference.approximation import Approximation
from mismeasure.inference.coordinates import VAGUE
from mismeasure.inference.log_posterior import PATIENCE, QUICK, LogPosterior
from mismeasure.inference.record import Attempt, Record
from mismeasure.inference.sampling import importance
from mismeasure.inference.sampling.hmc import LEAST_FOR_CHAINS, MOST_FOR_CHAINS, run_chains
from mismeasure.progress import beat

MOST_DRAWS = 250_000
LEAST_EFFECTIVE = 1000  # draws; a 2.5% quantile is then good to about 0.08 standard deviations


def by_sampling(target: LogPosterior, best: Attempt, worst: int) -> tuple[Approximation, Record]:
    """The `best` attempt so far shapes the first proposal. `worst` is the coordinate that is furthest from Gaussian."""
    names, most = target.coordinates.names, int(PATIENCE / (target.cost + 1))
    if most < 2 * LEAST_EFFECTIVE:
        raise ConvergenceError(
            f"The posterior of {names[worst]!r} is far from Gaussian, and this model is too large to integrate by "
            'sampling. Fix that parameter or give it a tighter prior; or choose int_strategy="ccd", whose intervals '
            "are not verified."
        )
    beat("importance sampling")
    strain = best.strain if best.rule == "variational" else None
    sampler, is_sound, checks = _by_importance(target, best.approximation, worst, min(most, MOST_DRAWS), strain)
    effective = np.full(target.coordinates.size, checks["effective"])
    if not is_sound and most >= LEAST_FOR_CHAINS:
        beat("running chains")
        points, effective = run_chains(target, sampler.cloud(), importance.EFFECTIVE, min(most, MOST_FOR_CHAINS))
        worst = int(effective.argmin())
        chained = importance.weighted_sample(points, np.ones(len(points)), sampler.log_evidence, worst)
        record = {"rule": "chains", "verified": True, "draws": len(points), "effective": float(effective[worst])}
        has_funnel = target.coordinates.vagueness_of_spreads(np.diag(points.std(0))) > VAGUE
        if effective[worst] >= importance.EFFECTIVE and len(effective) > importance.MANY and not has_funnel:
            return chained, record
        # Chains find their way into narrow places, but linger there. Weights give those their true share.
        sampler, is_sound, checks = _by_importance(target, chained, worst, min(most, MOST_DRAWS))
        if not is_sound and effective[worst] > LEAST_EFFECTIVE:
            return chained, record
    if not is_sound and (checks["effective"] < LEAST_EFFECTIVE or checks["pareto_k"] > importance.PARETO_LIMIT):
        raise ConvergenceError(
            f"The posterior is too irregular to integrate, above all in {names[worst]!r}, where the draws were worth "
            f"{effective[worst]:.0f} independent ones. The data say little about it: fix it, or give it a prior."
        )
    return sampler.sample(worst), {"rule": "importance", "verified": True, "draws": sampler.count} | checks


def _by_importance(
    target: LogPosterior, start: Approximation, worst: int, most: int, strain: Array | None = None
) -> tuple[importance.Sampler, bool, dict[str, float]]:
    """Whenever the sample shows that the units need more nodes, it starts again."""
    basis = start.moments()[1]
    while True:
        sampler, result = importance.Sampler(target, start, strain), None
        for stage in (sampler.warm_up, sampler.run):
            result = stage(most)
            cloud = sampler.cloud()
            found = importance.weighted_sample(cloud, np.ones(len(cloud)), 0.0, worst)
            start = found if strain is None else start
            if target.refine_at_edges(found.means, found.weights, basis):
                break
        else:
            assert result is not None
            return sampler, *result


def log_evidence(target: LogPosterior, approximation: Approximation, record: Record) -> float:
    """Expansions leave an error of order 1 / n in the normalising constant, and chains do not give it. A sample from
    a proposal that is fitted to the posterior mends both."""
    is_expanded = record["rule"] == "expansion" or (record["rule"] == "grid" and record["strain"] > 0.1)
    count = 2048 if is_expanded else 16384 * (record["rule"] == "chains")
    if not count or count * target.cost > (QUICK if is_expanded else PATIENCE):
        return approximation.log_evidence
    sampler = importance.Sampler(target, approximation)
    sampler.extend(count)
    return sampler.log_evidence
