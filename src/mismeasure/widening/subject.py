"""One true variable at a snapshot, with what its screens have in common."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mismeasure.arrays import Array
from mismeasure.study.covariates.contrasts import by_occasion, contrasts
from mismeasure.study.covariates.ordering import spell_terms
from mismeasure.study.covariates.variable import Variable
from mismeasure.study.formula.expressions import degrees, variables
from mismeasure.study.formula.model_matrix import evaluate_design
from mismeasure.study.formula.parser import Terms, names_in
from mismeasure.study.formula.scope import Scope
from mismeasure.study.study import Study
from mismeasure.widening.snapshot import LawResiduals, Snapshot
from mismeasure.widening.statistics import unexplained

USUAL_DOUBT = 0.3  # the unknown share of a true value's variance, in the studies on which the leverages were measured
ERROR_LEVERAGE = 0.15
STRONG_EFFECT = 0.2  # a slope's z score over the root of the rows, in the studies on which that leverage was measured
HEAP = 0.1  # of the exact values
STRAIGHT_LEVERAGE = 0.07  # of the law's shape, where the outcome's predictor is a straight line in the true value


@dataclass(frozen=True, eq=False)
class Subject:
    """Of a variable with levels, the screens see the indicator of one `level`. `strength` says how much of a fault
    of the errors reaches a straight line's slope: none does if the variable has no effect."""

    snapshot: Snapshot
    name: str
    level: int | None = None
    strength: float = 1.0

    @staticmethod
    def of(whole: Snapshot, name: str) -> "Subject":
        columns = [column.name for column in whole.study.design if name in variables(*column.factors)]
        if not columns or not set(columns) <= set(whole.target.coordinates.names):
            return Subject(whole, name)
        square = max(mode**2 / variance for mode, variance in map(whole.estimate, columns))
        share = square / whole.study.variables[name].units.rows / STRONG_EFFECT**2
        return Subject(whole, name, strength=float(np.clip(share, 1e-3, 1)))

    @property
    def study(self) -> Study:
        return self.snapshot.study

    @property
    def variable(self) -> Variable:
        return self.study.variables[self.name]

    def is_open(self, option: str) -> bool:
        """Whether its constructor has the option, and nobody has stated it."""
        options = self.variable.error.options
        return option in options and options[option] is None

    def option(self, name: str) -> Any:
        return self.variable.error.options.get(name)

    @cached_property
    def residuals(self) -> LawResiduals:
        if self.level is None:
            return self.snapshot.residuals(self.name)
        units = np.flatnonzero(self.variable.observed.is_informed)
        values = 1.0 * (np.round(self.variable.guesses[self.name][units]) == self.level)
        left = unexplained(values, self.columns[:, units])
        return LawResiduals(units, values - left, left / max(left.std(), 1e-300))

    @cached_property
    def columns(self) -> Array:
        """Those of all its `terms`."""
        return np.vstack([np.empty((0, self.variable.units.rows)), *(values for values, _ in self.terms.values())])

    @cached_property
    def readings(self) -> tuple[Array, Array]:
        return by_occasion(self.variable)

    @cached_property
    def errors(self) -> tuple[Array, Array, Array]:
        """Independent contrasts of the readings, standardised; each one's unit; and that unit's level."""
        exact = self.variable.observed.read_exactly if self.variable.error.is_mixture else self.variable.observed.known
        found, levels = contrasts(*self.readings, exact)
        found = np.array([row - np.nanmean(row) if np.isfinite(row).any() else row for row in found])
        occasion, unit = np.nonzero(np.isfinite(found))
        values = found[occasion, unit]
        return values / max(np.sqrt(np.mean(values**2)) if len(values) else 0.0, 1e-300), unit, levels[unit]

    @cached_property
    def doubt(self) -> float:
        """Roughly the share of its variance that the data leave unknown, relative to the usual."""
        variable = self.variable
        drawn, rough = self.snapshot.draw[self.name][0], variable.guesses[self.name]
        is_unknown = np.isnan(variable.observed.exact)
        return float(
            np.clip(np.mean(is_unknown * (drawn - rough) ** 2) / max(drawn.var(), 1e-300) / USUAL_DOUBT, 1e-3, 1)
        )

    @cached_property
    def _factors(self) -> list[tuple[Any, ...]]:
        """Those of each column of the outcome's design that it is in."""
        return [column.factors for column in self.study.design if self.name in variables(*column.factors)]

    @cached_property
    def is_curved(self) -> bool:
        """Whether the formula bends it, or multiplies it by another true value."""
        own = self.name if not self.variable.error.options.get("transform") else None

        def is_straight(factors: tuple[Any, ...]) -> bool:
            true = [factor for factor in factors if set(variables(factor)) & set(self.study.variables)]
            return len(true) == 1 and (degrees(true[0]) == {own: 1} or (own is None and len(self._factors) == 1))

        return not all(map(is_straight, self._factors))

    @cached_property
    def partners(self) -> set[str]:
        """The variables that it interacts with."""
        return {name for factors in self._factors for name in variables(*factors)} - {self.name}

    @property
    def error_leverage(self) -> float:
        """Of a departure in the errors' size that no interaction picks up."""
        return ERROR_LEVERAGE * (1.0 if self.is_curved else self.strength)

    @cached_property
    def is_heaped(self) -> bool:
        """Whether one exact value is so common that a class would collapse onto it."""
        known = self.variable.observed.known
        counts = np.unique(known[~np.isnan(known)], return_counts=True)[1]
        return bool(counts.max(initial=0) > max(HEAP * counts.sum(), 5))

    @property
    def shape_leverage(self) -> float:
        return self.doubt * (1.0 if self.is_curved else STRAIGHT_LEVERAGE)

    @cached_property
    def terms(self) -> dict[str, tuple[Array, bool]]:
        """By its text, each error-free term of its law: its columns, and whether the formula has an interaction."""
        scope, found = self.scope, {}
        design = self.study.learnt["design", self.name]
        for term in filter(None, self.study.given[self.name].fixed):
            names = set(names_in(term))
            if all(name in scope.frame and name not in self.study.variables for name in names):
                columns = tuple(
                    c for c in design if set(variables(*c.factors)) == names and len(c.factors) == len(term)
                )
                found[spell_terms(Terms((term,)))] = evaluate_design(columns, scope), bool(names & self.partners)
        return found

    @property
    def scope(self) -> Scope:
        return self.study.scope if self.variable.units.groups is None else Scope(self.variable.units.frame)
