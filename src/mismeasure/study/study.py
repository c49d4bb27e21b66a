"""A compiled study, which keeps all that it learnt from its data and so can be replayed."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mismeasure.arrays import Array
from mismeasure.exceptions import DataError, ModelError, suggest
from mismeasure.model.description import Equation, Model
from mismeasure.study import limits
from mismeasure.study.checks.identification import check_identified
from mismeasure.study.covariates.exposure import Exposure
from mismeasure.study.covariates.measurement import Measurement
from mismeasure.study.covariates.ordering import exposure_terms
from mismeasure.study.covariates.variables import Variable, bring, read_variable
from mismeasure.study.data.frames import Frame, Source
from mismeasure.study.data.missing_codes import refuse_codes
from mismeasure.study.families.outcome import OUTCOME, add_outcome
from mismeasure.study.families.response import Response, read_response
from mismeasure.study.formula.parser import Terms
from mismeasure.study.predictor.builder import Builder
from mismeasure.study.rows import KeptRows, select_rows
from mismeasure.study.spec.specification import Specification, specify


@dataclass(frozen=True, eq=False)
class Study:
    """`model` is what the engine fits. Its table "rows" holds the rows that were kept, in the data's order."""

    specification: Specification
    rows: KeptRows
    variables: Mapping[str, Variable]
    given: Mapping[str, Terms]
    response: Response
    builder: Builder
    model: Model

    @property
    def outcome(self) -> Equation:
        return next(equation for equation in self.builder.rows.equations if equation.name == OUTCOME)

    @property
    def numeric(self) -> Iterator[tuple[Frame, str, bool]]:
        """Each column of data that the model takes as numbers, with its table and whether it is a measurement."""
        specification = self.specification
        plain = {*specification.outcomes, *specification.covariates, *specification.exposures}
        measured = {column for name, variable in self.variables.items() for column in (name, *variable.error.columns)}
        frames = [sample.table for variable in self.variables.values() for sample in variable.samples]
        for frame in dict.fromkeys([*frames, *(sheet.frame for sheet in self.builder.sheets.values())]):
            yield from ((frame, name, name in measured) for name in frame.numeric if name in plain | measured)

    def refuse_codes(self, fitted: "Study | None" = None) -> None:
        """The rows of a replay are judged beside those that were `fitted`."""
        known = {name: frame.numeric[name] for frame, name, _ in reversed(list(fitted.numeric))} if fitted else {}
        for frame, name, is_reading in self.numeric:
            allowed = self.specification.allow_values
            refuse_codes(frame, name, frame.numeric[name], allowed, is_reading and not fitted, known.get(name))

    def replay(self, data: Any, readings: Mapping[str, Any] | None = None) -> "Study":
        """The same model, with the same levels, knots and priors, on new rows whose outcome is never read.

        A measurement that the rows lack counts as empty, and a column named after a true variable holds its exact
        value. `readings` gives a variable's long-form table for these rows.
        """
        source, errors = Source(data, "the new data"), {}
        for name, error in self.specification.errors.items():
            if name not in self.specification.outcomes:
                errors[name] = replace(error, external=None, readings=(readings or {}).get(name))
        builder = Builder(source, self.specification.priors, self.builder.learnt, is_replay=True)
        specification, rows = replace(self.specification, errors=errors), KeptRows.all_of(source)
        return assemble(builder, specification, rows, np.zeros(source.rows, dtype=bool))

    def plain(self, values: Mapping[str, Array]) -> Model:
        """The outcome model alone, with its own priors, taking `values` as the exact true variables.

        Each has an entry for every kept row, on the scale of the formula; a row with NaN in one is left out.
        """
        frame, specification = self.rows.frame, self.specification
        builder = Builder(frame, specification.priors, self.builder.learnt, is_replay=True)
        usable = np.ones(frame.rows, dtype=bool)
        for name in [*specification.outcomes, *specification.formula.terms.covariates]:
            if name in self.variables:
                if name not in values or np.shape(values[name]) != (frame.rows,):
                    raise DataError(f"{name!r} needs one value for each of the {frame.rows:,} rows in the fit.")
                builder.rows.scope.values[name] = np.asarray(values[name], dtype=float)
                usable &= ~np.isnan(builder.rows.scope.values[name])
        if not (usable & self.response.seen).any():
            raise DataError("No row has both an outcome and a value of every true variable.")
        add_outcome(builder, specification, read_response(builder, specification, usable))
        return builder.model()


def compile_study(formula: str, data: Any, **options: Any) -> Study:
    """The options are those of `specify`."""
    specification, rows = select_rows(*specify(formula, data, **options))
    limits.within(len(specification.errors), limits.TRUE_VARIABLES, "true variables")
    builder = Builder(rows.frame, specification.priors)
    study = assemble(builder, specification, rows, np.ones(rows.frame.rows, dtype=bool))
    for name in specification.priors:
        if name not in builder.parameters:
            raise ModelError(f"`priors` names {name!r}, which is not a parameter. {suggest(name, builder.parameters)}")
    study.refuse_codes()
    check_identified(builder, specification, study.response, study.variables)
    return study


def assemble(builder: Builder, specification: Specification, rows: KeptRows, usable: Array) -> Study:
    variables = {name: read_variable(builder, name, error, rows.source) for name, error in specification.errors.items()}
    given = builder.learn("given", lambda: exposure_terms(specification, variables))
    outcomes = [name for name in variables if name not in given]
    bring(builder.rows, specification.formula.terms.covariates, variables)
    for name in outcomes:
        usable = usable & variables[name].evidence.is_informed
    response = read_response(builder, specification, usable)
    add_outcome(builder, specification, response)
    for name in [*outcomes, *given]:
        _add_variable(builder, variables[name], given.get(name), variables)
    ordered = {name: variables[name] for name in [*outcomes, *given]}
    return Study(specification, rows, ordered, given, response, builder, builder.model())


def _add_variable(builder: Builder, variable: Variable, given: Terms | None, variables: Mapping[str, Variable]) -> None:
    """An outcome has no `given` terms, as the formula is its law."""
    kind = variable.error.kind
    for sample in variable.samples:
        exposure = Exposure(builder, variable, sample)
        if given is None:
            exposure.add_latent()
        elif kind == "berkson":
            exposure.add_berkson()
        else:
            exposure.add_law(given, variables)
        measurement = Measurement(builder, variable, sample, exposure.read)
        if kind == "misclassified":
            measurement.add_tests()
        elif kind == "calibrated":
            variable.error.calibration.attach(builder, variable)
        elif kind != "berkson" and variable.error.measured:
            measurement.add_readings()
        if kind == "mixture":
            exposure.add_mixture()
        measurement.add_indirect(given or Terms(((),)), variables)
