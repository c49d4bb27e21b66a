"""Proportional hazards with a baseline that jumps at every event time, which gives Cox's partial likelihood."""

from dataclasses import dataclass

import numpy as np

from mismeasure.arrays import Array, Numeric
from mismeasure.model.likelihoods.base import State, per_row, weighted
from mismeasure.model.likelihoods.hazards import HazardsLikelihood


@dataclass(frozen=True, eq=False)
class BreslowLikelihood(HazardsLikelihood):
    """The jumps are not parameters. The engine finds them at each point, and supplies the log of their sum over each
    row's follow-up as "follow_up". The entry of the hyperparameter "baseline" that a row's `level` numbers is added to
    the logs of its jumps. The rows of a stratum have the same one.

    `stratum` numbers each row's stratum. To predict, the state needs the fit's "risk_sets" and draws of the
    "running" totals of its jumps.
    """

    stratum: Numeric = 0
    level: Numeric = 0
    row_hyperparameter = "follow_up"

    def columns(self, y: Array) -> dict[str, Array]:
        stratum, level = per_row(self.stratum, len(y), "stratum"), per_row(self.level, len(y), "level").astype(int)
        return super().columns(y) | {"stratum": stratum, "level": level}

    def prepare(self, state: State) -> State:
        level = state["baseline"][:, state["level"]]
        return {**state, "log_hazard": level, "log_cumulative": state.get("follow_up", 0.0) + level}

    def gradient(self, slope: Array, statistics: State, state: State) -> dict[str, Array]:
        own = np.broadcast_to(state["level"], slope.shape[-1])[:, None] == np.arange(state["baseline"].shape[-1])
        return {"follow_up": weighted(slope - state["event"], state), "baseline": weighted(slope, state) @ own}

    def bound_together(self, rows: int) -> Array:
        """The rows of a small stratum, such as a matched set, are compared only with each other. A stratum is small
        if it has fewer rows than there would be strata of its size."""
        stratum = np.unique(per_row(self.stratum, rows, "stratum"), return_inverse=True)[1]
        return np.where(np.bincount(stratum)[stratum] ** 2 <= rows, stratum, -1)

    def cumulative(self, time: float, state: State) -> Array:
        return state["running"][:, state["risk_sets"].last_by(state["stratum"], time)]

    def simulate(self, eta: Array, state: State, rng: np.random.Generator) -> Array:
        """The first event time at which H exp(eta) passes a standard exponential draw. After a stratum's last event
        its hazard is taken to be its average until then."""
        sets, running, stratum = state["risk_sets"], state["running"], state["stratum"]
        draws, last = np.arange(len(eta))[:, None], sets.last_by(stratum, np.inf)
        entered = sets.last_by(stratum, state["entry"])
        reached = running[:, entered] + rng.standard_exponential(eta.shape) * np.exp(-eta)
        low = np.broadcast_to(np.maximum(entered, np.searchsorted(sets.strata, stratum)), eta.shape)
        high = np.broadcast_to(last, eta.shape)
        while (high - low > 1).any():
            middle = (low + high + 1) // 2
            is_past = running[draws, middle] >= reached
            low, high = np.where(is_past, low, middle), np.where(is_past, middle, high)
        times, total = np.append(np.inf, sets.times), running[:, last]
        with np.errstate(divide="ignore", invalid="ignore"):
            beyond = np.maximum(times[last], state["entry"]) + (reached - total) * times[last] / total
        return np.where(reached > total, beyond, times[high])

    def working_response(self, columns: State) -> tuple[Array, Array]:
        return self.crude_fit(columns)[1:]

    def start(self, columns: State, residuals: Array) -> dict[str, Numeric]:
        return {"baseline": np.zeros(columns["level"].max() + 1)}
