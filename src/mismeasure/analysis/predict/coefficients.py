"""What is known of the outcome's coefficients: a posterior, or estimates with a covariance."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, TypeAlias

import numpy as np
import pandas as pd
from scipy.special import ndtr, stdtrit

from mismeasure.analysis.predict.contrasts import coefficient_draws
from mismeasure.analysis.predict.forecast import Sampled
from mismeasure.arrays import Array
from mismeasure.estimators.method import Estimate
from mismeasure.exceptions import ModelError
from mismeasure.inference import PROBIT_WEIGHTS, Coordinates, batches
from mismeasure.model.roles import Role
from mismeasure.results.intervals import Interval
from mismeasure.results.marginals import COLUMNS, summarise
from mismeasure.results.sampling import even_points, summarise_draws
from mismeasure.study.study import Study

DRAWS = 8192
Transform: TypeAlias = Callable[[Array], Array]


class Coefficients(Protocol):
    """Those of the columns of `study.design`."""

    @property
    def study(self) -> Study: ...

    def summarise(self, weights: Array, transform: Transform, interval: Interval, effect: Array | None = None) -> Array:
        """The summary of transform(weights @ coefficients + effect) for each row of `weights`."""

    def summarise_mean(self, weights: Array, interval: Interval, effect: Array | None = None) -> Array:
        """Likewise of the outcome's mean, which may depend on the family's own parameters too."""

    def effect(self, name: str) -> Array:
        """Draws of the levels of a latent effect, as (draw, level)."""

    def moments(self, weights: Array) -> tuple[Array, Array]:
        """The mean and covariance of weights @ coefficients."""


@dataclass(frozen=True, eq=False)
class PosteriorCoefficients:
    """A multiple of one coefficient is read off its own marginal. Any other contrast comes from draws."""

    sampled: Sampled

    @property
    def study(self) -> Study:
        return self.sampled.study

    @cached_property
    def _draws(self) -> Array:
        return coefficient_draws(self.study, self.sampled.posterior, even_points(self.sampled.posterior, DRAWS))

    def summarise(self, weights: Array, transform: Transform, interval: Interval, effect: Array | None = None) -> Array:
        posterior, table = self.sampled.posterior, self._from_draws(weights, transform, interval, effect)
        marginals = dict(zip(posterior.target.coordinates.names, posterior.quantiles))
        names = [column.name for column in self.study.design]
        for row in np.flatnonzero(np.count_nonzero(weights, axis=1) == 1) if effect is None else ():
            if names[j := np.flatnonzero(weights[row])[0]] in marginals:
                quantiles = np.sort(transform(weights[row, j] * marginals[names[j]]))[None]
                table[row] = summarise(quantiles, PROBIT_WEIGHTS, quantiles, interval)[0]
        return table

    def _from_draws(self, weights: Array, transform: Transform, interval: Interval, effect: Array | None) -> Array:
        posterior, table = self.sampled.posterior, np.empty((len(weights), len(COLUMNS)))
        coefficients = self._draws if effect is None else coefficient_draws(self.study, posterior, self.sampled.points)
        for rows in batches(len(weights), len(coefficients), 1_000_000):
            draws = coefficients @ weights[rows].T + (0.0 if effect is None else effect[:, rows])
            table[rows] = summarise_draws(transform(draws), interval)
        return table

    def summarise_mean(self, weights: Array, interval: Interval, effect: Array | None = None) -> Array:
        posterior = self.sampled.posterior
        points, coordinates = (
            even_points(posterior, DRAWS) if effect is None else self.sampled.points,
            posterior.target.coordinates,
        )
        mean = _mean_at(self.study, dict(zip(coordinates.labels, coordinates.values(points).T)))
        return self._from_draws(weights, mean, interval, effect)

    def effect(self, name: str) -> Array:
        known = self.study.effects[name]
        if known.source is None:
            return np.zeros((len(self.sampled.points), len(known.levels)))
        return self.sampled.shared(known.source)[:, known.nodes]

    def moments(self, weights: Array) -> tuple[Array, Array]:
        draws = self._draws @ weights.T
        return draws.mean(0), np.atleast_2d(np.cov(draws.T))


@dataclass(frozen=True, eq=False)
class EstimatedCoefficients:
    """A multiple of one coefficient keeps that coefficient's own interval. Any other contrast has a normal one, or
    Student's under a survey design."""

    study: Study
    estimate: Estimate
    summary: Callable[[Interval], pd.DataFrame]

    @property
    def _names(self) -> list[str]:
        return [column.name for column in self.study.design]

    def _scores(self, interval: Interval) -> Array:
        normal, survey = interval.scores[::2, None], self.study.survey
        return stdtrit(survey.degrees, ndtr(normal)) if survey else normal

    def summarise(self, weights: Array, transform: Transform, interval: Interval, effect: Array | None = None) -> Array:
        own = self.summary(interval).reindex(self._names)[interval.ends].to_numpy()
        centre, covariance = self.moments(weights)
        error = np.sqrt(np.maximum(np.diag(covariance), 0))
        ends = centre + self._scores(interval) * error
        for row in np.flatnonzero((np.count_nonzero(weights, axis=1) == 1) & (error > 0)):
            (j,) = np.flatnonzero(weights[row])
            ends[:, row] = np.sort(weights[row, j] * own[j])
        return _wald(centre, error, ends, transform)

    def summarise_mean(self, weights: Array, interval: Interval, effect: Array | None = None) -> Array:
        """A change in one of the family's parameters counts as the change in the predictor that would match it."""
        coordinates, table = Coordinates(self.study.model), self.estimate.table
        known = dict(table["mean"]) | dict(self.estimate.runaway.held)
        own = [name for name in self.study.names(Role.OUTCOME) if name in table.index and name not in self._names]
        steps = 1e-4 * table.loc[own, "sd"].fillna(0.0).to_numpy()
        values = np.tile([known.get(name, np.nan) for name in coordinates.names], (len(own) + 1, 1))
        values[1:, list(map(coordinates.column, own))] += np.diag(steps)
        means = _mean_at(self.study, dict(zip(coordinates.labels, coordinates.complete(values).T)))

        def mean(eta: Array) -> Array:
            return means(np.tile(eta, (len(values), 1)))[0]

        centre = self.moments(weights)[0]
        moved, slope = means(np.tile(centre, (len(values), 1))), (mean(centre + 1e-5) - mean(centre - 1e-5)) / 2e-5
        matching = np.nan_to_num((moved[1:] - moved[0]).T / steps / slope[:, None])
        variance = np.diag(self._moments([*self._names, *own], np.hstack([weights, matching]))[1])
        return _wald(centre, np.sqrt(variance), centre + self._scores(interval) * np.sqrt(variance), mean)

    def effect(self, name: str) -> Array:
        raise ModelError(f"The levels of {name!r} have a posterior, not estimates. Fit with method='bayes'.")

    def moments(self, weights: Array) -> tuple[Array, Array]:
        return self._moments(self._names, weights)

    def _moments(self, names: list[str], weights: Array) -> tuple[Array, Array]:
        """A combination that is unbounded has an infinite variance."""
        runaway = self.estimate.runaway
        fixed = {p.name: p.prior for p in self.study.model.parameters if not p.is_free} | dict(runaway.held)
        centre = weights @ self.estimate.table["mean"].reindex(names).fillna(fixed).to_numpy()
        covariance = self.estimate.covariance.reindex(index=names, columns=names, fill_value=0.0).to_numpy()
        moves, limits = runaway.moves(names, weights), np.array([runaway.limits.get(name, 0.0) for name in names])
        centre[moves] = np.where(weights != 0, weights * limits, 0.0).sum(1)[moves]
        is_wide = moves | weights[:, np.isinf(np.diag(covariance))].any(1)
        covariance = weights @ np.nan_to_num(covariance, posinf=0.0) @ weights.T
        return centre, covariance + np.diag(np.where(is_wide, np.inf, 0.0))


def _wald(centre: Array, error: Array, ends: Array, transform: Transform) -> Array:
    """The summary of a rising function of estimates, with its standard error by the delta method."""
    step = 1e-5 * np.maximum(error, 1e-300)
    spread = (transform(centre + step) - transform(centre - step)) / 2e-5
    spread, ends = np.where(np.isinf(error), np.inf, spread), np.where(np.isinf(error), [[-np.inf], [np.inf]], ends)
    return np.column_stack([transform(centre), spread, transform(ends[0]), transform(centre), transform(ends[1])])


def _mean_at(study: Study, draws: Mapping[str, Array]) -> Transform:
    """The outcome's mean, as a function of its predictor with a row for each of these draws of the parameters."""
    state = {
        label: np.column_stack([draws.get(str(one), one) for one in (names if isinstance(names, tuple) else [names])])
        for label, names in study.outcome.hyperparameters.items()
    }
    return lambda eta: study.outcome.likelihood.mean(eta, state)
