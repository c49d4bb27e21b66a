"""The integral over each row's own values, in rows that share a pattern of known, hidden and bounded ones."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from mismeasure.arrays import Array, Numeric
from mismeasure.exceptions import ModelError
from mismeasure.inference.numerics import quadrature
from mismeasure.inference.numerics.small_matrices import total
from mismeasure.inference.units.bound_model import BoundTable
from mismeasure.inference.units.follow_up.conditional import FollowUpConditional
from mismeasure.inference.units.follow_up.plan import with_time_nodes
from mismeasure.inference.units.gaussian_conditioning import GaussianConditional, Means, PreparedRows, Values
from mismeasure.inference.units.joint_normal import JointNormal
from mismeasure.inference.units.request import Request, Resolution
from mismeasure.inference.units.routes import Route
from mismeasure.inference.units.slots import Slots, interchangeable, joint_equations
from mismeasure.model.description import Latent
from mismeasure.model.likelihoods.base import SAMPLING_WEIGHT
from mismeasure.model.likelihoods.categorical import MultinomialLikelihood

MOST_COMBINATIONS = 1024  # of the classes of one row's discrete values, as of ten binary ones
MOST_ON_NODES = 12
PASSES = 100  # over an array, in the unit of cost; a normal probability with its inverse takes about as long

Integral = Callable[[PreparedRows, Values, tuple[int, ...], Request], tuple[Numeric, Means]]


@dataclass(frozen=True, eq=False)
class PatternMeans:
    """A pattern's posterior means at a batch of parameter values."""

    pattern: "RowPattern"
    prepared: PreparedRows
    means: Means


