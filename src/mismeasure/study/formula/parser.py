"""Formulas: formulaic expands the terms, and this module adds `(terms | group)`, `strata`, `offset` and `competing`."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias

from formulaic.parser import DefaultFormulaParser
from formulaic.parser.algos.tokenize import tokenize

from mismeasure.exceptions import ModelError
from mismeasure.study import limits
from mismeasure.study.formula.expressions import (
    ALIAS,
    QUOTED,
    Expression,
    Special,
    is_plain,
    parse_expression,
    variables,
    with_aliases,
)


class TermFactor(NamedTuple):
    name: str
    expression: Expression


Product: TypeAlias = tuple[TermFactor, ...]  # a term of a formula; the intercept is the empty product


class Grouped(NamedTuple):
    """Random coefficients of `terms`, for each level of the combined `columns`."""

    terms: tuple[Product, ...]
    columns: tuple[str, ...]
    correlated: bool = True


@dataclass(frozen=True)
class Terms:
    """A right-hand side."""

    fixed: tuple[Product, ...]
    groups: tuple[Grouped, ...] = ()
    strata: tuple[str, ...] = ()
    offsets: tuple[Expression, ...] = ()
    competing: tuple[Expression, ...] = ()

    @cached_property
    def covariates(self) -> list[str]:
        return names_in(*self.fixed, *(term for group in self.groups for term in group.terms))

    @cached_property
    def labels(self) -> list[str]:
        """The columns that sort rows into groups."""
        return [*(column for group in self.groups for column in group.columns), *self.strata]


class Formula(NamedTuple):
    text: str
    response: TermFactor
    terms: Terms


def names_in(*terms: Product) -> list[str]:
    return variables(*(factor.expression for term in terms for factor in term))


def parse_formula(text: str) -> Formula:
    if not isinstance(text, str):
        raise ModelError(f"The formula must be text, such as 'y ~ x + z', not {type(text).__name__}.")
    return _parse_formula(text)


@lru_cache(maxsize=256)
def _parse_formula(text: str) -> Formula:
    tildes = [at for at, depth in _marks(text, "~") if depth == 0]
    if len(tildes) != 1 or not text[: tildes[0]].strip() or not text[tildes[0] + 1 :].strip():
        raise ModelError(f"A formula has an outcome, one '~' and terms, as in 'y ~ x + z'; {text[:200]!r} does not.")
    left = _expand(text[: tildes[0]], intercept=False)
    if [len(term) for term in left] != [1]:
        raise ModelError(f"The left of {text[:200]!r} must be one outcome. Wrap arithmetic in I(...).")
    return Formula(text, left[0][0], parse_terms(text[tildes[0] + 1 :]))


@lru_cache(maxsize=256)
def parse_terms(text: str) -> Terms:
    text, groups = _extract_groups(text)
    roles: dict[str, list[Any]] = {"strata": [], "offset": [], "competing": []}
    fixed = []
    for term in _expand(text):
        expression = term[0].expression if len(term) == 1 else None
        if isinstance(expression, Special) and expression.name in roles:
            roles[expression.name] += expression.arguments
        else:
            fixed.append(term)
    if not all(isinstance(column, str) for column in roles["strata"]):
        raise ModelError("strata(...) takes the names of columns.")
    return Terms(tuple(fixed), groups, tuple(roles["strata"]), tuple(roles["offset"]), tuple(roles["competing"]))


def _marks(text: str, wanted: str) -> Iterator[tuple[int, int]]:
    """The position and bracket depth of each wanted character outside quotes. A bracket counts as outside itself."""
    limits.within(len(text), limits.FORMULA_LENGTH, "characters in a formula")
    depth = 0
    for at, character in enumerate(QUOTED.sub(lambda match: "_" * len(match[0]), text)):
        depth -= character in ")]}"
        if character in wanted:
            yield at, depth
        depth += character in "([{"
        limits.within(depth, limits.NESTING, "nested brackets in a formula")


def _extract_groups(text: str) -> tuple[str, tuple[Grouped, ...]]:
    """The text without its `(terms | group)` summands, and those."""
    cuts = [-1, *(at for at, depth in _marks(text, "+-") if depth == 0), len(text)]
    rest, groups = [], []
    for start, end in pairwise(cuts):
        summand = text[start + 1 : end].strip()
        bars = [at for at, depth in _marks(summand, "|") if depth == 1]
        is_bracketed = [at for at, depth in _marks(summand, "()") if depth == 0] == [0, len(summand) - 1]
        if bars and is_bracketed and (start < 0 or text[start] == "+"):
            groups += _grouped(summand, bars)
        else:
            rest.append(text[max(start, 0) : end])
    return "".join(rest), tuple(groups)


def _grouped(summand: str, bars: list[int]) -> list[Grouped]:
    terms, groupings = _expand(summand[1 : bars[0]]), _expand(summand[bars[-1] + 1 : -1], intercept=False)
    are_columns = all(term and all(factor.name == factor.expression for factor in term) for term in groupings)
    if not (terms and groupings and are_columns and bars[-1] - bars[0] <= 1):
        raise ModelError(f"Cannot read {summand[:200]!r}. Write random effects as (1 | id) or (1 + time | id).")
    return [Grouped(terms, tuple(factor.name for factor in term), len(bars) == 1) for term in groupings]


def _expand(text: str, intercept: bool = True) -> tuple[Product, ...]:
    """The terms in formulaic's order: by degree, and then as written."""
    parser = DefaultFormulaParser(include_intercept=intercept, feature_flags=set())
    code, names = with_aliases(text)  # formulaic's own aliases confuse names of which one begins another
    try:
        for token in tokenize(code):
            if token.kind is token.Kind.PYTHON:
                parse_expression(_as_written(token.token, names))
            elif token.kind is token.Kind.OPERATOR and set(token.token) & set("|~"):
                raise ModelError(f"Cannot read {text[:200]!r}. Add a random effect as a term of its own: + (1 | id).")
            elif token.token == ".":
                raise ModelError("A formula cannot hold '.' for all other columns. Name each covariate.")
        tree = parser.get_ast(code)
        _bound(tree)
        terms = [tuple(_factor(f, names) for f in t.factors if f.expr != "1") for t in parser.get_terms(code).root]
    except ModelError:
        raise
    except Exception as error:  # formulaic lets errors of many kinds escape from malformed text
        reason = _as_written(str(error).partition("\n")[0], names) or type(error).__name__
        hint = " Put back quotes round a name that has spaces." * ("Missing operator" in reason)
        raise ModelError(f"Cannot read the formula at {text.strip()[:200]!r}: {reason}{hint}") from None
    limits.within(len(terms), limits.COLUMNS, "terms in a formula")
    limits.within(max(map(len, terms), default=0), limits.FACTORS_IN_A_TERM, "factors in one term")
    return tuple(sorted(terms, key=len))


