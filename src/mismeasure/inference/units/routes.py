"""Which of a row's continuous values have a closed form, and where the nodes go for the others."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from mismeasure.arrays import Array, Numeric
from mismeasure.inference.numerics import quadrature
from mismeasure.inference.units.bound_model import BoundEquation
from mismeasure.inference.units.follow_up.plan import FollowUpRule, is_follow_up
from mismeasure.inference.units.gaussian_conditioning import GaussianConditional, PreparedRows, Values
from mismeasure.inference.units.genz import Bounds, place, recentre
from mismeasure.inference.units.propagation import propagate
from mismeasure.inference.units.request import Request, Resolution
from mismeasure.model.description import Latent

STEERED_DRAW_NODES = 8  # steered nodes have nearly equal weights, so a pick among few is as good as a draw


def _bounds(latent: Latent) -> Bounds:
    lower, upper = (b if b is not None and np.isfinite(b).any() else None for b in (latent.lower, latent.upper))
    return lower, upper


def _is_linear(equation: BoundEquation, names: set[str]) -> bool:
    return all(not names & term.curved and len(names.intersection(term.plain)) <= 1 for term in equation.terms)


def _foldable(equations: Sequence[BoundEquation], candidates: list[str]) -> set[str]:
    """The values with a closed form: jointly linear everywhere, and in at most one non-Gaussian equation, or
    else in varying hazards, which are integrated together."""
    names = set(candidates).difference(*(equation.curved for equation in equations))
    for term in (term for equation in equations for term in equation.terms):
        names.difference_update([name for name in term.plain if name in names][:-1])
    others = sorted((e.variables & names for e in equations if not (e.is_gaussian or is_follow_up(e))), key=len)
    return names.difference(*others[:-1])


class Route:
    """The `hidden` values are folded by `GaussianConditional`, and the rest are `on_nodes`.

    A bounded value is on nodes if `truncated`. Otherwise it is folded where it can be, and is among `hidden_bounds`.
    """

    def __init__(self, equations: Sequence[BoundEquation], unknown: Sequence[Latent], truncated: bool) -> None:
        bounds = {latent.name: _bounds(latent) for latent in unknown}
        bounded = [name for name, pair in bounds.items() if any(bound is not None for bound in pair)]
        free = [name for name in bounds if name not in bounded]
        foldable = _foldable(equations, free if truncated else bounded + free)
        self.hidden = {name: j for j, name in enumerate(name for name in bounded + free if name in foldable)}
        self.hidden_bounds = {j: bounds[name] for name, j in self.hidden.items() if name in bounded}
        self.on_nodes = [name for name in bounded + free if name not in foldable]
        self._bounds, self.bounded_nodes = [bounds[name] for name in self.on_nodes], len(set(bounded) - foldable)
        self.has_predictor_integral = any(not e.is_gaussian and e.variables & foldable for e in equations)
        self.follow_up = FollowUpRule(equations, self.hidden) if any(map(is_follow_up, equations)) else None
        self.passes, self.is_sobol = 0, not quadrature.is_product(len(self.on_nodes), bool(self.bounded_nodes))
        if self.on_nodes:
            self._plan_proposal(equations, {latent.name: latent for latent in unknown})

    def _plan_proposal(self, equations: Sequence[BoundEquation], unknown: Mapping[str, Latent]) -> None:
        """Nodes go where the posterior lies, as far as the linear equations tell. Passes of the rule make up for the
        equations that this leaves out: several if they leave one mode, which may be sharp."""
        self._proposed = {name: j for j, name in enumerate([*self.on_nodes, *self.hidden])}
        self._proposed_bounds = {len(self.on_nodes) + j: pair for j, pair in self.hidden_bounds.items()}
        self._steering = dict(enumerate(self._bounds[: self.bounded_nodes])) if self.bounded_nodes > 1 else {}
        names = set(unknown)
        touching = [k for k, equation in enumerate(equations) if equation.variables & names]
        linear = [k for k in touching if _is_linear(equations[k], names)]
        others = [k for k in linear if not equations[k].is_gaussian]
        self._proposing = [k for k in linear if k not in others[1:]]
        dropped = [equations[k] for k in touching if k not in self._proposing]
        self._is_unimodal = len(linear) == len(touching)
        self._guesses = {name: unknown[name].guess for k in touching for name in equations[k].in_sd & names}
        if not self.bounded_nodes:
            self.passes = 3 if dropped and self._is_unimodal else int(bool(dropped or self._guesses))
        self._is_proposal_exact = len(self.on_nodes) == 1 and not (dropped or others or self._guesses)
        self._is_close = bool(self._steering) and not (dropped or self._guesses)
        lawless = {equation.response for equation in dropped}
        self._anchors = [(unknown[n].guess, (n in lawless) * unknown[n].scale ** -2.0) for n in self._proposed]

    def _level(self, resolution: Resolution) -> int:
        return (self.is_sobol and resolution.sobol) or resolution.row

    def count_nodes(self, resolution: Resolution) -> int:
        return quadrature.count_nodes(len(self.on_nodes), self._level(resolution), bool(self.bounded_nodes))

    def count_draw_nodes(self, request: Request) -> int:
        if not self.on_nodes or (self._is_proposal_exact and not request.resampled):
            return 1
        if self._is_close and not request.resampled:
            return STEERED_DRAW_NODES
        is_fine = bool(request.resampled) or not self._is_unimodal
        return quadrature.count_draw_nodes(
            len(self.on_nodes), self._level(request.resolution), bool(self.bounded_nodes), is_fine
        )

    def _rule(self, request: Request, shape: tuple[int, ...]) -> quadrature.Rule:
        size, levels = len(self.on_nodes), request.resolution
        if request.rng is not None:
            return quadrature.random_rule(size, self.count_draw_nodes(request), shape, request.rng, self._is_close)
        if request.shifter is not None and self.is_sobol:
            return quadrature.random_rule(size, self.count_nodes(levels), shape, request.shifter, is_close=True)
        return quadrature.rule(size, self._level(levels), shape[-1], bool(self.bounded_nodes)).aligned(len(shape))

    def nodes(
        self,
        prepared: PreparedRows,
        values: Values,
        shape: tuple[int, ...],
        request: Request,
        log_density: Callable[[Values], Numeric],
    ) -> tuple[dict[str, Array], Array]:
        """The values `on_nodes`, along a new first axis, and their log weights. `log_density` is the integrand."""
        size, levels = len(self.on_nodes), request.resolution
        linear = PreparedRows([prepared.equations[k] for k in self._proposing], prepared.joint)
        proposal = GaussianConditional(
            linear, values, self._proposed, levels.predictor, 2, self._proposed_bounds, self._anchors, self._guesses
        )
        mean, covariance = proposal.mean[:size], [row[:size] for row in proposal.covariance[:size]]
        sites: dict[int, tuple[Numeric, Numeric]] = {}
        if self._steering:
            mean, covariance, _, sites = propagate(mean, covariance, self._steering)
        for _ in range(self.passes * levels.adapted):
            nodes, log_weights = place(self._rule(request.value_only, shape), mean, covariance, self._bounds, sites)
            shares = quadrature.normalise(log_density(dict(zip(self.on_nodes, nodes))) + log_weights)[1]
            mean, covariance = recentre(shares, nodes, covariance, self._is_unimodal)
        nodes, log_weights = place(self._rule(request, shape), mean, covariance, self._bounds, sites)
        return dict(zip(self.on_nodes, nodes)), log_weights
