"""Cuts a plan into chunks, and numbers the sites at which they read the sparse field."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from mismeasure.arrays import Array
from mismeasure.inference.numerics.segment_sum import SegmentSum
from mismeasure.inference.units.bound_model import BoundTable
from mismeasure.inference.units.clusters import ChunkPart, UnitChunk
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

    def group(table: BoundTable, rows: Array, shared: Mapping[str, int]) -> tuple[RowPattern, dict[str, Array]]:
        scales = {name: scale for name, (_, scale) in addresses[table].items()}
        wanted = {name: at[rows] for name, (at, _) in addresses[table].items()}
        return RowPattern(table.take(rows), frozenset([*scales, *shared]), scales), wanted

    parent = nest.parent
    if not nest.latents:
        for pattern in patterns(parent, frozenset(addresses[parent])):
            for rows in np.array_split(pattern, -(-len(pattern) // CHUNK_ROWS)):
                made, wanted = group(parent, rows, {})
                yield UnitChunk(len(rows), [ChunkPart(made, SegmentSum(np.arange(len(rows))))]), [wanted]
        return
    position = {latent.name: j for j, latent in enumerate(nest.latents)}
    runs = []
    for table, index in ((parent, np.arange(parent.size)), *nest.children):
        shared = {k.name: position[k.source] for k in table.links if k.source in position} or position
        for pattern in patterns(table, frozenset([*addresses[table], *shared])):
            rows = pattern[np.argsort(index[pattern], kind="stable")]
            runs.append((table, shared, rows, index[rows]))
    load = np.cumsum(sum(np.bincount(index, minlength=parent.size) for _, index in nest.children) + 1)
    edges = [0, *(np.flatnonzero(np.diff(load // (CHUNK_ROWS // 2))) + 1), parent.size]
    for first, last in pairwise(edges):
        parts, reads = [], []
        for table, shared, rows, clusters in runs:
            within = slice(*np.searchsorted(clusters, [first, last]))
            if within.stop > within.start:
                made, wanted = group(table, rows[within], shared)
                parts.append(ChunkPart(made, SegmentSum(clusters[within] - first), shared))
                reads.append(wanted)
        latents = [v for v in parent.take(np.arange(first, last)).latents if v.name in position]
        yield UnitChunk(last - first, parts, latents, all(is_gaussian(table) for table, *_ in runs)), reads
