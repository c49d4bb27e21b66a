"""Effects by category of a true value: the formula's curve, averaged over the people whose true values lie in each."""

from itertools import pairwise
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr

from mismeasure.analysis.arguments import numbers, whole
from mismeasure.analysis.population.draws import Members, Population
from mismeasure.analysis.predict.contrasts import FormulaCovariate, coefficient_draws, held
from mismeasure.arrays import Array
from mismeasure.exceptions import DataError, ModelError
from mismeasure.results.intervals import Interval
from mismeasure.results.sampling import summarise_draws
from mismeasure.study import limits

MOST_CATEGORIES = 20
GRID = ndtr(np.linspace(-5, 5, 201))  # the quantiles between which the curve is taken as straight


def categories(
    population: Population, name: str, cuts: Any, reference: int, at: Any, interval: Interval
) -> pd.DataFrame:
    study, members = population.study, population.members(name)
    members.require_numbers("fit.ratio(name) compares them.")
    edges = _edges(members, cuts)
    labels, base = _labels(edges), whole(reference, "reference", 1, edges.shape[1] + 1) - 1
    shares, centres, heights = _means(members, edges, *_curves(members, FormulaCovariate(study, name), at))
    if (empty := (shares == 0).any(0)).any():
        raise DataError(f"Hardly anyone has {name} {labels[int(empty.argmax())]}. Choose cuts within its values.")
    centred = centres - (shares * centres).sum(1, keepdims=True)
    trend = (shares * centred * heights).sum(1) / (shares * centred**2).sum(1)
    draws = np.column_stack([heights - heights[:, [base]], trend])
    figures = summarise_draws(np.exp(draws) if study.family.ratio else draws, interval)
    table = interval.table(figures, pd.Index([*labels, "trend, per 1"], name=name))
    return table.assign(
        p=2 * ndtr(-np.abs(draws.mean(0)) / draws.std(0)),
        share=np.append(shares.mean(0), np.nan),
        average=np.append(centres.mean(0), np.nan),
    )


def _edges(members: Members, cuts: Any) -> Array:
    """As (draw, cut)."""
    if isinstance(cuts, Integral):
        if isinstance(cuts, bool) or not 2 <= int(cuts) <= MOST_CATEGORIES:
            raise ModelError(f"`cuts` is a count of equal groups, 2 to {MOST_CATEGORIES}, or a list, as in [{cuts}].")
        return members.quantiles(np.arange(1, int(cuts)) / int(cuts))
    points = np.unique(numbers(cuts, "cuts"))
    limits.within(len(points) + 1, MOST_CATEGORIES, "categories")
    return np.tile(points, (len(members.values), 1))


def _labels(edges: Array) -> list[str]:
    """With the fewest digits that tell estimated cuts apart."""
    cuts, digits = edges.mean(0), 3 if np.ptp(edges, axis=0).any() else 10
    while len({f"{cut:.{digits}g}" for cut in cuts}) < len(cuts) and digits < 10:
        digits += 1
    words = [f"{float(f'{cut:.{digits}g}'):.10g}" for cut in cuts]
    return [f"below {words[0]}", *(f"{low} to {high}" for low, high in pairwise(words)), f"{words[-1]} or more"]


def _curves(members: Members, covariate: FormulaCovariate, at: Any) -> tuple[Array, Array]:
    """A grid of values, and draws of the covariate's part of the predictor on it."""
    population, values = members.population, members.values
    grid = np.unique([*np.quantile(values[:8], GRID), values.min(), values.max()])
    coefficients = coefficient_draws(population.study, population.posterior, population.points)
    return grid, coefficients[:, covariate.positions] @ covariate.rows(list(grid), held(population.study, at)).T


def _means(members: Members, edges: Array, grid: Array, curves: Array) -> tuple[Array, Array, Array]:
    """Each category's share, mean value and mean height of the curve, as (draw, category)."""
    totals = np.empty((3, len(edges), edges.shape[1] + 1))
    for draw, (values, weights) in enumerate(zip(members.values, members.drawn)):
        category = (values >= edges[draw, :, None]).sum(0)
        for into, terms in zip(totals, (1.0, values, np.interp(values, grid, curves[draw]))):
            into[draw] = np.bincount(category, weights * terms, totals.shape[2])
    return totals[0], totals[1] / totals[0], totals[2] / totals[0]
