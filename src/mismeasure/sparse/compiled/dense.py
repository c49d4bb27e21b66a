"""Dense arithmetic on column-major blocks, each given by a pointer and the stride between its columns."""

from typing import Any

from mismeasure.sparse.compiled.compilation import inlined, subroutine
from mismeasure.sparse.compiled.lanes import (
    LANES,
    load,
    load_first,
    minus_product,
    plus,
    shift,
    store_first,
    times,
    zeros,
)

Pointer = Any
Vector = Any

TILE = 4  # Columns of a product that are held in registers.
SHORT_PANEL = 8  # Up to this height, vectors cost more than they save.
_DEPTH = 64  # Terms of a product taken at a time, so that their factors stay in cache.


@inlined
def smaller(a: int, b: int) -> int:
    """min(a, b), which numba is much slower to compile."""
    return a if a < b else b


@inlined
def negated_tile(
    a: Pointer, a_stride: int, b: Pointer, b_down: int, b_across: int, depth: int, columns: int
) -> tuple[Vector, Vector, Vector, Vector]:
    """The TILE columns of -A B for LANES rows of A, where B[t, j] = b[t * b_down + j * b_across].

    Where B has fewer columns than that, its first one stands in for the rest.
    """
    b1 = shift(b, b_across * (columns > 1))
    b2 = shift(b, 2 * b_across * (columns > 2))
    b3 = shift(b, 3 * b_across * (columns > 3))
    c0 = c1 = c2 = c3 = zeros()
    for t in range(depth):
        column, at = load(a, t * a_stride), t * b_down
        c0 = minus_product(c0, column, b[at])
        c1 = minus_product(c1, column, b1[at])
        c2 = minus_product(c2, column, b2[at])
        c3 = minus_product(c3, column, b3[at])
    return c0, c1, c2, c3


@inlined
def store_tile(c: Pointer, tile: tuple[Vector, Vector, Vector, Vector]) -> None:
    """Write the tile's columns one after another."""
    store_first(c, 0, LANES, tile[0])
    store_first(c, LANES, LANES, tile[1])
    store_first(c, 2 * LANES, LANES, tile[2])
    store_first(c, 3 * LANES, LANES, tile[3])


@inlined
def add_to(c: Pointer, at: int, count: int, vector: Vector) -> None:
    """Add the first `count` lanes to c[at:]."""
    store_first(c, at, count, plus(load_first(c, at, count), vector))


@subroutine
def subtract_product(
    c: Pointer, a: Pointer, stride: int, b: Pointer, b_down: int, b_across: int, rows: int, columns: int, depth: int
) -> None:
    """C -= A B, where C and A share a stride and B[t, j] = b[t * b_down + j * b_across]."""
    t = 0
    while t < depth:
        i, span = 0, smaller(_DEPTH, depth - t)
        while i < rows:
            j = 0
            while j < columns:
                corner, left = shift(b, t * b_down + j * b_across), columns - j
                c0, c1, c2, c3 = negated_tile(shift(a, i + t * stride), stride, corner, b_down, b_across, span, left)
                at = i + j * stride
                add_to(c, at, rows - i, c0)
                if left > 1:
                    add_to(c, at + stride, rows - i, c1)
                if left > 2:
                    add_to(c, at + 2 * stride, rows - i, c2)
                if left > 3:
                    add_to(c, at + 3 * stride, rows - i, c3)
                j += TILE
            i += LANES
        t += _DEPTH


@inlined
def finish_column(
    c: Pointer, a: Pointer, stride: int, b: Pointer, b_down: int, rows: int, depth: int, scale: float
) -> None:
    """c = (c - A b) * scale, where b[t] lies at t * b_down."""
    i = 0
    while i < rows:
        column = load(c, i)
        for t in range(depth):
            column = minus_product(column, load(a, i + t * stride), b[t * b_down])
        store_first(c, i, rows - i, times(column, scale))
        i += LANES


@inlined
def clear(c: Pointer, count: int) -> None:
    """c[:count] = 0."""
    i = 0
    while i < count:
        store_first(c, i, smaller(count - i, LANES), zeros())
        i += LANES
