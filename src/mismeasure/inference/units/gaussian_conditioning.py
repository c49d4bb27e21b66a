"""The innermost integral: latent values that enter linearly, given all the others.

Every Gaussian equation is folded into z ~ N(m, S) in closed form, keeping its marginal density. One other equation may
depend on z; its predictor is then Gaussian, so a single dimension of quadrature serves however many values there are.
Scores are posterior means of the complete-data scores (Fisher's identity), and need only the first two moments of z.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from mismeasure.arrays import Array, Numeric
from mismeasure.inference.numerics.small_matrices import Matrix, cholesky, dot, invert, times, total
from mismeasure.inference.units.adaptive_hermite import Tilted, tilt
from mismeasure.inference.units.bound_model import BoundEquation, BoundTerm, Prepared
from mismeasure.inference.units.genz import Bounds
from mismeasure.inference.units.joint_normal import Quadratic
from mismeasure.inference.units.propagation import propagate
from mismeasure.model.likelihoods.categorical import MultinomialLikelihood
from mismeasure.model.priors import LOG_TWO_PI

Means: TypeAlias = dict[tuple[Any, ...], Numeric]
Values: TypeAlias = Mapping[str, Numeric]


class LinearPredictor:
    """An equation's predictor as `known + sum_j loadings[j] * z[j]`.

    For a Gaussian equation the response is subtracted from it, so that it is minus the residual.
    """

    def __init__(
        self, equation: BoundEquation, prepared: Prepared, values: Values, hidden: Mapping[str, int], guesses: Values
    ) -> None:
        self.equation, self.prepared = equation, prepared
        self.state = equation.state_at(prepared, {**guesses, **values} if guesses else values)
        self.multipliers = equation.multipliers(values)
        self.positions = [next((hidden[v] for v in term.plain if v in hidden), None) for term in equation.terms]
        self.loadings: dict[int, Numeric] = {}
        parts = [prepared.base]
        for coefficient, multiplier, j in zip(prepared.coefficients, self.multipliers, self.positions):
            value = times(coefficient, multiplier)
            if j is None:
                parts.append(value)
            else:
                self.loadings[j] = total([self.loadings.get(j, 0.0), value])
        # The terms of a class are single numbers, which are best added up before they meet the rows.
        known, response = total(sorted(parts, key=np.size) if len(parts) > 3 else parts), equation.response
        if not equation.is_gaussian:
            self.state = self.state if response is None else {**self.state, "y": values[response]}
        elif response is not None and response in hidden:
            self.loadings[hidden[response]] = self.loadings.get(hidden[response], 0.0) - 1.0
        else:
            known = known - (self.state["y"] if response is None else values[response])
        self.known = known

    def along(self, vector: Sequence[Numeric]) -> Numeric:
        return total([times(loading, vector[j]) for j, loading in self.loadings.items()])

    def at(self, z: Sequence[Numeric]) -> Numeric:
        return total([self.known, self.along(z)])


def _complete_multinomials(lines: Sequence[LinearPredictor]) -> None:
    """The equations of one factor's classes share a denominator."""
    rivals = defaultdict(list)
    for line in lines:
        if isinstance(line.equation.likelihood, MultinomialLikelihood):
            rivals[line.equation.response].append(line)
    for group in rivals.values():
        for line, shared in zip(group, MultinomialLikelihood.complete([line.known for line in group])):
            line.state = {**line.state, **shared}


class PreparedRows(NamedTuple):
    """Some equations at a batch of parameter values, and those that were gathered into one normal."""

    equations: Sequence[tuple[BoundEquation, Prepared]]
    joint: Quadratic | None


