"""What random walks share."""

from abc import abstractmethod
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from mismeasure.arrays import Array
from mismeasure.exceptions import ModelError
from mismeasure.model.components.gmrf.positions import are_whole, positions_of
from mismeasure.model.components.gmrf.structure import Structure
from mismeasure.model.components.gmrf.structured import StructuredComponent


@dataclass(frozen=True, eq=False)
class RandomWalk(StructuredComponent):
    """A walk along the levels that sums to zero, scaled to a geometric-mean marginal variance of one.

    A `cyclic` walk returns to its first level after `period`; by default that is one step past the last level.
    If two levels are closer than the range over `resolution`, all are rounded to a grid of that many steps.
    """

    index: Any = None
    _: KW_ONLY
    cyclic: bool = False
    period: float | None = None
    resolution: int = 1_000_000

    order: ClassVar[int]

    def __post_init__(self) -> None:
        if not isinstance(self.cyclic, bool | np.bool_):
            raise ModelError(f"`cyclic` is true or false, not {self.cyclic!r}.")
        if self.period is not None and not (self.cyclic and isinstance(self.period, Real) and 0 < self.period < np.inf):
            raise ModelError(f"`period` must be a positive number, on a walk with cyclic=True; it is {self.period!r}.")
        if not isinstance(self.resolution, Integral) or self.resolution < 10:
            raise ModelError(f"`resolution` must be a whole number, 10 or more, not {self.resolution!r}.")

    @abstractmethod
    def along(self, gaps: Array) -> Structure:
        """The walk on nodes with these gaps between them. A cyclic walk has as many gaps as nodes."""

    def differences(self, gaps: Array) -> Any:
        """The matrix that gives the rise of u over each gap."""
        count, size = len(gaps), len(gaps) + (not self.cyclic)
        ends = (np.arange(count)[:, None] + [0, 1]) % size
        return sparse.csr_array((np.tile([-1.0, 1.0], count), ends.ravel(), 2 * np.arange(count + 1)), (count, size))

    def structure(self, levels: Array) -> Structure:
        gaps, nodes = self._gaps(positions_of(levels, self.levels is not None))
        return replace(self.along(gaps), nodes=nodes)

    def _gaps(self, positions: Array) -> tuple[Array, Array]:
        """The gaps between nodes, with a mean of one, and each level's node."""
        if len(positions) <= self.order:
            raise ModelError(f"it needs at least {self.order + 1} levels, and has {len(positions)}.")
        positions = positions - positions.min()
        span = self._period(np.sort(positions)) if self.cyclic else positions.max()
        steps = positions / span * self.resolution
        if np.diff(np.sort(steps), append=self.resolution if self.cyclic else np.inf).min() < 1 - 1e-6:
            steps = np.rint(steps) % self.resolution if self.cyclic else np.rint(steps)
        knots, nodes = np.unique(steps, return_inverse=True)
        if len(knots) <= self.order:
            raise ModelError("its levels lie in clumps too tight to tell apart. Check for a stray value.")
        gaps = np.diff(np.append(knots, self.resolution) if self.cyclic else knots)
        return gaps / gaps.mean(), nodes

    def _period(self, positions: Array) -> float:
        if self.period is not None:
            if positions[-1] > self.period:
                raise ModelError(f"its levels span {positions[-1]:g}, which is more than the period, {self.period:g}.")
            return self.period
        gaps = np.diff(positions)
        if not are_whole(gaps / gaps.min()):
            raise ModelError("its levels are unevenly spaced, so the length of the cycle is unclear. Give `period`.")
        return float(positions[-1] + gaps.min())
