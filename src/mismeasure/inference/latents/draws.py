"""Draws of the latent values, given points of the parameters."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from mismeasure.arrays import Array
from mismeasure.inference.log_posterior import LogPosterior
from mismeasure.inference.numerics.batching import batches
from mismeasure.inference.units import evaluate
from mismeasure.inference.units.partition import source_size
from mismeasure.inference.units.request import Request

if TYPE_CHECKING:
    from mismeasure.inference.field.laplace import FieldModes

NoiseSource: TypeAlias = Callable[[slice], Any]  # gives the random generator for a batch of the draws


def draw_field(
    target: LogPosterior, modes: "FieldModes", rng: np.random.Generator, count: int = 1
) -> tuple[Array, Array]:
    """Draws of the field about each mode: its sources' entries and its values at the sites, as (draw, mode, entry)."""
    assert target.field is not None
    noise = np.stack([factor.sample(rng, count).T for factor in modes.factors], axis=1)
    values = target.field.mean(modes, target.field.covariance(modes), target.resolution) + noise
    structure = target.field.structure
    entries = np.array([structure.entries(draw) for draw in values])
    return entries, np.array([structure.at_sites(draw) for draw in values])


def draw_latents(target: LogPosterior, points: Array, rng: np.random.Generator) -> dict[str, Array]:
    """One joint draw of every latent and field at each point, as (point, entry)."""
    scalars, request = target.scalars(points, rng), Request(target.resolution, rng=rng)
    homes = {latent.name: table for table in target.model.tables for latent in table.latents}
    draws = {name: np.empty((len(points), table.rows)) for name, table in homes.items()}
    draws |= {field.name: np.zeros((len(points), field.size)) for field in target.model.fields}

    def collect(chunks: list, at: Array, sites: Array | None) -> None:
        for batch, _, _, outcomes in evaluate.run(chunks, scalars[at], sites, request):
            for outcome in outcomes:
                for (_, name), values in outcome.means.items():
                    draws[name][at[batch, None], outcome.pattern.rows.origin[homes[name].name]] = values

    with np.errstate(all="ignore"):
        collect(target.alone, np.arange(len(points)), None)
        for at, modes in target.modes(points, scalars):
            assert target.field is not None
            values, sites = draw_field(target, modes, rng)
            for field, start in target.field.structure.fields:
                draws[field.name][at] = values[0, :, start : start + field.size]
            collect(target.linked, at, sites)
    return draws


def fill_marginal_draws(
    target: LogPosterior, points: Array, noise_of: Callable[[str], NoiseSource], into: Mapping[str, Array]
) -> None:
    """A draw at each point of the latents named in `into`, for a target with no field. `noise_of(table)` serves all
    the units of that table."""
    scalars = target.scalars(points)
    homes = {latent.name: table.name for table in target.model.tables for latent in table.latents}
    for chunk in target.alone:
        if not any(latent.name in into for part in chunk.parts for latent in part.pattern.rows.latents):
            continue
        source = noise_of(min(chunk.parts[0].pattern.rows.origin))
        for batch in batches(len(points), chunk.width(Request(target.resolution, rng=source(slice(0))))):
            for outcome in chunk.integrate(scalars[batch], None, Request(target.resolution, rng=source(batch)))[1]:
                for name in (name for name in into if ("draw", name) in outcome.means):
                    into[name][batch, outcome.pattern.rows.origin[homes[name]]] = outcome.means["draw", name]


def repeated_draws(
    target: LogPosterior, points: Array, repeats: int, name: str, uniform_of: Callable[[str], Array]
) -> Array | None:
    """Draws of a field or of clusters' values as (repeat, point, entry), if one integral at each point gives them all.

    All the clusters of a table pick among their nodes by the same numbers, `uniform_of(table)`, one for each draw.
    """
    with np.errstate(all="ignore"):
        if any(field.name == name for field in target.model.fields):
            return _of_field(target, points, repeats, name)
        if not target.plan.not_plain and any(v.name == name for chunk in target.alone for v in chunk.latents):
            return _of_clusters(target, points, repeats, name, uniform_of)
    return None


def _of_field(target: LogPosterior, points: Array, repeats: int, name: str) -> Array:
    rng, ends = np.random.default_rng(0), np.cumsum([0, *map(source_size, target.plan.sources)])
    own = [source.name for source in target.plan.sources].index(name)
    batched = target.modes(points, target.scalars(points))
    return np.hstack([draw_field(target, m, rng, repeats)[0][..., ends[own] : ends[own + 1]] for _, m in batched])


def _of_clusters(
    target: LogPosterior, points: Array, repeats: int, name: str, uniform_of: Callable[[str], Array]
) -> Array:
    table = next(table for table in target.model.tables if any(latent.name == name for latent in table.latents))
    draws, scalars = np.empty((repeats, len(points), table.rows)), target.scalars(points)
    picks = uniform_of(table.name).reshape(repeats, -1, 1)
    request = Request(target.resolution, rng=np.random.default_rng(0), picks=picks)
    for chunk in (chunk for chunk in target.alone if any(latent.name == name for latent in chunk.latents)):
        for batch in batches(len(points), chunk.width(request)):
            (outcome,) = chunk.integrate(scalars[batch], None, replace(request, picks=picks[:, batch]))[1]
            for part in (part for part in chunk.parts if table.name in part.pattern.rows.origin):
                rows = part.pattern.rows.origin[table.name]
                draws[:, batch, rows] = part.unit.gather(np.asarray(outcome.means["picked", name]))
    return draws
