"""How a true variable varies and how it was measured. Seven constructors build the one structure, `ErrorModel`."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from mismeasure.exceptions import ModelError
from mismeasure.model.priors import Prior
from mismeasure.options import checked_options

Columns: TypeAlias = str | Iterable[str] | None
Indirect: TypeAlias = Columns | Mapping[str, str | None]
Setting: TypeAlias = float | Prior | None  # known, estimated under this prior, or left to the design


@dataclass(frozen=True, eq=False, repr=False)
class ErrorModel:
    """One true variable: its exposure model and its measurements.

    `surrogates` and `instruments` map a column to its own terms, or to None for those of `given`. A string in `sd`,
    `berkson_sd`, `limit` or `lower` names a column. A `calibration` is a `calibration.covariate.Covariate`, which
    reads the `measured` columns and writes their equations itself.
    """

    kind: str
    measured: tuple[str, ...] = ()
    sd: Setting | str = None
    shift: bool = False
    validation: str | None = None
    surrogates: Mapping[str, str | None] = field(default_factory=dict)
    instruments: Mapping[str, str | None] = field(default_factory=dict)
    berkson_sd: Setting | str = None
    berkson_ratio: float | None = None
    intercept: Setting = 0.0
    slope: Setting = 1.0
    limit: float | str | None = None
    flag: tuple[str, ...] = ()
    lower: float | str | None = None
    sensitivity: Setting = None
    specificity: Setting = None
    given: str | None = None
    by: str | None = None
    transform: str | None = None
    precision_weights: str | None = None
    differential: str | None = None
    readings: Any = None
    external: Any = None
    calibration: Any = None
    method: tuple[str, ...] = ()
    reader: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for name in ("validation", "given", "by", "precision_weights", "differential"):
            self._require(name, _is(getattr(self, name), str), "text: a column's name, or terms for `given`")
        for name in ("sd", "berkson_sd"):
            value = getattr(self, name)
            self._require(name, _is(value, str, Prior) or _within(value, 0), "zero or more, a column or a prior")
        for name in ("limit", "lower"):
            self._require(name, _is(getattr(self, name), str) or _within(getattr(self, name)), "a number or a column")
        for name in ("intercept", "slope"):
            self._require(name, _is(getattr(self, name), Prior) or _within(getattr(self, name)), "a number or a prior")
        for name in ("sensitivity", "specificity"):
            value = getattr(self, name)
            self._require(name, _is(value, Prior) or _within(value, 0, 1), "a probability or a prior")
        self._require("berkson_ratio", _is(self.berkson_ratio) or _within(self.berkson_ratio, 0), "zero or more")
        self._require("shift", isinstance(self.shift, bool), "True or False")
        self._require("transform", self.transform in (None, "log"), "'log' or None")
        if self.berkson_sd is not None and self.berkson_ratio is not None:
            raise ModelError("Mixture: give `berkson_sd` or `berkson_ratio`, not both.")
        for name in ("flag", "method", "reader"):
            is_matched = len(getattr(self, name)) in (0, 1, len(self.measured))
            self._require(name, is_matched, "one column, or one for each reading")
        for column in self.columns:
            if self.columns.count(column) > 1:
                raise ModelError(f"{self.kind.title()}: {column!r} is named twice, but it is one measurement.")

    @property
    def indirect(self) -> dict[str, str | None]:
        return {**self.instruments, **self.surrogates}

    @property
    def columns(self) -> list[str]:
        """Those that hold a measurement."""
        return [*self.measured, *self.surrogates, *self.instruments, *filter(None, [self.validation])]

    def _require(self, name: str, holds: bool, wanted: str) -> None:
        if not holds:
            value = getattr(self, name)
            fault = f"{value!r}."
            if isinstance(value, pd.Series | np.ndarray):
                fault = f"{type(value).__name__} values. A column is given by its name in the data."
            raise ModelError(f"{self.kind.title()}: `{self._keyword(name)}` must be {wanted}, not {fault}")

    def _keyword(self, name: str) -> str:
        return "sd" if (self.kind, name) == ("berkson", "berkson_sd") else name

    def __repr__(self) -> str:
        plain, shown = ErrorModel(self.kind), []
        for name in (entry.name for entry in fields(self)):
            value = getattr(self, name)
            if name in ("readings", "external", "calibration"):
                shown += [f"{name}=<{'fitted' if name == 'calibration' else 'table'}>"] * (value is not None)
            elif value != getattr(plain, name):
                shown.append(f"{self._keyword(name)}={value!r}")
        return f"{self.kind.title()}({', '.join(shown)})"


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


def _build(kind: str, options: dict[str, Any]) -> ErrorModel:
    readers: dict[str, Any] = {
        "measured": _columns,
        "given": _terms,
        "flag": _columns,
        "method": _columns,
        "reader": _columns,
        "surrogates": _indirect,
        "instruments": _indirect,
    }
    return ErrorModel(
        kind, **{key: readers[key](value, key) if key in readers else value for key, value in options.items()}
    )


@checked_options
def Classical(
    measured: Columns = None,
    *,
    sd: Setting | str = None,
    shift: bool = False,
    validation: str | None = None,
    surrogates: Indirect = None,
    given: str | Sequence[str] | None = None,
    by: str | None = None,
    transform: str | None = None,
    precision_weights: str | None = None,
    differential: str | None = None,
    limit: float | str | None = None,
    flag: Columns = None,
    readings: Any = None,
    external: Any = None,
) -> ErrorModel:
    """Each column of `measured` is an unbiased reading, w = x + error.

    The size of the error comes from replicates, `sd` (a number, a column or a prior), a `validation` column of exact
    values or an `external` substudy. A surrogate is a biased reading, q = a + b x + terms + noise.
    """
    return _build("classical", locals())


@checked_options
def Berkson(
    measured: Columns,
    *,
    sd: Setting | str = None,
    intercept: Setting = 0.0,
    slope: Setting = 1.0,
    validation: str | None = None,
    surrogates: Indirect = None,
    by: str | None = None,
    transform: str | None = None,
    precision_weights: str | None = None,
    external: Any = None,
) -> ErrorModel:
    """The true value scatters about an assigned one, x = intercept + slope * w + error.

    `intercept` and `slope` are known numbers, or are estimated when they are priors or None.
    """
    options = dict(locals())
    if len(_columns(measured, "measured")) != 1:
        raise ModelError("Berkson: `measured` is the one column that holds the assigned value.")
    options["berkson_sd"] = options.pop("sd")
    return _build("berkson", options)


@checked_options
def Mixture(
    measured: Columns,
    *,
    instruments: Indirect = None,
    surrogates: Indirect = None,
    sd: Setting | str = None,
    berkson_sd: Setting | str = None,
    berkson_ratio: float | None = None,
    shift: bool = False,
    validation: str | None = None,
    given: str | Sequence[str] | None = None,
    by: str | None = None,
    transform: str | None = None,
    precision_weights: str | None = None,
    differential: str | None = None,
    readings: Any = None,
    external: Any = None,
) -> ErrorModel:
    """Both kinds of error about a latent L: x = L + Berkson error, and w = L + classical error.

    Instruments regress on L and surrogates on x. `berkson_ratio` fixes the Berkson sd at that multiple of the
    classical sd.
    """
    if not _columns(measured, "measured"):
        raise ModelError("Mixture: `measured` must name at least one column of readings.")
    return _build("mixture", locals())


@checked_options
def Censored(
    limit: float | str | None = None,
    *,
    flag: str | None = None,
    lower: float | str | None = None,
    surrogates: Indirect = None,
    given: str | Sequence[str] | None = None,
    by: str | None = None,
    transform: str | None = None,
) -> ErrorModel:
    """The variable's own column is exact, except where it is known only to lie below `limit` (and above `lower`).

    A true `flag` marks those rows. So does a cell such as `<0.2`, which gives its own limit.
    """
    return _build("censored", locals())


@checked_options
def Missing(
    given: str | Sequence[str] | None = None,
    *,
    surrogates: Indirect = None,
    by: str | None = None,
    transform: str | None = None,
) -> ErrorModel:
    """The variable's own column, numeric or binary, is exact where it is not empty, and missing at random."""
    return _build("missing", locals())


