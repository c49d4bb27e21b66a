"""Rows that share a pattern of known, hidden and bounded values, and the integral over each row's own values."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from mismeasure.arrays import Array, Numeric
from mismeasure.exceptions import ModelError
from mismeasure.inference.numerics import quadrature
from mismeasure.inference.numerics.small_matrices import total
from mismeasure.inference.units.bound_model import BoundEquation, BoundTable, Prepared
from mismeasure.inference.units.gaussian_conditioning import GaussianConditional, Means, Values
from mismeasure.inference.units.genz import Bounds, place, recentre
from mismeasure.inference.units.request import Request, Resolution
from mismeasure.model.description import Latent

MOST_COMBINATIONS = 1024  # of the classes of one row's discrete values, as of ten binary ones
MOST_ON_NODES = 12


@dataclass(frozen=True, eq=False)
class PatternMeans:
    """A group's posterior means at a batch of parameter values."""

    pattern: "RowPattern"
    prepared: list[Prepared]
    means: Means


def _unknown(latent: Latent) -> Array:
    return np.ones(len(latent.guess), bool) if latent.known is None else np.isnan(latent.known)


def _bounded(latent: Latent) -> Numeric:
    return sum(np.isfinite(bound) for bound in (latent.lower, latent.upper) if bound is not None) > 0


def patterns(rows: BoundTable, supplied: frozenset[str]) -> Iterator[Array]:
    """The positions of each pattern's rows, rising."""
    digits = [
        _unknown(v) * (1 + _bounded(v))
        for v in rows.latents
        if v.name not in supplied and any(part is not None for part in (v.known, v.lower, v.upper))
    ]
    digits += [e.observed for e in rows.equations if not e.is_gaussian and not e.observed.all()]
    if not digits:
        yield np.arange(rows.size)
        return
    code = np.zeros(rows.size, int)
    for digit in digits:
        code = 3 * (np.unique(code, return_inverse=True)[1] if code.max() > 2**60 else code) + digit
    order = np.argsort(code, kind="stable")
    yield from np.split(order, np.flatnonzero(np.diff(code[order])) + 1)


def _is_linear(equation: BoundEquation, names: set[str]) -> bool:
    return all(not names & term.curved and len(names.intersection(term.plain)) <= 1 for term in equation.terms)


def _foldable(equations: list[BoundEquation], candidates: list[str]) -> set[str]:
    """The values with a closed form: jointly linear everywhere, and in at most one non-Gaussian equation."""
    names = set(candidates).difference(*(equation.curved for equation in equations))
    for term in (term for equation in equations for term in equation.terms):
        names.difference_update([name for name in term.plain if name in names][:-1])
    others = sorted((e.variables & names for e in equations if not e.is_gaussian), key=len)
    return names.difference(*others[:-1])


