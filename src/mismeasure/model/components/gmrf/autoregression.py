"""The precision of a stationary first-order autoregression, for the AR1 component and for groups."""

import math

import numpy as np
from scipy import sparse

from mismeasure.arrays import Array
from mismeasure.exceptions import ModelError
from mismeasure.model.components.gmrf.positions import are_whole
from mismeasure.model.components.gmrf.structure import LEAST_SHARE, Structure
from mismeasure.model.priors import BetaPrior

MOST_STEPS = 1_000_000
DEFAULT_RHO = BetaPrior(1.0, 1.0)


def autoregression(positions: Array, step: float | None = None) -> Structure:
    """R = (I + rho^2 E - rho A) / (1 - rho^2), where E marks the inner nodes and A the neighbours."""
    nodes = _nodes(positions, step)
    size = int(nodes.max()) + 1
    inner = sparse.diags_array(np.pad(np.ones(size - 2), 1))
    beside = sparse.eye_array(size, k=1) + sparse.eye_array(size, k=-1)

    def weights(rho: float) -> tuple[float, float, float]:
        rho = _inside(rho)
        return 1 / (1 - rho**2), rho**2 / (1 - rho**2), -rho / (1 - rho**2)

    def log_determinant(rho: float) -> float:
        return (1 - size) * math.log1p(-(_inside(rho) ** 2))

    return Structure([sparse.eye_array(size), inner, beside], weights, log_determinant, nodes)


def _nodes(positions: Array, step: float | None) -> Array:
    if len(positions) < 2:
        raise ModelError("it needs at least 2 levels.")
    order = np.argsort(positions)
    gaps = np.diff(positions[order])
    step = step or gaps.min()
    if not are_whole(gaps / step) or gaps.min() < step / 2:
        raise ModelError(f"its levels are not whole steps of {step:g} apart. Give `step`, round them, or use RW1.")
    if gaps.sum() > MOST_STEPS * step:
        raise ModelError(f"its levels span more than {MOST_STEPS:,} steps of {step:g}. Round them, or use RW1.")
    return np.append(0, np.rint(gaps / step).cumsum()).astype(int)[np.argsort(order)]


def _inside(rho: float) -> float:
    return math.copysign(min(abs(rho), 1 - LEAST_SHARE), rho)
