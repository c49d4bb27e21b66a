"""The integral over a row's hidden values z, when they move its hazards over the follow-up.

The Gaussian equations fold to z ~ N(m, S) as ever. The hazards read z through a few predictors, so z = m + C u + e,
where u is standard normal with one entry for each direction that they read and e is independent of them. Only u needs
quadrature: straight paths have two such directions, however many markers there are. The last entry of u moves only the
hazards' levels, and has its own axis of nodes, so the sums over time are not repeated along it.
A reading beyond a limit is one more factor in u, and may add the directions of its own marker.
"""

import math
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np

from mismeasure.arrays import Array, Numeric
from mismeasure.inference.numerics import quadrature
from mismeasure.inference.numerics.small_matrices import Matrix, cholesky, dot, invert, times, total
from mismeasure.inference.units.adaptive_hermite import CLOSE
from mismeasure.inference.units.follow_up.plan import (
    DRAW_NODES,
    is_follow_up,
    is_limited,
    is_product,
    pivots,
    standard_nodes,
)
from mismeasure.inference.units.gaussian_conditioning import (
    GaussianConditional,
    LinearPredictor,
    Means,
    PreparedRows,
    Values,
)
from mismeasure.model.likelihoods.varying_hazard import VaryingHazard
from mismeasure.model.priors import LOG_TWO_PI

# Readings beyond a limit make a soft wall with a long tail behind it. Newton's steps are short there though the mode is
# far, and the curvature at the mode understates the spread, so passes of a coarse rule move the nodes to the moments.
CLOSE_BESIDE_LIMITS, RECENTRING_PASSES, RECENTRING_LEVEL = 0.05, 1, 2
# A hazard leaves one tail of u as long as its law's. Sobol points reach that tail only if they are spread by this share
# of the hazard's curvature.
TEMPERING = 0.5
NO_VARIANCE = 1e-13  # of a direction's variance: what rounding leaves once the earlier ones have explained it all


class _Predictor(LinearPredictor):
    """In terms of u, it is `centre` + `weights` . u. The weights stop where the later entries of u cannot matter."""

    centre: Numeric
    weights: list[Numeric]

    def given(self, u: Sequence[Numeric]) -> Array:
        return np.asarray(total([self.centre, dot(self.weights, list(u))]))


def _project(loadings: Mapping[int, Numeric], vector: Sequence[Numeric]) -> Numeric:
    return total([times(loading, vector[j]) for j, loading in loadings.items()])


class _Hazard:
    """One `VaryingHazard`. Its log density is event * level - exp(level) * sum_j profile_j, and a constant."""

    def __init__(self, level: _Predictor, predictors: Mapping[str, _Predictor]) -> None:
        likelihood, nodes = level.equation.likelihood, level.state["nodes"]
        assert isinstance(likelihood, VaryingHazard)
        self.level, self.event = level, level.state["event"]
        self.changes = [(predictors[name], change) for name, change in zip(likelihood.coefficients, nodes.changes)]
        self.moving = [pair for pair in self.changes if pair[0].loadings]
        self._log_weights = nodes.log_weights[:, None] + likelihood.log_baseline(level.state, nodes.places)

    def profile(self, u: Sequence[Numeric], axes: int) -> Array:
        """The hazard at each time node, over that at exit without the baseline, times the node's weight."""

        def timed(values: Array) -> Array:
            return values.reshape(len(values), *[1] * (axes + 1 - values.ndim), *values.shape[1:])

        log = timed(self._log_weights)
        for predictor, change in sorted(self.changes, key=lambda pair: bool(pair[0].weights)):
            log = timed(change) * predictor.given(u) + log
        return np.exp(log, out=log if self.changes else None)

    def add_derivatives(self, u: Sequence[Array], slope: list[Numeric], precision: Matrix) -> None:
        """Add the log density's gradient in u to `slope`, and minus its Hessian to the lower triangle `precision`."""
        profile, risk = self.profile(u, u[0].ndim), np.exp(self.level.given(u))
        directions = [self.level.weights, *(predictor.weights for predictor, _ in self.moving)]
        changes = [change for _, change in self.moving]
        first = [risk * profile.sum(0), *(risk * _over_time(change, profile) for change in changes)]
        moments = [first, *([one] for one in first[1:])]
        for k, change in enumerate(changes, 1):
            moments[k] += [moments[i][k] for i in range(1, k)]
            moments[k] += [risk * _over_time(change * other, profile) for other in changes[k - 1 :]]
        for i in range(len(u)):
            own = [k for k, direction in enumerate(directions) if i < len(direction)]
            pulls = [total([row[k] * directions[k][i] for k in own]) for row in moments]
            slope[i] = slope[i] - pulls[0] + (self.event * directions[0][i] if 0 in own else 0.0)
            for j in range(i + 1):
                parts = [pull * direction[j] for pull, direction in zip(pulls, directions) if j < len(direction)]
                precision[i][j] = total([precision[i][j], *parts])

    def reach(self, step: list[Numeric]) -> Numeric:
        """How far a step in u moves the log hazard, at either end of the follow-up."""
        last = dot(self.level.weights, step)
        first = total([last, *(change[0] * dot(predictor.weights, step) for predictor, change in self.moving)])
        return np.maximum(np.abs(first), np.abs(last))


