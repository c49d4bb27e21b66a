"""Independent effects."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mismeasure.arrays import Array
from mismeasure.model.components.base import Block, Component
from mismeasure.model.default_priors import spread_parameter
from mismeasure.model.description import Equation, Latent, Table
from mismeasure.model.likelihoods import GaussianLikelihood
from mismeasure.model.priors import Prior


@dataclass(frozen=True, eq=False)
class IID(Component):
    """u_k ~ N(0, sd^2), independently for each level."""

    index: Any = None
    sd: Prior | float | None = field(default=None, kw_only=True)

    def describe(self, name: str, levels: Array, scale: float) -> Block:
        sd, size = spread_parameter(f"sd({name})", self.sd, scale), len(levels)
        law = Equation(f"{name}~law", GaussianLikelihood(), name, hyperparameters={"sigma": sd.name})
        table = Table(f"{name}~levels", size, (law,), (Latent(name, np.zeros(size), scale),))
        return Block(name, np.arange(size), (sd,), (table,), amplitude=sd.name, scale=scale)
