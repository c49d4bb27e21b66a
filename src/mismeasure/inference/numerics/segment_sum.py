"""Sums of rows into the units or sites that they belong to."""

import numpy as np

from mismeasure.arrays import Array, Numeric


class SegmentSum:
    """`gather` reads `source[..., index]`, and `add` is its transpose."""

    def __init__(self, index: Array) -> None:
        self.index = index
        self._order = None if (index[1:] >= index[:-1]).all() else np.argsort(index, kind="stable")
        ordered = index if self._order is None else index[self._order]
        self._starts = np.flatnonzero(np.diff(ordered, prepend=ordered[:1] - 1))
        targets = ordered[self._starts]
        is_run = len(targets) > 0 and targets[-1] - targets[0] == len(targets) - 1
        self._targets = slice(targets[0], targets[-1] + 1) if is_run else targets
        self._is_view = is_run and self._order is None and len(targets) == len(index)

    def gather(self, source: Array) -> Array:
        return source[..., self._targets] if self._is_view else source.take(self.index, axis=-1)

    def add(self, given: Numeric, into: Array) -> None:
        values = np.asarray(given)
        if values.shape[-1:] != self.index.shape:
            values = np.broadcast_to(values, (*into.shape[:-1], len(self.index)))
        if self._order is not None:
            values = values.take(self._order, axis=-1)
        into[..., self._targets] += (
            values if len(self._starts) == len(self.index) else np.add.reduceat(values, self._starts, axis=-1)
        )
