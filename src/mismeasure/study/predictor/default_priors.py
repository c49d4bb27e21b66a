"""Default priors of regression coefficients, which follow the location and scale of every variable.

Each column is split into its regression on the columns of lower order (x:z on 1, x and z) and a residual. The
predictor is then a sum of residual columns, which a shift of any variable leaves alone and a change of units only
rescales. The priors are independent normals on the coefficients of those residual columns. The columns of a true
factor are also made orthogonal to each other, so that their joint prior is the same whichever level is the reference.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from mismeasure.arrays import Array
from mismeasure.exceptions import DataError
from mismeasure.model.default_priors import explained_columns, level_prior, slope_prior, square_triangle
from mismeasure.model.parameters import Parameter
from mismeasure.study.formula.classes import IsLevel
from mismeasure.study.formula.expressions import Call
from mismeasure.study.formula.model_matrix import Column, Design


@dataclass(frozen=True)
class Scale:
    """The predictor's rough mean `level` and its `unit`. Its mean is taken to include the parameters of `centring`."""

    level: float = 0.0
    unit: float = 1.0
    centring: Mapping[str, float] = field(default_factory=dict)


class Residuals(NamedTuple):
    """Column j is its residual, of root mean square `spreads[j]`, plus sum_k loadings[k, j] * residual k."""

    design: Design
    triangle: Array
    spreads: Array
    loadings: Array

    def default(self, position: int, names: list[str], kind: str, scale: Scale) -> Parameter:
        centring = {names[j]: float(self.loadings[position, j]) for j in np.flatnonzero(self.loadings[position])}
        if not self.design[position].order:
            prior = level_prior(scale.level, scale.unit)
            return Parameter(names[position], prior, kind, centring | dict(scale.centring))
        has_level = any(not column.order for column in self.design)
        unit = scale.unit if has_level else float(np.hypot(scale.unit, scale.level))
        prior = slope_prior(unit, float(self.spreads[position]))
        return Parameter(names[position], prior, kind, centring)

    def refuse_collinear(self, free: list[int], where: str, remedy: str) -> None:
        """Refuse a column of `free` that those before it explain."""
        triangle = self.triangle if len(free) == len(self.design) else square_triangle(self.triangle[:, free])
        lengths = np.sqrt((triangle**2).sum(0))
        explained = explained_columns(triangle)
        if not len(explained):
            return
        j = explained[0]
        shares = np.abs(np.linalg.solve(triangle[:j, :j], triangle[:j, j])) * lengths[:j]
        others = [self.design[free[k]] for k in np.flatnonzero(shares > 1e-8 * lengths[j])]
        fault = "is constant"
        if len(others) > 1 or any(column.factors for column in others):
            fault = f"is a linear combination of {', '.join(repr(column.name) for column in others[:10])}"
        name = self.design[free[j]].name
        raise DataError(f"{name!r} {fault} {where}, so its coefficient cannot be estimated. {remedy}")


def residualise(design: Design, matrix: Array) -> Residuals:
    """`matrix` has a row for each column. The regressions are done on its triangular factor, which keeps all angles."""
    triangle = square_triangle(matrix.T) / np.sqrt(matrix.shape[1])
    residuals, loadings = triangle.copy(), np.zeros_like(triangle)
    peers: dict[frozenset, list[int]] = {}
    for position, column in enumerate(design):
        peers.setdefault(column.order, []).append(position)
    for order in sorted(peers, key=lambda order: sum(degree for _, degree in order)):
        powers, own = dict(order), peers[order]
        below = [k for o, ks in peers.items() if o != order and all(powers.get(a, 0) >= d for a, d in o) for k in ks]
        if below:
            weights = _regress(residuals[:, below], triangle[:, own])
            loadings[np.ix_(below, own)] = weights
            residuals[:, own] -= residuals[:, below] @ weights
        for count in range(1, len(own)) if order and all(_has_true_level(design[k]) for k in own) else ():
            before, last = own[:count], own[count]
            loadings[before, last] = _regress(residuals[:, before], residuals[:, [last]])[:, 0]
            residuals[:, last] -= residuals[:, before] @ loadings[before, last]
    return Residuals(design, triangle, np.sqrt((residuals**2).sum(0)), loadings)


def _has_true_level(column: Column) -> bool:
    return any(isinstance(factor, Call) and isinstance(factor.function, IsLevel) for factor in column.factors)


def _regress(columns: Array, targets: Array) -> Array:
    lengths = np.sqrt((columns**2).sum(0))
    lengths[lengths == 0] = 1.0
    if len(lengths) == 1:
        return columns.T @ targets / lengths**2
    return np.linalg.lstsq(columns / lengths, targets)[0] / lengths[:, None]
