"""The influence of each independent unit on a one-stage or a two-stage estimate."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from mismeasure.arrays import Array
from mismeasure.estimators.optimise.maximum_likelihood import Maximum
from mismeasure.estimators.optimise.surface import Surface
from mismeasure.estimators.variance.solution import Solution
from mismeasure.inference import unit_log_likelihoods
from mismeasure.model.independence import IndependentUnits
from mismeasure.study.study import Study

STEP = 0.01  # in standard errors


class Sandwich(NamedTuple):
    """A covariance, its degrees of freedom, and the units that it was taken over, in words."""

    covariance: Array
    degrees: int
    units: str


def sandwich(study: Study, influence: Array, count: int) -> Sandwich:
    """By any survey's design, or else over `count` independent units, with the usual allowance if they are few."""
    if survey := study.survey:
        return Sandwich(survey.covariance(influence), survey.degrees, "the survey's design")
    return Sandwich(influence.T @ influence * count / (count - 1), count - 1, f"{count:,} independent units")


def unit_scores(maximum: Maximum, independent: IndependentUnits) -> Array:
    """Each unit's score along the columns of `maximum.root`, by central differences of its log integral."""
    surface, size = maximum.surface, maximum.root.shape[1]
    target = surface.target
    if not size:
        return np.zeros((independent.count, 0))
    points = maximum.point + STEP * np.vstack([maximum.root.T, -maximum.root.T])
    scalars = target.coordinates.complete(surface.reported(points))
    logs = unit_log_likelihoods(target, scalars, independent.labels, independent.count)
    return (logs[:size] - logs[size:]).T / (2 * STEP)


def second_stage(
    maximum: Maximum,
    nuisance: Solution,
    surface_at: Callable[[Mapping[str, float]], Surface],
    independent: IndependentUnits | None,
) -> Solution:
    """The solution of sum_i s_i(b, v) = 0 in b, where v is itself estimated and `surface_at(v)` has the score s.

    Unit i's influence on b is H^-1 (s_i + (d sum s / d v) f_i), with H the information and f_i its influence on v.
    """
    if independent is None:
        return Solution.at(maximum)
    whitened = unit_scores(maximum, independent)

    def score(surface: Surface) -> Array:
        surface.target.resolution = maximum.surface.target.resolution
        return surface.evaluate(surface.point(maximum.values)[None])[1][0] @ maximum.root

    shares, moves = _as_moves(nuisance)
    centre = score(surface_at(nuisance.values)) if moves.any() else 0.0
    for j in np.flatnonzero(moves.any(1)):
        moved = nuisance.reported(nuisance.working + STEP * moves[j])
        whitened += np.outer(
            shares[:, j], (score(surface_at(nuisance.values | dict(zip(nuisance.names, moved)))) - centre) / STEP
        )
    return Solution.at(maximum, whitened)


def _as_moves(solution: Solution) -> tuple[Array, Array]:
    """The influence as `shares @ moves`, where each move is one standard error long.

    An intercept's own standard error is a huge step when a covariate is far from zero, so the coefficients move in
    uncorrelated directions. Whatever is near a bound moves alone.
    """
    shares, errors = solution.influence.copy(), np.linalg.norm(solution.influence, axis=0)
    moves, free = np.diag(errors), np.flatnonzero(~(solution.is_sd | solution.on_bound) & (errors > 0))
    shares /= np.where(errors > 0, errors, 1)
    if len(free) <= len(shares):
        shares[:, free], moves[np.ix_(free, free)] = np.linalg.qr(solution.influence[:, free])
    return shares, moves
