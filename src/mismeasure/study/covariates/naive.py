"""What an analysis that ignores the error would use in place of a true variable."""

from typing import NamedTuple

import numpy as np

from mismeasure.arrays import Array
from mismeasure.study.covariates.variables import Variable


class StandIn(NamedTuple):
    """A value for each row of the fit, on the scale of the formula and NaN where there is none, and what it is."""

    values: Array
    description: str


def naive_values(variable: Variable) -> StandIn:
    """The measurement that most units have, with the readings first among equals."""
    values, description = min(_measurements(variable), key=lambda choice: np.isnan(choice[0]).sum())
    return StandIn(variable.natural(values)[variable.sheet.codes], description)


def _measurements(variable: Variable) -> list[tuple[Array, str]]:
    error, evidence = variable.error, variable.evidence
    recorded = np.fmax(evidence.read_exactly, evidence.limit)
    if error.kind in ("missing", "censored"):
        label = f"{variable.name} as recorded" + ", or its limit" * (error.kind == "censored")
        return [(np.fmax(evidence.exact, recorded), label)]
    if error.kind == "berkson":
        return [(evidence.assigned, error.measured[0])]
    if error.kind == "calibrated":
        return [(evidence.assigned, f"the inverse regression of {', '.join(error.measured)}")]
    readings = evidence.readings[evidence.readings.ranks() == 0] if variable.levels else evidence.readings
    label = ", ".join(error.measured)
    if evidence.counts.max() > 1:
        label = f"the {'first' if variable.levels else 'mean'} of {label}"
    means = np.where(np.isnan(recorded), readings.means(variable.sheet.rows), recorded)
    surrogates = [(evidence.indirect[column], column) for column in error.surrogates]
    return [(means, label), *surrogates, (evidence.exact, error.validation or variable.name)]
