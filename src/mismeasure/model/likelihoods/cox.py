"""Proportional hazards with a piecewise-constant baseline."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mismeasure.arrays import Array, Numeric
from mismeasure.model.likelihoods.base import State, per_row, weighted
from mismeasure.model.likelihoods.hazards import HazardsLikelihood


@dataclass(frozen=True, eq=False)
class CoxLikelihood(HazardsLikelihood):
    """A baseline hazard that is constant between knots, with its own knots in each stratum.

    `knots[s]` rises from the start of stratum s's first piece to the end of its last, and pieces are closed on the
    right. `stratum` numbers each row's stratum. The one hyperparameter, "baseline", is the vector of log hazards of all
    pieces, stratum after stratum.
    """

    knots: tuple[Array, ...]
    stratum: Numeric = 0

    @cached_property
    def _widths(self) -> Array:
        return np.concatenate([np.diff(knots) for knots in self.knots])

    @cached_property
    def _earlier(self) -> Array:
        """Entry (j, k) is the width of piece j if it comes before piece k in the same stratum."""
        stratum = np.repeat(np.arange(len(self.knots)), [len(knots) - 1 for knots in self.knots])
        return np.triu(stratum[:, None] == stratum, 1) * self._widths[:, None]

    def _locate(self, time: Array, stratum: Array) -> tuple[Array, Array]:
        """Each time's piece, and how far into that piece it lies."""
        piece, into, first = np.zeros(len(time), int), np.zeros(len(time)), 0
        for number, knots in enumerate(self.knots):
            rows = stratum == number
            local = np.searchsorted(knots[1:-1], time[rows])
            piece[rows], into[rows] = first + local, np.maximum(time[rows] - knots[local], 0)
            first += len(knots) - 1
        return piece, into

    def columns(self, y: Array) -> dict[str, Array]:
        columns, stratum = super().columns(y), per_row(self.stratum, len(y), "stratum")
        for end, time in (("exit", columns["y"]), ("entry", columns["entry"])):
            columns[f"{end}_piece"], columns[f"{end}_into"] = self._locate(time, stratum)
        return columns | {"stratum": stratum}

    def prepare(self, state: State) -> State:
        hazard = np.exp(state["baseline"])
        before = hazard @ self._earlier
        leave, enter = (
            before[:, state[f"{end}_piece"]] + hazard[:, state[f"{end}_piece"]] * state[f"{end}_into"]
            for end in ("exit", "entry")
        )
        log_hazard = state["baseline"][:, state["exit_piece"]]
        totals = {"cumulative": leave - enter, "log_cumulative": np.log(leave - enter)}
        return {**state, "hazard": hazard, "log_hazard": log_hazard} | totals

    def gradient(self, slope: Array, statistics: State, state: State) -> dict[str, Array]:
        """Events in a piece, less its hazard times the time at risk in it weighted by the mean of exp(eta)."""
        risk, pieces = weighted(state["event"] - slope, state) / state["cumulative"], len(self._widths)
        flat = risk.reshape(-1, risk.shape[-1])

        def total(values: Array, piece: Array) -> Array:
            piece = np.broadcast_to(piece, flat.shape[1])
            return np.array([np.bincount(piece, row, pieces) for row in values])

        leave, enter = (
            total(flat, state[f"{end}_piece"]) @ self._earlier.T
            + total(flat * state[f"{end}_into"], state[f"{end}_piece"])
            for end in ("exit", "entry")
        )
        events = total(np.broadcast_to(weighted(state["event"], state), (1, flat.shape[1])), state["exit_piece"])[0]
        return {"baseline": events - state["hazard"] * (leave - enter).reshape(*risk.shape[:-1], pieces)}

    def cumulative(self, time: float, state: State) -> Array:
        """There is no hazard after a stratum's last knot."""
        stratum = np.atleast_1d(state["stratum"]).astype(int)
        piece, into = self._locate(np.minimum(time, np.array([knots[-1] for knots in self.knots])[stratum]), stratum)
        return (state["hazard"] @ self._earlier)[:, piece] + state["hazard"][:, piece] * into

    def unbounded_below(self, y: Array) -> dict[str, Array]:
        """The pieces without an event."""
        columns = self.columns(y)
        events = np.bincount(columns["exit_piece"], columns["event"] * ~np.isnan(columns["y"]), len(self._widths))
        return {"baseline": events == 0}

    def simulate(self, eta: Array, state: State, rng: np.random.Generator) -> Array:
        """Uncensored times, at which H exp(eta) reaches a standard exponential draw. The last piece has no end."""
        hazard, entered = state["hazard"], state["entry_piece"]
        before = hazard @ self._earlier
        reached = before[:, entered] + hazard[:, entered] * state["entry_into"]
        reached = reached + rng.standard_exponential(eta.shape) * np.exp(-eta)
        piece = np.broadcast_to(entered, eta.shape).copy()
        for later in np.flatnonzero(self._earlier.any(0)):
            piece += (self._earlier[entered, later] > 0) & (reached > before[:, later, None])
        starts = np.concatenate([knots[:-1] for knots in self.knots])
        return starts[piece] + (reached - np.take_along_axis(before, piece, 1)) / np.take_along_axis(hazard, piece, 1)

    def working_response(self, columns: State) -> tuple[Array, Array]:
        return self.crude_fit(columns)[1:]

    def start(self, columns: State, residuals: Array) -> dict[str, Numeric]:
        """Crude rates, lowered by the level of the predictor, for which the baseline stands in."""
        _, step, expected = self.crude_fit(columns)
        unit = self.prepare({**columns, "baseline": np.zeros((1, len(self._widths)))})
        events = self.gradient(columns["event"][None], {}, unit)["baseline"][0]
        at_risk = events - self.gradient(columns["event"] - unit["cumulative"], {}, unit)["baseline"][0]
        level = np.average(step - residuals, weights=expected)
        return {"baseline": np.log((events + 0.5) / np.maximum(at_risk, 1e-9 * at_risk.max())) - level}
