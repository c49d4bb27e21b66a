"""The inverse Z on the structure of L, from the last supernode to the first (Takahashi, Fagan and Chen 1973).

Z L = L^-T is upper triangular, so for i >= j: Z[i, j] L[j, j] = [i == j] / L[j, j] - sum over t > j of Z[i, t] L[t, j].
Each supernode works in a front: the full symmetric block of Z on the rows of its panel.
"""

import numpy as np

from mismeasure.sparse.compiled.compilation import inlined, kernel
from mismeasure.sparse.compiled.dense import SHORT_PANEL, TILE, Pointer, clear, finish_column, subtract_product
from mismeasure.sparse.compiled.lanes import minus_product, pointer, shift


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
) -> None:
    """Compute Z in `inverse_panels`, laid out like L, and copy the pattern's entries to `selected`."""
    inverse, front = pointer(inverse_panels), pointer(work)
    for s in range(len(supernodes) - 2, -1, -1):
        node, following = supernodes[s], supernodes[s + 1]
        height, width = node.height, node.width
        clear(front, height * width)
        for u in range(node.outgoing, following.outgoing):
            update = updates[pointer(outgoing)[u]]
            target, where = supernodes[update.target], shift(pointer(relative), update.relative)
            corner = shift(front, update.start * (height + 1))
            rows, columns = height - update.start, update.stop - update.start
            _gather(corner, height, shift(inverse, target.panel), target.height, where, rows, columns)
        if height <= SHORT_PANEL:
            _invert_by_scalars(front, shift(pointer(panels), node.panel), height, height, width)
        else:
            _invert_by_tiles(front, shift(pointer(panels), node.panel), height, width)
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
def _invert_by_tiles(front: Pointer, panel: Pointer, height: int, width: int) -> None:
    """Fill the front's first `width` columns, TILE at a time: the rows below by vectors, their triangle by scalars."""
    below, bottom = height - width, shift(front, width)
    subtract_product(bottom, shift(bottom, width * height), height, shift(panel, width), 1, height, below, width, below)
    stop = width
    while stop:
        first = (stop - 1) // TILE * TILE
        count, rest, done = stop - first, height - stop, width - stop
        # These start in row `stop`: the tile's columns of Z, the later columns of Z, and the tile's columns of L.
        z, later = shift(front, first * height + stop), shift(front, stop * height + stop)
        factor = shift(panel, first * height + stop)
        if done:
            subtract_product(shift(z, done), shift(later, done), height, factor, 1, height, below, count, done)
            subtract_product(z, later, height, factor, 1, height, done, count, rest)
        for j in range(count - 1, -1, -1):
            column, weights = shift(z, j * height), shift(factor, j * height + j - count + 1)
            finish_column(column, shift(column, height), height, weights, 1, rest, count - 1 - j, 1.0 / weights[-1])
            for i in range(rest):
                later[i * height + j - count] = column[i]
        subtract_product(shift(z, -count), shift(later, -count), height, factor, 1, height, count, count, rest)
        _invert_by_scalars(shift(z, -count), shift(factor, -count), height, count, count)
        stop = first


@inlined
def _invert_by_scalars(z: Pointer, factor: Pointer, stride: int, rows: int, columns: int) -> None:
    """The recursion on a block of Z that already holds the terms from any rows below it."""
    for j in range(columns - 1, -1, -1):
        column, weights = shift(z, j * stride), shift(factor, j * stride)
        scale = 1.0 / weights[j]
        diagonal = column[j] + scale
        for i in range(rows - 1, j, -1):
            total, row = column[i], shift(z, i * stride)
            for t in range(rows - 1, j, -1):
                total = minus_product(total, row[t], weights[t])
            column[i] = row[j] = total * scale
            diagonal = minus_product(diagonal, total * scale, weights[i])
        column[j] = diagonal * scale
