"""A stated error size or limit is refused if the data contradict it, as they do when it is in other units."""

import numpy as np
from scipy.special import chdtr, chdtrc

from mismeasure.exceptions import DataError
from mismeasure.model.parameters import Parameter
from mismeasure.model.priors import Prior
from mismeasure.study.checks.identification import Identification
from mismeasure.study.checks.two_sample import CHANCE, MANY_ROWS
from mismeasure.study.covariates.observations import ABOVE, BELOW, Readings
from mismeasure.study.covariates.starting_values import spread_beside_limits
from mismeasure.study.covariates.variable import Variable

WRONG = 2.0  # the factor by which an sd must be out, where a valid study could be near it
WRONG_IF_VALIDATED = 3.0  # rows validated for their extreme readings have the largest errors
ALL_ERROR = 1e-3  # the chance of refusing a correct sd if the true values did not vary at all; else it is far less
LEAST_CENSORED = 10
LIMIT_GAP = 2.0  # in sds of the detected values


def check_known_error(identification: Identification, variable: Variable, level: int) -> None:
    name, readings = f"{variable.name}~error_sd{variable.suffixes[level]}", variable.observed.readings
    readings, parameter = readings[readings.level == level], identification.parameters.get(name)
    if len(readings) < 2 or (parameter is not None and name not in identification.stated):
        return
    sd = 1.0 if parameter is None else parameter.prior
    least = float(Parameter(name, sd, "sd").prior_quantile(0.025)) if isinstance(sd, Prior) else sd
    # The readings of an outcome may be all error, and a few beside exact values may lie close by chance.
    is_outcome = variable.name in identification.outcomes
    is_strict = not (is_outcome or isinstance(sd, Prior) or np.isfinite(variable.observed.read_exactly).any())
    _refuse_excess(identification, variable, readings, least, is_strict)
    if not isinstance(sd, Prior) and name not in identification.assumed and not variable.error.shift:
        _refuse_scatter(variable, readings, sd, level)


def _refuse_excess(
    identification: Identification, variable: Variable, readings: Readings, sd: float, is_strict: bool
) -> None:
    """An error cannot exceed the readings' spread: their chi-square must reach its degrees of freedom."""
    weight, censored = readings.weight, readings.censored
    error, degrees = sd / np.sqrt(weight.mean()), int(np.count_nonzero(~censored)) - 1
    if censored.any():
        is_strict = False
        seen, sides = readings.value[~censored], np.unique(readings.side[censored])
        spreads = (spread_beside_limits(seen, readings.value[readings.side == side]) for side in sides)
        spread = sum(spreads) if degrees > 0 else np.inf  # with two limits, the sum errs on the side of the stated sd
    else:
        sampling = identification.sampled(variable.units, readings.unit)[0]
        weight, count = weight * sampling, sampling.sum() ** 2 / (sampling @ sampling)
        degrees = max(round(count) - 1, 1)
        square = np.average((readings.value - np.average(readings.value, weights=weight)) ** 2, weights=weight)
        spread = np.sqrt(square * (degrees + 1) / degrees)
    is_excess = is_strict and chdtr(degrees, degrees * (spread / error) ** 2) < ALL_ERROR
    if spread < error and (is_excess or _is_wrong(spread / error, degrees)):
        raise DataError(
            f"The known error of {variable.name!r} (sd {error:.3g}) is larger than the whole spread of its readings "
            f"(sd {spread:.3g}), which would leave the true values no variance. {_remedy(variable)}"
        )


def _refuse_scatter(variable: Variable, readings: Readings, sd: float, level: int) -> None:
    """Readings scatter by the error's sd about their unit's exact value, or else about their own mean."""
    exact = variable.observed.exact
    if level or variable.error.is_mixture:
        exact = np.full(len(exact), np.nan)  # the readings are not centred on it
    if readings.censored.any():
        return
    means = readings.means(len(exact))
    degrees = len(readings) - int(np.count_nonzero(~np.isnan(means) & np.isnan(exact)))
    if not degrees:
        return
    centre = np.where(np.isnan(exact), means, exact)[readings.unit]
    ratio = float(np.sqrt(np.dot(readings.weight, (readings.value - centre) ** 2) / degrees)) / sd
    if _is_wrong(ratio, degrees, WRONG if np.isnan(exact).all() else WRONG_IF_VALIDATED):
        columns = ", ".join(map(repr, filter(None, [*variable.error.measured, variable.error.validation])))
        raise DataError(
            f"The measurements of {variable.name!r} ({columns}) differ within a unit by {ratio:.3g} times its known "
            f"`sd`. {_remedy(variable)} Or leave `sd` out, so that they decide it."
        )


def _is_wrong(ratio: float, degrees: int, factor: float = WRONG) -> bool:
    """Whether a sample's sd, as a multiple of the stated one, is both far from 1 and beyond chance."""
    tail = chdtr if ratio < 1 else chdtrc
    return not 1 / factor < ratio < factor and bool(tail(degrees, degrees * ratio * ratio) < CHANCE)


def _remedy(variable: Variable) -> str:
    scale = "log scale" if variable.error.is_log else "scale"
    return f"Check that `sd` is a standard deviation, on the {scale} of the readings."


def check_limits(identification: Identification, variable: Variable) -> None:
    """If many values lie beyond a limit, the detected ones must come close to it."""
    name = variable.name
    spread = f"{name}~sigma" if f"{name}~sigma" in identification.parameters else "sigma"
    for side, where, end in ((BELOW, "below", "least"), (ABOVE, "above", "greatest")):
        seen, limits = variable.observed.beside_limits(side)
        if len(limits) < LEAST_CENSORED or len(seen) < MANY_ROWS or spread in identification.stated:
            continue
        ends = side * np.array([(side * limits).min(), (side * seen).max()])
        if side * (ends[0] - ends[1]) > LIMIT_GAP * seen.std() and len(np.unique(seen)) >= MANY_ROWS:
            limit, nearest = variable.natural(ends)
            group = "was not exposed at all" if side == BELOW else "lies far apart"
            raise DataError(
                f"{len(limits):,} values of {name!r} are {where} a limit of {limit:.4g}, but the {end} of the "
                f"{len(seen):,} that were detected is {nearest:.4g}. Check that the limit is in the units of the "
                f"values. If a group {group}, put it in `given` and state the spread, as priors={{{spread!r}: ...}}."
            )
