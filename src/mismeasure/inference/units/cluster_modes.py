"""The modes of many small clusters at once, by Newton's method on values of the density alone."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cache
from itertools import combinations

import numpy as np

from mismeasure.arrays import Array

Density = Callable[[Array], Array]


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


def _eigen(matrix: Array) -> tuple[Array, Array]:
    return (matrix[..., 0], np.ones_like(matrix)) if matrix.shape[-1] == 1 else np.linalg.eigh(matrix)


@dataclass(frozen=True, eq=False)
class _ClusterSearch:
    """Every array has the axes (batch, cluster) first, or after one of shifts."""

    centre: Array
    root: Array
    previous: Array
    best: Array
    scales: Array

    def take(self, points: Array) -> "_ClusterSearch":
        return _ClusterSearch(*(getattr(self, part.name).take(points, self.best.ndim - 2) for part in fields(self)))


def find_modes(
    density_at: Callable[[Array | None], Density], centre: Array, scales: Array, is_gaussian: bool
) -> tuple[Array, Array]:
    """Every cluster's mode and a square root of its covariance, from a first `centre` with the axes (batch, cluster,
    value) last. `scales` broadcasts against it, and says over what distance the curvature can change.

    `density_at` gives the log density at some points of the batch, or at all. A few wild points can need dozens of
    steps, so the search goes on with those alone.
    """
    *shape, size = centre.shape
    scales = np.broadcast_to(scales, centre.shape)
    search = _ClusterSearch(centre, 0.15 * scales[..., None] * np.eye(size), centre, np.full(shape, -np.inf), scales)
    log_density, active, found = density_at(None), np.arange(shape[-2]), None
    for iteration in range(60):
        search, settled = _step(log_density, search, iteration, is_gaussian)
        if found is None or len(active) == shape[-2]:
            found = search
        else:
            found.centre[..., active, :, :], found.root[..., active, :, :, :] = search.centre, search.root
        busy = np.flatnonzero(~settled.all(-1).reshape(-1, len(active)).all(0))
        if not len(busy):
            break
        if len(busy) < 0.6 * len(active):
            search, active = search.take(busy), active[busy]
            log_density = density_at(active)
    assert found is not None
    return found.centre, found.root


def _step(
    log_density: Density, search: _ClusterSearch, iteration: int, is_gaussian: bool
) -> tuple[_ClusterSearch, Array]:
    """One Newton step, and which clusters need no more.

    The stencil spans one posterior standard deviation, as last estimated. A step that lowers the density is halved.
    """
    centre, root, scales, (*shape, size) = search.centre, search.root, search.scales, search.centre.shape
    points, fit = stencil(size)
    values = np.moveaxis(log_density(spread(centre, root, points.reshape(size, -1, *[1] * len(shape)))), 0, -1)
    terms = (values - values[..., :1]) @ fit
    usable = np.isfinite(terms).all(-1) & (values[..., 0] > search.best - 0.5)
    terms[~usable] = 0.0
    curvature, axes = _eigen(-terms[..., size:].reshape(*shape, size, size))
    curvature = curvature.clip(1e-4 if is_gaussian else 0.1 if iteration else 0.01, 1e8)
    standard = (axes * terms[..., :size, None]).sum(-2) / np.sqrt(curvature)
    turned = (root[..., None] * axes[..., None, :, :]).sum(-2) / np.sqrt(curvature)[..., None, :]
    step = (turned * standard[..., None, :]).sum(-1)
    if not is_gaussian:
        step /= np.maximum((np.abs(step) / scales).max(-1, keepdims=True) / (2 + iteration), 1)
    # Either the stencil fitted the posterior, or it and the step were too short for the curvature to change: the
    # error of the mode is about (step^2 / 2 + stencil^2 / 6) / scale.
    fitted = (np.abs(standard) < 0.6) & (curvature > 0.3) & (curvature < 4)
    miss = (0.5 * step**2 + (root * root).sum(-1) / 6) / scales
    short = (miss < 0.4 * np.abs(turned).max(-1)) & (np.abs(step) < 0.5 * scales) & (curvature > 0.01)
    exact = is_gaussian & (curvature > 1e-4) & (curvature < 1e6) & (np.abs(standard) < 1e3)
    settled = usable & (fitted.all(-1) | short.all(-1) | exact.all(-1))
    moved = _ClusterSearch(
        np.where(usable[..., None], centre + step, 0.5 * (centre + search.previous)),
        np.where(usable[..., None, None], turned, 0.5 * root),
        np.where(usable[..., None], centre, search.previous),
        np.where(usable, values[..., 0], search.best),
        scales,
    )
    return moved, settled | ((iteration >= 8) & np.isinf(moved.best))
