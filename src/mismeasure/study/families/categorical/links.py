"""Binomial likelihoods whose link is not the logit."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy.special import erfcx, expit, log_ndtr, ndtr, ndtri

from mismeasure.arrays import Array, Numeric
from mismeasure.model.likelihoods import BinomialLikelihood
from mismeasure.model.likelihoods.base import State

FARTHEST = 300.0  # of a log hazard from zero, so that the hazard's square is neither zero nor infinite


@dataclass(frozen=True, eq=False)
class LinkedLikelihood(BinomialLikelihood):
    """y successes in `trials`, each with probability F(eta): y log F + (trials - y) log(1 - F)."""

    @abstractmethod
    def link(self, probability: Numeric) -> Array:
        """The inverse of F."""

    def simulate(self, eta: Array, state: State, rng: np.random.Generator) -> Array:
        return rng.binomial(state["trials"].astype(int), self.inverse_link(eta)).astype(float)

    def working_response(self, columns: State) -> tuple[Array, Array]:
        """The logit's, carried over by the tangent at the overall proportion."""
        working, precision = super().working_response(columns)
        centre = np.average(working, weights=precision)
        below, level, above = self.link(expit(centre + np.array([-0.5, 0.0, 0.5])))
        return level + (above - below) * (working - centre), precision / (above - below) ** 2


@dataclass(frozen=True, eq=False)
class ProbitLikelihood(LinkedLikelihood):
    """y successes in `trials`, each with probability Phi(eta)."""

    def link(self, probability: Numeric) -> Array:
        return ndtri(probability)

    def inverse_link(self, eta: Array) -> Array:
        return ndtr(eta)

    def log_density(self, eta: Array, state: State) -> Array:
        y, trials = state["y"], state["trials"]
        if np.all(trials == 1):
            return log_ndtr((2 * y - 1) * eta)
        return y * log_ndtr(eta) + (trials - y) * log_ndtr(-eta)

    def derivatives(self, eta: Array, state: State) -> tuple[Array, Array]:
        """log Phi has the slope m = phi / Phi, and the curvature -m (m + eta)."""
        up, down = (np.sqrt(2 / np.pi) / erfcx(sign * eta / np.sqrt(2)) for sign in (-1, 1))
        gain, loss = state["y"] * up, (state["trials"] - state["y"]) * down
        return gain - loss, -gain * (up + eta) - loss * (down - eta)

    simulate = LinkedLikelihood.simulate  # a class with a density of its own does not inherit this


@dataclass(frozen=True, eq=False)
class CloglogLikelihood(LinkedLikelihood):
    """y successes in `trials`, each with probability 1 - exp(-h), for the cumulative hazard h = exp(eta)."""

    def link(self, probability: Numeric) -> Array:
        return np.log(-np.log1p(-probability))

    def inverse_link(self, eta: Array) -> Array:
        return -np.expm1(-_hazard(eta))

    def log_density(self, eta: Array, state: State) -> Array:
        hazard = _hazard(eta)
        return state["y"] * np.log(-np.expm1(-hazard)) - (state["trials"] - state["y"]) * hazard

    def derivatives(self, eta: Array, state: State) -> tuple[Array, Array]:
        """log F has the slope g = h exp(-h) / F, and the curvature g (1 - h - g)."""
        hazard = _hazard(eta)
        slope, loss = hazard * np.exp(-hazard) / -np.expm1(-hazard), (state["trials"] - state["y"]) * hazard
        return state["y"] * slope - loss, state["y"] * slope * (1 - hazard - slope) - loss

    simulate = LinkedLikelihood.simulate  # a class with a density of its own does not inherit this


def _hazard(eta: Array) -> Array:
    return np.exp(np.clip(eta, -FARTHEST, FARTHEST))
