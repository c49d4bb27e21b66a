"""Left-looking supernodal Cholesky factorisation (Ng and Peyton 1993)."""

import math

import numpy as np

from mismeasure.sparse.compilation import inlined, kernel
from mismeasure.sparse.dense import TILE, Pointer, add_to, clear, finish_column, negated_tile, smaller, subtract_product
from mismeasure.sparse.lanes import LANES, minus_product, pointer, scratch, shift, store_first


@kernel
def factorise_supernodes(
    supernodes: np.ndarray,
    entries: np.ndarray,
    places: np.ndarray,
    updates: np.ndarray,
    relative: np.ndarray,
    values: np.ndarray,
    panels: np.ndarray,
    first: int,
    stop: int,
) -> bool:
    """Compute panels first:stop, whose descendants must be done. False if a pivot is not positive and finite."""
    factor, spill = pointer(panels), scratch()
    for s in range(first, stop):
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
            _update(panel, node.height, where, block, source.height, rows, columns, source.width, spill)
        if not _factorise_panel(panel, node.height, node.width):
            return False
    return True


@inlined
def _update(
    panel: Pointer,
    height: int,
    where: Pointer,
    a: Pointer,
    stride: int,
    rows: int,
    columns: int,
    depth: int,
    spill: Pointer,
) -> None:
    """panel[where[i], where[j]] -= (A A')[i, j] for j < columns and i >= j, and for some unused i < j."""
    i = 0
    while i < rows:
        count, here = smaller(LANES, rows - i), shift(where, i)
        contiguous = here[count - 1] - here[0] == count - 1
        j, stop = 0, smaller(columns, i + count)
        while j < stop:
            c0, c1, c2, c3 = negated_tile(shift(a, i), stride, shift(a, j), stride, 1, depth, stop - j)
            if contiguous:
                add_to(panel, where[j] * height + here[0], count, c0)
                if stop - j > 1:
                    add_to(panel, where[j + 1] * height + here[0], count, c1)
                if stop - j > 2:
                    add_to(panel, where[j + 2] * height + here[0], count, c2)
                if stop - j > 3:
                    add_to(panel, where[j + 3] * height + here[0], count, c3)
            else:
                store_first(spill, 0, LANES, c0)
                store_first(spill, LANES, LANES, c1)
                store_first(spill, 2 * LANES, LANES, c2)
                store_first(spill, 3 * LANES, LANES, c3)
                t0 = shift(panel, where[j] * height)
                if stop - j > 3:
                    t1 = shift(panel, where[j + 1] * height)
                    t2 = shift(panel, where[j + 2] * height)
                    t3 = shift(panel, where[j + 3] * height)
                    for lane in range(count):
                        at = here[lane]
                        t0[at] += spill[lane]
                        t1[at] += spill[LANES + lane]
                        t2[at] += spill[2 * LANES + lane]
                        t3[at] += spill[3 * LANES + lane]
                else:
                    for t in range(stop - j):
                        t0 = shift(panel, where[j + t] * height)
                        for lane in range(count):
                            t0[here[lane]] += spill[t * LANES + lane]
            j += TILE
        i += LANES


@inlined
def _factorise_panel(panel: Pointer, height: int, width: int) -> bool:
    """Dense Cholesky of a panel, TILE columns at a time: their triangle by scalars and the rows below by vectors."""
    first = 0
    while first < width:
        block, count, rows = shift(panel, first * height + first), smaller(TILE, width - first), height - first
        if first:
            done = shift(panel, first)
            subtract_product(block, done, height, done, height, 1, rows, count, first)
        scalar_rows = rows if rows <= 8 else count
        for j in range(count):
            column = shift(block, j * height)
            pivot = column[j]
            for t in range(j):
                pivot = minus_product(pivot, block[t * height + j], block[t * height + j])
            if not 0.0 < pivot < math.inf:
                return False
            column[j] = root = math.sqrt(pivot)
            scale = 1.0 / root
            for i in range(j + 1, scalar_rows):
                total = column[i]
                for t in range(j):
                    total = minus_product(total, block[t * height + i], block[t * height + j])
                column[i] = total * scale
            finish_column(
                shift(column, scalar_rows),
                shift(block, scalar_rows),
                height,
                shift(block, j),
                height,
                rows - scalar_rows,
                j,
                scale,
            )
        first += TILE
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
