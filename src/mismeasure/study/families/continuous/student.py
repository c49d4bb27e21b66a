"""Regression with Student's t errors, which a few wild outcomes cannot sway."""

from dataclasses import dataclass

import numpy as np
from scipy.special import betaln, digamma, ndtri

from mismeasure.arrays import Array, Numeric
from mismeasure.model.default_priors import spread_parameter
from mismeasure.model.likelihoods import Likelihood
from mismeasure.model.likelihoods.base import State
from mismeasure.model.parameters import Parameter
from mismeasure.model.priors import LogNormalPrior, Prior
from mismeasure.study.families.base import Family
from mismeasure.study.families.response import Response
from mismeasure.study.predictor.default_priors import Scale

DEFAULT_DF = LogNormalPrior(2.3, 1.0)  # 95% between 1.4 and 70: from nearly Cauchy to nearly normal
START_DF = 5.0


@dataclass(frozen=True, eq=False)
class StudentLikelihood(Likelihood):
    """y = eta + sigma t, where t has `df` degrees of freedom. Left out, sigma's prior follows the response's spread.

    With r = y - eta and s = df sigma^2, the log density is -(df + 1) / 2 log(1 + r^2 / s) - log[B(df / 2, 1/2) sqrt s].
    """

    sigma: Prior | float | None = None
    df: Prior | float = DEFAULT_DF

    def hyperparameters(self) -> tuple[Parameter, ...]:
        return self.hyperparameters_for(1.0)

    def hyperparameters_for(self, unit: float) -> tuple[Parameter, ...]:
        return spread_parameter("sigma", self.sigma, unit), Parameter("df", self.df, "positive")

    def prepare(self, state: State) -> State:
        return {**state, "square": state["df"] * state["sigma"] ** 2}

    def log_density(self, eta: Array, state: State) -> Array:
        return -0.5 * (state["df"] + 1) * np.log1p((state["y"] - eta) ** 2 / state["square"])

    def constant(self, state: State) -> Numeric:
        return -betaln(state["df"] / 2, 0.5) - 0.5 * np.log(state["square"])

    def derivatives(self, eta: Array, state: State) -> tuple[Array, Array]:
        residual = state["y"] - eta
        total = state["square"] + residual * residual
        weight = (state["df"] + 1) / total
        return weight * residual, weight * (1 - 2 * state["square"] / total)

    def statistics(self, eta: Array, state: State, names: tuple[str, ...]) -> dict[str, Array]:
        df, ratio = state["df"], (state["y"] - eta) ** 2 / state["square"]
        for_log_sigma = (df + 1) * ratio / (1 + ratio) - 1
        scores = {"sigma": for_log_sigma / state["sigma"]} if "sigma" in names else {}
        if "df" in names:
            scores["df"] = 0.5 * (digamma((df + 1) / 2) - digamma(df / 2) - np.log1p(ratio) + for_log_sigma / df)
        return scores

    def inverse_link(self, eta: Array) -> Array:
        return eta

    def simulate(self, eta: Array, state: State, rng: np.random.Generator) -> Array:
        return eta + state["sigma"] * rng.standard_t(np.broadcast_to(state["df"], eta.shape))

    def working_response(self, columns: State) -> tuple[Array, Array]:
        """Weighted as by the law itself about the median, so that wild outcomes do not spoil the start."""
        y = columns["y"]
        return y, (START_DF + 1) / (START_DF * _robust_sd(y) ** 2 + (y - np.median(y)) ** 2)

    def start(self, columns: State, residuals: Array) -> dict[str, Numeric]:
        return {"sigma": _robust_sd(residuals), "df": START_DF}


def _robust_sd(values: Array) -> float:
    """From the median absolute deviation, unless most values are the same."""
    return float(np.median(np.abs(values - np.median(values))) / ndtri(0.75) or values.std() or 1.0)


@dataclass(frozen=True)
class Student(Family):
    """eta plus `sigma` times Student's t with `df` degrees of freedom."""

    name, title = "student", "Linear regression with Student's t errors"

    def likelihood(self, response: Response) -> Likelihood:
        return StudentLikelihood()

    def scale(self, response: Response) -> Scale:
        """Its centre is the median, which wild outcomes cannot move."""
        centre = np.median((response.y - response.offsets)[response.seen])
        return Scale(float(centre), super().scale(response).unit)
