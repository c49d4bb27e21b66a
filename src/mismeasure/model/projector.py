"""A predictor given as a matrix."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from mismeasure.exceptions import ModelError
from mismeasure.model.components.base import as_numbers
from mismeasure.options import CheckedConstructor


@dataclass(frozen=True, eq=False)
class LinearProjector(CheckedConstructor):
    """The unscaled part of the predictor is `matrix` times the components' values, stacked in the order listed.

    It has a row for each observation, likelihood after likelihood, and takes the place of the components' own indices
    and columns.
    """

    matrix: Any

    def split(self, rows: int, sizes: Sequence[int]) -> list[Any]:
        """Each component's columns."""
        matrix = self.matrix if sparse.issparse(self.matrix) else as_numbers(self.matrix, "The projector")
        if matrix.shape != (rows, sum(sizes)):
            raise ModelError(
                f"The projector has shape {matrix.shape}, but the model has {rows} rows and {sum(sizes)} values "
                f"({' + '.join(map(str, sizes))}). A component takes its size from `levels`."
            )
        matrix = sparse.csc_array(matrix, dtype=float, copy=True)
        if not np.isfinite(matrix.data).all():
            raise ModelError("The projector holds NaN or infinity.")
        matrix.eliminate_zeros()
        return [matrix[:, end - size : end].tocsr() for size, end in zip(sizes, np.cumsum(sizes))]
