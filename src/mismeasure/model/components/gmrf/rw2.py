"""The second-order random walk."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse

from mismeasure.arrays import Array
from mismeasure.model.components.gmrf.intrinsic import geometric_mean, projected_variances
from mismeasure.model.components.gmrf.structure import Structure
from mismeasure.model.components.gmrf.walk import RandomWalk

CELLS = 300  # about the root of the default resolution, which balances the two condition numbers of `_smooth_basis`


@dataclass(frozen=True, eq=False)
class RW2(RandomWalk):
    """A smooth curve: the change of slope at a level has a variance proportional to the mean of the gaps beside it.

    Unless the walk is cyclic, its linear trend has a flat prior.
    """

    resolution: int = field(default=100_000, kw_only=True)

    order = 2

    def along(self, gaps: Array) -> Structure:
        """The trend has a node of its own, the last. Left among the others, its rounding would swamp a slight bend."""
        gaps = gaps / gaps.sum()
        size, flat = len(gaps) + (not self.cyclic), int(not self.cyclic)
        t = np.minimum(np.append(0, gaps.cumsum())[:size], 1)
        shares = (gaps + np.roll(gaps, 1)) / 2 if self.cyclic else np.pad((gaps[:-1] + gaps[1:]) / 2, 1)
        null = np.column_stack([np.ones(size), t - t.mean()][: 1 + flat])
        null /= np.linalg.norm(null, axis=0)
        is_fine = 2 * CELLS * gaps.min() < 1
        curves = (_smooth_basis(t, self.cyclic) if is_fine else sparse.eye_array(size, format="csc"))[:, : size - flat]
        slopes = (sparse.diags_array(1 / gaps) @ self.differences(gaps) @ curves).tocsr()
        inner = np.arange(flat, len(gaps))
        root = sparse.diags_array(shares[inner] ** -0.5) @ (slopes[inner] - slopes[inner - 1])
        matrix = geometric_mean(_variances(t, shares, null, self.cyclic)) * (root.T @ root).tocsr()
        matrix.resize(size, size)
        return Structure(
            [matrix],
            constraints=np.pad(curves.sum(0), (0, flat))[None],
            pins=(0, size - 1)[: 1 + flat],
            flat=flat,
            basis=sparse.hstack([curves, null[:, 1:]], format="csr") if is_fine or flat else None,
        )


def _smooth_basis(t: Array, cyclic: bool) -> Any:
    """The identity, but with a cubic B-spline for the column of one node in each of `CELLS` equal cells.

    In its own values, a walk of n steps has a precision whose condition number is near n^4, and smooth curves are lost
    to rounding. In this basis the splines have one near CELLS^4, and what they leave has one near (n / CELLS)^4.
    """
    from scipy.interpolate import BSpline

    chosen = np.unique((t * CELLS).astype(int).clip(max=CELLS - 1), return_index=True)[1]
    if cyclic:
        degree, knots = 3, np.add.outer(np.arange(-3, 5), t[chosen]).ravel()[3 * len(chosen) - 3 : 4 * len(chosen) + 4]
    else:
        chosen[-1], degree = len(t) - 1, min(3, len(chosen) - 1)
        knots = np.pad(np.r_[0, t[chosen[2:-2]], t[-1]], degree, mode="edge")
    splines, others = BSpline.design_matrix(t, knots, degree).tocoo(), np.delete(np.arange(len(t)), chosen)
    rows, columns = np.r_[splines.row, others], np.r_[chosen[splines.col % len(chosen)], others]
    return sparse.csc_array((np.r_[splines.data, np.ones(len(others))], (rows, columns)), (len(t), len(t)))


def _variances(t: Array, shares: Array, null: Array, cyclic: bool) -> Array:
    """The diagonal of the precision's pseudo-inverse, for nodes in [0, 1].

    Held at zero at both ends, the walk is G e, where G = min(s, t) - s t and the changes of slope e have the variances
    `shares`. In a cycle they also sum to zero.
    """
    t, shares = t[:, None], shares[:, None]

    def bridge(values: Array, power: int = 1) -> Array:
        before, after = t**power * values, (1 - t) ** power * values
        return (1 - t) ** power * before.cumsum(0) + t**power * (after[::-1].cumsum(0)[::-1] - after)

    closing = cyclic * bridge(shares)
    product = bridge(shares * bridge(null)) - closing @ (closing.T @ null)
    return projected_variances((bridge(shares, 2) - closing**2)[:, 0], null, product)
