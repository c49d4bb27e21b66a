"""What an analysis that ignores the error would use in place of a true variable."""

import numpy as np

from mismeasure.study.covariates.part import StandIn
from mismeasure.study.covariates.variable import Variable


def naive_values(variable: Variable) -> StandIn:
    """For each row of the fit, on the formula's scale: the measurement that most units have, or the first such."""
    choices = filter(None, (part.stand_in(variable) for part in variable.error.parts))
    values, description = min(choices, key=lambda choice: np.isnan(choice.values).sum())
    return StandIn(variable.natural(values)[variable.units.codes], description)


def single_reading(variable: Variable) -> StandIn:
    """Likewise, but each unit's first reading where there are several."""
    readings = variable.observed.readings
    if variable.observed.counts.max() < 2:
        return naive_values(variable)
    first = readings[readings.ranks() == 0].means(variable.units.rows)
    return StandIn(variable.natural(first)[variable.units.codes], "the first reading")
