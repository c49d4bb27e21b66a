"""Imperfect ratings of a factor: a misclassification matrix gives the chance of each rating at each true level."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeAlias

import numpy as np

from mismeasure.arrays import Array, Numeric
from mismeasure.exceptions import DataError, ModelError
from mismeasure.model.description import Equation
from mismeasure.model.likelihoods.categorical import InClassLikelihood
from mismeasure.model.parameters import Parameter
from mismeasure.model.priors import BetaPrior
from mismeasure.study.checks.identification import Identification
from mismeasure.study.covariates.measurements.binary_tests import (
    BEYOND_CHANCE,
    CERTAIN,
    UNVALIDATED_ACCURACY,
    VALIDATED_ACCURACY,
    is_retested,
)
from mismeasure.study.covariates.measurements.classifications import Classifications
from mismeasure.study.covariates.reader import CellCoding
from mismeasure.study.covariates.variable import Variable
from mismeasure.study.covariates.writer import SampleWriter
from mismeasure.study.data.columns import Coded, recode, spell
from mismeasure.study.data.frames import Frame
from mismeasure.study.predictor.builder import Builder
from mismeasure.wording import listed

Crossed: TypeAlias = Mapping[str, Mapping[str, float]]  # by true level, and then by rating
SINGULAR = 1e-6  # of the largest singular value: a matrix with a smaller one cannot tell some mix of levels apart


@dataclass(frozen=True, eq=False)
class Ratings(Classifications):
    """The `matrix` is known, or else it is estimated, with the `counts` of an earlier validation study in its prior.

    A true level has a sensitivity, and its wrong ratings have Dirichlet shares. Those are drawn by breaking a stick, in
    the order of the levels' spelling, with a Beta share of what is left for each but the last.
    """

    matrix: Crossed | None = None
    counts: Crossed | None = None

    def settle(self, name: str, coding: CellCoding, frame: Frame) -> CellCoding:
        return replace(coding, levels=replace(self, categorical=True).levels_in(name, frame))

    def write(self, writer: SampleWriter) -> None:
        variable, readings, rows = writer.variable, writer.sample.observed.readings, writer.table.rows
        size = len(variable.levels or ())
        for level, suffix in enumerate(variable.suffixes):
            if writer.builder.is_first(("ratings", variable.name, level)):
                self._declare(writer.builder, variable, level)
            own, tallies = readings[readings.level == level], np.zeros((rows, size))
            np.add.at(tallies, (own.unit, own.value.astype(np.intp)), 1.0)
            for true in range(size if len(own) else 0):
                label, names = f"{writer.read}~ratings{suffix}[{true}]", _log_chances(variable, level, true)
                writer.add(Equation(label, InClassLikelihood(true), writer.read, tallies, names))

    def _declare(self, builder: Builder, variable: Variable, level: int) -> None:
        if self.matrix is not None:
            for true, row in enumerate(_arranged(self.matrix, "matrix", variable)):
                builder.derive(_log_chances(variable, level, true), (), partial(_logs, row))
            return
        seen = _validated(variable, level)
        earlier = np.zeros_like(seen) if self.counts is None else _arranged(self.counts, "counts", variable)
        for true, (before, now) in enumerate(zip(earlier, seen)):
            order, names = _order(variable, true), _names(variable, level, true)
            for step, name in enumerate(names):
                own, rest = order[step], order[step + 1 :]
                base = VALIDATED_ACCURACY if (before + now).any() else UNVALIDATED_ACCURACY
                base = BetaPrior(1.0, len(rest)) if step else base
                prior = BetaPrior(float(base.a + before[own]), float(base.b + before[rest].sum()))
                builder.parameter(name, partial(Parameter, name, prior, "probability"), "probability")
                builder.start(name, (prior.a + now[own]) / (prior.a + prior.b + now[order[step:]].sum()))
                if before.any():
                    builder.stated.add(name)
            builder.derive(_log_chances(variable, level, true), names, partial(_broken_stick, order))

    def check(self, identification: Identification, variable: Variable) -> None:
        for level in range(len(variable.suffixes)):
            seen = _validated(variable, level)
            if self.matrix is not None:
                _refuse_contradicted(identification, variable, level, _arranged(self.matrix, "matrix", variable), seen)
            for true, label in enumerate(variable.levels or ()):
                is_decided = seen[true].any() or is_retested(variable, level)
                for name in filter(identification.is_open, () if is_decided else _names(variable, level, true)):
                    cause = f"no row has a rating beside a validated {label!r}, or two ratings"
                    remedies = (
                        "give the `matrix`, or the `counts` of another study",
                        "add `validation` or `external` data",
                    )
                    identification.refuse(name, cause, *remedies)

    def chances(self, variable: Variable, level: int, draws: Mapping[str, Array]) -> Array:
        rows = (_log_chances(variable, level, true) for true in range(len(variable.levels or ())))
        return np.exp([[draws[name] for name in names] for names in rows])

    def describe(self, variable: Variable) -> str:
        levels = listed(list(map(spell, variable.levels or ())))
        known = ", with a known matrix" * (self.matrix is not None)
        return f"{variable.name} has the levels {levels}, and may be misclassified by {listed(self.measured)}{known}"


def _log_chances(variable: Variable, level: int, true: int) -> tuple[str, ...]:
    """The names of a row of the matrix's logarithms, in one level of `differential`."""
    suffix, size = variable.suffixes[level], len(variable.levels or ())
    return tuple(f"{variable.name}~log_chance[{true}, {rated}]{suffix}" for rated in range(size))


