"""A component with its name and levels settled, and where its values fall among some rows."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from mismeasure.arrays import Array
from mismeasure.exceptions import DataError
from mismeasure.model.components.base import Block, Component, as_index, locate
from mismeasure.model.description import Link, Scalar, Term
from mismeasure.wording import counted


class Keys(NamedTuple):
    """What places some rows: something in the form of the component's `key`, and the same for each role of copy."""

    own: Any
    copies: Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class Effect:
    """Its values run through the `levels` for each replicate and group in turn."""

    name: str
    component: Component
    levels: Array
    block: Block

    @classmethod
    def settle(cls, component: Component, uses: Sequence[Keys], rows: int, scale: float) -> "Effect":
        """`uses` are all that refer to the component. With no word on its levels, it has one for each of `rows`."""
        name = component.name or str(getattr(component.index, "name", None) or type(component).__name__.lower())
        levels = component.all_levels(_seen([component.as_levels(k.own, name) for k in uses if k.own is not None]))
        levels = np.arange(rows) if levels is None else levels
        copies = {role: [_copy_index(keys, role, name) for keys in uses] for role in component.copy_keys}
        component = component.with_copies({role: _seen(indices) for role, indices in copies.items()})
        return cls(name, component, levels, component.describe(name, levels, scale))

    @property
    def size(self) -> int:
        return len(self.levels) * math.prod(map(len, self.component.copy_levels.values()))

    @property
    def extent(self) -> str:
        """Its size in words."""
        component = self.component
        words = [counted(len(self.levels), "location" if component.is_continuous else "level")]
        words += [f"in {counted(len(levels), role)}" for role, levels in component.copy_levels.items()]
        return " ".join(words) + " on the Earth, with distances in km" * (component.longitude is not None)

    @cached_property
    def labels(self) -> pd.Index:
        """Of each value."""
        own, copies = self.component.label_columns(self.levels, self.name), self.component.copy_levels
        *at_copies, at_level = np.unravel_index(np.arange(self.size), (*map(len, copies.values()), len(self.levels)))
        titles = [
            key if isinstance(key, str) else getattr(key, "name", None) or role
            for role, key in self.component.copy_keys.items()
        ]
        columns = [pd.Index(levels[at], name=title) for levels, at, title in zip(copies.values(), at_copies, titles)]
        columns += [column[at_level] for column in own]
        return columns[0] if len(columns) == 1 else pd.MultiIndex.from_arrays(columns)

    @property
    def vanishes(self) -> bool:
        return any(p.name == self.block.amplitude and p.prior == 0 for p in self.block.parameters)

    def copy_of(self, keys: Keys, rows: int) -> Array:
        """The position of each row's copy."""
        copy = np.zeros(rows, int)
        for role, levels in self.component.copy_levels.items():
            positions = locate(_copy_index(keys, role, self.name), levels, f"{role} of {self.name}")
            if len(positions) != rows:
                raise DataError(f"The `{role}` of {self.name!r} has {len(positions)} entries, for {rows} rows.")
            copy = copy * len(levels) + positions
        return copy

    def selection(self, keys: Keys, rows: int) -> Any:
        """The sparse matrix that picks each row's value. With no index, row k takes level k."""
        positions = np.arange(len(self.levels))
        if keys.own is not None:
            positions = locate(self.component.as_levels(keys.own, self.name), self.levels, self.name)
        if len(positions) != rows:
            what = "levels" if keys.own is None else "entries in its index"
            raise DataError(
                f"{self.name!r} has {len(positions)} {what}, but enters a predictor with {rows} rows. "
                "Give the level of each of those rows as `index`."
            )
        positions = positions + len(self.levels) * self.copy_of(keys, rows)
        return sparse.csr_array((np.ones(rows), positions, np.arange(rows + 1)), (rows, self.size))

    def law_at(self, levels: Array, copy: Array, entries: Array, scalars: Mapping[str, Array]) -> tuple[Array, Array]:
        """The mean and sd at any levels and copies, as (draw, level), given draws of the source's entries and of the
        parameters. Levels that were not fitted need a block that can `predict`."""
        known = pd.Index(self.levels).get_indexer(pd.Index(levels))
        mean = entries[:, self.block.nodes[known + len(self.levels) * copy]].astype(float)
        sd = np.zeros_like(mean)
        for one in np.unique(copy[known < 0]):
            assert self.block.predict is not None
            new = (known < 0) & (copy == one)
            mean[:, new], sd[:, new] = self.block.predict(levels[new], one, entries, scalars)
        return mean, sd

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


def _seen(indices: list[pd.Index]) -> Any:
    return indices[0].append(indices[1:]).unique().sort_values().to_numpy() if indices else None


def _copy_index(keys: Keys, role: str, name: str) -> pd.Index:
    return as_index(keys.copies.get(role), f"The `{role}` of {name!r}")
