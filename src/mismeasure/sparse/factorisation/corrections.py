"""The rank-one corrections that impose constraints and take pins out again.

Each is a sparse vector b_i, with weight w_i = 0 for a constraint and w_i = 1 / d for a pin that was raised by d.
With S the covariance so far, u_i = S b_i and pivot_i = b_i'u_i - w_i, it replaces S by S - u_i u_i' / pivot_i.
That is conditioning by kriging for a constraint (pivot > 0) and Sherman-Morrison for a pin (pivot < 0).
The b_i are the rows of a CSR matrix (starts, nodes, coefficients), and the u_i the rows of `directions`.
"""

import math

import numpy as np

from mismeasure.sparse.compiled.compilation import inlined, kernel, subroutine
from mismeasure.sparse.compiled.dense import Pointer
from mismeasure.sparse.compiled.lanes import pointer, shift

_ROUNDING = float(np.finfo(float).eps)


@kernel
def raise_pins(
    values: np.ndarray, diagonal: np.ndarray, pins: np.ndarray, raised: np.ndarray, weights: np.ndarray
) -> None:
    """Copy the values with each pin's diagonal doubled, or lifted to the mean diagonal if it is not positive."""
    for k in range(len(values)):
        raised[k] = values[k]
    for p in range(len(pins)):
        amount = value = values[diagonal[pins[p]]]
        if value <= 0.0:
            total = 0.0
            for j in range(len(diagonal)):
                total += abs(values[diagonal[j]])
            amount = (total / len(diagonal) if total else 1.0) - 2.0 * value
        raised[diagonal[pins[p]]] += amount
        weights[len(weights) - len(pins) + p] = 1.0 / amount


@kernel
def build_corrections(
    starts: np.ndarray,
    nodes: np.ndarray,
    coefficients: np.ndarray,
    weights: np.ndarray,
    raised: np.ndarray,
    diagonal: np.ndarray,
    solved: np.ndarray,
    directions: np.ndarray,
    pivots: np.ndarray,
) -> float:
    """Fill in directions and pivots, given the solves for the b_i in the columns of `solved`.

    Returns what they add to the log-determinant, or NaN if the matrix is not positive definite on the subspace.
    """
    count, size = directions.shape
    total = 0.0
    for i in range(count):
        u = shift(pointer(directions), i * size)
        for j in range(size):
            u[j] = pointer(solved)[j * count + i]
        _correct(starts, nodes, coefficients, directions, pivots, i, u)
        pivots[i] = _inner(starts, nodes, coefficients, i, u) - weights[i]
        if weights[i] == 0.0:
            if not pivots[i] > 0.0:
                return math.nan
            total += math.log(pivots[i])
            continue
        # Rounding H by E moves the pivot by u'E u, so a smaller pivot cannot be told from a singular matrix.
        noise = weights[i]
        for j in range(size):
            noise += pointer(raised)[pointer(diagonal)[j]] * u[j] * u[j]
        if not -pivots[i] > 2.0 * _ROUNDING * noise:
            return math.nan
        total += math.log(-pivots[i] / weights[i])
    return total


@kernel
def correct_solutions(
    starts: np.ndarray,
    nodes: np.ndarray,
    coefficients: np.ndarray,
    directions: np.ndarray,
    pivots: np.ndarray,
    count: int,
    x: np.ndarray,
) -> None:
    """Apply the first `count` corrections to each of the vectors that lie one after another in x."""
    for start in range(0, len(x), directions.shape[1]):
        _correct(starts, nodes, coefficients, directions, pivots, count, shift(pointer(x), start))


@kernel
def correct_inverse(
    rows: np.ndarray, columns: np.ndarray, directions: np.ndarray, pivots: np.ndarray, selected: np.ndarray
) -> None:
    """Subtract u_i u_i' / pivot_i on the pattern."""
    for i in range(len(pivots)):
        u, scale = shift(pointer(directions), i * directions.shape[1]), 1.0 / pivots[i]
        for k in range(len(selected)):
            selected[k] -= u[rows[k]] * u[columns[k]] * scale
    for k in range(len(selected)):
        if rows[k] == columns[k] and selected[k] < 0.0:  # A node that the constraints fix has variance 0 +- rounding.
            selected[k] = 0.0


@subroutine
def _correct(
    starts: np.ndarray,
    nodes: np.ndarray,
    coefficients: np.ndarray,
    directions: np.ndarray,
    pivots: np.ndarray,
    count: int,
    x: Pointer,
) -> None:
    """x -= u_i b_i'x / pivot_i, for each i < count in turn."""
    size = directions.shape[1]
    for i in range(count):
        u = shift(pointer(directions), i * size)
        step = _inner(starts, nodes, coefficients, i, x) / pivots[i]
        if step != 0.0:
            for j in range(size):
                x[j] -= step * u[j]


@inlined
def _inner(starts: np.ndarray, nodes: np.ndarray, coefficients: np.ndarray, i: int, x: Pointer) -> float:
    total = 0.0
    for k in range(starts[i], starts[i + 1]):
        total += pointer(coefficients)[k] * x[pointer(nodes)[k]]
    return total