def _bound(node: Any) -> float:
    """At least the number of products that expanding the node forms, which must be within the limit."""
    if not getattr(node, "args", None):
        return 1
    left, symbol = _bound(node.args[0]), node.operator.symbol
    right = _bound(node.args[1]) if node.args[1:] else 0
    if symbol in ("**", "^"):
        power = float(getattr(node.args[1], "token", "inf"))
        limits.within(power, limits.FACTORS_IN_A_TERM, "factors in one term", "For a power, write I(x ** 2).")
        if left == 1:
            raise ModelError("In a formula, ** and ^ cross terms with each other. For a power, write I(x ** 2).")
    size = left**power if symbol in ("**", "^") else left + right + left * right * (symbol in ("*", ":"))
    limits.within(size, limits.EXPANDED_TERMS, "products in a formula's expansion")
    return size


def _as_written(code: str, names: Mapping[str, str]) -> str:
    def written(match: re.Match[str]) -> str:
        name = names.get(match[0], match[0])
        return name if is_plain(name) else f"`{name}`"

    return ALIAS.sub(written, code)


def _factor(factor: Any, names: Mapping[str, str]) -> TermFactor:
    method = factor.eval_method.value
    if method == "literal":
        raise ModelError(f"A formula cannot multiply a term by {factor.expr}. Write it as I({factor.expr} * x).")
    if method == "lookup":
        name = names.get(factor.expr, factor.expr)
        return TermFactor(name, name)
    text = _as_written(factor.expr, names)
    return TermFactor(text, parse_expression(text))
