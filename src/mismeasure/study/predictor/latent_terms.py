"""A design's columns as the engine's terms. A factor that is affine in the latents becomes their plain names."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from mismeasure.arrays import Array, Numeric
from mismeasure.exceptions import ModelError
from mismeasure.model.description import Function, Scalar, Term
from mismeasure.study.formula.classes import UNMEASURED, ByClass
from mismeasure.study.formula.expressions import Call, Expression, Predicate, variables
from mismeasure.study.formula.model_matrix import Column
from mismeasure.study.formula.splines import Curve
from mismeasure.study.predictor.builder import TableBuilder

Sum: TypeAlias = dict[str | Function | None, Numeric]  # the weight of each latent factor; None keys the constant
LOGS = {np.log: 1.0, np.log2: float(np.log(2)), np.log10: float(np.log(10))}


def substitute(expression: Expression, true: Mapping[str, Expression]) -> Expression:
    """The expression in terms of latents, with the logarithm of an exponential cancelled."""
    if not isinstance(expression, Call):
        return true.get(expression, expression) if isinstance(expression, str) else expression
    arguments = tuple(substitute(argument, true) for argument in expression.arguments)
    inner = arguments[0]
    if isinstance(inner, Call) and inner.function is np.exp and expression.function in LOGS:
        base = LOGS[expression.function]
        return inner.arguments[0] if base == 1 else Call(np.divide, (inner.arguments[0], base))
    return Call(expression.function, arguments)


def lower(column: Column, coefficient: Scalar, table: TableBuilder, extra: tuple[str, ...] = ()) -> list[Term]:
    """Terms that add up to coefficient * column * the `extra` latents."""
    lowering = _Lowering(
        table, column.name, {name: true for true in table.true for name in variables(table.true[true])}
    )
    products: dict[tuple[str | Function, ...], Numeric] = {extra: 1.0}
    for factor in column.factors:
        parts = lowering.factor(substitute(factor, table.true))
        expanded: dict[tuple[str | Function, ...], Numeric] = {}
        for factors, weight in products.items():
            for part, multiple in parts.items():
                key = factors if part is None else (*factors, part)
                expanded[key] = expanded.get(key, 0.0) + weight * multiple
        products = expanded
    return [Term(coefficient, factors, _weight(w, table.rows)) for factors, w in products.items() if np.any(w)]


def _weight(weight: Numeric, rows: int) -> Array | None:
    if np.ndim(weight):
        return np.where(np.isfinite(weight), weight, 0.0)
    return None if weight == 1 else np.full(rows, weight)


@dataclass(frozen=True, eq=False)
class _Lowering:
    table: TableBuilder
    label: str
    latents: Mapping[str, str]  # the true variable of each latent

    def _latents_in(self, expression: Expression) -> list[str]:
        return [name for name in variables(expression) if name in self.latents]

    def _is_discrete(self, latent: str) -> bool:
        return self.latents[latent] in self.table.scope.levels

    def factor(self, expression: Expression) -> Sum:
        if (affine := self._affine(expression)) is not None:
            return affine
        names, columns = tuple(self._latents_in(expression)), list[Array]()
        compiled = CompiledExpression(self._slots(expression, names, columns))
        function = Function(names, compiled, tuple(columns), compiled.basis())
        if len(names) == 1 and (shares := self.table.scope.shares.get(self.latents[names[0]])):
            table = np.asarray(function.evaluate(np.array([*range(len(shares)), UNMEASURED])[:, None], *columns))
            if not np.isfinite(table[:-1]).all():
                raise ModelError(f"{self.label} is not finite at every level of {self.latents[names[0]]!r}.")
            return {function if columns else Function(names, ByClass(tuple(table.ravel().tolist()))): 1.0}
        if len(names) == 1 and self._is_discrete(names[0]):
            zero, one = (function.evaluate(np.float64(value), *columns) for value in (0, 1))
            if not np.isfinite(one - zero).all():
                raise ModelError(f"{self.label} is not finite at both values of the binary {names[0]!r}.")
            return {None: zero, names[0]: one - zero}
        self._check(expression)
        return {function: 1.0}

    def _affine(self, expression: Expression) -> Sum | None:
        if not self._latents_in(expression):
            return {None: self.table.scope.evaluate(expression)}
        if isinstance(expression, str):
            return {expression: 1.0}
        assert isinstance(expression, Call)
        function, parts = expression.function, [self._affine(argument) for argument in expression.arguments]
        left, right = parts[0], parts[-1]
        if left is None or right is None:
            return None
        if function is np.negative:
            return {key: -weight for key, weight in left.items()}
        if function in (np.add, np.subtract):
            return {key: function(left.get(key, 0.0), right.get(key, 0.0)) for key in left | right}
        if function is np.multiply and list(left) == [None]:
            left, right = right, left
        if function in (np.multiply, np.divide) and list(right) == [None]:
            return {key: function(weight, right[None]) for key, weight in left.items()}
        return None

    def _slots(self, expression: Expression, names: tuple[str, ...], columns: list[Array]) -> "Slots":
        """The expression with each latent, and each part that is free of latents, as the position of an argument."""
        if isinstance(expression, float):
            return expression
        if not self._latents_in(expression):
            columns.append(self.table.scope.column(expression))
            return len(names) + len(columns) - 1
        if isinstance(expression, str):
            return names.index(expression)
        assert isinstance(expression, Call)
        return Call(expression.function, tuple(self._slots(part, names, columns) for part in expression.arguments))

    def _check(self, expression: Expression) -> None:
        """A continuous true value ranges over the whole line, where the factor must be defined and unbroken."""
        names = [self.latents[name] for name in self._latents_in(expression) if not self._is_discrete(name)]
        if not names or not isinstance(expression, Call):
            return
        function, (first, *others) = expression
        if isinstance(function, Predicate):
            remedy = "Use a spline, or a hinge such as maximum(x - 140, 0). If it codes categories, write C(x) too."
            raise ModelError(f"{self.label} jumps as the true value {names[0]!r} changes. {remedy}")
        is_root = function is np.power and not (isinstance(others[0], float) and others[0].is_integer())
        if (is_root or function in (*LOGS, np.log1p, np.sqrt)) and not self._is_nonnegative(first):
            raise ModelError(
                f"{self.label} is undefined where the true value {names[0]!r} is negative, as it may be. "
                f"For a positive {names[0]!r}, give its error model transform='log'."
            )
        for argument in expression.arguments:
            self._check(argument)

    def _is_nonnegative(self, expression: Expression) -> bool:
        if not self._latents_in(expression):
            return not np.any(self.table.scope.evaluate(expression) < 0)
        if not isinstance(expression, Call):
            return isinstance(expression, str) and self._is_discrete(expression)
        function, arguments = expression
        signs, last = [self._is_nonnegative(argument) for argument in arguments], arguments[-1]
        if function is np.power:
            return signs[0] or (isinstance(last, float) and last % 2 == 0)
        if function in (np.add, np.multiply, np.divide, np.minimum, np.log1p):
            return all(signs)
        return function in (np.exp, np.abs, np.square, np.sqrt) or (function is np.maximum and any(signs))


Slots: TypeAlias = Any  # a float is a constant, an int the position of an argument, and a Call holds more of them


@dataclass(frozen=True)
class CompiledExpression:
    """An expression as a function of positional arguments."""

    slots: Slots

    def __call__(self, *arguments: Numeric) -> Numeric:
        with np.errstate(all="ignore"):
            return _evaluate(self.slots, arguments)

    def basis(self) -> "tuple[CompiledExpression, int] | None":
        """If it is one spline of a basis: the whole basis of the same argument, and its position."""
        if isinstance(self.slots, Call) and isinstance(curve := self.slots.function, Curve) and curve.basis:
            return CompiledExpression(Call(curve.basis, self.slots.arguments)), curve.position
        return None


def _evaluate(slots: Slots, arguments: tuple[Numeric, ...]) -> Numeric:
    if isinstance(slots, Call):
        return slots.function(*(_evaluate(part, arguments) for part in slots.arguments))
    return arguments[slots] if isinstance(slots, int) else slots
