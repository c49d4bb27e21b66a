"""The outcome's equation, for each family."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from mismeasure.arrays import Array
from mismeasure.exceptions import DataError, ModelError
from mismeasure.model.likelihoods import (
    BinomialLikelihood,
    GaussianLikelihood,
    Likelihood,
    PoissonLikelihood,
    WeibullLikelihood,
)
from mismeasure.model.likelihoods.weibull import DEFAULT_SHAPE
from mismeasure.model.parameters import Parameter
from mismeasure.study.families.baseline import Baseline, learn_baseline
from mismeasure.study.families.response import Response
from mismeasure.study.formula.expressions import variables
from mismeasure.study.formula.model_matrix import INTERCEPT
from mismeasure.study.predictor.builder import Builder
from mismeasure.study.predictor.default_priors import Scale
from mismeasure.study.predictor.latent_terms import substitute
from mismeasure.study.predictor.random_effects import random_terms, structured_terms
from mismeasure.study.predictor.regression import Naming, Regression, design_of, finite_matrix
from mismeasure.study.spec.specification import Specification

OUTCOME = "outcome"  # the name of its equation


class _Law(NamedTuple):
    likelihood: Likelihood
    response: Array | str
    hyperparameters: dict[str, Any]


def add_outcome(builder: Builder, specification: Specification, response: Response) -> None:
    sheet, terms, family = builder.rows, specification.formula.terms, specification.family
    scale = builder.learn("scale", lambda: _scale(response, family, specification.formula.response.name))
    baseline = None
    if family == "cox":
        baseline = builder.learn("baseline", lambda: learn_baseline(builder.frame, specification, response))
    fixed = ((), *filter(None, terms.fixed)) if baseline else terms.fixed
    design = tuple(c for c in design_of(builder, sheet, "", fixed) if not (baseline and c == INTERCEPT))
    required = response.seen if response.seen.any() else None
    regression = Regression(builder, sheet, design, Naming(), finite_matrix(design, sheet, required))
    levels = baseline.indicators(builder.frame) if baseline else None
    regression.declare(scale, response.seen, "in the rows with an outcome", "Remove a term.", levels)
    law = _cox(builder, baseline, response) if baseline else _law(builder, specification, response, scale)
    effects = random_terms(builder, sheet, terms.groups, Naming(), scale.unit)
    effects += structured_terms(builder, specification.effects, scale.unit)
    predictor = replace(regression.predictor().plus(effects), offset=response.offset)
    sheet.equations.append(predictor.equation(OUTCOME, law.likelihood, law.response, **law.hyperparameters))


def _scale(response: Response, family: str, name: str) -> Scale:
    """The predictor's crude level, with half an event added so that it is finite."""
    seen = response.seen
    y, offset = response.y[seen], np.zeros(1) if response.offset is None else response.offset[seen]
    if not len(y):
        raise DataError(f"The outcome {name} is empty in every row.")
    if family == "gaussian":
        if (y - offset).min() == (y - offset).max():
            raise DataError(f"The outcome {name} is constant, so there is nothing to explain.")
        return Scale(float(np.mean(y - offset)), float(np.std(y - offset)))
    events = float((response.event[seen] if family in ("weibull", "cox") else y).sum())
    total = float(response.trials[seen].sum()) if family == "binomial" else np.inf
    if events in (0, total):
        raise DataError(f"The outcome {name} has {'only' if events else 'no'} events, so nothing can be estimated.")
    if family == "binomial":
        return Scale(float(np.log((events + 0.5) / (total - events + 0.5)) - offset.mean()))
    level = float(np.log((events + 0.5) / len(y)) - offset.mean())
    return Scale(level, centring={"shape": float(np.log(y).mean())} if family == "weibull" else {})


def _law(builder: Builder, specification: Specification, response: Response, scale: Scale) -> _Law:
    if specification.family == "binomial":
        return _Law(BinomialLikelihood(response.trials), response.y, {})
    if specification.family == "poisson":
        return _Law(PoissonLikelihood(), response.y, {})
    if specification.family == "weibull":
        builder.parameter("shape", partial(Parameter, "shape", DEFAULT_SHAPE, "shape"), "shape")
        if builder.is_zero("shape"):
            raise ModelError("'shape' must be above zero.")
        if "shape" not in builder.stated:
            _refuse_events_at_the_end(response)
        return _Law(WeibullLikelihood(event=response.event, entry=response.entry), response.y, {"shape": "shape"})
    sigma = builder.spread("sigma", scale.unit, if_zero="The outcome needs some scatter about its regression.")
    return _Law(GaussianLikelihood(), _latent_outcome(builder, specification) or response.y, {"sigma": sigma})


def _refuse_events_at_the_end(response: Response) -> None:
    """The Weibull likelihood then grows without bound in its shape."""
    times = response.y[response.seen & (response.event == 1)]
    if len(times) > 1 and times.min() == response.y[response.seen].max():
        raise DataError(
            f"Every event is at the last time, {times[0]:g}, so 'shape' cannot be estimated. If the data say only "
            "whether the event had happened by then, use family='binomial'."
        )


def _latent_outcome(builder: Builder, specification: Specification) -> str | None:
    """The latent that stands for an outcome which is itself mismeasured or censored."""
    (label, expression), true = specification.formula.response, builder.rows.true
    name = next((name for name in variables(expression) if name in true), None)
    if name is not None and substitute(expression, true) != name:
        raise ModelError(
            f"The outcome {label} is not on the scale of its error model. "
            f"Write {name} alone, or write log({name}) and give its error model transform='log'."
        )
    return name


def _cox(builder: Builder, baseline: Baseline, response: Response) -> _Law:
    names = tuple(
        builder.parameter(name, partial(Parameter, name, prior, start=prior.mean), "real")
        for name, prior in baseline.priors.items()
    )
    return _Law(*baseline.likelihood(builder.frame, response), {"baseline": names})
