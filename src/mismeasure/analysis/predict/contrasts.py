"""The outcome's design at chosen true values, averaged over the fit's rows in the variables that are not chosen."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from mismeasure.analysis.arguments import number
from mismeasure.arrays import Array
from mismeasure.exceptions import DataError, ModelError, suggest
from mismeasure.results.posterior import Posterior
from mismeasure.study.covariates.observations import BELOW
from mismeasure.study.data.columns import Cells, Coded, spell
from mismeasure.study.data.frames import Frame, Subset
from mismeasure.study.formula.classes import IsLevel
from mismeasure.study.formula.expressions import Call, Expression, Indicator, degrees, variables
from mismeasure.study.formula.model_matrix import Column, Design, evaluate_design
from mismeasure.study.formula.scope import Scope
from mismeasure.study.study import Study


def coefficient_draws(study: Study, posterior: Posterior, points: Array) -> Array:
    """As (point, column of the design)."""
    coordinates = posterior.target.coordinates
    return coordinates.values(points)[:, [coordinates.column(column.name) for column in study.design]]


def mean_design(study: Study, settings: Mapping[str, Any] | None = None, design: Design | None = None) -> Array:
    """Each column's mean over the rows with an outcome, with the variables of `settings` held at those values.

    Under a survey design it is the weighted mean.
    """
    design, settings = study.design if design is None else design, settings or {}
    free = {name for column in design for name in variables(*column.factors)} - set(settings)
    rows = np.flatnonzero(study.response.seen)[: None if free else 1]
    labels = {name: value for name, value in settings.items() if not isinstance(value, np.floating)}
    scope = Scope(_Relabelled(study.rows.frame, rows, labels))
    scope.values = {name: values[rows] for name, values in study.scope.values.items() if name in free}
    scope.values |= {name: value for name, value in settings.items() if name not in labels}
    weights = study.survey.weights[rows] if study.survey else np.ones(len(rows))
    means = evaluate_design(design, scope) @ weights / weights.sum()
    for column, mean in zip(design, means):
        if not np.isfinite(mean):
            held = ", ".join(f"{name} = {value}" for name, value in settings.items())
            raise DataError(f"{column.name!r} is not a finite number at {held}.")
    return means


class _Relabelled(Subset):
    def __init__(self, parent: Frame, rows: Array, labels: Mapping[str, Any]) -> None:
        super().__init__(parent, rows)
        self._held = labels

    def _load(self, name: str) -> Cells:
        if name not in self._held:
            return super()._load(name)
        return Coded(np.zeros(self.rows, np.intp), (self._held[name],), "categorical")


def _indicators(expression: Expression) -> Iterator[Indicator]:
    if isinstance(expression, Indicator):
        yield expression
    for argument in expression.arguments if isinstance(expression, Call) else ():
        yield from _indicators(argument)


def covariate_names(study: Study) -> list[str]:
    return variables(*(factor for column in study.design for factor in column.factors))


def exact_columns(study: Study) -> Design:
    """Those of the outcome's design that hold a covariate and no true value."""
    return tuple(c for c in study.design if c.factors and study.variables.keys().isdisjoint(variables(*c.factors)))


