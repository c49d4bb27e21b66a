"""Reads a true variable from the data, as its error model directs."""

from dataclasses import replace

import numpy as np

from mismeasure.arrays import Array
from mismeasure.exceptions import DataError, ModelError
from mismeasure.study import limits
from mismeasure.study.covariates.error_model import ErrorModel
from mismeasure.study.covariates.factors import check_factor, learn_starting_levels, with_levels
from mismeasure.study.covariates.observations import Levels, Observations
from mismeasure.study.covariates.reader import CellCoding, Reader
from mismeasure.study.covariates.starting_values import StartingValues, learn_starting_values
from mismeasure.study.covariates.variable import Sample, Variable
from mismeasure.study.data.columns import recode
from mismeasure.study.data.frames import Frame, Joined, Source, Subset
from mismeasure.study.predictor.builder import Builder
from mismeasure.study.predictor.units import Units


def read_variable(builder: Builder, name: str, error: ErrorModel, source: Frame) -> Variable:
    """`source` is the data before any row was dropped."""
    coding, samples = read_samples(builder, name, error, source)
    error = with_levels(error, coding.levels)
    starting = builder.learn(("starting values", name), lambda: _starting_values(builder, name, error, coding, samples))
    variable = Variable(name, error, coding.levels, _suffixes(error, coding.strata), samples, starting)
    for sample in samples:
        variable.place(builder.table(sample.units), sample)
    return variable


def read_samples(
    builder: Builder, name: str, error: ErrorModel, source: Frame
) -> tuple[CellCoding, tuple[Sample, ...]]:
    units = (builder.rows if error.by is None else builder.grouping((error.by,))).units
    if builder.learn(("one row a unit", name), lambda: units.rows == builder.rows.rows):
        units = builder.rows.units
    sources = [(name, units, units.frame, np.arange(units.rows))]
    if error.readings is not None:
        builder.long_tables[name] = Source(error.readings, f"the readings of {name!r}", any_case=True)
        sources = [(name, units, *_long_form(name, error, builder.long_tables[name], units, source))]
    if error.external is not None:
        table = Source(error.external, f"the external study of {name!r}", any_case=True)
        external = Units(f"{name}[external]", table)
        sources.append((external.name, external, external.frame, np.arange(external.rows)))
    coding = builder.learn(("coding", name), lambda: _coding(builder, name, error, [one[2] for one in sources]))
    samples = tuple(
        Sample(latent, units, _observe(error, Reader(name, coding, units.frame, frame, unit, builder.is_replay)), frame)
        for latent, units, frame, unit in sources
    )
    return coding, error.law.relate(builder, name, samples)


def _observe(error: ErrorModel, reader: Reader) -> Observations:
    """New rows may give the true value under its own name, in place of any validation column."""
    name, observed = reader.name, Observations.nothing(reader.frame.rows)
    for column in error.columns:
        reader.source.refuse_miscased(column, error.columns)
    if reader.is_replay and name in reader.frame.names and name not in error.columns_of(name):
        observed = replace(observed, exact=reader.column(reader.frame, name))
        return error.without_validation().gather(reader, observed)
    return error.gather(reader, observed)


def _suffixes(error: ErrorModel, strata: Levels) -> tuple[str, ...]:
    return tuple(f"[{error.differential}={level}]" for level in strata) or ("",)


def _coding(builder: Builder, name: str, error: ErrorModel, frames: list[Frame]) -> CellCoding:
    main = frames[0]
    for column in error.columns_of(name):
        next((frame for frame in frames if column in frame), main).cells(column)
    strata = () if error.differential is None else main.categories(error.differential).levels
    remedy = "For a numeric column, make the reading a surrogate with it among its terms: surrogates={'w': 'y'}."
    limits.within(len(strata), limits.DIFFERENTIAL_LEVELS, f"levels of {error.differential!r}", remedy)
    is_exact = tuple(builder.setting(f"{name}~error_sd{suffix}", error.sd) == 0 for suffix in _suffixes(error, strata))
    coding = CellCoding(error.is_log, None, error.differential, strata, is_exact)
    for part in error.parts:
        coding = part.settle(name, coding, main)
    check_factor(name, error, coding.levels)
    return coding


def _long_form(name: str, error: ErrorModel, table: Frame, owners: Units, source: Frame) -> tuple[Frame, Array]:
    """The table of readings, less those of dropped rows, and each one's unit."""
    for column in error.measured:
        table.cells(column)
    keys = (
        [error.by]
        if error.by
        else [column for column in table.names if column in source and column not in error.measured]
    )
    units = owners.frame.categories(keys[0]) if len(keys) == 1 else None
    if units is None or len(units.levels) != owners.rows:
        raise ModelError(f"Say whose each reading of {name!r} is: name in `by` a column that both tables have.")
    named = table.categories(keys[0])
    strangers = recode(named, source.categories(keys[0]).levels) < 0
    table.refuse(strangers, f"{keys[0]!r} is empty or is not found in the data", "Correct or remove those readings.")
    position = recode(named, units.levels)
    kept = np.flatnonzero(position >= 0)
    unit = np.argsort(units.codes)[position[kept]]
    return Joined(Subset(table, kept), owners.frame, unit), unit


def _starting_values(
    builder: Builder, name: str, error: ErrorModel, coding: CellCoding, samples: tuple[Sample, ...]
) -> StartingValues:
    main = samples[0].observed
    if not main.is_informed.any():
        raise DataError(f"{name!r} has no measurement in any row. Remove it from the formula.")
    for part in error.parts:
        part.check_observed(name, main)
    if coding.levels and len(coding.levels) != 2:
        return learn_starting_levels(name, coding.levels, main)
    lines = {key: line for part in error.parts for key, line in part.lines(builder, name).items()}
    starting = learn_starting_values(
        [sample.observed for sample in samples], coding.levels is not None, error.is_lognormal, lines
    )
    if not starting.scale > 0:
        raise DataError(f"{name!r} is constant wherever it was measured, so its effect cannot be estimated.")
    return starting
