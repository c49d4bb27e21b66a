"""Cutting a long axis into batches whose arrays stay in cache."""

from collections.abc import Iterator

import numpy as np

from mismeasure.arrays import Array

ENTRIES = 60_000  # in one array of the unit integrals


def batches(count: int, width: float, entries: int = ENTRIES) -> Iterator[slice]:
    """Slices of `range(count)`, each of about `entries` entries when one item has `width`."""
    step = max(int(entries / max(width, 1)), 1)
    return (slice(first, min(first + step, count)) for first in range(0, count, step))


def as_run(rows: Array) -> Array | slice:
    """A slice in place of consecutive positions, since it indexes without a copy."""
    return slice(rows[0], rows[-1] + 1) if (np.diff(rows) == 1).all() else rows
