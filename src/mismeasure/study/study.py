"""A compiled study, which keeps all that it learnt from its data and so can be replayed."""

from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from mismeasure.arrays import Array
from mismeasure.exceptions import DataError, ModelError, suggest
from mismeasure.model.description import Equation, Model, Table
from mismeasure.model.parameters import Parameter
from mismeasure.model.roles import Role
from mismeasure.study import limits
from mismeasure.study.checks.agreement import check_agreement
from mismeasure.study.checks.copied import refuse_copied
from mismeasure.study.checks.identification import Identification
from mismeasure.study.competing import add_competing, cause_name, with_few_pieces
from mismeasure.study.covariates.contrasts import paired_errors
from mismeasure.study.covariates.laws.base import OutcomeLaw
from mismeasure.study.covariates.ordering import exposure_terms
from mismeasure.study.covariates.reading import read_variable
from mismeasure.study.covariates.variable import Variable, bring
from mismeasure.study.covariates.writer import SampleWriter
from mismeasure.study.data.frames import Frame, Source
from mismeasure.study.data.missing_codes import refuse_codes
from mismeasure.study.families.base import Family
from mismeasure.study.families.response import Response
from mismeasure.study.formula.model_matrix import Design
from mismeasure.study.formula.parser import Terms
from mismeasure.study.formula.scope import Scope
from mismeasure.study.outcome import OUTCOME, add_outcome, read_response
from mismeasure.study.predictor.builder import Builder, RandomEffect
from mismeasure.study.predictor.random_effects import AT_MEANS
from mismeasure.study.predictor.units import ROWS, Units, levels_of
from mismeasure.study.residuals.correlation import Occasion, correlate, correlation_name
from mismeasure.study.rows import KeptRows, select_rows
from mismeasure.study.spec.specification import Specification, specify
from mismeasure.study.survey.sample import SurveySample
from mismeasure.study.trajectory.drift import refuse_drift
from mismeasure.study.trajectory.joint import Joint, JointWriter


