"""The expressions inside a formula, as small trees. Only listed functions can appear, and nothing is ever `eval`ed."""

import ast
import keyword
import re
import unicodedata
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from mismeasure.arrays import Numeric
from mismeasure.exceptions import ModelError, suggest
from mismeasure.study import limits


class Call(NamedTuple):
    """An elementwise function of expressions."""

    function: Callable[..., Numeric]
    arguments: tuple["Expression", ...]


class Indicator(NamedTuple):
    """1 where `source` equals `level`, else 0. If `levels` lists those of the fit, any other is refused."""

    source: "Expression"
    level: Any
    levels: tuple[Any, ...] = ()


class Special(NamedTuple):
    """A call that learns from the data (a spline, a centring) or that marks a role (`Surv`, `strata`)."""

    name: str
    arguments: tuple["Expression", ...]
    positional: tuple[Any, ...] = ()
    keywords: tuple[tuple[str, Any], ...] = ()


Expression: TypeAlias = float | str | Call | Indicator | Special  # a string is the name of a variable


class Predicate(NamedTuple):
    """A comparison or logical operation that gives 0 or 1, and NaN where either side is empty."""

    test: Callable[..., Numeric]

    def __call__(self, left: Numeric, right: Numeric) -> Numeric:
        return np.where(np.isnan(left + right), np.nan, self.test(left, right))


FUNCTIONS: dict[str, Any] = {
    name: getattr(np, name)
    for name in ("log", "log2", "log10", "log1p", "exp", "sqrt", "square", "abs", "sin", "cos", "tanh")
} | {"power": np.power, "minimum": np.minimum, "maximum": np.maximum}
LEARNED = ("center", "scale", "standardize", "C", "poly", "bs", "cr", "ns")
ROLES = ("Surv", "strata", "offset", "competing")
OVER_TIME = ("slope", "area")  # of a marker's path: each is a variable, named as it is written
OPERATORS: dict[type, Any] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.BitAnd: Predicate(np.logical_and),
    ast.BitOr: Predicate(np.logical_or),
    ast.Eq: Predicate(np.equal),
    ast.NotEq: Predicate(np.not_equal),
    ast.Lt: Predicate(np.less),
    ast.LtE: Predicate(np.less_equal),
    ast.Gt: Predicate(np.greater),
    ast.GtE: Predicate(np.greater_equal),
}
QUOTED = re.compile(r"""`([^`]+)`|"[^"]*"|'[^']*'""")
QUOTED_OR_WORD = re.compile(rf"{QUOTED.pattern}|(?<![\w.%])([^\W\d][\w.]*)")
ALIAS = re.compile(r"__quoted_\d+_")


def with_aliases(text: str) -> tuple[str, dict[str, str]]:
    """The text with an alias in place of each name that Python would refuse or alter, and the name of each alias."""
    quoted, aliases = {match[1] for match in QUOTED.finditer(text)}, dict[str, str]()

    def alias(match: re.Match[str]) -> str:
        if (name := match[1] or match[2]) is None:
            return match[0]
        is_altered = not unicodedata.is_normalized("NFKC", name)  # Python reads a micro sign as a Greek mu
        if is_altered or (name in quoted and not is_plain(name)):
            name = aliases.setdefault(name, f"__quoted_{len(aliases)}_")
        return f" {name} " if match[1] else name

    return QUOTED_OR_WORD.sub(alias, text), {key: name for name, key in aliases.items()}


def is_plain(name: str) -> bool:
    """Whether a name needs no back quotes."""
    return name.isidentifier() and not keyword.iskeyword(name)


@lru_cache(maxsize=1024)
def parse_expression(text: str) -> Expression:
    limits.within(len(text), limits.FORMULA_LENGTH, "characters in a formula")
    code, names = with_aliases(text)
    try:
        return _Reader(text, names).read(ast.parse(code.strip(), mode="eval").body, 0)
    except ModelError:
        raise
    except (RecursionError, MemoryError):  # how Python's parser meets deep nesting
        raise ModelError(f"Too many nested operations in {text[:40]!r}...: the limit is {limits.NESTING}.") from None
    except (SyntaxError, ValueError, TypeError, OverflowError) as error:
        hint = "Put a name that has spaces or symbols in `back quotes`."
        raise ModelError(f"Cannot read {text[:200]!r}: {error}. {hint}") from None


