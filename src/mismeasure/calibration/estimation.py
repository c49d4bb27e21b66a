"""Fits the compiled model, and keeps a summary and joint draws."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from mismeasure.arrays import Array
from mismeasure.calibration.estimates import Estimates
from mismeasure.calibration.model.levels import with_latent_levels
from mismeasure.calibration.spec.scheme import TRUE_MEAN, Scheme
from mismeasure.estimators.optimise.maximum_likelihood import climb
from mismeasure.estimators.optimise.surface import surface_of
from mismeasure.exceptions import NoModeError
from mismeasure.inference import LogPosterior, draw_latents, single_blas_thread
from mismeasure.model.description import Model
from mismeasure.results.intervals import USUAL, Interval
from mismeasure.results.posterior import infer
from mismeasure.results.sampling import affordable, even_points

DRAWS = 4000
DRAWS_WITH_READERS = 512  # each of these costs an integral over all the subjects
BUDGET = 7e7  # in units of `LogPosterior.cost`: about a second, within which more are taken for the sds' long tails
REPEATS = 32  # draws of the field from each such integral, which put a latent's mean within 0.01 of its sd
Fitted = tuple[LogPosterior, pd.DataFrame, dict[str, Array], dict[str, Any]]


def _by_bayes(model: Model, readers: Collection[str], count: int, rng: np.random.Generator) -> Fitted:
    """With random readers the draws are few, and so are spread evenly."""
    posterior = infer(with_latent_levels(model, readers) if readers else model)
    if readers:
        coordinates = posterior.target.coordinates
        points = even_points(posterior, affordable(posterior.target.cost, BUDGET, count, 4 * count))
        draws = dict(zip(coordinates.labels, coordinates.values(points).T))
    else:
        draws = posterior.draws(count, rng)
    return posterior.target, posterior.summary(), draws, posterior.record


def _by_likelihood(model: Model, _: Collection[str], count: int, rng: np.random.Generator) -> Fitted:
    """Draws come from the estimates' normal sampling law, in which a standard deviation is reflected at zero."""
    try:
        with single_blas_thread():
            maximum = climb(*surface_of(model, {}))
    except NoModeError as error:
        raise NoModeError(error.finding, "Fix that parameter at a number, or use estimator='bayes'.") from error
    target, noise = maximum.surface.target, rng.standard_normal((count // 2, len(maximum.point))) @ maximum.basis.T
    pairs = np.stack([noise, -noise], 1).reshape(count, -1)
    values = target.coordinates.complete(maximum.surface.reported(maximum.point + pairs))
    draws = dict(zip(target.coordinates.labels, values.T))
    return target, maximum.summary(), draws, {"log_likelihood": maximum.log_likelihood}


ESTIMATORS = {"bayes": _by_bayes, "ml": _by_likelihood}


def estimate(scheme: Scheme, model: Model, estimator: str, seed: int) -> tuple[Estimates, pd.DataFrame, dict[str, Any]]:
    """The estimates, their summary, and a record of the fit."""
    rng, count = np.random.default_rng(seed), DRAWS_WITH_READERS if scheme.random_readers else DRAWS
    target, summary, draws, record = ESTIMATORS[estimator](model, scheme.random_readers, count, rng)
    levels = {parameter.name: parameter.start or 0.0 for parameter in model.parameters if parameter.name not in draws}
    draws = {parameter.name: draws[parameter.name] for parameter in model.parameters if parameter.name in draws}
    draws, effects = _with_latents(scheme, target, levels, draws, rng) if scheme.random_readers else (draws, {})
    means = {TRUE_MEAN(study): scheme.true_mean(draws, study) for study in scheme.anchors}
    rest = summarise_draws({name: draws[name] for name in levels} | means | effects)
    order = [*(parameter.name for parameter in model.parameters if parameter.is_free), *means, *effects]
    kept = {parameter.name: draws[parameter.name] for parameter in model.parameters} | effects
    priors = {p.name: f"{p.prior}{', centred' * bool(p.centring)}" for p in model.parameters}
    estimates = Estimates(scheme, {name: values[:count].copy() for name, values in kept.items()})
    return estimates, pd.concat([summary, rest]).loc[order], {"estimator": estimator, "priors": priors, **record}


def _with_latents(
    scheme: Scheme, target: LogPosterior, levels: Mapping[str, float], draws: dict[str, Array], rng: np.random.Generator
) -> tuple[dict[str, Array], dict[str, Array]]:
    """The draws, perhaps repeated, with those of the `levels` about their starts; and the readers' effects to match."""
    coordinates, names = target.coordinates, [*levels, *scheme.random_readers]
    points = coordinates.internal(np.column_stack([draws[name] for name in coordinates.names]))
    repeats = REPEATS if {source.name for source in target.plan.sources}.issuperset(names) else 1
    with single_blas_thread():
        latents = draw_latents(target, points, rng, names, repeats)
    effects = {
        str(scheme.effect(method, reader)): column
        for stem, method in scheme.random_readers.items()
        for reader, column in zip(scheme.methods[method].readers, latents[stem].T)
    }
    repeated = {name: np.tile(values, repeats) for name, values in draws.items()}
    return repeated | {name: start + latents[name][:, 0] for name, start in levels.items()}, effects


def summarise_draws(draws: Mapping[str, Array], interval: Interval = USUAL) -> pd.DataFrame:
    rows = [[values.mean(), values.std(), *np.quantile(values, interval.probabilities)] for values in draws.values()]
    return pd.DataFrame(rows, index=pd.Index(draws, dtype=object), columns=interval.columns)
