"""Evenly spread draws, which give accurate summaries that repeat exactly."""

import math
import zlib
from collections.abc import Collection
from functools import partial
from typing import Any

import numpy as np
from scipy.special import ndtri

from mismeasure.arrays import Array
from mismeasure.inference import LogPosterior, batches, draw_latents, field_outline, fill_marginal_draws, sobol
from mismeasure.results.interpolation import interpolate
from mismeasure.results.intervals import USUAL, Interval
from mismeasure.results.posterior import Posterior

OWN_AXES = 3  # of the Sobol sequence, for each user of noise
LATENT_ENTRIES = 2_000_000
MOST_OUTLINED = 20_000_000  # nodes times points: an outline is held whole, and this many take 240 MB
SHIFT_ERROR = 0.05  # sds: the length allowed to the error of a field's interpolated mean, over all its nodes together


def _axes(posterior: Posterior, count: int, user: str) -> Array:
    """One user's share of a Sobol sequence, as (draw, axis). The earliest axes are the most even."""
    widths = {"rows": OWN_AXES, "outcome": 1, "parameters": 1 + posterior.target.coordinates.size}
    widths |= {f"{kind} {table.name}": OWN_AXES for table in posterior.model.tables[1:] for kind in ("fit", "new")}
    ends = dict(zip(widths, np.cumsum(list(widths.values()))))
    points = sobol(sum(widths.values()), 1 << (count - 1).bit_length())[:count]
    return points[:, ends[user] - widths[user] : ends[user]] if user in ends else points[:, :0]


def even_points(posterior: Posterior, count: int) -> Array:
    """Points of the parameters' posterior, in the target's coordinates. A power of two spreads best."""
    uniform, coordinates = _axes(posterior, count, "parameters"), posterior.target.coordinates
    points = posterior.approximation.transform(uniform[:, 0], ndtri(uniform[:, 1:]))
    with np.errstate(all="ignore"):
        impossible = ~coordinates.is_possible(coordinates.values(points))
    if impossible.any():
        points[impossible] = posterior.points(posterior.draws(int(impossible.sum()), np.random.default_rng(0)))
    return points


def affordable(work: float, budget: float, least: int = 128, most: int = 1024) -> int:
    """The power of two of draws that keeps within a budget, when each takes this much work."""
    return int(np.clip(2 ** math.floor(math.log2(budget / max(work, 1))), least, most))


def summarise_draws(draws: Array, interval: Interval = USUAL, is_discrete: bool = False) -> Array:
    """The five columns of a summary for each column of `draws`."""
    ordered = np.array(draws.T, order="C")
    ordered.sort()
    place = np.clip(interval.probabilities * len(draws) - 0.5, 0, len(draws) - 1)
    place = np.round(place) if is_discrete else place
    below, above = ordered[:, np.floor(place).astype(int)], ordered[:, np.ceil(place).astype(int)]
    return np.column_stack([ordered.mean(1), ordered.std(1), below + (above - below) * (place % 1)])


class Noise:
    """Uniform numbers, one for each draw, that all rows share. A row's result then owes nothing to the other rows.

    The first columns are spread evenly together with `even_points`. Later ones are stratified and shuffled.
    """

    def __init__(self, posterior: Posterior, count: int, user: str) -> None:
        self._count, self._columns = count, list(_axes(posterior, count, user).T)
        self._rng = np.random.default_rng(zlib.crc32(user.encode()))

    def column(self, number: int) -> Array:
        while len(self._columns) <= number:
            self._columns.append((self._rng.permutation(self._count) + 0.5) / self._count)
        return self._columns[number]

    def generator(self, batch: slice) -> Any:
        return _Shared(self, batch)


class _Shared:
    """Stands in for a random generator, on shapes that end in (draw, row)."""

    def __init__(self, noise: Noise, batch: slice) -> None:
        self._noise, self._batch, self._used = noise, batch, 0

    def _next(self, shape: tuple[int, ...]) -> Array:
        first, self._used = self._used, self._used + math.prod(shape[:-2])
        return np.reshape([self._noise.column(k)[self._batch] for k in range(first, self._used)], (*shape[:-1], 1))

    def random(self, shape: tuple[int, ...]) -> Array:
        return np.broadcast_to(self._next(shape), shape)

    def standard_normal(self, shape: tuple[int, ...]) -> Array:
        return np.broadcast_to(ndtri(self._next(shape)), shape)


def _room(target: LogPosterior, count: int, names: Collection[str]) -> tuple[dict[str, Array], int]:
    sizes = {latent.name: table.rows for table in target.model.tables for latent in table.latents}
    sizes |= {field.name: field.size for field in target.model.fields}
    kind = {name: np.float32 if count * sizes[name] > 10 * LATENT_ENTRIES else np.float64 for name in names}
    return {name: np.empty((count, sizes[name]), kind[name]) for name in names}, sum(sizes.values())


def _outline(target: LogPosterior, points: Array) -> Array | None:
    """`field_outline` from a few of the points. A Gaussian field needs none, and a Cox baseline is drawn anew."""

    def is_close(values: Array, errors: Array) -> bool:
        variance = (np.hsplit(values, 3)[2] ** 2).mean(0)
        return bool(((np.hsplit(errors, 3)[1] ** 2).mean(0) / np.maximum(variance, 1e-300)).sum() < SHIFT_ERROR**2)

    if not (target.field and target.corrects) or target.baseline:
        return None
    if len(points) * target.field.structure.size > MOST_OUTLINED:
        return None
    return interpolate(partial(field_outline, target), points, target.coordinates, is_close)


def joint_latents(
    target: LogPosterior, points: Array, names: Collection[str], rng: np.random.Generator
) -> dict[str, Array]:
    """A joint draw of the named latents and fields at each point. No others are kept."""
    draws, width = _room(target, len(points), names)
    outline = _outline(target, points) if names else None
    for batch in batches(len(points), width, LATENT_ENTRIES) if names else ():
        drawn = draw_latents(target, points[batch], rng, names, outline=None if outline is None else outline[batch])
        for name in names:
            draws[name][batch] = drawn[name]
    return draws


def marginal_latents(
    posterior: Posterior, target: LogPosterior, points: Array, names: Collection[str], key: str
) -> dict[str, Array]:
    """As `joint_latents`, but the units of one table share their noise, so that only each unit's own law is right.

    `target` is the posterior's own if `key` is "fit", and that of other rows if it is "new".
    """
    if target.field:
        return joint_latents(target, points, names, np.random.default_rng(zlib.crc32(key.encode())))
    draws = _room(target, len(points), names)[0]
    fill_marginal_draws(target, points, lambda table: Noise(posterior, len(points), f"{key} {table}").generator, draws)
    return draws