class FormulaCovariate:
    """A variable of the formula, or a column that indexes one of `effects`."""

    def __init__(self, study: Study, name: str) -> None:
        known = [*covariate_names(study), *study.specification.effects]
        if not isinstance(name, str) or name not in known:
            raise ModelError(f"The formula has no covariate {name!r}. {suggest(name, known)}")
        if name in study.specification.effects and study.effects[name].labels().nlevels > 1:
            raise ModelError(f"{name!r} varies over several columns, so it has no curve. See random_effects({name!r}).")
        self.study, self.name, design = study, name, study.design
        self.positions = [j for j, column in enumerate(design) if name in variables(*column.factors)]
        self.design: tuple[Column, ...] = tuple(design[j] for j in self.positions)
        self._factors = [factor for column in self.design for factor in column.factors if name in variables(factor)]
        self._coded = [one for factor in self._factors for one in _indicators(factor) if one.source == name]

    @cached_property
    def levels(self) -> tuple[Any, ...]:
        """Those of a factor, a binary variable or an effect. Empty for any other number."""
        if self.name in self.study.specification.effects:
            return self.study.effects[self.name].levels
        if self.name in self.study.variables:
            return self.study.variables[self.name].levels or ()
        return self._coded[0].levels if self._coded else (0, 1) if set(np.unique(self.sample)) == {0, 1} else ()

    @cached_property
    def sample(self) -> Array:
        """Its values in the fit. For a true variable, the rough ones of the rows that were measured."""
        scope = self.study.scope
        return scope.column(self.name)[self.study.response.seen & scope.informed.get(self.name, True)]

    @property
    def codes(self) -> Array:
        """For an error-free factor, each row's position among the levels."""
        scope = self.study.scope
        return scope.codes(self.name, self.levels) if self._coded else scope.column(self.name)

    @property
    def partners(self) -> list[str]:
        """The variables that it interacts with."""
        return [name for name in variables(*(f for column in self.design for f in column.factors)) if name != self.name]

    @property
    def is_linear(self) -> bool:
        powers = [
            sum(degrees(factor).get(self.name, 2) for factor in c.factors if factor in self._factors)
            for c in self.design
        ]
        atoms = [atom for factor in self._factors for atom in degrees(factor) if self.name in variables(atom)]
        return set(powers) <= {1} and set(atoms) <= {self.name}

    @property
    def reference(self) -> Any:
        """A factor's reference level, or a number's median to three figures of its spread. Where most values are
        censored, it is moved to among those that are not."""
        if self.levels:
            coded = {one.level for one in self._coded}
            tests = (one.function for one in self._factors if isinstance(one, Call))
            coded |= {self.levels[test.values.index(test.value)] for test in tests if isinstance(test, IsLevel)}
            return next((level for level in self.levels if level not in coded), self.levels[0])
        median, spread = float(np.median(self.sample)), max(float(self.sample.std()), 1e-300)
        if (variable := self.study.variables.get(self.name)) and variable.observed.has_limits:
            seen = variable.natural(variable.observed.beside_limits(BELOW)[0])
            median = float(np.clip(median, *np.quantile(seen, [0.1, 0.9]))) if len(seen) else median
        rounded = round(median, 2 - int(np.floor(np.log10(spread)))) + 0.0
        return median if rounded == 0 < self.sample.min() else rounded  # zero may have no logarithm

    def position(self, level: Any) -> int:
        spelt = list(map(spell, self.levels))
        word = spell(int(level) if isinstance(level, bool | np.bool_) and str(level) not in spelt else level)
        if word not in spelt:
            raise DataError(f"{self.name!r} has no level {level!r}. {suggest(level, spelt)}")
        return spelt.index(word)

    def setting(self, value: Any) -> Any:
        """The value as `mean_design` takes it: a NumPy float for a number, and otherwise a level."""
        if self.name in self.study.variables and self.levels:
            return self.study.variables[self.name].natural(np.array([float(self.position(value))]))[0]
        if self._coded or (self.levels and not self.design):
            return self.levels[self.position(value)]
        return np.float64(number(value, self.name))

    def rows(self, values: Sequence[Any], at: Mapping[str, Any]) -> Array:
        """Its columns of the design at each value."""
        return np.array([mean_design(self.study, {**at, self.name: self.setting(v)}, self.design) for v in values])


def held(study: Study, at: Any) -> dict[str, Any]:
    """`at`, checked and as settings."""
    if at is not None and not isinstance(at, Mapping):
        raise ModelError(f"`at` is a dict from a covariate to its value, as in {{'age': 60}}, not {at!r:.80}.")
    return {name: FormulaCovariate(study, name).setting(value) for name, value in (at or {}).items()}
