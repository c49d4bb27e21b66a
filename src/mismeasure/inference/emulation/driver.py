"""Evaluate, interpolate, sample the interpolant, and evaluate where it went; until new points hold no surprise."""

from contextlib import suppress

import numpy as np

from mismeasure.arrays import Array
from mismeasure.exceptions import ConvergenceError
from mismeasure.inference.approximation import Approximation
from mismeasure.inference.coordinates import SHARP
from mismeasure.inference.emulation.emulator import Emulator, Evaluations
from mismeasure.inference.laplace.conditional import Expansions
from mismeasure.inference.laplace.expansion import Shape, expanded
from mismeasure.inference.log_posterior import QUICK, LogPosterior
from mismeasure.inference.record import Attempt
from mismeasure.inference.sampling.importance import Sampler, weighted_sample
from mismeasure.progress import beat

MOST_PARAMETERS, MOST_OBSERVED = 24, 3000  # values and derivatives in one interpolant, whose cost is their cube
USUAL_ROUNDS, MOST_ROUNDS, SPARE = 3, 7, 8  # a round takes two points for each parameter, and so many more
OVERHEAD = QUICK / 6  # of fitting and sampling the interpolants
REACH = 1.5  # the power by which the points lean toward the tails: see `Sampler.tilted`
# The sd of the log density's error at new points, which bounds that of any mean in its own sds. Those points are then
# learnt too, and what is left moves a mean by a tenth of this or so, since it is mostly of a high order.
MOST_ERROR = 0.2
HOPELESS = 4.0  # times that, in the first two checks
MOST_DRAWS, COMPARED = 60_000, 1000


def expected_evaluations(target: LogPosterior, joint: Expansions) -> float:
    """Infinite where the rule does not apply. So few points would miss a funnel: see `vagueness_of_spreads`."""
    coordinates = target.coordinates
    if coordinates.size > MOST_PARAMETERS or coordinates.vagueness_of_spreads(joint.basis[0]) > SHARP:
        return np.inf
    return USUAL_ROUNDS * _round(target) + OVERHEAD / target.cost


def _round(target: LogPosterior) -> int:
    return 2 * target.coordinates.size + SPARE


def by_emulation(target: LogPosterior, joint: Expansions, shape: Shape) -> Attempt | None:
    """None if the interpolant does not settle."""
    beat("interpolating the posterior")
    worst = int(shape.strain.argmax())
    with suppress(ConvergenceError, np.linalg.LinAlgError):
        if settled := _until_settled(target, expanded(joint, shape), worst):
            known, sample, error = settled
            while target.refine_at_edges(sample, sample.moments()[1]):
                known = Evaluations.of(target, known.points)
                sampler = _explored(Emulator(target.coordinates, known), sample)
                if not sampler.run(MOST_DRAWS)[0]:
                    return None
                sample = sampler.sample(worst)
            return Attempt("emulated", sample, error / MOST_ERROR * (np.arange(len(shape.strain)) == worst))
    return None


def _until_settled(
    target: LogPosterior, start: Approximation, worst: int
) -> tuple[Evaluations, Approximation, float] | None:
    """An interpolant passes if the one before it foresaw the latest points, and agrees with it over its own sample."""
    rng, most = np.random.default_rng(0), MOST_OBSERVED // (target.coordinates.size + 1)
    points, known, earlier, least = start.sample(_round(target), rng), None, None, np.inf
    for count in range(MOST_ROUNDS):
        new = Evaluations.of(target, points)
        error = _spread(earlier.log_density(new.points) - new.log_density) if earlier else np.inf
        if (least := min(least, error)) > HOPELESS * MOST_ERROR and count > 1:
            return None
        known = new.joined(known, most)
        sampler = _explored(emulator := Emulator(target.coordinates, known), start)
        if earlier and error < MOST_ERROR and sampler.run(MOST_DRAWS)[0]:
            draws = sampler.tilted(0.0, COMPARED, rng)
            error = max(error, _spread(earlier.log_density(draws) - emulator.log_density(draws)))
            if error < MOST_ERROR:
                return known, sampler.sample(worst), error
        cloud, earlier, points = sampler.cloud(), emulator, sampler.tilted(REACH, _round(target), rng)
        start = weighted_sample(cloud, np.ones(len(cloud)), 0.0, worst)
    return None


def _explored(emulator: Emulator, start: Approximation) -> Sampler:
    sampler = Sampler(emulator, start)
    sampler.warm_up(MOST_DRAWS // 3)
    return sampler


def _spread(errors: Array) -> float:
    return float(errors.std()) if len(errors) > 1 and np.isfinite(errors).all() else np.inf
