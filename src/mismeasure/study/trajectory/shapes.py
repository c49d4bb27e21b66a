"""Functions of time. Each column of a path's design is one of them, times something that is constant for a person."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mismeasure.arrays import Array, Numeric
from mismeasure.exceptions import ModelError
from mismeasure.study.formula.expressions import Call, Expression, variables
from mismeasure.study.formula.model_matrix import Column
from mismeasure.study.trajectory.law import VALUE

STEP = 1e-5  # of the follow-up, for a slope by central differences
PANELS, PANEL_NODES = 256, 3  # for an area: exact for a quintic within each panel
GRID = 401  # times at which shapes are compared
DEPENDENT = 1e-7  # of a shape's size: what the differences and panels could leave of one that others explain


class TimeFunction(NamedTuple):
    """The product of `factors`, in which every variable is the time; or its slope, or its area from time zero.

    `span` is the length of the follow-up.
    """

    factors: tuple[Expression, ...]
    kind: str = VALUE
    span: float = 1.0

    def __call__(self, times: Array) -> Array:
        if self.kind == "slope":
            low, high = np.maximum(times - STEP * self.span, 0), times + STEP * self.span
            return (self._value(high) - self._value(low)) / (high - low)
        return self._value(times) if self.kind == VALUE else self._area(times)

    def _value(self, times: Array) -> Array:
        product = np.ones(np.shape(times))
        with np.errstate(all="ignore"):
            for factor in self.factors:
                product = product * _evaluate(factor, times)
        return product

    def _area(self, times: Array) -> Array:
        width = max(self.span, float(np.max(times, initial=0.0)) / 16) / PANELS
        nodes, weights = np.polynomial.legendre.leggauss(PANEL_NODES)

        def over(start: Array, length: Numeric) -> Numeric:
            return sum(0.5 * length * w * self._value(start + 0.5 * length * (1 + x)) for x, w in zip(nodes, weights))

        panel = (times / width).astype(int)
        before = np.append(0.0, np.cumsum(over(width * np.arange(np.max(panel, initial=0)), width)))
        return before[panel] + over(width * panel, np.maximum(times - width * panel, 1e-300))


def _evaluate(expression: Expression, times: Array) -> Numeric:
    if isinstance(expression, Call):
        return expression.function(*(_evaluate(argument, times) for argument in expression.arguments))
    if isinstance(expression, str | float):
        return times if isinstance(expression, str) else expression
    raise ModelError("Time cannot be a factor in a path, which needs a value between visits. Use a spline, ns(...).")


def split(column: Column, time: str) -> tuple[tuple[Expression, ...], Column]:
    """A column's factors in time, and the column of its others."""
    timed = tuple(factor for factor in column.factors if time in variables(factor))
    if len(variables(*timed)) > 1:
        raise ModelError(
            f"{column.name} mixes {time!r} with another variable inside one function. Write them as separate terms, or "
            "as an interaction."
        )
    return timed, column._replace(factors=tuple(factor for factor in column.factors if factor not in timed))


@dataclass(frozen=True, eq=False)
class TimeBasis:
    """The fewest `shapes` that, with a constant, give every shape that a hazard reads. `loadings` say how."""

    shapes: tuple[TimeFunction, ...]
    loadings: dict[TimeFunction, Array]

    def __call__(self, times: Array) -> Array:
        return np.reshape([shape(times) for shape in self.shapes], (-1, *np.shape(times)))


def learn_basis(shapes: Iterable[TimeFunction], start: float, end: float) -> TimeBasis:
    """Earlier shapes are preferred, and a shape loads on none that comes after it."""
    times, kept = start + (end - start) * (np.arange(GRID) + 0.5) / GRID, list[TimeFunction]()
    columns, loadings = np.empty((GRID, 0)), dict[TimeFunction, Array]()
    for shape in dict.fromkeys(shapes):
        values = shape(times)
        if not np.isfinite(values).all():
            raise ModelError("A function of time in `given` is not finite throughout the follow-up.")
        centred, lengths = values - values.mean(), np.linalg.norm(columns, axis=0)
        least = DEPENDENT * np.linalg.norm(values)
        weights = np.linalg.lstsq(columns / lengths, centred)[0]
        loadings[shape] = np.where(np.abs(weights) > least, weights / lengths, 0.0)
        if np.linalg.norm(centred - columns @ (weights / lengths)) > least:
            kept, columns = [*kept, shape], np.column_stack([columns, centred])
            loadings[shape] = np.eye(len(kept))[-1]
    return TimeBasis(tuple(kept), {shape: np.pad(own, (0, len(kept) - len(own))) for shape, own in loadings.items()})
