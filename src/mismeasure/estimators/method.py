"""What every method takes and gives."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from numbers import Integral
from typing import Any, ClassVar, NoReturn

import numpy as np
import pandas as pd

from mismeasure.arrays import Array, Numeric
from mismeasure.estimators.optimise.runaway import Runaway
from mismeasure.estimators.variance.solution import Solution
from mismeasure.exceptions import ModelError
from mismeasure.inference import LogPosterior
from mismeasure.model.description import Model
from mismeasure.model.independence import IndependentUnits, independent_units
from mismeasure.options import CheckedConstructor
from mismeasure.results.intervals import Interval
from mismeasure.study.checks.identification import UnidentifiedError
from mismeasure.study.study import Study

LEAST_UNITS = 10


@dataclass(frozen=True, eq=False)
class Estimate:
    """`rows` counts those that entered the outcome's regression, and `notes` say in words how it was done.

    `details` holds what only this method has, under the name by which a fit offers it. `table` has 95%
    intervals and `tabulate` gives any others. A saved estimate has None for that function, and for any in `details`.
    The tables are those with the pivots of any `runaway` held.
    """

    table: pd.DataFrame
    covariance: pd.DataFrame
    rows: int
    notes: tuple[str, ...]
    details: Mapping[str, Any] = field(default_factory=dict)
    tabulate: Callable[[Interval], pd.DataFrame] | None = None
    runaway: Runaway = field(default_factory=Runaway)

    @classmethod
    def of(
        cls,
        solution: Solution,
        model: Model,
        covariance: Array,
        degrees: Numeric,
        rows: int,
        notes: tuple[str, ...],
        details: Mapping[str, Any],
    ) -> "Estimate":
        """With Student's intervals, from the covariance on the solution's working scale."""

        def tabulate(interval: Interval) -> pd.DataFrame:
            return solution.tables(model, covariance, degrees, interval)[0]

        return cls(*solution.tables(model, covariance, degrees), rows, notes, details, tabulate, solution.runaway)


@dataclass(frozen=True)
class Method(CheckedConstructor, ABC):
    """A way to fit a study, with its options."""

    name: ClassVar[str]
    title: ClassVar[str]

    @abstractmethod
    def estimate(self, study: Study, seed: int | None = None) -> Estimate: ...

    @property
    def label(self) -> str:
        """The name, with each option that is not at its default."""
        options = ((option.name, getattr(self, option.name), option.default) for option in fields(self))
        changed = ", ".join(f"{name}={value}" for name, value, default in options if value != default)
        return f"{self.name}({changed})" if changed else self.name

    def refuse(self, reason: str, instead: str = "'ml', 'mi' or 'bayes'") -> NoReturn:
        raise ModelError(f"{self.title} does not apply: {reason}. Use method={instead}.")

    def units(self, study: Study) -> tuple[IndependentUnits, int]:
        """The independent units that a sandwich or a bootstrap needs, and how many of them the main study has."""
        if any(variable.error.is_calibrated for variable in study.variables.values()):
            self.refuse(
                "the rows share the uncertainty of a calibration, so they are not independent", "'mi' or 'bayes'"
            )
        if study.model.fields or (len(study.model.tables) > 1 and LogPosterior(study.model).field):
            self.refuse("with structured or crossed effects the rows fall into no independent units")
        if study.survey:
            return study.survey.clusters_of(study.model), len(study.survey.stratum)
        independent = independent_units(study.model)
        count = len(np.unique(independent.labels[study.table.name]))
        if count < LEAST_UNITS:
            self.refuse(f"its standard errors need {LEAST_UNITS} independent units, and there are {count}")
        return independent, count

    def require_identified(self, study: Study) -> None:
        """Refuse a design that leans on a prior, which only the Bayesian methods read."""
        for name in (name for name, variable in study.variables.items() if variable.error.is_calibrated):
            self.refuse(f"it reads no prior, and the calibration of {name!r} enters as one", "'mi' or 'bayes'")
        fixed = {name for name in study.stated if not study.parameters[name].is_free}
        if fixed == study.stated:
            return
        try:
            study.check_identified(fixed)
        except UnidentifiedError as error:
            reason = f"it reads no prior, and without one {error.reason}"
            self.refuse(reason, "'mi' or 'bayes', or fix that parameter at a number")


def at_least(value: Any, least: int, option: str) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or value < least:
        raise ModelError(f"`{option}` must be a whole number, {least} or more, not {value!r}.")
    return int(value)
