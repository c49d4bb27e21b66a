"""The posterior of the outcome's model as it was written, on true values that a wider model imputes.

A joint model blames a wrong formula or hazard on the true values, which moves the correction. The wider model does
not, and the written one then gives on its imputations what it would give on the true values.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mismeasure.arrays import Array
from mismeasure.estimators.variance.survey import design_based
from mismeasure.inference import (
    Approximation,
    LogPosterior,
    draw_latents,
    find_mode,
    scatter_root,
    unit_log_likelihoods,
)
from mismeasure.model.description import Model
from mismeasure.model.independence import independent_units
from mismeasure.model.roles import Role
from mismeasure.randomness import own_stream
from mismeasure.results.posterior import Posterior, infer, posterior_of
from mismeasure.study.study import Study
from mismeasure.widening.snapshot import Snapshot

IMPUTATIONS = 96  # which leave a simulation error of about 0.05 posterior sds
TRIAL_IMPUTATIONS = 32  # and about 0.1
BATCH = 16  # imputations held at once
SETTLED = 0.2  # posterior sds, in each direction
STEP = 0.02  # in posterior sds
UNITS_PER_PARAMETER = 20  # below which a sandwich is too noisy to use


def displacement(written: Snapshot, wider: Snapshot) -> float:
    """The most that imputing at the `wider` mode moves any slope from its `written` mode, in posterior sds."""
    first, estimates = _fitted(written.study, wider.target, np.tile(wider.mode.point, (TRIAL_IMPUTATIONS, 1)))
    moved, gaps = dict(zip(first.target.coordinates.names, estimates.mean(0))), [0.0]
    for name in (column.name for column in written.study.design if column.factors and column.name in moved):
        mode, variance = written.estimate(name)
        gaps.append(abs(moved[name] - mode) / np.sqrt(variance))
    return max(gaps)


def imputing_posterior(wider: Snapshot, int_strategy: str) -> Posterior:
    """Its outcome's own parameters are never reported, so their marginals need pass no checks."""
    parameters = tuple(p if p.owner else replace(p, role=Role.SHAPE) for p in wider.model.parameters)
    unreported = LogPosterior(replace(wider.model, parameters=parameters))
    found, target = posterior_of(unreported, int_strategy), LogPosterior(wider.model)
    target.resolution = found.target.resolution
    return Posterior(target, found.approximation, found.record)


def project(study: Study, wider: Posterior) -> Posterior:
    """`wider` is the posterior of `study.imputer`. The spread between imputations adds to the variance within one, as
    in Rubin's rules."""
    target = wider.target
    points = wider.approximation.support(IMPUTATIONS, is_rough=True)
    points = points[target.coordinates.is_possible(target.coordinates.values(points))]
    first, estimates = _fitted(study, target, points)
    centre, root = first.approximation.moments()
    within = design_based(study, first).approximation.moments()[1] if study.survey else _robust(first, centre, root)

    joint = LogPosterior(study.model)
    joint.resolution = target.resolution
    position = {name: k for k, name in enumerate([*target.coordinates.names, *first.target.coordinates.names])}
    chosen = [position[name] for name in joint.coordinates.names]
    draws = np.hstack([points, estimates])[:, chosen]
    within = np.vstack([np.zeros((points.shape[1], len(centre))), within])[chosen]
    basis = scatter_root(np.vstack([(draws - draws.mean(0)) / np.sqrt(len(draws)), within.T]))
    shapes = np.vstack([wider.approximation.quantiles, first.approximation.quantiles])[chosen]
    approximation = Approximation.shaped(draws.mean(0), basis, shapes, wider.approximation.log_evidence)
    return Posterior(joint, approximation, wider.record)


def _fitted(study: Study, target: LogPosterior, points: Array) -> tuple[Posterior, Array]:
    """The posterior on the first imputation, and the mean on each, which moves as its mode does."""
    models = _completed(study, target, points)
    first = infer(next(models))
    centre, root = first.approximation.moments()
    modes = [_mode(first.target, centre, root)]
    for model in models:
        plain = LogPosterior(model)
        plain.resolution = first.target.resolution
        modes.append(_mode(plain, modes[0], root))
    return first, centre + np.array(modes) - modes[0]


def _mode(target: LogPosterior, start: Array, root: Array) -> Array:
    """Two Newton steps with the first imputation's curvature, or a full search if those do not settle."""
    point = start
    for _ in range(2):
        log, slope = target.evaluate(point[None])
        step = slope[0] @ root
        point = point + root @ step
    is_settled = np.isfinite(log[0]) and np.linalg.norm(step) < SETTLED * np.sqrt(len(step))
    return point if is_settled else find_mode(target, (start, root), SETTLED).point


def _completed(study: Study, target: LogPosterior, points: Array) -> Iterator[Model]:
    """The outcome's model alone, at a draw of the true values for each point."""
    rng = own_stream()
    for start in range(0, len(points), BATCH):
        drawn = draw_latents(target, batch := points[start : start + BATCH], rng)
        for k in range(len(batch)):
            yield study.plain({name: v.natural(drawn[name][k, v.units.codes]) for name, v in study.variables.items()})


def _robust(posterior: Posterior, centre: Array, root: Array) -> Array:
    """A model known to be wrong can understate its variance, so each direction gets at least the sandwich's."""
    target, units = posterior.target, independent_units(posterior.model)
    if posterior.model.fields or units.count < UNITS_PER_PARAMETER * len(centre):
        return root
    scalars = target.scalars(centre + STEP * np.vstack([root.T, -root.T]))
    above, below = np.split(unit_log_likelihoods(target, scalars, units.labels, units.count), 2)
    variances, axes = np.linalg.eigh(units.count * np.atleast_2d(np.cov((above - below) / (2 * STEP))))
    return root @ axes * np.sqrt(np.maximum(variances, 1.0))
