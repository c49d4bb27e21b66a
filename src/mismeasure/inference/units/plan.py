"""Decides how each latent value is integrated out.

Tables that match one to one become one, so their values belong to a row. A table whose values are shared by nested rows
makes clusters. Whatever is left, crossed or structured, goes to the sparse field.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from mismeasure.arrays import Array
from mismeasure.exceptions import ModelError
from mismeasure.inference.coordinates import Coordinates
from mismeasure.inference.units.bound_model import BoundTable, bind
from mismeasure.model.description import Field, Latent, Link, Model

MOST_CLUSTER_VALUES = 5
MOST_MIXED = 25  # combinations of a cluster's classes, each of which takes a pass over its rows
MOST_SITES = 8  # field values that one cluster may touch: the cost of the field's Hessian grows with them


@dataclass(frozen=True, eq=False)
class Nest:
    """The rows of `parent` are units. Each child has an index into them, and shares their `latents`."""

    parent: BoundTable
    latents: tuple[Latent, ...] = ()
    children: tuple[tuple[BoundTable, Array], ...] = ()


@dataclass(frozen=True, eq=False)
class Plan:
    tables: list[BoundTable]
    nests: list[Nest]
    sources: list[Latent | Field]  # the blocks of the sparse field

    @property
    def not_plain(self) -> list[str]:
        """The values with classes or bounds that rows share. No Gaussian can stand for their posterior."""
        return [latent.name for nest in self.nests for latent in nest.latents if not latent.is_plain]


def make_plan(model: Model, coordinates: Coordinates, strategy: str) -> Plan:
    tables = _merge_all([bind(table, coordinates) for table in model.tables if table.rows])
    nests = _choose_nests(tables, model.fields) if strategy == "units" else []
    nested = {latent.name for nest in nests for latent in nest.latents}
    linked = {link.source for table in tables for link in table.links}
    sources: list[Latent | Field] = [*model.fields]
    for latent in (latent for table in tables for latent in table.latents):
        if latent.name in linked - nested and not latent.is_plain:
            raise ModelError(
                f"{latent.name!r} is binary, a factor or censored, so the rows that share it are integrated together. "
                f"They cannot share such values by two groupings, or more than {MOST_CLUSTER_VALUES} continuous ones, "
                f"or touch more than {MOST_SITES} levels of other random effects."
            )
        if latent.name in linked - nested or (strategy == "laplace" and latent.is_plain):
            sources.append(latent)
    placed = [table for nest in nests for table in (nest.parent, *(child for child, _ in nest.children))]
    return Plan(tables, nests + [Nest(table) for table in tables if table not in placed], sources)


def _links_to(table: BoundTable, parent: BoundTable) -> list[Link]:
    names = {latent.name for latent in parent.latents}
    return [link for link in table.links if link.source in names]


def _matches(tables: list[BoundTable]) -> Iterator[tuple[BoundTable, BoundTable, Array]]:
    """Pairs of tables that some index ties one to one, with the second's row for each row of the first."""
    home = {latent.name: table for table in tables for latent in table.latents}
    for table in tables:
        views = [(home[k.source], k.index) for k in table.links if k.source in home and k.index is not None]
        for (first, one), (second, other) in combinations([(table, np.arange(table.size)), *views], 2):
            if first is not second and first.size == second.size:
                order = np.full(first.size, -1)
                order[one] = other
                if (order[one] == other).all() and (np.sort(order) == np.arange(first.size)).all():
                    yield first, second, order


def _merge_all(tables: list[BoundTable]) -> list[BoundTable]:
    while match := next(_matches(tables), None):
        first, second, order = match
        moved, position = second.take(order), np.argsort(order)
        merged = BoundTable(
            first.size,
            first.equations + moved.equations,
            first.latents + moved.latents,
            first.links + moved.links,
            first.origin | moved.origin,
            first.weights,
        )
        tables = [merged if table is first else table for table in tables if table is not second]
        tables = [_resolve_own(_follow(table, second, order, position)) for table in tables]
    return tables


