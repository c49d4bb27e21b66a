"""The first-order random walk."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from mismeasure.arrays import Array
from mismeasure.model.components.intrinsic import projected_variances
from mismeasure.model.components.walk import RandomWalk


@dataclass(frozen=True, eq=False)
class RW1(RandomWalk):
    """Brownian motion: the rise between neighbouring levels has a variance proportional to the gap between them."""

    order = 1

    def innovations(self, gaps: Array) -> Any:
        return sparse.diags_array(gaps**-0.5) @ self.differences(gaps)

    def moments(self, gaps: Array) -> tuple[Array, float]:
        """With u held at zero at t = 0, the covariance is min(t_i, t_j)."""
        size = len(gaps) + 1
        times, row_sums = (np.append(0, np.cumsum(gaps * weight)) for weight in (1, np.arange(size - 1, 0, -1)))
        basis = np.full((size, 1), size**-0.5)
        variances = projected_variances(times, basis, row_sums[:, None] * basis)
        return variances, float(np.log(size) - np.log(gaps).sum())
