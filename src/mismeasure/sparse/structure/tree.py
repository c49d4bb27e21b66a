"""The elimination tree (Liu 1990) and its division into supernodes (Ashcraft and Grimes 1989)."""

import numpy as np

from mismeasure.sparse.compiled.compilation import inlined, kernel
from mismeasure.sparse.compiled.grouping import group, inverse_permutation
from mismeasure.sparse.pattern import Pattern

# A square block of this width stays in the first-level cache while the rows below it stream past.
WIDEST = 64


def permuted_entries(pattern: Pattern, order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The row and column of each entry in the lower triangle of the reordered matrix."""
    rank = inverse_permutation(order)
    rows, columns = rank[pattern.rows], rank[pattern.columns]
    return np.maximum(rows, columns), np.minimum(rows, columns)


def postordered_tree(pattern: Pattern, order: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """An order with the same fill in which subtrees are contiguous, and in it each column's parent and length.

    The parent is the first row of L below the diagonal (n for a root); the length counts the rows below the diagonal.
    """
    size = pattern.size
    rows, columns = permuted_entries(pattern, order)
    starts, members = group(rows, size)
    parent, below, rank = np.full(size, size), np.zeros(size, np.int64), np.full(size + 1, size)
    _grow_tree(starts, columns[members], parent, below, np.empty(size, np.int64))
    _postorder(parent, np.ones(size + 1, np.int64), np.full(size + 1, size), rank)
    visit = inverse_permutation(rank[:size])
    return order[visit], rank[parent[visit]], below[visit]


def supernode_bounds(parent: np.ndarray, below: np.ndarray) -> np.ndarray:
    """The first column of each supernode, followed by n."""
    bounds = np.zeros(len(parent) + 1, np.int64)
    return bounds[: _amalgamate(parent, below, np.zeros_like(bounds), bounds) + 1]


@kernel
def _grow_tree(
    starts: np.ndarray, columns: np.ndarray, parent: np.ndarray, below: np.ndarray, seen: np.ndarray
) -> None:
    """Row i of L is the union of the tree's paths from the entries in row i of the matrix up to i."""
    for i in range(len(parent)):
        seen[i] = i
        for k in range(starts[i], starts[i + 1]):
            j = columns[k]
            while seen[j] != i:
                seen[j] = i
                below[j] += 1
                if parent[j] > i:
                    parent[j] = i
                j = parent[j]


@kernel
def _postorder(parent: np.ndarray, weight: np.ndarray, free: np.ndarray, rank: np.ndarray) -> None:
    """Each subtree takes the last ranks still free below its parent, as many as it has nodes."""
    for j in range(len(parent)):
        weight[parent[j]] += weight[j]
    for j in range(len(parent) - 1, -1, -1):
        rank[j] = free[j] = free[parent[j]] - 1
        free[parent[j]] -= weight[j]


@kernel
def _amalgamate(parent: np.ndarray, below: np.ndarray, filled: np.ndarray, bounds: np.ndarray) -> int:
    """Find the runs of columns with one structure, and let each absorb the supernodes before it while that pays."""
    size, count, first = len(parent), 0, 0
    for j in range(size):
        filled[j + 1] = filled[j] + below[j] + 1
        if j + 1 < size and parent[j] == j + 1 and below[j] == below[j + 1] + 1 and j + 1 - first < WIDEST:
            continue
        # A column with all the rows of its parent has those of its siblings too, so it may absorb them as well.
        reach = parent[j] if parent[j] < size and below[j] == below[parent[j]] + 1 else j
        while count and (parent[first - 1] <= j or parent[first - 1] == reach):
            earlier = bounds[count - 1]
            if not _worth_merging(j + 1 - earlier, below[j], filled[j + 1] - filled[earlier]):
                break
            count, first = count - 1, earlier
        count += 1
        bounds[count] = first = j + 1
    return count


@inlined
def _worth_merging(width: int, below: int, filled: int) -> bool:
    """Whether a supernode of this shape stores few enough zeros beside its `filled` true entries."""
    zeros = width * (width + 1) // 2 + width * below - filled
    return width <= WIDEST and zeros <= 3 * below + filled // 8
