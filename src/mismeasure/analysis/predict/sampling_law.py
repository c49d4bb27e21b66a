"""A classical fit in the form that prediction reads: the normal law of its estimates, in place of a posterior."""

from dataclasses import replace
from functools import partial

import numpy as np

from mismeasure.arrays import Array
from mismeasure.estimators.method import Estimate
from mismeasure.estimators.methods.likelihood import Naive
from mismeasure.estimators.optimise.surface import surface_of
from mismeasure.estimators.two_stage import parts
from mismeasure.exceptions import ModelError
from mismeasure.inference import PROBITS, Approximation
from mismeasure.model.description import Model
from mismeasure.results.posterior import Posterior, infer
from mismeasure.study.outcome import OUTCOME
from mismeasure.study.study import Study

WIDEST = 1.0  # the sd of a log or a logit. Beside a bound the delta method gives far more, and means nothing


def sampling_law(model: Model, estimate: Estimate) -> Posterior:
    """Normal in the engine's coordinates. The parameters that an imputation's analysis lacks keep their posterior."""
    surface, table = surface_of(model, {})[0], estimate.table
    target, names, unbounded = surface.target, surface.names, estimate.runaway.limits
    if wide := [name for name, is_positive in zip(names, surface.is_positive) if name in unbounded and not is_positive]:
        raise ModelError(f"{wide[0]!r} is unbounded, so a prediction has no interval. Use method='bayes'.")
    values = table["mean"].reindex(names).fillna(parts.empty_pieces(model) | dict(estimate.runaway.held)).to_numpy()
    is_known = ~np.isnan(values)
    mean = surface.inner(surface.point(np.where(is_known, values, surface.guess))[None])[0][0]
    chain = 1 / target.coordinates.stretch(target.coordinates.reported(mean)[None])[0][0]
    covariance = np.nan_to_num(estimate.covariance.reindex(index=names, columns=names).to_numpy(), posinf=0.0)
    sd = np.sqrt(np.diag(covariance))
    spread = np.minimum(sd * chain, np.where(surface.is_positive | surface.is_between, WIDEST, np.inf))
    squares, axes = np.linalg.eigh(covariance / np.maximum(np.outer(sd, sd), 1e-300))
    root = axes * np.sqrt(np.maximum(squares, 0))
    if not is_known.all():
        centre, root = infer(model).approximation.moments()
        scale = np.linalg.norm(root, axis=1)
        mean, spread, root = np.where(is_known, mean, centre), np.where(is_known, spread, scale), root / scale[:, None]
    root = root * spread[:, None]
    target.refine(mean[None], root)
    quantiles = mean[:, None] + spread[:, None] * PROBITS
    return Posterior(target, Approximation(np.ones(1), mean[None], root[None], 0 * mean, quantiles, np.nan), {})


def at_face_value(method: Naive, study: Study) -> tuple[Study, Array]:
    """The outcome's model alone, with what the naive fit takes for each true value; and the rows that have it all."""
    exact, usable = {}, np.ones(study.rows.frame.rows, bool)
    for name, variable in study.variables.items():
        values = variable.latent_of(method.stand_in(variable).values)
        if name in study.specification.outcomes or name in study.outcome.variables:
            usable &= ~np.isnan(values) | (name in study.specification.outcomes)
            exact[name] = np.where(np.isnan(values), variable.guesses[name][variable.units.codes], values)
    outcome = parts.substituted(study.outcome, exact, partial(parts.product_at, exact))
    response = exact.get(outcome.response, study.response.y) if isinstance(outcome.response, str) else outcome.response
    outcome = replace(outcome, response=np.where(usable & study.response.seen, response, np.nan))
    model = parts.restricted(study.model, parts.outcome_equations(study) | {OUTCOME: outcome})
    return replace(study, model=model), usable
