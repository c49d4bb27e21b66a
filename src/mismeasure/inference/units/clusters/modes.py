"""The modes of many small clusters at once, and a square root of the covariance at each.

Newton's method on the rows' own scores and information finds them. Where that information is only Gauss-Newton's, a
second search goes on from there by values of the density alone.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cache, partial
from itertools import combinations
from typing import TypeAlias, TypeVar

import numpy as np

from mismeasure.arrays import Array, Numeric
from mismeasure.inference.numerics.small_matrices import Matrix, dot, inverse_root

MOST_STEPS = 60
DROP = 0.5  # in log density: a step that loses more than this is halved, and less may be the error of quadrature
CLOSE = 0.15  # of a scale or an sd: a step this short changes the curvature by as much at most, and leaves its square
WIDEST = 30  # scales of the values: the sd that stands in where there is no curvature

Density: TypeAlias = Callable[[Array], Array]
Derivatives: TypeAlias = Callable[[Array], tuple[Array, list[Numeric], Matrix]]  # log density, score and information
Local = TypeVar("Local")


def spread(centre: Array, root: Array, standard: Array) -> Array:
    """centre + root @ t for each node t, with the axes (value, node, *batch, cluster)."""
    size = len(standard)
    return np.array([centre[..., i] + sum(root[..., i, j] * standard[j] for j in range(size)) for i in range(size)])


@cache
def stencil(size: int) -> tuple[Array, Array]:
    """Just enough points to fit a quadratic, and the matrix that takes their values to its gradient and Hessian."""
    eye = np.eye(size)
    points = np.array([0 * eye[0], *eye, *-eye, *(eye[i] + eye[j] for i, j in combinations(range(size), 2))])
    squares = 0.5 * (points[:, :, None] * points[:, None]).reshape(len(points), -1)
    return points.T, np.linalg.pinv(np.column_stack([np.ones(len(points)), points, squares]))[1:].T


@dataclass(frozen=True, eq=False)
class ClusterSearch:
    """Every array has the axes (batch, cluster) first, or after one of shifts; then those of the values.

    `best` is the log density at `previous`. `scales` say over what distance the curvature can change.
    """

    centre: Array
    root: Array
    previous: Array
    best: Array
    scales: Array

    @classmethod
    def at(cls, centre: Array, scales: Array, root: Array | None = None) -> "ClusterSearch":
        scales = np.broadcast_to(scales, centre.shape)
        root = CLOSE * scales[..., None] * np.eye(centre.shape[-1]) if root is None else root
        return cls(centre, root, centre, np.full(centre.shape[:-1], -np.inf), scales)

    def take(self, points: Array) -> "ClusterSearch":
        return ClusterSearch(*(getattr(self, part.name).take(points, self.best.ndim - 2) for part in fields(self)))

    def limited(self, step: Array, iteration: int) -> Array:
        """No longer than two scales at first, and one more at each iteration."""
        return step / np.maximum(_largest(np.abs(step) / self.scales)[..., None] / (2 + iteration), 1)

    def moved(self, usable: Array, log: Array, step: Array, root: Array) -> "ClusterSearch":
        """After the step where the centre is `usable`, and elsewhere half way back to the last one that was."""
        if usable.all():
            return ClusterSearch(self.centre + step, root, self.centre, log, self.scales)
        return ClusterSearch(
            np.where(usable[..., None], self.centre + step, 0.5 * (self.centre + self.previous)),
            np.where(usable[..., None, None], root, 0.5 * self.root),
            np.where(usable[..., None], self.centre, self.previous),
            np.where(usable, log, self.best),
            self.scales,
        )


def _largest(values: Array) -> Array:
    """Along the last axis, which is too short for NumPy to reduce quickly."""
    return np.maximum.reduce([values[..., i] for i in range(values.shape[-1])])


def by_newton(
    derivatives_at: Callable[[Array | None], Derivatives],
    start: ClusterSearch,
    spreads: Array,
    is_gaussian: bool,
    steps: int = MOST_STEPS,
) -> tuple[ClusterSearch, bool]:
    """The search's end, and whether every cluster settled. `spreads` are the rough sds of the values over clusters."""
    return _search(derivatives_at, partial(_newton_step, (WIDEST * spreads) ** -2.0, is_gaussian), start, steps)


def by_stencil(density_at: Callable[[Array | None], Density], start: ClusterSearch) -> ClusterSearch:
    return _search(density_at, _stencil_step, start, MOST_STEPS)[0]