class RowPattern:
    """Sums over the discrete values, within that quadrature for the awkward ones, within that `GaussianConditional`.

    `supplied` values come from outside, at each call. Those in `scored`, named with their scales, come from the field.
    """

    def __init__(self, rows: BoundTable, supplied: frozenset[str], scored: Mapping[str, float]) -> None:
        self.rows, self.size, self.scored = rows, rows.size, scored
        self.equations = [equation.compacted() for equation in rows.equations if equation.observed.any()]
        own = [latent for latent in rows.latents if latent.name not in supplied]
        self.known = {v.name: v.known for v in own if v.known is not None and not np.isnan(v.known[0])}
        self.discrete = {v.name: v.classes for v in own if v.classes and v.name not in self.known}
        self.combinations = math.prod(self.discrete.values())
        unknown = [v for v in own if not v.classes and v.name not in self.known]
        bounds = {v.name: self._bounds(v) for v in unknown}
        free = [name for name, pair in bounds.items() if all(bound is None for bound in pair)]
        foldable = _foldable(self.equations, free)
        self.hidden = {name: j for j, name in enumerate(name for name in free if name in foldable)}
        self.on_nodes = [name for name in bounds if name not in free] + [n for n in free if n not in foldable]
        self.bounds = [bounds[name] for name in self.on_nodes]
        self.is_bounded = len(free) < len(bounds)
        if self.combinations > MOST_COMBINATIONS or len(self.on_nodes) > MOST_ON_NODES:
            raise ModelError(
                f"One row's unknown binary values and classes have {self.combinations:,} combinations, and "
                f"{len(self.on_nodes)} of its values are censored or enter non-linearly. The limits are "
                f"{MOST_COMBINATIONS:,} and {MOST_ON_NODES}."
            )
        self.has_predictor_integral = any(not e.is_gaussian and e.variables & foldable for e in self.equations)
        if self.on_nodes:
            self._plan_proposal({latent.name: latent for latent in unknown})

    @staticmethod
    def _bounds(latent: Latent) -> Bounds:
        lower, upper = (b if b is not None and np.isfinite(b).any() else None for b in (latent.lower, latent.upper))
        return lower, upper

    def _plan_proposal(self, unknown: Mapping[str, Latent]) -> None:
        """Nodes go where the unbounded posterior lies, as far as the linear equations tell."""
        self._proposed = {name: j for j, name in enumerate([*self.on_nodes, *self.hidden])}
        names = set(unknown)
        touching = [k for k, equation in enumerate(self.equations) if equation.variables & names]
        linear = [k for k in touching if _is_linear(self.equations[k], names)]
        others = [k for k in linear if not self.equations[k].is_gaussian]
        self._proposing = [k for k in linear if k not in others[1:]]
        dropped = [self.equations[k] for k in touching if k not in self._proposing]
        # Passes of the rule make up for what the proposal left out: several if that has one mode, which may be sharp.
        self._is_unimodal = len(linear) == len(touching)
        self._guesses = {name: unknown[name].guess for k in touching for name in self.equations[k].in_sd & names}
        self._passes = 0 if self.is_bounded else 3 if dropped and self._is_unimodal else bool(dropped or self._guesses)
        self._is_proposal_exact = len(self.on_nodes) == 1 and not (dropped or others or self._guesses)
        lawless = {equation.response for equation in dropped}
        self._anchors = [(unknown[n].guess, (n in lawless) * unknown[n].scale ** -2.0) for n in self._proposed]

    def kinds(self) -> set[str]:
        """The fields of `Resolution` that matter here."""
        return {kind for kind, used in (("predictor", self.has_predictor_integral), ("row", self.on_nodes)) if used}

    def row_nodes(self, resolution: Resolution) -> int:
        return quadrature.count_nodes(len(self.on_nodes), resolution.row, self.is_bounded)

    def width(self, request: Request) -> float:
        """Roughly the entries in the largest array, for each parameter point."""
        levels, nodes = request.resolution, self.row_nodes(request.resolution)
        line = quadrature.NODES[levels.predictor] if self.has_predictor_integral else 1
        if request.rng is not None:
            nodes, line = self._draw_nodes(request), line if self.on_nodes else 12 * line
        return self.size * self.combinations * nodes * max(line / 4, 1)

    def _draw_nodes(self, request: Request) -> int:
        if not self.on_nodes or (self._is_proposal_exact and not request.resampled):
            return 1
        is_fine = bool(request.resampled) or not self._is_unimodal
        return quadrature.count_draw_nodes(len(self.on_nodes), request.resolution.row, self.is_bounded, is_fine)

    def prepare(self, scalars: Array) -> list[Prepared]:
        return [equation.prepare(scalars) for equation in self.equations]

    def steepness(self, prepared: list[Prepared], name: str) -> Numeric:
        """Roughly how many units of a log or logit predictor one unit of a variable is worth."""
        return total(
            [
                np.abs(coefficient) * term.typical_weight
                for equation, ready in zip(self.equations, prepared)
                for term, coefficient in zip(equation.terms, ready.coefficients)
                if name in term.plain and equation.likelihood.log_scale
            ]
        )

    def integrate(
        self, prepared: list[Prepared], supplied: Values, shape: tuple[int, ...], request: Request
    ) -> tuple[Array, Means]:
        """Each row's log integral and posterior means. All broadcast to `shape`, whose last axis is the rows."""
        log, means = self._over_classes(prepared, {**supplied, **self.known}, shape, request)
        return (log if np.shape(log) == shape else np.broadcast_to(log, shape)), means

    def _over_classes(
        self, prepared: list[Prepared], values: Values, shape: tuple[int, ...], request: Request
    ) -> tuple[Array, Means]:
        if not self.discrete:
            return self._over_nodes(prepared, values, shape, request)
        corners = np.indices([*self.discrete.values()], dtype=float).reshape(len(self.discrete), -1, *[1] * len(shape))
        return _mix(self._over_nodes, prepared, values, dict(zip(self.discrete, corners)), 0.0, shape, request)

    def _over_nodes(
        self, prepared: list[Prepared], values: Values, shape: tuple[int, ...], request: Request
    ) -> tuple[Array, Means]:
        if not self.on_nodes:
            return self._innermost(prepared, values, shape, request)
        size, levels = len(self.on_nodes), request.resolution
        proposing = [(self.equations[k], prepared[k]) for k in self._proposing]
        proposal = GaussianConditional(
            proposing, values, self._proposed, levels.predictor, 2, self._anchors, self._guesses
        )
        mean, covariance = proposal.mean[:size], proposal.covariance[:size]
        rule = quadrature.rule(size, levels.row, self.size, self.is_bounded).aligned(len(shape))
        for _ in range(self._passes):
            nodes, log_weights = place(rule, mean, covariance, self.bounds)
            inner = {**values, **dict(zip(self.on_nodes, nodes))}
            log = self._innermost(prepared, inner, shape, request.value_only)[0]
            mean, covariance = recentre(
                quadrature.normalise(log + log_weights)[1], nodes, covariance, self._is_unimodal
            )
        if request.rng is not None:
            rule = quadrature.random_rule(size, self._draw_nodes(request), shape, request.rng)
        nodes, log_weights = place(rule, mean, covariance, self.bounds)
        return _mix(self._innermost, prepared, values, dict(zip(self.on_nodes, nodes)), log_weights, shape, request)

    def _innermost(
        self, prepared: list[Prepared], values: Values, shape: tuple[int, ...], request: Request
    ) -> tuple[Array, Means]:
        equations = list(zip(self.equations, prepared))
        conditional = GaussianConditional(equations, values, self.hidden, request.resolution.predictor, request.order)
        means = conditional.scores(request.parameters, self.scored if request.sites else {})
        for latent in self.rows.latents if request.moments else ():
            if latent.name in request.moments:
                moments = conditional.moments(latent.name, latent.guess)
                means |= {("moment", latent.name, k): moment for k, moment in enumerate(moments)}
        if request.rng is not None:
            drawn = {**values, **conditional.draw(shape, request.rng)}
            means |= {("draw", latent.name): drawn[latent.name] for latent in self.rows.latents}
        return conditional.log, means

    def add_gradient(self, outcome: PatternMeans, gradient: Array) -> None:
        """Sum the rows' scores into the gradient in the scalars."""
        means, shape = outcome.means, (*gradient.shape[:-1], self.size)

        def full(*key: object) -> Array:
            return means[key] if np.shape(means[key]) == shape else np.broadcast_to(means[key], shape)

        for equation, prepared in zip(self.equations, outcome.prepared):
            name = equation.name
            if len(equation.coefficients):
                gradient[..., equation.coefficients] += full(name, "slope") @ equation.design.T
            for part, terms in (("term", equation.terms), ("log_sd", equation.log_sd)):
                for k, term in enumerate(terms):
                    if term.varies:
                        gradient[..., term.column] += full(name, part, k).sum(-1)
            if equation.estimated:
                statistics = {key[2]: full(*key) for key in means if key[:2] == (name, "statistic")}
                scores = equation.likelihood.gradient(full(name, "slope"), statistics, prepared.state)
                for label in equation.estimated:
                    gradient[..., equation.hyperparameters[label]] += scores[label]


def _mix(
    inner: Numeric,
    prepared: list[Prepared],
    values: Values,
    nodes: Mapping[str, Array],
    log_weights: Numeric,
    shape: tuple[int, ...],
    request: Request,
) -> tuple[Array, Means]:
    """Weigh an inner integral over `nodes`, which run along a new first axis."""
    wide = (len(next(iter(nodes.values()))), *shape)
    log, means = inner(prepared, {**values, **nodes}, wide, request if request.rng is None else request.value_only)
    log, shares = quadrature.normalise(np.broadcast_to(log + log_weights, wide))
    if request.rng is None:
        return log, {key: quadrature.average(shares, mean) for key, mean in means.items()}
    if request.resampled in nodes:
        return log, {
            ("resampled", request.resampled): quadrature.pick_evenly(shares, nodes[request.resampled], request.rng)
        }
    chosen = dict(zip(nodes, quadrature.pick(shares, list(nodes.values()), request.rng)))
    return log, inner(prepared, {**values, **chosen}, shape, request)[1]
