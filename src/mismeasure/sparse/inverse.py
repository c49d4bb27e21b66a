"""The inverse Z on the structure of L, from the last supernode to the first (Takahashi, Fagan and Chen 1973).

Z L = L^-T is upper triangular, so for i >= j: Z[i, j] L[j, j] = [i == j] / L[j, j] - sum over t > j of Z[i, t] L[t, j].
Each supernode works in a front: the full symmetric block of Z on the rows of its panel.
"""

import numpy as np

from mismeasure.sparse.compilation import inlined, kernel
from mismeasure.sparse.dense import TILE, Pointer, clear, finish_column, subtract_product
from mismeasure.sparse.lanes import minus_product, pointer, shift


@kernel
def invert_supernodes(
    supernodes: np.ndarray,
    entries: np.ndarray,
    places: np.ndarray,
    updates: np.ndarray,
    outgoing: np.ndarray,
    relative: np.ndarray,
    panels: np.ndarray,
    inverse_panels: np.ndarray,
    work: np.ndarray,
    selected: np.ndarray,
    first: int,
    stop: int,
) -> None:
    """Compute Z for supernodes first:stop, whose ancestors must be done, and copy out the pattern's entries."""
    inverse, front = pointer(inverse_panels), pointer(work)
    for s in range(stop - 1, first - 1, -1):
        node, following = supernodes[s], supernodes[s + 1]
        height, width = node.height, node.width
        for u in range(node.outgoing, following.outgoing):
            update = updates[pointer(outgoing)[u]]
            target, where = supernodes[update.target], shift(pointer(relative), update.relative)
            corner = shift(front, update.start * (height + 1))
            rows, columns = height - update.start, update.stop - update.start
            _gather(corner, height, shift(inverse, target.panel), target.height, where, rows, columns)
        _invert_panel(front, shift(pointer(panels), node.panel), height, width)
        for k in range(node.entries, following.entries):
            pointer(selected)[pointer(entries)[k]] = front[pointer(places)[k]]
        if node.incoming < following.incoming:
            for k in range(height * width):
                inverse[node.panel + k] = front[k]


@inlined
def _gather(front: Pointer, stride: int, panel: Pointer, height: int, where: Pointer, rows: int, columns: int) -> None:
    """front[i, j] = front[j, i] = panel[where[i], where[j]] for j < columns and j <= i < rows."""
    for j in range(columns):
        column = shift(panel, where[j] * height)
        for i in range(j, rows):
            front[j * stride + i] = front[i * stride + j] = column[where[i]]


@inlined
def _invert_panel(front: Pointer, panel: Pointer, height: int, width: int) -> None:
    """Fill the first `width` columns of the front from its trailing block, TILE columns at a time."""
    below = height - width
    clear(front, height * width)
    subtract_product(
        shift(front, width),
        shift(front, width * height + width),
        height,
        shift(panel, width),
        1,
        height,
        below,
        width,
        below,
    )
    stop = width
    while stop:
        first = (stop - 1) // TILE * TILE
        count, rest = stop - first, height - stop
        z, later, factor = shift(front, first * height), shift(front, stop * height), shift(panel, first * height)
        if stop < width:
            subtract_product(
                shift(z, width), shift(later, width), height, shift(factor, stop), 1, height, below, count, width - stop
            )
            subtract_product(
                shift(z, stop), shift(later, stop), height, shift(factor, stop), 1, height, width - stop, count, rest
            )
        for j in range(stop - 1, first - 1, -1):
            column, weights = shift(front, j * height + stop), shift(panel, j * height + j)
            finish_column(
                column, shift(column, height), height, shift(weights, 1), 1, rest, stop - 1 - j, 1.0 / weights[0]
            )
            for i in range(rest):
                later[i * height + j] = column[i]
        subtract_product(
            shift(z, first), shift(later, first), height, shift(factor, stop), 1, height, count, count, rest
        )
        _invert_triangle(shift(z, first), shift(factor, first), height, count)
        stop = first


@inlined
def _invert_triangle(z: Pointer, factor: Pointer, stride: int, count: int) -> None:
    """Finish a diagonal block of Z that already holds the terms from the rows below it."""
    for j in range(count - 1, -1, -1):
        scale = 1.0 / factor[j * stride + j]
        for i in range(count - 1, j - 1, -1):
            total = z[j * stride + i] + (scale if i == j else 0.0)
            for t in range(j + 1, count):
                total = minus_product(total, z[t * stride + i], factor[j * stride + t])
            z[j * stride + i] = z[i * stride + j] = total * scale
