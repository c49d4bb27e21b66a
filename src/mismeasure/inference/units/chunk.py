"""Chunks of a model that are evaluated in one go: a group of independent rows, or a run of clusters."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from mismeasure.arrays import Array, Numeric
from mismeasure.inference.numerics import quadrature
from mismeasure.inference.numerics.segment_sum import SegmentSum
from mismeasure.inference.numerics.small_matrices import Matrix
from mismeasure.inference.units.clusters.modes import (
    MOST_STEPS,
    ClusterSearch,
    Density,
    Derivatives,
    by_newton,
    by_stencil,
    spread,
    stencil,
)
from mismeasure.inference.units.clusters.values import is_bounded, within_bounds
from mismeasure.inference.units.gaussian_conditioning import PreparedRows
from mismeasure.inference.units.request import FIRST, LEVELS, Request, Resolution
from mismeasure.inference.units.row_pattern import PatternMeans, RowPattern
from mismeasure.model.description import Latent
from mismeasure.model.priors import LOG_TWO_PI

NEWTON_STEPS = 3  # that a search for the clusters' modes usually takes
MANY_ROWS = 1000  # from which a hundred nodes for each draw of the clusters would take seconds
MOST_PAIRS = 8


@dataclass(frozen=True, eq=False)
class ChunkPart:
    """The rows of one pattern within a chunk. `unit` says whose each row is, `shared` maps its variables to
    the cluster's, and `sites` maps its other outside variables to the values that the field supplies.
    `held` has the rows' values of those of the cluster's variables that are not integrated over."""

    pattern: RowPattern
    unit: SegmentSum
    shared: Mapping[str, int] = field(default_factory=dict)
    sites: dict[str, SegmentSum] = field(default_factory=dict)
    held: Mapping[str, Array] = field(default_factory=dict)

    def outside(self, sites: Array | None) -> dict[str, Array]:
        read = {name: segments.gather(sites) for name, segments in self.sites.items()} if sites is not None else {}
        return {**self.held, **read}


@dataclass(frozen=True, eq=False)
class UnitChunk:
    """`size` independent units. With one part, the units are its rows. Otherwise each is a
    cluster whose parts' rows share any `latents`, which adaptive quadrature integrates out. If the cluster
    `is_gaussian` in them, one Newton step and a few nodes are exact."""

    size: int
    parts: Sequence[ChunkPart]
    latents: Sequence[Latent] = ()
    is_gaussian: bool = False

    @cached_property
    def weights(self) -> Array | None:
        """Each unit's sampling weight, if there are any."""
        weights = np.empty(self.size)
        for part in self.parts:
            if part.pattern.rows.weights is None:
                return None
            weights[part.unit.index] = part.pattern.rows.weights
        return weights

    def kinds(self) -> set[str]:
        return set().union(
            *(m.pattern.kinds() for m in self.parts), ["cluster"] if self.latents and not self.is_gaussian else []
        )

    def most_nodes(self, resolution: Resolution) -> int:
        return max(self._nodes(Request(resolution)), *(part.pattern.row_nodes(resolution) for part in self.parts))

    def _nodes(self, request: Request) -> int:
        if not self.latents:
            return 1
        if self._bounded:
            return quadrature.count_nodes(len(self.latents), _bounded_level(request), self._bounded > 1)
        level = -2 if self.is_gaussian and not request.moments else request.resolution.cluster
        return quadrature.count_cluster_nodes(self._is_direct, level)

    @cached_property
    def _is_direct(self) -> tuple[bool, ...]:
        """For each value, whether a non-Gaussian equation reads it."""
        equations = ((part, e) for part in self.parts for e in part.pattern.equations if not e.is_gaussian)
        direct = {j for part, e in equations for name, j in part.shared.items() if name in e.variables}
        return tuple(j in direct for j in range(len(self.latents)))

    @cached_property
    def _bounded(self) -> int:
        return sum(bool(is_bounded(latent).any()) for latent in self.latents)

    @cached_property
    def _is_linear(self) -> bool:
        return all(part.pattern.is_linear_in(frozenset(part.shared)) for part in self.parts)

    def width(self, request: Request) -> float:
        """Roughly the entries in the largest array, for each parameter point."""
        if not self.latents:
            return sum(part.pattern.width(request) for part in self.parts)
        nodes = max(self._nodes(request), 0 if request.rng is None else self._draw_nodes(request))
        return nodes * sum(part.pattern.width(request.value_only) for part in self.parts)

    def cost(self, request: Request) -> float:
        """Of one evaluation, in the units of `RowPattern.cost`."""
        search = 0 if not self.latents else 1 if self.is_gaussian else NEWTON_STEPS
        if self.latents and not self._is_linear and request.resolution.cluster > 0:
            search += len(stencil(len(self.latents))[1])
        return (self._nodes(request) + search) * sum(part.pattern.cost(request.resolution) for part in self.parts)

    @cached_property
    def _is_curved(self) -> bool:
        return any(equation.curved & part.shared.keys() for part in self.parts for equation in part.pattern.equations)

    def _draws_in_pairs(self, request: Request) -> bool:
        """Whether the rows are many, and the first rule passed its check, so that the clusters are nearly Gaussian."""
        is_plain = not (self.is_gaussian or self._is_curved or self._bounded) and request.picks is None
        is_large = sum(part.pattern.size for part in self.parts) >= MANY_ROWS
        return is_plain and is_large and request.resolution.cluster <= FIRST.cluster

    def _draw_nodes(self, request: Request) -> int:
        if self.is_gaussian and request.picks is None:
            return 1
        if self._draws_in_pairs(request):
            return 2 * MOST_PAIRS
        is_curved = any(equation.curved for part in self.parts for equation in part.pattern.equations)
        is_fine = is_curved or request.picks is not None
        return quadrature.count_draw_nodes(len(self.latents), request.resolution.cluster, False, is_fine)

    def integrate(self, scalars: Array, sites: Array | None, request: Request) -> tuple[Array, list[PatternMeans]]:
        """Each unit's log integral, and the parts' posterior means. `sites` may have an axis before the batch."""
        shape = (len(scalars), self.size) if sites is None else (*sites.shape[:-1], self.size)
        prepared = [part.pattern.prepare(scalars) for part in self.parts]
        if len(self.parts) == 1 and not self.latents:
            (part,) = self.parts
            log, means = part.pattern.integrate(prepared[0], part.outside(sites), shape, request)
            return log, [PatternMeans(part.pattern, prepared[0], means)]
        given = _GivenClusters(self.latents, self.parts, prepared, sites)
        if not self.latents:
            return given.integrate(np.empty((0, *shape)), request)
        searched = (1, *shape[1:]) if request.small_shifts and not self.is_gaussian else shape
        found = self._find_modes(given, scalars, searched, request.resolution)
        return self._over_clusters(given, found, shape, request)

    def _find_modes(
        self, given: "_GivenClusters", scalars: Array, shape: tuple[int, ...], resolution: Resolution
    ) -> ClusterSearch:
        """The search only places the nodes, so a coarser rule serves within it."""
        rough = resolution._replace(**{kind: max(getattr(resolution, kind) - 1, 0) for kind in LEVELS})
        centre = np.broadcast_to(np.stack([v.guess for v in self.latents], -1), (*shape, len(self.latents)))
        spreads = np.array([latent.scale for latent in self.latents])
        scales = 1 / np.maximum(1 / spreads, self._steepness(given.prepared))

        def derivatives_at(of: _GivenClusters, points: Array | None) -> Derivatives:
            return partial(of.at(scalars, points).derivatives, rough)

        def density_at(points: Array | None) -> Density:
            own = given.at(scalars, points)
            return lambda nodes: own.integrate(nodes, Request(rough))[0]

        # A guess could lie far up an exponential wall. Then start from the values' own law, whose parts come first.
        if (scales < 0.5 * spreads).any():
            laws = sum(self.latents[0].name in part.shared for part in self.parts)
            own = replace(given, parts=self.parts[:laws], prepared=given.prepared[:laws])
            found, _ = by_newton(partial(derivatives_at, own), ClusterSearch.at(centre, spreads), spreads, False)
            centre = found.centre
        start, steps = ClusterSearch.at(centre, scales), MOST_STEPS if self._is_linear else 2 * NEWTON_STEPS
        found, is_settled = by_newton(partial(derivatives_at, given), start, spreads, self.is_gaussian, steps)
        if self._is_linear or (is_settled and resolution.cluster <= 0):
            return found
        return by_stencil(density_at, ClusterSearch.at(found.centre, scales, found.root))

    def _steepness(self, prepared: Sequence[PreparedRows]) -> Array:
        """How fast each shared value moves a log or logit predictor, as (batch, 1, value)."""
        slopes = [np.zeros((1, 1)) for _ in self.latents]
        for part, ready in zip(self.parts, prepared):
            for name, j in part.shared.items():
                slopes[j] = np.maximum(slopes[j], part.pattern.steepness(ready, name))
        return np.stack(np.broadcast_arrays(*slopes), -1)

    def _over_clusters(
        self, given: "_GivenClusters", found: ClusterSearch, shape: tuple[int, ...], request: Request
    ) -> tuple[Array, list[PatternMeans]]:
        size, level = len(self.latents), request.resolution.cluster
        centre, root = np.broadcast_to(found.centre, (*shape, size)), found.root
        if self.is_gaussian and request.rng is None and not request.moments:
            rule = quadrature.gaussian_rule(size, bool(request.order)).aligned(len(shape))
        elif request.rng is None and self._bounded:
            rule = quadrature.rule(size, _bounded_level(request), self.size, self._bounded > 1).aligned(len(shape))
        elif request.rng is None:
            rule = quadrature.cluster_rule(self._is_direct, level, self.size).aligned(len(shape))
        elif self._draws_in_pairs(request):
            # A pair takes care of the skew. What is left is of the order of (sd / scale)^2, and falls with more pairs.
            excess = np.fmax.reduce((root * root).sum(-1) / found.scales**2, axis=None) if self._is_linear else 1
            pairs = int(np.fmin(np.ceil(4 * MOST_PAIRS * excess), MOST_PAIRS))
            rule = quadrature.mirrored_rule(size, pairs, shape, request.rng)
        else:
            rule = quadrature.random_rule(size, self._draw_nodes(request), shape, request.rng)
        if self._bounded:
            (nodes, log_weights), log_volume = within_bounds(rule, centre, root, self.latents), np.zeros(())
        else:
            nodes, log_weights, log_volume = spread(centre, root, rule.nodes), rule.log_weights, _log_determinant(root)
        log, outcomes = given.integrate(nodes, request if request.rng is None else request.value_only)
        log, shares = quadrature.normalise(log + log_weights)
        log += log_volume
        if request.picks is not None:
            values = given.fill_known(np.array(quadrature.pick_at(shares, list(nodes), request.picks)))[1]
            outcomes[0].means.update({("picked", v.name): value for v, value in zip(self.latents, values)})
            return log, outcomes[:1]
        if request.rng is not None:
            return log, given.integrate(np.array(quadrature.pick(shares, list(nodes), request.rng)), request)[1]
        for part, outcome in zip(self.parts, outcomes):
            own = part.unit.gather(shares) if outcome.means else shares
            outcome.means.update({key: quadrature.average(own, mean) for key, mean in outcome.means.items()})
        return log, outcomes


