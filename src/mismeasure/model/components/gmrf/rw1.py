"""The first-order random walk."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from mismeasure.arrays import Array
from mismeasure.model.components.gmrf.intrinsic import geometric_mean, projected_variances, scale_parts
from mismeasure.model.components.gmrf.structure import Structure
from mismeasure.model.components.gmrf.walk import RandomWalk


@dataclass(frozen=True, eq=False)
class RW1(RandomWalk):
    """Brownian motion: the rise between neighbouring levels has a variance proportional to the gap between them."""

    order = 1

    def along(self, gaps: Array) -> Structure:
        """With u held at zero at t = 0, an open walk has the covariance min(t_i, t_j)."""
        root = sparse.diags_array(gaps**-0.5) @ self.differences(gaps)
        matrix, size = (root.T @ root).tocsr(), root.shape[1]
        if self.cyclic:
            return scale_parts(matrix)
        times, row_sums = (np.append(0, np.cumsum(gaps * weight)) for weight in (1, np.arange(size - 1, 0, -1)))
        level = np.full((size, 1), size**-0.5)
        scale = geometric_mean(projected_variances(times, level, row_sums[:, None] * level))
        total = float(np.log(size) + np.log(scale / gaps).sum())
        return Structure([scale * matrix], log_determinant=lambda: total, constraints=np.ones((1, size)), pins=(0,))