class _Reader(NamedTuple):
    text: str
    quoted: Mapping[str, str]

    def read(self, node: ast.expr, depth: int) -> Expression:
        limits.within(depth, limits.NESTING, "nested operations in a formula")
        match node:
            case ast.Constant(value=int() | float() as value):
                return float(value)
            case ast.Name(id=name):
                return self.quoted.get(name, name)
            case ast.Attribute(value=ast.Name(id="np" | "numpy"), attr="pi"):
                return np.pi
            case ast.UnaryOp(op=ast.UAdd() | ast.USub() as sign, operand=operand):
                inner = self.read(operand, depth + 1)
                return inner if isinstance(sign, ast.UAdd) else call(np.negative, inner)
            case ast.Compare(left, [ast.Eq() | ast.NotEq() as test], [ast.Constant(value=str() as level)]):
                matches = Indicator(self.read(left, depth + 1), level)
                return matches if isinstance(test, ast.Eq) else call(np.subtract, 1.0, matches)
            case ast.BinOp(left, sign, right) | ast.Compare(left, [sign], [right]) if type(sign) in OPERATORS:
                return call(OPERATORS[type(sign)], self.read(left, depth + 1), self.read(right, depth + 1))
            case ast.Call():
                return self._call(node, depth + 1)
        hints = "Write a power as x ** 2, and put a name that has dots or spaces in `back quotes`."
        raise self._refusal(f"a formula may hold only columns, numbers, arithmetic and listed functions. {hints}")

    def _call(self, node: ast.Call, depth: int) -> Expression:
        name = re.sub(r"^(np|numpy)\.", "", ast.unparse(node.func))
        if name == "cbind":
            raise self._refusal("for counts out of a total, put the successes alone on the left and give `trials`.")
        if name not in (known := ("I", *FUNCTIONS, *LEARNED, *ROLES, *OVER_TIME)):
            raise self._refusal(f"{name!r} is not among the functions that a formula may call. {suggest(name, known)}")
        if name in LEARNED and node.args:
            positional = tuple(self._option(value) for value in node.args[1:])
            keywords = tuple((str(option.arg), self._option(option.value)) for option in node.keywords)
            return Special(name, (self.read(node.args[0], depth),), positional, keywords)
        arguments = tuple(self.read(value, depth) for value in node.args)
        wanted = {"Surv": (2, 3), "strata": (1, 2, 3, 4)}.get(name) or (getattr(FUNCTIONS.get(name), "nin", 1),)
        if node.keywords or len(arguments) not in wanted:
            raise self._refusal(f"{name} takes {' or '.join(map(str, wanted))} argument(s), by position.")
        if name in OVER_TIME:
            return self._over_time(name, arguments[0])
        if name in ROLES:
            return Special(name, arguments)
        return arguments[0] if name == "I" else call(FUNCTIONS[name], *arguments)

    def _over_time(self, kind: str, argument: Expression) -> str:
        match argument:
            case str():
                return f"{kind}({argument})"
            case Call(np.log, (str() as name,)):
                return f"{kind}(log({name}))"
        raise self._refusal(f"{kind}(...) takes the name of a Trajectory.")

    def _option(self, node: ast.expr) -> Any:
        """A literal. `contr.treatment(level)` and `Treatment(level)` stand for their reference level."""
        if isinstance(node, ast.Call) and ast.unparse(node.func) in ("contr.treatment", "Treatment"):
            given = [*node.args, *(option.value for option in node.keywords)]
            return self._option(given[0]) if given else None
        if isinstance(node, ast.List | ast.Tuple):
            return tuple(self._option(entry) for entry in node.elts)
        if isinstance(node.operand if isinstance(node, ast.UnaryOp) else node, ast.Constant):
            return ast.literal_eval(node)
        raise self._refusal("an option must be written out as a number, a word in quotes or a list of them.")

    def _refusal(self, reason: str) -> ModelError:
        return ModelError(f"Cannot use {self.text[:200]!r}: {reason}")


def call(function: Callable[..., Numeric], *arguments: Expression) -> Expression:
    """A `Call`, or its value if every argument is a number."""
    if all(isinstance(argument, float) for argument in arguments):
        with np.errstate(all="ignore"):
            return float(function(*arguments))
    return Call(function, arguments)


def variables(*expressions: Expression) -> list[str]:
    """The names that appear, each once, in order."""
    found: list[str] = []
    for expression in expressions:
        if isinstance(expression, str):
            found.append(expression)
        elif isinstance(expression, Indicator):
            found += variables(expression.source)
        elif not isinstance(expression, float):
            found += variables(*expression.arguments)
    return list(dict.fromkeys(found))


def degrees(expression: Expression) -> dict[Expression, int]:
    """The highest power of each variable. Whatever is not a polynomial counts as a variable of its own."""
    if not isinstance(expression, Call):
        return {} if isinstance(expression, float) else {expression: 1}
    function, arguments = expression
    parts, last = [degrees(argument) for argument in arguments], arguments[-1]
    if function is np.square or (function is np.power and isinstance(last, float) and last > 0 and last.is_integer()):
        power = int(last) if isinstance(last, float) else 2
        return {atom: power * degree for atom, degree in parts[0].items()}
    if function in (np.add, np.subtract, np.negative, np.multiply) or (function is np.divide and not parts[1]):
        combine: Any = sum if function is np.multiply else max
        return {atom: combine(part.get(atom, 0) for part in parts) for part in parts for atom in part}
    return {expression: 1}


def quoted(name: str) -> str:
    """A variable's name as a formula spells it."""
    return name if name.isidentifier() and not keyword.iskeyword(name) else f"`{name}`"


def spell_expression(expression: Expression) -> str | None:
    """The text of an expression that holds only columns, numbers, arithmetic and listed functions."""
    if isinstance(expression, float | str):
        return quoted(expression) if isinstance(expression, str) else repr(expression)
    if not isinstance(expression, Call) or None in (parts := list(map(spell_expression, expression.arguments))):
        return None
    signs = {np.add: "+", np.subtract: "-", np.multiply: "*", np.divide: "/", np.negative: "0 -"}
    names = {function: name for name, function in FUNCTIONS.items()}
    if sign := signs.get(expression.function):  # type: ignore[call-overload]
        return f"({' '.join(map(str, [*parts[:-1], sign, parts[-1]]))})"
    return f"{names[expression.function]}({', '.join(map(str, parts))})" if expression.function in names else None
