"""The rows of one table on their own, given the values that they read from other tables."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from mismeasure.arrays import Array, Numeric
from mismeasure.inference import BoundEquation, BoundTable, Coordinates, Request, Resolution, RowPattern, bind, patterns
from mismeasure.model.description import Equation, Table
from mismeasure.model.likelihoods.base import State
from mismeasure.results.sampling import batches


def groups_of(rows: BoundTable, supplied: frozenset[str], most: int) -> Iterator[tuple[Array, RowPattern]]:
    """Groups of at most `most` rows that share a pattern, each with its positions."""
    for pattern in patterns(rows, supplied):
        for chosen in np.array_split(pattern, -(-len(pattern) // most)):
            yield chosen, RowPattern(rows.take(chosen), supplied, {})


def bind_equation(equation: Equation, rows: int, coordinates: Coordinates) -> BoundEquation:
    return bind(Table("", rows, (equation,)), coordinates).equations[0]


def bind_unlinked(table: Table, coordinates: Coordinates) -> BoundTable:
    """The table, with each linked value left to be supplied under its own name."""
    return bind(replace(table, links=()), coordinates)


def predictor(equation: BoundEquation, scalars: Array, values: Mapping[str, Numeric]) -> tuple[Array, State]:
    """The equation's predictor as (draw, row), and its likelihood's state."""
    prepared = equation.prepare(scalars)
    eta = prepared.base + np.zeros((len(scalars), len(equation.observed)))
    for coefficient, term in zip(prepared.coefficients, equation.terms):
        eta += coefficient * term.multiplier(values)
    return eta, equation.state_at(prepared, values)


def draw_rows(
    group: RowPattern,
    scalars: Array,
    supplied: Mapping[str, Array],
    resolution: Resolution,
    source: Callable[[slice], Any],
) -> dict[str, Array]:
    """The group's latents as (draw, row). `source` gives the random generator for a batch of the draws."""
    draws = {latent.name: np.empty((len(scalars), group.size)) for latent in group.rows.latents}
    width = group.width(Request(resolution, rng=source(slice(0))))
    for batch in batches(len(scalars), width) if draws else ():
        given, shape = {name: values[batch] for name, values in supplied.items()}, (len(scalars[batch]), group.size)
        means = group.integrate(group.prepare(scalars[batch]), given, shape, Request(resolution, rng=source(batch)))[1]
        for name, values in draws.items():
            values[batch] = means["draw", name]
    return draws
