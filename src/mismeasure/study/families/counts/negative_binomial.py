"""Negative binomial regression, for counts that vary more than Poisson ones."""

from dataclasses import dataclass

import numpy as np

from mismeasure.arrays import Array, Numeric
from mismeasure.model.likelihoods import Likelihood, PoissonLikelihood
from mismeasure.model.likelihoods.base import State, over_rows
from mismeasure.model.likelihoods.rising import log_rising, log_rising_slope
from mismeasure.model.parameters import Parameter
from mismeasure.model.priors import LogNormalPrior, Prior
from mismeasure.study.families.base import Family
from mismeasure.study.families.response import Response

DEFAULT_SIZE = LogNormalPrior(1.0, 2.0)  # 95% between 0.05 and 140: from wild overdispersion to next to none
START_RANGE = (0.2, 50.0)  # of the size


@dataclass(frozen=True, eq=False)
class NegativeBinomialLikelihood(PoissonLikelihood):
    """Mean m = exp(eta) and variance m + m^2 / size.

    With k the size, the log density is y eta - (y + k) log(1 + m / k) + log[Gamma(y + k) / (Gamma(k) k^y y!)].
    """

    size: Prior | float = DEFAULT_SIZE

    def hyperparameters(self) -> tuple[Parameter, ...]:
        return (Parameter("size", self.size, "positive"),)

    def log_density(self, eta: Array, state: State) -> Array:
        y, size = state["y"], state["size"]
        return y * eta - (y + size) * np.log1p(np.exp(eta) / size)

    def constant(self, state: State) -> Numeric:
        return state["ways"] + log_rising(state["size"], state["y"]) - state["y"] * np.log(state["size"])

    def derivatives(self, eta: Array, state: State) -> tuple[Array, Array]:
        y, size = state["y"], state["size"]
        share = 1 / (1 + size * np.exp(-eta))
        mean = (y + size) * share
        return y - mean, mean * (share - 1)

    def statistics(self, eta: Array, state: State, names: tuple[str, ...]) -> dict[str, Array]:
        return {name: np.log1p(np.exp(eta) / state["size"]) for name in names}

    def gradient(self, slope: Array, statistics: State, state: State) -> dict[str, Array]:
        """The score is digamma(y + k) - digamma(k) - log(1 + m / k) - slope / k."""
        score = log_rising_slope(state["size"], state["y"]) - statistics["size"] - slope / state["size"]
        return {"size": over_rows(score, state)}

    def simulate(self, eta: Array, state: State, rng: np.random.Generator) -> Array:
        size = np.broadcast_to(state["size"], eta.shape)
        with np.errstate(divide="ignore"):
            return super().simulate(eta + np.log(rng.gamma(size) / size), state, rng)

    def working_response(self, columns: State) -> tuple[Array, Array]:
        working, precision = super().working_response(columns)
        return working, precision / (1 + precision / columns["y"].mean())

    def start(self, columns: State, residuals: Array) -> dict[str, Numeric]:
        y = columns["y"]
        return {"size": np.clip(y.mean() ** 2 / max(y.var() - y.mean(), 1e-9), *START_RANGE)}


@dataclass(frozen=True)
class NegativeBinomial(Family):
    """Counts with mean exp(eta), and variance mean + mean^2 / `size`."""

    name, title, ratio = "negative_binomial", "Negative binomial regression", "rate ratio"
    is_discrete = True

    def likelihood(self, response: Response) -> Likelihood:
        return NegativeBinomialLikelihood()
