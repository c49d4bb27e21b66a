"""Evaluate, interpolate, sample the interpolant, and evaluate where it went; until new points hold no surprise."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from mismeasure.arrays import Array
from mismeasure.exceptions import ConvergenceError
from mismeasure.inference.approximation import Approximation
from mismeasure.inference.coordinates import SHARP, VAGUE
from mismeasure.inference.emulation.emulator import Emulator, Evaluations
from mismeasure.inference.laplace.conditional import Expansions
from mismeasure.inference.laplace.expansion import Shape, expanded
from mismeasure.inference.log_posterior import FEW_EDGES, QUICK, LogPosterior
from mismeasure.inference.record import Attempt
from mismeasure.inference.sampling.importance import Sampler, weighted_sample
from mismeasure.progress import beat

MOST_PARAMETERS, MOST_OBSERVED = 24, 3000  # values and derivatives in one interpolant, whose cost is their cube
USUAL_ROUNDS, MOST_ROUNDS, SPARE = 3, 7, 8  # a round takes two points for each parameter, and so many more
OVERHEAD = QUICK / 20  # of fitting and sampling the interpolants
REACH, FAR_REACH = 1.5, 2.5  # the powers by which points lean toward the tails: see `Sampler.tilted`
FAR_POINTS = 300  # that look for a funnel, where a true value's spread is not sharp: see `vagueness_of_spreads`
# The sd of the log density's error at new points, which bounds that of any mean in its own sds. Those points are then
# learnt too, and what is left moves a mean by a tenth of this or so, since it is mostly of a high order.
MOST_ERROR = 0.2
HOPELESS = 4.0  # times that, in the first two checks
MOST_DRAWS, COMPARED = 60_000, 1000


class _Settled(NamedTuple):
    known: Evaluations
    sampler: Sampler
    error: float


def expected_evaluations(target: LogPosterior, joint: Expansions, shape: Shape) -> float:
    """Infinite where the rule does not apply. Its change of axes cures the strain of an sd or a correlation, but not
    that of a coefficient."""
    coordinates = target.coordinates
    vagueness = coordinates.vagueness_of_spreads(joint.basis[0])
    if coordinates.size > MOST_PARAMETERS or vagueness > VAGUE:
        return np.inf
    rounds = USUAL_ROUNDS if (coordinates.is_log | coordinates.is_logit)[shape.strain.argmax()] else MOST_ROUNDS
    return rounds * _round(target) + FAR_POINTS * (vagueness > SHARP) + OVERHEAD / target.cost


def _round(target: LogPosterior) -> int:
    return 2 * target.coordinates.size + SPARE


def by_emulation(target: LogPosterior, joint: Expansions, shape: Shape) -> Attempt | None:
    """None if the interpolant does not settle."""
    beat("interpolating the posterior")
    worst, rng = int(shape.strain.argmax()), np.random.default_rng(0)
    with suppress(ConvergenceError, np.linalg.LinAlgError):
        known, sampler, error = _until_settled(target, expanded(joint, shape), worst, rng)
        if target.coordinates.vagueness_of_spreads(joint.basis[0]) > SHARP:
            far = sampler.tilted(FAR_REACH, FAR_POINTS, rng)
            log, _, correction = target.evaluate_corrected(far, gradient=False)
            error = max(error, _spread(sampler.target.evaluate_corrected(far, gradient=False)[0] - log - correction))
            if error > MOST_ERROR:
                return None
        sample = sampler.sample(worst)
        if target.refine_at_edges(sample.means, sample.weights, sample.moments()[1], FEW_EDGES):
            sampler = _explored(Emulator(target.coordinates, Evaluations.of(target, known.points)), sample)
            if not sampler.run(MOST_DRAWS, calm_rounds=0)[0]:
                return None
            sample = sampler.sample(worst)
        return Attempt("emulated", sample, error / MOST_ERROR * (np.arange(len(shape.strain)) == worst))
    return None


def _until_settled(target: LogPosterior, start: Approximation, worst: int, rng: np.random.Generator) -> _Settled:
    """An interpolant passes if the one before it foresaw the latest points, and agrees with it over its own sample."""
    points, known, earlier, least = start.sample(_round(target), rng), None, None, np.inf
    for count in range(MOST_ROUNDS):
        new = Evaluations.of(target, points)
        error = _spread(earlier.log_density(new.points) - new.log_density) if earlier else np.inf
        if (least := min(least, error)) > HOPELESS * MOST_ERROR and count > 1:
            break
        known = new.joined(known, MOST_OBSERVED // (target.coordinates.size + 1))
        sampler = _explored(emulator := Emulator(target.coordinates, known), start)
        if earlier and error < MOST_ERROR and sampler.run(MOST_DRAWS, calm_rounds=0)[0]:
            draws = sampler.tilted(0.0, COMPARED, rng)
            error = max(error, _spread(earlier.log_density(draws) - emulator.log_density(draws)))
            if error < MOST_ERROR:
                return _Settled(known, sampler, error)
        cloud, earlier, points = sampler.cloud(), emulator, sampler.tilted(REACH, _round(target), rng)
        start = weighted_sample(cloud, np.ones(len(cloud)), 0.0, worst)
    raise ConvergenceError("The interpolant of the posterior does not settle.")


def _explored(emulator: Emulator, start: Approximation) -> Sampler:
    sampler = Sampler(emulator, start)
    sampler.warm_up(MOST_DRAWS // 3)
    return sampler


def _spread(errors: Array) -> float:
    return float(errors.std()) if len(errors) > 1 and np.isfinite(errors).all() else np.inf
