"""Independent effects."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from mismeasure.arrays import Array
from mismeasure.model.components.base import Block
from mismeasure.model.components.gmrf.structure import Structure
from mismeasure.model.components.gmrf.structured import StructuredComponent
from mismeasure.model.default_priors import spread_parameter
from mismeasure.model.description import Equation, Latent, Table
from mismeasure.model.likelihoods import GaussianLikelihood


@dataclass(frozen=True, eq=False)
class IID(StructuredComponent):
    """u_k ~ N(0, sd^2), independently for each level."""

    index: Any = None

    def structure(self, levels: Array) -> Structure:
        return Structure([sparse.eye_array(len(levels))], log_determinant=lambda: 0.0)

    def describe(self, name: str, levels: Array, scale: float) -> Block:
        """Plain effects are latents of a table, which the engine can integrate out cluster by cluster."""
        if self.copy_keys:
            return super().describe(name, levels, scale)
        sd, size = spread_parameter(f"sd({name})", self.sd, scale), len(levels)
        law = Equation(f"{name}~law", GaussianLikelihood(), name, hyperparameters={"sigma": sd.name})
        table = Table(f"{name}~levels", size, (law,), (Latent(name, np.zeros(size), scale),))
        return Block(name, np.arange(size), (sd,), (table,), amplitude=sd.name, scale=scale)
