"""What is settled for some rows before any parameter is known: their time nodes, their directions and their rule."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from mismeasure.arrays import Array
from mismeasure.inference.numerics import quadrature
from mismeasure.inference.units.bound_model import BoundEquation, BoundTable
from mismeasure.inference.units.request import Request, Resolution
from mismeasure.model.likelihoods.beyond_limit import BeyondLimit
from mismeasure.model.likelihoods.varying_hazard import TimeCoefficient, VaryingHazard
from mismeasure.model.priors import LOG_TWO_PI

RUN_ROWS = 4096  # so that an array over time nodes, quadrature nodes and rows stays in cache
DRAW_NODES = 128  # from which one draw is picked; with a quarter as many its mean is out by 0.03 standard deviations


def is_follow_up(equation: BoundEquation) -> bool:
    return isinstance(equation.likelihood, VaryingHazard | TimeCoefficient | BeyondLimit)


def with_time_nodes(equation: BoundEquation) -> BoundEquation:
    """A varying hazard with the nodes of its rows, which can then no longer be subset."""
    if not isinstance(equation.likelihood, VaryingHazard):
        return equation
    columns = equation.columns
    nodes: Any = equation.likelihood.nodes(columns, np.broadcast_to(columns["entry"], len(columns["y"])), columns["y"])
    return replace(equation, columns=columns | {"nodes": nodes})


def runs_of(table: BoundTable, rows: Array, most: int) -> Iterator[Array]:
    """Parts of at most `most` rows. Under a varying hazard they are shorter, and each has one stratum and similar
    exits, so that few of its time nodes are wasted on any row."""
    hazard = next((e for e in table.equations if isinstance(e.likelihood, VaryingHazard)), None)
    if hazard is None:
        yield from np.array_split(rows, -(-len(rows) // most))
        return
    strata = hazard.columns.get("stratum", np.zeros(table.size))[rows]
    for own in (rows[strata == stratum] for stratum in np.unique(strata)):
        ordered = own[np.argsort(hazard.columns["y"][own], kind="stable")]
        yield from map(np.sort, np.array_split(ordered, -(-len(own) // min(most, RUN_ROWS))))


class Pivot(NamedTuple):
    """A direction: that of a `predictor`, or else of a hidden `value`. It may move the predictors `readers`."""

    predictor: int | None
    value: int
    readers: frozenset[int]


def pivots(reads: Sequence[Collection[int]], limited: int) -> Iterator[Pivot]:
    """Directions that span some predictors, given the values that each reads. The first `limited` of them, and then
    the others, take their own directions or those of their values, whichever are fewer. Order is kept, so that what
    moves a hazard over time comes before its level."""
    left = {k: set(values) for k, values in enumerate(reads) if values}
    values = list(dict.fromkeys(j for own in (*reads[limited:], *reads[:limited]) for j in own))
    for group in (range(limited), range(limited, len(reads))):
        live = [k for k in group if k in left]
        read = [j for j in values if any(j in left[k] for k in live)]
        for j in read if len(read) <= len(live) or len(values) <= len(left) else ():
            yield Pivot(None, j, frozenset(left))
            left = {k: own - {j} for k, own in left.items() if own - {j}}
        for k in (k for k in live if k in left):
            yield Pivot(k, 0, frozenset(left))
            del left[k]


def is_limited(equation: BoundEquation) -> bool:
    return isinstance(equation.likelihood, BeyondLimit)


def is_product(directions: int, has_limits: bool) -> bool:
    """The last direction is free where it only moves the hazards' levels. Limits need many nodes along each."""
    return quadrature.is_product(directions - (not has_limits), has_limits)


def standard_nodes(directions: int, level: int, has_limits: bool, rows: int) -> tuple[list[Array], Array]:
    """Nodes and log weights, on two axes and then the rows'. In a product rule the last direction has the second axis
    to itself."""
    if not directions:
        return [], np.zeros((1, 1, 1))
    if not is_product(directions, has_limits):
        return _balanced_sobol(directions, max(8 << level, 2 << directions.bit_length()), rows)
    nodes, log_weights = (values[None, :, None] for values in quadrature.line_rule(level))
    if directions == 1:
        return [nodes], log_weights
    outer = quadrature.rule(directions - 1, level, 1).aligned(2)
    return [*outer.nodes, nodes], outer.log_weights + log_weights


@lru_cache(maxsize=2)
def _balanced_sobol(directions: int, count: int, rows: int) -> tuple[list[Array], Array]:
    """Points in opposite pairs, stretched to have exactly a normal's covariance, so that any cubic is exact. Each row
    has its own, so that the rows' errors do not add up."""
    half = np.moveaxis(quadrature.unit_shifted_rule(directions, count // 2, rows).nodes, -1, 0)
    half = np.linalg.solve(np.linalg.cholesky(half @ half.swapaxes(1, 2) / (count // 2)), half)
    nodes = np.ascontiguousarray(np.moveaxis(np.concatenate([half, -half], -1), 0, -1))[:, :, None]
    return [*nodes], 0.5 * (nodes**2 + LOG_TWO_PI).sum(0) - np.log(count)


class FollowUpRule:
    """The size of the quadrature for some rows' equations. `kind` is the field of `Resolution` that sets it."""

    def __init__(self, equations: Sequence[BoundEquation], hidden: Mapping[str, int]) -> None:
        own = sorted(filter(is_follow_up, equations), key=lambda equation: not is_limited(equation))
        reads = [[hidden[name] for name in equation.variables if name in hidden] for equation in own]
        self._limited = sum(map(is_limited, own))
        self._directions = len([*pivots(reads, self._limited)])
        nodes: list[Any] = [equation.columns["nodes"] for equation in own if "nodes" in equation.columns]
        self._times = sum(len(one.log_weights) for one in nodes)
        self.kind = "row" if self._limited else "predictor"
        self.kind = self.kind if is_product(self._directions, bool(self._limited)) else "sobol"

    def level(self, resolution: Resolution) -> int:
        return (resolution.sobol or resolution.row) if self.kind == "sobol" else getattr(resolution, self.kind)

    def count_nodes(self, resolution: Resolution) -> int:
        level = self.level(resolution)
        return 8 << level if self.kind == "sobol" else quadrature.NODES[level] ** self._directions

    def width(self, request: Request) -> float:
        """For each row, as `RowPattern.width` counts."""
        nodes = DRAW_NODES if request.rng else self.count_nodes(request.resolution)
        inner = 1 if request.rng or self.kind == "sobol" else quadrature.NODES[self.level(request.resolution)]
        return max(nodes / inner, 1) * self._times / 4 + nodes * (1 + self._limited)
