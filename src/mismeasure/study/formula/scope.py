"""The values of expressions in the rows of one table."""

from typing import Any

import numpy as np

from mismeasure.arrays import Array, Numeric
from mismeasure.exceptions import ModelError
from mismeasure.study.data.columns import Coded, as_categories, recode, spell
from mismeasure.study.data.frames import Frame
from mismeasure.study.formula.expressions import Call, Expression, Indicator


class Scope:
    """A frame, with `values` standing in for the true variables.

    `levels` are those of each true variable that is binary or a factor, and `shares` a factor's rough prevalences.
    """

    def __init__(self, frame: Frame) -> None:
        self.frame = frame
        self.values: dict[str, Array] = {}
        self.levels: dict[str, tuple[Any, ...]] = {}
        self.shares: dict[str, tuple[float, ...]] = {}
        self.informed: dict[str, Array] = {}  # the rows in which a true value's stand-in rests on a measurement
        self._evaluated: dict[Expression, Numeric] = {}
        self._codes: dict[tuple[Expression, tuple[Any, ...]], Array] = {}

    def evaluate(self, expression: Expression) -> Numeric:
        """NaN where an input is empty or the result is undefined. The caller must not write to it."""
        if isinstance(expression, float):
            return expression
        if isinstance(expression, str) and expression in self.values:
            return self.values[expression]
        if expression not in self._evaluated:
            self._evaluated[expression] = self._compute(expression)
        return self._evaluated[expression]

    def column(self, expression: Expression) -> Array:
        values = self.evaluate(expression)
        return np.full(self.frame.rows, values) if np.ndim(values) == 0 else np.asarray(values)

    def categories(self, expression: Expression) -> Coded:
        if isinstance(expression, str) and expression not in self.values:
            return self.frame.categories(expression)
        return as_categories(self.column(expression))

    def _compute(self, expression: Expression) -> Numeric:
        if isinstance(expression, str):
            return self.frame.numbers(expression)
        if isinstance(expression, Call):
            arguments = [self.evaluate(argument) for argument in expression.arguments]
            with np.errstate(all="ignore"):
                return expression.function(*arguments)
        if isinstance(expression, Indicator):
            return self._indicate(*expression)
        name = getattr(expression, "name", expression)
        raise ModelError(f"{name}(...) cannot be used there: it must be a term, or the outcome, on its own.")

    def _indicate(self, source: Expression, level: Any, levels: tuple[Any, ...]) -> Array:
        if not levels:
            found = self.categories(source)
            return found.translate([float(spell(other) == level) for other in found.levels])
        codes = self.codes(source, levels)
        return np.where(codes < 0, np.nan, codes == levels.index(level))

    def codes(self, source: Expression, levels: tuple[Any, ...]) -> Array:
        """Each row's position in `levels`, or -1 where it is empty. Any other level is refused."""
        if (source, levels) not in self._codes:
            found = self.categories(source)
            codes = self._codes[source, levels] = found.codes if found.levels == levels else recode(found, levels)
            unseen = (codes < 0) & (found.codes >= 0)
            if unseen.any():
                what = f"Column {source!r}" if isinstance(source, str) else "A factor"
                problem = f"{what} has the unknown level {found.levels[found.codes[unseen][0]]!r}"
                self.frame.refuse(unseen, problem, f"Its levels are {', '.join(map(spell, levels[:20]))}.")
        return self._codes[source, levels]
