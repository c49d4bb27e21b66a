"""A study's model with the outcomes of some rows taken out."""

from dataclasses import replace
from typing import Any

import numpy as np

from mismeasure.arrays import Array
from mismeasure.exceptions import ModelError
from mismeasure.model.description import Equation, Latent, Model
from mismeasure.model.likelihoods import ReplicatesLikelihood
from mismeasure.model.likelihoods.categorical import InClassLikelihood
from mismeasure.model.roles import Role
from mismeasure.study.formula.parser import parse_terms
from mismeasure.study.outcome import OUTCOME
from mismeasure.study.study import Study


def read_given_outcome(study: Study) -> list[str]:
    """The true covariates whose measurements are modelled as depending on the outcome."""
    outcomes, names = set(study.specification.outcomes), []
    for name, error in study.specification.errors.items():
        terms = [column for text in error.indirect.values() if text for column in parse_terms(text).covariates]
        partners = [other for pair in study.specification.correlated_errors if name in pair for other in pair]
        if name not in outcomes and outcomes & {error.differential, *terms, *partners}:
            names.append(name)
    return names


def withhold(study: Study, chosen: Array) -> Model:
    """Measurements of the outcome go with it, and so do those that depend on it, which would give it away."""
    outcomes = [name for name in study.specification.outcomes if name in study.variables]
    owners = [*outcomes, *read_given_outcome(study)]
    for name in owners:
        if study.variables[name].units.groups is not None:
            raise ModelError(f"Rows share the readings of {name!r}, which depend on the outcome: none can be left out.")
    table = study.table
    hidden = [e for e in table.equations if e.name == OUTCOME or (e.owner in owners and e.role != Role.EXPOSURE)]
    hidden += [equation for equation in table.equations if equation.role == Role.COMPETING]
    unknown = {*outcomes, *(e.response for e in hidden if isinstance(e.response, str) and e.role == Role.CENSORED)}
    equations = tuple(unobserved(equation, chosen) if equation in hidden else equation for equation in table.equations)
    latents = tuple(_unknown(latent, chosen) if latent.name in unknown else latent for latent in table.latents)
    table = replace(table, equations=equations, latents=latents)
    return replace(study.model, tables=tuple(table if one.name == table.name else one for one in study.model.tables))


def unobserved(equation: Equation, chosen: Array) -> Equation:
    if isinstance(equation.likelihood, InClassLikelihood) and equation.design is not None:
        return replace(equation, design=equation.design * ~chosen[:, None])  # which counts the ratings
    if isinstance(equation.response, str):
        return equation
    likelihood = equation.likelihood
    if isinstance(likelihood, ReplicatesLikelihood):
        totals: dict[str, Any] = {
            name: np.where(chosen, 0.0, getattr(likelihood, name)) for name in ("count", "scatter", "log_weights")
        }
        likelihood = replace(likelihood, **totals)
    return replace(equation, likelihood=likelihood, response=np.where(chosen, np.nan, equation.response))


def _unknown(latent: Latent, chosen: Array) -> Latent:
    def blanked(values: Array | None, blank: float) -> Array | None:
        return None if values is None else np.where(chosen, blank, values)

    known, lower, upper = map(blanked, (latent.known, latent.lower, latent.upper), (np.nan, -np.inf, np.inf))
    return replace(latent, known=known, lower=lower, upper=upper)
