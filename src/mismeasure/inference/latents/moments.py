"""Moments and quantiles of the latent values, given points of the parameters."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mismeasure.arrays import Array
from mismeasure.inference.latents.draws import draw_field
from mismeasure.inference.log_posterior import QUICK, LogPosterior
from mismeasure.inference.units import evaluate
from mismeasure.inference.units.plan import MOST_MIXED
from mismeasure.inference.units.request import COARSEST, FIRST, Request, Resolution
from mismeasure.model.description import Latent

SOBOL_NODES = 1024  # over all the points: a row's mean and sd are then good to about 1%


def latent_moments(target: LogPosterior, name: str, points: Array, weights: Array) -> tuple[Array, Array]:
    """A centre for each entry of a latent or a field, and four moments about it, averaged over weighted points.

    In place of moments, a latent of more than two classes has the probability of each.
    """
    scalars = target.scalars(points)
    with np.errstate(all="ignore"):
        for table in target.model.tables:
            for latent in table.latents:
                if latent.name == name:
                    moments = np.zeros((latent.classes if latent.is_factor else 4, table.rows))
                    request = _moments_request(target, name, len(points))
                    _add_unit_moments(target, request, table.name, points, scalars, weights, moments)
                    return latent.guess, moments
        return _field_moments(target, name, points, scalars, weights)


def mixing_classes(target: LogPosterior, name: str) -> tuple[Latent, ...]:
    """The hidden classes that make a continuous latent's posterior a mixture, if they are few."""
    for table in (t for t in target.model.tables if any(v.name == name and not v.classes for v in t.latents)):
        beside = set().union(*(e.variables for e in table.equations if name in e.variables))
        mixing = tuple(v for v in table.latents if v.classes and v.known is None and v.name in beside)
        if math.prod(latent.classes for latent in mixing) <= MOST_MIXED:
            return mixing
    return ()


def class_moments(target: LogPosterior, name: str, points: Array) -> Array:
    """The means of 1, x, x^2 and x^3 in each combination of the `mixing_classes`, times its chance, as (combination,
    power, entry). They are about the same centre as `latent_moments`."""
    table = next(table for table in target.model.tables if any(v.name == name for v in table.latents))
    request = replace(_moments_request(target, name, len(points)), mixing=mixing_classes(target, name))
    count, weights = math.prod(latent.classes for latent in request.mixing), np.full(len(points), 1 / len(points))
    moments = np.zeros((4 * count, table.rows))
    with np.errstate(all="ignore"):
        _add_unit_moments(target, request, table.name, points, target.scalars(points), weights, moments)
    return moments.reshape(count, 4, -1)


def have_density(target: LogPosterior, points: Array) -> Array:
    """Whether each point is possible, which the coarsest rule can tell."""
    rough = target.fork()
    rough.resolution = COARSEST if len(points) * target.cost > QUICK / 10 else target.resolution
    return np.isfinite(rough.evaluate(points, gradient=False)[0])


def is_curved(target: LogPosterior, name: str) -> bool:
    """Whether a row's own latent enters some term non-linearly, and so may have two modes."""
    equations = (equation for rows in target.plan.tables for equation in rows.equations)
    return any(name in equation.curved for equation in equations)


