"""The rising factorial a (a + 1) ... (a + y - 1), of which the mixed laws for counts are made."""

from scipy.special import digamma, gammaln

from mismeasure.arrays import Array, Numeric


def log_rising(start: Numeric, count: Numeric) -> Array:
    return gammaln(start + count) - gammaln(start)


def log_rising_slope(start: Numeric, count: Numeric) -> Array:
    """Its derivative in the start."""
    return digamma(start + count) - digamma(start)
