"""Replicates in long form that are really visits: they drift along a column that is on the outcome's clock."""

import numpy as np
from scipy.special import fdtrc

from mismeasure.arrays import Array
from mismeasure.exceptions import DataError, MismeasureError
from mismeasure.study.covariates.variable import Variable
from mismeasure.study.data.columns import recode
from mismeasure.study.data.frames import Frame
from mismeasure.study.families.response import Response
from mismeasure.study.trajectory.readings import rotate
from mismeasure.study.trajectory.visits import FAR_TOO_EARLY, ROUNDING

# A drift must be beyond doubt, and make up this share of what a constant true value would leave as error.
CHANCE, LARGE_SHARE = 1e-6, 0.15
ON_CLOCK = 0.99  # the share of a time column's values that lie within their person's follow-up


def refuse_drift(variable: Variable, table: Frame, response: Response) -> None:
    """`table` holds the variable's `readings`, and the outcome is a time to an event."""
    error, people = variable.error, response.frame
    keys = [error.by] if error.by else [name for name in table.used if name in people and name not in error.measured]
    if variable.levels or variable.units.groups is not None or not keys or len(error.measured) != 1:
        return
    ids, values = people.categories(keys[0]), table.cells(error.measured[0])
    if not isinstance(values, np.ndarray):
        return
    position = recode(table.categories(keys[0]), ids.levels)
    person, longest = np.argsort(ids.codes)[position], float(np.nanmax(response.y))
    read = (position >= 0) & response.seen[person] & (values > 0 if error.is_log else ~np.isnan(values))
    person, values = person[read], np.log(values[read]) if error.is_log else values[read]
    for name in [name for name in table.names if name not in table.used and read.any()]:
        times = _numbers(table, name)[read]
        is_within = (times >= 0) & (times <= response.y[person] + ROUNDING * longest)
        is_clock = np.isfinite(times).all() and is_within.mean() >= ON_CLOCK and times.max() >= FAR_TOO_EARLY * longest
        if is_clock and (share := _drifting_share(values, times, person, people.rows)) > LARGE_SHARE:
            raise DataError(
                f"The readings of {variable.name!r} drift with {name!r}, which explains {share:.0%} of their "
                "differences within a person, so they are not replicates of one value. For a true value that "
                f"changes, use Trajectory({error.measured[0]!r}, readings=..., by={keys[0]!r}, time={name!r}). "
                f"To treat it as constant all the same, drop {name!r} from the readings."
            )


def _numbers(table: Frame, name: str) -> Array:
    """NaN for a column of anything else. The model does not read it, so it may hold anything."""
    try:
        cells = table.peek(name)
    except MismeasureError:
        cells = None
    return cells if isinstance(cells, np.ndarray) else np.full(table.rows, np.nan)


def _drifting_share(values: Array, times: Array, person: Array, people: int) -> float:
    """The share of the variance within people that one slope for all explains, or a slope for each, by their F tests.
    It is zero where neither is beyond doubt."""
    triangle, rotated, scatter = rotate(np.array([np.ones(len(times)), times]), values, person, people)
    is_sloped = ~np.isnan(rotated[1])
    if not is_sloped.any():
        return 0.0
    lengths, along = triangle[1, 1, is_sloped], rotated[1, is_sloped]
    whole, freedom = scatter.sum() + along @ along, len(values) - np.count_nonzero(~np.isnan(rotated[0]))
    shares = [0.0]
    for explained, count in (((lengths @ along) ** 2 / (lengths @ lengths), 1), (along @ along, len(along))):
        if count < freedom and whole > 0:
            noise = max((whole - explained) / (freedom - count), 1e-300 * whole)
            is_sure = fdtrc(count, freedom - count, explained / count / noise) < CHANCE
            shares.append(is_sure * (1 - noise * freedom / whole))
    return float(max(shares))
