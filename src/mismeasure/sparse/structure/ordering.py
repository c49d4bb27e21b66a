"""Fill-reducing ordering: leaves first, dense rows last, and the core between them by whichever method suits it."""

import numpy as np

from mismeasure.sparse.compiled.compilation import kernel
from mismeasure.sparse.compiled.grouping import group, inverse_permutation
from mismeasure.sparse.compiled.lanes import count_bits, pointer, shift
from mismeasure.sparse.pattern import Pattern

# Minimum degree on bit sets costs n^2, but up to here it is quicker than nested dissection and fills no more.
_LARGEST_FOR_MINIMUM_DEGREE = 2000


def fill_reducing_order(pattern: Pattern) -> np.ndarray:
    """The nodes in the order in which to eliminate them."""
    size, is_edge = pattern.size, pattern.rows != pattern.columns
    rows, columns = pattern.rows[is_edge], pattern.columns[is_edge]
    dense = _degrees(size, rows, columns) > 10 * np.sqrt(size)
    rows, columns = _edges_within(~dense, rows, columns)
    core = _degrees(size, rows, columns) > 1
    rows, columns = _edges_within(core, rows, columns)
    label, nodes = np.cumsum(core) - 1, np.flatnonzero(core)
    core_order = _order_core(len(nodes), label[rows], label[columns])
    return np.concatenate([np.flatnonzero(~core & ~dense), nodes[core_order], np.flatnonzero(dense)])


def _degrees(size: int, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    return np.bincount(rows, minlength=size) + np.bincount(columns, minlength=size)


def _edges_within(chosen: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    kept = chosen[rows] & chosen[columns]
    return rows[kept], columns[kept]


def _order_core(size: int, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    # Fill stays between a row's first entry and the diagonal, so a band, even a cyclic one, is best left alone.
    reach = np.zeros(size, np.int64)
    np.maximum.at(reach, rows, rows - columns)
    if reach.sum() <= 2 * len(rows):
        return np.arange(size)
    starts, members = group(np.concatenate([rows, columns]), size)
    neighbours = np.concatenate([columns, rows])[members]
    if size <= _LARGEST_FOR_MINIMUM_DEGREE:
        order, graph = np.empty(size, np.int64), np.zeros((size, -(-size // 64)), np.int64)
        _minimum_degree(starts, neighbours, graph, np.empty(size, np.int32), order)
        return order
    try:
        import pymetis
    except ImportError:  # It has no wheels for Windows or Arm Linux, so it is not installed there.
        return _multiple_minimum_degree(starts, neighbours)
    return np.asarray(pymetis.nested_dissection(pymetis.CSRAdjacency(starts, neighbours))[0], np.int64)


def _multiple_minimum_degree(starts: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    """SuperLU's ordering. SciPy gives it only with a factor, so we ask for an incomplete one that drops everything."""
    from scipy import sparse
    from scipy.sparse.linalg import spilu

    size = len(starts) - 1
    edges = sparse.csc_array(
        (np.ones(len(neighbours)), neighbours.astype(np.intc), starts.astype(np.intc)), (size, size)
    )
    dominant = (edges + size**2.0 * sparse.eye_array(size)).tocsc()
    factor = spilu(dominant, 1.0, 1.0, permc_spec="MMD_AT_PLUS_A", options={"SymmetricMode": True})
    return inverse_permutation(factor.perm_c.astype(np.int64))


@kernel
def _minimum_degree(
    starts: np.ndarray, neighbours: np.ndarray, graph: np.ndarray, degrees: np.ndarray, order: np.ndarray
) -> None:
    """Eliminate a node of least degree and join its neighbours, repeatedly. Row i of `graph` is i's neighbour set."""
    size, words = graph.shape
    degree = pointer(degrees)
    for i in range(size):
        degree[i] = starts[i + 1] - starts[i]
        for k in range(starts[i], starts[i + 1]):
            graph[i, neighbours[k] >> 6] |= 1 << (neighbours[k] & 63)
    for step in range(size):
        least = np.int32(2**31 - 1)
        for i in range(size):  # The node rides in the low bits, so that the search is one vectorised minimum.
            key = np.int32(degree[i] << 15 | i)
            least = key if key < least else least
        pivot = least & (2**15 - 1)
        order[step], degree[pivot] = pivot, size
        clique = shift(pointer(graph), pivot * words)
        for word in range(words):
            bits = clique[word]
            while bits:
                bit = bits & -bits
                bits ^= bit
                i = 64 * word + count_bits(bit - 1)
                adjacent, total = shift(pointer(graph), i * words), 0
                for k in range(words):
                    adjacent[k] |= clique[k]
                    total += count_bits(adjacent[k])
                adjacent[word] ^= bit
                adjacent[pivot >> 6] ^= 1 << (pivot & 63)
                degree[i] = total - 2
