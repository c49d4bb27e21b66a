"""How a true variable's measurements lie in the groups of a random effect.

Beside a random effect a slope is learnt largely within groups. Clustered measurements are less reliable there than
overall, so an exposure model that ignored the groups would correct too little.
"""

import numpy as np
from scipy.special import fdtrc

from mismeasure.arrays import Array
from mismeasure.exceptions import ModelError
from mismeasure.study.covariates.measurements.exact import OwnColumn
from mismeasure.study.covariates.variable import Variable
from mismeasure.study.data.frames import Collapsed
from mismeasure.study.predictor.units import combine

CLUSTERED = 1e-3  # the p-value below which measurements are taken to differ between groups
LEAST_COPIED = 5  # fewer groups than this may repeat an uncommon value by chance


def is_clustered(variable: Variable, columns: tuple[str, ...]) -> bool:
    """By a one-way analysis of variance, for a factor of each level's indicator. Measurements that are only copied down
    each group's rows are refused."""
    frame, measured = variable.units.frame, variable.observed.is_informed
    if isinstance(frame, Collapsed) and not all(map(frame.is_constant, columns)):
        return False
    values = variable.guesses[variable.name][measured]
    codes = combine(frame, columns).codes[measured]
    _, first, group, sizes = np.unique(codes, return_index=True, return_inverse=True, return_counts=True)
    if len(sizes) in (1, len(values)):
        return False
    if (values == values[first][group]).all():
        copied = values[first][sizes > 1]
        usual = np.bincount(copied.astype(np.intp)).argmax() if variable.is_factor else np.median(copied)
        if np.count_nonzero(copied != usual) >= LEAST_COPIED and np.isnan(variable.observed.exact).any():
            raise _copied(variable, ":".join(columns))
        return False
    series = [1.0 * (values == level) for level in np.unique(values)] if variable.is_factor else [values]
    return min(_chance_of_spread(one, group, sizes) for one in series) < CLUSTERED / len(series)


def _chance_of_spread(values: Array, group: Array, sizes: Array) -> float:
    within = np.sum((values - (np.bincount(group, values) / sizes)[group]) ** 2)
    between, degrees = len(values) * values.var() - within, (len(sizes) - 1, len(values) - len(sizes))
    return float(fdtrc(*degrees, between / degrees[0] / (within / degrees[1]))) if within else 0.0


def _copied(variable: Variable, label: str) -> ModelError:
    remedy = f"Give its error model by={label!r}, as in errors={{{variable.name!r}: Missing(by={label!r})}}"
    is_missing = variable.error.find(OwnColumn) is not None
    if not is_missing:
        remedy = f"Give its error model by={label!r}"
    return ModelError(
        f"The measurements of {variable.name!r} are the same in every row of each level of {label!r}, but each row "
        f"would have a true value of its own, which biases the fit. {remedy}. If the rows do differ, state `given`."
    )
