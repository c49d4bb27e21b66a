"""A true variable of a study: its units, what was observed of it, and its rough values."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from mismeasure.arrays import Array
from mismeasure.exceptions import ModelError
from mismeasure.study.covariates.observations import Levels, Observations
from mismeasure.study.covariates.starting_values import StartingValues
from mismeasure.study.data.frames import Frame
from mismeasure.study.formula.classes import ByClass, level_values
from mismeasure.study.formula.expressions import Call, Expression
from mismeasure.study.predictor.builder import TableBuilder
from mismeasure.study.predictor.units import Units

if TYPE_CHECKING:
    from mismeasure.study.covariates.error_model import ErrorModel


@dataclass(frozen=True, eq=False)
class Sample:
    """The units of the main study, or of a substudy, and the name of their latent. `source` holds the readings."""

    latent: str
    units: Units
    observed: Observations
    source: Frame


@dataclass(frozen=True, eq=False)
class Variable:
    """`levels` are the values or labels of a binary variable or a factor, whose latent is the position of its level.

    `suffixes` has one for each level of `differential`, to go on the names of the error's parameters.
    """

    name: str
    error: "ErrorModel"
    levels: Levels | None
    suffixes: tuple[str, ...]
    samples: tuple[Sample, ...]
    starting: StartingValues

    @property
    def units(self) -> Units:
        return self.samples[0].units

    @property
    def observed(self) -> Observations:
        return self.samples[0].observed

    @cached_property
    def guesses(self) -> dict[str, Array]:
        return {sample.latent: self.starting.guess(sample.observed) for sample in self.samples}

    @property
    def is_factor(self) -> bool:
        """Whether it has more than two levels."""
        return len(self.levels or ()) > 2

    @cached_property
    def _codes(self) -> ByClass:
        """The number that the formula sees for each level of a factor, and then their mean, which is none of them."""
        values = level_values(self.levels or ())
        mean = float(np.dot(values, self.starting.shares))
        return ByClass((*values, np.nextafter(mean, np.inf) if mean in values else mean))

    @property
    def _ends(self) -> tuple[float, float]:
        if self.levels is None or isinstance(self.levels[0], str):
            return 0.0, 1.0
        return float(self.levels[0]), float(self.levels[1])

    def natural(self, latent: Array) -> Array:
        """Values of the latent, on the scale that the formula sees. Labels count from 0."""
        if self.is_factor:
            return np.where(np.isnan(latent), np.nan, self._codes(np.nan_to_num(latent)))
        low, high = self._ends
        return np.exp(latent) if self.error.is_log else low + (high - low) * latent

    def latent_of(self, values: Array) -> Array:
        """The inverse of `natural`."""
        if self.is_factor:
            return np.where(np.isnan(values), np.nan, np.argmax(values[..., None] == self._codes.values, axis=-1))
        low, high = self._ends
        return np.log(values) if self.error.is_log else (values - low) / (high - low)

    def expression(self, latent: str) -> Expression:
        """`natural`, as an expression."""
        if self.is_factor:
            return Call(self._codes, (latent,))
        low, high = self._ends
        if self.error.is_log:
            return Call(np.exp, (latent,))
        return latent if (low, high) == (0, 1) else Call(np.add, (low, Call(np.multiply, (high - low, latent))))

    def validated_pairs(self, level: int) -> tuple[Array, Array]:
        """Exact values and their readings, in one level of `differential`, over the main study and any substudy."""
        pairs = []
        for observed in (sample.observed for sample in self.samples):
            readings, truth = observed.readings, observed.known[observed.readings.unit]
            chosen = (readings.level == level) & ~np.isnan(truth)
            pairs.append((truth[chosen], readings.value[chosen]))
        truths, values = zip(*pairs)
        return np.concatenate(truths), np.concatenate(values)

    def overlap(self, column: str, level: int | None = None) -> int:
        """The units that have both this indirect measurement and a direct one."""
        count = 0
        for observed in (sample.observed for sample in self.samples):
            both = ~np.isnan(observed.indirect[column]) & (observed.is_direct | ~np.isnan(observed.assigned))
            count += int((both if level is None else both & (observed.level == level)).sum())
        return count

    def place(self, table: TableBuilder, sample: Sample, index: Array | slice = slice(None)) -> None:
        """Let a table's expressions refer to this variable."""
        table.true[self.name] = self.expression(sample.latent)
        table.scope.values[self.name] = self.natural(self.guesses[sample.latent])[index]
        table.scope.informed[self.name] = sample.observed.is_informed[index]
        if self.levels:
            table.scope.levels[self.name] = self.levels
        if self.is_factor:
            table.scope.shares[self.name] = self.starting.shares


def assigned_name(name: str) -> str:
    """The name under which an exposure model finds a Berkson variable's assigned value."""
    return f"{name}[assigned]"


def bring(table: TableBuilder, names: Collection[str], variables: Mapping[str, Variable]) -> None:
    """Link into a table those of the named true variables that live in another, and copy in any assigned values."""
    for name in names:
        if name in variables and name not in table.true:
            index = table.units.index_into(variables[name].units)
            if index is None:
                raise ModelError(f"{name!r} varies within {table.frame.title}, so it cannot explain a `by` value.")
            table.link(name, index)
            variables[name].place(table, variables[name].samples[0], index)
    for variable in (variable for variable in variables.values() if assigned_name(variable.name) in names):
        assigned, index = variable.observed.assigned, table.units.index_into(variable.units)
        values = np.where(np.isnan(assigned), variable.guesses[variable.name], assigned)  # new rows may lack it
        table.scope.values[assigned_name(variable.name)] = values[index]