class RowPattern:
    """A row's integral over its classes k, its awkward values x and its hidden values z, nested in that order:

        p(row) = sum_k  sum_nodes weight(x | k)  integral p(row, k, x, z) dz.

    The innermost is `GaussianConditional`. A value is awkward if it is bounded or enters non-linearly: see `Route`.
    Whatever is wanted of the posterior is a mean, such as a score or a moment. Each level averages those of the level
    within it by its terms' shares. For a draw, each level picks one term by its share and goes on from that alone.

    `supplied` values come from outside, at each call. Those in `scored`, named with their scales, come from the field.
    `equations` are those that are left once `joint` has taken its own and `slots` have replaced their variables.
    """

    def __init__(self, rows: BoundTable, supplied: frozenset[str], scored: Mapping[str, float]) -> None:
        self.rows, self.size, self.scored = rows, rows.size, scored
        gathered = joint_equations(rows, supplied)
        self.slots = Slots(interchangeable(rows, supplied, gathered), rows.size)
        apart = (equation for equation in rows.equations if equation.observed.any() and equation not in gathered)
        own = [latent for latent in rows.latents if latent.name not in supplied]
        named = [latent for latent in own if latent.name not in self.slots.names]
        self.known = {v.name: v.known for v in named if v.known is not None and not np.isnan(v.known[0])}
        self.equations = [with_time_nodes(self.slots.rewritten(e).given(self.known).compacted()) for e in apart]
        self.joint = JointNormal(gathered, own, self.known, self.slots, rows.weights) if gathered else None
        self._responses = [e.response for e in self.equations if e.response and e.response in self.slots.names]
        unknown = [latent for latent in named if latent.name not in self.known] + self.slots.latents
        self.discrete = {latent.name: latent.classes for latent in unknown if latent.classes}
        self.combinations = math.prod(self.discrete.values())
        binary = {name: count for name, count in self.discrete.items() if count == 2}
        self._axes = [binary] * bool(binary) + [{name: count} for name, count in self.discrete.items() if count != 2]
        self._continuous = [latent for latent in unknown if not latent.classes]
        self._exact = Route(self.equations, self._continuous, truncated=True)
        self.on_nodes = self._exact.on_nodes
        if self.combinations > MOST_COMBINATIONS or len(self.on_nodes) > MOST_ON_NODES:
            raise ModelError(
                f"One row's unknown binary values and classes have {self.combinations:,} combinations, and "
                f"{len(self.on_nodes)} of its values are censored or enter non-linearly. The limits are "
                f"{MOST_COMBINATIONS:,} and {MOST_ON_NODES}."
            )

    @cached_property
    def _propagated(self) -> Route:
        return Route(self.equations, self._continuous, truncated=False) if self._exact.bounded_nodes else self._exact

    def _route(self, resolution: Resolution) -> Route:
        return self._exact if resolution.truncated > self._exact.is_sobol else self._propagated

    def kinds(self) -> set[str]:
        """The fields of `Resolution` that matter here."""
        exact = self._exact
        inner = exact.follow_up.kind if exact.follow_up else "predictor"
        used = {inner: exact.has_predictor_integral, "truncated": exact.bounded_nodes}
        kinds = {kind for kind, is_used in used.items() if is_used}
        for route in (route for route in (exact, self._propagated) if route.on_nodes):
            kinds |= {"sobol" if route.is_sobol else "row", *["adapted"] * bool(route.passes)}
        return kinds

    def row_nodes(self, resolution: Resolution) -> int:
        route = self._route(resolution)
        return (route.follow_up or route).count_nodes(resolution)

    def width(self, request: Request) -> float:
        """Roughly the entries in the largest array, for each parameter point. Many values in a row need an array for
        each pair, which counts for more."""
        levels = request.resolution
        route = self._route(levels)
        nodes = route.count_nodes(levels)
        line = quadrature.NODES[levels.predictor] if route.has_predictor_integral else 1
        if request.rng is not None:
            nodes, line = route.count_draw_nodes(request), line if route.on_nodes else 12 * line
            line = max(line, 16 * route.bounded_nodes)
        over_time = route.follow_up.width(request) if route.follow_up else 0
        return self.size * self.combinations * nodes * max(line / 4, over_time, 1, (len(self._continuous) / 4) ** 2)

    def cost(self, resolution: Resolution) -> float:
        """Of one evaluation, in rough units of a row with one-dimensional quadrature."""
        route, values = self._route(resolution), len(self._continuous) + len(self.discrete)
        line = quadrature.NODES[resolution.predictor] if route.has_predictor_integral else 1
        algebra = (values - 1) * (6 * values + len(route.hidden) ** 2) / PASSES
        algebra += route.follow_up.width(Request(resolution)) if route.follow_up else 0
        bounds = route.bounded_nodes + 3 * len(route.hidden_bounds) * (0.5 + len(route.hidden) ** 2 / PASSES)
        nodes = self.combinations * route.count_nodes(resolution) * (1 + route.passes * resolution.adapted)
        return self.size * (
            nodes * (max(line / 4, 1) + algebra + bounds) + (self.joint.cost / PASSES if self.joint else 0)
        )

    def prepare(self, scalars: Array) -> PreparedRows:
        equations = [(equation, equation.prepare(scalars)) for equation in self.equations]
        return PreparedRows(equations, self.joint.prepare(scalars) if self.joint else None)

    def steepness(self, prepared: PreparedRows, name: str) -> Numeric:
        """Roughly how many units of a log or logit predictor one unit of a variable is worth."""
        return total(
            [
                np.abs(coefficient) * term.typical_weight
                for equation, ready in prepared.equations
                for term, coefficient in zip(equation.terms, ready.coefficients)
                if name in term.plain and equation.likelihood.log_scale
            ]
        )

    def is_linear_in(self, names: frozenset[str]) -> bool:
        """Whether these supplied variables only shift Gaussian or log-scale predictors: their information is exact."""
        route, terms = self._exact, [feature.term for feature in self.joint.features] if self.joint else []
        terms += [term for equation in self.equations for term in equation.terms]
        unknown, touched = names.union(route.hidden, route.on_nodes), [e for e in self.equations if e.variables & names]
        if any(isinstance(e.likelihood, MultinomialLikelihood) for e in touched):  # its predictors are coupled
            return False
        if any(not (e.is_gaussian or e.likelihood.log_scale) or e.in_sd & names for e in touched):
            return False
        return all(not t.curved & names and len(t.variables & unknown) == 1 for t in terms if t.variables & names)

    def integrate(
        self, prepared: PreparedRows, supplied: Values, shape: tuple[int, ...], request: Request
    ) -> tuple[Array, Means]:
        """Each row's log integral and posterior means. All broadcast to `shape`, whose last axis is the rows."""
        log, means = self._over_classes(prepared, {**supplied, **self.known}, shape, request)
        log = total([log, self.slots.log_padding])
        return _full(log, shape), means

    def _over_classes(
        self, prepared: PreparedRows, values: Values, shape: tuple[int, ...], request: Request, depth: int = 0
    ) -> tuple[Numeric, Means]:
        """Each factor has an axis of its own, so an equation is evaluated only at the classes that it reads."""
        if depth == len(self._axes):
            return self._with_responses(prepared, values, shape, request)
        counts, inner = self._axes[depth], partial(self._over_classes, depth=depth + 1)
        corners = np.indices([*counts.values()], dtype=float).reshape(len(counts), -1, *[1] * len(shape))
        return _mix(inner, prepared, values, dict(zip(counts, corners)), 0.0, shape, request)

    def _with_responses(
        self, prepared: PreparedRows, values: Values, shape: tuple[int, ...], request: Request
    ) -> tuple[Numeric, Means]:
        """The law of a binary variable reads it by its own name, whichever slot holds it."""
        if self._responses:
            values = {**values, **{name: self.slots.value(name, values) for name in self._responses}}
        return self._over_nodes(prepared, values, shape, request)

    def _over_nodes(
        self, prepared: PreparedRows, values: Values, shape: tuple[int, ...], request: Request
    ) -> tuple[Numeric, Means]:
        route = self._route(request.resolution)
        if not route.on_nodes:
            return self._innermost(prepared, values, shape, request)

        def log_density(nodes: Values) -> Numeric:
            return self._innermost(prepared, {**values, **nodes}, shape, request.value_only)[0]

        return _mix(
            self._innermost,
            prepared,
            values,
            *route.nodes(prepared, values, shape, request, log_density),
            shape,
            request,
        )

    def _innermost(
        self, prepared: PreparedRows, values: Values, shape: tuple[int, ...], request: Request
    ) -> tuple[Numeric, Means]:
        route = self._route(request.resolution)
        level = route.follow_up.level(request.resolution) if route.follow_up else request.resolution.predictor
        kind = FollowUpConditional if route.follow_up else GaussianConditional
        conditional = kind(prepared, values, route.hidden, level, request.order, route.hidden_bounds)
        newton = {name: scale for name, scale in request.newton.items() if name in values} if request.newton else {}
        means = conditional.scores(request.parameters, newton or (self.scored if request.sites else {}))
        if newton:
            means |= conditional.information(newton)
        for latent in self.rows.latents if request.moments else ():
            if (name := latent.name) in request.moments:
                moments: Sequence[Numeric]
                if latent.is_factor:
                    moments = [1.0 * (values[name] == k) for k in range(latent.classes)]
                elif name in self.slots.names:
                    moments = self.slots.moments(name, conditional.moments)
                else:
                    moments = conditional.moments(name, latent.guess)
                if request.mixing:
                    moments = self._by_class(request.mixing, values, [1.0, *moments[:3]])
                means |= {("moment", name, k): moment for k, moment in enumerate(moments)}
        if request.rng is not None:
            drawn = {**values, **conditional.draw(shape, request.rng)}
            drawn |= {name: self.slots.value(name, drawn) for name in self.slots.names}
            means |= {("draw", latent.name): drawn[latent.name] for latent in self.rows.latents}
        return conditional.log, means

    def _by_class(self, mixing: Sequence[Latent], values: Values, moments: Sequence[Numeric]) -> list[Numeric]:
        label: Numeric = 0.0
        for latent in mixing:
            own = self.slots.value(latent.name, values) if latent.name in self.slots.names else values[latent.name]
            label = label * latent.classes + own
        return [np.equal(label, k) * moment for k in range(math.prod(v.classes for v in mixing)) for moment in moments]

    def add_gradient(self, outcome: PatternMeans, gradient: Array) -> None:
        """Sum the rows' scores, times any sampling weights, into the gradient in the scalars."""
        means, shape, weights = outcome.means, (*gradient.shape[:-1], self.size), self.rows.weights

        def plain(*key: object) -> Array:
            return _full(means.get(key, 0.0), shape)

        def full(*key: object) -> Array:
            return plain(*key) if weights is None else plain(*key) * weights

        for equation, prepared in outcome.prepared.equations:
            name = equation.name
            if len(equation.coefficients):
                gradient[..., equation.coefficients] += full(name, "slope") @ equation.design.T
            for part, terms in (("term", equation.terms), ("log_sd", equation.log_sd)):
                for k, term in enumerate(terms):
                    if term.varies:
                        term.add_scores(full(name, part, k), gradient)
            if equation.estimated:
                statistics = {key[2]: plain(*key) for key in means if key[:2] == (name, "statistic")}
                state = prepared.state if weights is None else {**prepared.state, SAMPLING_WEIGHT: weights}
                scores = equation.likelihood.gradient(plain(name, "slope"), statistics, state)
                for label in equation.estimated:
                    gradient[..., equation.hyperparameters[label]] += scores[label]
        if self.joint and outcome.prepared.joint:
            first = [full("joint", i) for i in range(len(self.joint.features))]
            second = [[full("joint", i, j) for j in range(i + 1)] for i in range(len(first))]
            self.joint.add_gradient(outcome.prepared.joint, first, second, gradient)


