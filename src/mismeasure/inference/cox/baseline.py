"""A Cox baseline with a jump at every event time, eliminated at each point of the parameters.

With jumps h_k at times with d_k events, and H_i their sum over row i's follow-up, the log likelihood is
sum_k d_k log h_k + F(H), where F is the log of the unit integrals. Its maximum has h_k = d_k / R_k, with R_k the risk
set's total of E exp(eta) = -dF/dH_i. The jumps being stationary there, the gradient in the parameters is that at fixed
jumps. With nothing latent one step reaches the maximum, which is Breslow's partial likelihood.

With latent values and small risk sets, maximising is not the same as integrating, and would bias the slopes. Each jump
is uncertain by h_k / sqrt(d_k), so F is then averaged over three values of H that have that spread. That adds the
leading term of Laplace's determinant, and changes nothing where F is linear in H.
"""

import copy
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

import numpy as np

from mismeasure.arrays import Array
from mismeasure.inference.coordinates import Coordinates
from mismeasure.inference.cox.anderson import Anderson
from mismeasure.inference.cox.rough import RoughJumps
from mismeasure.inference.cox.warm_starts import WarmStarts
from mismeasure.inference.numerics.batching import batches
from mismeasure.model.description import Equation, Model, Table
from mismeasure.model.likelihoods import BreslowLikelihood

# How far the jumps may be from their maximum, in their own standard deviations:
FOR_POSTERIOR = 3e-4  # the search for the mode takes differences over a twentieth of one, and quadrature is as fine
FOR_RULES = 5e-3  # the rules of integration set their points about one apart
FOR_LIKELIHOOD = 1e-5  # standard errors come from differences over a hundredth of one
FOR_LATENTS = 0.1  # the step that is then taken removes most of the rest
MOST_PASSES, PATIENCE = 80, 4  # passes in all, and passes without progress at the level of the integrals' own noise
LINEAR = 1.0  # a longer step in the log of a jump is too far from linear to be accelerated
NODES = np.array([2.0, -1.0, -1.0]) / np.sqrt(2)  # of mean zero and variance one, and skewed as a jump's posterior is
# Maximising moves a slope by sum_k (d_k / rows at risk) / sqrt(events) of its sd, times 0.1 to 0.4 as errors grow.
WORTH_AVERAGING = 0.15
USUAL_PASSES = 2
BATCH_ENTRIES = 400_000

Integrate: TypeAlias = Callable[[Array, Array], tuple[Array, Array]]  # F and its gradient, from positions and scalars


class Solved(NamedTuple):
    """At each point: the log likelihood, its gradient in the scalars, and the logs of the jumps."""

    log: Array
    gradient: Array
    log_jumps: Array


