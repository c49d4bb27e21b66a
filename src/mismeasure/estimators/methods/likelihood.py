"""The methods that are one maximisation: the joint likelihood, and the naive fit of the outcome alone."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from mismeasure.arrays import Array
from mismeasure.estimators.method import Estimate, Method
from mismeasure.estimators.optimise.maximum_likelihood import Maximum, maximise
from mismeasure.estimators.two_stage.parts import empty_pieces
from mismeasure.estimators.variance.sandwich import sandwich, unit_scores
from mismeasure.estimators.variance.solution import Solution
from mismeasure.exceptions import DataError
from mismeasure.model.description import Model
from mismeasure.model.roles import Role
from mismeasure.study.covariates.naive import StandIn, naive_values
from mismeasure.study.covariates.observations import ABOVE, BELOW
from mismeasure.study.covariates.variable import Variable
from mismeasure.study.spec.specification import one_of
from mismeasure.study.study import Study

# What stands in for a value below its limit: that multiple of the limit, and its name.
SUBSTITUTES = {
    "limit": (1.0, "the limit"),
    "drop": (np.nan, ""),
    "zero": (0.0, "0"),
    "half": (0.5, "limit / 2"),
    "sqrt2": (0.5**0.5, "limit / sqrt 2"),
}


def _estimate(maximum: Maximum, rows: Array, notes: Sequence[str], profiled: Sequence[str] = ()) -> Estimate:
    table = maximum.summary(profiled)
    covariance = pd.DataFrame(maximum.covariance, table.index, table.index)
    details = {"log_likelihood": maximum.log_likelihood, "profile": maximum.profile}
    return Estimate(
        table, covariance, int(rows.sum()), tuple(notes), details, partial(maximum.summary, profiled), maximum.runaway
    )


def _by_sandwich(method: Method, study: Study, model: Model, rows: Array, notes: Sequence[str]) -> Estimate:
    (independent, count), maximum = method.units(study), maximise(model, empty_pieces(model))
    solution = Solution.at(maximum, unit_scores(maximum, independent))
    covariance, degrees, units = sandwich(study, solution.influence, count)
    notes = (*notes, f"Standard errors are by the sandwich over {units}.")
    return Estimate.of(solution, model, covariance, degrees, int(rows.sum()), notes, {})


@dataclass(frozen=True)
class ML(Method):
    """Maximises the joint likelihood of the outcome and every measurement, with the true values integrated out.

    interval: "wald", or "profile" for profile-likelihood intervals on all but a Cox baseline.
    """

    interval: str = "wald"
    name, title = "ml", "Maximum likelihood"

    def __post_init__(self) -> None:
        one_of(self.interval, ("wald", "profile"), "interval")

    def estimate(self, study: Study, seed: int | None = None) -> Estimate:
        self.require_identified(study)
        if study.survey:
            if self.interval == "profile":
                self.refuse("a survey's weighted likelihood gives no profile interval", "'ml' with Wald's intervals")
            return _by_sandwich(self, study, study.model, study.response.seen, [])
        maximum, baseline = maximise(study.model), study.names(Role.BASELINE)
        profiled = [name for name in maximum.names if self.interval == "profile" and name not in baseline]
        how = "from the profile likelihood" if profiled else "Wald's, or from the profile likelihood near a bound"
        note = f"The log likelihood is {maximum.log_likelihood:,.2f}. Intervals are {how}."
        return _estimate(maximum, study.response.seen, [note], profiled)


@dataclass(frozen=True)
class Naive(Method):
    """Takes a measurement as exact, in the rows that have one, and fits the outcome by maximum likelihood.

    use: the "mean" of a unit's readings, or the "first" that it has.
    below: for a value below its limit, the "limit", "zero", "half" the limit or limit / "sqrt2"; or "drop" it. A value
        above its limit is taken at the limit, unless these are dropped.
    se: from the "model", or by the "sandwich", which allows for the extra scatter that the error leaves. Under a
        survey design it is always the design's own.
    """

    use: str = "mean"
    below: str = "limit"
    se: str = "model"
    name, title = "naive", "The naive fit"

    def __post_init__(self) -> None:
        one_of(self.use, ("mean", "first"), "`use`")
        one_of(self.below, tuple(SUBSTITUTES), "`below`")
        one_of(self.se, ("model", "sandwich"), "`se`")

    def estimate(self, study: Study, seed: int | None = None) -> Estimate:
        stand_ins = {name: self.stand_in(variable) for name, variable in study.variables.items()}
        model = study.plain({name: one.values for name, one in stand_ins.items()})
        read = [*study.specification.outcomes, *study.specification.formula.terms.covariates]
        rows = study.response.seen & ~np.isnan(sum(one.values for name, one in stand_ins.items() if name in read))
        notes = [f"Taken as exact for {name}: {one.description}." for name, one in stand_ins.items()]
        if self.se == "model" and not study.survey:
            return _estimate(maximise(model, empty_pieces(model)), rows, notes)
        return _by_sandwich(self, study, model, rows, notes)

    def stand_in(self, variable: Variable) -> StandIn:
        observed, readings = variable.observed, variable.observed.readings
        is_first = self.use == "first" and observed.counts.max() > 1
        is_below, is_above = (len(observed.beside_limits(side)[1]) > 0 for side in (BELOW, ABOVE))
        top = np.nan if self.below == "drop" else 1.0
        readings = readings[readings.ranks() == 0] if is_first else readings
        value = readings.value.copy()
        value[readings.below] = self._substitute(variable, value[readings.below])
        value[readings.above] *= top
        readings = replace(readings, value=value)[~np.isnan(value)]
        floor = np.where(np.isnan(observed.limit), top * observed.floor, np.nan)
        observed = replace(observed, readings=readings, limit=self._substitute(variable, observed.limit), floor=floor)
        values, words = naive_values(replace(variable, samples=(replace(variable.samples[0], observed=observed),)))
        words = f"the first of {words}" if is_first and words == ", ".join(variable.error.measured) else words
        substitute = SUBSTITUTES[self.below][1]
        limits = f", with {substitute} below its limit" if substitute else ", where it is above its limit"
        upper = ", with the limit for a value above it" if substitute else ", where it is below its upper limit"
        return StandIn(values, words + limits * is_below + upper * is_above)

    def _substitute(self, variable: Variable, limits: Array) -> Array:
        """On the scale of the exposure model."""
        multiple = SUBSTITUTES[self.below][0]
        if variable.error.is_log:
            with np.errstate(divide="ignore"):
                return limits + np.log(multiple)
        if multiple < 1 and (limits <= 0).any():
            raise DataError(
                f"{variable.name!r} has a limit that is not positive, so {SUBSTITUTES[self.below][1]} would not lie "
                "below it. Use below='limit' or below='drop'."
            )
        return limits * multiple
