"""The intrinsic conditional autoregression on a graph."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from mismeasure.arrays import Array
from mismeasure.exceptions import ModelError
from mismeasure.model.components.gmrf.graph import Graph, as_graph
from mismeasure.model.components.gmrf.intrinsic import scale_parts
from mismeasure.model.components.gmrf.structure import Structure
from mismeasure.model.components.gmrf.structured import StructuredComponent


@dataclass(frozen=True, eq=False)
class Besag(StructuredComponent):
    """A density proportional to exp(-c sum of (u_i - u_j)^2 over neighbours / (2 sd^2)).

    Each connected part sums to zero, and has its own c, which makes its geometric-mean marginal variance sd^2. An
    island is N(0, sd^2). `graph` is an edge list of levels, a dict of neighbours or an adjacency matrix.
    """

    graph: Any

    def __post_init__(self) -> None:
        if not len(self._graph.weights):
            raise ModelError(f"{type(self).__name__}: the graph has no edges. For independent effects use IID.")

    @cached_property
    def _graph(self) -> Graph:
        return as_graph(self.graph)

    def all_levels(self, seen: Array | None) -> Array | None:
        return self._graph.levels(seen) if self.levels is None else self.stated_levels()

    def structure(self, levels: Array) -> Structure:
        return scale_parts(self._graph.laplacian(levels))
