"""One likelihood of a latent Gaussian model, bound to its data."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mismeasure.arrays import Array, Numeric
from mismeasure.exceptions import DataError, ModelError
from mismeasure.model.components.base import as_numbers
from mismeasure.model.copy import Copy, CopyTargetLikelihood
from mismeasure.model.default_priors import spread_parameter
from mismeasure.model.likelihoods import GaussianLikelihood, Likelihood
from mismeasure.model.likelihoods.base import per_row, refuse_rows
from mismeasure.model.likelihoods.hazards import HazardsLikelihood
from mismeasure.model.likelihoods.weibull import WeibullLikelihood
from mismeasure.model.parameters import Parameter


@dataclass(frozen=True, eq=False)
class Outcome:
    """A response, with NaN in rows that were not observed, and what default priors take from it."""

    name: str
    likelihood: Likelihood
    copies: tuple[Copy, ...]
    response: Array
    offset: Array

    @classmethod
    def bind(cls, name: str, target: CopyTargetLikelihood, y: Any, offset: Numeric) -> "Outcome":
        response = as_numbers(y, f"The response {name!r}")
        if response.ndim != 1:
            raise DataError(f"The response {name!r} must be one column, not an array of shape {response.shape}.")
        refuse_rows(np.isinf(response), f"The response {name!r} is infinite")
        offset = per_row(as_numbers(0.0 if offset is None else offset, "The offset"), len(response), "The offset")
        refuse_rows(~np.isfinite(offset), "The offset is empty or infinite")
        return cls(name, target.likelihood, target.copies, response, offset)

    @property
    def rows(self) -> int:
        return len(self.response)

    @cached_property
    def _observed(self) -> tuple[dict[str, Array], Array]:
        """The likelihood's columns and the offset, in the rows that were observed."""
        columns = self.likelihood.columns(self.response)
        seen = ~np.isnan(columns["y"])
        if not seen.any():
            raise DataError(f"The response {self.name!r} has no observed value.")
        if isinstance(self.likelihood, HazardsLikelihood) and not columns["event"][seen].any():
            raise DataError(f"The response {self.name!r} has no events: every time is censored.")
        return {key: column[seen] for key, column in columns.items()}, self.offset[seen]

    @cached_property
    def shape_weight(self) -> float:
        """The mean log time. A Weibull intercept plus the shape times this is free of the unit of time."""
        return float(self._observed[0]["log_time"].mean()) if isinstance(self.likelihood, WeibullLikelihood) else 0.0

    @cached_property
    def centre_and_scale(self) -> tuple[float, float]:
        """Rough values for the predictor less its offset. An unknown link may be the identity or a logarithm."""
        (columns, offset), likelihood = self._observed, self.likelihood
        if type(likelihood).working_response is Likelihood.working_response:
            return 0.0, max(1.0, float(np.sqrt(np.mean(columns["y"] ** 2))))
        working, precision = likelihood.working_response(columns)
        centre = float(np.average(working - offset, weights=precision)) + self.shape_weight
        if likelihood.log_scale:
            return centre, 1.0
        return centre, float(np.std(working - offset)) or abs(centre) or 1.0

    def hyperparameters(self) -> tuple[Parameter, ...]:
        likelihood = self.likelihood
        if isinstance(likelihood, GaussianLikelihood) and likelihood.sigma is None:
            typical_weight = np.median(self._observed[0]["weight"])
            return (spread_parameter("sigma", None, self.centre_and_scale[1] * float(np.sqrt(typical_weight))),)
        if isinstance(likelihood, GaussianLikelihood) and likelihood.sigma == 0:
            raise ModelError("GaussianLikelihood: `sigma` must be above zero.")
        return likelihood.hyperparameters_for(self.centre_and_scale[1])
