"""Where a symmetric matrix has entries."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mismeasure.exceptions import ModelError


@dataclass(frozen=True, eq=False)
class Pattern:
    """The lower triangle of a symmetric matrix, column by column, always with its whole diagonal.

    A matrix on the pattern is a vector of values: values[k] stands at (rows[k], columns[k]) and at its mirror image.
    """

    size: int
    rows: np.ndarray
    columns: np.ndarray
    diagonal: np.ndarray

    @property
    def entries(self) -> int:
        """The length of a vector of values."""
        return len(self.rows)

    @classmethod
    def from_entries(cls, size: int, rows: ArrayLike, columns: ArrayLike) -> tuple["Pattern", np.ndarray]:
        """The pattern holding these entries (either triangle, repeats allowed) and each one's position in it."""
        size, rows, columns = int(size), as_nodes(rows, size, "rows"), as_nodes(columns, size, "columns")
        if len(rows) != len(columns):
            raise ModelError(f"Each entry needs a row and a column; got {len(rows)} rows and {len(columns)} columns.")
        keys = np.minimum(rows, columns) * size + np.maximum(rows, columns)
        distinct, positions = np.unique(np.concatenate([np.arange(size) * (size + 1), keys]), return_inverse=True)
        entry_columns, entry_rows = np.divmod(distinct, max(size, 1))
        return cls(size, entry_rows, entry_columns, positions[:size].copy()), positions[size:]

    @classmethod
    def from_matrix(cls, matrix: Any) -> tuple["Pattern", np.ndarray]:
        """The pattern and values of a symmetric scipy.sparse matrix. Stored zeros stay in the pattern."""
        from scipy import sparse

        stored = sparse.coo_array(matrix)
        if stored.ndim != 2 or stored.shape[0] != stored.shape[1]:
            raise ModelError(f"A precision matrix must be square; this one has shape {stored.shape}.")
        pattern, positions = cls.from_entries(stored.shape[0], stored.row, stored.col)
        lower, upper = (
            np.bincount(positions[half], stored.data[half], pattern.entries).astype(float)
            for half in (stored.row >= stored.col, stored.row <= stored.col)
        )
        scale = np.sqrt(np.abs(lower[pattern.diagonal]))
        unequal = ~np.isclose(lower, upper, 1e-8, 1e-8 * scale[pattern.rows] * scale[pattern.columns], equal_nan=True)
        if unequal.any():
            k = unequal.argmax()
            raise ModelError(
                f"A precision matrix must be symmetric, with both triangles stored; entry ({pattern.rows[k]}, "
                f"{pattern.columns[k]}) is {lower[k]:g} and its mirror image is {upper[k]:g}."
            )
        return pattern, lower


def as_nodes(indices: ArrayLike, size: int, name: str) -> np.ndarray:
    """Check that these are indices into a matrix of this size."""
    nodes = np.ravel(indices)
    if nodes.size and (nodes.dtype.kind not in "iu" or nodes.min() < 0 or nodes.max() >= size):
        raise ModelError(f"The {name} must be integers from 0 to {size - 1}.")
    return nodes.astype(np.int64, copy=False)
