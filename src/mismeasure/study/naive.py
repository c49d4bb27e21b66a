"""What an analysis that ignores the error would use in place of a true variable."""

from typing import NamedTuple

import numpy as np

from mismeasure.arrays import Array
from mismeasure.study.variables import Variable


class StandIn(NamedTuple):
    """A value for each row of the fit, on the scale of the formula and NaN where there is none, and what it is."""

    values: Array
    description: str


def naive_values(variable: Variable) -> StandIn:
    """The measurement that most units have, with the readings first among equals."""
    error, evidence = variable.error, variable.evidence
    recorded = np.fmax(evidence.read_exactly, evidence.limit)
    if error.kind in ("missing", "censored"):
        choices = {
            f"{variable.name} as recorded" + ", or its limit" * (error.kind == "censored"): np.fmax(
                evidence.exact, recorded
            )
        }
    elif error.kind == "berkson":
        choices = {error.measured[0]: evidence.assigned}
    else:
        readings = evidence.readings[evidence.readings.ranks() == 0] if variable.levels else evidence.readings
        label = ", ".join(error.measured)
        if evidence.counts.max() > 1:
            label = f"the {'first' if variable.levels else 'mean'} of {label}"
        means = np.where(np.isnan(recorded), readings.means(variable.sheet.rows), recorded)
        surrogates = {column: evidence.indirect[column] for column in error.surrogates}
        choices = {label: means, **surrogates, error.validation or variable.name: evidence.exact}
    description = min(choices, key=lambda key: np.isnan(choices[key]).sum())
    return StandIn(variable.natural(choices[description])[variable.sheet.codes], description)
