"""Draws of the values that a fit's rows share, one for each of many evenly spread points of the parameters."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from mismeasure.arrays import Array
from mismeasure.inference import LogPosterior, Request, draw_field, latent_moments, source_size
from mismeasure.results.interpolation import TYPICAL, interpolate
from mismeasure.results.posterior import Posterior
from mismeasure.results.sampling import Noise, batches, marginal_latents

ERROR = 0.03  # allowed in an entry's mean or sd at one point, as a share of its posterior sd


def fitted_latents(posterior: Posterior, points: Array, names: Sequence[str]) -> dict[str, Array]:
    """u = m(point) + s(point) z, as (point, entry). Only each entry's own law, joint with the parameters, is right.

    The mean m and sd s given the parameters are interpolated. The z are standardised draws at the first few points.
    Rows that read several values are drawn at every point, because their correlation changes with the parameters.
    """
    target, typical = posterior.target, points[:TYPICAL]
    drawn = _repeated(posterior, typical, -(-len(points) // len(typical)), names[0]) if len(names) == 1 else None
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


def _repeated(posterior: Posterior, points: Array, repeats: int, name: str) -> Array | None:
    """Draws as (repeat, point, entry), if one integral at each point gives them all."""
    target = posterior.target
    with np.errstate(all="ignore"):
        if any(field.name == name for field in target.model.fields):
            return _of_field(target, points, repeats, name)
        if any(latent.name == name for piece in target.alone for latent in piece.latents):
            return _of_clusters(posterior, points, repeats, name)
    return None


def _of_field(target: LogPosterior, points: Array, repeats: int, name: str) -> Array:
    rng, ends = np.random.default_rng(0), np.cumsum([0, *map(source_size, target.plan.sources)])
    own = [source.name for source in target.plan.sources].index(name)
    batched = target.modes(points, target.coordinates.values(points))
    return np.hstack([draw_field(target, m, rng, repeats)[0][..., ends[own] : ends[own + 1]] for _, m in batched])


def _of_clusters(posterior: Posterior, points: Array, repeats: int, name: str) -> Array:
    """All clusters pick among their nodes by the same evenly spread numbers."""
    target = posterior.target
    table = next(table for table in target.model.tables if any(latent.name == name for latent in table.latents))
    draws, scalars = np.empty((repeats, len(points), table.rows)), target.coordinates.values(points)
    picks = Noise(posterior, repeats * len(points), f"fit {table.name}").column(0).reshape(repeats, -1, 1)
    request = Request(target.resolution, rng=np.random.default_rng(0), picks=picks)
    for piece in (piece for piece in target.alone if any(latent.name == name for latent in piece.latents)):
        for batch in batches(len(points), piece.width(request)):
            (outcome,) = piece.integrate(scalars[batch], None, replace(request, picks=picks[:, batch]))[1]
            for member in (member for member in piece.members if table.name in member.group.rows.origin):
                rows = member.group.rows.origin[table.name]
                draws[:, batch, rows] = member.unit.gather(outcome.means["picked", name])
    return draws
