"""What a law or a measurement writes its equations with."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mismeasure.arrays import Array
from mismeasure.model.description import Equation, Latent
from mismeasure.study import limits
from mismeasure.study.covariates.observations import Readings
from mismeasure.study.covariates.variable import Sample, Variable
from mismeasure.study.formula.parser import Terms
from mismeasure.study.predictor.builder import Builder, TableBuilder


@dataclass(frozen=True, eq=False)
class SampleWriter:
    """One sample of one of the study's `variables`, whose exposure model has the terms `given`."""

    builder: Builder
    variable: Variable
    sample: Sample
    given: Terms
    variables: Mapping[str, Variable]

    @property
    def table(self) -> TableBuilder:
        return self.builder.table(self.sample.units)

    @property
    def is_main(self) -> bool:
        return self.sample is self.variable.samples[0]

    @cached_property
    def read(self) -> str:
        """The latent that the readings measure: the true value, or the L of a mixture."""
        is_split = any(part.splits(self.builder, self.variable) for part in self.variable.error.parts)
        return f"{self.sample.latent}[L]" if is_split else self.sample.latent

    def add(self, equation: Equation) -> None:
        self.builder.add(self.table, equation)

    def add_latent(self, name: str, known: Array) -> None:
        """The true value, or L, within any limits that were observed."""
        observed, variable = self.sample.observed, self.variable
        is_known, bounds = ~np.isnan(known), {}
        if observed.is_bounded.any():
            bounds = {"upper": np.fmin(observed.limit, np.inf), "lower": np.fmax(observed.floor, -np.inf)}
        guess = np.where(is_known, known, variable.guesses[self.sample.latent])
        exact, classes = known if is_known.any() else None, len(variable.levels or ())
        self.table.latents.append(Latent(name, guess, variable.starting.scale, exact, classes=classes, **bounds))

    def slots(self, readings: Readings, what: str) -> list[Readings]:
        """Split readings so that no unit has two in one part."""
        ranks = readings.ranks()
        count = int(ranks.max(initial=-1)) + 1
        limits.within(count, limits.SEPARATE_READINGS, f"{what} readings of one value of {self.variable.name!r}")
        return [readings[ranks == rank] for rank in range(count)]

    def by_unit(self, slot: Readings, values: Array, otherwise: Array | float) -> Array:
        """A column with these values for the units that have a reading in the slot."""
        column = np.full(self.table.rows, otherwise)
        column[slot.unit] = values
        return column
