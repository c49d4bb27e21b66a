"""The rows of one table on their own, given the values that they read from other tables."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from mismeasure.arrays import Array, Numeric
from mismeasure.inference.coordinates import Coordinates
from mismeasure.inference.latents.draws import NoiseSource
from mismeasure.inference.numerics.batching import batches
from mismeasure.inference.units.bound_model import BoundEquation, BoundTable, bind
from mismeasure.inference.units.request import Request, Resolution
from mismeasure.inference.units.row_pattern import RowPattern
from mismeasure.inference.units.slots import patterns
from mismeasure.model.description import Equation, Table
from mismeasure.model.likelihoods.base import State


def groups_of(
    rows: BoundTable, supplied: frozenset[str], most: int, scored: Mapping[str, float] | None = None
) -> Iterator[tuple[Array, RowPattern]]:
    """Groups of at most `most` rows that share a pattern, each with its positions. `scored` is `RowPattern`'s."""
    for alike in patterns(rows, supplied, padded=False):
        for chosen in np.array_split(alike, -(-len(alike) // most)):
            yield chosen, RowPattern(rows.take(chosen), supplied, scored or {})


def bind_equation(equation: Equation, rows: int, coordinates: Coordinates) -> BoundEquation:
    """For the model's own scalars, which hold no row's hyperparameter."""
    bound = bind(Table("", rows, (equation,)), coordinates).equations[0]
    own = {label: at for label, at in bound.hyperparameters.items() if label in equation.hyperparameters}
    return replace(bound, hyperparameters=own)


def bind_unlinked(table: Table, coordinates: Coordinates) -> BoundTable:
    """The table, with each linked value left to be supplied under its own name."""
    return bind(replace(table, links=()), coordinates)


def predictor(equation: BoundEquation, scalars: Array, values: Mapping[str, Numeric]) -> tuple[Array, State]:
    """The equation's predictor as (draw, row), and its likelihood's state."""
    prepared = equation.prepare(scalars)
    eta = prepared.base + np.zeros((len(scalars), len(equation.observed)))
    for coefficient, multiplier in zip(prepared.coefficients, equation.multipliers(values)):
        eta += coefficient * multiplier
    return eta, equation.state_at(prepared, values)


def draw_cost(table: Table, coordinates: Coordinates, resolution: Resolution) -> float:
    """The entries of the unit integrals that one draw of all the table's rows takes."""
    rows, request = bind_unlinked(table, coordinates), Request(resolution, rng=np.random.default_rng(0))
    groups = groups_of(rows, frozenset(link.name for link in table.links), rows.size)
    return sum(pattern.width(request) for _, pattern in groups)


def draw_rows(
    pattern: RowPattern,
    scalars: Array,
    supplied: Mapping[str, Array],
    resolution: Resolution,
    source: NoiseSource,
) -> dict[str, Array]:
    """The pattern's latents as (draw, row)."""
    draws = {
        latent.name: np.empty((len(scalars), pattern.size))
        for latent in pattern.rows.latents
        if latent.name not in supplied
    }
    width = pattern.width(Request(resolution, rng=source(slice(0))))
    for batch in batches(len(scalars), width) if draws else ():
        given, shape = {name: values[batch] for name, values in supplied.items()}, (len(scalars[batch]), pattern.size)
        means = pattern.integrate(
            pattern.prepare(scalars[batch]), given, shape, Request(resolution, rng=source(batch))
        )[1]
        for name, values in draws.items():
            values[batch] = means["draw", name]
    return draws
