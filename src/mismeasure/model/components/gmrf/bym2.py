"""A spatial effect with an independent part."""

import math
from dataclasses import dataclass, field

import numpy as np
from scipy import sparse

from mismeasure.arrays import Array
from mismeasure.model.components.gmrf.besag import Besag
from mismeasure.model.components.gmrf.structure import LEAST_SHARE, Structure
from mismeasure.model.parameters import Parameter
from mismeasure.model.priors import BetaPrior, Prior

DEFAULT_PHI = BetaPrior(1.0, 1.0)


@dataclass(frozen=True, eq=False)
class BYM2(Besag):
    """u = sd (sqrt(phi) s + sqrt(1 - phi) v), with s a scaled Besag effect and v standard normal."""

    phi: Prior | float = field(default=DEFAULT_PHI, kw_only=True)

    def hyperparameters(self) -> tuple[Parameter, ...]:
        return (Parameter("phi", self.phi, "probability"),)

    def structure(self, levels: Array) -> Structure:
        """The field is (u, s), whose precision is sparse: u given s is N(sqrt(phi) s, 1 - phi)."""
        spatial, size = super().structure(levels), len(levels)
        assert spatial.log_determinant is not None
        constant, first = spatial.log_determinant(), np.repeat([1.0, 0.0], size)
        matrices = [
            sparse.diags_array(first),
            sparse.diags_array([np.ones(size)] * 2, offsets=[-size, size]),
            sparse.diags_array(1 - first),
            sparse.block_diag([sparse.csr_array((size, size)), spatial.matrices[0]]),
        ]

        def weights(phi: float) -> tuple[float, ...]:
            rest = max(1 - phi, LEAST_SHARE)
            return 1 / rest, -math.sqrt(phi) / rest, phi / rest, 1.0

        def log_determinant(phi: float) -> float:
            return constant - size * math.log(max(1 - phi, LEAST_SHARE))

        sums = sparse.hstack([sparse.csr_array(spatial.constraints.shape), spatial.constraints])
        pins = tuple(size + pin for pin in spatial.pins)
        return Structure(matrices, weights, log_determinant, np.arange(size), sums, pins)
