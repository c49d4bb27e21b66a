"""What proportional-hazards likelihoods share."""

from abc import abstractmethod
from dataclasses import dataclass, field

import numpy as np

from mismeasure.arrays import Array, Numeric
from mismeasure.model.likelihoods.base import Likelihood, State, per_row, refuse_rows
from mismeasure.model.likelihoods.risk_sets import RiskSets


@dataclass(frozen=True, eq=False)
class HazardsLikelihood(Likelihood):
    """Follow-up from `entry` to the time y, with hazard h(t) exp(eta); `event` is 0 where y is right-censored.

    The log density is event * (eta + log h(y)) - H exp(eta), where H integrates h over the follow-up. A subclass's
    `prepare` supplies "log_hazard" and "log_cumulative", which is log H.
    """

    event: Numeric = field(default=1.0, kw_only=True)
    entry: Numeric = field(default=0.0, kw_only=True)
    efron: bool = field(default=False, kw_only=True)  # whether risk sets treat tied events by Efron's rule
    largest_step = 1.5
    log_scale = True

    def lacks(self, observed: State) -> str | None:
        return None if np.any(observed["event"]) else "no events: every time is censored"

    def columns(self, y: Array) -> dict[str, Array]:
        event, entry = per_row(self.event, len(y), "event"), per_row(self.entry, len(y), "entry")
        y = np.where(np.isnan(event), np.nan, y)
        seen = ~np.isnan(y)
        refuse_rows(y <= 0, "Survival times must be positive")
        refuse_rows(seen & (event != 0) & (event != 1), "The event indicator must be 1 (event) or 0 (censored)")
        refuse_rows(seen & ~((entry >= 0) & (entry < y)), "Entry must be at zero or later, and before the exit time")
        return {"y": y, "event": event, "entry": entry}

    def risk_sets(self, y: Array, weights: Array | None = None) -> RiskSets:
        columns = self.columns(y)
        stratum = columns.get("stratum", np.zeros(len(y)))
        return RiskSets(stratum, columns["entry"], columns["y"], columns["event"], weights, self.efron)

    @abstractmethod
    def prepare(self, state: State) -> State: ...

    def cumulative(self, time: float, state: State) -> Array:
        """The baseline's cumulative hazard at this time, as (draw, row)."""
        raise NotImplementedError(f"{type(self).__name__} has no survival curve.")

    def log_density(self, eta: Array, state: State) -> Array:
        return state["event"] * eta - np.exp(eta + state["log_cumulative"])

    def constant(self, state: State) -> Numeric:
        return state["event"] * state["log_hazard"]

    def derivatives(self, eta: Array, state: State) -> tuple[Array, Array]:
        expected = np.exp(eta + state["log_cumulative"])
        return state["event"] - expected, -expected

    def statistics(self, eta: Array, state: State, names: tuple[str, ...]) -> dict[str, Array]:
        """None is needed: the mean of H exp(eta) is event - slope."""
        return {}

    def inverse_link(self, eta: Array) -> Array:
        return np.exp(eta)

    @staticmethod
    def crude_fit(columns: State) -> tuple[float, Array, Array]:
        """The log of a constant hazard, each row's Newton step from it, and the events that each row then expects."""
        follow_up = columns["y"] - columns["entry"]
        rate = (columns["event"].sum() + 0.5) / follow_up.sum()
        expected = rate * follow_up
        return float(np.log(rate)), 0.7 * (columns["event"] / expected - 1), expected
