"""The first-order autoregression."""

import math
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any

from mismeasure.arrays import Array
from mismeasure.exceptions import ModelError
from mismeasure.model.components.gmrf.autoregression import DEFAULT_RHO, autoregression
from mismeasure.model.components.gmrf.positions import positions_of
from mismeasure.model.components.gmrf.structure import Structure
from mismeasure.model.components.gmrf.structured import StructuredComponent
from mismeasure.model.parameters import Parameter
from mismeasure.model.priors import Prior


@dataclass(frozen=True, eq=False)
class AR1(StructuredComponent):
    """A stationary series with marginal sd `sd`, and correlation rho^k between values k steps apart.

    `step` is by default the smallest gap between levels. Steps that no level falls on are in the series too.
    """

    index: Any = None
    _: KW_ONLY
    rho: Prior | float = DEFAULT_RHO
    step: float | None = None

    def __post_init__(self) -> None:
        if self.step is not None and not (isinstance(self.step, Real) and 0 < self.step < math.inf):
            raise ModelError(f"AR1: `step` must be a positive number, not {self.step!r}.")

    def hyperparameters(self) -> tuple[Parameter, ...]:
        return (Parameter("rho", self.rho, "correlation"),)

    def structure(self, levels: Array) -> Structure:
        return autoregression(positions_of(levels, self.levels is not None), self.step)
