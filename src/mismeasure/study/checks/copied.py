"""Measurements that are only copied down the rows of each group, which should share one true value."""

from collections.abc import Collection, Iterable

import numpy as np

from mismeasure.exceptions import ModelError
from mismeasure.study.covariates.measurements.exact import OwnColumn
from mismeasure.study.covariates.variable import Variable
from mismeasure.study.data.frames import Collapsed
from mismeasure.study.formula.parser import Grouped
from mismeasure.study.predictor.units import combine

LEAST_COPIED = 5  # fewer groups than this may repeat an uncommon value by chance


def refuse_copied(variable: Variable, groups: Iterable[Grouped], priors: Collection[str]) -> None:
    """Stating `given` or the variable's sd says that the rows do differ."""
    frame, measured = variable.units.frame, variable.observed.is_informed
    is_stated = not variable.error.law.takes_default or f"{variable.name}~sigma" in priors
    if is_stated or not np.isnan(variable.observed.exact).any():
        return
    values = variable.guesses[variable.name][measured]
    for columns in (group.columns for group in groups):
        if not isinstance(frame, Collapsed) or all(map(frame.is_constant, columns)):
            codes = combine(frame, columns).codes[measured]
            _, first, group, sizes = np.unique(codes, return_index=True, return_inverse=True, return_counts=True)
            copied = values[first][sizes > 1]
            is_copied = (values == values[first][group]).all() and len(copied) >= LEAST_COPIED
            if is_copied and len(copied) - np.unique(copied, return_counts=True)[1].max() >= LEAST_COPIED:
                raise _copied(variable, ":".join(columns))


def _copied(variable: Variable, label: str) -> ModelError:
    remedy = f"Give its error model by={label!r}, as in errors={{{variable.name!r}: Missing(by={label!r})}}"
    is_missing = variable.error.find(OwnColumn) is not None
    if not is_missing:
        remedy = f"Give its error model by={label!r}"
    return ModelError(
        f"The measurements of {variable.name!r} are the same in every row of each level of {label!r}, but each row "
        f"would have a true value of its own, which biases the fit. {remedy}. If the rows do differ, state `given`."
    )
