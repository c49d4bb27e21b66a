"""Terms become the named columns of a design. Levels, knots and centres are learnt once and then frozen."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import combinations, product
from typing import Any, NamedTuple

import numpy as np

from mismeasure.arrays import Array
from mismeasure.exceptions import DataError, MismeasureError, ModelError, suggest
from mismeasure.study import limits
from mismeasure.study.data.columns import spell
from mismeasure.study.data.frames import refuse_huge
from mismeasure.study.formula.classes import IsLevel, level_values
from mismeasure.study.formula.expressions import Call, Expression, Indicator, Special, call, degrees, variables
from mismeasure.study.formula.parser import Product, TermFactor
from mismeasure.study.formula.scope import Scope
from mismeasure.study.formula.splines import BASES

MANY_LEVELS = "A factor with many levels is better as a random effect, (1 | column)."


class Column(NamedTuple):
    """The product of `factors`. `order` holds its power of each variable, by which it outranks other columns; it is
    empty for the intercept, and for the columns that stand in for one."""

    name: str
    factors: tuple[Expression, ...] = ()
    order: frozenset[tuple[Expression, int]] = frozenset()


Design = tuple[Column, ...]
INTERCEPT = Column("Intercept")


class Coding(NamedTuple):
    """A factor's columns by name. `reduced` is the set to use when their sum is in the model already."""

    full: dict[str, Expression]
    order: dict[Expression, int]
    reduced: dict[str, Expression] | None = None


def learn_design(terms: Sequence[Product], scope: Scope) -> Design:
    """Columns of full structural rank, in formulaic's order and spelling."""
    codings = {factor: _code(factor, scope) for factor in dict.fromkeys(f for term in terms for f in term)}
    spanned: set[frozenset[TermFactor]] = set()
    columns: list[Column] = []
    for term in terms:
        optional = [factor for factor in term if codings[factor].reduced is not None]
        for choice in _complete(term, optional, spanned):
            parts = [codings[f].full if is_full else codings[f].reduced or {} for f, is_full in choice.items()]
            limits.within(len(columns) + math.prod(map(len, parts)), limits.COLUMNS, "columns in a design", MANY_LEVELS)
            is_level = all(is_full and factor in optional for factor, is_full in choice.items())
            order = Counter[Expression]() if is_level else sum((Counter(codings[f].order) for f in choice), Counter())
            columns += _cross(parts, frozenset(order.items()))
    return tuple(columns)


def _cross(parts: list[dict[str, Expression]], order: frozenset[tuple[Expression, int]]) -> Iterator[Column]:
    for backwards in product(*(part.items() for part in reversed(parts))):
        chosen = backwards[::-1]
        yield Column(":".join(name for name, _ in chosen) or INTERCEPT.name, tuple(e for _, e in chosen), order)


def _complete(
    term: Product, optional: list[TermFactor], spanned: set[frozenset[TermFactor]]
) -> list[dict[TermFactor, bool]]:
    """The blocks that a term adds, each saying which factors it has and whether each is coded in full.

    A factor in full is the constant plus its reduced coding, so a term is a sum over subsets of its categorical
    factors. Subsets already in the model are skipped, and a block merges with the one that lacks a reduced factor.
    """
    blocks: list[dict[TermFactor, bool]] = []
    for size in range(len(optional) + 1):
        for subset in combinations(optional, size):
            block = {factor: factor not in optional for factor in term if factor in subset or factor not in optional}
            if frozenset(block) not in spanned:
                spanned.add(frozenset(block))
                _merge(block, blocks)
    return blocks


def _merge(block: dict[TermFactor, bool], blocks: list[dict[TermFactor, bool]]) -> None:
    for smaller in blocks:
        extra = block.items() - smaller.items()
        if len(block) == len(smaller) + 1 and len(extra) == 1 and not (added := extra.pop())[1]:
            blocks.remove(smaller)
            return _merge(block | {added[0]: True}, blocks)
    blocks.append(block)


def _code(factor: TermFactor, scope: Scope) -> Coding:
    name, expression = factor
    if isinstance(expression, str) and _has_labels(expression, scope):
        return _categorical(name, expression, scope)
    if not isinstance(expression, Special) or expression.name not in ("C", *BASES):
        frozen = freeze(expression, scope)
        return Coding({name: frozen}, degrees(frozen) or {name: 1})
    source = expression.arguments[0]
    if expression.name == "C":
        source = source if isinstance(source, str) else freeze(source, scope)
        return _apply(name, _categorical, expression, name, source, scope)
    source = freeze(source, scope)
    basis = _apply(name, BASES[expression.name], expression, _sample(source, scope))
    full: dict[str, Expression] = {f"{name}[{k}]": Call(curve, (source,)) for k, curve in basis.functions.items()}
    return Coding(full, {name: 1}, dict(list(full.items())[1:]) if basis.spans_intercept else None)


