"""Scaling of precision matrices that are singular, so that `sd` is the typical size of an effect."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from mismeasure.arrays import Array
from mismeasure.model.components.gmrf.structure import Structure


def geometric_mean(values: Array) -> float:
    return float(np.exp(np.log(values).mean()))


def projected_variances(variances: Array, basis: Array, product: Array) -> Array:
    """diag(P C P) for P = I - V V', from diag(C), the orthonormal columns V, and C V."""
    return variances + (basis * (basis @ (basis.T @ product) - 2 * product)).sum(1)


def factorise(matrix: Any, pins: Array) -> Any:
    """The Cholesky factor of the matrix with one added to the diagonal at each pin."""
    from mismeasure.sparse import Pattern, analyse

    pattern, values = Pattern.from_matrix(matrix)
    values[pattern.diagonal[pins]] += 1.0
    factor = analyse(pattern).factor()
    factor.factorise(values)
    return factor


def marginal_variances(factor: Any) -> Array:
    return factor.selected_inverse()[factor.pattern.diagonal]


def scale_parts(matrix: Any) -> Structure:
    """For a CSR matrix R that is zero on constants alone: each connected part sums to zero, and is scaled by itself.

    Raise one diagonal entry in each part by one, and call the inverse C. On a part of size n, R^+ = P C P with
    P = I - 11'/n, and the product of R's non-zero eigenvalues is n / |C|. A node on its own keeps C's variance of one.
    """
    size = matrix.shape[0]
    _, part = connected_components(matrix, directed=False)
    _, pins, counts = np.unique(part, return_index=True, return_counts=True)
    factor = factorise(matrix, pins)
    means = factor.solve(np.ones(size)) / counts[part]
    variances = marginal_variances(factor) - 2 * means + (np.bincount(part, means) / counts)[part]
    alone = counts[part] == 1
    variances[alone] = 1.0
    log_scale = np.bincount(part, np.log(variances)) / counts
    log_determinant = float(factor.log_determinant() + np.log(counts).sum() + (counts - 1) @ log_scale)

    values = matrix.data * np.exp(log_scale)[part[matrix.indices]]
    scaled = sparse.csr_array((values, matrix.indices, matrix.indptr), matrix.shape)
    if alone.any():
        scaled = scaled + sparse.diags_array(alone.astype(float))
    joined = counts > 1
    members = np.flatnonzero(~alone)[np.argsort(part[~alone], kind="stable")]
    starts = np.append(0, counts[joined].cumsum())
    sums = sparse.csr_array((np.ones(len(members)), members, starts), (len(starts) - 1, size))
    return Structure(
        [scaled],
        log_determinant=lambda: log_determinant,
        constraints=sums if joined.any() else None,
        pins=tuple(pins[joined].tolist()),
    )
