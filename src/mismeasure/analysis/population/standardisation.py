"""The population's mean outcome or risk if everyone had one value of a covariate, and kept all else."""

from collections.abc import Iterator
from itertools import chain, pairwise
from typing import Any

import numpy as np
import pandas as pd

from mismeasure.analysis.population.draws import Population
from mismeasure.analysis.predict.contrasts import FormulaCovariate
from mismeasure.analysis.predict.forecast import PredictorDraws, bound_everywhere, linked_values
from mismeasure.analysis.predict.incidence import chances, step_ends
from mismeasure.analysis.predict.prediction import checked_times
from mismeasure.arrays import Array
from mismeasure.exceptions import DataError, ModelError
from mismeasure.inference import Coordinates, batches, predictor
from mismeasure.model.likelihoods.hazards import HazardsLikelihood
from mismeasure.model.roles import Role
from mismeasure.randomness import own_stream
from mismeasure.results.baseline import baseline_state
from mismeasure.results.intervals import Interval
from mismeasure.results.sampling import summarise_draws
from mismeasure.study import limits
from mismeasure.study.data.tables import used_columns
from mismeasure.study.spec.specification import one_of
from mismeasure.study.study import Study

SCALES = ("mean", "survival", "difference", "ratio")
MOST_FIGURES = 2000
BLOCK_ENTRIES = 100_000


def standardise(
    population: Population,
    name: str,
    values: Any,
    time: Any,
    scale: str,
    reference: Any,
    interval: Interval,
    cause: int = 0,
) -> pd.DataFrame:
    """A risk is that of the `cause` with this number coming first, and survival is from every cause."""
    study, is_relative = population.study, one_of(scale, SCALES, "scale") in ("difference", "ratio")
    covariate = FormulaCovariate(study, name)
    if name in study.specification.effects:
        raise ModelError(f"{name!r} has a latent effect, whose levels fit.curve({name!r}) compares.")
    if values is None and not covariate.levels:
        raise ModelError(f"Give the values of {name!r}, as in fit.standardise({name!r}, [{covariate.reference:g}]).")
    if reference is not None and not is_relative:
        raise ModelError("A `reference` goes with scale='difference' or scale='ratio'.")
    if study.family.is_survival and time is None:
        raise ModelError("A risk is that of an event by some time: give `time`, as one number or several.")
    values = list(covariate.levels if values is None else values if pd.api.types.is_list_like(values) else [values])
    times = checked_times(study, time) if time is not None or scale == "survival" else None
    limits.within(len(values) * (1 if times is None else len(times)), MOST_FIGURES, "standardised figures")
    if not values:
        raise ModelError("`values` is empty.")
    averager = _Averager(population, covariate, times, None if scale == "survival" else cause)
    draws = np.stack([averager.at(value) for value in values], axis=1)
    if is_relative:
        base = draws[:, :1] if reference is None else averager.at(reference)[:, None]
        draws = draws - base if scale == "difference" else draws / base
    index = pd.Index(values, name=name)
    if times is not None and np.ndim(time):
        index = pd.MultiIndex.from_product([index, pd.Index(times, name="time")])
    return interval.table(summarise_draws(draws.reshape(len(draws), -1), interval), index)


class _Averager:
    """Over the rows, each with its own covariates, offset, random effects and other true values."""

    def __init__(
        self, population: Population, covariate: FormulaCovariate, times: Array | None, cause: int | None
    ) -> None:
        self.population, self.covariate, self.times, study = population, covariate, times, population.study
        self.coordinates, self.cause = Coordinates(population.posterior.model), cause
        self.rows = np.flatnonzero(study.response.seen | (not study.specification.exposures))
        self.baseline = (
            baseline_state(population.posterior, population.points, own_stream(2)) if times is not None else {}
        )

    def at(self, value: Any) -> Array:
        """Draws of the mean outcome, or of the chance by each time, as (draw, time)."""
        weights = self.population.weights.drawn
        total = np.sum([self._totals(own, weights[:, own[0].rows].astype(float)) for own in self._blocks(value)], 0)
        if not np.isfinite(total).all():
            raise DataError(f"The formula has no finite value at {self.covariate.name} = {value}.")
        return total / weights[:, self.rows].sum(1, float, keepdims=True)

    def _totals(self, blocks: list[PredictorDraws], weights: Array) -> Array:
        if self.times is None:
            (block,) = blocks
            return np.einsum("dr,dr->d", weights, block.equation.likelihood.mean(block.eta, block.state))[:, None]
        ends = step_ends(self.times, [block.equation.likelihood for block in blocks], self.cause)
        found = chances([self._gains(block, ends) for block in blocks], self.cause)
        totals = np.column_stack([np.einsum("dr,dr->d", weights, chance) for chance in found])
        return totals[:, np.searchsorted(ends, self.times)]

    def _gains(self, block: PredictorDraws, ends: Array) -> Iterator[Array]:
        likelihood, ratio, state = block.equation.likelihood, np.exp(block.eta), {**block.state, **self.baseline}
        assert isinstance(likelihood, HazardsLikelihood)
        totals = chain([np.zeros(1)], (likelihood.cumulative(end, state) for end in ends))
        return ((after - before) * ratio for before, after in pairwise(totals))

    def _blocks(self, value: Any) -> Iterator[list[PredictorDraws]]:
        """Some rows at a time: their outcome, and then any competing causes."""
        population, (study, fixed) = self.population, self._set(value)
        competing = (equation for equation in study.table.equations if equation.role == Role.COMPETING)
        equations = [bound_everywhere(one, study.table.rows, self.coordinates) for one in (study.outcome, *competing)]
        table, scalars = population.study.table, self.coordinates.values(population.points)
        wanted = study.outcome.variables - {str(study.outcome.response), *fixed}
        own = wanted & {latent.name for latent in table.latents}
        for batch in batches(len(self.rows), len(scalars), BLOCK_ENTRIES):
            rows = self.rows[batch]
            values = linked_values(table, population.latents, rows) if wanted - own else {}
            values |= {name: population.latents[name][:, rows] for name in own}
            values |= {name: np.full((1, len(rows)), value) for name, value in fixed.items()}
            parts = [equation.take(rows) for equation in equations]
            found = (predictor(part, scalars, values) for part in parts)
            yield [PredictorDraws(rows, eta, part, state, scalars) for part, (eta, state) in zip(parts, found)]

    def _set(self, value: Any) -> tuple[Study, dict[str, float]]:
        """The study with an error-free covariate at this value, or else the value of a true one's latent."""
        study, covariate, name = self.population.study, self.covariate, self.covariate.name
        if variable := study.variables.get(name):
            return study, {name: float(variable.latent_of(np.array(covariate.setting(value))))}
        table, setting = used_columns(study.rows.frame), covariate.setting(value)
        if isinstance(table[name].dtype, pd.CategoricalDtype):
            setting = pd.Categorical([setting] * len(table), dtype=table[name].dtype)
        return study.replay(table.assign(**{name: setting})), {}
