"""Solves with L and L'."""

import numpy as np

from mismeasure.sparse.compiled.compilation import kernel, subroutine
from mismeasure.sparse.compiled.dense import Pointer
from mismeasure.sparse.compiled.lanes import (
    LANES,
    as_vectors,
    load_first,
    minus_product,
    pointer,
    shift,
    store_first,
    times,
)

# From this many right-hand sides on, a vector of them costs less than one at a time.
_FEWEST_FOR_VECTORS = 3


def workspace(size: int, count: int) -> np.ndarray:
    """What `substitute` needs for this many right-hand sides."""
    return np.empty(size if count < _FEWEST_FOR_VECTORS else (size + 1) * LANES)


@kernel
def substitute(
    supernodes: np.ndarray,
    rows: np.ndarray,
    order: np.ndarray,
    panels: np.ndarray,
    b: np.ndarray,
    count: int,
    both: bool,
    work: np.ndarray,
    x: np.ndarray,
) -> None:
    """x = P' L^-T L^-1 P b if `both`, else P' L^-T b. The flat arrays b and x hold `count` numbers for each node."""
    size, nodes = len(order), pointer(order)
    if count < _FEWEST_FOR_VECTORS:
        numbers = pointer(work)
        for c in range(count):
            for i in range(size):
                numbers[i] = pointer(b)[(nodes[i] if both else i) * count + c]
            _sweep(supernodes, pointer(rows), pointer(panels), both, numbers)
            for i in range(size):
                pointer(x)[nodes[i] * count + c] = numbers[i]
        return
    vectors = as_vectors(pointer(work))
    for c in range(0, count, LANES):
        for i in range(size):
            vectors[i] = load_first(pointer(b), (nodes[i] if both else i) * count + c, count - c)
        _sweep(supernodes, pointer(rows), pointer(panels), both, vectors)
        for i in range(size):
            store_first(pointer(x), nodes[i] * count + c, count - c, vectors[i])


@subroutine
def _sweep(supernodes: np.ndarray, rows: Pointer, panels: Pointer, both: bool, x: Pointer) -> None:
    """x = L^-1 x if `both`, and then x = L^-T x. The items of x are numbers or vectors."""
    count = len(supernodes) - 1
    for s in range(count if both else 0):
        node = supernodes[s]
        where, height = shift(rows, node.rows), node.height
        for j in range(node.width):
            column = shift(panels, node.panel + j * height)
            x[where[j]] = known = times(x[where[j]], 1.0 / column[j])
            for i in range(j + 1, height):
                x[where[i]] = minus_product(x[where[i]], known, column[i])
    for s in range(count - 1, -1, -1):
        node = supernodes[s]
        where, height = shift(rows, node.rows), node.height
        for j in range(node.width - 1, -1, -1):
            column = shift(panels, node.panel + j * height)
            total = x[where[j]]
            for i in range(height - 1, j, -1):
                total = minus_product(total, x[where[i]], column[i])
            x[where[j]] = times(total, 1.0 / column[j])
