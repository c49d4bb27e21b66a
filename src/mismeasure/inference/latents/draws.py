"""Draws of the latent values, given points of the parameters."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from mismeasure.arrays import Array
from mismeasure.inference.log_posterior import LogPosterior
from mismeasure.inference.numerics.batching import batches
from mismeasure.inference.units import evaluate
from mismeasure.inference.units.chunk import UnitChunk
from mismeasure.inference.units.request import Request

if TYPE_CHECKING:
    from mismeasure.inference.field.laplace import FieldModes

NoiseSource: TypeAlias = Callable[[slice], Any]  # gives the random generator for a batch of the draws


def draw_field(
    target: LogPosterior, modes: "FieldModes", rng: np.random.Generator, count: int = 1, shifts: Array | None = None
) -> Array:
    """Draws of the field's nodes, as (draw, mode, node). `shifts` lead from the modes to the means, if known."""
    assert target.field is not None
    noise = np.stack([factor.sample(rng, count).T for factor in modes.factors], axis=1)
    return noise + (target.field.mean(modes, target.resolution) if shifts is None else modes.field + shifts)


def field_outline(target: LogPosterior, points: Array) -> Array:
    """At each point, the modes of the field's nodes, then the shifts to their means, and then their sds."""
    field, parts = target.field, []
    assert field is not None
    with np.errstate(all="ignore"):
        for _, modes in target.modes(points, target.scalars(points)):
            covariance = field.covariance(modes)
            shifts = field.mean(modes, target.resolution, covariance) - modes.field
            sds = np.sqrt(np.maximum(covariance.selected[:, field.structure.pattern.diagonal], 0))
            parts.append(np.hstack([modes.field, shifts, sds]))
    return np.concatenate(parts)


def _holds(chunk: UnitChunk, names: Collection[str]) -> bool:
    return any(latent.name in names for part in chunk.parts for latent in part.pattern.rows.latents)


def draw_latents(
    target: LogPosterior,
    points: Array,
    rng: np.random.Generator,
    names: Collection[str] | None = None,
    repeats: int = 1,
    outline: Array | None = None,
) -> dict[str, Array]:
    """Joint draws of the named latents and fields, or of all, as (draw, entry). The draws go through the points
    `repeats` times, and each point's field is searched for once. `outline` may stand in for `field_outline`:
    its modes are only where the search starts."""
    starts, shifts, _ = (None, None, None) if outline is None else np.hsplit(outline, 3)
    scalars, request = target.scalars(points, rng), Request(target.resolution, rng=rng)
    homes = {latent.name: table for table in target.model.tables for latent in table.latents}
    sizes = {name: table.rows for name, table in homes.items()} | {f.name: f.size for f in target.model.fields}
    draws = {name: np.zeros((repeats, len(points), sizes[name])) for name in (sizes if names is None else names)}
    in_field = {source.name for source in target.plan.sources if target.field} & draws.keys()
    in_units = draws.keys() - in_field

    def collect(chunks: list[UnitChunk], repeat: int, at: Array, sites: Array | None) -> None:
        holding = [chunk for chunk in chunks if _holds(chunk, in_units)]
        for batch, _, _, outcomes in evaluate.run(holding, scalars[at], sites, request):
            for outcome in outcomes:
                for name in (name for name in in_units if ("draw", name) in outcome.means):
                    rows = outcome.pattern.rows.origin[homes[name].name]
                    draws[name][repeat, at[batch, None], rows] = outcome.means["draw", name]

    with np.errstate(all="ignore"):
        for repeat in range(repeats):
            collect(target.alone, repeat, np.arange(len(points)), None)
        for at, modes in target.modes(points, scalars, starts):
            assert target.field is not None
            own = None if shifts is None else shifts[at]
            for repeat, nodes in enumerate(draw_field(target, modes, rng, repeats, own)):
                entries = target.field.structure.by_source(nodes)
                for name in in_field:
                    draws[name][repeat, at] = entries[name]
                if in_units:
                    collect(target.linked, repeat, at, target.field.structure.at_sites(nodes)[None])
    return {name: values.reshape(repeats * len(points), sizes[name]) for name, values in draws.items()}


def fill_marginal_draws(
    target: LogPosterior, points: Array, noise_of: Callable[[str], NoiseSource], into: Mapping[str, Array]
) -> None:
    """A draw at each point of the latents named in `into`, for a target with no field. `noise_of(table)` serves all
    the units of that table."""
    scalars = target.scalars(points)
    homes = {latent.name: table.name for table in target.model.tables for latent in table.latents}
    for chunk in target.alone:
        if not _holds(chunk, into):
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
            drawn = draw_latents(target, points, np.random.default_rng(0), [name], repeats)[name]
            return drawn.reshape(repeats, len(points), -1)
        if not target.plan.not_plain and any(v.name == name for chunk in target.alone for v in chunk.latents):
            return _of_clusters(target, points, repeats, name, uniform_of)
    return None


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
