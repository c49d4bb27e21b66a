"""The population's distribution of a true variable."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter1d

from mismeasure.analysis.arguments import numbers
from mismeasure.analysis.population.draws import Members, Population, weighted_quantiles
from mismeasure.arrays import Array
from mismeasure.exceptions import ModelError
from mismeasure.results.intervals import USUAL, Interval
from mismeasure.results.sampling import summarise_draws
from mismeasure.study import limits
from mismeasure.study.covariates.naive import single_reading

MOST_FIGURES = 1000
BINS, EDGE = 200, 0.002  # of a density, and the share of values that lies beyond each end of it
USE_SHARE = "fit.share(name) gives the share in each."


def quantiles(
    population: Population, name: str, probabilities: Any, by: str | None, interval: Interval
) -> pd.DataFrame:
    probabilities = _few(probabilities, "probabilities")
    if not ((probabilities > 0) & (probabilities < 1)).all():
        raise ModelError("`probabilities` lie between 0 and 1: the 90th percentile is 0.9.")

    def draws_of(members: Members) -> dict[Any, Array]:
        members.require_numbers(USE_SHARE)
        found = members.quantiles(probabilities).T
        return {p: members.narrowed(draws, members.values < draws.mean()) for p, draws in zip(probabilities, found)}

    return _by_subgroup(population, name, by, draws_of, "quantile", interval)


def share(
    population: Population, name: str, above: Any, below: Any, by: str | None, interval: Interval
) -> pd.DataFrame:
    if levels := population.variable(name).levels:
        if above is not None or below is not None:
            raise ModelError(f"{name!r} has levels, and each gets its share. Leave out `above` and `below`.")
        return _by_subgroup(
            population,
            name,
            by,
            lambda one: {level: one.mean(one.latent == k) for k, level in enumerate(levels)},
            name,
            interval,
        )
    ranges = _ranges(above, below)

    def draws_of(members: Members) -> dict[Any, Array]:
        values = members.values
        return {label: members.mean((values > low) & (values < high)) for label, (low, high) in ranges.items()}

    return _by_subgroup(population, name, by, draws_of, name, interval)


def _ranges(above: Any, below: Any) -> dict[str, tuple[float, float]]:
    if above is None and below is None:
        raise ModelError("Give a threshold, as in above=140 or below=90, or both for the share between them.")
    if below is None:
        return {f"above {low:.10g}": (low, np.inf) for low in _few(above, "above")}
    if above is None:
        return {f"below {high:.10g}": (-np.inf, high) for high in _few(below, "below")}
    lows, highs = _few(above, "above"), _few(below, "below")
    if len(lows) != len(highs) or (lows >= highs).any():
        raise ModelError("With both, the share is that between them, so each `above` needs a higher `below`.")
    return {f"between {low:.10g} and {high:.10g}": (low, high) for low, high in zip(lows, highs)}


def _few(values: Any, name: str) -> Array:
    array = numbers(values, name)
    limits.within(len(array), MOST_FIGURES, f"numbers in `{name}`")
    return array


def _by_subgroup(
    population: Population,
    name: str,
    by: str | None,
    draws_of: Callable[[Members], dict[Any, Array]],
    title: str,
    interval: Interval,
) -> pd.DataFrame:
    tables = {}
    for level, members in population.subgroups(name, by):
        draws = draws_of(members)
        figures = summarise_draws(np.column_stack(list(draws.values())), interval)
        tables[level] = interval.table(figures, pd.Index(list(draws), name=title))
    return tables[None] if by is None else pd.concat(tables, names=[by])


def spread(values: Array, weights: Array, measure: str) -> tuple[float | None, float]:
    """Where a step of one "sd" or "iqr" starts, if that is given, and its size: the means over rows of `values`."""
    weights = weights / weights.sum()
    if measure == "iqr":
        low, high = weighted_quantiles(values, np.broadcast_to(weights, values.shape), np.array([0.25, 0.75])).mean(0)
        return float(low), float(high - low)
    return None, float(np.sqrt((values - (values @ weights)[:, None]) ** 2 @ weights / (1 - weights @ weights)).mean())


def density(population: Population, name: str) -> pd.DataFrame:
    """A summary of the smoothed density on a grid, with that of a single reading, smoothed alike, as "measured"."""
    members = population.members(name)
    members.require_numbers(USE_SHARE)
    measured = single_reading(members.variable).values[members.rows]
    seen, values = ~np.isnan(measured), members.values
    ends = [np.quantile(one, [EDGE, 1 - EDGE]) for one in (values[:16], measured[seen]) if one.size]
    low, high = np.min(ends), np.max(ends)
    width = (high - low) / BINS
    rough = min(values[0].std(), np.diff(np.quantile(values[0], [0.25, 0.75]))[0] / 1.34 or np.inf)
    bandwidth = max(0.9 * rough * values.shape[1] ** -0.2 / width, 1.0)  # Silverman's rule, in bins

    def smoothed(values: Array, weights: Array) -> Array:
        mass = np.histogram(values, BINS, (low, high), weights=weights)[0]
        return gaussian_filter1d(mass / max(weights.sum(), 1e-300) / width, bandwidth)

    figures = summarise_draws(np.array([smoothed(*pair) for pair in zip(values, members.drawn)]))
    table = USUAL.table(figures, pd.Index(low + width * (np.arange(BINS) + 0.5), name=name))
    return table.assign(measured=smoothed(measured[seen], members.usual[seen]))