def _apply(name: str, function: Any, special: Special, *leading: Any) -> Any:
    try:
        return function(*leading, *special.positional, **dict(special.keywords))
    except MismeasureError:
        raise
    except (TypeError, ValueError, IndexError, OverflowError) as error:
        raise ModelError(f"Cannot use {name}: {error}.") from None


def _has_labels(name: str, scope: Scope) -> bool:
    if name in scope.values:
        return isinstance(scope.levels.get(name, (0,))[0], str)
    return scope.frame.is_factor(name)


def _levels(source: Expression, scope: Scope) -> tuple[Any, ...]:
    if isinstance(source, str) and source in scope.levels:
        return scope.levels[source]
    for name in variables(source):
        if name in scope.informed:
            raise ModelError(
                f"The true value {name!r} cannot be made into a factor. Use it as a number or a spline; or, if it "
                f"codes categories, describe it as Missing or Misclassified and write C({name})."
            )
    return scope.categories(source).levels


def _indicator(source: Expression, level: Any, levels: tuple[Any, ...], scope: Scope) -> Expression:
    if isinstance(source, str) and source in scope.shares:
        found = scope.levels[source]
        for lacking in (one for one in found if spell(one) not in map(spell, levels)):
            raise DataError(f"{source!r} has the level {lacking!r}, which is not among the `levels` of its term.")
        position, values = _find(level, found, source), level_values(found)
        return Call(IsLevel(values[position], values, scope.shares[source][position]), (source,))
    if isinstance(source, str) and source in scope.levels:
        low, high = (0.0, 1.0) if _has_labels(source, scope) else map(float, scope.levels[source])
        other, own = (low, high) if _find(level, scope.levels[source], source) else (high, low)
        return Call(np.divide, (Call(np.subtract, (source, other)), own - other))
    return Indicator(source, level, levels)


def _find(level: Any, levels: tuple[Any, ...], name: Any) -> int:
    spelt = list(map(spell, levels))
    if spell(level) not in spelt:
        raise DataError(f"{name} has no level {level!r}. {suggest(level, spelt)}")
    return spelt.index(spell(level))


def _categorical(name: str, source: Expression, scope: Scope, contrasts: Any = None, *, levels: Any = None) -> Coding:
    """Treatment coding, against the level `contrasts` or else the first."""
    levels = _levels(source, scope) if levels is None else tuple(levels)
    limits.within(len(levels), limits.COLUMNS, f"levels of {name}", MANY_LEVELS)
    if len(levels) < 2:
        raise DataError(f"{name!r} is constant, so its effect cannot be estimated. Remove it from the formula.")
    reference = levels[0 if contrasts is None else _find(contrasts, levels, name)]
    columns = {level: _indicator(source, level, levels, scope) for level in levels}
    full = {f"{name}[{level}]": column for level, column in columns.items()}
    return Coding(full, {name: 1}, {f"{name}[T.{level}]": c for level, c in columns.items() if level != reference})


def freeze(expression: Expression, scope: Scope) -> Expression:
    """The expression with every `center` and `scale` replaced by arithmetic, and every label checked."""
    if isinstance(expression, str) and expression in scope.shares and _has_labels(expression, scope):
        example = f"I({expression} == {scope.levels[expression][0]!r})"
        raise ModelError(f"{expression!r} has labels, so it cannot be used as a number. Test for one, as in {example}.")
    if isinstance(expression, Call):
        return Call(expression.function, tuple(freeze(argument, scope) for argument in expression.arguments))
    if isinstance(expression, Indicator):
        levels = _levels(expression.source, scope)
        return _indicator(expression.source, levels[_find(expression.level, levels, expression.source)], levels, scope)
    if isinstance(expression, Special) and expression.name in ("center", "scale", "standardize"):
        source = freeze(expression.arguments[0], scope)
        values = _sample(source, scope)
        if expression.positional or expression.keywords or values.min() == values.max():
            raise ModelError(f"{expression.name}(...) takes one variable, which must not be constant.")
        centred = call(np.subtract, source, float(values.mean()))
        spread = float(values.std(ddof=expression.name == "scale"))
        return centred if expression.name == "center" else call(np.divide, centred, spread)
    return expression


def _sample(source: Expression, scope: Scope) -> Array:
    """The values to learn from: for a true variable, only those that rest on a measurement."""
    values = scope.column(source)
    usable = np.isfinite(values)
    for name in variables(source):
        usable = usable & scope.informed.get(name, True)
    if not usable.any():
        raise DataError(f"A transformation of {', '.join(variables(source))} has no finite value to learn from.")
    refuse_huge(scope.frame, np.where(usable, values, 0.0), f"A transformation of {', '.join(variables(source))}")
    return values[usable]


def evaluate_design(design: Design, scope: Scope) -> Array:
    """One row for each column, with true variables at the scope's values."""
    matrix = np.ones((len(design), scope.frame.rows))
    with np.errstate(all="ignore"):
        for values, column in zip(matrix, design):
            for factor in column.factors:
                values *= scope.evaluate(factor)
    return matrix
