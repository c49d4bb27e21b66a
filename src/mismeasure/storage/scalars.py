"""Single values, such as a factor's levels, as a label and plainer parts. Each comes back equal, and prints alike."""

import base64
import datetime
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from typing import Any, TypeAlias
from uuid import UUID

import numpy as np
import pandas as pd

from mismeasure.exceptions import ModelError

Parts: TypeAlias = tuple[str, list[Any]]

BUILDERS: dict[str, Callable[..., Any]] = {
    "empty": lambda: pd.NA,
    "no_time": lambda: pd.NaT,
    "numpy": lambda array: array[0],
    "time": pd.Timestamp,
    "zoned_time": lambda time, zone: pd.Timestamp(time, tz="UTC").tz_convert(zone),
    "datetime": datetime.datetime.fromisoformat,
    "date": datetime.date.fromisoformat,
    "time_of_day": datetime.time.fromisoformat,
    "duration": pd.Timedelta,
    "timedelta": datetime.timedelta,
    "offset": datetime.timezone,
    "period": pd.Period,
    "numbered_period": lambda ordinal, frequency: pd.Period(ordinal=ordinal, freq=frequency),
    "interval": pd.Interval,
    "bytes": base64.b64decode,
    "decimal": Decimal,
    "fraction": Fraction,
    "complex": complex,
    "uuid": UUID,
    "text": str,
}


def take_apart(value: Any) -> Parts:
    """A label of some other class, such as an enumeration's member, is kept as its text: a file holds no code."""
    if value is pd.NA or value is pd.NaT:
        return "empty" if value is pd.NA else "no_time", []
    match value:
        case np.floating() | np.datetime64() | np.timedelta64():
            return "numpy", [np.array([value])]
        case pd.Timestamp() if value.tz is not None and (zone := portable_zone(value.tz)):
            return "zoned_time", [value.tz_convert(None).isoformat(), zone]
        case pd.Timestamp():
            return "time", [value.isoformat()]
        case datetime.datetime():
            return "datetime", [value.isoformat()]
        case datetime.date():
            return "date", [value.isoformat()]
        case datetime.time():
            return "time_of_day", [value.isoformat()]
        case pd.Timedelta():
            return "duration", [value.to_timedelta64()]
        case datetime.timedelta():
            return "timedelta", [value.days, value.seconds, value.microseconds]
        case datetime.timezone():
            return "offset", [value.utcoffset(None)]
        case pd.Period():
            return "numbered_period", [value.ordinal, value.freqstr]
        case pd.Interval():
            return "interval", [value.left, value.right, value.closed]
        case bytes():
            return "bytes", [base64.b64encode(value).decode()]
        case Decimal():
            return "decimal", [str(value)]
        case Fraction():
            return "fraction", [value.numerator, value.denominator]
        case complex() | np.complexfloating():
            return "complex", [value.real, value.imag]
        case UUID():
            return "uuid", [str(value)]
    if type(value).__hash__ not in (None, object.__hash__) and not callable(value):
        return "text", [str(value)]
    raise ModelError(f"A {type(value).__name__} cannot be saved. Use numbers, text, dates, arrays or pandas tables.")


def portable_zone(zone: datetime.tzinfo) -> str | datetime.timezone | None:
    """A time zone's name in the IANA database, or its fixed offset, if it has either."""
    name, offset = getattr(zone, "key", None) or getattr(zone, "zone", None), zone.utcoffset(None)
    return name or (None if offset is None else datetime.timezone(offset))
