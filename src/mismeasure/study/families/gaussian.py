"""Linear regression."""

from collections.abc import Collection
from dataclasses import dataclass

from mismeasure.model.likelihoods import GaussianLikelihood, Likelihood
from mismeasure.study.families.base import Family, OutcomeModel
from mismeasure.study.families.response import Response
from mismeasure.study.predictor.builder import Builder
from mismeasure.study.predictor.default_priors import Scale


@dataclass(frozen=True)
class Gaussian(Family):
    """Mean eta and sd `sigma`."""

    name, title = "gaussian", "Linear regression"
    may_be_mismeasured = True

    def likelihood(self, response: Response) -> Likelihood:
        return GaussianLikelihood()

    def model(self, builder: Builder, response: Response, scale: Scale) -> OutcomeModel:
        sigma = builder.spread("sigma", scale.unit, if_zero="The outcome needs some scatter about its regression.")
        return OutcomeModel(self.likelihood(response), response.latent or response.y, {"sigma": sigma})

    def has_known_noise(self, response: Response, stated: Collection[str]) -> bool:
        return "sigma" in stated
