"""One true variable's law and measurements together."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from inspect import signature
from typing import Any, TypeVar

import numpy as np

from mismeasure.study.covariates.laws.base import Law
from mismeasure.study.covariates.laws.mixture import BerksonScatter
from mismeasure.study.covariates.measurements.base import Direct, Measurement
from mismeasure.study.covariates.measurements.exact import Validation
from mismeasure.study.covariates.measurements.indirect import Instrumental, Surrogate
from mismeasure.study.covariates.measurements.replicates import Replicates
from mismeasure.study.covariates.observations import Observations
from mismeasure.study.covariates.part import Part, Setting
from mismeasure.study.covariates.reader import Reader

Kind = TypeVar("Kind", bound=Part)
BULKY = {"readings": "<table>", "external": "<table>", "calibration": "<fitted>"}  # as such options are shown


@dataclass(frozen=True, eq=False, repr=False)
class ErrorModel:
    """The first of `parts` is the law. `constructor(**options)` made it, and that call is what a file keeps."""

    constructor: Callable[..., "ErrorModel"]
    options: Mapping[str, Any]
    parts: tuple[Part, ...]

    def with_options(self, **changes: Any) -> "ErrorModel":
        """The same call with other options. One that the constructor lacks may be given only as None."""
        changes = {key: value for key, value in changes.items() if key in self.options or value is not None}
        return self.constructor(**{**self.options, **changes})

    def find(self, kind: type[Kind]) -> Kind | None:
        return next((part for part in self.parts if isinstance(part, kind)), None)

    @property
    def law(self) -> Law:
        assert isinstance(self.parts[0], Law)
        return self.parts[0]

    @property
    def by(self) -> str | None:
        return self.options.get("by")

    @property
    def differential(self) -> str | None:
        return self.options.get("differential")

    @property
    def readings(self) -> Any:
        return self.options.get("readings")

    @property
    def external(self) -> Any:
        return self.options.get("external")

    @property
    def is_log(self) -> bool:
        """Whether the law and the measurements are those of the logarithm."""
        return self.options.get("transform") == "log" or self.is_lognormal

    @property
    def is_lognormal(self) -> bool:
        """Whether that is so, and yet the parameters are on the scale of the data."""
        return bool(self.options.get("lognormal"))

    @cached_property
    def direct(self) -> Direct | None:
        return self.find(Direct)

    @cached_property
    def replicates(self) -> Replicates | None:
        return self.find(Replicates)

    @property
    def measured(self) -> tuple[str, ...]:
        """The columns of direct readings."""
        return self.direct.measured if self.direct else ()

    @property
    def sd(self) -> Setting | str:
        """That of the classical error, as it was given."""
        return self.replicates.error.sd if self.replicates else None

    @property
    def shift(self) -> bool:
        return bool(self.replicates and self.replicates.error.shift)

    @property
    def is_mixture(self) -> bool:
        """Whether the readings may centre on some L, and not on the true value."""
        return self.find(BerksonScatter) is not None

    @property
    def is_calibrated(self) -> bool:
        """Whether the readings' errors come from an earlier fit, which enters as a prior."""
        return bool(self.direct and not self.direct.is_estimated)

    @property
    def validation(self) -> str | None:
        return part.column if (part := self.find(Validation)) else None

    @cached_property
    def indirect(self) -> dict[str, str | None]:
        """The terms of each instrument and surrogate, or None for those of the law."""
        return {part.column: part.terms for part in self.parts if isinstance(part, Surrogate)}

    @property
    def instruments(self) -> list[str]:
        return [part.column for part in self.parts if isinstance(part, Instrumental)]

    @property
    def surrogates(self) -> list[str]:
        return [column for column in self.indirect if column not in self.instruments]

    @property
    def flags(self) -> list[str]:
        return [flag for part in self.parts if isinstance(part, Measurement) for flag in part.flags]

    @property
    def columns(self) -> list[str]:
        """Those that hold a measurement or an assigned value, apart from the variable's own."""
        return [column for part in self.parts for column in part.columns]

    @property
    def reads_own_column(self) -> bool:
        return any(part.reads_own_column for part in self.parts)

    def columns_of(self, name: str) -> list[str]:
        """`columns`, and the variable's own if that is read."""
        return [*self.columns, *[name] * self.reads_own_column]

    def without_validation(self) -> "ErrorModel":
        return replace(self, parts=tuple(part for part in self.parts if not isinstance(part, Validation)))

    def gather(self, reader: Reader, observed: Observations) -> Observations:
        """What every part reads. Readings without error then become exact values or bounds."""
        for part in self.parts:
            observed = part.gather(reader, observed)
        is_exact, frame = np.isinf(observed.readings.weight), reader.frame
        if not is_exact.any():
            return observed
        sure = observed.readings[is_exact]
        values, (value, limit, floor) = sure[~sure.censored], np.full((3, frame.rows), np.nan)
        value[values.unit] = values.value
        np.fmin.at(limit, sure.unit[sure.below], sure.value[sure.below])
        np.fmax.at(floor, sure.unit[sure.above], sure.value[sure.above])
        differs = values.total(value[values.unit] != values.value, frame.rows) > 0
        differs |= floor >= limit
        if not self.is_mixture:
            differs |= np.abs(value - observed.exact) > 0
        frame.refuse(differs, f"Exact values of {reader.name!r} disagree", "An error sd of zero cannot be right there.")
        is_known = ~np.isnan(np.fmax(value, observed.exact))
        limit[is_known] = floor[is_known] = np.nan
        return replace(observed, read_exactly=value, limit=limit, floor=floor, readings=observed.readings[~is_exact])

    @property
    def stated(self) -> dict[str, Any]:
        """The options that are not at their defaults."""
        defaults = {name: one.default for name, one in signature(self.constructor).parameters.items()}

        def is_empty(value: Any) -> bool:
            return isinstance(value, tuple | dict) and not value

        def is_default(name: str, value: Any) -> bool:
            if name in BULKY:
                return value is None
            return value == defaults[name] or (defaults[name] is None and is_empty(value))

        return {name: self.options[name] for name in defaults if not is_default(name, self.options[name])}

    def __repr__(self) -> str:
        shown = (f"{name}={BULKY.get(name) or repr(value)}" for name, value in self.stated.items())
        return f"{self.constructor.__name__}({', '.join(shown)})"