@dataclass(frozen=True, eq=False)
class Study:
    """`model` is what the engine fits. Its table "rows" holds the rows that were kept, in the data's order.

    `design` has the outcome's columns that have a coefficient, and `scope` evaluates them at rough true values.
    `stated` names the parameters whose prior or value the caller gave. `units` has those of every table, and
    `long_tables` each true variable's `readings`. `widenings` say how the data widened the model that was written.
    If they contradict the form of its outcome, `imputer` is the wider study from which the true values are inferred.
    `joint` has the paths of any trajectories, which are not among the `variables`.
    """

    specification: Specification
    rows: KeptRows
    variables: Mapping[str, Variable]
    given: Mapping[str, Terms]
    response: Response
    model: Model
    design: Design
    scope: Scope
    effects: Mapping[str, RandomEffect]
    stated: frozenset[str]
    units: Mapping[str, Units]
    long_tables: Mapping[str, Frame]
    learnt: Mapping[Hashable, Any]
    joint: Joint | None = None
    widenings: tuple[str, ...] = ()
    imputer: "Study | None" = None

    @property
    def family(self) -> Family:
        return self.specification.family

    @property
    def survey(self) -> SurveySample | None:
        return self.rows.survey

    @property
    def is_joint(self) -> bool:
        """Whether a marker changes over time, or causes compete."""
        return bool(self.joint or self.specification.formula.terms.competing)

    @property
    def scored(self) -> tuple[str, ...]:
        """The outcome and any competing causes, by name."""
        formula = self.specification.formula
        return (formula.response.name, *map(cause_name, formula.terms.competing))

    @cached_property
    def parameters(self) -> Mapping[str, Parameter]:
        return {parameter.name: parameter for parameter in self.model.parameters}

    def names(self, role: Role) -> list[str]:
        """Of the parameters that have this role."""
        return [parameter.name for parameter in self.model.parameters if parameter.role == role]

    @property
    def table(self) -> Table:
        """That of the data's own rows."""
        return self.table_of(self.units[ROWS])

    def table_of(self, units: Units) -> Table:
        return next(table for table in self.model.tables if table.name == units.name)

    @property
    def shared(self) -> list[str]:
        """The latents and fields that rows read from elsewhere."""
        return [link.source for link in self.table.links]

    @property
    def outcome(self) -> Equation:
        return next(equation for equation in self.table.equations if equation.name == OUTCOME)

    @property
    def numeric(self) -> Iterator[tuple[Frame, str, bool]]:
        """Each column of data that the model takes as numbers, with its table and whether it is a measurement."""
        specification = self.specification
        plain = {*specification.outcomes, *specification.covariates, *specification.exposures}
        measured = {column for name, variable in self.variables.items() for column in (name, *variable.error.columns)}
        frames = [sample.source for variable in self.variables.values() for sample in variable.samples]
        for frame in dict.fromkeys([*frames, *(units.frame for units in self.units.values())]):
            yield from ((frame, name, name in measured) for name in frame.numeric if name in plain | measured)

    def refuse_codes(self, fitted: "Study | None" = None) -> None:
        """The rows of a replay are judged beside those that were `fitted`."""
        known = {name: frame.numeric[name] for frame, name, _ in reversed(list(fitted.numeric))} if fitted else {}
        allowed, columns = self.specification.allow_values, list(self.numeric)
        for frame, name, is_reading in columns:
            others = [frame.numeric[other] for own, other, _ in columns if own is frame and other != name]
            refuse_codes(frame, name, frame.numeric[name], allowed, is_reading and not fitted, known.get(name), others)

    def check_identified(self, stated: Collection[str], with_agreement: bool = True) -> None:
        """Refuse data that contradict the design, and a parameter that neither it nor what is `stated` decides."""
        specification, terms = self.specification, self.specification.formula.terms
        known_noise = self.family.has_known_noise(self.response, stated)
        roles = specification.outcomes, terms.covariates, self.response.seen
        weights = {table.name: table.weights for table in self.model.tables if table.weights is not None}
        check = Identification(self.parameters, stated, specification.priors, *roles, known_noise, weights)
        for label in (":".join(group.columns) for group in terms.groups):
            name = f"sd({label})"
            is_open = check.is_open(name) or check.is_open(name + AT_MEANS)
            if is_open and not check.outcome_measures(self.units[levels_of(label)]) and not self.family.allows_frailty:
                cause = "its levels have one outcome each, or are those of another random effect"
                check.refuse(name, cause, "remove the term")
        if self.joint:
            self.joint.check(specification, self.long_tables, stated)
        for variable in self.variables.values():
            if with_agreement:
                check_agreement(check, variable, specification.allow_values)
                refuse_copied(variable, terms.groups if variable.name in self.given else (), specification.priors)
            for part in sorted(variable.error.parts, key=lambda part: part.role != Role.INDIRECT):
                part.check(check, variable)
        for pair in filter(lambda pair: check.is_open(correlation_name(pair)), specification.correlated_errors):
            if (
                not set(pair) <= set(self.variables)
                or len(paired_errors(*map(self.variables.__getitem__, pair))[0]) < 3
            ):
                cause = "fewer than 3 rows have replicates or exact values of both"
                check.refuse(correlation_name(pair), cause, "give it as a number or a column")

    def with_parameters(self, parameters: Sequence[Parameter]) -> "Study":
        """With these in place of its own of the same names, in this order, here and in any replay."""
        kept = tuple(
            replace(p, role=self.parameters[p.name].role, owner=self.parameters[p.name].owner) for p in parameters
        )
        learnt = dict(self.learnt)
        learnt.update((("parameter", parameter.name), parameter) for parameter in kept)
        return replace(self, model=replace(self.model, parameters=kept), learnt=learnt)

    def replay(self, data: Any, readings: Mapping[str, Any] | None = None) -> "Study":
        """The same model, with the same levels, knots and priors, on new rows whose outcome is never read.

        A measurement that the rows lack counts as empty, and a column named after a true variable holds its exact
        value. `readings` gives a variable's long-form table for these rows.
        """
        source, errors = Source(data, "the new data"), {}
        for name, error in self.specification.errors.items():
            if name not in self.specification.outcomes:
                errors[name] = error.with_options(external=None, readings=(readings or {}).get(name))
        builder = Builder(source, self.specification.priors, dict(self.learnt), is_replay=True)
        markers = self.specification.trajectories.items()
        trajectories = {name: error.with_options(readings=(readings or {}).get(name)) for name, error in markers}
        specification = replace(self.specification, errors=errors, trajectories=trajectories)
        rows = KeptRows.all_of(source)
        return assemble(builder, specification, rows, np.zeros(source.rows, dtype=bool))

    def informative_rows(self, among: Array | bool = True) -> float:
        """The rows that have an outcome, or their events if those are fewer."""
        response = replace(self.response, y=np.where(among, self.response.y, np.nan))
        events, rows = self.family.events(response), int(response.seen.sum())
        return rows if events is None else min(events, rows)

    def plain(self, values: Mapping[str, Array]) -> Model:
        """The outcome model alone, with its own priors, taking `values` as the exact true variables.

        Each has an entry for every kept row, on the scale of the formula; a row with NaN in one is left out.
        """
        frame, specification = self.rows.frame, self.specification
        builder = Builder(frame, specification.priors, dict(self.learnt), is_replay=True)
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
        return self.rows.weighted(builder.model())


