"""A Gaussian restricted exactly to the subspace C u = 0."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mismeasure.exceptions import ModelError, NotPositiveDefiniteError
from mismeasure.sparse.compiled.grouping import offsets
from mismeasure.sparse.factorisation.corrections import (
    build_corrections,
    correct_inverse,
    correct_solutions,
    raise_pins,
)
from mismeasure.sparse.interface import Analysis, as_values, require_factorised
from mismeasure.sparse.pattern import as_nodes


class ConstrainedFactor:
    """The Gaussian with precision H on C u = 0. Its covariance is S = N (N'H N)^-1 N', N an orthonormal basis there.

    H may be singular off the subspace. `pins` names one node for each such direction, chosen so that raising their
    diagonal makes H positive definite. The raised matrix is factorised, and the pins are then taken out exactly.
    """

    def __init__(self, analysis: Analysis, constraints: Any, pins: ArrayLike) -> None:
        self.pattern = pattern = analysis.pattern
        self._factor = analysis.factor()
        self._count = constraints.shape[0]
        if constraints.shape[1:] != (pattern.size,):
            raise ModelError(f"The constraints need shape (k, {pattern.size}), not {constraints.shape}.")
        self._pins = np.unique(as_nodes(pins, pattern.size, "pins"))
        self._ready, self._log_correction = False, 0.0
        if not self._count:  # The subspace is everything, so H is positive definite as it stands.
            return
        vectors = np.zeros((self._count + len(self._pins), pattern.size))
        vectors[: self._count] = constraints.toarray()
        vectors[self._count + np.arange(len(self._pins)), self._pins] = 1.0
        self._log_gram = _log_gram_determinant(vectors[: self._count])
        which, nodes = np.nonzero(vectors)
        self._vectors = offsets(np.bincount(which)), nodes.copy(), vectors[which, nodes]
        self._right_sides = np.ascontiguousarray(vectors.T)
        self._raised, self._directions = np.empty(pattern.entries), np.empty_like(vectors)
        self._weights, self._pivots = np.zeros(len(vectors)), np.empty(len(vectors))

    def factorise(self, values: ArrayLike) -> None:
        """Factorise the matrix with these values, in place of the previous one."""
        self._ready = False
        if self._count:
            self._log_correction = self._factorise_pinned(as_values(values, self.pattern)) - self._log_gram
        else:
            self._factor.factorise(values)
        self._ready = True

    def _factorise_pinned(self, values: np.ndarray) -> float:
        diagonal, raised, weights = self.pattern.diagonal, self._raised, self._weights
        raise_pins(values, diagonal, self._pins, raised, weights)
        self._factor.factorise(raised)
        solved = self._factor.solve(self._right_sides)
        total = build_corrections(*self._vectors, weights, raised, diagonal, solved, self._directions, self._pivots)
        if math.isnan(total):
            raise NotPositiveDefiniteError("The matrix is not positive definite on the subspace of its constraints.")
        return total

    def solve(self, b: ArrayLike) -> np.ndarray:
        """S b, the minimiser of u'H u / 2 - b'u on the subspace, for b of shape (n,) or (n, k)."""
        require_factorised(self._ready)
        x = self._factor.solve(b)
        return self._corrected(x, len(self._pivots)) if self._count else x

    def _corrected(self, x: np.ndarray, corrections: int) -> np.ndarray:
        by_column = np.ascontiguousarray(x.T)
        correct_solutions(*self._vectors, self._directions, self._pivots, corrections, by_column.ravel())
        return np.ascontiguousarray(by_column.T)

    def log_determinant(self) -> float:
        """log |N'H N|."""
        require_factorised(self._ready)
        return self._factor.log_determinant() + self._log_correction

    def selected_inverse(self) -> np.ndarray:
        """The entries of S on the pattern, laid out like the values."""
        require_factorised(self._ready)
        selected = self._factor.selected_inverse()
        if self._count:
            correct_inverse(self.pattern.rows, self.pattern.columns, self._directions, self._pivots, selected)
        return selected

    def sample(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Draws from N(0, S), of shape (n, count)."""
        require_factorised(self._ready)
        draws = self._factor.sample(rng.standard_normal((self.pattern.size, count)))
        if k := self._count:
            draws = self._corrected(draws, k)
            # Taking a pin out adds u u' / -pivot to the covariance, so it adds independent noise to a draw.
            spread = self._directions[k:].T / np.sqrt(-self._pivots[k:])
            draws += spread @ rng.standard_normal((len(self._pins), count))
        return draws


def _log_gram_determinant(constraints: np.ndarray) -> float:
    """log |C C'|, for rows that must be independent."""
    if not np.isfinite(constraints).all():
        raise ModelError("The constraints hold NaN or infinity.")
    new_lengths = np.zeros(len(constraints))  # Of each row's part at right angles to the rows before it.
    new_lengths[: constraints.shape[1]] = np.abs(np.diagonal(np.linalg.qr(constraints.T, mode="r")))
    redundant = np.flatnonzero(new_lengths <= 1e-7 * np.linalg.norm(constraints, axis=1))
    if len(redundant):
        raise ModelError(f"Constraint {redundant[0]} is zero or follows from the ones before it; leave it out.")
    return 2.0 * float(np.log(new_lengths).sum())