def _search(
    local_at: Callable[[Array | None], Local],
    step: Callable[[Local, ClusterSearch, int], tuple[ClusterSearch, Array]],
    search: ClusterSearch,
    steps: int,
) -> tuple[ClusterSearch, bool]:
    """`local_at` gives the density at some points of the batch, or at all. A few wild points can need dozens of steps,
    so the search goes on with those alone. A cluster that has had no density in eight steps is given up."""
    count, found = search.best.shape[-2], search
    local, active = local_at(None), np.arange(count)
    for iteration in range(steps):
        search, settled = step(local, search, iteration)
        if len(active) == count:
            found = search
        else:
            found.centre[..., active, :, :], found.root[..., active, :, :, :] = search.centre, search.root
        if iteration >= 8:
            settled = settled | np.isinf(search.best)
        busy = np.flatnonzero(~settled.all(-1).reshape(-1, len(active)).all(0))
        if not len(busy):
            return found, True
        if len(busy) < 0.6 * len(active):
            search, active = search.take(busy), active[busy]
            local = local_at(active)
    return found, False


def _newton_step(
    least: Array, is_gaussian: bool, derivatives: Derivatives, search: ClusterSearch, iteration: int
) -> tuple[ClusterSearch, Array]:
    """With score g and information I = (K'K)^-1, the step is K'K g, its length in sds is |K g|, and K' is the root.

    One step is exact for a Gaussian cluster. Any other has settled once the step is `CLOSE` in sds; or is `CLOSE` in
    scales and under one sd, since the curvature then held over it.
    """
    shape, size = search.best.shape, len(least)
    log, score, information = derivatives(np.moveaxis(search.centre, -1, 0))
    factor = inverse_root(information, [0.0] * size if is_gaussian else list(least))
    standard = [dot(row, score) for row in factor]
    step, root = np.empty((*shape, size)), np.zeros((*shape, size, size))
    for i in range(size):
        column = [row[i] for row in factor[i:]]
        step[..., i] = dot(column, standard[i:])
        for j, entry in enumerate(column, i):
            root[..., i, j] = entry
    if is_gaussian:
        return search.moved(settled := np.ones(shape, bool), log, step, root), settled
    length = np.sqrt(dot(standard, standard))
    usable = np.isfinite(length) & (log > search.best - DROP)
    settled = usable & ((length < CLOSE) | ((length < 1) & (_largest(np.abs(step) / search.scales) < CLOSE)))
    return search.moved(usable, log, search.limited(step, iteration), root), settled


def _stencil_step(log_density: Density, search: ClusterSearch, iteration: int) -> tuple[ClusterSearch, Array]:
    """Fit b't - t'C t / 2 to the density on a stencil centre + R t, which spans one sd as last estimated.

    With C = V diag(c) V', the new root is R V c^-1/2, and the step in its units is c^-1/2 V'b. A curvature that is
    small or negative is raised, so that the root grows at most threefold in a step.

    A cluster has settled if the stencil fitted its posterior: c is near one and the step is short. It has too if the
    stencil and the step were both too short for the curvature to change: the error of the mode is then about
    (step^2 / 2 + stencil^2 / 6) / scale, which must be a small part of an sd.
    """
    centre, root, scales, (*shape, size) = search.centre, search.root, search.scales, search.centre.shape
    points, fit = stencil(size)
    values = np.moveaxis(log_density(spread(centre, root, points.reshape(size, -1, *[1] * len(shape)))), 0, -1)
    terms = (values - values[..., :1]) @ fit
    usable = np.isfinite(terms).all(-1) & (values[..., 0] > search.best - DROP)
    terms[~usable] = 0.0
    hessian = -terms[..., size:].reshape(*shape, size, size)
    curvature, axes = (hessian[..., 0], np.ones_like(hessian)) if size == 1 else np.linalg.eigh(hessian)
    curvature = curvature.clip(0.1, 1e8)
    standard = (axes * terms[..., :size, None]).sum(-2) / np.sqrt(curvature)
    turned = root @ axes / np.sqrt(curvature)[..., None, :]
    step = search.limited((turned * standard[..., None, :]).sum(-1), iteration)
    fitted = (np.abs(standard) < 0.6) & (curvature > 0.3) & (curvature < 4)
    miss = (0.5 * step**2 + (root * root).sum(-1) / 6) / scales
    short = (miss < 0.4 * np.abs(turned).max(-1)) & (np.abs(step) < 0.5 * scales) & (curvature > 0.1)
    return search.moved(usable, values[..., 0], step, turned), usable & (fitted.all(-1) | short.all(-1))
