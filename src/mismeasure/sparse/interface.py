"""What every back end offers, and the checks they share."""

from abc import ABC, abstractmethod

import numpy as np
from numpy.typing import ArrayLike

from mismeasure.exceptions import ModelError, NotPositiveDefiniteError
from mismeasure.sparse.pattern import Pattern


class Analysis(ABC):
    """The ordering and symbolic factorisation of a pattern. It never changes, so factors and threads may share it."""

    pattern: Pattern

    @abstractmethod
    def factor(self) -> "Factor":
        """A fresh numeric workspace."""


class Factor(ABC):
    """The Cholesky factor P H P' = L L' of the matrix H last given to `factorise`. Give each thread its own."""

    def __init__(self, pattern: Pattern) -> None:
        self.pattern = pattern
        self._ready = False

    def factorise(self, values: ArrayLike) -> None:
        """Factorise the matrix with these values, in place of the previous one."""
        self._ready = False
        values = as_values(values, self.pattern)
        if not self._factorise(values):
            cause = "a pivot is zero or negative" if np.isfinite(values).all() else "it holds NaN or infinity"
            raise NotPositiveDefiniteError(f"The matrix is not positive definite: {cause}.")
        self._ready = True

    def solve(self, b: ArrayLike) -> np.ndarray:
        """H^-1 b, for b of shape (n,) or (n, k)."""
        return self._solve(self._right_side(b))

    def sample(self, noise: ArrayLike) -> np.ndarray:
        """P' L^-T noise: draws from N(0, H^-1), given standard normal noise of shape (n,) or (n, k)."""
        return self._sample(self._right_side(noise))

    def log_determinant(self) -> float:
        """log |H|."""
        require_factorised(self._ready)
        return self._log_determinant()

    def selected_inverse(self) -> np.ndarray:
        """The entries of H^-1 on the pattern, laid out like the values."""
        require_factorised(self._ready)
        return self._selected_inverse()

    def _right_side(self, b: ArrayLike) -> np.ndarray:
        require_factorised(self._ready)
        b, size = _as_doubles(b), self.pattern.size
        if b.ndim > 2 or len(b) != size:
            raise ModelError(f"Expected an array of shape ({size},) or ({size}, k), not {b.shape}.")
        return b

    @abstractmethod
    def _factorise(self, values: np.ndarray) -> bool:
        """Factorise, and say whether every pivot was positive and finite."""

    @abstractmethod
    def _solve(self, b: np.ndarray) -> np.ndarray:
        """The solution, as a new C-contiguous array."""

    @abstractmethod
    def _sample(self, noise: np.ndarray) -> np.ndarray:
        """The draws, as a new C-contiguous array."""

    @abstractmethod
    def _log_determinant(self) -> float: ...

    @abstractmethod
    def _selected_inverse(self) -> np.ndarray: ...


def require_factorised(ready: bool) -> None:
    """Refuse to answer from an empty or half-written factor."""
    if not ready:
        raise ModelError("There is no factorisation to use: factorise() has not been called, or its last call failed.")


def as_values(values: ArrayLike, pattern: Pattern) -> np.ndarray:
    """Check that there is one value for each entry."""
    values = _as_doubles(values)
    if values.shape != pattern.rows.shape:
        raise ModelError(f"The pattern has {pattern.entries} entries, but the values have shape {values.shape}.")
    return values


def _as_doubles(given: ArrayLike) -> np.ndarray:
    array = np.ascontiguousarray(given, np.float64)
    # numba would compile every kernel again for read-only arrays.
    return array if array.flags.writeable else array.copy()
