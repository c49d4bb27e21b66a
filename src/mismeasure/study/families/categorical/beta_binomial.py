"""Beta-binomial regression, for proportions that vary more than binomial ones."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from mismeasure.arrays import Array, Numeric
from mismeasure.exceptions import DataError, ModelError
from mismeasure.model.likelihoods import BinomialLikelihood, Likelihood
from mismeasure.model.likelihoods.base import State, over_rows
from mismeasure.model.likelihoods.rising import log_rising, log_rising_curvature, log_rising_slope
from mismeasure.model.parameters import Parameter
from mismeasure.model.priors import BetaPrior, Prior
from mismeasure.study.families.base import OutcomeModel
from mismeasure.study.families.categorical.binomial import ProportionFamily
from mismeasure.study.families.response import Response
from mismeasure.study.predictor.builder import Builder
from mismeasure.study.predictor.default_priors import Scale

DEFAULT_OVERDISPERSION = BetaPrior(1.0, 3.0)  # densest at none, with a median of 0.2
START_RANGE = (0.005, 0.7)
FARTHEST = 200.0  # of eta from zero: the square of a smaller shape than this gives would underflow


@dataclass(frozen=True, eq=False)
class BetaBinomialLikelihood(BinomialLikelihood):
    """Each row's probability is Beta(a, b), with mean p = expit(eta) and a + b = 1 / overdispersion - 1.

    `overdispersion` is the correlation of two trials in a row, so the variance is n p (1 - p) (1 + (n - 1) times it).
    With R the log of the rising factorial, the log density is R(a, y) + R(b, n - y) - R(a + b, n) + log C(n, y).
    """

    overdispersion: Prior | float = DEFAULT_OVERDISPERSION

    def __post_init__(self) -> None:
        _require_inside(self.overdispersion)

    def hyperparameters(self) -> tuple[Parameter, ...]:
        return (Parameter("overdispersion", self.overdispersion, "probability"),)

    def prepare(self, state: State) -> State:
        return {**state, "total": 1 / state["overdispersion"] - 1, "failures": state["trials"] - state["y"]}

    def _shapes(self, eta: Array, state: State) -> tuple[Array, Array]:
        odds = np.exp(np.clip(eta, -FARTHEST, FARTHEST))
        b = state["total"] / (1 + odds)
        return b * odds, b

    def log_density(self, eta: Array, state: State) -> Array:
        a, b = self._shapes(eta, state)
        return log_rising(a, state["y"]) + log_rising(b, state["failures"])

    def constant(self, state: State) -> Numeric:
        return state["ways"] - log_rising(state["total"], state["trials"])

    def derivatives(self, eta: Array, state: State) -> tuple[Array, Array]:
        (a, b), y, failures, total = self._shapes(eta, state), state["y"], state["failures"], state["total"]
        rate = a * b / total  # da / d eta
        slope = rate * (log_rising_slope(a, y) - log_rising_slope(b, failures))
        bend = log_rising_curvature(a, y) + log_rising_curvature(b, failures)
        return slope, slope * (b - a) / total + rate * rate * bend

    def statistics(self, eta: Array, state: State, names: tuple[str, ...]) -> dict[str, Array]:
        """The derivative of `log_density` in log(a + b)."""
        if not names:
            return {}
        a, b = self._shapes(eta, state)
        return {"overdispersion": a * log_rising_slope(a, state["y"]) + b * log_rising_slope(b, state["failures"])}

    def gradient(self, slope: Array, statistics: State, state: State) -> dict[str, Array]:
        score = log_rising_slope(state["total"], state["trials"]) - statistics["overdispersion"] / state["total"]
        return {"overdispersion": over_rows(score, state) / state["overdispersion"] ** 2}

    def simulate(self, eta: Array, state: State, rng: np.random.Generator) -> Array:
        total = 1 / state["overdispersion"] - 1
        a, b = (np.maximum(total * expit(sign * eta), np.finfo(float).tiny) for sign in (1, -1))
        return rng.binomial(state["trials"].astype(int), rng.beta(a, b)).astype(float)

    def working_response(self, columns: State) -> tuple[Array, Array]:
        working, precision = super().working_response(columns)
        return working, precision / (1 + np.maximum(columns["trials"] - 1, 0) * _crude_overdispersion(columns))

    def start(self, columns: State, residuals: Array) -> dict[str, Numeric]:
        return {"overdispersion": _crude_overdispersion(columns)}


def _crude_overdispersion(columns: State) -> float:
    """By moments, were every row's mean the same."""
    y, trials = columns["y"], columns["trials"]
    overall = (y.sum() + 0.5) / (trials.sum() + 1)
    excess = np.sum((y - trials * overall) ** 2) / (overall * (1 - overall)) - trials.sum()
    return float(np.clip(excess / max(np.sum(trials * (trials - 1)), 1), *START_RANGE))


def _require_inside(overdispersion: Prior | float) -> None:
    if overdispersion in (0, 1):
        raise ModelError("'overdispersion' must be above zero and below one. Without any, the outcome is binomial.")


@dataclass(frozen=True)
class BetaBinomial(ProportionFamily):
    """Successes out of `trials`, whose mean has log odds eta. Two trials of a row correlate by `overdispersion`."""

    name, title, ratio = "beta_binomial", "Beta-binomial regression", "odds ratio"

    def likelihood(self, response: Response) -> Likelihood:
        return BetaBinomialLikelihood(response.trials)

    def model(self, builder: Builder, response: Response, scale: Scale) -> OutcomeModel:
        _require_inside(builder.setting("overdispersion"))
        if not builder.is_replay and not (response.trials[response.seen] > 1).any():
            raise DataError(
                "No row has more than one trial, so 'overdispersion' cannot be estimated. Give `trials`, or use "
                "family='binomial'."
            )
        return super().model(builder, response, scale)
