"""Logistic regression."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from mismeasure.arrays import Array
from mismeasure.exceptions import DataError
from mismeasure.model.likelihoods import BinomialLikelihood, Likelihood
from mismeasure.study.families.base import Family
from mismeasure.study.families.response import Response
from mismeasure.study.predictor.default_priors import Scale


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
        events, total = self.events(response), float(response.trials[response.seen].sum())
        if events in (0, total):
            fault = f"has {'only' if events else 'no'} events"
            raise DataError(f"The outcome {response.label} {fault}, so nothing can be estimated.")
        return Scale(float(np.log((events + 0.5) / (total - events + 0.5)) - response.offsets[response.seen].mean()))

    def has_known_noise(self, response: Response, stated: Collection[str]) -> bool:
        return bool((response.trials[response.seen] > 1).any()) and super().has_known_noise(response, stated)

    def linear_response(self, response: Response) -> Array:
        return response.y / np.maximum(response.trials, 1)

    def events(self, response: Response) -> float:
        return float(response.y[response.seen].sum())


@dataclass(frozen=True)
class Binomial(ProportionFamily):
    """Successes out of `trials`, with log odds eta."""

    name, title, ratio = "binomial", "Logistic regression", "odds ratio"

    def likelihood(self, response: Response) -> Likelihood:
        return BinomialLikelihood(response.trials)
