"""One marker's path: a sum of functions of time, with fixed coefficients and with each person's own."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mismeasure.arrays import Array
from mismeasure.exceptions import DataError
from mismeasure.model.roles import Role
from mismeasure.study.covariates.error_model import ErrorModel
from mismeasure.study.data.frames import Frame, Source, Subset
from mismeasure.study.formula.expressions import Expression
from mismeasure.study.formula.model_matrix import INTERCEPT, Column, Design
from mismeasure.study.formula.parser import Grouped, Terms
from mismeasure.study.predictor.builder import Builder, TableBuilder
from mismeasure.study.predictor.default_priors import Scale
from mismeasure.study.predictor.random_effects import AT_MEANS, FAR_ORIGIN, effect_scales, less
from mismeasure.study.predictor.regression import Naming, Regression, design_of, finite_matrix
from mismeasure.study.predictor.units import Units
from mismeasure.study.trajectory.shapes import TimeFunction, split
from mismeasure.study.trajectory.visits import AtVisits, Visits, read_visits


class FixedTerm(NamedTuple):
    """The parameter `coefficient`, times a function of time, times each person's `weight`."""

    coefficient: str
    factors: tuple[Expression, ...]
    weight: Array


class RandomTerm(NamedTuple):
    """Each person's coefficient of a function of time. `key` is "id" or "year|id", and terms of one `block` correlate.

    `origin` marks an intercept that is taken at the mean time of the visits.
    """

    marker: str
    column: str
    key: str
    factors: tuple[Expression, ...]
    scale: float
    block: str
    origin: str

    @property
    def latent(self) -> str:
        return f"{self.marker}~effect({self.key})"

    @property
    def sd(self) -> str:
        return f"{self.marker}~sd({self.key}){self.origin}"


@dataclass(frozen=True, eq=False)
class Path:
    name: str
    error: ErrorModel
    terms: Terms
    visits: Visits
    fixed: tuple[FixedTerm, ...]
    random: tuple[RandomTerm, ...]
    unit: float  # the spread of the readings

    @property
    def error_sd(self) -> str:
        return f"{self.name}~error_sd"

    @property
    def functions(self) -> list[tuple[Expression, ...]]:
        """The factors of each distinct function of time, from the constant on."""
        return list(dict.fromkeys([(), *(t.factors for t in self.random), *(t.factors for t in self.fixed)]))

    @cached_property
    def counts(self) -> Array:
        """Each person's number of readings."""
        return np.bincount(self.visits.person, minlength=len(self.fixed[0].weight))

    def columns(self, person: Array, times: Array, kind: str = "value", span: float = 1.0) -> tuple[Array, Array]:
        """The fixed and the random design for these people at these times, with a row for each term."""
        shapes = {factors: TimeFunction(factors, kind, span)(times) for factors in self.functions}
        fixed = [term.weight[person] * shapes[term.factors] for term in self.fixed]
        return np.array(fixed), np.array([shapes[term.factors] for term in self.random])


def read_path(builder: Builder, name: str, error: ErrorModel, terms: Terms, source: Frame) -> Path:
    """Declares the path's fixed coefficients and its error's sd. `source` is the data before any row was dropped."""
    people, time = builder.frame, error.options["time"]
    if error.readings is None:  # new people, none of whom has been seen
        nobody = np.empty(0, np.intp)
        visits = Visits(Subset(people, nobody), nobody, np.empty(0), np.empty(0), nobody)
    else:
        builder.long_tables[name] = Source(error.readings, f"the readings of {name!r}", any_case=True)
        visits = read_visits(error, builder.long_tables[name], people, source)
    scale = builder.learn(("scale", name), lambda: _scale(name, visits))
    table = TableBuilder(Units(f"{name}[visits]", AtVisits(people, visits, time)))
    design = design_of(builder, table, name, terms.fixed or ((),))
    timed, constant = zip(*(split(column, time) for column in design))
    with builder.writing(Role.EXPOSURE, name):
        regression = Regression(builder, table, design, Naming(name), finite_matrix(design, table))
        where, remedy = f"in the readings of {name!r}", "Remove a term from `given`."
        regression.declare(scale, np.ones(table.rows, bool), where, remedy)
    with builder.writing(Role.READING, name):
        builder.spread(
            f"{name}~error_sd", scale.unit, error.options["sd"], "Readings of a path always have some error."
        )
    fixed = tuple(map(FixedTerm, regression.names, timed, finite_matrix(constant, TableBuilder(builder.rows.units))))
    random = builder.learn(("random terms", name), lambda: _random_terms(builder, table, name, terms, scale.unit))
    return Path(name, error, terms, visits, fixed, random, scale.unit)


def _scale(name: str, visits: Visits) -> Scale:
    values = visits.value[visits.side == 0]
    if not len(values):
        raise DataError(f"{name!r} has no reading within its limits for anyone. Remove it from the formula.")
    if np.ptp(values) == 0:
        raise DataError(f"{name!r} is constant wherever it was measured, so its effect cannot be estimated.")
    return Scale(float(visits.value.mean()), float(visits.value.std()))


def _random_terms(
    builder: Builder, table: TableBuilder, name: str, terms: Terms, unit: float
) -> tuple[RandomTerm, ...]:
    """The terms of a marker with one correlated group also correlate with those of other such markers."""
    found = []
    for number, group in enumerate(terms.groups):
        design = design_of(builder, table, f"{name}~{group!r}", group.terms)
        columns, scales, origin = _placed(design, group, table, unit)
        for column, scale in zip(columns, scales):
            is_level, (by,) = column == INTERCEPT, group.columns
            block = f"{name} {column.name}" if not group.correlated else f"{name} {number}" * (len(terms.groups) > 1)
            key = by if is_level else f"{column.name}|{by}"
            found.append(RandomTerm(name, column.name, key, column.factors, scale, block, origin * is_level))
    return tuple(found)


def _placed(design: Design, group: Grouped, table: TableBuilder, unit: float) -> tuple[list[Column], list[float], str]:
    """The columns and their scales. An intercept that is far from the visits, as on a clock of age, moves to them."""
    matrix = finite_matrix(design, table)
    means = matrix.mean(1) * (INTERCEPT in design)
    spreads = np.sqrt(np.mean((matrix - means[:, None]) ** 2, axis=1))
    scales = effect_scales(design, means, spreads, unit, group.columns[0])
    if not (group.correlated and design[0] == INTERCEPT and scales[0] > FAR_ORIGIN * unit):
        return list(design), scales, ""
    return [INTERCEPT, *map(less, design[1:], means[1:])], [unit, *scales[1:]], AT_MEANS
