"""Predictions and survival curves, from readings or true values and never from the outcome."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from mismeasure.analysis.arguments import numbers
from mismeasure.analysis.assess.withholding import read_given_outcome, withhold
from mismeasure.analysis.predict.contrasts import coefficient_draws, mean_design
from mismeasure.analysis.predict.forecast import Forecast, PredictorDraws, Sampled, shared_values
from mismeasure.arrays import Array
from mismeasure.exceptions import DataError, ModelError
from mismeasure.model.likelihoods.base import State
from mismeasure.model.likelihoods.hazards import HazardsLikelihood
from mismeasure.results.intervals import Interval
from mismeasure.results.marginals import COLUMNS
from mismeasure.results.sampling import Noise, summarise_draws
from mismeasure.study import limits
from mismeasure.study.data.frames import Frame, Respelt, Source
from mismeasure.study.families.registry import choices
from mismeasure.study.families.survival import SurvivalFamily
from mismeasure.study.formula.expressions import variables
from mismeasure.study.spec.specification import one_of
from mismeasure.study.study import Study

SCALES = ("mean", "link", "outcome", "levels")
MOST_CURVE_POINTS = 10_000_000
View: TypeAlias = Callable[[Study], tuple[Study, Array | bool]]  # a study as a method sees it, and its usable rows


@dataclass(frozen=True, eq=False)
class Predicting:
    """`study` holds the rows to predict: the fit's own, or a replay on new ones. Only the `usable` get figures."""

    sampled: Sampled
    study: Study
    forecast: Forecast
    usable: Array | bool

    def _tabulate(self, summarise: Callable[[PredictorDraws], Array], *shape: int) -> Array:
        """Figures for every row of the data, with NaN in those that the fit dropped or that lack an offset."""
        rows, forecast = self.study.rows, self.forecast
        table = np.full((rows.source.rows, *shape, len(COLUMNS)), np.nan)
        for block in forecast.blocks(Noise(forecast.posterior, len(forecast.points), "rows").generator):
            table[rows.kept[block.rows]] = summarise(block)
        table[rows.kept[~np.broadcast_to(self.usable, len(rows.kept))]] = np.nan
        for name in (name for name in self.study.specification.exposures if name in rows.source):
            table[rows.source.empty(name)] = np.nan
        return table

    def predict(self, scale: str, interval: Interval) -> pd.DataFrame:
        family, centre = self.study.family, np.zeros(1)
        if one_of(scale, SCALES, "scale") == "outcome":
            self._require_outcome_law()
        if scale == "levels":
            return self._levels(interval)
        if scale == "mean" and family.is_survival and not family.is_centred:
            fitted = self.sampled.study
            centre = coefficient_draws(fitted, self.forecast.posterior, self.forecast.points) @ mean_design(fitted)
        own = Noise(self.forecast.posterior, len(self.forecast.points), "outcome")

        def summarise(block: PredictorDraws) -> Array:
            likelihood = block.equation.likelihood
            if scale == "outcome":
                rng = own.generator(slice(None)) if likelihood.is_gaussian else np.random.default_rng(0)
                return summarise_draws(likelihood.simulate(block.eta, block.state, rng), interval, family.is_discrete)
            return summarise_draws(
                block.eta if scale == "link" else likelihood.mean(block.eta - centre[:, None], block.state), interval
            )

        return interval.table(self._tabulate(summarise), self.study.rows.source.labels)

    def _levels(self, interval: Interval) -> pd.DataFrame:
        if not (levels := self.study.response.labels):
            raise ModelError(f"scale='levels' needs family='ordinal', and this is {self.study.family.label!r}.")

        def summarise(block: PredictorDraws) -> Array:
            likelihood: Any = block.equation.likelihood
            return np.stack(
                [summarise_draws(chance, interval) for chance in likelihood.chances(block.eta, block.state)], axis=1
            )

        return self._by_row_and(pd.Index(levels, name="level"), summarise, interval)

    def _by_row_and(
        self, inner: pd.Index, summarise: Callable[[PredictorDraws], Array], interval: Interval
    ) -> pd.DataFrame:
        labels = self.study.rows.source.labels
        outer = [labels.get_level_values(k).repeat(len(inner)) for k in range(labels.nlevels)]
        index = pd.MultiIndex.from_arrays([*outer, inner[np.tile(np.arange(len(inner)), len(labels))]])
        return interval.table(self._tabulate(summarise, len(inner)).reshape(len(index), -1), index)

    def _require_outcome_law(self) -> None:
        specification = self.study.specification
        if specification.family.is_survival:
            raise ModelError("A survival outcome is predicted by its curve: use fit.survival(new, times).")
        for name in specification.exposures:
            self.study.rows.source.cells(name)

    def survival(self, times: Any, interval: Interval) -> pd.DataFrame:
        times, labels = checked_times(self.sampled.study, times), self.study.rows.source.labels
        limits.within(len(times) * len(labels), MOST_CURVE_POINTS, "points of survival curves", "Give fewer `times`.")
        baseline = self.sampled.baseline(len(self.forecast.points))

        def summarise(block: PredictorDraws) -> Array:
            curves = surviving(block, times, baseline)
            return np.stack([summarise_draws(draws, interval) for draws in curves], axis=1)

        return self._by_row_and(pd.Index(times, name="time"), summarise, interval)


