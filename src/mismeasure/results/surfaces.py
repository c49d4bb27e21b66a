"""The posterior of a field over space, at any points."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from mismeasure.arrays import Array
from mismeasure.exceptions import DataError, ModelError
from mismeasure.inference import repeated_draws
from mismeasure.model.components.effect import Effect, Keys
from mismeasure.results.intervals import Interval
from mismeasure.results.marginals import COLUMNS
from mismeasure.results.posterior import Posterior
from mismeasure.results.sampling import Noise, even_points, summarise_draws

POINTS, REPEATS = 128, 8  # of the parameters, and draws of the field at each
BLOCK = 4000  # places at a time
GRID_SIDE, MARGIN = 70, 0.04  # cells along the longer side of the default grid, and its margin as a share of that
MOST_PLACES = 1_000_000

Level = Callable[[Mapping[str, Array]], Array]  # what to add to the field, from draws of the parameters


def require_spatial(effect: Effect | None, name: str) -> Effect:
    if effect is None or not effect.component.is_continuous:
        raise ModelError(f"{name!r} has no values between its levels. Only a Matern field has a surface.")
    return effect


def grid(effect: Effect) -> pd.DataFrame:
    """Evenly spaced points about the locations, in each replicate and group, with the columns of its labels."""
    labels = effect.labels
    ends = [(part.min(), part.max()) for part in (effect.levels.real, effect.levels.imag)]
    side, copies = max(high - low for low, high in ends), effect.size // len(effect.levels)
    step = side / np.clip(np.sqrt(MOST_PLACES / 20 / copies), 10, GRID_SIDE)
    axes = [np.arange(low - MARGIN * side, high + MARGIN * side + step, step) for low, high in ends]
    if (longitude := effect.component.longitude) is not None:
        axes = [axis[np.abs(axis) <= (360 if k == longitude else 90)] for k, axis in enumerate(axes)]
    return pd.MultiIndex.from_product([*effect.component.copy_levels.values(), *axes], names=labels.names).to_frame(
        False
    )


def keys_in(effect: Effect, table: Any) -> Keys:
    """From a table with the columns of the effect's labels, or an array with just those, in order."""
    table, names = pd.DataFrame(table), list(effect.labels.names)
    if isinstance(table.columns, pd.RangeIndex) and table.shape[1] == len(names):
        table = table.set_axis(names, axis=1)
    if not set(names) <= set(table.columns):
        raise DataError(f"The places at which to find {effect.name!r} need the columns {names}.")
    return Keys(table[names[-2:]], {role: table[name] for role, name in zip(effect.component.copy_keys, names)})


def surface_at(
    posterior: Posterior, effect: Effect, at: Any, interval: Interval, level: Level | None = None, is_log: bool = False
) -> pd.DataFrame:
    """A summary of the field, or of its exponential, at the rows of a table or on the default grid."""
    keys = keys_in(effect, grid(effect) if at is None else at)
    points = effect.component.as_levels(keys.own, effect.name).to_numpy()
    if len(points) > MOST_PLACES:
        raise DataError(f"There are {len(points):,} places, and the limit is {MOST_PLACES:,}. Give fewer at a time.")
    copy, target, count = effect.copy_of(keys, len(points)), posterior.target, POINTS * REPEATS
    parameters = even_points(posterior, POINTS)
    scalars = dict(zip(target.coordinates.labels, np.tile(target.coordinates.values(parameters), (REPEATS, 1)).T))
    entries = repeated_draws(target, parameters, REPEATS, effect.block.source, np.asarray)
    if entries is None:
        raise ModelError(f"The sd of {effect.name!r} is fixed at zero, so it has no surface.")
    normal, table = ndtri(Noise(posterior, count, effect.name).column(0)), np.empty((len(points), len(COLUMNS)))
    for block in (slice(start, start + BLOCK) for start in range(0, len(points), BLOCK)):
        mean, sd = effect.law_at(points[block], copy[block], entries.reshape(count, -1), scalars)
        draws = mean + sd * normal[:, None] + (level(scalars)[:, None] if level else 0.0)
        table[block] = summarise_draws(np.exp(draws) if is_log else draws, interval)
    return interval.table(table, pd.MultiIndex.from_frame(pd.concat([*keys.copies.values(), keys.own], axis=1)))