def _order(variable: Variable, true: int) -> list[int]:
    levels = variable.levels or ()
    return sorted(range(len(levels)), key=lambda k: (k != true, spell(levels[k])))


def _names(variable: Variable, level: int, true: int) -> tuple[str, ...]:
    own, *others = (spell((variable.levels or ())[k]) for k in _order(variable, true))
    options = [f"sensitivity[{own}]", *(f"error_share[{own} as {other}]" for other in others[:-1])]
    return tuple(f"{variable.name}~{option}{variable.suffixes[level]}" for option in options)


def _logs(chances: Array) -> Array:
    return np.log(np.maximum(chances, np.exp(-CERTAIN)))


def _broken_stick(order: list[int], *shares: Numeric) -> Array:
    taken = np.array([*shares, np.ones_like(shares[0])])
    left = np.cumprod([np.ones_like(shares[0]), *(1 - taken[:-1])], axis=0)
    return _logs(taken * left)[np.argsort(order)]


def _validated(variable: Variable, level: int) -> Array:
    """The validated ratings, counted by true level and by rating."""
    table = np.zeros((len(variable.levels or ()),) * 2)
    np.add.at(table, tuple(values.astype(np.intp) for values in variable.validated_pairs(level)), 1.0)
    return table


def _arranged(crossed: Crossed, option: str, variable: Variable) -> Array:
    """In the order of the variable's levels, with zero for a rating that is left out."""
    levels = variable.levels or ()
    table, known = np.zeros((len(levels),) * 2), listed([repr(level) for level in levels])

    def positions(labels: Mapping[str, object]) -> Array:
        found = recode(Coded(np.arange(len(labels)), tuple(labels)), levels)
        for label in (label for label, position in zip(labels, found) if position < 0):
            raise DataError(f"The `{option}` of {variable.name!r} has the level {label!r}, but its data have {known}.")
        return found

    for true, row in zip(positions(crossed), crossed.values()):
        table[true, positions(row)] = list(row.values())
    for true in np.flatnonzero(~table.any(1)) if option == "matrix" else ():
        raise DataError(f"The `matrix` of {variable.name!r} has no row for its level {levels[true]!r}.")
    return table / table.sum(1, keepdims=True) if option == "matrix" else table


def _refuse_contradicted(
    identification: Identification, variable: Variable, level: int, matrix: Array, seen: Array
) -> None:
    """Whatever the levels' prevalences, a rating's share lies between the least and the greatest of its chances."""
    name, levels = f"{variable.name!r}{variable.suffixes[level]}", variable.levels or ()
    for true, rated in np.argwhere((seen > 0) & (matrix == 0)):
        raise DataError(
            f"The `matrix` of {name} says that {levels[true]!r} is never rated {levels[rated]!r}, but a validated row "
            "is. Correct it, or give the `counts` that it came from."
        )
    if np.linalg.cond(matrix) > 1 / SINGULAR and not seen.any():
        raise ModelError(f"The `matrix` of {name} is singular, so the ratings cannot tell its levels apart.")
    readings = variable.observed.readings[variable.observed.readings.level == level]
    if not len(readings):
        return
    weights, units = identification.sampled(variable.units, readings.unit)
    for rated, chances in enumerate(matrix.T):
        share = np.average(readings.value == rated, weights=weights)
        nearest = np.clip(share, chances.min(), chances.max())
        if abs(share - nearest) > BEYOND_CHANCE * np.sqrt(nearest * (1 - nearest) / units):
            raise DataError(
                f"{share:.0%} of the ratings of {name} are {levels[rated]!r}, but its `matrix` gives between "
                f"{chances.min():.0%} and {chances.max():.0%}, whatever the prevalences. Its rows are the true levels."
            )
