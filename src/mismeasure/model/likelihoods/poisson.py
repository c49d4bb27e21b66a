"""The Poisson likelihood."""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

from mismeasure.arrays import Array, Numeric
from mismeasure.model.likelihoods.base import Likelihood, State, refuse_rows

LARGEST_LOG_MEAN = 43.0  # a larger count overflows a 64-bit integer


@dataclass(frozen=True, eq=False)
class PoissonLikelihood(Likelihood):
    """y ~ Poisson(exp(eta))."""

    largest_step = 1.5
    log_scale = True

    def columns(self, y: Array) -> dict[str, Array]:
        refuse_rows((y < 0) | (y > np.floor(y)), "A count must be a whole number, not negative")
        return {"y": y, "ways": -gammaln(y + 1)}

    def log_density(self, eta: Array, state: State) -> Array:
        return state["y"] * eta - np.exp(eta)

    def constant(self, state: State) -> Numeric:
        return state["ways"]

    def derivatives(self, eta: Array, state: State) -> tuple[Array, Array]:
        mean = np.exp(eta)
        return state["y"] - mean, -mean

    def inverse_link(self, eta: Array) -> Array:
        return np.exp(eta)

    def simulate(self, eta: Array, state: State, rng: np.random.Generator) -> Array:
        return rng.poisson(np.exp(np.minimum(eta, LARGEST_LOG_MEAN))).astype(float)

    def working_response(self, columns: State) -> tuple[Array, Array]:
        y = columns["y"]
        mean = y + min(y.mean() + 0.5 / len(y), 1.0)
        return np.log(mean) + y / mean - 1, mean
