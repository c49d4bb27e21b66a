"""Likelihoods of a latent value with classes, which take one equation for each class."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from mismeasure.arrays import Array, Numeric
from mismeasure.model.likelihoods.base import Likelihood, State

PRIOR_ROWS = 0.5  # added to each class's count, so that a rare one starts at finite log odds


@dataclass(frozen=True, eq=False)
class InClassLikelihood(Likelihood):
    """eta is the log probability of whatever was observed, if the response is the class `level`."""

    level: int

    def log_density(self, eta: Array, state: State) -> Array:
        return (state["y"] == self.level) * eta

    def derivatives(self, eta: Array, state: State) -> tuple[Array, Array]:
        return (state["y"] == self.level) + np.zeros_like(eta), np.zeros_like(eta)


@dataclass(frozen=True, eq=False)
class MultinomialLikelihood(Likelihood):
    """P(y = k) = exp(eta_k) / (1 + sum_j exp(eta_j)), where eta_0 is zero.

    Each later class has an equation whose predictor is its own eta. The equations with one response are completed
    together, by `complete`. None may be linear in a continuous latent, as no one of them can be integrated alone.
    """

    level: int
    largest_step = 1.5
    log_scale = True

    @staticmethod
    def complete(predictors: Sequence[Numeric]) -> list[State]:
        """What each equation's state must gain. The first alone carries the logarithm of the denominator."""
        top = reduce(np.maximum, map(np.asarray, predictors), np.zeros(()))
        odds = [np.exp(eta - top) for eta in predictors]
        denominator = sum(odds, np.exp(-top))
        logs = [top + np.log(denominator), *[0.0] * (len(odds) - 1)]
        return [{"odds": own, "denominator": denominator, "log_denominator": log} for own, log in zip(odds, logs)]

    def log_density(self, eta: Array, state: State) -> Array:
        return (state["y"] == self.level) * eta

    def constant(self, state: State) -> Numeric:
        return -state["log_denominator"]

    def derivatives(self, eta: Array, state: State) -> tuple[Array, Array]:
        probability = state["odds"] / state["denominator"]
        return (state["y"] == self.level) - probability, probability * (probability - 1)

    def working_response(self, columns: State) -> tuple[Array, Array]:
        """One step of the logistic regression of this class against the first, in the rows that have either."""
        is_own, is_first = columns["y"] == self.level, columns["y"] == 0
        odds = (is_own.sum() + PRIOR_ROWS) / (is_first.sum() + PRIOR_ROWS)
        share = odds / (1 + odds)
        variance = share * (1 - share)
        return np.log(odds) + (is_own - share) / variance, (is_own | is_first) * variance
