"""The intercept."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from mismeasure.arrays import Array
from mismeasure.model.default_priors import level_prior
from mismeasure.model.parameters import Parameter
from mismeasure.model.priors import Prior
from mismeasure.options import CheckedConstructor


@dataclass(frozen=True, eq=False)
class Intercept(CheckedConstructor):
    """A constant in the predictor. The default prior is on the predictor at the covariates' means."""

    prior: Prior | float | None = None
    name: str = field(default="Intercept", kw_only=True)

    @property
    def names(self) -> tuple[str, ...]:
        return (self.name,)

    def design(self, rows: int) -> Array:
        return np.ones((rows, 1))

    def stated_prior(self, name: str) -> Prior | float | None:
        return self.prior

    def parameter(self, centre: float, scale: float, means: Mapping[str, float]) -> Parameter:
        """`centre` and `scale` describe the predictor, and `means` holds each other coefficient's column mean."""
        if self.prior is None:
            return Parameter(self.name, level_prior(centre, scale), "coefficient", dict(means))
        return Parameter(self.name, self.prior, "coefficient")
