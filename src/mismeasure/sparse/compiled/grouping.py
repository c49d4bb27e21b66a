"""Counting sort, which builds every compressed index in this package."""

import numpy as np

from mismeasure.sparse.compiled.compilation import kernel


def offsets(lengths: np.ndarray) -> np.ndarray:
    """Where consecutive blocks of these lengths start, followed by their total."""
    starts = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=starts[1:])
    return starts


def group(keys: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Starts and members, such that members[starts[g] : starts[g + 1]] are the ascending k with keys[k] == g."""
    starts, members = offsets(np.bincount(keys, minlength=count)), np.empty(len(keys), np.int64)
    _distribute(keys, starts.copy(), members)
    return starts, members


def inverse_permutation(order: np.ndarray) -> np.ndarray:
    """The rank of each item, given the item of each rank."""
    rank = np.empty_like(order)
    rank[order] = np.arange(len(order))
    return rank


@kernel
def _distribute(keys: np.ndarray, cursor: np.ndarray, members: np.ndarray) -> None:
    for k in range(len(keys)):
        members[cursor[keys[k]]] = k
        cursor[keys[k]] += 1
