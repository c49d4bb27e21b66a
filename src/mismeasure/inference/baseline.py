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
from typing import NamedTuple, TypeAlias, cast

import numpy as np

from mismeasure.arrays import Array
from mismeasure.inference.coordinates import Coordinates
from mismeasure.inference.numerics.anderson import Anderson
from mismeasure.inference.numerics.batching import batches
from mismeasure.inference.numerics.warm_starts import Guess, WarmStarts
from mismeasure.model.description import Equation, Model, Scalar, Table
from mismeasure.model.likelihoods import BreslowLikelihood

# How far the jumps may be from their maximum, in their own standard deviations:
FOR_POSTERIOR = 2e-3  # a gradient is then as close, in posterior standard deviations
FOR_LIKELIHOOD = 1e-5  # standard errors come from differences over a hundredth of one
FOR_LATENTS = 0.1  # the step that is then taken removes most of the rest
ALONG_PLANE, LEAST_WITNESSES = (
    5e-3,
    8,
)  # the error allowed in a gradient from one pass, and the points that must show it
MOST_PASSES, PATIENCE = 80, 4  # passes in all, and passes without progress at the level of the integrals' own noise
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
    """If the likelihood's "baseline" is a parameter, it is the jumps' common level, and only their shape is found.

    Scalars that are `extended` have a further column for each row of `table`, which holds log H.
    """

    def __init__(self, table: Table, equation: Equation, coordinates: Coordinates) -> None:
        assert isinstance(equation.likelihood, BreslowLikelihood)
        self.table, self.rows, self._size = table.name, table.rows, coordinates.size
        self.sets = sets = equation.likelihood.risk_sets(np.asarray(equation.response, float), table.weights)
        self.weights = 1.0 if table.weights is None else table.weights
        level = cast(Scalar, equation.hyperparameters["baseline"])
        self.level, self._has_level = coordinates.column(level), isinstance(level, str)
        offset = np.zeros(table.rows) if equation.offset is None else equation.offset
        exposures, counts = sets.over_risk_set(np.array([np.exp(offset - offset.max()), np.ones(table.rows)]))
        self._crude = np.log(sets.events / np.maximum(exposures, 1e-300)) - offset.max()
        self._total = float(sets.events.sum())
        self._is_averaged = (
            bool(equation.variables)
            and table.weights is None
            and ((sets.events / counts).sum() > WORTH_AVERAGING * np.sqrt(self._total))
        )
        self.passes = USUAL_PASSES * (len(NODES) if self._is_averaged else 1)
        # Strata take the nodes in turn, so that a cluster which spans them finds their jumps uncorrelated.
        turn = np.append(0, np.repeat(np.arange(len(sets.firsts)), sets.lengths))[sets.exit]
        self._nodes = NODES[(turn + np.arange(len(NODES))[:, None]) % len(NODES)]
        self._memory = WarmStarts(self._crude, np.empty((0, self._size)), np.empty((0, sets.size)))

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
        events, counts = self.sets.events, self.sets.counts
        gammas = rng.standard_gamma(counts, log_jumps.shape) * (events / counts)
        return log_jumps + np.log(gammas / events / (gammas.sum(1)[:, None] / self._total if self._has_level else 1))

    def solve(self, scalars: Array, integrate: Integrate, tolerance: float) -> Solved:
        """The log likelihood is -inf where the jumps cannot be found."""
        solved = Solved(
            np.full(len(scalars), -np.inf), np.zeros(scalars.shape), np.tile(self._crude, (len(scalars), 1))
        )
        for batch in batches(len(scalars), self.rows, BATCH_ENTRIES):
            at = np.arange(len(scalars))[batch]
            self._iterate(at, scalars, integrate, tolerance, solved)
            found = at[np.isfinite(solved.log[at])]
            self._memory = self._memory.adding(scalars[found, : self._size], solved.log_jumps[found])
        return solved

    def _iterate(self, at: Array, scalars: Array, integrate: Integrate, tolerance: float, into: Solved) -> None:
        events, guess = self.sets.events, self._memory.guess(scalars[at, : self._size])
        trial, mixer = guess.solutions, Anderson(events)
        least, idle, was_lost = np.full(len(at), np.inf), np.zeros(len(at), int), np.zeros(len(at), bool)
        for count in range(MOST_PASSES):
            log, gradient, step = self._pass(at, scalars[at], trial, integrate)
            distance = np.nan_to_num(np.sqrt(step**2 @ events) + 0 * log, nan=np.inf, posinf=np.inf)
            is_close = distance < tolerance
            if not count and tolerance >= FOR_POSTERIOR:
                is_close |= self._follow_plane(guess, step, distance, gradient)
            is_nearer = distance < least
            idle, least = np.where(distance < 0.9 * least, 0, idle + 1), np.minimum(least, distance)
            into.log_jumps[at[is_nearer]] = (trial + step)[is_nearer]
            good = is_close | (is_nearer & (distance < FOR_LATENTS))
            into.log[at[good]], into.gradient[at[good]] = log[good] + 0.5 * distance[good] ** 2, gradient[good]
            # A trial that is far worse than the best gives way to a plain step from that.
            is_lost = np.isinf(distance) | ((distance > 10 * least) & ~was_lost)
            trial[is_lost], step[is_lost] = into.log_jumps[at[is_lost]], 0.0
            going = ~(is_close | (is_lost & was_lost) | ((idle >= PATIENCE) & (least < FOR_LATENTS)))
            if not going.any():
                return
            mixer.keep(going)
            trial = mixer.next(trial[going], step[going], (is_lost | was_lost)[going])
            at, least, idle, was_lost = at[going], least[going], idle[going], is_lost[going]

    def _follow_plane(self, guess: Guess, step: Array, distance: Array, gradient: Array) -> Array:
        """Which points need no second pass, once their `gradient` is taken along the plane of the guesses.

        That gradient's error is the jumps' distance from their maximum times the relative error of the plane's slope,
        which shows in how much of these points' moves the plane missed.
        """
        is_near = distance < 2 * FOR_LATENTS
        if guess.slopes is None or np.count_nonzero(is_near) < LEAST_WITNESSES:
            return np.zeros(len(step), bool)
        events = self.sets.events
        missed = np.sqrt((distance[is_near] ** 2).sum() / (guess.moves[is_near] ** 2 @ events).sum())
        is_close = is_near & (missed < 0.5) & (distance * missed < ALONG_PLANE)
        gradient[is_close, : self._size] -= (events * np.expm1(-step[is_close])) @ guess.slopes.T
        return is_close

    def _moments(self, jumps: Array) -> tuple[Array, Array]:
        """Each row's H, and its standard deviation apart from what a common level accounts for."""
        cumulative = self.sets.over_follow_up(jumps)
        if not self._is_averaged:
            return cumulative, np.zeros(1)
        variance = self.sets.over_follow_up(jumps**2 / self.sets.events) - self._has_level * cumulative**2 / self._total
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
            totals = sets.over_risk_set(risks.mean(0) - self._has_level * pull * cumulative / self._total)
            totals += sets.over_risk_set(pull) * jumps / sets.events
        else:
            totals = sets.over_risk_set(risks[0])
        step = -np.log(np.maximum(jumps * totals / sets.events, 1e-8))  # less than that is lost in rounding
        if self._has_level:
            step -= (step @ sets.events)[:, None] / self._total
        return log.mean(0) + self.event_terms(log_jumps) @ sets.events, gradient[..., :width].mean(0), step


def _with_logs(scalars: Array, cumulative: Array) -> Array:
    return np.hstack([scalars, np.log(np.maximum(cumulative, 1e-300))])


def find_baseline(model: Model, coordinates: Coordinates) -> ProfiledBaseline | None:
    """A model has one at most, and none if the equation has no event."""
    for table in model.tables:
        for equation in table.equations:
            if isinstance(equation.likelihood, BreslowLikelihood) and not np.isnan(equation.response).all():
                return ProfiledBaseline(table, equation, coordinates)
    return None
