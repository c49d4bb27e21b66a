"""Weibull regression."""

from dataclasses import dataclass, replace

import numpy as np

from mismeasure.exceptions import DataError
from mismeasure.model.likelihoods import Likelihood, WeibullLikelihood
from mismeasure.study.families.base import OutcomeModel
from mismeasure.study.families.response import Response
from mismeasure.study.families.survival import SurvivalFamily
from mismeasure.study.predictor.builder import Builder
from mismeasure.study.predictor.default_priors import Scale


@dataclass(frozen=True)
class Weibull(SurvivalFamily):
    """Hazard shape * t^(shape - 1) * exp(eta)."""

    name, title = "weibull", "Weibull regression"

    def likelihood(self, response: Response) -> Likelihood:
        return WeibullLikelihood(event=response.event, entry=response.entry)

    def scale(self, response: Response) -> Scale:
        """The intercept plus the shape times the mean log time is free of the unit of time."""
        return replace(super().scale(response), centring={"shape": float(np.log(response.y[response.seen]).mean())})

    def model(self, builder: Builder, response: Response, scale: Scale) -> OutcomeModel:
        model, times = super().model(builder, response, scale), response.y[response.seen & (response.event == 1)]
        # The likelihood would grow without bound in the shape.
        if "shape" not in builder.stated and len(times) > 1 and times.min() == response.y[response.seen].max():
            raise DataError(
                f"Every event is at the last time, {times[0]:g}, so 'shape' cannot be estimated. If the data say only "
                "whether the event had happened by then, use family='binomial'."
            )
        return model
