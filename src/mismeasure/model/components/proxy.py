"""What the two measurement-error components share."""

import math
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from mismeasure.arrays import Array, Numeric
from mismeasure.exceptions import DataError, ModelError
from mismeasure.model.components.base import Component, as_numbers
from mismeasure.model.likelihoods.base import per_row, refuse_rows
from mismeasure.model.priors import Prior


@dataclass(frozen=True, eq=False)
class ProxyComponent(Component):
    """A true value for each entry of the proxy `w`, with error precision tau_u * weights. Ties stay separate units.

    A number for `tau_u` is a known precision. A prior is on the error's sd, which is then estimated.
    """

    w: Any
    tau_u: Prior | float | None = None
    _: KW_ONLY
    weights: Numeric = 1.0
    name: str | None = "x"

    def __post_init__(self) -> None:
        if self.tau_u is None:
            raise ModelError(
                f"{type(self).__name__} needs `tau_u`: the error's precision as a number, or a prior on the error's sd."
            )
        precision_to_sd(self.tau_u, "tau_u")
        refuse_rows(np.isinf(self.readings), "`w` must be finite")
        weights = self.unit_weights
        refuse_rows(~np.isnan(self.readings) & ~((weights > 0) & (weights < np.inf)), "`weights` must be positive")

    @cached_property
    def readings(self) -> Array:
        readings = as_numbers(self.w, "`w`")
        if readings.ndim != 1 or np.isnan(readings).all():
            raise DataError(f"`w` must be one column that holds some readings; it has shape {readings.shape}.")
        return readings

    @cached_property
    def unit_weights(self) -> Array:
        return per_row(as_numbers(self.weights, "`weights`"), len(self.readings), "`weights`")

    def all_levels(self, seen: Array | None) -> Array | None:
        return np.arange(len(self.readings)) if self.levels is None else self.stated_levels()

    def nodes(self, name: str, levels: Array) -> Array:
        if len(levels) != len(self.readings):
            raise DataError(f"{name!r} has {len(levels)} levels, but `w` has {len(self.readings)} entries.")
        return np.arange(len(levels))


def precision_to_sd(value: Prior | float | None, argument: str) -> Prior | float:
    """A known precision as an sd. A prior is on the sd already."""
    if isinstance(value, Prior):
        return value
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < value < math.inf:
        raise ModelError(f"`{argument}` is a precision (1 / sd^2): a positive finite number or a prior, not {value!r}.")
    return float(value) ** -0.5
