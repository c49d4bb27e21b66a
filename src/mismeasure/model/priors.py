"""Priors. Each is a density on its parameter as reported, so on a standard deviation and never on a precision."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from numbers import Real
from typing import ClassVar

import numpy as np
from scipy import special

from mismeasure.arrays import Numeric
from mismeasure.exceptions import ModelError
from mismeasure.options import CheckedConstructor

LOG_TWO_PI = math.log(2 * math.pi)


@dataclass(frozen=True)
class Prior(CheckedConstructor, ABC):
    """A density on the interval `support`. Its fields named in `positive` must exceed zero."""

    support: ClassVar[tuple[float, float]] = (-math.inf, math.inf)
    positive: ClassVar[tuple[str, ...]] = ()

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if not isinstance(value, Real) or not math.isfinite(value):
                raise ModelError(f"{type(self).__name__}: {field.name} must be a finite number, not {value!r}.")
            if field.name in self.positive and value <= 0:
                raise ModelError(f"{type(self).__name__}: {field.name} must be positive, not {value!r}.")

    @abstractmethod
    def log_density(self, value: Numeric) -> Numeric: ...

    @abstractmethod
    def slope(self, value: Numeric) -> Numeric:
        """Derivative of the log density."""

    @abstractmethod
    def cdf(self, value: Numeric) -> Numeric: ...

    @abstractmethod
    def quantile(self, probability: Numeric) -> Numeric: ...


@dataclass(frozen=True)
class GaussianPrior(Prior):
    """N(mean, sd^2). On a bounded parameter it is truncated to the bounds."""

    mean: float
    sd: float
    positive = ("sd",)

    def log_density(self, value: Numeric) -> Numeric:
        return -0.5 * ((value - self.mean) / self.sd) ** 2 - (math.log(self.sd) + 0.5 * LOG_TWO_PI)

    def slope(self, value: Numeric) -> Numeric:
        return (self.mean - value) / self.sd**2

    def cdf(self, value: Numeric) -> Numeric:
        return special.ndtr((value - self.mean) / self.sd)

    def quantile(self, probability: Numeric) -> Numeric:
        return self.mean + self.sd * special.ndtri(probability)


@dataclass(frozen=True)
class GammaPrecision(Prior):
    """The precision 1 / sd^2 is Gamma(shape, rate)."""

    shape: float
    rate: float
    support = (0.0, math.inf)
    positive = ("shape", "rate")

    def log_density(self, value: Numeric) -> Numeric:
        constant = math.log(2) + self.shape * math.log(self.rate) - math.lgamma(self.shape)
        return constant - (2 * self.shape + 1) * np.log(value) - self.rate / value**2

    def slope(self, value: Numeric) -> Numeric:
        return (2 * self.rate / value**2 - (2 * self.shape + 1)) / value

    def cdf(self, value: Numeric) -> Numeric:
        return special.gammaincc(self.shape, self.rate / value**2)

    def quantile(self, probability: Numeric) -> Numeric:
        return np.sqrt(self.rate / special.gammainccinv(self.shape, probability))


@dataclass(frozen=True)
class PCPrecision(Prior):
    """Exponential on the sd, with P(sd > u) = alpha."""

    u: float
    alpha: float
    support = (0.0, math.inf)
    positive = ("u", "alpha")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.alpha >= 1:
            raise ModelError(f"PCPrecision: alpha is a probability and must be below 1, not {self.alpha!r}.")

    @property
    def rate(self) -> float:
        return -math.log(self.alpha) / self.u

    def log_density(self, value: Numeric) -> Numeric:
        return math.log(self.rate) - self.rate * value

    def slope(self, value: Numeric) -> Numeric:
        return -self.rate

    def cdf(self, value: Numeric) -> Numeric:
        return -np.expm1(-self.rate * value)

    def quantile(self, probability: Numeric) -> Numeric:
        return -np.log1p(-probability) / self.rate


@dataclass(frozen=True)
class PCRange(Prior):
    """The penalised-complexity prior on the range of a field in two dimensions: 1 / range is exponential, with
    P(range < u) = alpha."""

    u: float
    alpha: float
    support = (0.0, math.inf)
    positive = ("u", "alpha")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.alpha >= 1:
            raise ModelError(f"PCRange: alpha is a probability and must be below 1, not {self.alpha!r}.")

    @property
    def rate(self) -> float:
        return -math.log(self.alpha) * self.u

    def log_density(self, value: Numeric) -> Numeric:
        return math.log(self.rate) - 2 * np.log(value) - self.rate / value

    def slope(self, value: Numeric) -> Numeric:
        return (self.rate / value - 2) / value

    def cdf(self, value: Numeric) -> Numeric:
        return np.exp(-self.rate / value)

    def quantile(self, probability: Numeric) -> Numeric:
        return -self.rate / np.log(probability)


@dataclass(frozen=True)
class LogNormalPrior(Prior):
    """The logarithm is N(mu, sd^2)."""

    mu: float
    sd: float
    support = (0.0, math.inf)
    positive = ("sd",)

    def log_density(self, value: Numeric) -> Numeric:
        log = np.log(value)
        return -0.5 * ((log - self.mu) / self.sd) ** 2 - log - (math.log(self.sd) + 0.5 * LOG_TWO_PI)

    def slope(self, value: Numeric) -> Numeric:
        return ((self.mu - np.log(value)) / self.sd**2 - 1) / value

    def cdf(self, value: Numeric) -> Numeric:
        return special.ndtr((np.log(value) - self.mu) / self.sd)

    def quantile(self, probability: Numeric) -> Numeric:
        return np.exp(self.mu + self.sd * special.ndtri(probability))


@dataclass(frozen=True)
class BetaPrior(Prior):
    """Beta(a, b) on a probability. On a correlation r it is the law of (r + 1) / 2."""

    a: float
    b: float
    support = (0.0, 1.0)
    positive = ("a", "b")

    def log_density(self, value: Numeric) -> Numeric:
        return special.xlogy(self.a - 1, value) + special.xlog1py(self.b - 1, -value) - special.betaln(self.a, self.b)

    def slope(self, value: Numeric) -> Numeric:
        return (self.a - 1) / value - (self.b - 1) / (1 - value)

    def cdf(self, value: Numeric) -> Numeric:
        return special.betainc(self.a, self.b, value)

    def quantile(self, probability: Numeric) -> Numeric:
        return special.betaincinv(self.a, self.b, probability)