@checked_options
def Misclassified(
    measured: Columns = None,
    *,
    validation: str | None = None,
    sensitivity: Setting = None,
    specificity: Setting = None,
    given: str | Sequence[str] | None = None,
    differential: str | None = None,
    readings: Any = None,
    by: str | None = None,
    external: Any = None,
) -> ErrorModel:
    """A binary x whose readings have P(w = 1 | x = 1) = sensitivity and P(w = 0 | x = 0) = specificity."""
    return _build("misclassified", locals())


@checked_options
def Calibrated(
    calibration: Any,
    measured: Columns,
    *,
    method: Columns = None,
    reader: Columns = None,
    validation: str | None = None,
    given: str | Sequence[str] | None = None,
    by: str | None = None,
    transform: str | None = None,
    readings: Any = None,
) -> ErrorModel:
    """Each column of `measured` holds raw readings by methods that `calibrate` has put on the reference's scale.

    `method` is the name of a method or a column of such names, and `reader` a column; either may be a list, with one
    for each of `measured`. Left out, they are the columns that the calibration was made with.
    """
    options = dict(locals())
    if not hasattr(calibration, "covariate"):
        raise ModelError(f"Calibrated: `calibration` is what calibrate() returns, not {type(calibration).__name__}.")
    if not _columns(measured, "measured"):
        raise ModelError("Calibrated: `measured` must name at least one column of readings.")
    return _build("calibrated", options | {"calibration": calibration.covariate})
