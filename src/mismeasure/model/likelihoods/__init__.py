"""Likelihoods, one to a file."""

from mismeasure.model.likelihoods.base import Likelihood
from mismeasure.model.likelihoods.binomial import BinomialLikelihood
from mismeasure.model.likelihoods.breslow import BreslowLikelihood
from mismeasure.model.likelihoods.cox import CoxLikelihood
from mismeasure.model.likelihoods.gaussian import GaussianLikelihood, ReplicatesLikelihood
from mismeasure.model.likelihoods.poisson import PoissonLikelihood
from mismeasure.model.likelihoods.weibull import WeibullLikelihood

__all__ = [
    "BinomialLikelihood",
    "BreslowLikelihood",
    "CoxLikelihood",
    "GaussianLikelihood",
    "Likelihood",
    "PoissonLikelihood",
    "ReplicatesLikelihood",
    "WeibullLikelihood",
]
