"""Chunks of a model that are evaluated in one go: a group of independent rows, or a run of clusters."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from mismeasure.arrays import Array
from mismeasure.inference.numerics import quadrature
from mismeasure.inference.numerics.segment_sum import SegmentSum
from mismeasure.inference.units.bound_model import Prepared
from mismeasure.inference.units.cluster_modes import Density, find_modes, spread, stencil
from mismeasure.inference.units.request import LEVELS, Request, Resolution
from mismeasure.inference.units.row_pattern import PatternMeans, RowPattern
from mismeasure.model.description import Latent
from mismeasure.model.priors import LOG_TWO_PI

Given = Callable[[Array, Request], tuple[Array, list[PatternMeans]]]


@dataclass(frozen=True, eq=False)
class ChunkPart:
    """The rows of one pattern within a chunk. `unit` says whose each row is, `shared` maps its variables to
    the cluster's, and `sites` maps its other outside variables to the values that the field supplies."""

    pattern: RowPattern
    unit: SegmentSum
    shared: Mapping[str, int] = field(default_factory=dict)
    sites: dict[str, SegmentSum] = field(default_factory=dict)

    @property
    def group(self) -> RowPattern:
        return self.pattern

    def from_field(self, sites: Array | None) -> dict[str, Array]:
        return {name: segments.gather(sites) for name, segments in self.sites.items()} if sites is not None else {}