def _follow(table: BoundTable, moved: BoundTable, order: Array, position: Array) -> BoundTable:
    """Point the links into a table that was reordered at its rows' new positions."""
    stale = _links_to(table, moved)

    def fresh(link: Link) -> Link:
        if link.index is None:
            return replace(link, matrix=link.matrix[:, order])
        return replace(link, index=position[link.index])

    return replace(table, links=tuple(fresh(link) if link in stale else link for link in table.links))


def _resolve_own(table: BoundTable) -> BoundTable:
    """A link from each row to its own latent is just another name for it."""
    own = {k.name: k.source for k in _links_to(table, table) if np.array_equal(k.index, np.arange(table.size))}  # type: ignore[arg-type]
    return replace(table.renamed(own), links=tuple(k for k in table.links if k.name not in own)) if own else table


def _choose_nests(tables: list[BoundTable], fields: Sequence[Field]) -> list[Nest]:
    """First a table whose shared values the field cannot hold. Then that with the most rows: it has the smallest
    clusters, where Laplace's method is at its worst."""
    linked = {link.source for table in tables for link in table.links}

    def rank(table: BoundTable) -> tuple[bool, int, list[str]]:
        return all(v.is_plain for v in table.latents if v.name in linked), -table.size, sorted(table.origin)

    nests: list[Nest] = []
    taken: list[BoundTable] = []
    for parent in sorted(tables, key=rank):
        nest = _nest_under(parent, tables)
        members = [parent, *(child for child, _ in nest.children)] if nest else []
        if nest and not any(table in taken for table in members):
            nests.append(nest)
            taken += members
    nested = {latent.name for nest in nests for latent in nest.latents}
    has_field = bool(fields) or any(link.source not in nested for table in tables for link in table.links)
    return [] if has_field and all(map(is_gaussian, tables)) else nests


def is_gaussian(table: BoundTable) -> bool:
    """Whether Laplace's method is exact for the table."""
    linear = all(e.is_gaussian and not e.curved and all(len(t.plain) <= 1 for t in e.terms) for e in table.equations)
    return linear and all(v.lower is None and v.upper is None for v in table.latents)


def _mixing_classes(parent: BoundTable, shared: set[str]) -> set[str]:
    """The hidden classes that make a shared value's law a mixture, if they are few. Given them it is normal again, so
    they are summed outside its quadrature, where a mixture inside would need many more nodes."""
    continuous = {latent.name for latent in parent.latents if latent.name in shared and not latent.classes}
    beside = set().union(*(e.variables for e in parent.equations if e.variables & continuous))
    mixing = [v for v in parent.latents if v.classes and v.known is None and v.name in beside]
    count = math.prod(v.classes or 1 for v in parent.latents if v in mixing or v.name in shared)
    return {latent.name for latent in mixing} if count <= MOST_MIXED else set()


def _nest_under(parent: BoundTable, tables: list[BoundTable]) -> Nest | None:
    children, names = [], set()
    sites = np.full(parent.size, len(parent.links))
    for table in tables:
        if links := _links_to(table, parent):
            index = links[0].index
            if table is parent or index is None or not all(np.array_equal(k.index, index) for k in links):  # type: ignore[arg-type]
                return None
            children.append((table, index))
            names |= {link.source for link in links}
            for other in (link for link in table.links if link not in links):
                node = np.arange(table.size) if other.index is None else other.index
                sites += np.bincount(np.unique(node * parent.size + index) % parent.size, minlength=parent.size)
    names |= _mixing_classes(parent, names)
    latents = tuple(latent for latent in parent.latents if latent.name in names)
    if not children or sum(not v.classes for v in latents) > MOST_CLUSTER_VALUES or sites.max() > MOST_SITES:
        return None
    return Nest(parent, latents, tuple(children))
