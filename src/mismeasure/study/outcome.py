"""The outcome: its data, and its equation."""

from dataclasses import replace

import numpy as np

from mismeasure.arrays import Array
from mismeasure.exceptions import DataError, ModelError
from mismeasure.model.likelihoods import Likelihood
from mismeasure.study.data.frames import refuse_huge
from mismeasure.study.families.base import Family
from mismeasure.study.families.response import Response, scores_of
from mismeasure.study.formula.expressions import Expression, Special, variables
from mismeasure.study.formula.model_matrix import INTERCEPT, Design, freeze
from mismeasure.study.predictor.builder import Builder
from mismeasure.study.predictor.default_priors import Scale
from mismeasure.study.predictor.latent_terms import substitute
from mismeasure.study.predictor.random_effects import frailty_term, random_terms
from mismeasure.study.predictor.regression import Naming, Regression, design_of, finite_matrix
from mismeasure.study.predictor.structured_effects import structured_terms
from mismeasure.study.spec.specification import Specification

OUTCOME = "outcome"  # the name of its equation


def add_outcome(builder: Builder, specification: Specification, response: Response) -> Design:
    """Returns the columns that have a coefficient."""
    table, terms, family = builder.rows, specification.formula.terms, specification.family
    scale = builder.learn("scale", lambda: _scale(family, response))
    levels, strata = family.levels(builder, response), family.strata(builder, response)
    design = design_of(builder, table, "", terms.fixed if family.has_intercept else ((), *filter(None, terms.fixed)))
    design = tuple(column for column in design if family.has_intercept or column != INTERCEPT)
    required = response.seen if response.seen.any() else None
    regression = Regression(builder, table, design, Naming(), finite_matrix(design, table, required))
    regression.declare(scale, response.seen, "in the rows with an outcome", "Remove a term.", levels, strata)
    if not family.centres_columns:
        scale = replace(scale, centring=regression.uncentre())
    shares_values = bool(table.links or terms.groups or specification.effects)
    model = family.model(builder, replace(response, shares_values=shares_values), scale)
    if type(model.likelihood).working_response is Likelihood.working_response:  # so least squares can give no start
        for column in design:
            builder.start(column.name, 0.0 if column.order else scale.level)
    effects = random_terms(builder, table, terms.groups, Naming(), scale.unit)
    effects += structured_terms(builder, table, specification.effects, Naming(), scale.unit)
    effects += [frailty_term(builder)] if family.has_frailty else []
    predictor = replace(regression.predictor().plus(effects), offset=response.offset)
    builder.add(table, predictor.equation(OUTCOME, model.likelihood, model.response, **model.hyperparameters))
    return design


def _scale(family: Family, response: Response) -> Scale:
    if not response.seen.any():
        raise DataError(f"The outcome {response.label} is empty in every row.")
    return family.scale(response)


def read_response(builder: Builder, specification: Specification, usable: Array) -> Response:
    """The outcome in the `usable` rows. With none, the outcome's columns are not read and need not exist."""
    rows, (label, left) = builder.frame.rows, specification.formula.response
    parts = {"y": left}
    if isinstance(left, Special) and left.name == "Surv":
        parts = dict(zip(("event", "y", "entry"), reversed(left.arguments)))
    columns = {"y": np.full(rows, np.nan), "event": np.zeros(rows), "entry": np.zeros(rows), "trials": np.ones(rows)}
    labels = builder.learn("outcome's labels", lambda: specification.family.labels(builder.rows.scope, left))
    if (is_wanted := usable.any()) and labels:
        columns["y"] = np.append(scores_of(labels), np.nan)[builder.rows.scope.codes(left, labels)]
    elif is_wanted:
        columns |= {role: evaluate_outcome(builder, part, f"The outcome {label}") for role, part in parts.items()}
    seen = usable & ~np.isnan(columns["y"] + columns["event"] + columns["entry"])
    needed = seen if is_wanted else ~seen
    if specification.trials is not None and (
        is_wanted or all(n in builder.frame for n in variables(specification.trials))
    ):
        columns["trials"] = _filled(builder, specification.trials, "`trials`", needed)
    offsets = [_filled(builder, offset, "The offset", needed) for offset in specification.offsets]
    y = np.where(seen, columns.pop("y"), np.nan)
    finite = {role: np.where(np.isnan(values), 0.0, values) for role, values in columns.items()}
    offset, strata = np.sum(offsets, axis=0) if offsets else None, specification.formula.terms.strata
    latent = _latent_outcome(builder, specification)
    response = Response(
        builder.frame,
        label,
        y,
        **finite,
        offset=offset,
        strata=strata,
        latent=latent,
        labels=labels,
        shares_values=False,
    )
    specification.family.check(response)
    return response


def evaluate_outcome(builder: Builder, expression: Expression, what: str) -> Array:
    scope = builder.rows.scope
    values = scope.column(builder.learn(("frozen", expression), lambda: freeze(expression, scope)))
    if not isinstance(expression, str) and (bad := ~np.isfinite(values)).any():
        for name in variables(expression):
            bad &= ~np.isnan(scope.values[name]) if name in scope.values else ~scope.frame.empty(name)
        remedy = "Look for a division by zero, or the logarithm of a value that is not positive."
        scope.frame.refuse(bad, f"{what} is not a finite number", remedy)
    refuse_huge(scope.frame, values, what)
    return values


def _filled(builder: Builder, expression: Expression, what: str, needed: Array) -> Array:
    values = evaluate_outcome(builder, expression, what)
    builder.frame.refuse(np.isnan(values) & needed, f"{what} is empty", "Fill those cells in.")
    return np.where(np.isnan(values), 0.0, values)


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
