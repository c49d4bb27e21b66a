"""The influence of each independent unit on a one-stage or a two-stage estimate."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from mismeasure.arrays import Array
from mismeasure.estimators.optimise.maximum_likelihood import Maximum
from mismeasure.estimators.optimise.surface import Surface
from mismeasure.estimators.variance.solution import Solution
from mismeasure.inference import unit_log_likelihoods
from mismeasure.model.description import Model

STEP = 0.01  # in standard errors


@dataclass(frozen=True, eq=False)
class IndependentUnits:
    """The independent units of a model: `labels[table][row]` is the one that the row belongs to."""

    count: int
    labels: Mapping[str, Array]


def independent_units(model: Model) -> IndependentUnits:
    """The connected parts of the graph that joins each row to the rows that it is linked or bound to. Fields are not
    read."""
    ends = np.cumsum([0, *(table.rows for table in model.tables)])
    homes = {latent.name: start for table, start in zip(model.tables, ends) for latent in table.latents}
    edges = [
        (start + np.arange(table.rows), homes[link.source] + link.index)
        for table, start in zip(model.tables, ends)
        for link in table.links
        if link.source in homes and link.index is not None
    ]
    for table, start in zip(model.tables, ends):
        for sets in (equation.likelihood.bound_together(table.rows) for equation in table.equations):
            if sets is not None and len(rows := np.flatnonzero(sets >= 0)):
                _, firsts, own = np.unique(sets[rows], return_index=True, return_inverse=True)
                edges.append((start + rows, start + rows[firsts[own]]))
    count, labels = int(ends[-1]), np.arange(ends[-1])
    if edges:
        from scipy.sparse import coo_array, csgraph

        pairs = np.hstack(edges)
        graph = coo_array((np.ones(pairs.shape[1]), tuple(pairs)), shape=(count, count))
        count, labels = csgraph.connected_components(graph, directed=False)
    return IndependentUnits(count, dict(zip((table.name for table in model.tables), np.split(labels, ends[1:-1]))))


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
