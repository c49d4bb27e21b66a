"""A few EM steps of one marker's mixed model, for the optimiser's start and for the scales of the default priors."""

from typing import NamedTuple

import numpy as np

from mismeasure.arrays import Array
from mismeasure.study.trajectory.path import Path

STEPS = 12


class RoughFit(NamedTuple):
    """`effects` are the people's mean coefficients as (term, person), and `doubt` their average covariance."""

    coefficients: Array
    error_sd: float
    effects: Array
    doubt: Array


def rough_fit(path: Path) -> RoughFit:
    """A reading beyond a limit is taken at the limit. The fixed coefficients are by generalised least squares."""
    visits, people = path.visits, len(path.counts)
    x, z = path.columns(visits.person, visits.time)
    lengths = np.maximum(np.linalg.norm(x, axis=1), 1e-300)
    data, size = np.vstack([x / lengths[:, None], visits.value]), len(z)
    products = np.array([[np.bincount(visits.person, one * other, people) for other in (*z, *data)] for one in z])
    products, gram = np.moveaxis(products, -1, 0), data @ data.T
    own, across = products[..., :size], products[..., size:]
    covariance, noise = np.diag([(0.5 * term.scale) ** 2 for term in path.random]), (0.5 * path.unit) ** 2
    for _ in range(STEPS):
        gain = np.linalg.inv(own + noise * np.linalg.inv(covariance))
        solved = gain @ across
        reduced = gram - across.reshape(-1, len(data)).T @ solved.reshape(-1, len(data))
        coefficients = np.linalg.lstsq(reduced[:-1, :-1], reduced[:-1, -1])[0]
        effects, doubt = (solved @ np.append(-coefficients, 1.0)).T, noise * gain.mean(0)
        residuals = visits.value - coefficients @ data[:-1] - (z * effects[:, visits.person]).sum(0)
        covariance = effects @ effects.T / people + doubt
        noise = max((residuals @ residuals + noise * (gain * own).sum()) / len(residuals), (1e-4 * path.unit) ** 2)
    return RoughFit(coefficients / lengths, float(np.sqrt(noise)), effects, doubt)
