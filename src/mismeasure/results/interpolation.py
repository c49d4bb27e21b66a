"""A smooth, costly function of the parameters at many points, from its values at a few of them."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.linalg import solve_triangular

from mismeasure.arrays import Array
from mismeasure.inference import Coordinates

TYPICAL = 16  # the first points, which are always evaluated and on which the error is measured
ANCHORS = (48, 72, 108, 160, 240, 360)
LENGTH = 10.0  # of the kernel, in units of the points' typical distance from their centre
SCALE_LENGTH = 3.0  # and along a positive parameter, in units of its mean
NUGGET = 1e-9


def interpolate(
    function: Callable[[Array], Array],
    points: Array,
    coordinates: Coordinates,
    is_close: Callable[[Array, Array], bool],
) -> Array:
    """`function(points)`, as (point, entry), by kriging between anchors, which are added until `is_close` holds.

    That is given the values at the typical points, and the errors with which the other anchors predict each of them:
    (K^-1 y)_i / (K^-1)_ii. If it never holds, every point is an anchor.
    """
    chosen, parts = np.empty(0, int), []
    for anchors, factor in _designs(_features(points, coordinates)):
        parts.append(function(points[anchors[len(chosen) :]]))
        chosen, values = anchors, np.concatenate(parts)
        inverse = solve_triangular(factor[:, anchors].T, np.eye(len(anchors)), lower=True)
        centre, precision = values[:TYPICAL].mean(0), inverse.T[:TYPICAL] @ inverse
        if is_close(values[:TYPICAL], precision @ (values - centre) / np.diag(precision)[:, None]):
            kind = np.float32 if len(points) * values.shape[1] > 1e7 else float
            result = (factor.T @ inverse).astype(kind) @ (values - centre).astype(kind)
            result += centre
            return result
    rest = np.setdiff1d(np.arange(len(points)), chosen)
    last = function(points[rest])
    result = np.empty((len(points), last.shape[1]), last.dtype)
    result[rest], result[chosen] = last, np.concatenate([last[:0], *parts])
    return result


def _features(points: Array, coordinates: Coordinates) -> Array:
    """Where the kernel sees the points. An sd counts on its own scale, on which its effect near zero is a polynomial,
    and counts for more if it is poorly known."""
    values = coordinates.reported(points)
    centred, positive = values - values.mean(0), values[:, coordinates.is_log]
    axes, spreads, _ = np.linalg.svd(centred / np.maximum(centred.std(0), 1e-300), full_matrices=False)
    white = axes[:, spreads > 1e-10 * spreads.max(initial=0)]
    white *= np.sqrt(len(points) / max(white.shape[1], 1))
    return np.hstack([white / LENGTH, positive / (SCALE_LENGTH * positive.mean(0))])


def _designs(points: Array) -> Iterator[tuple[Array, Array]]:
    """Growing sets of anchors, each with its rows of a pivoted Cholesky factor of the kernel on all the points.

    After the typical ones, each anchor is the point that the earlier ones predict worst, so the tails are covered.
    """
    sizes = [size for size in ANCHORS if 2 * size <= len(points)]
    if not sizes:
        return
    factor, variance, anchors = np.empty((sizes[-1], len(points))), np.full(len(points), 1 + NUGGET), []
    for k in range(sizes[-1]):
        anchors.append(at := k if k < TYPICAL else int(variance.argmax()))
        column = np.exp(-0.5 * ((points - points[at]) ** 2).sum(1)) - factor[:k, at] @ factor[:k]
        column[at] += NUGGET
        factor[k] = column / np.sqrt(column[at])
        variance -= factor[k] ** 2
        if k + 1 in sizes:
            yield np.array(anchors), factor[: k + 1]
