"""The binomial likelihood."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, gammaln

from mismeasure.arrays import Array, Numeric
from mismeasure.model.likelihoods.base import Likelihood, State, per_row, refuse_rows

SATURATED = 36.0  # beyond this, log(1 + exp(eta)) is eta to machine precision
LARGEST_EXPONENT = 700.0  # that does not overflow


@dataclass(frozen=True, eq=False)
class BinomialLikelihood(Likelihood):
    """y successes in `trials`, each with probability 1 / (1 + exp(-eta))."""

    trials: Numeric = 1.0
    largest_step = 1.5
    log_scale = True

    def columns(self, y: Array) -> dict[str, Array]:
        trials, seen = per_row(self.trials, len(y), "trials"), ~np.isnan(y)
        refuse_rows(seen & ~((trials >= 0) & (trials == np.floor(trials))), "Trials must be whole and not negative")
        refuse_rows(seen & ((y < 0) | (y != np.floor(y))), "A binomial outcome must be a whole number, not negative")
        refuse_rows(y > trials, "A binomial outcome exceeds its trials (one a row, unless `trials` gives them)")
        if (trials == 1).all():
            return {"y": y, "trials": trials, "ways": np.zeros(len(y))}
        return {"y": y, "trials": trials, "ways": gammaln(trials + 1) - gammaln(y + 1) - gammaln(trials - y + 1)}

    def log_density(self, eta: Array, state: State) -> Array:
        softplus = np.clip(eta, -np.inf, SATURATED)
        np.exp(softplus, out=softplus)
        softplus += 1.0  # without AVX-512, log1p and tanh take two or three times as long as log and exp
        np.log(softplus, out=softplus)
        np.maximum(softplus, eta, out=softplus)
        softplus *= state["trials"]
        return state["y"] * eta - softplus

    def constant(self, state: State) -> Numeric:
        return state["ways"]

    def derivatives(self, eta: Array, state: State) -> tuple[Array, Array]:
        probability = 1 / (1 + np.exp(np.minimum(-eta, LARGEST_EXPONENT)))
        mean = state["trials"] * probability
        return state["y"] - mean, mean * (probability - 1)

    def inverse_link(self, eta: Array) -> Array:
        return expit(eta)

    def simulate(self, eta: Array, state: State, rng: np.random.Generator) -> Array:
        return rng.binomial(state["trials"].astype(int), expit(eta)).astype(float)

    def working_response(self, columns: State) -> tuple[Array, Array]:
        y, trials = columns["y"], columns["trials"]
        overall = (y.sum() + 0.5) / (trials.sum() + 1)
        probability = (y + 8 * overall) / (trials + 8)
        variance = probability * (1 - probability)
        shift = (y / np.maximum(trials, 1) - probability) / variance
        return np.log(probability / (1 - probability)) + shift, trials * variance
