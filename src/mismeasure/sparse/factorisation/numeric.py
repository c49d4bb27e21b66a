"""Left-looking supernodal Cholesky factorisation (Ng and Peyton 1993)."""

import math

import numpy as np

from mismeasure.sparse.compiled.compilation import inlined, kernel
from mismeasure.sparse.compiled.dense import (
    SHORT_PANEL,
    TILE,
    Pointer,
    add_to,
    clear,
    finish_column,
    negated_tile,
    smaller,
    store_tile,
    subtract_product,
)
from mismeasure.sparse.compiled.lanes import LANES, load, minus_product, pointer, scratch, shift

# For an update of up to this many rows, vectors cost more than they save.
_FEW_ROWS = 2


@kernel
def factorise_supernodes(
    supernodes: np.ndarray,
    entries: np.ndarray,
    places: np.ndarray,
    updates: np.ndarray,
    relative: np.ndarray,
    values: np.ndarray,
    panels: np.ndarray,
) -> bool:
    """Fill each panel with its entries, subtract its updates and factorise it.

    False if a pivot is not positive and finite.
    """
    factor = pointer(panels)
    for s in range(len(supernodes) - 1):
        node, following = supernodes[s], supernodes[s + 1]
        panel = shift(factor, node.panel)
        clear(panel, node.height * node.width)
        for k in range(node.entries, following.entries):
            panel[pointer(places)[k]] = pointer(values)[pointer(entries)[k]]
        for u in range(node.incoming, following.incoming):
            update = updates[u]
            source = supernodes[update.source]
            block, where = shift(factor, source.panel + update.start), shift(pointer(relative), update.relative)
            rows, columns = source.height - update.start, update.stop - update.start
            if rows <= _FEW_ROWS:
                _update_by_scalars(panel, node.height, where, block, source.height, rows, columns, source.width)
            else:
                _update_by_tiles(panel, node.height, where, block, source.height, rows, columns, source.width)
        if node.height <= SHORT_PANEL:
            positive = _factorise_by_scalars(panel, node.height, node.height, node.width)
        else:
            positive = _factorise_by_tiles(panel, node.height, node.width)
        if not positive:
            return False
    return True


@inlined
def _update_by_scalars(
    panel: Pointer, height: int, where: Pointer, a: Pointer, stride: int, rows: int, columns: int, depth: int
) -> None:
    """panel[where[i], where[j]] -= (A A')[i, j] for j < columns and j <= i < rows."""
    for j in range(columns):
        column = shift(panel, where[j] * height)
        for i in range(j, rows):
            total = column[where[i]]
            for t in range(depth):
                total = minus_product(total, a[t * stride + i], a[t * stride + j])
            column[where[i]] = total


@inlined
def _update_by_tiles(
    panel: Pointer, height: int, where: Pointer, a: Pointer, stride: int, rows: int, columns: int, depth: int
) -> None:
    """The same update. It also writes above the panel's diagonal, where nothing is kept."""
    i, spill = 0, scratch()
    while i < rows:
        count, here = smaller(LANES, rows - i), shift(where, i)
        contiguous = here[count - 1] - here[0] == count - 1
        j, stop = 0, smaller(columns, i + count)
        while j < stop:
            tile = negated_tile(shift(a, i), stride, shift(a, j), stride, 1, depth, stop - j)
            store_tile(spill, tile)
            for t in range(smaller(TILE, stop - j)):
                column = shift(panel, where[j + t] * height)
                if contiguous:
                    add_to(column, here[0], count, load(spill, t * LANES))
                else:
                    for lane in range(count):
                        column[here[lane]] += spill[t * LANES + lane]
            j += TILE
        i += LANES


@inlined
def _factorise_by_tiles(panel: Pointer, height: int, width: int) -> bool:
    """Dense Cholesky of a panel, TILE columns at a time: their triangle by scalars and the rows below by vectors."""
    first = 0
    while first < width:
        done, count, rows = shift(panel, first), smaller(TILE, width - first), height - first
        block = shift(done, first * height)
        if first:
            subtract_product(block, done, height, done, height, 1, rows, count, first)
        if not _factorise_by_scalars(block, height, count, count):
            return False
        below = shift(block, count)
        for j in range(count):
            scale = 1.0 / block[j * height + j]
            finish_column(shift(below, j * height), below, height, shift(block, j), height, rows - count, j, scale)
        first += TILE
    return True


@inlined
def _factorise_by_scalars(block: Pointer, stride: int, rows: int, columns: int) -> bool:
    """Dense Cholesky in the outer-product form, in which the next pivot need not wait for a square root."""
    for j in range(columns):
        column = shift(block, j * stride)
        if not 0.0 < column[j] < math.inf:
            return False
        reciprocal, root = 1.0 / column[j], math.sqrt(column[j])
        for t in range(j + 1, columns):
            if column[t] != 0.0:
                later, multiplier = shift(block, t * stride), column[t] * reciprocal
                for i in range(t, rows):
                    later[i] = minus_product(later[i], column[i], multiplier)
        column[j] = root
        for i in range(j + 1, rows):
            column[i] *= root * reciprocal
    return True


@kernel
def log_determinant(supernodes: np.ndarray, panels: np.ndarray) -> float:
    """2 sum log L[j, j], taking a logarithm only when the running product nears the limits of a double."""
    total, product = 0.0, 1.0
    for s in range(len(supernodes) - 1):
        node = supernodes[s]
        for j in range(node.width):
            product *= panels[node.panel + j * (node.height + 1)]
            if not 1e-100 < product < 1e100:
                total, product = total + math.log(product), 1.0
    return 2.0 * (total + math.log(product))
