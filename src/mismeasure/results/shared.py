"""Draws of the values that a fit's rows share, one for each of many evenly spread points of the parameters."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from mismeasure.arrays import Array
from mismeasure.inference import LogPosterior, latent_moments, repeated_draws
from mismeasure.results.interpolation import TYPICAL, interpolate
from mismeasure.results.posterior import Posterior
from mismeasure.results.sampling import Noise, marginal_latents

ERROR = 0.03  # allowed in an entry's mean or sd at one point, as a share of its posterior sd


def fitted_latents(posterior: Posterior, points: Array, names: Sequence[str]) -> dict[str, Array]:
    """u = m(point) + s(point) z, as (point, entry). Only each entry's own law, joint with the parameters, is right.

    The mean m and sd s given the parameters are interpolated. The z are standardised draws at the first few points.
    Rows that read several values are drawn at every point, because their correlation changes with the parameters.
    """
    target, typical = posterior.target, points[:TYPICAL]
    repeats = -(-len(points) // len(typical))

    def uniform_of(table: str) -> Array:
        return Noise(posterior, repeats * len(typical), f"fit {table}").column(0)

    drawn = repeated_draws(target, typical, repeats, names[0], uniform_of) if len(names) == 1 else None
    if drawn is None:
        return marginal_latents(posterior, target, points, names, "fit")
    mean, sd = np.hsplit(interpolate(partial(_mean_and_sd, target, names[0]), points, target.coordinates, _is_close), 2)
    standard = ((drawn - mean[: len(typical)]) / np.maximum(sd[: len(typical)], 1e-30)).reshape(-1, mean.shape[1])
    standard -= standard.mean(0)
    standard /= np.maximum(standard.std(0), 1e-30)
    return {names[0]: mean + sd * standard[: len(points)]}


def _mean_and_sd(target: LogPosterior, name: str, points: Array) -> Array:
    """At each point, every entry's mean and then every entry's sd."""
    each = (latent_moments(target, name, point[None], np.ones(1)) for point in points)
    return np.array([np.append(centre + m[0], np.sqrt(np.maximum(m[1] - m[0] ** 2, 0))) for centre, m in each])


def _is_close(values: Array, errors: Array) -> bool:
    mean, sd = np.hsplit(values, 2)
    variance = mean.var(0) + (sd**2).mean(0) + (1e-4 * np.abs(mean).max(0)) ** 2  # a known entry has only rounding
    return bool(((errors**2).mean(0) <= ERROR**2 * np.tile(variance, 2)).all())