def surviving(block: PredictorDraws, times: Array, baseline: State) -> Iterator[Array]:
    likelihood, ratio = block.equation.likelihood, np.exp(block.eta)
    assert isinstance(likelihood, HazardsLikelihood)
    return (np.exp(-likelihood.cumulative(time, {**block.state, **baseline}) * ratio) for time in times)


def checked_times(study: Study, times: Any) -> Array:
    family, last = study.family, float(np.nanmax(study.response.y))
    if not isinstance(family, SurvivalFamily):
        raise ModelError(f"Survival curves need {choices(lambda one: one.is_survival)}, and this is {family.label!r}.")
    times = np.linspace(0, last, 41) if times is None else numbers(times, "times")
    if times.min() < 0:
        raise DataError("`times` cannot be negative.")
    if not family.extrapolates and times.max() > last:
        raise DataError(f"A Cox model says nothing beyond the longest follow-up, {last:g}. Use family='weibull' there.")
    return times


def predicting(
    fitted: Study, sampled: Sampled, new: Any, readings: Mapping[str, Any] | None, groups: str, view: View
) -> Predicting:
    are_new = one_of(groups, ("fitted", "new"), "`groups` option") == "new"
    study, usable = view(_rows_to_predict(fitted, new, readings, are_new))
    if new is None:
        table, shared = (
            withhold(study, study.response.seen).tables[0],
            {name: sampled.shared(name) for name in study.shared},
        )
    else:
        table, shared = study.table, shared_values(sampled, study, are_new)
    forecast = Forecast(sampled.posterior, sampled.points, table, shared)
    return Predicting(sampled, study, forecast.thinned() if sampled.is_flexible else forecast, usable)


def _rows_to_predict(study: Study, new: Any, readings: Any, are_new: bool) -> Study:
    if new is None and not are_new and readings is None and not read_given_outcome(study):
        return study
    if new is None:
        raise ModelError("Give the rows to predict: here the fit's own cannot be used as they stand.")
    _check_readings(study, readings)
    source = Respelt(Source(new, "the new data"), study.rows.source.used)
    replayed = study.replay(_Usable(study, source, readings or {}, are_new), readings)
    replayed.refuse_codes(study)
    return replayed


def _check_readings(study: Study, readings: Any) -> None:
    if readings is not None and not isinstance(readings, Mapping):
        raise ModelError("`readings` is a dict from a true variable's name to its table of readings in long form.")
    for name in readings or ():
        one_of(name, tuple(study.variables), "true variable")


class _Usable(Frame):
    """New rows without their outcome or the measurements that depend on it. Under `are_new`, a grouping that they
    lack gives every row a group of its own. A time of entry on which a true value depends is by default the median."""

    def __init__(self, study: Study, source: Frame, readings: Mapping[str, Any], are_new: bool) -> None:
        specification, hidden = study.specification, set(study.specification.outcomes)
        for name in (name for name in study.given if name not in readings):
            _require_some_measurement(study, name, source)
        for name in read_given_outcome(study):
            hidden |= _dependent_columns(study, name, source, name in readings)
        groups = {column for terms in specification.right_sides for group in terms.groups for column in group.columns}
        groups |= {error.by for error in specification.errors.values() if error.by}
        fields = {field.name for field in study.model.fields}
        groups |= {effect.columns(name)[0] for name, effect in specification.effects.items() if name not in fields}
        absent = sorted(name for name in groups if name not in source)
        if absent and not are_new:
            raise DataError(f"The new data have no column {absent[0]!r}. For rows in new groups, say groups='new'.")
        hidden -= set(specification.exposures)
        entry = {name for terms in study.given.values() for name in terms.covariates}
        entry &= set(variables(specification.entry)) if specification.entry else set()
        self._medians = {name: np.nanmedian(study.rows.frame.numeric[name]) for name in entry if name not in source}
        kept = [name for name in source.names if name not in hidden - entry]
        super().__init__([*kept, *absent, *self._medians], source.labels, source.title)
        self._source = source

    def _load(self, name: str) -> Any:
        if name in self._medians:
            return np.full(self.rows, self._medians[name])
        return self._source.cells(name) if name in self._source else np.arange(self.rows, dtype=float)


def _require_some_measurement(study: Study, name: str, source: Frame) -> None:
    """A misspelt column must not pass for a row that was not measured."""
    error = study.variables[name].error
    columns = list(dict.fromkeys([*error.columns, name]))
    if not any(column in source for column in (*columns, error.by, *error.law.places)):
        listed = ", ".join(map(repr, columns))
        raise DataError(f"The new data say nothing of {name!r}. Give one of the columns {listed}, even if it is empty.")


def _dependent_columns(study: Study, name: str, source: Frame, has_table: bool) -> set[str]:
    """The measurements of a variable that depend on the outcome. They may stand only beside the true value."""
    error = study.variables[name].error
    columns = {column for column in error.columns if column != error.validation and column in source}
    needed = np.any([np.full(source.rows, has_table), *(~source.empty(column) for column in columns)], axis=0)
    for exact in {name, error.validation or name} - columns:
        needed &= source.empty(exact) if exact in source else True
    problem = f"The readings of {name!r} depend on the outcome, so they cannot be used to predict it"
    source.refuse(needed, problem, f"Give the true value in a column {name!r}, or leave the readings empty.")
    return columns
