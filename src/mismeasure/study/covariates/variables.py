"""A true variable of a study: its table, its evidence and its rough values."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mismeasure.arrays import Array
from mismeasure.exceptions import DataError, ModelError
from mismeasure.model.parameters import Parameter
from mismeasure.model.priors import Prior
from mismeasure.study import limits
from mismeasure.study.covariates.evidence import Gatherer, Levels, Observations
from mismeasure.study.covariates.starting_values import StartingValues, learn_guesser
from mismeasure.study.data.columns import recode, spell
from mismeasure.study.data.frames import Frame, Joined, Source, Subset
from mismeasure.study.formula.expressions import Call, Expression
from mismeasure.study.predictor.builder import Builder, TableBuilder
from mismeasure.study.spec.error_models import ErrorModel

LEAST_TO_BE_BINARY = 10  # fewer cells than this may show two values by chance, unless those are 0 and 1


@dataclass(frozen=True, eq=False)
class Sample:
    """The units of the main study, or of a substudy, and the name of their latent. `table` holds the readings."""

    latent: str
    sheet: TableBuilder
    evidence: Observations
    table: Frame


@dataclass(frozen=True, eq=False)
class Variable:
    """`levels` are the two values or labels of a binary variable, whose latent is 1 for the second.

    `suffixes` has one for each level of `differential`, to go on the names of the error's parameters.
    """

    name: str
    error: ErrorModel
    levels: Levels | None
    suffixes: tuple[str, ...]
    samples: tuple[Sample, ...]
    guesser: StartingValues

    @property
    def sheet(self) -> TableBuilder:
        return self.samples[0].sheet

    @property
    def evidence(self) -> Observations:
        return self.samples[0].evidence

    @cached_property
    def guesses(self) -> dict[str, Array]:
        return {sample.latent: self.guesser.guess(sample.evidence) for sample in self.samples}

    @property
    def _ends(self) -> tuple[float, float]:
        if self.levels is None or isinstance(self.levels[0], str):
            return 0.0, 1.0
        return float(self.levels[0]), float(self.levels[1])

    def natural(self, latent: Array) -> Array:
        """Values of the latent, on the scale that the formula sees. Labels count as 0 and 1."""
        low, high = self._ends
        return np.exp(latent) if self.error.transform == "log" else low + (high - low) * latent

    def expression(self, latent: str) -> Expression:
        """`natural`, as an expression."""
        low, high = self._ends
        if self.error.transform == "log":
            return Call(np.exp, (latent,))
        return latent if (low, high) == (0, 1) else Call(np.add, (low, Call(np.multiply, (high - low, latent))))

    def place(self, sheet: TableBuilder, sample: Sample, index: Array | slice = slice(None)) -> None:
        """Let a table's expressions refer to this variable."""
        sheet.true[self.name] = self.expression(sample.latent)
        sheet.scope.values[self.name] = self.natural(self.guesses[sample.latent])[index]
        sheet.scope.informed[self.name] = sample.evidence.is_informed[index]
        if self.levels:
            sheet.scope.binary[self.name] = self.levels


def bring(sheet: TableBuilder, names: Iterable[str], variables: Mapping[str, Variable]) -> None:
    """Link into a table those of the named true variables that live in another."""
    for variable in (variables[name] for name in names if name in variables and name not in sheet.true):
        index = sheet.index_into(variable.sheet)
        if index is None:
            raise ModelError(f"{variable.name!r} varies within {sheet.frame.title}, so it cannot explain a `by` value.")
        sheet.link(variable.name, index)
        variable.place(sheet, variable.samples[0], index)


def read_variable(builder: Builder, name: str, error: ErrorModel, source: Frame) -> Variable:
    """`source` is the data before any row was dropped."""
    gatherer, samples = read_samples(builder, name, error, source)
    guesser = builder.learn(("guesser", name), lambda: _guesser(builder, gatherer, samples))
    variable = Variable(name, error, gatherer.levels, _suffixes(error, gatherer.strata), samples, guesser)
    for sample in samples:
        builder.sheets[sample.sheet.name] = sample.sheet
        variable.place(sample.sheet, sample)
    if variable.sheet is not builder.rows and (variable.levels or not np.isnan(variable.evidence.limit).all()):
        raise ModelError(f"{name!r} is binary or censored, and such a value cannot be shared by several rows (`by`).")
    return variable


def read_samples(builder: Builder, name: str, error: ErrorModel, source: Frame) -> tuple[Gatherer, tuple[Sample, ...]]:
    sheet = builder.rows if error.by is None else builder.grouping((error.by,))
    if builder.learn(("one row a unit", name), lambda: sheet.rows == builder.rows.rows):
        sheet = builder.rows
    long = None
    if error.readings is not None:
        builder.long_tables[name] = Source(error.readings, f"the readings of {name!r}")
        long = _long_form(name, error, builder.long_tables[name], sheet, source)
    frames, external = [long[0] if long else sheet.frame], None
    if error.external is not None:
        external = TableBuilder(f"{name}[external]", Source(error.external, f"the external study of {name!r}"))
        frames.append(external.frame)
    gatherer = builder.learn(("gatherer", name), lambda: _gatherer(builder, name, error, frames))
    gatherer = gatherer.for_new_rows(sheet.frame) if builder.is_replay else gatherer
    samples = [Sample(name, sheet, gatherer.gather(sheet, long), frames[0])]
    if external:
        samples.append(Sample(external.name, external, gatherer.gather(external), external.frame))
    return gatherer, tuple(samples)


