"""The innermost integral: latent values that enter linearly, given all the others.

Every Gaussian equation is folded into z ~ N(m, S) in closed form, keeping its marginal density. One other equation may
depend on z; its predictor is then Gaussian, so a single dimension of quadrature serves however many values there are.
Scores are posterior means of the complete-data scores (Fisher's identity), and need only the first two moments of z.
"""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from mismeasure.arrays import Array, Numeric
from mismeasure.inference.numerics.small_matrices import Matrix, cholesky, dot, invert, times, total
from mismeasure.inference.units.adaptive_hermite import Tilted, tilt
from mismeasure.inference.units.bound_model import BoundEquation, Prepared
from mismeasure.model.priors import LOG_TWO_PI

Means: TypeAlias = dict[tuple[Any, ...], Numeric]
Values: TypeAlias = Mapping[str, Numeric]


class _Linear:
    """An equation's predictor as `known + sum_j loadings[j] * z[j]`.

    For a Gaussian equation the response is subtracted from it, so that it is minus the residual.
    """

    def __init__(
        self, equation: BoundEquation, prepared: Prepared, values: Values, hidden: Mapping[str, int], guesses: Values
    ) -> None:
        self.equation, self.prepared = equation, prepared
        self.state = equation.state_at(prepared, {**guesses, **values} if guesses else values)
        self.multipliers = [term.multiplier(values) for term in equation.terms]
        self.positions = [next((hidden[v] for v in term.plain if v in hidden), None) for term in equation.terms]
        self.loadings: dict[int, Numeric] = {}
        known = prepared.base
        for coefficient, multiplier, j in zip(prepared.coefficients, self.multipliers, self.positions):
            product = times(coefficient, multiplier)
            if j is None:
                known = total([known, product])
            else:
                self.loadings[j] = total([self.loadings.get(j, 0.0), product])
        response = equation.response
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


class GaussianConditional:
    """The integral over the `hidden` values of a group of rows, and their posterior.

    `log` is the log of the integral. `order` is the highest moment of the hidden values that will be asked for.
    `anchors` holds extra Gaussian factors (mean, precision), which shape the posterior and are left out of `log`.
    `guesses` stand in for hidden values on which an sd depends, when only a rough posterior is wanted.
    """

    def __init__(
        self,
        equations: Sequence[tuple[BoundEquation, Prepared]],
        values: Values,
        hidden: Mapping[str, int],
        level: int,
        order: int,
        anchors: Sequence[tuple[Array, float]] = (),
        guesses: Values | None = None,
    ) -> None:
        self.values, self.hidden = values, hidden
        self.lines = [_Linear(equation, prepared, values, hidden, guesses or {}) for equation, prepared in equations]
        self.tilted: Tilted | None = None
        self.mean, self.covariance, log_volume = self._fold(anchors)
        parts = [line.equation.likelihood.constant(line.state) for line in self.lines]
        parts = sorted([log_volume, *parts], key=np.size)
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

    @staticmethod
    def _full(predictor: Numeric, line: _Linear) -> Array:
        """A predictor with an entry for every row and every parameter point, as likelihoods expect."""
        shapes = [(*np.shape(line.state[name])[:-1], 1) for name in line.equation.hyperparameters]
        shape = np.broadcast_shapes(np.shape(predictor), np.shape(line.state["y"]), *shapes)
        return predictor if shape == np.shape(predictor) else np.broadcast_to(predictor, shape)

    def _fold(self, anchors: Sequence[tuple[Array, float]]) -> tuple[list[Numeric], Matrix, Numeric]:
        """m = S h, S = P^-1 and log sqrt|2 pi S|, from P = sum tau c c' and h = -sum tau known c."""
        size = len(self.hidden)
        precision: Matrix = [[0.0] * (i + 1) for i in range(size)]
        shift: list[Numeric] = [0.0] * size
        for i, (centre, weight) in enumerate(anchors):
            precision[i][i], shift[i] = weight, weight * centre
        for line in self.lines:
            for i, loading in line.loadings.items() if line.equation.is_gaussian else ():
                weighted = times(line.state["precision"], loading)
                shift[i] = total([shift[i], -weighted * line.known])
                for j, other in line.loadings.items():
                    if j <= i:
                        precision[i][j] = total([precision[i][j], times(weighted, other)])
        covariance, log_determinant = invert(precision)
        return [dot(row, shift) for row in covariance], covariance, 0.5 * (size * LOG_TWO_PI - log_determinant)

    def _integrate_predictor(self, line: _Linear, predictor: Numeric, level: int, order: int) -> Array:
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
        ("variable", name).
        """
        means: Means = {}
        for line in self.lines:
            equation = line.equation
            touched = equation.variables.intersection(variables)
            if not (touched or parameters):
                continue
            slope, products, statistics = self._expectations(line, parameters)
            for k, (term, j) in enumerate(zip(equation.terms, line.positions)):
                moved = sorted(touched.intersection((*term.plain, *term.curved)))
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
            if parameters:
                means[equation.name, "slope"] = slope
                means |= {(equation.name, "statistic", name): value for name, value in statistics.items()}
        return means

    def _add_sd_scores(
        self, line: _Linear, square: Numeric, parameters: bool, variables: Mapping[str, float], means: Means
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
            for name in sorted({*term.plain, *term.curved}.intersection(variables)):
                change = times(coefficient, term.derivative(self.values, name, variables[name]))
                means["variable", name] = total([means.get(("variable", name), 0.0), times(change, score)])
        return {"square": squares - state["scatter"] / line.prepared.state["sigma"] ** 2}

    def _expectations(self, line: _Linear, parameters: bool) -> tuple[Numeric, Any, dict[str, Numeric]]:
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

    def draw(self, shape: tuple[int, ...], rng: np.random.Generator) -> dict[str, Array]:
        """The predictor first, from its tilted law; then z given it, which is Gaussian."""
        mean, covariance = self._folded
        if self.tilted:
            move = self.tilted.draw(rng)
            mean = [value + gain * move for value, gain in zip(mean, self._gain)]
            covariance = self._lowered(1 / self.tilted.variance)
        noise = list(rng.standard_normal((len(mean), *shape)))
        return {name: mean[j] + dot(row, noise) for (name, j), row in zip(self.hidden.items(), cholesky(covariance))}
