"""What every method takes and gives."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from numbers import Integral
from typing import Any, ClassVar, NoReturn

import numpy as np
import pandas as pd

from mismeasure.estimators.variance.sandwich import IndependentUnits, independent_units
from mismeasure.exceptions import ModelError
from mismeasure.inference import LogPosterior
from mismeasure.options import CheckedConstructor
from mismeasure.study.checks.identification import UnidentifiedError
from mismeasure.study.study import Study

LEAST_UNITS = 10


@dataclass(frozen=True, eq=False)
class Estimate:
    """`rows` counts those that entered the outcome's regression, and `notes` say in words how it was done.

    `details` holds what only this method has, under the name by which a fit offers it.
    """

    table: pd.DataFrame
    covariance: pd.DataFrame
    rows: int
    notes: tuple[str, ...]
    details: Mapping[str, Any] = field(default_factory=dict)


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
            self.refuse("the rows share the uncertainty of a calibration, so they are not independent")
        if study.model.fields or (len(study.model.tables) > 1 and LogPosterior(study.model).field):
            self.refuse("with structured or crossed effects the rows fall into no independent units")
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