class GaussianConditional:
    """The integral over the `hidden` values of a group of rows, and their posterior.

    `log` is the log of the integral. `order` is the highest moment of the hidden values that will be asked for.
    Hidden values that have `bounds` make it approximate: see `propagate`.
    `anchors` holds extra Gaussian factors (mean, precision), which shape the posterior and are left out of `log`.
    `guesses` stand in for hidden values on which an sd depends, when only a rough posterior is wanted.
    """

    def __init__(
        self,
        rows: PreparedRows,
        values: Values,
        hidden: Mapping[str, int],
        level: int,
        order: int,
        bounds: Mapping[int, Bounds],
        anchors: Sequence[tuple[Array, float]] = (),
        guesses: Values | None = None,
    ) -> None:
        self.values, self.hidden, self.joint = values, hidden, rows.joint
        self.lines = [LinearPredictor(*pair, values, hidden, guesses or {}) for pair in rows.equations]
        _complete_multinomials(self.lines)
        self._features = self.joint.features if self.joint else ()
        self._positions = [hidden.get(feature.variable or "") for feature in self._features]
        self._given_moves = [
            0.0 if j is not None else total([feature.term.multiplier(values), -feature.origin])
            for feature, j in zip(self._features, self._positions)
        ]
        self.tilted: Tilted | None = None
        self.mean, self.covariance, log_volume = self._fold(anchors)
        parts = [log_volume, *(line.equation.likelihood.constant(line.state) for line in self.lines)]
        if bounds:
            self.mean, self.covariance, log_cut, _ = propagate(self.mean, self.covariance, bounds)
            parts.append(log_cut)
        parts.sort(key=np.size)
        if self.joint:
            parts.append(self.joint.at(self._moves()))
        for line in self.lines:
            predictor = line.at(self.mean)
            if line.equation.is_gaussian:
                parts.append((-0.5 * line.state["precision"]) * (predictor * predictor))
            elif line.loadings:
                parts.append(self._integrate_predictor(line, predictor, level, order))
            else:
                parts.append(line.equation.likelihood.log_density(self._full(predictor, line), line.state))
        self.log = total(parts)
        self._folded = self.mean, self.covariance
        if self.tilted and order:
            self._update(self.tilted)

    def _moves(self) -> list[Numeric]:
        """The mean of each open feature of the joint normal, less its guess."""
        features = zip(self._features, self._positions, self._given_moves)
        return [move if j is None else self.mean[j] - feature.origin for feature, j, move in features]

    @staticmethod
    def _full(predictor: Numeric, line: LinearPredictor) -> Array:
        """A predictor with an entry for every row and every parameter point, as likelihoods expect."""
        shapes = [(*np.shape(line.state[name])[:-1], 1) for name in line.equation.hyperparameters]
        shape = np.broadcast_shapes(np.shape(predictor), np.shape(line.state["y"]), *shapes)
        return np.asarray(predictor) if shape == np.shape(predictor) else np.broadcast_to(predictor, shape)

    def _fold(self, anchors: Sequence[tuple[Array, float]]) -> tuple[list[Numeric], Matrix, Numeric]:
        """m = S h, S = P^-1 and log sqrt|2 pi S|, from P = sum tau c c' and h = -sum tau known c."""
        size = len(self.hidden)
        precision: Matrix = [[0.0] * (i + 1) for i in range(size)]
        shift: list[Numeric] = [0.0] * size
        for i, (centre, weight) in enumerate(anchors):
            precision[i][i], shift[i] = weight, weight * centre
        if self.joint:
            self._add_joint(self.joint, precision, shift)
        for line in self.lines:
            for i, loading in line.loadings.items() if line.equation.is_gaussian else ():
                weighted = times(line.state["precision"], loading)
                shift[i] = total([shift[i], -weighted * line.known])
                for j, other in line.loadings.items():
                    if j <= i:
                        precision[i][j] = total([precision[i][j], times(weighted, other)])
        covariance, log_determinant = invert(precision)
        return [dot(row, shift) for row in covariance], covariance, 0.5 * (size * LOG_TWO_PI - log_determinant)

    def _add_joint(self, joint: Quadratic, precision: Matrix, shift: list[Numeric]) -> None:
        """Its part of P is L, and of h its score where the hidden values are zero."""
        features = zip(self._features, self._positions, self._given_moves)
        at_zero = [move if j is None else -feature.origin for feature, j, move in features]
        folded = [(feature, j) for feature, j in enumerate(self._positions) if j is not None]
        for feature, i in folded:
            shift[i] = total([shift[i], joint.score(feature, at_zero)])
            for other, j in folded:
                if j <= i:
                    precision[i][j] = total([precision[i][j], joint.precision[feature][other]])

    def _integrate_predictor(self, line: LinearPredictor, predictor: Numeric, level: int, order: int) -> Array:
        self._gain = [line.along(row) for row in self.covariance]  # S c: the covariance of z and the predictor
        variance = line.along(self._gain)
        self.tilted = tilt(line.equation.likelihood, line.state, self._full(predictor, line), variance, level, order)
        return self.tilted.log

    def _update(self, tilted: Tilted) -> None:
        """E z = m + S c l' and Cov z = S + S c c' S l''."""
        self._slope, self._curvature = tilted.derivatives()
        self.mean = [mean + gain * self._slope for mean, gain in zip(self.mean, self._gain)]
        self.covariance = self._lowered(-self._curvature)

    def _lowered(self, amount: Numeric) -> Matrix:
        """S - amount * S c c' S."""
        result = [list(row) for row in self._folded[1]]
        for i, gain in enumerate(self._gain):
            for j in range(i + 1):
                result[i][j] = result[j][i] = result[i][j] - (gain * self._gain[j]) * amount
        return result

    def scores(self, parameters: bool, variables: Mapping[str, float]) -> Means:
        """Each row's scores: for the parameters if asked, and for the given `variables`, named with their scales.

        Keys are (equation, "slope"), (equation, "term", k), (equation, "log_sd", k), (equation, "statistic", name) and
        ("variable", name). For the joint normal they are the moments of its moves, ("joint", i) and ("joint", i, j).
        """
        means = self._joint_scores(self.joint, parameters, variables) if self.joint else {}
        for line in self.lines:
            equation = line.equation
            touched = equation.variables.intersection(variables)
            if not (touched or (parameters and equation.has_parameters)):
                continue
            slope, products, statistics = self._expectations(line, parameters)
            for k, (term, j) in enumerate(zip(equation.terms, line.positions)):
                moved = sorted(touched & term.variables)
                if moved or (parameters and term.varies):
                    score = slope if j is None else products(j)
                if parameters and term.varies:
                    means[equation.name, "term", k] = times(line.multipliers[k], score)
                for name in moved:
                    change = times(line.prepared.coefficients[k], term.derivative(self.values, name, variables[name]))
                    means["variable", name] = total([means.get(("variable", name), 0.0), times(change, score)])
            if equation.log_sd:
                statistics = self._add_sd_scores(line, statistics["square"], parameters, variables, means)
            if equation.response in touched:
                means["variable", equation.response] = means.get(("variable", equation.response), 0.0) - slope
            if parameters and (len(equation.coefficients) or (equation.estimated and not equation.is_gaussian)):
                means[equation.name, "slope"] = slope
            if parameters:
                means |= {(equation.name, "statistic", name): value for name, value in statistics.items()}
        return means

    def _joint_scores(self, joint: Quadratic, parameters: bool, variables: Mapping[str, float]) -> Means:
        means: Means = {}
        moves = self._moves() if parameters or variables else []
        for i, (feature, move, at) in enumerate(zip(self._features, moves, self._positions)):
            for name in sorted(feature.term.variables.intersection(variables)):
                change = times(feature.term.derivative(self.values, name, variables[name]), joint.score(i, moves))
                means["variable", name] = total([means.get(("variable", name), 0.0), change])
            if parameters:
                means["joint", i] = move
                for j, other in enumerate(self._positions[: i + 1]):
                    spread = 0.0 if at is None or other is None else self.covariance[at][other]
                    means["joint", i, j] = total([spread, move * moves[j]])
        return means

    def information(self, variables: Mapping[str, float]) -> Means:
        """Minus the second derivatives of `log` in the `variables`, keyed ("information", a, b) for b up to a.

        Let c be the derivatives of an equation's predictor in the variables, and L its loadings. The Gaussian equations
        give sum tau c c' - p'S p, with p = sum tau L c'. The predictor that is integrated then moves by a = c - p'S L,
        and adds -l'' a a'. That is exact where the variables enter linearly, and Gauss-Newton's where they do not.
        """
        parts: dict[tuple[str, str], list[Numeric]] = defaultdict(list)
        pulls: dict[str, list[Numeric]] = {name: [0.0] * len(self.hidden) for name in variables}

        def add(weight: Numeric, left: Mapping[str, Numeric], right: Mapping[str, Numeric]) -> None:
            for a, b in product(left, right):
                if b <= a:
                    parts[a, b].append(times(weight, times(left[a], right[b])))

        def pull(weight: Numeric, j: int, changes: Mapping[str, Numeric]) -> None:
            for name, change in changes.items():
                pulls[name][j] = total([pulls[name][j], times(weight, change)])

        integrated: dict[str, Numeric] = {}
        for line in self.lines:
            equation, ready = line.equation, line.prepared
            means = (1.0 if j is None else self.mean[j] for j in line.positions)
            changes = self._changes(equation.terms, map(times, ready.coefficients, means), variables)
            if equation.is_gaussian:
                if equation.response and equation.response in variables:
                    changes[equation.response] = changes.get(equation.response, 0.0) - 1.0
                add(line.state["precision"], changes, changes)
                for j, loading in line.loadings.items() if changes else ():
                    pull(times(line.state["precision"], loading), j, changes)
                if in_sd := self._changes(equation.log_sd, ready.log_sd, variables):
                    add(2 * line.state["count"], in_sd, in_sd)
            elif line.loadings:
                integrated = changes
            elif changes:
                add(-equation.likelihood.derivatives(self._full(line.known, line), line.state)[1], changes, changes)
        moved = [self._changes([feature.term], [1.0], variables) for feature in self._features]
        for changes, row in zip(moved, self.joint.precision if self.joint else ()):
            for weight, others, at in zip(row, moved, self._positions):
                add(weight, changes, others)
                if at is not None:
                    pull(weight, at, changes)
        for a, b in product(variables, variables) if self.hidden else ():
            if b <= a:
                parts[a, b].append(-dot([dot(row, pulls[a]) for row in self._folded[1]], pulls[b]))
        if self.tilted:
            net = {name: total([integrated.get(name, 0.0), -dot(self._gain, pulls[name])]) for name in variables}
            add(-self._curvature, net, net)
        return {("information", *pair): total(sorted(own, key=np.size)) for pair, own in parts.items()}

    def _changes(
        self, terms: Sequence[BoundTerm], coefficients: Iterable[Numeric], variables: Mapping[str, float]
    ) -> dict[str, Numeric]:
        """The derivative of a sum of terms in each of the variables that it holds."""
        changes: dict[str, Numeric] = {}
        for term, coefficient in zip(terms, coefficients):
            for name in sorted(term.variables.intersection(variables)):
                change = times(coefficient, term.derivative(self.values, name, variables[name]))
                changes[name] = total([changes.get(name, 0.0), change])
        return changes

    def _add_sd_scores(
        self, line: LinearPredictor, square: Numeric, parameters: bool, variables: Mapping[str, float], means: Means
    ) -> dict[str, Numeric]:
        """A row's score for its log sd is E precision * residual^2 + scatter / sd^2 - count.

        Returns the statistics from which the likelihood, which knows only the common sigma, finds that same score.
        """
        equation, state = line.equation, line.state
        squares = square + state["scatter"] / state["sigma"] ** 2
        score = squares - state["count"]
        for k, (term, coefficient) in enumerate(zip(equation.log_sd, line.prepared.log_sd)):
            if parameters and term.varies:
                means[equation.name, "log_sd", k] = times(term.multiplier(self.values), score)
            for name in sorted(term.variables.intersection(variables)):
                change = times(coefficient, term.derivative(self.values, name, variables[name]))
                means["variable", name] = total([means.get(("variable", name), 0.0), times(change, score)])
        return {"square": squares - state["scatter"] / line.prepared.state["sigma"] ** 2}

    def _expectations(self, line: LinearPredictor, parameters: bool) -> tuple[Numeric, Any, Mapping[str, Numeric]]:
        """With g the derivative of the log density in the predictor: E g, j -> E g z_j, and the statistics."""
        likelihood, estimated = line.equation.likelihood, line.equation.estimated if parameters else ()
        if line.equation.is_gaussian:
            precision, excess = line.state["precision"], line.at(self.mean)
            slope = -precision * excess
            spread = [line.along(row) if j in line.loadings else 0.0 for j, row in enumerate(self.covariance)]
            statistics = {}
            if estimated or line.equation.log_sd:
                statistics["square"] = total([times(precision, line.along(spread)), -slope * excess])
            return slope, lambda j: slope * self.mean[j] - precision * spread[j], statistics
        if line.loadings:
            assert self.tilted is not None
            nodes = likelihood.statistics(self.tilted.eta, line.state, estimated)
            statistics = {name: self.tilted.average(value) for name, value in nodes.items()}
            return self._slope, lambda j: self._slope * self.mean[j] + self._gain[j] * self._curvature, statistics
        predictor = self._full(line.known, line)
        slope = likelihood.derivatives(predictor, line.state)[0]
        return slope, None, likelihood.statistics(predictor, line.state, estimated)

    def moments(self, name: str, centre: Array) -> list[Numeric]:
        """The first four moments of a latent value about `centre`, from its cumulants."""
        if name not in self.hidden:
            first = self.values[name] - centre
            square = first * first
            return [first, square, square * first, square * square]
        j = self.hidden[name]
        first, variance = self.mean[j] - centre, self.covariance[j][j]
        square, third, fourth = first * first, 0.0, 0.0
        if self.tilted:
            third, fourth = (value * self._gain[j] ** k for k, value in enumerate(self.tilted.cumulants(), 3))
        return [
            first,
            square + variance,
            first * (square + 3 * variance) + third,
            square * (square + 6 * variance) + 3 * variance * variance + 4 * first * third + fourth,
        ]

    def draw(self, shape: tuple[int, ...], rng: np.random.Generator) -> dict[str, Numeric]:
        """The predictor first, from its tilted law; then z given it, which is Gaussian."""
        mean, covariance = self._folded
        if self.tilted:
            move = self.tilted.draw(rng)
            mean = [value + gain * move for value, gain in zip(mean, self._gain)]
            covariance = self._lowered(1 / self.tilted.variance)
        noise = list(rng.standard_normal((len(mean), *shape)))
        return {name: mean[j] + dot(row, noise) for (name, j), row in zip(self.hidden.items(), cholesky(covariance))}
