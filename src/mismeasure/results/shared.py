"""Draws of the values that a fit's rows share, one for each of many evenly spread points of the parameters."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from mismeasure.arrays import Array
from mismeasure.inference.latents import draw_field, latent_moments
from mismeasure.inference.layout import source_size
from mismeasure.inference.pieces import Piece
from mismeasure.inference.request import Request
from mismeasure.inference.target import Target
from mismeasure.results.interpolation import TYPICAL, interpolate
from mismeasure.results.posterior import Posterior
from mismeasure.results.sampling import Noise, batches, marginal_latents, room_for

ERROR = 0.03  # allowed in an entry's mean or sd at one point, as a share of its posterior sd


def fitted_latents(posterior: Posterior, points: Array, names: Sequence[str]) -> dict[str, Array]:
    """u = m(point) + s(point) z, as (point, entry).

    An entry's mean m and sd s given the parameters are interpolated. The z are standardised draws at the first few
    points, which carry the skew and the correlations. Clusters share their noise, so only each one's own law is right.
    """
    target, typical = posterior.target, points[:TYPICAL]
    shared = {v.name for v in (*target.plan.sources, *(v for nest in target.plan.nests for v in nest.latents))}
    draws = _repeated(posterior, typical, -(-len(points) // len(typical)), [name for name in names if name in shared])
    for name, drawn in draws.items():
        both = interpolate(partial(_mean_and_sd, target, name), points, target.coordinates, _is_close)
        mean, sd = np.hsplit(both, 2)
        standard = drawn.reshape(-1, len(typical), drawn.shape[1])
        standard -= mean[: len(typical)]
        standard /= np.maximum(sd[: len(typical)], 1e-30)
        drawn -= drawn.mean(0)
        drawn /= np.maximum(drawn.std(0), 1e-30)
        draws[name] = mean + sd * drawn[: len(points)]
    # A value that only one row reads is integrated with that row, and may be binary or bounded.
    return draws | marginal_latents(posterior, target, points, [name for name in names if name not in shared], "fit")


def _mean_and_sd(target: Target, name: str, points: Array) -> Array:
    """At each point, every entry's mean and then every entry's sd."""
    each = (latent_moments(target, name, point[None], np.ones(1)) for point in points)
    return np.array([np.append(centre + m[0], np.sqrt(np.maximum(m[1] - m[0] ** 2, 0))) for centre, m in each])


def _is_close(values: Array, errors: Array) -> bool:
    mean, sd = np.hsplit(values, 2)
    variance = mean.var(0) + (sd**2).mean(0) + (1e-4 * np.abs(mean).max(0)) ** 2  # a known entry has only rounding
    return bool(((errors**2).mean(0) <= ERROR**2 * np.tile(variance, 2)).all())


def _repeated(posterior: Posterior, points: Array, repeats: int, names: Sequence[str]) -> dict[str, Array]:
    """Draws at the points, then at the same points again, and so on: as (repeat and point, entry)."""
    target, rng = posterior.target, np.random.default_rng(0)
    scalars, place = target.coordinates.values(points), np.arange(repeats * len(points)).reshape(repeats, -1)
    draws = room_for(target, place.size, names)[0]
    starts = np.cumsum([0, *map(source_size, target.plan.sources)])
    homes = {latent.name: table.name for table in target.model.tables for latent in table.latents}
    origins = {name: origin for rows in target.plan.tables for name, origin in rows.origin.items()}

    def add_clusters(pieces: list[Piece], at: Array, sites: Array | None) -> None:
        for piece in (piece for piece in pieces if any(latent.name in names for latent in piece.latents)):
            noise = Noise(posterior, place.size, f"fit {homes[piece.latents[0].name]}")
            for own, name, values in _picks(target, piece, scalars[at], sites, place[:, at], noise):
                if name in names:
                    draws[name][own[..., None], _entries(piece, homes[name])] = values

    with np.errstate(all="ignore"):
        add_clusters(target.alone, np.arange(len(points)), None)
        for at, modes in target.modes(points, scalars):
            field, sites = draw_field(target, modes, rng, repeats)
            for source, start, end in zip(target.plan.sources, starts, starts[1:]):
                if source.name in names:
                    entries = origins[homes[source.name]] if source.name in homes else np.arange(end - start)
                    draws[source.name][place[:, at, None], entries] = field[..., start:end]
            add_clusters(target.linked, at, sites)
    return draws


def _entries(piece: Piece, table: str) -> Array:
    """Each cluster's row in the table that holds its values."""
    entries = np.empty(piece.size, int)
    for member in (member for member in piece.members if table in member.group.rows.origin):
        entries[member.unit.index] = member.group.rows.origin[table]
    return entries


def _picks(
    target: Target, piece: Piece, scalars: Array, sites: Array | None, place: Array, noise: Noise
) -> Iterator[tuple[Array, str, Array]]:
    """Places among the draws, a name, and its values there. One set of nodes serves all the repeats at a point, unless
    the clusters read the field, which differs from one repeat to the next."""
    request = Request(target.resolution, rng=np.random.default_rng(0), picks=place)
    for number, repeats in enumerate(place[None] if sites is None else place[:, None]):
        for batch in batches(len(scalars), piece.width(request)):
            own, given = repeats[:, batch], None if sites is None else sites[number, None, batch]
            picks = noise.column(0)[own if given is None else own[None], None]
            (outcome,) = piece.integrate(scalars[batch], given, replace(request, picks=picks))[1]
            for (_, name), values in outcome.means.items():
                yield own, name, values.reshape(*own.shape, -1)
