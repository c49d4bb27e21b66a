"""The rising factorial a (a + 1) ... (a + y - 1), of which the mixed laws for counts are made."""

import numpy as np
from scipy.special import digamma, gammaln

from mismeasure.arrays import Array, Numeric


def log_rising(start: Numeric, count: Numeric) -> Array:
    return gammaln(start + count) - gammaln(start)


def log_rising_slope(start: Numeric, count: Numeric) -> Array:
    """Its derivative in the start."""
    return digamma(start + count) - digamma(start)


def log_rising_curvature(start: Numeric, count: Numeric) -> Array:
    """Its second derivative in the start."""
    return _trigamma(start + count) - _trigamma(start)


def _trigamma(x: Numeric) -> Array:
    """Six steps of the recurrence and then the asymptotic series: good to 1e-9, and far quicker than SciPy's."""
    inverse = 1 / (x + 6)
    square = inverse * inverse
    series = inverse * (1 + inverse / 2 + square * (1 / 6 - square * (1 / 30 - square * (1 / 42 - square / 30))))
    return sum((1 / np.square(x + k) for k in range(6)), np.asarray(series))