def _bounded_level(request: Request) -> int:
    """A normal that is cut is not Gaussian, however many rows there are, so the smallest rules do not serve."""
    return max(request.resolution.cluster + 1, 0)


def _log_determinant(root: Array) -> Array:
    if np.tril(root, -1).any():
        return np.linalg.slogdet(root)[1]
    return np.log(np.abs(np.prod([root[..., i, i] for i in range(root.shape[-1])], axis=0)))


@dataclass(frozen=True, eq=False)
class _GivenClusters:
    """The integrals of some parts as a function of their clusters' values, which have the axes (value, ..., cluster).

    Values with a shift axis of length one are evaluated at the first shift of the sites alone.
    """

    latents: Sequence[Latent]
    parts: Sequence[ChunkPart]
    prepared: Sequence[PreparedRows]
    sites: Array | None

    def at(self, scalars: Array, points: Array | None) -> "_GivenClusters":
        """At some points of the batch, or at all."""
        if points is None:
            return self
        prepared = [part.pattern.prepare(scalars[points]) for part in self.parts]
        return replace(self, prepared=prepared, sites=None if self.sites is None else self.sites[:, points])

    def fill_known(self, nodes: Array) -> tuple[Array, list[Array]]:
        """Where a value is known its axis is idle, and gets a density that integrates to one."""
        log, values = np.zeros(nodes.shape[1:]), list(nodes)
        for j, latent in enumerate(self.latents):
            if latent.known is not None:
                idle = -0.5 * (((nodes[j] - latent.guess) / latent.scale) ** 2 + LOG_TWO_PI) - np.log(latent.scale)
                log += np.where(np.isnan(latent.known), 0.0, idle)
                values[j] = np.where(np.isnan(latent.known), nodes[j], latent.known)
        return log, values

    def integrate(self, nodes: Array, request: Request, newton: bool = False) -> tuple[Array, list[PatternMeans]]:
        log, values = self.fill_known(nodes)
        outcomes = []
        for part, ready in zip(self.parts, self.prepared):
            supplied = part.outside(None if self.sites is None else self.sites[: nodes.shape[-3]])
            supplied |= {name: part.unit.gather(values[j]) for name, j in part.shared.items()}
            if newton:
                request = replace(request, newton={name: self.latents[j].scale for name, j in part.shared.items()})
            own, means = part.pattern.integrate(ready, supplied, (*log.shape[:-1], part.pattern.size), request)
            part.unit.add(own, log)
            outcomes.append(PatternMeans(part.pattern, ready, means))
        return log, outcomes

    def derivatives(self, resolution: Resolution, centre: Array) -> tuple[Array, list[Numeric], Matrix]:
        """Each cluster's log density, its score, and the lower triangle of its information."""
        log, outcomes = self.integrate(centre, Request(resolution), newton=True)
        score, information = np.zeros(centre.shape), np.zeros((len(centre), *centre.shape))
        for part, outcome in zip(self.parts, outcomes):
            for (kind, *names), mean in outcome.means.items():
                at = sorted((part.shared[name] for name in names), reverse=True)
                is_alias = len(set(at)) < len(set(names))  # two names for one value: the pair comes in both orders
                part.unit.add(2 * mean if is_alias else mean, (score if kind == "variable" else information)[*at])
        for j, latent in enumerate(self.latents):
            if latent.known is not None:
                is_idle = ~np.isnan(latent.known)
                information[j, ..., is_idle] = information[:, j, ..., is_idle] = 0.0
                information[j, j, ..., is_idle] = latent.scale**-2.0
                score[j] = np.where(is_idle, (latent.guess - centre[j]) / latent.scale**2, score[j])
        return log, list(score), [list(row) for row in information]
