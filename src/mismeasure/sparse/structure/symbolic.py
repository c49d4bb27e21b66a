"""The layout of the factor, and every index that the numeric kernels will need.

A supernode is a run of columns of L stored as one dense column-major panel, `height` rows by `width` columns. Its
first rows are its own columns. The others fall into runs, one for each later supernode that it updates.
"""

from typing import NamedTuple

import numpy as np

from mismeasure.sparse.compiled.compilation import kernel
from mismeasure.sparse.compiled.grouping import group, offsets
from mismeasure.sparse.pattern import Pattern
from mismeasure.sparse.structure.tree import permuted_entries, postordered_tree, supernode_bounds

# The last five fields are where the supernode's share of an array starts; the next record says where it ends.
SUPERNODE = np.dtype(
    [(name, np.int64) for name in ("width", "height", "panel", "rows", "entries", "incoming", "outgoing")], align=True
)
# Rows start:stop of the source are columns of the target. Rows start: are the target's rows relative[relative:].
UPDATE = np.dtype(
    [*((name, np.int32) for name in ("source", "target", "start", "stop")), ("relative", np.int64)], align=True
)


class FactorStructure(NamedTuple):
    """The symbolic factor."""

    order: np.ndarray  # The node eliminated at each step.
    supernodes: np.ndarray  # SUPERNODE records, and one more that closes the last.
    rows: np.ndarray  # The rows of each panel, ascending.
    entries: np.ndarray  # The pattern's entries, grouped by supernode.
    places: np.ndarray  # Where each of those lies in its panel.
    updates: np.ndarray  # UPDATE records, grouped by target.
    outgoing: np.ndarray  # Indices of the updates, grouped by source.
    relative: np.ndarray


def symbolic_factor(pattern: Pattern, order: np.ndarray) -> FactorStructure:
    """The structure of L for this order of elimination, rearranged so that supernodes are contiguous."""
    order, parent, below = postordered_tree(pattern, order)
    bounds = supernode_bounds(parent, below)
    count, last, widths = len(bounds) - 1, bounds[1:] - 1, np.diff(bounds)
    heights = widths + below[last]
    owner = np.append(np.repeat(np.arange(count), widths), count)
    supernodes = np.zeros(count + 1, SUPERNODE)
    supernodes["width"][:-1], supernodes["height"][:-1] = widths, heights
    supernodes["panel"], supernodes["rows"] = offsets(widths * heights), offsets(heights)

    entry_rows, entry_columns = permuted_entries(pattern, order)
    rows, places = np.empty(heights.sum(), np.int32), np.empty(pattern.entries, np.int64)
    by_row, lengths = group(entry_rows, pattern.size), np.zeros(count, np.int64)
    _list_rows(supernodes, bounds, owner, parent, *by_row, entry_columns, lengths, rows, places)
    supernodes["entries"], entries = group(owner[entry_columns], count)
    links = _link(supernodes, rows, owner)
    return FactorStructure(
        order, supernodes, rows, entries.astype(np.uint32), places[entries].astype(np.uint32), *links
    )


def _link(supernodes: np.ndarray, rows: np.ndarray, owner: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Cut each panel's rows into runs with one owner. Every run but its own is an update."""
    count = len(supernodes) - 1
    sources, targets = np.repeat(np.arange(count), supernodes["height"][:-1]), owner[rows]
    cuts = np.flatnonzero(np.diff(sources * count + targets, prepend=-1, append=-1))
    runs = np.flatnonzero(sources[cuts[:-1]] != targets[cuts[:-1]])
    supernodes["incoming"], by_target = group(targets[cuts[runs]], count)
    starts, stops = cuts[runs[by_target]], cuts[runs[by_target] + 1]
    source = sources[starts]
    supernodes["outgoing"], outgoing = group(source, count)

    updates, first_row = np.empty(len(runs), UPDATE), supernodes["rows"][source]
    updates["source"], updates["target"] = source, targets[starts]
    updates["start"], updates["stop"] = starts - first_row, stops - first_row
    relative_starts = offsets(supernodes["height"][source] - updates["start"])
    updates["relative"], relative = relative_starts[:-1], np.empty(relative_starts[-1], np.int32)
    _relate(supernodes, rows, updates, np.empty_like(owner), relative)
    return updates, outgoing, relative


@kernel
def _list_rows(
    supernodes: np.ndarray,
    bounds: np.ndarray,
    owner: np.ndarray,
    parent: np.ndarray,
    starts: np.ndarray,
    members: np.ndarray,
    columns: np.ndarray,
    lengths: np.ndarray,
    rows: np.ndarray,
    places: np.ndarray,
) -> None:
    """Append each row to the supernodes on the paths up from its entries, and note where those entries land."""
    for i in range(len(parent)):
        for k in range(starts[i], starts[i + 1]):
            column = columns[members[k]]
            s = home = owner[column]
            while s <= owner[i] and (lengths[s] == 0 or rows[supernodes[s].rows + lengths[s] - 1] != i):
                rows[supernodes[s].rows + lengths[s]] = i
                lengths[s] += 1
                s = owner[parent[bounds[s + 1] - 1]]
            places[members[k]] = (column - bounds[home]) * supernodes[home].height + lengths[home] - 1


@kernel
def _relate(
    supernodes: np.ndarray, rows: np.ndarray, updates: np.ndarray, position: np.ndarray, relative: np.ndarray
) -> None:
    for s in range(len(supernodes) - 1):
        for i in range(supernodes[s].height):
            position[rows[supernodes[s].rows + i]] = i
        for u in range(supernodes[s].incoming, supernodes[s + 1].incoming):
            update = updates[u]
            source = supernodes[update.source]
            for i in range(source.height - update.start):
                relative[update.relative + i] = position[rows[source.rows + update.start + i]]
