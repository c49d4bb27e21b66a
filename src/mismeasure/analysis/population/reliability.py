"""How well a variable's measurements follow its true values."""

import numpy as np
import pandas as pd

from mismeasure.analysis.population.draws import Members, Population
from mismeasure.analysis.predict.contrasts import FormulaCovariate, covariate_names, exact_columns
from mismeasure.arrays import Array
from mismeasure.exceptions import ModelError
from mismeasure.results.intervals import Interval
from mismeasure.results.sampling import summarise_draws
from mismeasure.study.covariates.naive import naive_values, single_reading
from mismeasure.study.formula.model_matrix import evaluate_design

LEAST_UNITS = 10


def reliability(population: Population, name: str, interval: Interval) -> pd.DataFrame:
    """Both are on the log scale under transform="log", unless the formula is linear in the variable itself."""
    study, variable = population.study, population.variable(name)
    if variable.levels or not (variable.error.measured or variable.error.indirect or variable.error.law.assigned):
        remedy = f" See fit.misclassification({name!r})." * bool(variable.levels and variable.error.measured)
        raise ModelError(f"{name!r} has no numerical measurement with error, and so no reliability.{remedy}")
    is_linear = name in covariate_names(study) and FormulaCovariate(study, name).is_linear
    is_log = variable.error.is_log and not (variable.error.is_lognormal or is_linear)
    others = evaluate_design(exact_columns(study), study.scope).T

    def paired(measured: Array, given: Array) -> tuple[Members, Array, Array]:
        """The residuals of the true and of the measured values."""
        members = population.members(name, ~np.isnan(measured + given.sum(1)))
        if len(members.rows) < LEAST_UNITS + given.shape[1]:
            raise ModelError(f"Too few units of the main study have a measurement of {name!r} for its reliability.")
        values = np.vstack([measured[members.rows], members.values])
        values, root = np.log(values) if is_log else values, np.sqrt(members.usual)
        given = given[members.rows] - members.usual @ given[members.rows]
        values = values - (values @ members.usual)[:, None]
        values -= (values * root) @ np.linalg.pinv(given * root[:, None]).T @ given.T
        return members, values[1:], values[0]

    draws = {"reliability": _squared_correlation(*paired(single_reading(variable).values, others[:, :0]))}
    if name in covariate_names(study):
        draws["attenuation"] = _slope(*paired(naive_values(variable).values, others))
    return interval.table(summarise_draws(np.column_stack(list(draws.values())), interval), pd.Index(draws, name=name))


def _slope(members: Members, true: Array, measured: Array) -> Array:
    draws = (members.drawn * true) @ measured / (members.drawn @ measured**2)
    return members.narrowed(draws, measured * (true - draws.mean() * measured))


def _squared_correlation(members: Members, true: Array, measured: Array) -> Array:
    """With standardised x and w, a unit's influence on their correlation r is x w - r (x^2 + w^2) / 2."""
    weighted = members.drawn * true
    variances = np.einsum("du,du->d", weighted, true), members.drawn @ measured**2
    correlation = weighted @ measured / np.sqrt(variances[0] * variances[1])
    x, w = true / np.sqrt(variances[0].mean()), measured / np.sqrt(variances[1].mean())
    return members.narrowed(correlation, x * w - correlation.mean() * (x**2 + w**2) / 2) ** 2
