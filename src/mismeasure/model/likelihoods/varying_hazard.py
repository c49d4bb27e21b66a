"""Hazards whose predictor changes over the follow-up."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mismeasure.arrays import Array, Numeric
from mismeasure.model.likelihoods.base import Likelihood, State, over_rows, per_row, weighted
from mismeasure.model.likelihoods.hazards import HazardsLikelihood

# Two Gauss nodes integrate a cell to 0.4% while the hazard changes sevenfold within it, and to 0.02% at threefold.
CELL_NODES, LEAST_CELLS = 2, 8
# A piece ends at an event, so with few in it they come late, and a marker's trend would pass for an effect. Up to this
# many distinct times, the piece's hazard is put on those times alone, as in Breslow's estimate.
FEW_EVENTS = 4
# In the fourth root of time, a Weibull baseline has no singularity at zero for any shape of a quarter or more.
WEIBULL_NODES, WEIBULL_ROOT = 12, 4
NO_WEIGHT = 1e-130  # for a node outside a row's follow-up: the exponential of minus infinity is slow


class TimeNodes(NamedTuple):
    """A rule for each row's follow-up, with the axes (node, row). `changes[k]` is basis function k there, less its
    value at the row's exit. `places` is what the baseline needs to know of the nodes."""

    changes: Array
    log_weights: Array
    places: Array


@dataclass(frozen=True, eq=False)
class TimeCoefficient(Likelihood):
    """Of an equation that has no density of its own: its predictor is one of a `VaryingHazard`'s coefficients."""

    def log_density(self, eta: Array, state: State) -> Array:
        return np.zeros_like(eta)

    def working_response(self, columns: State) -> tuple[Array, Array]:
        return np.zeros_like(columns["y"]), np.zeros_like(columns["y"])


@dataclass(frozen=True, eq=False)
class VaryingHazard(HazardsLikelihood):
    """The hazard at time t is h(t) exp(eta + sum_k (basis(t)[k] - basis(y)[k]) c_k), so eta is the predictor at exit.

    c_k is the predictor of the equation `coefficients[k]`, whose likelihood is a `TimeCoefficient`. The state's "nodes"
    are the `TimeNodes` of its rows, and `statistics` "expected" followed by j holds the events expected at node j.
    """

    basis: Callable[[Array], Array] = field(kw_only=True)
    coefficients: tuple[str, ...] = field(kw_only=True)

    @abstractmethod
    def rule(self, start: Array, end: Array, columns: State) -> tuple[Array, Array, Array]:
        """The times, weights and places of nodes that span these intervals."""

    @abstractmethod
    def log_baseline(self, state: State, places: Array) -> Array:
        """log h at the nodes, with the axes (node, point, row)."""

    def nodes(self, columns: State, start: Array, end: Array) -> TimeNodes:
        times, weights, places = self.rule(start, end, columns)
        changes = self.basis(times) - self.basis(columns["y"])[:, None]
        return TimeNodes(changes, np.log(np.maximum(weights, NO_WEIGHT)), places)

    def log_density(self, eta: Array, state: State) -> Array:
        raise NotImplementedError("This density depends on the hazard's coefficients too, and not on eta alone.")


def _gauss(start: Array, end: Array, count: int) -> tuple[Array, Array]:
    """Gauss-Legendre nodes and weights along a new axis before the last."""
    nodes, weights = (values[:, None] for values in np.polynomial.legendre.leggauss(count))
    half = 0.5 * (end - start)[..., None, :]
    return start[..., None, :] + half * (1 + nodes), half * weights


@dataclass(frozen=True, eq=False)
class VaryingWeibull(VaryingHazard):
    """h(t) = shape * t^(shape - 1)."""

    def rule(self, start: Array, end: Array, columns: State) -> tuple[Array, Array, Array]:
        roots, weights = _gauss(start ** (1 / WEIBULL_ROOT), end ** (1 / WEIBULL_ROOT), WEIBULL_NODES)
        times = roots**WEIBULL_ROOT
        return times, weights * WEIBULL_ROOT * roots ** (WEIBULL_ROOT - 1), np.log(np.where(times > 0, times, 1.0))

    def log_baseline(self, state: State, places: Array) -> Array:
        return np.log(state["shape"]) + (state["shape"] - 1) * places[:, None]

    def prepare(self, state: State) -> State:
        return {**state, "log_hazard": self.log_baseline(state, np.log(state["y"])[None])[0]}

    def gradient(self, slope: Array, statistics: State, state: State) -> dict[str, Array]:
        spent = sum(statistics[f"expected {j}"] * log_time for j, log_time in enumerate(state["nodes"].places))
        score = slope / state["shape"] + state["event"] * np.log(state["y"]) - spent
        return {"shape": over_rows(score, state)}

    def working_response(self, columns: State) -> tuple[Array, Array]:
        log_rate, step, expected = self.crude_fit(columns)
        return log_rate + step, expected

    def start(self, columns: State, residuals: Array) -> dict[str, Numeric]:
        return {"shape": 1.0}