def compile_study(formula: str, data: Any, is_checked: bool = True, **options: Any) -> Study:
    """The options are those of `specify`. A saved fit has passed the checks of its day, and meets no later ones."""
    specification, rows = select_rows(*specify(formula, data, **options))
    limits.within(len(specification.errors), limits.TRUE_VARIABLES, "true variables")
    builder = Builder(rows.frame, specification.priors)
    study = assemble(builder, specification, rows, np.ones(rows.frame.rows, dtype=bool))
    for name in specification.priors:
        if name not in builder.parameters:
            raise ModelError(f"`priors` names {name!r}, which is not a parameter. {suggest(name, builder.parameters)}")
    if is_checked:
        study.refuse_codes()
        for name in study.variables.keys() & study.long_tables.keys() if study.family.is_survival else ():
            refuse_drift(study.variables[name], study.long_tables[name], study.response)
        study.check_identified(study.stated)
    return study


def assemble(builder: Builder, specification: Specification, rows: KeptRows, usable: Array) -> Study:
    variables = {name: read_variable(builder, name, error, rows.source) for name, error in specification.errors.items()}
    given = builder.learn("given", lambda: exposure_terms(specification, variables))
    outcomes = [name for name in variables if name not in given]
    bring(builder.rows, specification.formula.terms.covariates, variables)
    for name in outcomes:
        if (levels := variables[name].levels) not in (None, (0, 1)):
            raise DataError(f"The misclassified outcome {name!r} has the levels {levels}. Code it as 0/1 or yes/no.")
        if variables[name].levels not in (None, (0, 1)) and (variables[name].is_factor or variables[name].error.direct):
            raise DataError(f"The outcome {name!r} has the levels {variables[name].levels}. Code it as 0/1 or yes/no.")
        usable = usable & variables[name].observed.is_informed
    response = read_response(builder, specification, usable)
    if specification.trajectories or specification.formula.terms.competing:
        specification = with_few_pieces(specification, response)
    paths = JointWriter(builder, specification, response, rows.source) if specification.trajectories else None
    design = add_outcome(builder, specification, response)
    if specification.formula.terms.competing:
        add_competing(builder, specification, response)
    joint = paths.finish() if paths else None
    ordered = {name: variables[name] for name in [*outcomes, *given]}
    correlated = {name for pair in specification.correlated_errors for name in pair}
    occasions = [Occasion(name, 0, builder.rows.equations[-1]) for name in correlated - set(variables)]
    for name, variable in ordered.items():
        own = occasions if name in correlated else None
        _add_variable(builder, specification, variable, given.get(name), variables, own)
    if correlated:
        correlate(builder, specification.correlated_errors, occasions)
    units = {name: table.units for name, table in builder.tables.items()}
    built = (
        rows.weighted(builder.model()),
        design,
        builder.rows.scope,
        builder.effects,
        frozenset(builder.stated),
        units,
    )
    return Study(specification, rows, ordered, given, response, *built, builder.long_tables, builder.learnt, joint)


def _add_variable(
    builder: Builder,
    specification: Specification,
    variable: Variable,
    given: Terms | None,
    variables: Mapping[str, Variable],
    occasions: list[Occasion] | None,
) -> None:
    """An outcome has no `given` terms, as the formula is its law. An external study of it has only a level."""
    if occasions is not None and variable.units.groups is not None:
        raise ModelError(f"Rows share each value of {variable.name!r}, so its errors cannot be correlated with others.")
    law, *measurements = variable.error.parts
    for sample in variable.samples:
        own = occasions if sample is variable.samples[0] else None
        writer = SampleWriter(builder, variable, sample, given or Terms(((),)), variables, specification.effects, own)
        for part in (OutcomeLaw() if given is None and writer.is_main else law, *measurements):
            with builder.writing(part.role, variable.name):
                part.write(writer)
