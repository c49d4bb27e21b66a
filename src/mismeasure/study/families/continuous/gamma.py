"""Gamma regression, for positive outcomes whose sd is in proportion to their mean."""

from dataclasses import dataclass

import numpy as np
from scipy.special import digamma, gammaln

from mismeasure.arrays import Array, Numeric
from mismeasure.model.likelihoods import Likelihood
from mismeasure.model.likelihoods.base import State, refuse_rows
from mismeasure.model.parameters import Parameter
from mismeasure.model.priors import LogNormalPrior, Prior
from mismeasure.study.families.base import Family
from mismeasure.study.families.response import Response
from mismeasure.study.predictor.default_priors import Scale

DEFAULT_SHAPE = LogNormalPrior(2.0, 3.0)  # 95% of coefficients of variation between 0.02 and 7
LEAST_VARIANCE = 1e-8  # of log y, for first guesses


@dataclass(frozen=True, eq=False)
class GammaLikelihood(Likelihood):
    """Mean m = exp(eta) and variance m^2 / shape.

    With k the shape and r = log y - eta, the log density is k (r - exp(r) + 1) + k log k - k - log[Gamma(k) y].
    """

    shape: Prior | float = DEFAULT_SHAPE
    largest_step = 1.5
    log_scale = True

    @property
    def placeholder(self) -> float:
        return 1.0

    def hyperparameters(self) -> tuple[Parameter, ...]:
        return (Parameter("shape", self.shape, "positive"),)

    def columns(self, y: Array) -> dict[str, Array]:
        refuse_rows(y <= 0, "A gamma outcome must be above zero")
        return {"y": y, "log_y": np.log(y)}

    def log_density(self, eta: Array, state: State) -> Array:
        return state["shape"] * _unit_log_density(eta, state)

    def constant(self, state: State) -> Numeric:
        shape = state["shape"]
        return shape * (np.log(shape) - 1) - gammaln(shape) - state["log_y"]

    def derivatives(self, eta: Array, state: State) -> tuple[Array, Array]:
        scaled = state["shape"] * np.exp(state["log_y"] - eta)
        return scaled - state["shape"], -scaled

    def statistics(self, eta: Array, state: State, names: tuple[str, ...]) -> dict[str, Array]:
        shape = state["shape"]
        return {name: _unit_log_density(eta, state) + (np.log(shape) - digamma(shape)) for name in names}

    def inverse_link(self, eta: Array) -> Array:
        return np.exp(eta)

    def simulate(self, eta: Array, state: State, rng: np.random.Generator) -> Array:
        return np.exp(eta) * rng.gamma(np.broadcast_to(state["shape"], eta.shape)) / state["shape"]

    def working_response(self, columns: State) -> tuple[Array, Array]:
        log_y = columns["log_y"]
        return log_y, np.full(len(log_y), _crude_shape(log_y))

    def start(self, columns: State, residuals: Array) -> dict[str, Numeric]:
        return {"shape": _crude_shape(residuals)}


def _unit_log_density(eta: Array, state: State) -> Array:
    excess = state["log_y"] - eta
    return excess - np.expm1(excess)


def _crude_shape(logs: Array) -> float:
    """The variance of log y is trigamma(k), which is near 1 / k + 1 / (2 k^2)."""
    variance = max(float(logs.var()), LEAST_VARIANCE)
    return (1 + (1 + 2 * variance) ** 0.5) / (2 * variance)


@dataclass(frozen=True)
class Gamma(Family):
    """A positive outcome with mean exp(eta), and variance mean^2 / `shape`."""

    name, title, ratio = "gamma", "Gamma regression", "mean ratio"

    def likelihood(self, response: Response) -> Likelihood:
        return GammaLikelihood()

    def check(self, response: Response) -> None:
        remedy = "A gamma outcome is above zero. For counts with zeros, use family='negative_binomial'."
        response.refuse(response.y <= 0, "is zero or negative", remedy)
        super().check(response)

    def scale(self, response: Response) -> Scale:
        response.require_spread(np.log(response.y) - response.offsets)
        return super().scale(response)