@dataclass(frozen=True, eq=False)
class VaryingPieces(VaryingHazard):
    """h is constant between `knots`, which are as in `CoxLikelihood`, and so is the hyperparameter "baseline".

    `events` has each stratum's event times, among which a piece that has few shares out its hazard equally.
    """

    knots: tuple[Array, ...]
    stratum: Numeric = 0
    events: tuple[Array, ...] = ()

    @cached_property
    def _cells(self) -> Array:
        """The stratum, piece, start and end of each cell, and its weight if it is one instant. A long piece is cut into
        several."""
        longest = (max(knots[-1] for knots in self.knots) - min(knots[0] for knots in self.knots)) / LEAST_CELLS
        pieces = [(s, *ends) for s, knots in enumerate(self.knots) for ends in pairwise(knots)]
        cells = []
        for piece, (stratum, start, end) in enumerate(pieces):
            own = self.events[stratum] if self.events else np.empty(0)
            times, counts = np.unique(own[(own > start) & (own <= end)], return_counts=True)
            if 0 < len(times) <= FEW_EVENTS:
                cells += [(stratum, piece, t, t, (end - start) * n / counts.sum()) for t, n in zip(times, counts)]
                continue
            edges = np.linspace(start, end, int(np.ceil((end - start) / longest)) + 1)
            cells += [(stratum, piece, *ends, 0.0) for ends in pairwise(edges)]
        return np.array(cells).T

    def columns(self, y: Array) -> dict[str, Array]:
        columns, stratum = super().columns(y), per_row(self.stratum, len(y), "stratum")
        piece, first = np.zeros(len(y), int), 0
        for number, knots in enumerate(self.knots):
            piece[stratum == number] = first + np.searchsorted(knots[1:-1], columns["y"][stratum == number])
            first += len(knots) - 1
        return columns | {"stratum": stratum, "exit_piece": piece}

    def rule(self, start: Array, end: Array, columns: State) -> tuple[Array, Array, Array]:
        """All rows have nodes in every cell that any of them enters, so that a node lies in one piece."""
        strata, pieces, low, high, mass = self._cells
        spans = (strata[:, None] == columns["stratum"]) & (high[:, None] > start)
        spans &= np.where(mass[:, None] > 0, low[:, None] <= end, low[:, None] < end)
        used = spans.any(1) if spans.any() else pieces == 0
        first, last = (np.clip(edge[used, None], start, end) for edge in (low, high))
        times, weights = _gauss(first, np.where(spans[used], last, first), CELL_NODES)
        weights = weights + (spans * mass[:, None])[used, None]
        kept = (mass[used, None] == 0) | (np.arange(CELL_NODES) == 0)  # an instant needs one node
        return times[kept], weights[kept], pieces[used].astype(int).repeat(kept.sum(1))

    def log_baseline(self, state: State, places: Array) -> Array:
        return state["baseline"].T[places, :, None]

    def prepare(self, state: State) -> State:
        return {**state, "log_hazard": state["baseline"][:, state["exit_piece"]]}

    def gradient(self, slope: Array, statistics: State, state: State) -> dict[str, Array]:
        piece, event = (
            np.broadcast_to(one, slope.shape[-1]) for one in (state["exit_piece"], weighted(state["event"], state))
        )
        score = np.tile(np.bincount(piece, event, state["baseline"].shape[-1]), (*slope.shape[:-1], 1))
        for j, place in enumerate(state["nodes"].places):
            score[..., place] -= over_rows(statistics[f"expected {j}"], state)[..., 0]
        return {"baseline": score}

    def working_response(self, columns: State) -> tuple[Array, Array]:
        return self.crude_fit(columns)[1:]