def _suffixes(error: ErrorModel, strata: Levels) -> tuple[str, ...]:
    return tuple(f"[{error.differential}={level}]" for level in strata) or ("",)


def _gatherer(builder: Builder, name: str, error: ErrorModel, frames: list[Frame]) -> Gatherer:
    main = frames[0]
    for column in [*error.columns, *[name] * (error.kind in ("missing", "censored"))]:
        next((frame for frame in frames if column in frame), main).cells(column)
    strata = () if error.differential is None else main.categories(error.differential).levels
    remedy = "For a numeric column, make the reading a surrogate with it among its terms: surrogates={'w': 'y'}."
    limits.within(len(strata), limits.DIFFERENTIAL_LEVELS, f"levels of {error.differential!r}", remedy)
    is_exact = tuple(builder.setting(f"{name}~error_sd{suffix}", error.sd) == 0 for suffix in _suffixes(error, strata))
    levels = (0, 1) if error.kind == "misclassified" else _two_levels(name, error, main)
    return Gatherer(name, error, levels, strata, is_exact)


def _two_levels(name: str, error: ErrorModel, frame: Frame) -> Levels | None:
    if error.kind != "missing" or error.transform:
        return None
    if frame.is_factor(name):
        levels = frame.categories(name).levels
        if len(levels) != 2:
            remedy = "Give the empty cells a level of their own, or drop those rows with missing='drop'."
            raise DataError(
                f"{name!r} has {len(levels)} levels, and only a number or two labels can be Missing. {remedy}"
            )
        return tuple(map(spell, levels))
    values = frame.numbers(name)
    values = values[~np.isnan(values)]
    ends = (values.min(), values.max()) if len(values) else (0, 0)
    if ends[0] == ends[1] or ((values > ends[0]) & (values < ends[1])).any():
        return None
    return frame.categories(name).levels if ends == (0, 1) or len(values) >= LEAST_TO_BE_BINARY else None


def _long_form(name: str, error: ErrorModel, table: Frame, sheet: TableBuilder, source: Frame) -> tuple[Frame, Array]:
    """The table of readings, less those of dropped rows, and each one's unit."""
    for column in error.measured:
        table.cells(column)
    keys = (
        [error.by]
        if error.by
        else [column for column in table.names if column in source and column not in error.measured]
    )
    units = sheet.frame.categories(keys[0]) if len(keys) == 1 else None
    if units is None or len(units.levels) != sheet.rows:
        raise ModelError(f"Say whose each reading of {name!r} is: name in `by` a column that both tables have.")
    owners = table.categories(keys[0])
    strangers = recode(owners, source.categories(keys[0]).levels) < 0
    table.refuse(strangers, f"{keys[0]!r} is empty or is not found in the data", "Correct or remove those readings.")
    position = recode(owners, units.levels)
    kept = np.flatnonzero(position >= 0)
    unit = np.argsort(units.codes)[position[kept]]
    return Joined(Subset(table, kept), sheet.frame, unit), unit


def _guesser(builder: Builder, gatherer: Gatherer, samples: tuple[Sample, ...]) -> StartingValues:
    name, error, main = gatherer.name, gatherer.error, samples[0].evidence
    if not main.is_informed.any():
        raise DataError(f"{name!r} has no measurement in any row. Remove it from the formula.")
    is_seen = ~np.isnan(np.fmax(main.exact, main.read_exactly))
    if main.is_direct.any() and not is_seen.any() and main.readings.below.all():
        check = f", or check that {error.flag[0]!r} is true only below the limit" if error.flag else ""
        raise DataError(f"{name!r} is below its limit wherever it was measured. Remove it from the formula{check}.")
    if error.kind == "censored" and error.limit is None and not error.flag and np.isnan(main.limit).all():
        raise DataError(f"Nothing says which values of {name!r} are censored. Give `limit`, or write cells as '<0.2'.")
    lines: dict[str | None, tuple[float, float]] = {}
    for column in error.indirect:
        a, b = _typical(builder, f"{column}~Intercept", None), _typical(builder, f"{column}~{name}", None) or 1
        lines[column] = (-a / b, 1 / b)
    if error.kind == "calibrated":
        lines[None] = (0.0, 1.0)
    if error.kind == "berkson":
        a = _typical(builder, f"{name}~Intercept", error.intercept)
        lines[None] = (a, _typical(builder, f"{name}~{error.measured[0]}", error.slope) or 1)
    guesser = learn_guesser([sample.evidence for sample in samples], gatherer.levels is not None, lines)
    if not guesser.scale > 0:
        raise DataError(f"{name!r} is constant wherever it was measured, so its effect cannot be estimated.")
    return guesser


def _typical(builder: Builder, name: str, given: Any) -> float:
    """The caller's number, or the median of the caller's prior, or else zero."""
    setting = builder.setting(name, given)
    if isinstance(setting, Prior):
        return float(Parameter(name, setting).prior_quantile(0.5))
    return float(setting or 0)
