"""What a law or a measurement writes its equations with."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mismeasure.arrays import Array
from mismeasure.model.components.base import Component
from mismeasure.model.description import Equation, Latent
from mismeasure.study import limits
from mismeasure.study.covariates.observations import Readings
from mismeasure.study.covariates.variable import Sample, Variable
from mismeasure.study.formula.parser import Terms
from mismeasure.study.predictor.builder import Builder, TableBuilder
from mismeasure.study.residuals.correlation import Occasion


@dataclass(frozen=True, eq=False)
class SampleWriter:
    """One sample of one of the study's `variables`, whose exposure model has the terms `given`.

    `effects` are the fit's own. If its errors are correlated with others, each reading gets an equation of its own,
    which goes in `occasions`.
    """

    builder: Builder
    variable: Variable
    sample: Sample
    given: Terms
    variables: Mapping[str, Variable]
    effects: Mapping[str, Component]
    occasions: list[Occasion] | None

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

    @property
    def mean_square(self) -> str:
        """The name of the derived value E x^2 of a lognormal variable."""
        return f"{self.sample.latent}~mean_square"

    @cached_property
    def rough_noise(self) -> Array:
        """The variance of the error in each unit's rough value, as far as replicates or a known sd show it."""
        observed, sd = self.sample.observed, self.variable.error.sd
        readings = observed.readings
        centre = np.where(np.isnan(observed.known), readings.means(self.table.rows), observed.known)
        degrees = len(readings) - np.count_nonzero((observed.counts > 0) & np.isnan(observed.known))
        variance = readings.weight @ (readings.value - centre[readings.unit]) ** 2 / max(degrees, 1)
        variance = 1.0 if isinstance(sd, str) else sd**2 if isinstance(sd, int | float) else variance
        weight = readings.total(readings.weight, self.table.rows)
        return np.divide(variance, weight, out=np.zeros(len(weight)), where=np.isnan(observed.known) & (weight > 0))

    @cached_property
    def shrunk_guesses(self) -> Array:
        """The rough values, drawn toward their mean until they vary as the true ones do."""
        starting, guesses = self.variable.starting, self.variable.guesses[self.sample.latent]
        reliability = max(1 - self.rough_noise.mean() / starting.scale**2, 0.1)
        return starting.centre + np.sqrt(reliability) * (guesses - starting.centre)

    def add(self, equation: Equation) -> None:
        self.builder.add(self.table, equation)

    def add_latent(self, name: str, known: Array, is_positive: bool = False) -> None:
        """The true value, or L, within any limits that were observed."""
        observed, variable = self.sample.observed, self.variable
        is_known, bounds = ~np.isnan(known), {}
        guess = np.where(is_known, known, variable.guesses[self.sample.latent])
        if is_positive:
            problem, remedy = (
                f"{variable.name!r} is negative, or has a limit that is not positive,",
                "Leave out `positive`.",
            )
            self.table.frame.refuse((known < 0) | (observed.limit <= 0), problem, remedy)
            guess = np.where(guess >= 0, guess, np.fmin(observed.limit, variable.starting.scale) / 4)
        if is_positive or observed.is_bounded.any():
            least = 0.0 if is_positive else -np.inf
            bounds = {"upper": np.fmin(observed.limit, np.inf), "lower": np.fmax(observed.floor, least)}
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
