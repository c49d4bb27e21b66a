"""The first stage of regression calibration, SIMEX and expected estimating equations: the measurements' parameters."""

from dataclasses import replace

import numpy as np

from mismeasure.estimators.optimise.maximum_likelihood import maximise
from mismeasure.estimators.two_stage.moments import mixture_moments
from mismeasure.estimators.two_stage.parts import measurement_equations, restricted
from mismeasure.estimators.variance.sandwich import unit_scores
from mismeasure.estimators.variance.solution import Solution
from mismeasure.model.description import Equation, Model, Term
from mismeasure.model.independence import IndependentUnits
from mismeasure.model.likelihoods import GaussianLikelihood
from mismeasure.model.parameters import Parameter
from mismeasure.model.priors import GaussianPrior, PCPrecision
from mismeasure.study.covariates.variable import Variable
from mismeasure.study.study import Study

UNREAD = GaussianPrior(0.0, 1e50)  # marks a parameter as free


def estimate_nuisance(study: Study, independent: IndependentUnits | None, anchor: str) -> Solution:
    """By moments: in closed form where there is one, and else from the score of the measurements' own equations.

    For continuous measurements that score matches means and covariances, so it does not need them to be normal.
    """
    model = restricted(study.model, measurement_equations(study))
    wanted = [parameter.name for parameter in model.parameters if parameter.is_free]
    if not wanted:
        nothing = np.zeros(0, bool)
        return Solution([], nothing, np.zeros(0), np.zeros((independent.count if independent else 0, 0)), nothing)
    if solution := mixture_moments(study, wanted, independent, anchor):
        return solution
    if any(_needs_outcome(study, variable) for variable in study.variables.values()):
        model = _with_linear_outcome(study, model)
    maximum = maximise(model)
    solution = Solution.at(maximum, unit_scores(maximum, independent) if independent else None)
    return solution.only(np.isin(solution.names, wanted))


def _is_free(study: Study, name: str) -> bool:
    return name in study.parameters and study.parameters[name].is_free


def _is_validated(variable: Variable) -> bool:
    return any(not np.isnan(sample.observed.exact).all() for sample in variable.samples)


def has_open_berkson(study: Study, variable: Variable) -> bool:
    return _is_free(study, f"{variable.name}~berkson_sd") and not _is_validated(variable)


def _needs_outcome(study: Study, variable: Variable) -> bool:
    """Two measurements of a value cannot separate their noises from its spread. The outcome serves as a third."""
    is_replicated = _is_validated(variable) or any(sample.observed.counts.max() > 1 for sample in variable.samples)
    is_open = _is_free(study, f"{variable.name}~error_sd") and not is_replicated
    return (is_open and len(variable.error.indirect) == 1) or (
        has_open_berkson(study, variable) and len(variable.error.surrogates) == 1
    )


def _with_linear_outcome(study: Study, model: Model) -> Model:
    """Adds the least-squares regression of the outcome on the true values and the error-free terms."""
    outcome, response, rows = study.outcome, study.family.linear_response(study.response), study.table
    columns = [] if outcome.design is None else list(outcome.design.T)
    columns += [np.ones(rows.rows)] * (not study.family.has_intercept)
    true = [name for name in study.specification.formula.terms.covariates if name in study.variables]
    names = [f"\0{k}" for k in range(len(columns) + len(true))]
    known, slopes = tuple(names[: len(columns)]), names[len(columns) :]
    terms, design = tuple(Term(s, (name,)) for s, name in zip(slopes, true)), np.array(columns).T if columns else None
    equation = Equation("\0", GaussianLikelihood(), response, design, known, terms, None, {"sigma": "\0sigma"})
    spread = Parameter("\0sigma", PCPrecision(float(np.nanstd(response)), 0.5), "sd")
    parameters = (*model.parameters, *(Parameter(name, UNREAD) for name in names), spread)
    tables = tuple(
        replace(t, equations=(*t.equations, equation)) if t.name == rows.name else t for t in study.model.tables
    )
    whole = Model(parameters, tables, derived=model.derived)
    return restricted(whole, measurement_equations(study) | {equation.name: equation})
