"""The log of the unit integrals at the sites, with its scores and its curvature W there."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mismeasure.arrays import Array
from mismeasure.inference.field.structure import FieldStructure
from mismeasure.inference.numerics.segment_sum import SegmentSum
from mismeasure.inference.units import evaluate
from mismeasure.inference.units.chunk import ChunkPart, UnitChunk
from mismeasure.inference.units.request import Request


def _is_exact(chunk: UnitChunk) -> bool:
    pattern = chunk.parts[0].pattern
    return len(chunk.parts) == 1 and not chunk.latents and pattern.is_linear_in(frozenset(pattern.scored))


def _is_quadratic(chunk: UnitChunk) -> bool:
    """Of a chunk that `_is_exact`."""
    pattern = chunk.parts[0].pattern
    return not (pattern.kinds() or pattern.discrete) and all(equation.is_gaussian for equation in pattern.equations)


class Curvature:
    """Units are independent, so W is block diagonal.

    Rows that are linear in their sites give their blocks in one pass, as their information. For the other units, moving
    one site of every unit at once gives a column of every block from a single difference of scores.
    """

    def __init__(self, structure: FieldStructure, chunks: Sequence[UnitChunk]) -> None:
        self.structure = structure
        self._exact = [chunk for chunk in chunks if _is_exact(chunk)]
        self._others = [chunk for chunk in chunks if chunk not in self._exact]
        self.is_constant = not self._others and all(map(_is_quadratic, self._exact))  # in the sites
        self._scales = {name: scale for chunk in self._exact for name, scale in chunk.parts[0].pattern.scored.items()}
        self._cells = {chunk: self._cells_of(chunk.parts[0]) for chunk in self._exact}

    def _cells_of(self, part: ChunkPart) -> dict[tuple[str, str], SegmentSum]:
        """For each pair of a row's variables, its place in the blocks flattened from (row, column, unit)."""
        size, units = self.structure.steps.shape
        sites = {name: segments.index for name, segments in part.sites.items()}
        return {(a, b): SegmentSum(sites[a] // units * size * units + sites[b]) for a in sites for b in sites if b <= a}

    def at(self, scalars: Array, sites: Array, request: Request) -> tuple[Array, Array, Array]:
        """The log, its scores as (batch, site), and the blocks as (row, column, batch, unit)."""
        structure, (size, units), count = self.structure, self.structure.steps.shape, len(sites)
        log, scores, blocks = np.zeros(count), np.zeros(sites.shape), np.zeros((count, size * size * units))
        for batch, chunk, own, (outcome,) in evaluate.run(
            self._exact, scalars, sites[None], replace(request, newton=self._scales)
        ):
            log[batch] += own[0].sum(-1)
            for name, segments in chunk.parts[0].sites.items():
                segments.add(outcome.means.get(("variable", name), 0.0), scores[None, batch])
            for (a, b), cells in self._cells[chunk].items():
                # An entry off the diagonal goes in twice on one side, and is shared out below.
                cells.add((1 + (a != b)) * outcome.means.get(("information", a, b), 0.0), blocks[None, batch])
        blocks = blocks.reshape(count, size, size, units).transpose(1, 2, 0, 3)
        if self._others:
            moved = evaluate.totals(self._others, scalars, sites + structure.difference_shifts, request)
            around = moved.site_scores.reshape(-1, count, size, units).transpose(0, 2, 1, 3)
            blocks += (around[0] - around[1:]) / structure.steps[:, None, None]
            log, scores = log + moved.log[0], scores + moved.site_scores[0]
        return log, scores, 0.5 * (blocks + blocks.swapaxes(0, 1))