@dataclass(frozen=True, eq=False)
class UnitChunk:
    """`size` independent units. With no `latents`, the units are the rows of the one part. Otherwise each is a
    cluster whose parts' rows share these values, which adaptive quadrature integrates out. If the cluster
    `is_gaussian` in them, one Newton step and a few nodes are exact."""

    size: int
    parts: Sequence[ChunkPart]
    latents: Sequence[Latent] = ()
    is_gaussian: bool = False

    @property
    def members(self) -> Sequence[ChunkPart]:
        return self.parts

    def kinds(self) -> set[str]:
        return set().union(
            *(m.pattern.kinds() for m in self.parts), ["cluster"] if self.latents and not self.is_gaussian else []
        )

    def most_nodes(self, resolution: Resolution) -> int:
        own = quadrature.count_nodes(len(self.latents), resolution.cluster, False)
        return max(own, *(part.pattern.row_nodes(resolution) for part in self.parts))

    def width(self, request: Request) -> float:
        nodes = quadrature.count_nodes(len(self.latents), request.resolution.cluster, False) if self.latents else 1
        if self.is_gaussian and not request.moments:
            nodes = stencil(len(self.latents))[0].shape[1]
        if self.latents and request.rng is not None:
            nodes = max(nodes, self._draw_nodes(request))
        return nodes * sum(m.pattern.width(request.value_only if self.latents else request) for m in self.parts)

    def cost(self, request: Request) -> float:
        return self.width(request)

    def _draw_nodes(self, request: Request) -> int:
        if self.is_gaussian and request.picks is None:
            return 1
        is_curved = any(equation.curved for part in self.parts for equation in part.pattern.equations)
        is_fine = is_curved or request.picks is not None
        return quadrature.count_draw_nodes(len(self.latents), request.resolution.cluster, False, is_fine)

    def integrate(self, scalars: Array, sites: Array | None, request: Request) -> tuple[Array, list[PatternMeans]]:
        """Each unit's log integral, and the parts' posterior means. `sites` may have an axis before the batch."""
        shape = (len(scalars), self.size) if sites is None else (*sites.shape[:-1], self.size)
        prepared = [part.pattern.prepare(scalars) for part in self.parts]
        if not self.latents:
            (part,) = self.parts
            log, means = part.pattern.integrate(prepared[0], part.from_field(sites), shape, request)
            return log, [PatternMeans(part.pattern, prepared[0], means)]
        given = self._given(self.parts, prepared, sites)
        # The search only places the nodes, so a coarser rule serves within it.
        rough = Request(request.resolution._replace(**{k: max(getattr(request.resolution, k) - 1, 0) for k in LEVELS}))

        def density_at(parts: Sequence[ChunkPart], points: Array | None) -> Density:
            if points is None:
                own = given if parts is self.parts else self._given(parts, prepared, sites)
            else:
                ready = [part.pattern.prepare(scalars[points]) for part in parts]
                own = self._given(parts, ready, None if sites is None else sites[:, points])
            return lambda nodes: own(nodes, rough)[0]

        searched = (1, *shape[1:]) if request.small_shifts and not self.is_gaussian else shape
        centre = np.broadcast_to(np.stack([v.guess for v in self.latents], -1), (*searched, len(self.latents)))
        spreads = np.array([latent.scale for latent in self.latents])
        scales = 1 / np.maximum(1 / spreads, self._steepness(prepared))
        # A guess could lie far up an exponential wall. Then start from the values' own law, whose parts come first.
        if (scales < 0.5 * spreads).any():
            laws = [part for part in self.parts if self.latents[0].name in part.shared]
            centre = find_modes(partial(density_at, laws), centre, spreads, False)[0]
        centre, root = find_modes(partial(density_at, self.parts), centre, scales, self.is_gaussian)
        return self._over_clusters(given, np.broadcast_to(centre, (*shape, len(self.latents))), root, request)

    def _given(self, parts: Sequence[ChunkPart], prepared: list[list[Prepared]], sites: Array | None) -> Given:
        """The parts' integrals as a function of the clusters' values. Nodes with a shift axis of length one are
        evaluated at the first shift alone."""
        outside = [part.from_field(sites) for part in parts]

        def given(nodes: Array, request: Request) -> tuple[Array, list[PatternMeans]]:
            log, values = self._fill_known(nodes)
            outcomes = []
            for part, ready, supplied in zip(parts, prepared, outside):
                supplied = {name: shifts[: nodes.shape[-3]] for name, shifts in supplied.items()}
                supplied |= {name: part.unit.gather(values[j]) for name, j in part.shared.items()}
                own, means = part.pattern.integrate(ready, supplied, (*log.shape[:-1], part.pattern.size), request)
                part.unit.add(own, log)
                outcomes.append(PatternMeans(part.pattern, ready, means))
            return log, outcomes

        return given

    def _steepness(self, prepared: list[list[Prepared]]) -> Array:
        """How fast each shared value moves a log or logit predictor, as (batch, 1, value)."""
        slopes = [np.zeros((1, 1)) for _ in self.latents]
        for part, ready in zip(self.parts, prepared):
            for name, j in part.shared.items():
                slopes[j] = np.maximum(slopes[j], part.pattern.steepness(ready, name))
        return np.stack(np.broadcast_arrays(*slopes), -1)

    def _fill_known(self, nodes: Array) -> tuple[Array, list[Array]]:
        """Where a value is known its axis is idle, and gets a density that integrates to one."""
        log, values = np.zeros(nodes.shape[1:]), list(nodes)
        for j, latent in enumerate(self.latents):
            if latent.known is not None:
                idle = -0.5 * (((nodes[j] - latent.guess) / latent.scale) ** 2 + LOG_TWO_PI) - np.log(latent.scale)
                log += np.where(np.isnan(latent.known), 0.0, idle)
                values[j] = np.where(np.isnan(latent.known), nodes[j], latent.known)
        return log, values

    def _over_clusters(
        self, given: Given, centre: Array, root: Array, request: Request
    ) -> tuple[Array, list[PatternMeans]]:
        shape, size, level = centre.shape[:-1], len(self.latents), request.resolution.cluster
        if self.is_gaussian and request.rng is None and not request.moments:
            rule = quadrature.gaussian_rule(size, bool(request.order)).aligned(len(shape))
        elif request.rng is None:
            rule = quadrature.rule(size, level, self.size).aligned(len(shape))
        else:
            rule = quadrature.random_rule(size, self._draw_nodes(request), shape, request.rng)
        nodes = spread(centre, root, rule.nodes)
        log, outcomes = given(nodes, request if request.rng is None else request.value_only)
        log, shares = quadrature.normalise(log + rule.log_weights)
        log += np.log(np.abs(root[..., 0, 0] if size == 1 else np.linalg.det(root)))
        if request.picks is not None:
            values = self._fill_known(np.array(quadrature.pick_at(shares, list(nodes), request.picks)))[1]
            outcomes[0].means.update({("picked", v.name): value for v, value in zip(self.latents, values)})
            return log, outcomes[:1]
        if request.rng is not None:
            return log, given(np.array(quadrature.pick(shares, list(nodes), request.rng)), request)[1]
        for part, outcome in zip(self.parts, outcomes):
            own = part.unit.gather(shares) if outcome.means else shares
            outcome.means.update({key: quadrature.average(own, mean) for key, mean in outcome.means.items()})
        return log, outcomes
