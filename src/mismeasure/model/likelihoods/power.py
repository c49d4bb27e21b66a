"""A Gaussian likelihood whose variance is a power of its mean."""

from dataclasses import dataclass

import numpy as np

from mismeasure.arrays import Array, Numeric
from mismeasure.model.likelihoods.base import Likelihood, State
from mismeasure.model.parameters import Parameter
from mismeasure.model.priors import LOG_TWO_PI, GaussianPrior, Prior

FLOOR = 0.01  # of the typical mean: keeps the variance positive and smooth where a mean crosses zero
DEFAULT_POWER = GaussianPrior(1.0, 1.0)
ROUGH_ERROR = 0.3  # of the spread of the response: a first guess of sigma


def log_level(mean: Numeric, typical: float) -> Array:
    """log(mean / typical), with the mean's size held off zero: sqrt(mean^2 + (FLOOR typical)^2)."""
    return 0.5 * np.log(np.square(mean / typical) + FLOOR**2)


@dataclass(frozen=True, eq=False)
class PowerVarianceLikelihood(Likelihood):
    """y ~ N(eta, sigma^2 (eta / typical)^power), so that `sigma` is the standard deviation at a `typical` mean.

    With L = `log_level`, r = y - eta and precision t = exp(-power L) / sigma^2, the log density is
    -(t r^2 + power L) / 2 - log(sigma) - log(2 pi) / 2.
    """

    sigma: Prior | float
    power: Prior | float = DEFAULT_POWER
    typical: float = 1.0

    def hyperparameters(self) -> tuple[Parameter, ...]:
        return Parameter("sigma", self.sigma, "sd"), Parameter("power", self.power)

    def log_density(self, eta: Array, state: State) -> Array:
        growth = state["power"] * log_level(eta, self.typical)
        return -0.5 * (np.square(state["y"] - eta) * np.exp(-growth) / state["sigma"] ** 2 + growth)

    def constant(self, state: State) -> Numeric:
        return -np.log(state["sigma"]) - 0.5 * LOG_TWO_PI

    def _parts(self, eta: Array, state: State) -> tuple[Array, Array, Array]:
        """L, t and r."""
        level = log_level(eta, self.typical)
        return level, np.exp(-state["power"] * level) / state["sigma"] ** 2, state["y"] - eta

    def derivatives(self, eta: Array, state: State) -> tuple[Array, Array]:
        """With g = power L' / 2, they are t r + g (t r^2 - 1) and g' (t r^2 - 1) - t (1 + 4 g r + 2 g^2 r^2).

        The density is not log-concave: far above y it flattens, and a Newton step from there would overshoot zero.
        The second derivative is therefore capped at its expectation, -(t + 2 g^2). It only places quadrature nodes.
        """
        _, precision, residual = self._parts(eta, state)
        inverse = 1 / (eta * eta + (FLOOR * self.typical) ** 2)
        share, half = eta * inverse, 0.5 * state["power"]
        pull, rate = precision * residual, half * share
        excess, reach = pull * residual - 1, rate * residual
        curvature = half * (inverse - 2 * share * share) * excess - precision * (1 + reach * (4 + 2 * reach))
        return pull + rate * excess, np.minimum(curvature, -(precision + 2 * rate * rate))

    def statistics(self, eta: Array, state: State, names: tuple[str, ...]) -> dict[str, Array]:
        """The scores (t r^2 - 1) / sigma and (t r^2 - 1) L / 2."""
        if not names:
            return {}
        level, precision, residual = self._parts(eta, state)
        excess = precision * residual * residual - 1
        return {name: excess / state["sigma"] if name == "sigma" else 0.5 * excess * level for name in names}

    def working_response(self, columns: State) -> tuple[Array, Array]:
        y = columns["y"]
        return y, np.full(len(y), (ROUGH_ERROR * (np.std(y) or self.typical)) ** -2)

    def start(self, columns: State, residuals: Array) -> dict[str, Numeric]:
        return {"sigma": ROUGH_ERROR * np.std(columns["y"])}
