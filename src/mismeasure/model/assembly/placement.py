"""Where a component's values fall among the rows of a latent Gaussian model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from mismeasure.arrays import Array
from mismeasure.exceptions import DataError
from mismeasure.model.components import Block, Component
from mismeasure.model.components.base import locate
from mismeasure.model.description import Link, Scalar, Term
from mismeasure.model.likelihoods.base import refuse_rows


@dataclass(frozen=True, eq=False)
class Effect:
    """A latent component with its name and levels settled."""

    name: str
    levels: Array
    block: Block

    @classmethod
    def settle(cls, component: Component, indices: Sequence[Any], rows: int, scale: float) -> "Effect":
        """`indices` are all that refer to the component. With no word on its levels, it has one for each of `rows`."""
        name = component.name or str(getattr(component.index, "name", None) or type(component).__name__.lower())
        given = [_as_index(index, name) for index in indices if index is not None]
        seen = given[0].append(given[1:]).unique().sort_values().to_numpy() if given else None
        levels = component.all_levels(seen)
        levels = np.arange(rows) if levels is None else levels
        return cls(name, levels, component.describe(name, levels, scale))

    @property
    def vanishes(self) -> bool:
        return any(p.name == self.block.amplitude and p.prior == 0 for p in self.block.parameters)

    def selection(self, index: Any, rows: int) -> Any:
        """The sparse matrix that picks each row's level. With no index, row k takes level k."""
        positions = np.arange(len(self.levels)) if index is None else locate(index, self.levels, self.name)
        if len(positions) != rows:
            what = "levels" if index is None else "entries in its index"
            raise DataError(
                f"{self.name!r} has {len(positions)} {what}, but enters a predictor with {rows} rows. "
                "Give the level of each of those rows as `index`."
            )
        return sparse.csr_array((np.ones(rows), positions, np.arange(rows + 1)), (rows, len(self.levels)))

    def link(self, name: str, matrix: Any, coefficient: Scalar) -> tuple[Link, Term]:
        """coefficient * matrix @ values, for a CSR matrix with a column for each level."""
        counts, nodes = np.diff(matrix.indptr), self.block.nodes[matrix.indices]
        if counts.max() > 1:
            sizes = [field.size for field in self.block.fields if field.name == self.block.source]
            sizes += [t.rows for t in self.block.tables if any(x.name == self.block.source for x in t.latents)]
            onto_nodes = sparse.coo_array((matrix.data, (matrix.tocoo().row, nodes)), (len(counts), sizes[0]))
            return Link(name, self.block.source, matrix=onto_nodes.tocsr()), Term(coefficient, (name,))
        index, weight = np.zeros(len(counts), int), np.zeros(len(counts))
        index[counts > 0], weight[counts > 0] = nodes, matrix.data
        return Link(name, self.block.source, index), Term(coefficient, (name,), None if (weight == 1).all() else weight)


def _as_index(index: Any, name: str) -> pd.Index:
    if np.ndim(index) != 1:
        raise DataError(
            f"The index of {name!r} must be one column, with each row's level. To count levels use `levels`."
        )
    values = np.asarray(index)
    refuse_rows(pd.isna(values), f"The index of {name!r} is empty")
    return pd.Index(values)
