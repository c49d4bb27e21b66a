"""An effect with a precision matrix of the user's own."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg, sparse

from mismeasure.arrays import Array
from mismeasure.exceptions import ModelError, NotPositiveDefiniteError
from mismeasure.model.components.gmrf import intrinsic
from mismeasure.model.components.gmrf.structure import Structure
from mismeasure.model.components.gmrf.structured import StructuredComponent

SINGULAR = "its matrix is singular or indefinite. If it is zero in some directions, give them all as `null_space`."
LARGEST_CONDITION = 1e13  # rounding lets a singular matrix through the factorisation with a tiny pivot


@dataclass(frozen=True, eq=False)
class Generic(StructuredComponent):
    """u ~ N(0, sd^2 R^-1) for the symmetric `matrix` R, whose rows follow the sorted levels.

    A positive definite R is used as it is. An intrinsic one is scaled to a geometric-mean marginal variance of one,
    and u is held at right angles to the columns of `null_space`; rows that sum to zero need no `null_space`.
    """

    matrix: Any
    null_space: Any = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if self._matrix.shape != self._matrix.shape[:1] * 2 or not np.isfinite(self._matrix.data).all():
            raise ModelError("Generic needs a square matrix of finite numbers.")

    @cached_property
    def _matrix(self) -> Any:
        try:
            matrix = sparse.csr_array(self.matrix if sparse.issparse(self.matrix) else np.asarray(self.matrix, float))
        except (TypeError, ValueError):
            raise ModelError("Generic needs a square matrix of finite numbers.") from None
        matrix = matrix.astype(float)
        matrix.eliminate_zeros()
        return matrix

    def all_levels(self, seen: Array | None) -> Array | None:
        levels = super().all_levels(seen)
        return np.arange(self._matrix.shape[0]) if levels is None else levels

    def structure(self, levels: Array) -> Structure:
        matrix, largest = self._matrix, abs(self._matrix).max() or 1.0
        try:
            if self.null_space is not None:
                return self._constrained(matrix / largest)
            if np.abs(matrix.sum(1)).max() <= 1e-12 * largest:
                with np.errstate(invalid="ignore"):
                    structure = intrinsic.scale_parts(matrix / largest)
                _require_regular(structure.matrices[0].diagonal())
                return structure
            factor = intrinsic.factorise(matrix, np.array([], int))
        except NotPositiveDefiniteError:
            raise ModelError(SINGULAR) from None
        _require_regular(intrinsic.marginal_variances(factor) * matrix.diagonal())
        log_determinant = factor.log_determinant()
        return Structure([matrix], log_determinant=lambda: log_determinant)

    def _constrained(self, matrix: Any) -> Structure:
        """With V an orthonormal basis of the null space and C the inverse of R raised by one at the pins,
        R^+ = (I - VV') C (I - VV'), and the product of R's non-zero eigenvalues is 1 / (|C| |V[pins]|^2)."""
        size, given = matrix.shape[0], np.asarray(self.null_space, dtype=float)
        if given.shape[:1] != (size,) or not np.isfinite(given).all() or not given.any():
            raise ModelError(f"`null_space` must hold finite columns of length {size}.")
        basis = linalg.orth(given.reshape(size, -1))
        if np.abs(matrix @ basis).max() > 1e-8:
            raise ModelError("its matrix is not zero on `null_space`.")
        pins = linalg.qr(basis.T, mode="r", pivoting=True)[1][: basis.shape[1]]
        factor = intrinsic.factorise(matrix, pins)
        pinned = intrinsic.marginal_variances(factor)
        _require_regular(pinned)
        scale = intrinsic.geometric_mean(intrinsic.projected_variances(pinned, basis, factor.solve(basis)))
        total = factor.log_determinant() - 2 * np.linalg.slogdet(basis[pins])[1] + (size - len(pins)) * np.log(scale)
        return Structure(
            [scale * matrix], log_determinant=lambda: total, constraints=basis.T, pins=tuple(pins.tolist())
        )


def _require_regular(conditions: Array) -> None:
    if not conditions.max() < LARGEST_CONDITION:
        raise ModelError(SINGULAR)