def _over_time(weights: Array, profile: Array) -> Array:
    return np.einsum("jn,j...n->...n", weights, profile)


class FollowUpConditional(GaussianConditional):
    """`GaussianConditional` for rows whose other equations are varying hazards, their coefficients, and readings
    beyond a limit."""

    def __init__(
        self,
        rows: PreparedRows,
        values: Values,
        hidden: Mapping[str, int],
        level: int,
        order: int,
        *others: Any,
    ) -> None:
        folded = rows._replace(equations=[pair for pair in rows.equations if not is_follow_up(pair[0])])
        super().__init__(folded, values, hidden, level, order, *others)
        own = {e.name: _Predictor(e, ready, values, hidden, {}) for e, ready in rows.equations if is_follow_up(e)}
        self._hazards = [_Hazard(one, own) for one in own.values() if "nodes" in one.state]
        self._limited = [one for one in own.values() if is_limited(one.equation)]
        self._start = self.mean
        for predictor in own.values():
            predictor.centre, predictor.weights = predictor.at(self.mean), []
        self._gains, self._rest = self._directions()
        parts = (one.state.get(name, 0.0) for one in own.values() for name in ("y", "log_hazard", "sigma"))
        self._shape = np.broadcast_shapes(np.shape(self.log), *map(np.shape, parts))
        self._mode, self._root = self._find_mode()
        for _ in range(RECENTRING_PASSES * bool(self._limited and self._gains)):
            self._weigh(*self._rule(RECENTRING_LEVEL))
            self._mode, spread = self._u_moments()
            self._root = cholesky(spread)
        self._weigh(*self._rule(level))
        constants = [hazard.level.equation.likelihood.constant(hazard.level.state) for hazard in self._hazards]
        self.log = total([self.log, self._log, *constants])
        if order:
            self._update_moments()

    def _directions(self) -> tuple[Matrix, Matrix]:
        """The columns of C and the covariance of e, by Gram-Schmidt in the metric S."""
        moving = [predictor for hazard in self._hazards for predictor, _ in hazard.moving]
        waiting = [*self._limited, *moving, *(hazard.level for hazard in self._hazards)]
        gains: Matrix = []
        rest = [list(row) for row in self.covariance]
        for source in pivots([predictor.loadings.keys() for predictor in waiting], len(self._limited)):
            pivot = {source.value: 1.0} if source.predictor is None else waiting[source.predictor].loadings
            gain = [_project(pivot, row) for row in rest]
            whole = _project(pivot, [_project(pivot, row) for row in self.covariance]) if gains else 0.0
            scale = np.maximum(_project(pivot, gain), NO_VARIANCE * whole + np.finfo(float).tiny) ** -0.5
            gains.append(gain := [entry * scale for entry in gain])
            for i, entry in enumerate(gain):
                for j in range(i + 1):
                    rest[i][j] = rest[j][i] = rest[i][j] - entry * gain[j]
            for k, predictor in enumerate(waiting):
                if k in source.readers:
                    predictor.weights.append(predictor.along(gain))
        return gains, rest

    def _find_mode(self) -> tuple[list[Array], Matrix]:
        """The mode of u and the lower root of its covariance there. The density is log-concave. A row stops at its own
        last step, so that its integral owes nothing to the other rows."""
        size = len(self._gains)
        mode, is_moving = [np.zeros(self._shape)] * size, np.ones(self._shape, bool)
        kept: Matrix = []
        for _ in range(60 * bool(size)):
            slope: list[Numeric] = [-value for value in mode]
            precision: Matrix = [[*[0.0] * i, 1.0] for i in range(size)]
            for hazard in self._hazards:
                hazard.add_derivatives(mode, slope, precision)
            for reading in self._limited:
                first, second = reading.equation.likelihood.derivatives(reading.given(mode), reading.state)
                for i, weight in enumerate(reading.weights):
                    slope[i] = slope[i] + first * weight
                    for j in range(i + 1):
                        precision[i][j] = precision[i][j] - second * weight * reading.weights[j]
            covariance = invert(precision)[0]
            step = [dot(row, slope) for row in covariance]
            reaches = (hazard.reach(step) / VaryingHazard.largest_step for hazard in self._hazards)
            length = is_moving / reduce(np.maximum, reaches, np.ones(()))
            mode = [value + length * move for value, move in zip(mode, step)]
            pairs = zip(covariance, kept)
            kept = [[np.where(is_moving, *entry) for entry in zip(*pair)] for pair in pairs] or covariance
            is_moving = is_moving & (dot(step, slope) > (CLOSE_BESIDE_LIMITS if self._limited else CLOSE) ** 2)
            if not is_moving.any():
                break
        if not is_product(size, bool(self._limited)):
            rows = enumerate(invert(kept)[0])
            kept = invert([[TEMPERING * p + (1 - TEMPERING) * (i == j) for j, p in enumerate(row)] for i, row in rows])[
                0
            ]
        return mode, cholesky(kept)

    def _rule(self, level: int) -> tuple[list[Array], Array]:
        """Standard nodes and their log weights, on two leading axes."""
        nodes, log_weights = standard_nodes(len(self._gains), level, bool(self._limited), self._shape[-1])
        room = (..., *[None] * (len(self._shape) - 1), slice(None))
        return [values[room] for values in nodes], log_weights[room]

    def _weigh(self, standard: list[Array], log_weights: Array) -> None:
        self._u = [centre + dot(row, standard) for centre, row in zip(self._mode, self._root)]
        self._profiles = [hazard.profile(self._u, len(self._shape) + 2) for hazard in self._hazards]
        log, self._risks = sum((-0.5 * value * value for value in self._u), log_weights), []
        for hazard, profile in zip(self._hazards, self._profiles):
            level = hazard.level.given(self._u)
            self._risks.append(np.exp(level))
            log = log + (hazard.event * level - self._risks[-1] * profile.sum(0))
        for reading in self._limited:
            log = log + reading.equation.likelihood.log_density(reading.given(self._u), reading.state)
        self._log, shares = quadrature.normalise(log.reshape(-1, *log.shape[2:]))
        volume = math.prod(row[-1] for row in self._root)
        self._log, self._shares = (
            self._log + np.log(volume) - 0.5 * len(standard) * LOG_TWO_PI,
            shares.reshape(log.shape),
        )

    def _mean(self, values: Numeric, weights: Array | None = None) -> Array:
        return np.einsum("ab...,ab...->...", self._shares if weights is None else weights, values)

    def _u_moments(self) -> tuple[list[Array], Matrix]:
        means = [self._mean(value) for value in self._u]
        moves = [value - mean for value, mean in zip(self._u, means)]
        spread: Matrix = []
        for move in moves:
            weighted = self._shares * move
            spread.append([self._mean(other, weighted) for other in moves[: len(spread) + 1]])
            for row, entry in zip(spread[:-1], spread[-1]):
                row.append(entry)
        return means, spread

    def _update_moments(self) -> None:
        """E z = m + C E u, and Cov z = Cov e + C Cov u C'."""
        self._u_mean, spread = self._u_moments()
        gains = [[gain[j] for gain in self._gains] for j in range(len(self._start))]
        self.mean = [total([start, dot(gain, self._u_mean)]) for start, gain in zip(self._start, gains)]
        self.covariance = [list(row) for row in self._rest]
        for i, gain in enumerate(gains):
            carried = [dot(row, gain) for row in spread]
            for j in range(i + 1):
                self.covariance[i][j] = self.covariance[j][i] = total([self._rest[i][j], dot(carried, gains[j])])

    def scores(self, parameters: bool, variables: Mapping[str, float]) -> Means:
        """With g the derivative of the log density in a predictor, E g z = m E g + C E g u."""
        means = super().scores(parameters, variables)
        for hazard, profile, risk in zip(self._hazards, self._profiles, self._risks) if parameters else ():
            weights = np.where(self._shares > 0, self._shares * risk, 0.0)
            weighted = [weights, *(weights * value for value in self._u)]
            if profile.shape[2] == 1:
                weighted = [one.sum(1, keepdims=True) for one in weighted]
            expected = np.einsum("ab...,jab...->j...", weighted[0], profile)
            name, summed = hazard.level.equation.name, profile.sum(0)
            means |= {(name, "statistic", f"expected {j}"): events for j, events in enumerate(expected)}
            products = [hazard.event * mean - self._mean(summed, w) for mean, w in zip(self._u_mean, weighted[1:])]
            self._add_scores(means, hazard.level, hazard.event - expected.sum(0), products)
            for predictor, change in hazard.changes:
                summed = _over_time(change, profile) if predictor.loadings else None
                products = [] if summed is None else [-self._mean(summed, w) for w in weighted[1:]]
                self._add_scores(means, predictor, -_over_time(change, expected), products)
        for reading in self._limited if parameters else ():
            eta, state = reading.given(self._u), reading.state
            slope = reading.equation.likelihood.derivatives(eta, state)[0]
            means[reading.equation.name, "slope"] = (self._shares * slope).sum((0, 1))
            moved = (self._shares * slope * (state["y"] - eta)).sum((0, 1))
            means[reading.equation.name, "statistic", "sigma"] = moved / state["sigma"]
        return means

    def _add_scores(self, means: Means, predictor: _Predictor, slope: Array, products: list[Numeric]) -> None:
        name = predictor.equation.name
        means[name, "slope"] = slope
        for k, (term, j) in enumerate(zip(predictor.equation.terms, predictor.positions)):
            if term.varies:
                score = slope if j is None else slope * self._start[j] + dot([g[j] for g in self._gains], products)
                means[name, "term", k] = times(predictor.multipliers[k], score)

    def moments(self, name: str, centre: Array) -> list[Numeric]:
        if name not in self.hidden:
            return super().moments(name, centre)
        j = self.hidden[name]
        first = self._start[j] - centre + dot([gain[j] for gain in self._gains], self._u) + 0 * self._shares
        square, rest = first * first, self._rest[j][j]
        powers = first, square + rest, first * (square + 3 * rest), square * (square + 6 * rest) + 3 * rest * rest
        return [self._mean(power) for power in powers]

    def draw(self, shape: tuple[int, ...], rng: np.random.Generator) -> dict[str, Numeric]:
        """u first, from a rule that is shifted at random; then e."""
        u: list[Array] = []
        if self._gains:
            rule = quadrature.random_rule(len(self._gains), DRAW_NODES, shape, rng)
            self._weigh(list(rule.nodes[:, :, None]), rule.log_weights[:, None])
            u = quadrature.pick(self._shares[:, 0], [value[:, 0] for value in self._u], rng)
        noise, root = list(rng.standard_normal((len(self._start), *shape))), cholesky(self._rest)
        return {
            name: self._start[j] + dot([gain[j] for gain in self._gains], u) + dot(root[j], noise)
            for name, j in self.hidden.items()
        }
