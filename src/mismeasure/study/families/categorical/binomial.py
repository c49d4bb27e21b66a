"""Regression for binary outcomes and proportions."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mismeasure.arrays import Array
from mismeasure.exceptions import DataError, ModelError, suggest
from mismeasure.model.likelihoods import BinomialLikelihood, Likelihood
from mismeasure.study.families.base import Family, OutcomeModel
from mismeasure.study.families.categorical.links import CloglogLikelihood, LinkedLikelihood, ProbitLikelihood
from mismeasure.study.families.response import Response
from mismeasure.study.predictor.builder import Builder
from mismeasure.study.predictor.default_priors import Scale


class BinomialLink(NamedTuple):
    likelihood: type[BinomialLikelihood]
    title: str
    ratio: str | None


LINKS = {
    "logit": BinomialLink(BinomialLikelihood, "Logistic regression", "odds ratio"),
    "probit": BinomialLink(ProbitLikelihood, "Probit regression", None),
    "cloglog": BinomialLink(CloglogLikelihood, "Complementary log-log regression", "hazard ratio"),
}


@dataclass(frozen=True)
class ProportionFamily(Family):
    """Successes out of `trials`."""

    is_discrete, options = True, ("trials",)

    def check(self, response: Response) -> None:
        super().check(response)
        trials = response.trials
        whole = (trials >= 0) & (trials == np.floor(trials))
        response.frame.refuse(
            response.seen & ~whole, "`trials` is negative or not a whole number", "Correct those cells."
        )
        response.refuse(response.y > trials, "exceeds its trials", "Code it as 0/1, or give `trials`.")

    def scale(self, response: Response) -> Scale:
        """With half an event added, so that it is finite."""
        events, total = (float(column[response.seen].sum()) for column in (response.y, response.trials))
        if events in (0, total):
            fault = f"has {'only' if events else 'no'} events"
            raise DataError(f"The outcome {response.label} {fault}, so nothing can be estimated.")
        level, likelihood = np.log((events + 0.5) / (total - events + 0.5)), self.likelihood(response)
        if isinstance(likelihood, LinkedLikelihood):
            level = likelihood.link((events + 0.5) / (total + 1))
        return Scale(float(level - response.offsets[response.seen].mean()))

    def has_known_noise(self, response: Response, stated: Collection[str]) -> bool:
        return bool((response.trials[response.seen] > 1).any()) and super().has_known_noise(response, stated)

    def linear_response(self, response: Response) -> Array:
        return response.y / np.maximum(response.trials, 1)

    def events(self, response: Response) -> float | None:
        return float(response.y[response.seen].sum())


@dataclass(frozen=True)
class Binomial(ProportionFamily):
    """Successes out of `trials`, with eta the `link` of their probability: "logit", "probit" or "cloglog"."""

    link: str = "logit"

    name, may_be_misclassified = "binomial", True

    def __post_init__(self) -> None:
        if not isinstance(self.link, str) or self.link not in LINKS:
            raise ModelError(f"Unknown link {self.link!r}. {suggest(self.link, LINKS)}")

    @property
    def title(self) -> str:  # type: ignore[override]
        return LINKS[self.link].title

    @property
    def ratio(self) -> str | None:  # type: ignore[override]
        return LINKS[self.link].ratio

    @property
    def meaning(self) -> str:
        return super().meaning if self.ratio else f"differences in the {self.link}"

    def likelihood(self, response: Response) -> Likelihood:
        return LINKS[self.link].likelihood(response.trials)

    def check(self, response: Response) -> None:
        """In place of a misclassified outcome stand rough probabilities. Its error model checks the readings."""
        if response.latent is None:
            return super().check(response)
        remedy = "Give each trial a row of its own, and leave out `trials`."
        response.refuse(response.seen & (response.trials != 1), "is misclassified, but is not one trial", remedy)
        self.check_offset(response)

    def model(self, builder: Builder, response: Response, scale: Scale) -> OutcomeModel:
        return OutcomeModel(self.likelihood(response), response.latent or response.y, {})

    def events(self, response: Response) -> float | None:
        return None if response.latent else super().events(response)

    def describe(self, response: Response) -> Iterator[str]:
        if response.latent:
            yield f"The coefficients and predictions are for the true {response.label}, and not for its readings."
