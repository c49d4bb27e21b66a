"""A positive true value whose logarithm has the regression, with its parameters kept on the scale of the data.

With m the mean of x, b the slopes and z the centred columns, log x = mu + (b / m) z + s r for a standardised residual
r. So b is the mean derivative of x in z. With q the variance of (b / m) z, which is taken to be normal, and M the
moment generating function of r:

    m = exp(mu + q / 2) M(s),    sigma^2 = E Var(x | z) = m^2 exp(q) (M(2 s) / M(s)^2 - 1).

A reading is x times a lognormal error of mean one and log sd e, so that error_sd^2 = E x^2 (exp(e^2) - 1).
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from mismeasure.arrays import Array, Numeric
from mismeasure.study.residuals.classes import standardised

MOST_STEPS, SETTLED = 60, 1e-9  # a Newton step of this relative size leaves only rounding error


@dataclass(frozen=True, eq=False)
class LogScale:
    """From the intercept, the slopes, sigma and any steps of a mixture, to the same on the log scale, and E x^2.

    `means` and `covariance` are those of the columns other than the intercept.
    """

    means: Array
    covariance: Array

    def __call__(self, intercept: Numeric, *rest: Numeric) -> list[Numeric]:
        count = len(self.means)
        slopes, (sigma, *steps) = np.array(rest[:count]).reshape((count, *np.shape(intercept))), rest[count:]
        mean = intercept + np.tensordot(self.means, slopes, 1)
        slopes = slopes / mean
        explained = (slopes * np.tensordot(self.covariance, slopes, 1)).sum(0)
        square = mean**2 * np.exp(explained)
        sd, log_generating = _log_sd(np.log1p(sigma**2 / square), steps)
        level = np.log(mean) - explained / 2 - log_generating - np.tensordot(self.means, slopes, 1)
        return [level, *slopes, sd, square + sigma**2]

    def inverse(self, level: float, slopes: Array, sd: float) -> tuple[float, Array, float, float]:
        """For a normal residual: the intercept, the slopes, sigma and E x^2."""
        explained = float(slopes @ self.covariance @ slopes)
        mean = float(np.exp(level + self.means @ slopes + (explained + sd**2) / 2))
        square = mean**2 * np.exp(explained)
        sigma = float(np.sqrt(square * np.expm1(sd**2)))
        return mean * (1 - float(self.means @ slopes)), mean * slopes, sigma, square + sigma**2


def _log_sd(wanted: Numeric, steps: Sequence[Numeric]) -> tuple[Numeric, Numeric]:
    """The s at which log M(2 s) - 2 log M(s) is `wanted`, by Newton's method on the log scale; and log M(s).

    With a short upper tail that function is nearly flat in places, so a step beyond half the bracket gives way to
    bisection. It is a double integral of a tilted law's variance, whose bounds give the first bracket.
    """
    sd = np.sqrt(wanted)
    if not steps:
        return sd, wanted / 2
    log_shares, means, sds = standardised(steps)

    def generating(t: Numeric) -> tuple[Array, Array]:
        """log M(t), and its derivative."""
        parts = log_shares + t * means + 0.5 * (t * sds) ** 2
        total = logsumexp(parts, axis=0)
        return total, (np.exp(parts - total) * (means + t * sds**2)).sum(0)

    high = sd / sds.min(0)
    low = sd / (sds.max(0) + np.ptp(means, axis=0) + 2 * high * sds.max(0) ** 2)
    for _ in range(MOST_STEPS):
        (once, once_slope), (twice, twice_slope) = generating(sd), generating(2 * sd)
        found = twice - 2 * once
        low, high = np.where(found < wanted, sd, low), np.where(found > wanted, sd, high)
        step = np.log(wanted / found) * found / (2 * sd * (twice_slope - once_slope))
        is_open = np.abs(step) > SETTLED
        is_long = is_open & (np.abs(step) > np.log(high / low) / 2)
        sd = sd * np.exp(np.where(is_long, np.log(low * high / sd**2) / 2, step))
        if not is_open.any():
            break
    return sd, generating(sd)[0]


def log_error(error_sd: Numeric, square: Numeric) -> list[Numeric]:
    """The sd of a reading's log error, and its mean."""
    variance = np.log1p(error_sd**2 / square)
    return [np.sqrt(variance), -variance / 2]
