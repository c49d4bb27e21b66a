"""The second-order random walk."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse

from mismeasure.arrays import Array
from mismeasure.model.components.intrinsic import projected_variances
from mismeasure.model.components.walk import RandomWalk


@dataclass(frozen=True, eq=False)
class RW2(RandomWalk):
    """A smooth curve: the change of slope at a level has a variance proportional to the mean of the gaps beside it.

    Unless the walk is cyclic, its linear trend has a flat prior.
    """

    # The condition number grows as resolution^4. Much beyond this, a nearly straight curve is lost to rounding.
    resolution: int = field(default=1_000, kw_only=True)

    order = 2

    def innovations(self, gaps: Array) -> Any:
        slopes = (sparse.diags_array(1 / gaps) @ self.differences(gaps)).tocsr()
        before = np.arange(len(gaps) - (not self.cyclic))
        after = (before + 1) % len(gaps)
        return sparse.diags_array(np.sqrt(2 / (gaps[before] + gaps[after]))) @ (slopes[after] - slopes[before])

    def moments(self, gaps: Array) -> tuple[Array, float]:
        """With the first two values held at zero, u_i = sum over k < i of (t_i - t_k) sqrt(m_k) z_k.

        Here m_k is the mean gap beside t_k, and zero at both ends.
        """
        t = np.append(0, gaps.cumsum())[:, None]
        t -= t.mean()
        m = np.pad((gaps[:-1] + gaps[1:]) / 2, 1)[:, None]
        norms = np.array([len(t), (t**2).sum()])
        basis = np.hstack([np.ones_like(t), t]) / np.sqrt(norms)
        kicks = m * ((t * basis)[::-1].cumsum(0)[::-1] - t * basis[::-1].cumsum(0)[::-1])
        product = t * kicks.cumsum(0) - (t * kicks).cumsum(0)
        pinned = t**2 * m.cumsum(0) - 2 * t * (m * t).cumsum(0) + (m * t**2).cumsum(0)
        log_determinant = np.log(norms).sum() - 2 * np.log(gaps).sum() - np.log(m[1:-1]).sum()
        return projected_variances(pinned[:, 0], basis, product), float(log_determinant)
