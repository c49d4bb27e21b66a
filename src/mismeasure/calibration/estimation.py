"""Fits the compiled model, and keeps a summary and joint draws."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from mismeasure.arrays import Array
from mismeasure.calibration.estimates import Estimates
from mismeasure.calibration.spec.scheme import TRUE_MEAN, Scheme
from mismeasure.estimators.optimise.maximum_likelihood import climb
from mismeasure.estimators.optimise.surface import surface_of
from mismeasure.exceptions import NoModeError
from mismeasure.inference import LogPosterior, draw_latents, single_blas_thread
from mismeasure.model.description import Model
from mismeasure.results.intervals import USUAL, Interval
from mismeasure.results.posterior import infer

DRAWS = 4000
DRAWS_WITH_READERS = 500  # each of these costs an integral over all the subjects
Fitted = tuple[LogPosterior, pd.DataFrame, dict[str, Array], dict[str, Any]]


def _by_bayes(model: Model, count: int, rng: np.random.Generator) -> Fitted:
    posterior = infer(model)
    return posterior.target, posterior.summary(), posterior.draws(count, rng), posterior.record


def _by_likelihood(model: Model, count: int, rng: np.random.Generator) -> Fitted:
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
    target, summary, draws, record = ESTIMATORS[estimator](model, count, rng)
    draws = {parameter.name: draws[parameter.name] for parameter in model.parameters}
    effects = _reader_effects(scheme, target, draws, rng) if scheme.random_readers else {}
    means = {TRUE_MEAN(study): scheme.true_mean(draws, study) for study in scheme.anchors}
    priors = {p.name: f"{p.prior}{', centred' * bool(p.centring)}" for p in model.parameters}
    summary = pd.concat([summary, summarise_draws(means | effects)])
    return Estimates(scheme, draws | effects), summary, {"estimator": estimator, "priors": priors, **record}


def _reader_effects(
    scheme: Scheme, target: LogPosterior, draws: dict[str, Array], rng: np.random.Generator
) -> dict[str, Array]:
    coordinates = target.coordinates
    with single_blas_thread():
        latents = draw_latents(
            target, coordinates.internal(np.column_stack([draws[n] for n in coordinates.names])), rng
        )
    return {
        str(scheme.effect(method, reader)): column
        for stem, method in scheme.random_readers.items()
        for reader, column in zip(scheme.methods[method].readers, latents[stem].T.copy())
    }


def summarise_draws(draws: Mapping[str, Array], interval: Interval = USUAL) -> pd.DataFrame:
    rows = [[values.mean(), values.std(), *np.quantile(values, interval.probabilities)] for values in draws.values()]
    return pd.DataFrame(rows, index=pd.Index(draws, dtype=object), columns=interval.columns)
