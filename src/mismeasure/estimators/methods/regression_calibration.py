"""Regression calibration."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from mismeasure.arrays import Array
from mismeasure.estimators.optimise.maximum_likelihood import maximise
from mismeasure.estimators.optimise.surface import Surface
from mismeasure.estimators.two_stage import parts
from mismeasure.estimators.two_stage.base import Stage, TwoStage
from mismeasure.estimators.variance.sandwich import second_stage
from mismeasure.estimators.variance.solution import Solution
from mismeasure.inference import LogPosterior, latent_moments
from mismeasure.model.description import Model
from mismeasure.model.independence import IndependentUnits
from mismeasure.study.covariates.variable import Variable
from mismeasure.study.data.tables import used_columns
from mismeasure.study.outcome import OUTCOME
from mismeasure.study.spec.specification import one_of
from mismeasure.study.study import Study

NODES = 25


@dataclass(frozen=True)
class RC(TwoStage):
    """Replaces each term in a true value by its mean given the measurements and the error-free covariates.

    use: "all" conditions on every measurement (RC2), and "first" on the main one alone (RC1). Either way all of them
        estimate the size of the error, and a validated value is kept.
    """

    use: str = "all"
    name, title = "rc", "Regression calibration"

    def __post_init__(self) -> None:
        super().__post_init__()
        one_of(self.use, ("all", "first"), "`use`")

    def check(self, study: Study) -> None:
        super().check(study)
        for term in study.outcome.terms:
            true = [name for name in term.variables if name in study.variables]
            if len(set(true)) > 1:
                self.refuse(f"{term.coefficient!r} combines true values, whose means do not give its own")
            is_curved = len(true) > 1 or any(not isinstance(factor, str) for factor in term.factors)
            if is_curved and not study.variables[true[0]].is_factor and not _is_normal(study):
                self.refuse(f"{term.coefficient!r} is not linear, and {true[0]!r} is not normal given its measurements")
        if self.use == "first" and any(v.error.readings is not None for v in study.variables.values()):
            self.refuse("readings in long form have no main one", "RC(use='all')")

    def solve(
        self, study: Study, nuisance: Solution, independent: IndependentUnits | None, rng: np.random.Generator
    ) -> Stage:
        informant = study if self.use == "all" else _with_main_readings(study)
        calibration = _Calibration(study, parts.restricted(informant.model, parts.measurement_equations(informant)))
        model = calibration.model(nuisance.values, refine=True)
        maximum = maximise(model, parts.empty_pieces(model))

        def surface_at(values: Mapping[str, float]) -> Surface:
            return Surface(
                LogPosterior(calibration.model(values), prior=False), maximum.surface.guess, maximum.surface.held
            )

        read = nuisance.only(np.isin(nuisance.names, calibration.target.coordinates.names))
        given = "all its measurements" if self.use == "all" else "its main measurement"
        note = f"Each term in a true value is replaced by its mean given {given}."
        return Stage(second_stage(maximum, read, surface_at, independent), int(study.response.seen.sum()), note, {})


def _is_normal(study: Study) -> bool:
    """Whether the true values are jointly normal given the measurements."""
    latents = [latent for table in study.model.tables for latent in table.latents]
    return all(v.lower is None and v.upper is None for v in latents) and all(
        equation.likelihood.is_gaussian
        and all(len(term.factors) <= 1 and all(isinstance(f, str) for f in term.factors) for term in equation.terms)
        for equation in parts.measurement_equations(study).values()
    )


def _with_main_readings(study: Study) -> Study:
    table = used_columns(study.rows.frame)
    return study.replay(table.drop(columns=[c for v in study.variables.values() for c in _lesser(v, table)]))


def _lesser(variable: Variable, table: pd.DataFrame) -> list[str]:
    """The columns to forget. The main measurement is the one that most rows have, and the first among equals."""
    error = variable.error
    measurements = [
        column for column in (*filter(None, [error.law.assigned]), *error.measured, *error.indirect) if column in table
    ]
    if error.reads_own_column:
        return measurements
    candidates = [column for column in measurements if column not in error.instruments]
    main = max(candidates, key=lambda column: table[column].count(), default=None)
    stray = [variable.name] * (variable.name in table and variable.name not in error.columns)
    return [column for column in measurements if column != main] + stray


class _Calibration:
    """The outcome's model with its true terms replaced by their means under `measurements`."""

    def __init__(self, study: Study, measurements: Model) -> None:
        self.study, self.target = study, LogPosterior(measurements, prior=False)
        self.equations = parts.outcome_equations(study)
        self.true = {name for term in study.outcome.terms for name in term.variables if name in study.variables}

    def model(self, values: Mapping[str, float], refine: bool = False) -> Model:
        coordinates = self.target.coordinates
        point = coordinates.internal(np.array([[values[name] for name in coordinates.names]]))
        if refine:
            self.target.refine(point, np.zeros((coordinates.size, 0)))
        laws = {
            name: _Law(self.study.variables[name], *latent_moments(self.target, name, point, np.ones(1)))
            for name in self.true
        }
        outcome = parts.substituted(self.study.outcome, self.true, partial(_mean_product, laws))
        return parts.restricted(self.study.model, self.equations | {OUTCOME: outcome})


class _Law(NamedTuple):
    """What `latent_moments` gives of a variable."""

    variable: Variable
    centre: Array
    moments: Array


def _mean_product(laws: Mapping[str, _Law], factors: list[parts.LatentFactor]) -> Array:
    name = parts.variables_in(factors)[0]
    variable, centre, moments = laws[name]
    moments = moments[:, variable.units.codes]
    if variable.is_factor:
        return (moments * parts.product_at({name: np.indices(moments.shape, dtype=float)[0]}, factors)).sum(0)
    mean, sd = centre[variable.units.codes] + moments[0], np.sqrt(np.maximum(moments[1] - moments[0] ** 2, 0))
    if factors == [name]:
        return mean
    nodes, weights = np.polynomial.hermite_e.hermegauss(NODES)
    return weights @ parts.product_at({name: mean + sd * nodes[:, None]}, factors) / weights.sum()
