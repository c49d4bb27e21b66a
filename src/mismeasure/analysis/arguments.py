"""Checks on the arguments of a fit's methods."""

from numbers import Integral
from typing import Any

import numpy as np

from mismeasure.arrays import Array
from mismeasure.exceptions import DataError, ModelError
from mismeasure.randomness import own_stream


def numbers(values: Any, name: str) -> Array:
    """One finite number or a list of them, as an array."""
    try:
        array = np.atleast_1d(np.asarray(values, dtype=float))
    except (TypeError, ValueError):
        array = np.empty(0)
    if array.ndim != 1 or not array.size or not np.isfinite(array).all():
        raise DataError(f"`{name}` takes finite numbers, not {values!r:.80}.")
    return array


def number(value: Any, name: str) -> float:
    if np.ndim(value):
        raise DataError(f"`{name}` takes one number, not {value!r:.80}.")
    return float(numbers(value, name)[0])


def whole(value: Any, name: str, least: int, most: int = 10_000_000) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        raise ModelError(f"`{name}` must be a whole number from {least:,} to {most:,}, not {value!r}.")
    return int(value)


def generator(seed: Any) -> np.random.Generator:
    try:
        return own_stream(seed)
    except (TypeError, ValueError):
        raise ModelError(f"`seed` must be a whole number, zero or more, or a NumPy generator, not {seed!r}.") from None