class ProfiledBaseline:
    """Where the likelihood's "baseline" holds parameters, each is the common level of some strata's jumps, and only
    their shape is found. `levels` has the column of the scalars that holds each event time's.

    Scalars that are `extended` have a further column for each row of `table`, which holds log H.
    """

    def __init__(self, model: Model, table: Table, equation: Equation, coordinates: Coordinates) -> None:
        likelihood, levels = equation.likelihood, equation.hyperparameters["baseline"]
        assert isinstance(likelihood, BreslowLikelihood)
        self.table, self.rows, self._size = table.name, table.rows, coordinates.size
        self.sets = sets = likelihood.risk_sets(np.asarray(equation.response, float), table.weights)
        self.weights = 1.0 if table.weights is None else table.weights
        sums, counts = sets.over_risk_set(
            np.array([np.broadcast_to(likelihood.level, table.rows), np.ones(table.rows)])
        )
        group = np.rint(sums / counts).astype(int)  # all the rows of a risk set have the same
        self.levels = np.array([*map(coordinates.column, levels if isinstance(levels, tuple) else [levels])])[group]
        # Which event times share each free level, and the variance of that level as each row sees it.
        self._members = 1.0 * (np.unique(group)[:, None] == group)[: None if isinstance(levels, tuple) else 0]
        self._shares = self._members * sets.events / (self._members @ sets.events)[:, None]
        self._level_variance = np.append(0.0, self._shares.sum(0) / sets.events)[sets.exit]
        self._rough = RoughJumps(model, table, equation, coordinates, sets)
        self._is_averaged = (
            bool(equation.variables)
            and table.weights is None
            and ((sets.events / counts).sum() > WORTH_AVERAGING * np.sqrt(sets.events.sum()))
        )
        self.passes = USUAL_PASSES * (len(NODES) if self._is_averaged else 1)
        # Strata take the nodes in turn, so that a cluster which spans them finds their jumps uncorrelated.
        turn = np.append(0, np.repeat(np.arange(len(sets.firsts)), sets.lengths))[sets.exit]
        self._nodes = NODES[(turn + np.arange(len(NODES))[:, None]) % len(NODES)]
        self._memory = WarmStarts(np.empty((0, self._size)), np.empty((0, sets.size)))

    def fork(self) -> "ProfiledBaseline":
        """A twin that shares the remembered solutions, which are never overwritten."""
        return copy.copy(self)

    def extended(self, scalars: Array, log_jumps: Array) -> Array:
        return _with_logs(scalars, self.sets.over_follow_up(np.exp(log_jumps)))

    def at_nodes(self, scalars: Array, log_jumps: Array) -> Iterator[Array]:
        """The extended scalars over which F is averaged."""
        cumulative, spread = self._moments(np.exp(log_jumps))
        for node in self._nodes if self._is_averaged else [0.0]:
            yield _with_logs(scalars, cumulative + node * spread)

    def event_terms(self, log_jumps: Array) -> Array:
        """What each event adds to the unit integrals, with the constant that makes the total a partial likelihood."""
        return log_jumps + (1 - np.log(self.sets.events))

    def drawn(self, log_jumps: Array, rng: np.random.Generator) -> Array:
        """Given the latent values, each jump has a gamma law whose shape is its number of events."""
        counts = self.sets.counts
        gammas = rng.standard_gamma(counts, log_jumps.shape) / counts
        return log_jumps + np.log(gammas) - np.log(gammas @ self._shares.T) @ self._members

    def _without_levels(self, changes: Array) -> Array:
        return changes - changes @ self._shares.T @ self._members

    def solve(self, scalars: Array, integrate: Integrate, tolerance: float) -> Solved:
        """The log likelihood is -inf where the jumps cannot be found."""
        count = len(scalars)
        solved = Solved(np.full(count, -np.inf), np.zeros(scalars.shape), np.empty((count, self.sets.size)))
        first = [slice(0, 1)] if count > 1 and not len(self._memory.points) else []  # to start the others from
        for batch in (*first, *batches(count, self.rows, BATCH_ENTRIES)):
            at, points = np.arange(count)[batch], scalars[batch, : self._size]
            rough, risks, totals = self._rough.at(scalars[batch])
            solved.log_jumps[batch] = rough = self._rough.crude + self._without_levels(rough - self._rough.crude)
            steps = self._iterate(at, scalars, rough + self._memory.guess(points), integrate, tolerance, solved)
            # What is left of the jumps' own scores reaches the parameters through the jumps' movement with them.
            self._rough.add_gradient(self.sets.events * steps, risks, totals, solved.gradient[batch])
            found = np.isfinite(solved.log[batch])
            self._memory = self._memory.adding(points[found], (solved.log_jumps[batch] - rough)[found])
        return solved

    def _iterate(
        self, at: Array, scalars: Array, trial: Array, integrate: Integrate, tolerance: float, into: Solved
    ) -> Array:
        """Solve at a run of points, and return the step that was still to take when each gradient was found."""
        events, first = self.sets.events, at[0]
        mixer, steps = Anderson(events), np.zeros(trial.shape)
        least, idle, was_lost = np.full(len(at), np.inf), np.zeros(len(at), int), np.zeros(len(at), bool)
        for _ in range(MOST_PASSES):
            log, gradient, step = self._pass(at, scalars[at], trial, integrate)
            distance = np.nan_to_num(np.sqrt(step**2 @ events) + 0 * log, nan=np.inf, posinf=np.inf)
            is_nearer = distance < least
            idle, least = np.where(distance < 0.9 * least, 0, idle + 1), np.minimum(least, distance)
            into.log_jumps[at[is_nearer]] = (trial + step)[is_nearer]
            good = is_nearer & (distance < FOR_LATENTS)
            steps[at[good] - first] = step[good]
            into.log[at[good]], into.gradient[at[good]] = log[good] + 0.5 * distance[good] ** 2, gradient[good]
            # A trial that is far worse than the best gives way to a plain step from that.
            is_lost = np.isinf(distance) | ((distance > 10 * least) & ~was_lost)
            trial[is_lost], step[is_lost] = into.log_jumps[at[is_lost]], 0.0
            going = ~((distance < tolerance) | (is_lost & was_lost) | ((idle >= PATIENCE) & (least < FOR_LATENTS)))
            if not going.any():
                break
            mixer.keep(going)
            afresh = is_lost | was_lost | (np.abs(step).max(1) > LINEAR)
            trial = mixer.next(trial[going], step[going], afresh[going])
            at, least, idle, was_lost = at[going], least[going], idle[going], is_lost[going]
        return steps

    def _moments(self, jumps: Array) -> tuple[Array, Array]:
        """Each row's H, and its standard deviation apart from what a common level accounts for."""
        cumulative = self.sets.over_follow_up(jumps)
        if not self._is_averaged:
            return cumulative, np.zeros(1)
        variance = self.sets.over_follow_up(jumps**2 / self.sets.events, 2) - self._level_variance * cumulative**2
        return cumulative, np.sqrt(np.clip(variance, 0.0, cumulative**2))

    def _pass(self, at: Array, scalars: Array, log_jumps: Array, integrate: Integrate) -> tuple[Array, Array, Array]:
        """The log likelihood, its gradient in the scalars, and the step log(d_k / (h_k R_k)) in the log jumps."""
        sets, jumps, width = self.sets, np.exp(log_jumps), scalars.shape[1]
        cumulative, spread = self._moments(jumps)
        values = cumulative + self._nodes[:, None] * spread if self._is_averaged else cumulative[None]
        count = len(values)
        log, gradient = integrate(
            np.tile(at, count), _with_logs(np.tile(scalars, (count, 1)), values.reshape(-1, self.rows))
        )
        log, gradient = log.reshape(count, -1), gradient.reshape(count, len(at), -1)
        risks = np.divide(-gradient[..., width:], values, out=np.zeros(values.shape), where=values > 0)
        if self._is_averaged:  # the spread moves with the jumps too
            pull = (self._nodes[:, None] * risks).mean(0)
            pull = np.divide(pull, spread, out=np.zeros(pull.shape), where=spread > 1e-6 * cumulative)
            totals = sets.over_risk_set(risks.mean(0) - self._level_variance * pull * cumulative)
            totals += sets.over_risk_set(pull, 2) * jumps / sets.events
        else:
            totals = sets.over_risk_set(risks[0])
        step = -np.log(np.maximum(jumps * totals / sets.events, 1e-8))  # less than that is lost in rounding
        step = self._without_levels(step)
        return log.mean(0) + self.event_terms(log_jumps) @ sets.events, gradient[..., :width].mean(0), step


def _with_logs(scalars: Array, cumulative: Array) -> Array:
    return np.hstack([scalars, np.log(np.maximum(cumulative, 1e-300))])


def find_baseline(model: Model, coordinates: Coordinates) -> ProfiledBaseline | None:
    """A model has one at most, and none if the equation has no event."""
    for table in model.tables:
        for equation in table.equations:
            if isinstance(equation.likelihood, BreslowLikelihood) and not np.isnan(equation.response).all():
                return ProfiledBaseline(model, table, equation, coordinates)
    return None
