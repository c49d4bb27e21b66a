"""An outcome's linear predictor given all the data, and the criteria that rest on it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from mismeasure.analysis.latent.contents import OutcomeRows
from mismeasure.analysis.predict.forecast import BLOCK_ENTRIES, bound_everywhere, linked_values
from mismeasure.arrays import Array
from mismeasure.exceptions import ModelError
from mismeasure.inference import BoundEquation, batches, bind_equation, predictor
from mismeasure.results.intervals import Interval
from mismeasure.results.posterior import Posterior
from mismeasure.results.sampling import affordable, even_points, marginal_latents, summarise_draws

BUDGET = 4e7  # in units of `LogPosterior.cost`
LEAST_DRAWS, MOST_DRAWS = 256, 4096


@dataclass(frozen=True, eq=False, repr=False)
class Criterion:
    """An information criterion, on the scale of the deviance: lower is better.

    `pointwise` has each outcome's share of the `value`, and of `p`, the effective number of parameters.
    """

    name: str
    pointwise: pd.DataFrame

    @property
    def value(self) -> float:
        return float(self.pointwise["value"].sum())

    @property
    def p(self) -> float:
        return float(self.pointwise["p"].sum())

    @property
    def se(self) -> float:
        """The standard error of the value, from the spread of its terms."""
        return float(np.sqrt(len(self.pointwise)) * self.pointwise["value"].std(ddof=0))

    def __float__(self) -> float:
        return self.value

    def __repr__(self) -> str:
        return f"{self.name} {self.value:.1f} (se {self.se:.1f}); lower is better\n  effective parameters {self.p:.1f}"


class FittedDraws:
    """Evenly spread draws of the parameters, each with a draw of every latent value that the outcomes read."""

    def __init__(self, posterior: Posterior, outcomes: tuple[OutcomeRows, ...], count: int | None) -> None:
        target = posterior.target
        work = max(target.cost, 2 * sum(outcome.table.rows for outcome in outcomes))
        points = even_points(posterior, count or affordable(work, BUDGET, LEAST_DRAWS, MOST_DRAWS))
        names = {link.source for outcome in outcomes for link in outcome.table.links}
        names |= {one.name for outcome in outcomes for one in outcome.table.latents} & {
            name for outcome in outcomes for name in outcome.equation.variables
        }
        self._coordinates, self._scalars = target.coordinates, target.coordinates.values(points)
        self._drawn = marginal_latents(posterior, target, points, sorted(names), "fit")

    def _blocks(self, outcome: OutcomeRows, rows: Array) -> Iterator[tuple[Array, dict[str, Array]]]:
        """Some of the rows at a time, with their variables as (draw, row)."""
        table = outcome.table
        for chosen in (rows[batch] for batch in batches(len(rows), len(self._scalars), BLOCK_ENTRIES)):
            own = {one.name: self._drawn[one.name][:, chosen] for one in table.latents if one.name in self._drawn}
            yield chosen, {name: v.astype(float) for name, v in own.items()} | linked_values(table, self._drawn, chosen)

    def predictors(self, outcome: OutcomeRows, rows: Array, is_mean: bool) -> Iterator[tuple[Array, Array]]:
        """Some of the rows at a time, with draws of their predictor or of the mean that it implies."""
        equation = bound_everywhere(outcome.equation, outcome.table.rows, self._coordinates)
        for chosen, values in self._blocks(outcome, rows):
            eta, state = predictor(equation.take(chosen), self._scalars, values)
            yield chosen, equation.likelihood.mean(eta, state) if is_mean else eta

    def summary(self, outcome: OutcomeRows, is_mean: bool, interval: Interval) -> pd.DataFrame:
        table = np.full((len(outcome.labels), len(interval.columns)), np.nan)
        for rows, draws in self.predictors(outcome, np.arange(outcome.table.rows), is_mean):
            table[outcome.kept[rows]] = summarise_draws(draws, interval)
        return interval.table(table, outcome.labels)

    def waic(self, outcome: OutcomeRows) -> pd.DataFrame:
        """-2 (log E p - Var log p), for each row's density p given every latent value."""
        parts = []
        for equation, values in self._observed(outcome):
            logs = self._log_densities(equation, values)[0]
            penalty = logs.var(0, ddof=1)
            parts.append([-2 * (logsumexp(logs, axis=0) - np.log(len(logs)) - penalty), penalty])
        return pd.DataFrame(np.hstack(parts).T, outcome.seen_labels, ["value", "p"])

    def dic(self, outcome: OutcomeRows) -> pd.DataFrame:
        """The mean deviance, plus its excess over that at the means of the predictor and the other parameters."""
        parts = []
        for equation, values in self._observed(outcome):
            logs, eta = self._log_densities(equation, values)
            means = {name: draws.mean(0, keepdims=True) for name, draws in values.items()}
            state = predictor(equation, self._scalars.mean(0, keepdims=True), means)[1]
            plugged = equation.likelihood.log_density(eta.mean(0, keepdims=True), state) + equation.likelihood.constant(
                state
            )
            penalty = 2 * (plugged[0] - logs.mean(0))
            parts.append([penalty - 2 * logs.mean(0), penalty])
        return pd.DataFrame(np.hstack(parts).T, outcome.seen_labels, ["value", "p"])

    def _observed(self, outcome: OutcomeRows) -> Iterator[tuple[BoundEquation, dict[str, Array]]]:
        equation = bind_equation(outcome.equation, outcome.table.rows, self._coordinates)
        return ((equation.take(rows), values) for rows, values in self._blocks(outcome, np.flatnonzero(outcome.seen)))

    def _log_densities(self, equation: BoundEquation, values: Mapping[str, Array]) -> tuple[Array, Array]:
        eta, state = predictor(equation, self._scalars, values)
        return equation.likelihood.log_density(eta, state) + equation.likelihood.constant(state), eta


def require_conditional(name: str, posterior: Posterior, outcomes: tuple[OutcomeRows, ...]) -> None:
    """Refuse a criterion where the rows have no density of their own, given their predictors."""
    if any(outcome.is_surveyed for outcome in outcomes):
        raise ModelError(f"{name} needs a likelihood, and under a survey design there is none.")
    if posterior.target.baseline:
        raise ModelError(f"{name} needs each row's density, and the baseline hazard was integrated out. Use loo().")
    if any(isinstance(outcome.equation.response, str) for outcome in outcomes):
        raise ModelError(f"{name} would score the outcome's unknown true values, and not its readings. Use loo().")
