"""Poisson regression."""

from dataclasses import dataclass

from mismeasure.model.likelihoods import Likelihood, PoissonLikelihood
from mismeasure.study.families.base import Family
from mismeasure.study.families.response import Response


@dataclass(frozen=True)
class Poisson(Family):
    """Counts with mean exp(eta)."""

    name, title, ratio = "poisson", "Poisson regression", "rate ratio"
    is_discrete, allows_frailty = True, True

    def likelihood(self, response: Response) -> Likelihood:
        return PoissonLikelihood()