def _full(values: Numeric, shape: tuple[int, ...]) -> Array:
    return np.asarray(values) if np.shape(values) == shape else np.broadcast_to(values, shape)


def _mix(
    inner: Integral,
    prepared: PreparedRows,
    values: Values,
    nodes: Mapping[str, Array],
    log_weights: Numeric,
    shape: tuple[int, ...],
    request: Request,
) -> tuple[Array, Means]:
    """Weigh an inner integral over `nodes`, which run along a new first axis.

    The information of a mixture is the mean of its terms', less the covariance of their scores (Louis's identity).
    """
    wide = (len(next(iter(nodes.values()))), *shape)
    log, means = inner(prepared, {**values, **nodes}, wide, request if request.rng is None else request.value_only)
    log, shares = quadrature.normalise(np.broadcast_to(total([log, log_weights]), wide))
    if request.rng is None:
        mixed: Means = {key: quadrature.average(shares, mean) for key, mean in means.items()}
        moves = {
            a: means["variable", a] - mixed["variable", a] for a in request.newton or () if ("variable", a) in means
        }
        for a, b in ((a, b) for a in moves for b in moves if b <= a):
            key = "information", a, b
            mixed[key] = mixed.get(key, 0.0) - quadrature.average(shares, moves[a] * moves[b])
        return log, mixed
    if request.resampled in nodes:
        picked = quadrature.pick_evenly(shares, nodes[request.resampled], request.rng)
        return log, {("resampled", request.resampled): picked}
    chosen = dict(zip(nodes, quadrature.pick(shares, list(nodes.values()), request.rng)))
    return log, inner(prepared, {**values, **chosen}, shape, request)[1]
