"""One likelihood of a latent Gaussian model, bound to its data."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mismeasure.arrays import Array, Numeric
from mismeasure.exceptions import DataError
from mismeasure.model.components.base import as_numbers
from mismeasure.model.copy import Copy, CopyTargetLikelihood
from mismeasure.model.likelihoods import Likelihood
from mismeasure.model.likelihoods.base import per_row, refuse_rows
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
    def bind(cls, name: str, target: CopyTargetLikelihood, y: Any, offset: Numeric | None) -> "Outcome":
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
        observed = {key: column[seen] for key, column in columns.items()}
        if lack := self.likelihood.lacks(observed):
            raise DataError(f"The response {self.name!r} has {lack}.")
        return observed, self.offset[seen]

    @cached_property
    def centring(self) -> dict[str, float]:
        """The crude predictor takes each of these hyperparameters to be one."""
        return self.likelihood.centring(self._observed[0])

    @cached_property
    def centre_and_scale(self) -> tuple[float, float]:
        """Rough values for the predictor less its offset. An unknown link may be the identity or a logarithm."""
        (columns, offset), likelihood = self._observed, self.likelihood
        if type(likelihood).working_response is Likelihood.working_response:
            return 0.0, max(1.0, float(np.sqrt(np.mean(columns["y"] ** 2))))
        working, precision = likelihood.working_response(columns)
        centre = float(np.average(working - offset, weights=precision)) + sum(self.centring.values())
        if likelihood.log_scale:
            return centre, 1.0
        return centre, float(np.std(working - offset)) or abs(centre) or 1.0

    def hyperparameters(self) -> tuple[Parameter, ...]:
        return self.likelihood.hyperparameters_for(self.centre_and_scale[1])
