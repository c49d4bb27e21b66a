"""What an analysis that ignores the error would use in place of a true variable."""

import numpy as np

from mismeasure.study.covariates.part import StandIn
from mismeasure.study.covariates.variable import Variable


def naive_values(variable: Variable) -> StandIn:
    """For each row of the fit, on the formula's scale: the measurement that most units have, or the first such."""
    choices = filter(None, (part.stand_in(variable) for part in variable.error.parts))
    values, description = min(choices, key=lambda choice: np.isnan(choice.values).sum())
    return StandIn(variable.natural(values)[variable.units.codes], description)
