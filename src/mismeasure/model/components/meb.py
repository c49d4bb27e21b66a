"""Berkson measurement error."""

from dataclasses import dataclass

import numpy as np

from mismeasure.arrays import Array
from mismeasure.model.components.base import Block
from mismeasure.model.components.proxy import ProxyComponent, precision_to_sd
from mismeasure.model.description import Equation, Latent, Table
from mismeasure.model.likelihoods import GaussianLikelihood
from mismeasure.model.likelihoods.base import refuse_rows
from mismeasure.model.parameters import Parameter
from mismeasure.model.priors import Prior


@dataclass(frozen=True, eq=False)
class MEB(ProxyComponent):
    """x_i ~ N(w_i, 1 / (tau_u weights_i)). The error's sd is reported as "x~berkson_sd"."""

    def __post_init__(self) -> None:
        super().__post_init__()
        refuse_rows(np.isnan(self.readings), "A Berkson error needs every assigned value, but `w` is empty")

    def describe(self, name: str, levels: Array, scale: float) -> Block:
        w, error = self.readings, Parameter(f"{name}~berkson_sd", precision_to_sd(self.tau_u, "tau_u"), "sd")
        typical = error.prior_quantile(0.5) if isinstance(error.prior, Prior) else error.prior
        spread = float(w.std() or typical)
        likelihood = GaussianLikelihood(weights=self.unit_weights)
        law = Equation(f"{name}~law", likelihood, name, offset=w, hyperparameters={"sigma": error.name})
        table = Table(f"{name}~units", len(w), (law,), (Latent(name, w, spread),))
        return Block(name, self.nodes(name, levels), (error,), (table,), centre=float(w.mean()), scale=spread)
