"""The options of the error models: what each may be, and its one form once checked."""

import math
from collections.abc import Callable, Iterable, Mapping
from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from mismeasure.exceptions import ModelError
from mismeasure.model.components import Matern
from mismeasure.model.priors import Prior
from mismeasure.study import limits
from mismeasure.study.data.columns import spell
from mismeasure.study.residuals.classes import SKEWED

Columns: TypeAlias = str | Iterable[str] | None
Indirect: TypeAlias = Columns | Mapping[str, str | None]
ROUNDING = 0.021  # by which a row of published chances, each given to two decimals, may miss a sum of one


def _is(value: object, *types: type) -> bool:
    return value is None or isinstance(value, types)


def _within(value: object, low: float = -math.inf, high: float = math.inf) -> bool:
    return (
        isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value) and low <= float(value) <= high
    )


def _columns(value: Columns, option: str) -> tuple[str, ...]:
    # A set has no first reading, and a pandas column holds values where names are wanted.
    is_listed = isinstance(value, list | tuple | Mapping | pd.Index | np.ndarray) and pd.api.types.is_list_like(value)
    names = () if value is None else tuple(value) if is_listed else (value,)
    if not all(isinstance(name, str) for name in names):
        raise ModelError(
            f"`{option}` takes the name of a column or a list of names, not {type(value).__name__} values."
        )
    return tuple(map(str, names))


def _indirect(value: Indirect, option: str) -> dict[str, str | None]:
    terms = dict(value) if isinstance(value, Mapping) else dict.fromkeys(_columns(value, option))
    if not all(isinstance(name, str) and _is(text, str) for name, text in terms.items()):
        raise ModelError(f"`{option}` maps the name of a column to its terms, as in {{'q': 'age'}}, not {value!r}.")
    return terms


def _terms(value: Any, option: str) -> Any:
    """Terms as one text, from a list of them or from a one-sided formula such as "~ age"."""
    if isinstance(value, list | tuple):
        return " + ".join(_columns(value, option))
    return value.strip().removeprefix("~").strip() if isinstance(value, str) else value


def _crossed(value: Any, option: str) -> dict[str, dict[str, float]] | None:
    """Entries by true level and then by rating. Those of a matrix are each row's chances."""
    if value is None:
        return None
    rows = {true: row.to_dict() for true, row in value.iterrows()} if isinstance(value, pd.DataFrame) else value
    if not (isinstance(rows, Mapping) and rows and all(isinstance(row, Mapping) for row in rows.values())):
        raise ModelError(
            f"`{option}` names its levels, as {{'low': {{'low': 0.9, 'high': 0.1}}, 'high': ...}} or a DataFrame with "
            f"a row for each true level; not as {type(value).__name__}."
        )
    for true, row in rows.items():
        if not all(_within(entry, 0) for entry in row.values()):
            raise ModelError(f"The row {true!r} of `{option}` must hold numbers that are zero or more, not {row!r}.")
        if option == "matrix" and abs(sum(row.values()) - 1) > ROUNDING:
            raise ModelError(
                f"The row {true!r} of `matrix` sums to {sum(row.values()):g}, not 1. A row holds the chances of each "
                "rating at one true level; for the table of a validation study, give `counts`."
            )
    return {spell(true): {spell(rated): float(entry) for rated, entry in row.items()} for true, row in rows.items()}


# These state something on one scale, where `lognormal` has its equations on one and its parameters on the other.
IMPUTED = "imputed"  # as `positive`: the law is left alone, and values are raised to zero when they are handed out
NOT_LOGNORMAL = ("transform", "sd", "surrogates", "precision_weights", "differential")
FORMS: dict[str, Callable[[Any, str], Any]] = {
    **dict.fromkeys(("measured", "flag", "method", "reader"), _columns),
    **dict.fromkeys(("surrogates", "instruments"), _indirect),
    **dict.fromkeys(("given", "spread", "error_spread"), _terms),
    "effects": lambda value, option: None if value is None else _columns(value, option),
    **dict.fromkeys(("matrix", "counts"), _crossed),
}
RULES: list[tuple[tuple[str, ...], Callable[[Any], bool], str]] = [
    (
        ("validation", "given", "spread", "error_spread", "by", "precision_weights", "differential"),
        lambda value: _is(value, str),
        "text: a column's name, or terms",
    ),
    (("sd", "berkson_sd"), lambda v: _is(v, str, Prior) or _within(v, 0), "zero or more, a column or a prior"),
    (("limit", "lower", "above"), lambda value: _is(value, str) or _within(value), "a number or a column"),
    (("intercept", "slope"), lambda value: _is(value, Prior) or _within(value), "a number or a prior"),
    (("sensitivity", "specificity"), lambda v: _is(v, Prior) or _within(v, 0, 1), "a probability or a prior"),
    (("berkson_ratio",), lambda value: _is(value) or _within(value, 0), "zero or more"),
    (("field",), lambda value: _is(value, Matern), 'a Matern field, as in Matern(["x", "y"])'),
    (("categorical",), lambda value: isinstance(value, bool), "True or False"),
    (("shift", "unequal", "wild", "lognormal"), lambda value: _is(value, bool), "True or False"),
    (("positive",), lambda v: _is(v, bool) or (isinstance(v, str) and v == IMPUTED), "True, False or 'imputed'"),
    (("classes",), lambda value: _is(value) or is_class_count(value), f"'skewed' or a count up to {limits.CLASSES}"),
    (("transform",), lambda value: _is(value, str) and value in (None, "log"), "'log' or None"),
]


def checked_error_options(constructor: str, given: Mapping[str, Any]) -> dict[str, Any]:
    options = {name: FORMS[name](value, name) if name in FORMS else value for name, value in given.items()}
    counts = (0, 1, len(options.get("measured", ())))
    matched = (("flag", "method", "reader"), lambda value: len(value) in counts, "one column, or one for each reading")
    for names, holds, wanted in (*RULES, matched):
        for name in (name for name in names if name in options and not holds(options[name])):
            fault = f"{options[name]!r}."
            if isinstance(options[name], pd.Series | np.ndarray):
                fault = f"{type(options[name]).__name__} values. A column is given by its name in the data."
            raise ModelError(f"{constructor}: `{name}` must be {wanted}, not {fault}")
    for name in NOT_LOGNORMAL if options.get("lognormal") else ():
        if options.get(name) not in (None, {}) and not (name == "sd" and isinstance(options[name], Prior)):
            raise ModelError(f"{constructor}: `lognormal` cannot go with `{name}`. Use transform='log' alone.")
    return options


def is_class_count(value: Any) -> bool:
    return (
        value == SKEWED if isinstance(value, str) else isinstance(value, Integral) and _within(value, 1, limits.CLASSES)
    )
