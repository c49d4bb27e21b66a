"""Neighbourhood graphs, in the forms that people hold them."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from mismeasure.arrays import Array
from mismeasure.exceptions import DataError, ModelError
from mismeasure.model.components.base import listing, locate

FORMS = "A graph is a list or two-column table of neighbouring levels, a dict of neighbours, or an adjacency matrix."


@dataclass(frozen=True, eq=False)
class Graph:
    """Edges between nodes, each listed once. `labels` holds each node's level; a bare matrix has none."""

    size: int
    first: Array
    second: Array
    weights: Array
    labels: Array | None

    def levels(self, seen: Array | None) -> Array:
        """Every level: the graph's own, and as islands those that only the rows name."""
        if self.labels is None:
            return self._numbering(seen)
        if seen is None:
            return self.labels
        islands = seen[pd.Index(self.labels).get_indexer(pd.Index(seen)) < 0]
        if not len(islands):
            return self.labels
        if len(seen) - len(islands) < self.size:
            unused = pd.Index(self.labels).difference(pd.Index(seen), sort=False)
            raise DataError(
                f"The data have levels that the graph lacks ({listing(islands)}), and the graph has levels that the "
                f"data lack ({listing(unused)}). Spell them alike, and list an island as its own neighbour."
            )
        return seen

    def _numbering(self, seen: Array | None) -> Array:
        """The levels that the rows of a bare matrix stand for, where only one reading fits."""
        if seen is None or len(seen) == self.size:
            return np.arange(self.size) if seen is None else seen
        fitting = [k for k in (0, 1) if pd.Index(seen).isin(np.arange(self.size) + k).all()]
        if len(fitting) != 1:
            raise DataError(
                f"The adjacency matrix has {self.size} rows and the data have {len(seen)} levels, so it is unclear "
                "which is which. Name the matrix's rows in `levels`, or give an edge list."
            )
        return np.arange(self.size) + fitting[0]

    def laplacian(self, levels: Array) -> Any:
        """D - W, in the order of `levels`: W holds the edges' weights, and the diagonal matrix D its row sums."""
        size, first, second = len(levels), self.first, self.second
        if self.labels is None and size != self.size:
            raise ModelError(f"its adjacency matrix has {self.size} rows, but there are {size} levels.")
        if self.labels is not None and levels is not self.labels:
            nodes = locate(self.labels, levels, "levels")
            first, second = nodes[first], nodes[second]
        rows, columns = np.concatenate([first, second, first, second]), np.concatenate([first, second, second, first])
        return sparse.csr_array((np.outer([1, 1, -1, -1], self.weights).ravel(), (rows, columns)), (size, size))


def as_graph(graph: Any) -> Graph:
    """Read any of the `FORMS`. An edge may be listed in one direction or both. An edge to itself only names a node."""
    if isinstance(graph, str | os.PathLike):
        raise ModelError(f"Read the graph's file first: mm.read_graph({os.fspath(graph)!r}).")
    if isinstance(graph, Mapping):
        if any(isinstance(others, str) or not np.iterable(others) for others in graph.values()):
            raise ModelError("Each value in a dict of neighbours must be a list of levels.")
        graph = [(level, other) for level, others in graph.items() for other in (level, *others)]
    if sparse.issparse(graph):
        return _from_adjacency(graph, None)
    try:
        table = graph.to_numpy() if hasattr(graph, "to_numpy") else graph
        table = table if isinstance(table, np.ndarray) else np.array(list(table), dtype=object)
    except (TypeError, ValueError):
        raise ModelError(FORMS) from None
    if table.ndim != 2 or not table.size:
        raise ModelError(FORMS)
    if table.shape[1] == 2 and table.tolist() != [[0, 1], [1, 0]]:
        return _from_edges(np.asarray(table))
    named = isinstance(graph, pd.DataFrame) and not isinstance(graph.columns, pd.RangeIndex)
    return _from_adjacency(table, _matrix_labels(graph) if named else None)


def _matrix_labels(frame: pd.DataFrame) -> Array:
    if list(map(str, frame.index)) == list(map(str, frame.columns)):
        return frame.index.to_numpy()
    if isinstance(frame.index, pd.RangeIndex):
        return frame.columns.to_numpy()
    raise ModelError("An adjacency table must have the same levels, in the same order, on its rows and columns.")


def _from_edges(pairs: Array) -> Graph:
    codes, labels = pd.factorize(pairs.ravel(), sort=True)
    low, high = np.minimum(codes[::2], codes[1::2]), np.maximum(codes[::2], codes[1::2])
    first, second = np.divmod(np.unique((low * len(labels) + high)[(low >= 0) & (low < high)]), len(labels))
    return Graph(len(labels), first, second, np.ones(len(first)), pd.Index(labels).infer_objects().to_numpy())


def _from_adjacency(matrix: Any, labels: Array | None) -> Graph:
    if matrix.shape[0] != matrix.shape[1]:
        raise ModelError(f"{FORMS} This one has shape {matrix.shape}.")
    try:
        weights = sparse.csr_array(matrix.astype(float))
    except (TypeError, ValueError):
        raise ModelError("An adjacency matrix must hold numbers.") from None
    if not ((weights.data >= 0) & (weights.data < np.inf)).all():
        raise ModelError("An adjacency matrix must hold finite weights that are not negative.")
    weights.eliminate_zeros()
    if (weights.data != 1).any() and abs(weights - weights.T).max() > 1e-10 * weights.max():
        raise ModelError("An adjacency matrix with weights must be symmetric. Give zeros and ones, not row shares.")
    upper = sparse.triu(weights.maximum(weights.T), 1, format="coo")
    return Graph(matrix.shape[0], upper.row, upper.col, upper.data, labels)
