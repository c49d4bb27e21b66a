"""A cluster's values that are not plain: those with classes are summed over, and bounded ones get nodes within bounds.

Clusters are grouped by which of these values they know, so a known one costs nothing.
"""

from collections.abc import Sequence

import numpy as np

from mismeasure.arrays import Array
from mismeasure.inference.numerics.quadrature import Rule
from mismeasure.inference.numerics.small_matrices import Matrix
from mismeasure.inference.units.genz import Bounds, place
from mismeasure.model.description import Latent


def is_known(latent: Latent) -> Array:
    return np.zeros(len(latent.guess), bool) if latent.known is None else ~np.isnan(latent.known)


def is_bounded(latent: Latent) -> Array:
    finite = [np.isfinite(bound) for bound in (latent.lower, latent.upper) if bound is not None]
    return np.any(finite, axis=0) & ~is_known(latent) if finite else np.zeros(len(latent.guess), bool)


def kinds_of(latents: Sequence[Latent], clusters: int) -> Array:
    """A number for each cluster, the same for those that know and bound the same values among those not plain."""
    states = [is_known(latent) + 2 * is_bounded(latent) for latent in latents if not latent.is_plain]
    return np.unique(states, axis=1, return_inverse=True)[1].ravel() if states else np.zeros(clusters, int)


def within_bounds(rule: Rule, centre: Array, root: Array, latents: Sequence[Latent]) -> tuple[Array, Array]:
    """Nodes and log weights for the normal about the unbounded mode, cut to the bounds. Bounded values come first."""
    covariance, size = root @ np.swapaxes(root, -1, -2), len(latents)
    bounds: list[Bounds] = [(v.lower, v.upper) if is_bounded(v).any() else (None, None) for v in latents]
    rows: Matrix = [[covariance[..., i, j] for j in range(i + 1)] for i in range(size)]
    nodes, log_weights = place(rule, [centre[..., i] for i in range(size)], rows, bounds, {})
    return np.array(np.broadcast_arrays(*nodes)), log_weights
