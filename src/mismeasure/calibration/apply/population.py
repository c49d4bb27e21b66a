"""The mean and sd of the true values behind a set of readings."""

import math
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtr, gammaincinv

from mismeasure.arrays import Array
from mismeasure.calibration.apply.inverse import cells
from mismeasure.calibration.estimates import Estimates
from mismeasure.calibration.spec.scheme import TRUE_SD
from mismeasure.exceptions import DataError, ModelError, suggest

LEAST_SUBJECTS = 10
IMPLAUSIBLE = 1e-3  # the chance that errors alone would vary as little as the readings do


def population_draws(
    estimates: Estimates, readings: pd.DataFrame, population: Any, rng: np.random.Generator
) -> tuple[Array, Array]:
    """From the readings themselves, or a substudy's name, or a pair of numbers. They go with `estimates.draws`."""
    if population is None:
        return _from_readings(estimates, _most_precise(estimates, readings), rng)
    if isinstance(population, str):
        return substudy_draws(estimates, population)
    is_pair = isinstance(population, tuple | list) and len(population) == 2
    if not (is_pair and all(isinstance(one, Real) and math.isfinite(one) for one in population) and population[1] > 0):
        raise ModelError(f"`population` is a substudy's name, or a mean and a positive sd, not {population!r}.")
    return np.full(estimates.count, float(population[0])), np.full(estimates.count, float(population[1]))


def substudy_draws(estimates: Estimates, study: str) -> tuple[Array, Array]:
    scheme = estimates.scheme
    if study not in scheme.anchors:
        raise ModelError(f"There is no substudy {study!r}. {suggest(study, scheme.anchors)}")
    return scheme.true_mean(estimates.draws, study), estimates.draws[scheme.shared(TRUE_SD(study))]


def _most_precise(estimates: Estimates, readings: pd.DataFrame) -> pd.DataFrame:
    """One reading of each subject. The choice rests on the method and reader, never on the subject's own value."""
    spread, values = np.empty(len(readings)), readings["value"].to_numpy()
    for rows, cell in cells(estimates, readings):
        spread[rows] = cell.spread(np.median(cell.invert(values[rows])))
    return readings.iloc[np.argsort(spread, kind="stable")].drop_duplicates("unit")


def _from_readings(estimates: Estimates, readings: pd.DataFrame, rng: np.random.Generator) -> tuple[Array, Array]:
    """At each draw, the inverse regressions have the true values' mean, and their variance plus that of the errors.

    The total variance is drawn from its scaled inverse chi-square law, cut off where the true values would have none.
    """
    size, values = len(readings), readings["value"].to_numpy()
    if size < LEAST_SUBJECTS:
        raise DataError(
            f"{size} subject{'s' * (size > 1)} cannot show how true values vary in their population, which takes "
            f"{LEAST_SUBJECTS}. Give population=(mean, sd) or a substudy's name, or use kind='inverse'."
        )
    shares, means, within, noise, strangers = [], [], 0.0, 0.0, []
    for rows, cell in cells(estimates, readings):
        shares.append(share := len(rows) / size)
        means.append((values[rows].mean() - cell.offset) / cell.slope)
        strangers.append(np.sqrt(cell.stranger) / cell.slope * rng.standard_normal(estimates.count))
        within = within + share * values[rows].var() / cell.slope**2
        noise = noise + share * cell.noise_draws(cell.invert(values[rows])) / cell.slope**2
    centres = np.add(means, strangers)
    mean = np.average(centres, 0, shares)
    # Errors in the offsets spread the cells' means, and so do the draws about those errors: both are taken out.
    apart = centres - mean
    between = max(np.dot(shares, apart.mean(1) ** 2 - apart.var(1)), 0.0)
    squares = size * (within + between)
    room = chdtr(size - 1, squares / np.maximum(noise, 1e-300 + 1e-12 * squares))
    if room.mean() < IMPLAUSIBLE:
        raise DataError(
            "These readings vary less than their errors alone would make them, which leaves the true values no "
            "variance. Check their method and units, or give population=(mean, sd)."
        )
    total = squares / (2 * gammaincinv(0.5 * (size - 1), np.maximum(room, 1e-100) * rng.uniform(1e-9, 1, len(room))))
    return mean + np.sqrt(total / size) * rng.standard_normal(len(room)), np.sqrt(
        np.maximum(total - noise, 1e-4 * total)
    )
