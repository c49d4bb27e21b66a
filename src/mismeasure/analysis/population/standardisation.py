"""The population's mean outcome or risk if everyone had one value of a covariate, and kept all else."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from mismeasure.analysis.population.draws import Population
from mismeasure.analysis.predict.contrasts import FormulaCovariate
from mismeasure.analysis.predict.forecast import PredictorDraws, bound_everywhere, linked_values
from mismeasure.analysis.predict.prediction import checked_times, surviving
from mismeasure.arrays import Array
from mismeasure.exceptions import DataError, ModelError
from mismeasure.inference import Coordinates, batches, predictor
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
    population: Population, name: str, values: Any, time: Any, scale: str, reference: Any, interval: Interval
) -> pd.DataFrame:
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
    averager = _Averager(population, covariate, times)
    draws = np.stack([averager.at(value) for value in values], axis=1)
    if is_relative:
        base = draws[:, :1] if reference is None else averager.at(reference)[:, None]
        draws = draws - base if scale == "difference" else draws / base
    index = pd.Index(values, name=name)
    if times is not None and np.ndim(time):
        index = pd.MultiIndex.from_product([index, pd.Index(times, name="time")])
    draws = 1 - draws if scale == "survival" else draws
    return interval.table(summarise_draws(draws.reshape(len(draws), -1), interval), index)


class _Averager:
    """Over the rows, each with its own covariates, offset, random effects and other true values."""

    def __init__(self, population: Population, covariate: FormulaCovariate, times: Array | None) -> None:
        self.population, self.covariate, self.times, study = population, covariate, times, population.study
        self.coordinates = Coordinates(population.posterior.model)
        self.rows = np.flatnonzero(study.response.seen | (not study.specification.exposures))
        self.baseline = (
            baseline_state(population.posterior, population.points, np.random.default_rng(2))
            if times is not None
            else {}
        )

    def at(self, value: Any) -> Array:
        """Draws of the mean outcome, or of the risk by each time, as (draw, time)."""
        weights, total = self.population.weights.drawn, 0.0
        for block in self._blocks(value):
            if self.times is None:
                outcomes = iter([block.equation.likelihood.mean(block.eta, block.state)])
            else:
                outcomes = (1 - chance for chance in surviving(block, self.times, self.baseline))
            own = weights[:, block.rows].astype(float)
            total = total + np.column_stack([np.einsum("dr,dr->d", own, outcome) for outcome in outcomes])
        if not np.isfinite(total).all():
            raise DataError(f"The formula has no finite value at {self.covariate.name} = {value}.")
        return total / weights[:, self.rows].sum(1, float, keepdims=True)

    def _blocks(self, value: Any) -> Iterator[PredictorDraws]:
        population, (study, fixed) = self.population, self._set(value)
        equation, scalars = (
            bound_everywhere(study.outcome, study.table.rows, self.coordinates),
            self.coordinates.values(population.points),
        )
        table = population.study.table
        wanted = study.outcome.variables - {str(study.outcome.response), *fixed}
        own = wanted & {latent.name for latent in table.latents}
        for batch in batches(len(self.rows), len(scalars), BLOCK_ENTRIES):
            rows = self.rows[batch]
            values = linked_values(table, population.latents, rows) if wanted - own else {}
            values |= {name: population.latents[name][:, rows] for name in own}
            values |= {name: np.full((1, len(rows)), value) for name, value in fixed.items()}
            part = equation.take(rows)
            eta, state = predictor(part, scalars, values)
            yield PredictorDraws(rows, eta, part, state, scalars)

    def _set(self, value: Any) -> tuple[Study, dict[str, float]]:
        """The study with an error-free covariate at this value, or else the value of a true one's latent."""
        study, covariate, name = self.population.study, self.covariate, self.covariate.name
        if variable := study.variables.get(name):
            return study, {name: float(variable.latent_of(np.array(covariate.setting(value))))}
        table, setting = used_columns(study.rows.frame), covariate.setting(value)
        if isinstance(table[name].dtype, pd.CategoricalDtype):
            setting = pd.Categorical([setting] * len(table), dtype=table[name].dtype)
        return study.replay(table.assign(**{name: setting})), {}
