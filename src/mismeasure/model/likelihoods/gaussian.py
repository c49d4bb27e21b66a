"""The Gaussian likelihood."""

from dataclasses import dataclass

import numpy as np

from mismeasure.arrays import Array, Numeric
from mismeasure.exceptions import ModelError
from mismeasure.model.default_priors import spread_parameter
from mismeasure.model.likelihoods.base import Likelihood, State, over_rows, per_row, refuse_rows
from mismeasure.model.parameters import Parameter
from mismeasure.model.priors import LOG_TWO_PI, Prior


@dataclass(frozen=True, eq=False)
class GaussianLikelihood(Likelihood):
    """y ~ N(eta, sigma^2 / weights). A row of weight zero says nothing.

    `sigma` is a number or a prior; left out, its prior follows the spread of the response.
    """

    sigma: Prior | float | None = None
    weights: Numeric = 1.0
    is_gaussian = True

    def hyperparameters(self) -> tuple[Parameter, ...]:
        return () if self.sigma is None else (Parameter("sigma", self.sigma, "sd"),)

    def hyperparameters_for(self, unit: float) -> tuple[Parameter, ...]:
        if self.sigma == 0:
            raise ModelError("GaussianLikelihood: `sigma` must be above zero.")
        if self.sigma is not None:
            return self.hyperparameters()
        weights = np.ravel(self.weights).astype(float)
        return (spread_parameter("sigma", None, unit * float(np.sqrt(np.median(weights[weights > 0])))),)

    def columns(self, y: Array) -> dict[str, Array]:
        weight = np.where(np.isnan(y), 0.0, per_row(self.weights, len(y), "weights"))
        refuse_rows(~((weight >= 0) & (weight < np.inf)), "Weights must be finite and not negative")
        seen = weight > 0
        normaliser = 0.5 * (np.log(np.where(seen, weight, 1.0)) - LOG_TWO_PI) * seen
        return {
            "y": np.where(seen, y, np.nan),
            "weight": weight,
            "count": seen.astype(float),
            "scatter": np.zeros(len(y)),
            "normaliser": normaliser,
        }

    def prepare(self, state: State) -> State:
        return {**state, "precision": state["weight"] * state["sigma"] ** -2.0}

    def log_density(self, eta: Array, state: State) -> Array:
        return -0.5 * state["precision"] * (state["y"] - eta) ** 2

    def constant(self, state: State) -> Numeric:
        sigma = state["sigma"]
        return state["normaliser"] - state["count"] * np.log(sigma) - state["scatter"] * (0.5 / sigma**2)

    def derivatives(self, eta: Array, state: State) -> tuple[Array, Array]:
        return state["precision"] * (state["y"] - eta), -state["precision"]

    def gradient(self, slope: Array, statistics: State, state: State) -> dict[str, Array]:
        """`statistics["square"]` is the mean of precision * (y - eta)^2, which the engine has in closed form."""
        square, sigma = statistics["square"], state["sigma"]
        rows = square.shape[-1]
        count, scatter = (over_rows(np.broadcast_to(state[key], rows), state) for key in ("count", "scatter"))
        return {"sigma": (over_rows(square, state) + scatter / sigma**2 - count) / sigma}

    def inverse_link(self, eta: Array) -> Array:
        return eta

    def simulate(self, eta: Array, state: State, rng: np.random.Generator) -> Array:
        return eta + rng.standard_normal(eta.shape) / np.sqrt(state["precision"])

    def working_response(self, columns: State) -> tuple[Array, Array]:
        return columns["y"], columns["weight"]

    def start(self, columns: State, residuals: Array) -> dict[str, Numeric]:
        contrasts = columns["count"].sum() - len(residuals)
        if contrasts >= 5:
            return {"sigma": np.sqrt(columns["scatter"].sum() / contrasts)}
        return {"sigma": np.sqrt(np.mean(columns["weight"] * residuals**2))}


@dataclass(frozen=True, eq=False)
class ReplicatesLikelihood(GaussianLikelihood):
    """Several Gaussian readings a row, reduced to sufficient statistics.

    The response is their weighted mean and `weights` their total weight. `count` is their number, `scatter` the
    weighted sum of squares about the mean, and `log_weights` the sum of the logs of their weights.
    """

    count: Numeric = 1.0
    scatter: Numeric = 0.0
    log_weights: Numeric = 0.0

    def columns(self, y: Array) -> dict[str, Array]:
        count, scatter = per_row(self.count, len(y), "count"), per_row(self.scatter, len(y), "scatter")
        normaliser = 0.5 * (self.log_weights - count * LOG_TWO_PI)
        return super().columns(y) | {"count": count, "scatter": scatter, "normaliser": normaliser}
