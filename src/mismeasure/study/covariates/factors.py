"""True variables with more than two levels. Only the data say that a variable is one, and then its parts change."""

from dataclasses import dataclass, fields, replace

import numpy as np
import pandas as pd

from mismeasure.arrays import Array
from mismeasure.exceptions import DataError, ModelError
from mismeasure.study import limits
from mismeasure.study.covariates.error_model import ErrorModel
from mismeasure.study.covariates.laws.categorical import CategoricalLaw
from mismeasure.study.covariates.measurements.binary_tests import BinaryTests
from mismeasure.study.covariates.measurements.ratings import Ratings
from mismeasure.study.covariates.observations import Levels, Observations
from mismeasure.study.covariates.starting_values import StartingValues
from mismeasure.study.covariates.variable import Variable
from mismeasure.study.data.columns import spell
from mismeasure.study.formula.classes import UNMEASURED

PRIOR_ROWS = 0.5  # added to each level's count, as a level may be nobody's commonest rating


def check_factor(name: str, error: ErrorModel, levels: Levels | None) -> None:
    """Refuse the options that only a number or a binary variable can have."""
    if len(levels or ()) <= 2:
        return
    remedy = "Merge some, or drop the rows in which it is empty with missing='drop'."
    limits.within(len(levels or ()), limits.TRUE_LEVELS, f"levels of the true factor {name!r}", remedy)
    if error.indirect:
        remedy = "Put a numeric one in `given`; for a rating on the same levels, use Misclassified."
        raise ModelError(f"{name!r} is a factor of more than two levels, so it takes no `surrogates`. {remedy}")
    law = error.law
    for option in (entry.name for entry in fields(law) if entry.name != "given" and getattr(law, entry.name)):
        raise ModelError(f"{name!r} is a factor of more than two levels, so it takes no `{option}`.")


def with_levels(error: ErrorModel, levels: Levels | None) -> ErrorModel:
    """The error model of a variable that has turned out to have these levels."""
    if len(levels or ()) <= 2:
        return error
    measurements = [Ratings(part.measured) if isinstance(part, BinaryTests) else part for part in error.parts[1:]]
    return replace(error, parts=(CategoricalLaw(error.law.terms), *measurements))


@dataclass(frozen=True)
class StartingLevels(StartingValues):
    def rough(self, observed: Observations) -> Array:
        """The exact level, or else the commonest rating, and among equals the first that was made."""
        readings, votes = observed.readings, np.zeros((len(observed.exact), len(self.shares)))
        np.add.at(votes, (readings.unit, readings.value.astype(np.intp)), 1.0)
        leaders = readings[votes[readings.unit, readings.value.astype(np.intp)] == votes.max(1)[readings.unit]]
        rated = leaders[leaders.ranks() == 0].means(len(votes))
        return np.where(np.isnan(observed.known), rated, observed.known)


def learn_starting_levels(name: str, levels: Levels, main: Observations) -> StartingLevels:
    starting = StartingLevels(UNMEASURED, 1.0, (0.0, 0.0), {}, False, (0.0,) * len(levels))
    counts = np.bincount(starting.rough(main)[main.is_informed].astype(np.intp), minlength=len(levels))
    if np.count_nonzero(counts) < 2:
        raise DataError(f"{name!r} is constant wherever it was measured, so its effect cannot be estimated.")
    return replace(starting, shares=tuple(((counts + PRIOR_ROWS) / (counts + PRIOR_ROWS).sum()).tolist()))


def as_recorded(variable: Variable, latent: Array) -> Array | pd.Categorical:
    """Values of a latent as the data would hold them. A factor's labels keep their order, and their own type."""
    levels = variable.levels
    if not levels:
        return np.maximum(variable.natural(latent), 0.0 if variable.error.options.get("positive") else -np.inf)
    if not (variable.is_factor and isinstance(levels[0], str)):
        return np.array(levels)[latent.astype(np.intp)]
    source = variable.samples[0].source
    columns = (source.categories(name).levels for name in variable.error.columns_of(variable.name) if name in source)
    labels = {spell(label): label for column in columns for label in column}
    return pd.Categorical.from_codes(latent.astype(np.intp), pd.Index([labels.get(level, level) for level in levels]))
