"""Algebra on many small symmetric matrices at once, each held as nested lists of arrays that broadcast.

An entry that all rows share stays small, so the work on it is done once.
"""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from mismeasure.arrays import Numeric

Matrix: TypeAlias = list[list[Numeric]]


def invert(matrix: Matrix) -> tuple[Matrix, Numeric]:
    """The inverse and the log determinant, by bordering. Only the lower triangle is read."""
    inverse: Matrix = []
    log_determinant: Numeric = 0.0
    for k, row in enumerate(matrix):
        solved = [dot(inverse[i], row) for i in range(k)]
        pivot = row[k] - dot(solved, row) if k else row[k]
        edge = [-value / pivot for value in solved]
        for i in range(k):
            for j in range(i + 1):
                inverse[i][j] = inverse[j][i] = inverse[i][j] - solved[i] * edge[j]
            inverse[i].append(edge[i])
        inverse.append([*edge, 1 / pivot])
        log_determinant = log_determinant + np.log(pivot) if k else np.log(pivot)
    return inverse, log_determinant


def cholesky(matrix: Matrix) -> Matrix:
    """The rows of the lower factor. A direction with no variance, or rounding's negative one, gets a zero column."""
    factor: Matrix = []
    for row in matrix:
        new: list[Numeric] = []
        for j, earlier in enumerate(factor):
            new.append((row[j] - dot(new, earlier)) / np.where(earlier[j] > 0, earlier[j], np.inf))
        factor.append([*new, np.sqrt(np.maximum(row[len(new)] - dot(new, new), 0.0))])
    return factor


def inverse_root(matrix: Matrix, least: Sequence[Numeric]) -> Matrix:
    """The rows of the lower triangular K for which K'K is the inverse. Only the lower triangle is read.

    A pivot that is negative counts by its size, and none is below `least`, so any matrix gets a positive inverse.
    """
    root: Matrix = []
    for k, row in enumerate(matrix):
        solved = [dot(earlier, row) for earlier in root]
        scale = 1 / np.sqrt(np.maximum(np.abs(row[k] - dot(solved, solved)), least[k]))
        root.append([*(-scale * dot(solved[j:], [earlier[j] for earlier in root[j:]]) for j in range(k)), scale])
    return root


def dot(left: Sequence[Numeric], right: Sequence[Numeric]) -> Numeric:
    """The sum of products, as far as the shorter list goes."""
    return total([times(a, b) for a, b in zip(left, right)])


def times(left: Numeric, right: Numeric) -> Numeric:
    """The product, with no pass over an array where one side is the float 0 or 1."""
    if type(left) is float and left in (0.0, 1.0):
        return right if left else 0.0
    if type(right) is float and right in (0.0, 1.0):
        return left if right else 0.0
    return left * right


def total(parts: list[Numeric]) -> Numeric:
    """The sum, with no pass over an array for the float 0."""
    result: Numeric = 0.0
    for part in parts:
        if type(result) is float and result == 0.0:
            result = part
        elif type(part) is not float or part != 0.0:
            result = result + part
    return result
