"""Cuts a plan into chunks, and numbers the sites at which they read the sparse field."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from mismeasure.arrays import Array
from mismeasure.inference.numerics.segment_sum import SegmentSum
from mismeasure.inference.units.bound_model import BoundTable
from mismeasure.inference.units.chunk import ChunkPart, UnitChunk
from mismeasure.inference.units.clusters.classes import SummedChunk
from mismeasure.inference.units.clusters.values import is_bounded, is_known, kinds_of
from mismeasure.inference.units.follow_up.plan import runs_of
from mismeasure.inference.units.plan import Nest, Plan, is_gaussian
from mismeasure.inference.units.row_pattern import RowPattern
from mismeasure.inference.units.slots import patterns
from mismeasure.model.description import Field, Latent, Link

CHUNK_ROWS = 32768


@dataclass(frozen=True, eq=False)
class Sites:
    """The distinct field values that each unit reads.

    `addresses[c, unit]` is the unit's c-th value, as a position among the entries of the sources followed by the rows
    of `matrices`; -1 is padding. A site's own number is its position in `addresses` flattened.
    """

    addresses: Array
    matrices: list[Link]


def source_size(source: Latent | Field) -> int:
    return source.size if isinstance(source, Field) else len(source.guess)


def lay_out(plan: Plan) -> tuple[list[UnitChunk], list[UnitChunk], Sites]:
    """The chunks that stand alone, those that read the field, and their sites."""
    scales = {source.name: source.scale for source in plan.sources}
    ends = np.cumsum([0, *map(source_size, plan.sources)])
    starts, count = dict(zip(scales, ends)), int(ends[-1])
    matrices, addresses = [], {}
    for table in plan.tables:
        own = {v.name: (starts[v.name] + np.arange(table.size), v.scale) for v in table.latents if v.name in scales}
        for link in (link for link in table.links if link.source in scales):
            if link.index is None:
                matrices.append(link)
                own[link.name], count = (count + np.arange(table.size), scales[link.source]), count + table.size
            else:
                own[link.name] = starts[link.source] + link.index, scales[link.source]
        addresses[table] = own
    alone, linked, reads, units = [], [], [], 0
    for chunk, wanted in (made for nest in plan.nests for made in _chunks(nest, addresses)):
        if not any(wanted):
            alone.append(chunk)
            continue
        for part, own_addresses in zip(chunk.parts, wanted):
            reads += [(part, name, units + part.unit.index, at) for name, at in own_addresses.items()]
        linked.append(chunk)
        units += chunk.size
    return alone, linked, Sites(_number_sites(reads, units, count), matrices)


def _number_sites(reads: list[tuple[ChunkPart, str, Array, Array]], units: int, count: int) -> Array:
    """Give each part its sites, and return the table of addresses."""
    if not reads:
        return np.empty((0, 0), int)
    keys, site = np.unique(np.concatenate([unit * count + at for _, _, unit, at in reads]), return_inverse=True)
    unit, address = np.divmod(keys, count)
    rank = np.arange(len(keys)) - np.searchsorted(unit, unit)
    table = np.full((rank.max() + 1, units), -1)
    table[rank, unit] = address
    numbers = np.split((rank * units + unit)[site], np.cumsum([len(read[2]) for read in reads[:-1]]))
    for (part, name, _, _), index in zip(reads, numbers):
        part.sites[name] = SegmentSum(index)
    return table


Addresses = Mapping[str, tuple[Array, float]]


def _chunks(
    nest: Nest, addresses: Mapping[BoundTable, Addresses]
) -> Iterator[tuple[UnitChunk, list[dict[str, Array]]]]:
    """Each chunk, with the addresses that each of its parts reads."""

    def group(table: BoundTable, rows: Array, shared: Mapping[str, str]) -> tuple[RowPattern, dict[str, Array]]:
        scales = {name: scale for name, (_, scale) in addresses[table].items()}
        wanted = {name: at[rows] for name, (at, _) in addresses[table].items()}
        return RowPattern(table.take(rows), frozenset([*scales, *shared]), scales), wanted

    parent = nest.parent
    if not nest.latents:
        for pattern in patterns(parent, frozenset(addresses[parent])):
            for rows in runs_of(parent, pattern, CHUNK_ROWS):
                made, wanted = group(parent, rows, {})
                yield UnitChunk(len(rows), [ChunkPart(made, SegmentSum(np.arange(len(rows))))]), [wanted]
        return
    names, kinds = {latent.name for latent in nest.latents}, kinds_of(nest.latents, parent.size)
    order = np.argsort(kinds, kind="stable")
    rank, runs = np.argsort(order), []
    for table, index in ((parent, np.arange(parent.size)), *nest.children):
        sources = {k.name: k.source for k in table.links if k.source in names} or {name: name for name in names}
        for pattern in patterns(table, frozenset([*addresses[table], *sources])):
            rows = pattern[np.argsort(rank[index[pattern]], kind="stable")]
            runs.append((table, sources, rows, rank[index[rows]]))
    load = np.cumsum(sum(np.bincount(rank[index], minlength=parent.size) for _, index in nest.children) + 1)
    is_exact = all(is_gaussian(table) for table, *_ in runs)
    # Each further value multiplies the nodes, and with them the memory that a row takes.
    most = CHUNK_ROWS // 2 // (1 if is_exact else 4 ** max(sum(not v.classes for v in nest.latents) - 2, 0))
    edges = [0, *(np.flatnonzero(np.diff(load // most) | np.diff(kinds[order])) + 1), parent.size]
    for first, last in pairwise(edges):
        own = [latent for latent in parent.take(order[first:last]).latents if latent.name in names]
        known = {v.name: v.known for v in own if v.known is not None and not v.is_plain and is_known(v).all()}
        discrete = [v for v in own if v.classes and v.name not in known]
        latents = [v for v in own if not v.classes and v.name not in known]
        latents.sort(key=lambda latent: not is_bounded(latent).any())
        parts, reads, readers = [], [], []
        for table, sources, rows, clusters in runs:
            within = slice(*np.searchsorted(clusters, [first, last]))
            if within.stop > within.start:
                (made, wanted), unit = group(table, rows[within], sources), clusters[within] - first
                held = {name: known[source][unit] for name, source in sources.items() if source in known}
                parts.append(ChunkPart(made, SegmentSum(unit), _positions(sources, latents), held=held))
                reads.append(wanted)
                readers.append(_positions(sources, discrete))
        if discrete:
            yield SummedChunk(last - first, parts, latents, is_exact, discrete, readers), reads
        else:
            yield UnitChunk(last - first, parts, latents, is_exact), reads


def _positions(sources: Mapping[str, str], latents: Sequence[Latent]) -> dict[str, int]:
    """Of those of a table's variables whose sources are among the latents."""
    return {name: j for j, latent in enumerate(latents) for name, source in sources.items() if source == latent.name}
