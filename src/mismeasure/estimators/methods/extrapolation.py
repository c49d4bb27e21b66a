"""SIMEX's extrapolants. Each is, or is near its best fit, a linear function of the simulated estimates."""

import numpy as np

from mismeasure.arrays import Array

EXTRAPOLANTS = {"linear": 2, "quadratic": 3, "rational": 3}  # and their numbers of coefficients
MOST_BEND = 0.9  # at one, the rational curve's pole reaches the point that it is extrapolated to


def extrapolation_weights(extrapolant: str, lambdas: Array, estimates: Array, at: Array) -> Array:
    """The matrix that takes the estimates at `lambdas` to the least-squares curve at `at`.

    The rational curve is a + b t / (1 + d t). With its derivative in d as a third column it is linear, and for d = 0
    it is the quadratic.
    """
    bend = _bend(lambdas, estimates) if extrapolant == "rational" else 0.0
    fitted, wanted = (np.vander(t / (1 + bend * t), EXTRAPOLANTS[extrapolant]) for t in (lambdas, at))
    return wanted @ np.linalg.pinv(fitted)


def _bend(lambdas: Array, estimates: Array) -> float:
    """The best d, or zero if the estimates would rather have a pole among or beside the lambdas."""
    bends = np.linspace(-0.5 / lambdas.max(), MOST_BEND, 500)
    curves = lambdas / (1 + bends[:, None] * lambdas)
    curves -= curves.mean(1, keepdims=True)
    best = int(np.argmax((curves @ (estimates - estimates.mean())) ** 2 / (curves**2).sum(1)))
    return float(bends[best]) if 0 < best < len(bends) - 1 else 0.0