def node_quantiles(
    target: LogPosterior, name: str, points: Array, probabilities: Array
) -> Iterator[tuple[Array, Array]]:
    """For the rows in which a latent is on quadrature nodes: their positions, and its quantiles as (row, probability),
    from evenly spread draws of those nodes at each of the equally weighted points."""
    table = next(table.name for table in target.model.tables if any(v.name == name for v in table.latents))
    scalars, rng = target.scalars(points), np.random.default_rng(0)
    request = Request(target.resolution, rng=rng, resampled=name)
    with np.errstate(all="ignore"):
        nodes = [draw_field(target, modes, rng)[0] for _, modes in target.modes(points, scalars)]
        sites = target.field.structure.at_sites(np.concatenate(nodes))[None] if target.field else None
        for chunk in target.alone + target.linked:
            if any(name in part.pattern.on_nodes for part in chunk.parts):
                own_sites = sites if chunk in target.linked else None
                batches = [outcomes for *_, outcomes in evaluate.run([chunk], scalars, own_sites, request)]
                for outcomes in (column for column in zip(*batches) if ("resampled", name) in column[0].means):
                    group = outcomes[0].pattern
                    resampled = np.concatenate(
                        [outcome.means["resampled", name].reshape(-1, group.size) for outcome in outcomes]
                    )
                    ranks = np.minimum(probabilities * len(resampled), len(resampled) - 1).astype(int)
                    yield group.rows.origin[table], np.sort(resampled.T)[:, ranks]


def _moments_request(target: LogPosterior, name: str, count: int) -> Request:
    """The fit's rule had to make a sum over all units right, and this one each unit's four moments at `count` points.

    A fourth moment costs a rule four degrees of exactness, which two more nodes restore. In a large model only the
    rule that holds the latent itself gets them, and clusters that passed on the first rule get fewer nodes. Sobol nodes
    move from point to point, so the points share out `SOBOL_NODES` between them.
    """
    levels = Resolution(*map(max, target.resolution, Resolution(predictor=2, row=3, cluster=2)))
    levels = levels._replace(sobol=max(math.ceil(math.log2(SOBOL_NODES / 8 / count)), 1))
    if count * target.cost_at(levels) > QUICK / 2:
        fitted, is_shared = target.resolution, any(v.name == name for nest in target.plan.nests for v in nest.latents)
        if is_shared:
            levels = levels._replace(predictor=fitted.predictor - 1, row=fitted.row, cluster=fitted.cluster)
        else:
            levels = levels._replace(cluster=fitted.cluster if fitted.cluster > FIRST.cluster else -1)
    return Request(
        levels, moments=frozenset([name]), shifter=np.random.default_rng(0) if "sobol" in target.kinds else None
    )


def _add_unit_moments(
    target: LogPosterior, request: Request, table: str, points: Array, scalars: Array, weights: Array, into: Array
) -> None:
    """A unit that reads the field is averaged over its sites' Gaussian, by a rule of degree three or more."""
    evaluate.add_moments(target.alone, scalars, None, weights, request, table, into)
    if not target.field or not any(table in m.pattern.rows.origin for chunk in target.linked for m in chunk.parts):
        return
    for at, modes in target.modes(points, scalars):
        covariance = target.field.covariance(modes)
        size = len(covariance.shifts)
        reach = max(size, 3)
        moves = np.sqrt(reach) * np.concatenate([0 * covariance.shifts[:1], covariance.shifts, -covariance.shifts])
        shares = np.array([1 - size / reach, *[0.5 / reach] * (2 * size)])
        sites = target.field.structure.at_sites(target.field.mean(modes, target.resolution, covariance)) + moves
        evaluate.add_moments(target.linked, modes.scalars, sites, np.outer(shares, weights[at]), request, table, into)


def _field_moments(
    target: LogPosterior, name: str, points: Array, scalars: Array, weights: Array
) -> tuple[Array, Array]:
    assert target.field is not None
    structure = target.field.structure
    nodes = {field.name: slice(start, start + field.size) for field, start in structure.fields}[name]
    moments = np.zeros((4, nodes.stop - nodes.start))
    for at, modes in target.modes(points, scalars):
        covariance = target.field.covariance(modes)
        mean = structure.entries(target.field.mean(modes, target.resolution, covariance))[:, nodes]
        variance = structure.entry_variances(covariance.selected)[:, nodes]
        square = mean * mean
        fourth = square * (square + 6 * variance) + 3 * variance * variance
        moments += weights[at] @ np.array([mean, square + variance, mean * (square + 3 * variance), fourth])
    return np.zeros(moments.shape[1]), moments
