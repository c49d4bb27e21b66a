"""The scalar parameters of a model."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from mismeasure.arrays import Array, Numeric
from mismeasure.exceptions import ModelError
from mismeasure.model.priors import BetaPrior, Prior
from mismeasure.model.roles import Role

RANGES = {
    "coefficient": (-math.inf, math.inf),  # multiplies a known column
    "real": (-math.inf, math.inf),  # a hyperparameter, such as a coefficient that multiplies a true value
    "sd": (0.0, math.inf),
    "positive": (0.0, math.inf),  # explored on the log scale, as an sd is
    "shape": (0.0, math.inf),  # positive, but explored on its own scale, where it is linear in the intercept
    "probability": (0.0, 1.0),
    "correlation": (-1.0, 1.0),
}


@dataclass(frozen=True)
class Parameter:
    """A named scalar with a prior, or fixed at a number.

    `kind` is a key of `RANGES`. The prior applies to `value + sum(weight * other)` over the items of `centring`, which
    is how a default prior follows the data's location; those others may not refer back to this parameter.
    `start` is a first guess for the optimiser, which otherwise makes its own. `owner` is the true variable that it
    describes, if there is one. A correlation's `sds` are those that would make it a covariance.
    """

    name: str
    prior: Prior | float
    kind: str = "real"
    centring: Mapping[str, float] = field(default_factory=dict)
    start: float | None = None
    role: Role = Role.OUTCOME
    owner: str = ""
    sds: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        low, high = RANGES[self.kind]
        if isinstance(self.prior, Prior):
            if self._mass <= 0:
                raise ModelError(f"The prior {self.prior} gives no weight to the values that {self.name!r} can take.")
        elif isinstance(self.prior, bool) or not isinstance(self.prior, Real) or not math.isfinite(self.prior):
            raise ModelError(f"{self.name!r} takes a prior or a finite number, not {self.prior!r}.")
        elif not low <= self.prior <= high:
            allowed = "cannot be negative" if high == math.inf else f"must lie between {low:g} and {high:g}"
            raise ModelError(f"{self.name!r} is fixed at {self.prior!r}, but it {allowed}.")

    @property
    def is_free(self) -> bool:
        return isinstance(self.prior, Prior)

    @property
    def _law(self) -> Prior:
        assert isinstance(self.prior, Prior)
        return self.prior

    @cached_property
    def _stretch(self) -> tuple[float, float]:
        """(a, b) such that the prior is the law of a + b * value."""
        return (0.5, 0.5) if self.kind == "correlation" and isinstance(self.prior, BetaPrior) else (0.0, 1.0)

    @cached_property
    def bounds(self) -> tuple[float, float]:
        """The values that both the kind and the prior allow."""
        a, b = self._stretch
        low, high = RANGES[self.kind]
        return max(low, (self._law.support[0] - a) / b), min(high, (self._law.support[1] - a) / b)

    @cached_property
    def _cut(self) -> tuple[float, float]:
        """The prior's distribution function at the bounds."""
        a, b = self._stretch
        low, high = (a + b * bound for bound in self.bounds)
        first, last = self._law.support
        return float(self._law.cdf(low)) if low > first else 0.0, float(self._law.cdf(high)) if high < last else 1.0

    @property
    def _mass(self) -> float:
        return self._cut[1] - self._cut[0]

    def log_prior(self, value: Numeric) -> Numeric:
        a, b = self._stretch
        return self._law.log_density(a + b * value) + math.log(b / self._mass)

    def prior_slope(self, value: Numeric) -> Numeric:
        a, b = self._stretch
        return b * self._law.slope(a + b * value)

    def prior_quantile(self, probability: Numeric) -> Numeric:
        a, b = self._stretch
        return (self._law.quantile(self._cut[0] + self._mass * np.asarray(probability)) - a) / b


@dataclass(frozen=True)
class Derived:
    """A smooth elementwise function of parameters or earlier derived values. NaN marks inputs that are impossible.

    It can stand wherever a parameter can, and is not reported. With several names, the function returns one
    value for each.
    """

    name: str | tuple[str, ...]
    inputs: tuple[str, ...]
    function: Callable[..., Any]

    @property
    def names(self) -> tuple[str, ...]:
        return (self.name,) if isinstance(self.name, str) else self.name

    def values(self, inputs: Array) -> Array:
        """From the inputs along the first axis, the outputs along the first axis."""
        found = self.function(*inputs)
        return np.asarray([found] if isinstance(self.name, str) else found)
