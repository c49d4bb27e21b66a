"""Finer quadrature for only the rows that need it.

A spline's steep end, or a huge count, makes a few rows hard. As in adaptive finite elements (Doerfler 1996), each step
refines the fewest rows that hold most of the error. `Resolution.row` is the level of the hardest, and the others lag.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mismeasure.arrays import Array
from mismeasure.inference.numerics.segment_sum import SegmentSum
from mismeasure.inference.units import evaluate
from mismeasure.inference.units.chunk import ChunkPart, UnitChunk
from mismeasure.inference.units.request import COARSEST, Request, Resolution
from mismeasure.inference.units.row_pattern import PatternMeans, RowPattern

MARKED = 0.99  # the share of the squared error that a step refines: less would take more steps
MOST_MARKED = 0.5  # of the rows: where the error is spread more widely, all are refined


@dataclass(frozen=True, eq=False)
class LaggingChunk(UnitChunk):
    """Independent rows, whose nodes are `lag` levels behind those that are asked for."""

    lag: int = 0

    def _own(self, request: Request) -> Request:
        levels = request.resolution
        return replace(request, resolution=levels._replace(row=max(levels.row - self.lag, COARSEST.row)))

    def width(self, request: Request) -> float:
        return super().width(self._own(request))

    def cost(self, request: Request) -> float:
        return super().cost(self._own(request))

    def integrate(self, scalars: Array, sites: Array | None, request: Request) -> tuple[Array, list[PatternMeans]]:
        return super().integrate(scalars, sites, self._own(request))


@dataclass(frozen=True, eq=False)
class Grading:
    """`lags` runs through the units of the `whole` chunks."""

    whole: Sequence[UnitChunk]
    lags: Array

    @staticmethod
    def even(chunks: Sequence[UnitChunk]) -> "Grading":
        return Grading(chunks, np.zeros(sum(chunk.size for chunk in chunks), int))

    @cached_property
    def _units(self) -> dict[UnitChunk, Array]:
        return dict(self._regrouped())

    @property
    def chunks(self) -> list[UnitChunk]:
        return list(self._units)

    def _regrouped(self) -> Iterator[tuple[UnitChunk, Array]]:
        for chunk, end in zip(self.whole, np.cumsum([chunk.size for chunk in self.whole])):
            first, lags = end - chunk.size, self.lags[end - chunk.size : end]
            if not (lags.any() and "row" in chunk.kinds()):
                yield chunk, np.arange(first, end)
                continue
            for lag in np.unique(lags).tolist():
                rows = np.flatnonzero(lags == lag)
                pattern = RowPattern(chunk.parts[0].pattern.rows.take(rows), frozenset(), {})
                part = ChunkPart(pattern, SegmentSum(np.arange(len(rows))))
                yield LaggingChunk(len(rows), [part], lag=lag), first + rows

    def refined(self, scalars: Array, rule: Resolution, finer: Resolution) -> tuple["Grading", Resolution]:
        """With the rows that differ most between the two rules moved on a level; and the rule that is then in force."""
        with np.errstate(all="ignore"):
            errors = np.nan_to_num((self._logs(scalars, finer) - self._logs(scalars, rule)) ** 2, posinf=1.0).sum(0)
        order = np.argsort(errors)
        is_marked = np.ones(len(errors), int)
        is_marked[order[np.cumsum(errors[order]) < (1 - MARKED) * errors.sum()]] = 0
        if is_marked.mean() > MOST_MARKED:
            return self, finer
        lags = self.lags - is_marked
        return Grading(self.whole, lags - lags.min()), rule._replace(row=rule.row - int(lags.min()))

    def _logs(self, scalars: Array, rule: Resolution) -> Array:
        logs = np.empty((len(scalars), len(self.lags)))
        for batch, chunk, log, _ in evaluate.run(self.chunks, scalars, None, Request(rule)):
            logs[batch, self._units[chunk]] = log
        return logs


def can_be_graded(chunks: Sequence[UnitChunk]) -> bool:
    """Whether all the units are rows that read no field, on rules without noise."""
    return all(len(c.parts) == 1 and not (c.latents or c.parts[0].sites or "sobol" in c.kinds()) for c in chunks)
