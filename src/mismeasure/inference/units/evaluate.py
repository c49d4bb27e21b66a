"""The evaluator: runs chunks over a batch of parameter values, and gathers what was asked for."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from mismeasure.arrays import Array
from mismeasure.inference.numerics.threads import in_order
from mismeasure.inference.units.chunk import UnitChunk
from mismeasure.inference.units.request import Request
from mismeasure.inference.units.row_pattern import PatternMeans
from mismeasure.progress import beat

BLOCK = 100_000  # entries in one array: enough to hide NumPy's overhead, few enough to stay in cache


@dataclass(frozen=True)
class Totals:
    """The log likelihood, its gradient in the scalars, and its gradient in the sites' values."""

    log: Array
    gradient: Array
    site_scores: Array


def run(
    chunks: Sequence[UnitChunk], scalars: Array, sites: Array | None, request: Request
) -> Iterator[tuple[slice, UnitChunk, Array, list[PatternMeans]]]:
    """Each chunk at each block of the batch, with its units' log integrals and its parts' outcomes.

    `sites` has the axes (shift, batch, site). The shifts of one point are evaluated together, so that they share every
    choice made inside the quadrature and can be differenced.
    """
    tasks, work = [], 0.0
    for chunk in chunks:
        width = chunk.width(request) * (1 if sites is None else len(sites))
        blocks, work = -(-len(scalars) // max(int(BLOCK / width), 1)), work + width * len(scalars)
        tasks += [(slice(len(scalars) * k // blocks, len(scalars) * (k + 1) // blocks), chunk) for k in range(blocks)]

    def integrate(task: tuple[slice, UnitChunk]) -> tuple[slice, UnitChunk, Array, list[PatternMeans]]:
        batch, chunk = task
        return batch, chunk, *chunk.integrate(scalars[batch], None if sites is None else sites[:, batch], request)

    is_random = request.rng is not None or request.shifter is not None
    for result in in_order(integrate, tasks, parallel=not is_random and work > max(12, len(tasks) / 3) * BLOCK):
        beat()
        yield result


def totals(chunks: Sequence[UnitChunk], scalars: Array, sites: Array | None, request: Request) -> Totals:
    shape = (len(scalars),) if sites is None else sites.shape[:-1]
    site_count = sites.shape[-1] if sites is not None and request.sites else 0
    result = Totals(np.zeros(shape), np.zeros((*shape, scalars.shape[1])), np.zeros((*shape, site_count)))
    for batch, chunk, log, outcomes in run(chunks, scalars, sites, request):
        result.log[..., batch] += log.sum(-1) if chunk.weights is None else log @ chunk.weights
        for part, outcome in zip(chunk.parts, outcomes):
            if request.parameters:
                part.pattern.add_gradient(outcome, result.gradient[..., batch, :])
            for name, segments in part.sites.items() if request.sites else ():
                if ("variable", name) in outcome.means:
                    segments.add(outcome.means["variable", name], result.site_scores[:, batch])
    return result


def unit_logs(chunks: Sequence[UnitChunk], scalars: Array, sites: Array, request: Request) -> Array:
    """Each unit's log integral, chunk after chunk along the last axis."""
    ends = dict(zip(chunks, np.cumsum([chunk.size for chunk in chunks])))
    logs = np.empty((*sites.shape[:-1], ends[chunks[-1]]))
    for batch, chunk, log, _ in run(chunks, scalars, sites, request):
        logs[:, batch, ends[chunk] - chunk.size : ends[chunk]] = log
    return logs


def add_moments(
    chunks: Sequence[UnitChunk],
    scalars: Array,
    sites: Array | None,
    weights: Array,
    request: Request,
    table: str,
    into: Array,
) -> None:
    """Add the weighted moments of one latent of `table` to `into`, of shape (moment, rows)."""
    (name,) = request.moments
    having = [chunk for chunk in chunks if any(table in part.pattern.rows.origin for part in chunk.parts)]
    for batch, _, _, outcomes in run(having, scalars, sites, request):
        own = weights[..., batch]
        for outcome in (outcome for outcome in outcomes if table in outcome.pattern.rows.origin):
            size = outcome.pattern.size
            for k in range(len(into)):
                moment = np.broadcast_to(outcome.means["moment", name, k], (*own.shape, size))
                into[k, outcome.pattern.rows.origin[table]] += own.ravel() @ moment.reshape(-1, size)
