"""The posterior of the latent values, given points of the parameters."""

import numpy as np

from mismeasure.arrays import Array, Numeric
from mismeasure.inference import units
from mismeasure.inference.group import is_bounded
from mismeasure.inference.request import Request, Resolution
from mismeasure.inference.target import Target


def latent_moments(target: Target, name: str, points: Array, weights: Array) -> tuple[Array, Array]:
    """A centre for each entry of a latent or a field, and four moments about it, averaged over weighted points."""
    scalars = target.coordinates.values(points)
    with np.errstate(all="ignore"):
        for table in target.model.tables:
            for latent in table.latents:
                if latent.name == name:
                    moments = np.zeros((4, table.rows))
                    _add_unit_moments(target, name, table.name, points, scalars, weights, moments)
                    return latent.guess, moments
        return _field_moments(target, name, points, scalars, weights)


def curved_entries(target: Target, name: str) -> Numeric:
    """Which entries of a latent are unbounded and enter some term non-linearly, and so may have two modes."""
    for rows in target.plan.tables:
        aliases = {name, *(link.name for link in rows.links if link.source == name)}
        if any(aliases & term.curved for equation in rows.equations for term in equation.terms):
            latents = (v for table in target.model.tables for v in table.latents if v.name == name)
            return next((np.logical_not(is_bounded(v)) for v in latents if not v.binary), False)
    return False


def _for_moments(target: Target, name: str) -> Resolution:
    """A fourth moment costs a rule four degrees of exactness, which two more nodes restore. A second mode too slight to
    matter to the likelihood can still make most of a variance, so a value that may have one gets many more."""
    levels = Resolution(*map(max, target.resolution, Resolution(predictor=2, row=3, cluster=2)))
    groups = [member.group for piece in target.alone + target.linked for member in piece.members]
    while np.any(curved_entries(target, name)) and 1 < max(group.row_nodes(levels) for group in groups) < 40:
        levels = levels._replace(row=levels.row + 1)
    return levels


def _add_unit_moments(
    target: Target, name: str, table: str, points: Array, scalars: Array, weights: Array, into: Array
) -> None:
    """A unit that reads the field is averaged over its sites' Gaussian, by a rule of degree three or more."""
    request = Request(_for_moments(target, name), moments=frozenset([name]))
    units.add_moments(target.alone, scalars, None, weights, request, table, into)
    if not target.field or not any(table in m.group.rows.origin for piece in target.linked for m in piece.members):
        return
    for at, modes in target.modes(points, scalars):
        spread = target.field.spread(modes, target.resolution)
        size = len(spread.shifts)
        reach = max(size, 3)
        moves = np.sqrt(reach) * np.concatenate([0 * spread.shifts[:1], spread.shifts, -spread.shifts])
        shares = np.array([1 - size / reach, *[0.5 / reach] * (2 * size)])
        sites = target.field.structure.at_sites(modes.field + spread.skew) + moves
        units.add_moments(target.linked, modes.scalars, sites, np.outer(shares, weights[at]), request, table, into)


def _field_moments(target: Target, name: str, points: Array, scalars: Array, weights: Array) -> tuple[Array, Array]:
    assert target.field is not None
    structure = target.field.structure
    nodes = {field.name: slice(start, start + field.size) for field, start in structure.fields}[name]
    moments = np.zeros((4, nodes.stop - nodes.start))
    for at, modes in target.modes(points, scalars):
        spread = target.field.spread(modes, target.resolution)
        mean, variance = (modes.field + spread.skew)[:, nodes], spread.covariance[:, structure.pattern.diagonal[nodes]]
        square = mean * mean
        fourth = square * (square + 6 * variance) + 3 * variance * variance
        moments += weights[at] @ np.array([mean, square + variance, mean * (square + 3 * variance), fourth])
    return np.zeros(moments.shape[1]), moments


def draw_latents(target: Target, points: Array, rng: np.random.Generator) -> dict[str, Array]:
    """One joint draw of every latent and field at each point, as (point, entry)."""
    scalars, request = target.coordinates.values(points), Request(target.resolution, rng=rng)
    homes = {latent.name: table for table in target.model.tables for latent in table.latents}
    draws = {name: np.empty((len(points), table.rows)) for name, table in homes.items()}
    draws |= {field.name: np.zeros((len(points), field.size)) for field in target.model.fields}

    def collect(pieces: list, at: Array, sites: Array | None) -> None:
        for batch, _, _, outcomes in units.run(pieces, scalars[at], sites, request):
            for outcome in outcomes:
                for (_, name), values in outcome.means.items():
                    draws[name][at[batch, None], outcome.group.rows.origin[homes[name].name]] = values

    with np.errstate(all="ignore"):
        collect(target.alone, np.arange(len(points)), None)
        for at, modes in target.modes(points, scalars):
            assert target.field is not None
            noise = np.array([factor.sample(rng, 1)[:, 0] for factor in modes.factors])
            values = modes.field + target.field.spread(modes, target.resolution).skew + noise
            for field, start in target.field.structure.fields:
                draws[field.name][at] = values[:, start : start + field.size]
            collect(target.linked, at, target.field.structure.at_sites(values)[None])
    return draws
