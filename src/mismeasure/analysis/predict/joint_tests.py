"""Wald tests that several of the outcome's coefficients, or combinations of them, are all zero."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from mismeasure.analysis.predict.coefficients import Coefficients
from mismeasure.analysis.predict.contrasts import FormulaCovariate, covariate_names, mean_design
from mismeasure.arrays import Array
from mismeasure.exceptions import ModelError, suggest
from mismeasure.study.formula.expressions import variables
from mismeasure.study.formula.model_matrix import Column
from mismeasure.study.study import Study

ROUNDING = 1e-9


def joint_tests(coefficients: Coefficients, terms: Any) -> pd.DataFrame:
    study = coefficients.study
    if terms is None or (isinstance(terms, str) and terms in covariate_names(study)):
        names = covariate_names(study) if terms is None else [terms]
        hypotheses = dict(pair for name in names for pair in _about(FormulaCovariate(study, name)))
    else:
        terms = list(terms) if pd.api.types.is_list_like(terms) else [terms]
        chosen = sorted({position for term in terms for position in _positions(study, term)})
        hypotheses = {", ".join(terms): np.eye(len(study.design))[chosen]} if terms else {}
    if not hypotheses:
        raise ModelError("There is no term to test.")
    rows = [_wald(*coefficients.moments(weights)) for weights in hypotheses.values()]
    return pd.DataFrame(rows, pd.Index(list(hypotheses), name="test"), ["chi2", "df", "p"])


def _positions(study: Study, term: Any) -> list[int]:
    """Of every column in a covariate, of one coefficient, or of the columns of an interaction such as "x:group"."""
    names = [column.name for column in study.design]
    if isinstance(term, str) and term in covariate_names(study):
        return FormulaCovariate(study, term).positions
    if term in names:
        return [names.index(term)]
    wanted = {part.strip() for part in str(term).split(":")}
    if found := [j for j, column in enumerate(study.design) if set(variables(*column.factors)) == wanted]:
        return found
    raise ModelError(f"The formula has no term {term!r}. {suggest(term, [*covariate_names(study), *names])}")


def _about(covariate: FormulaCovariate) -> Iterator[tuple[str, Array]]:
    """That it has no effect, that its effect is a straight line, and that it has no interaction."""
    name, design, each = covariate.name, covariate.study.design, np.eye(len(covariate.study.design))
    yield name, each[covariate.positions]
    if not covariate.levels and 0 < len(bends := _bends(covariate)) < len(covariate.positions):
        yield f"{name}: non-linear part", bends
    shared = [j for j in covariate.positions if len(variables(*design[j].factors)) > 1]
    if 0 < len(shared) < len(covariate.positions):
        yield f"{name}: interactions", each[shared]


def _bends(covariate: FormulaCovariate) -> Array:
    """The combinations that vanish when the curve is a line, whatever it is multiplied by.

    A spline's basis has no column of its own for the line, so they are found as the row space of what a line leaves of
    the columns, on a grid.
    """
    study, name, groups = covariate.study, covariate.name, dict[frozenset, dict[int, Column]]()
    for j, column in zip(covariate.positions, covariate.design):
        own = tuple(factor for factor in column.factors if name in variables(factor))
        groups.setdefault(frozenset(column.factors) - set(own), {})[j] = Column(column.name, own)
    grid = np.unique(np.quantile(covariate.sample, np.linspace(0, 1, 20 + 4 * len(covariate.design))))
    line, found = np.linalg.qr(np.column_stack([np.ones(len(grid)), grid - grid.mean()]))[0], []
    for columns in groups.values():
        curves = np.array([mean_design(study, {name: value}, tuple(columns.values())) for value in grid])
        size = np.maximum(np.linalg.norm(curves, axis=0), 1e-300)
        _, values, axes = np.linalg.svd((curves - line @ (line.T @ curves)) / size, full_matrices=False)
        found.append((axes[values > ROUNDING] * size) @ np.eye(len(study.design))[list(columns)])
    return np.vstack(found)


def _wald(mean: Array, covariance: Array) -> tuple[float, int, float]:
    """What is fixed is not tested, and what is unbounded cannot be."""
    sd = np.sqrt(np.diag(covariance))
    if not np.isfinite(sd).all():
        return np.nan, len(mean), np.nan
    free = sd > ROUNDING * np.abs(mean)
    scores = mean[free] / sd[free]
    weights, _, rank, _ = np.linalg.lstsq((covariance / np.outer(sd, sd))[np.ix_(free, free)], scores, rcond=1e-12)
    return float(scores @ weights), int(rank), float(chdtrc(rank, scores @ weights))
