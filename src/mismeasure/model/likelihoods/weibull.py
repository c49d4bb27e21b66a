"""The Weibull likelihood."""

from dataclasses import dataclass

import numpy as np

from mismeasure.arrays import Array, Numeric
from mismeasure.model.likelihoods.base import State, over_rows
from mismeasure.model.likelihoods.hazards import HazardsLikelihood
from mismeasure.model.parameters import Parameter
from mismeasure.model.priors import LogNormalPrior, Prior

DEFAULT_SHAPE = LogNormalPrior(0.0, 1.0)


@dataclass(frozen=True, eq=False)
class WeibullLikelihood(HazardsLikelihood):
    """Hazard shape * t^(shape - 1) * exp(eta), with right censoring (`event`) and delayed entry (`entry`)."""

    shape: Prior | float = DEFAULT_SHAPE

    def hyperparameters(self) -> tuple[Parameter, ...]:
        return (Parameter("shape", self.shape, "shape"),)

    def centring(self, observed: State) -> dict[str, float]:
        return {"shape": float(np.mean(observed["log_time"]))}

    def columns(self, y: Array) -> dict[str, Array]:
        columns = super().columns(y)
        delayed = columns["entry"] > 0
        columns["log_time"] = np.log(columns["y"])
        if delayed.any():
            columns |= {"delayed": delayed.astype(float), "log_entry": np.log(np.where(delayed, columns["entry"], 1))}
        return columns

    def prepare(self, state: State) -> State:
        """H = y^shape - entry^shape. "growth" is the derivative of log H in the shape."""
        shape, log_time = state["shape"], state["log_time"]
        log_cumulative, growth = shape * log_time, log_time
        log_hazard = log_cumulative + (np.log(shape) - log_time)
        if "delayed" in state:
            span = log_time - state["log_entry"]
            kept = np.where(state["delayed"] > 0, -np.expm1(-shape * np.abs(span)), 1.0)
            log_cumulative, growth = log_cumulative + np.log(kept), log_time + span * (1 / kept - 1)
        return {**state, "log_cumulative": log_cumulative, "growth": growth, "log_hazard": log_hazard}

    def gradient(self, slope: Array, statistics: State, state: State) -> dict[str, Array]:
        event = state["event"]
        score = event * (1 / state["shape"] + state["log_time"]) - (event - slope) * state["growth"]
        return {"shape": over_rows(score, state)}

    def cumulative(self, time: float, state: State) -> Array:
        return time ** state["shape"]

    def simulate(self, eta: Array, state: State, rng: np.random.Generator) -> Array:
        """Uncensored times, at which H exp(eta) reaches a standard exponential draw."""
        gained = rng.standard_exponential(eta.shape) * np.exp(-eta)
        return (state["entry"] ** state["shape"] + gained) ** (1 / state["shape"])

    def working_response(self, columns: State) -> tuple[Array, Array]:
        log_rate, step, expected = self.crude_fit(columns)
        return log_rate + step, expected

    def start(self, columns: State, residuals: Array) -> dict[str, Numeric]:
        return {"shape": 1.0}
