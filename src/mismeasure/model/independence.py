"""Which rows of a model are independent of which, given its parameters."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from mismeasure.arrays import Array
from mismeasure.model.description import Model


@dataclass(frozen=True, eq=False)
class IndependentUnits:
    """The independent units of a model: `labels[table][row]` is the one that the row belongs to."""

    count: int
    labels: Mapping[str, Array]


def independent_units(model: Model, links_only: bool = False) -> IndependentUnits:
    """The connected parts of the graph that joins each row to the rows that it is linked or bound to. Fields are not
    read."""
    ends = np.cumsum([0, *(table.rows for table in model.tables)])
    homes = {latent.name: start for table, start in zip(model.tables, ends) for latent in table.latents}
    edges = [
        (start + np.arange(table.rows), homes[link.source] + link.index)
        for table, start in zip(model.tables, ends)
        for link in table.links
        if link.source in homes and link.index is not None
    ]
    for table, start in zip(() if links_only else model.tables, ends):
        for sets in (equation.likelihood.bound_together(table.rows) for equation in table.equations):
            if sets is not None and len(rows := np.flatnonzero(sets >= 0)):
                _, firsts, own = np.unique(sets[rows], return_index=True, return_inverse=True)
                edges.append((start + rows, start + rows[firsts[own]]))
    count, labels = int(ends[-1]), np.arange(ends[-1])
    if edges:
        from scipy.sparse import coo_array, csgraph

        pairs = np.hstack(edges)
        graph = coo_array((np.ones(pairs.shape[1]), tuple(pairs)), shape=(count, count))
        count, labels = csgraph.connected_components(graph, directed=False)
    return IndependentUnits(count, dict(zip((table.name for table in model.tables), np.split(labels, ends[1:-1]))))
