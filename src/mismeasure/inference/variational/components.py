"""The approximating family: a linear map of independent components, of which a few are skewed.

A level without events has a likelihood that is a wall along one direction, the level's own predictor, and nearly flat
along all others. Several such walls stand nearly at right angles in whitened space, because each is the main source
of information along its own direction. So the posterior nearly factorises, though not in the parameters themselves.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from mismeasure.arrays import Array
from mismeasure.inference.approximation import PROBIT_WEIGHTS, PROBITS, continued, invert_cdf, skewed

CONVOLVED = 0.02  # a component that gives a marginal more skewness than this enters it with its whole law
BINS, BIN_WIDTH = 2048, 0.015  # in standard deviations: fine enough for a wall, and wide enough for an exponential tail
TILT_RANGE = (-1, -3, -0.2, -0.1), (1, 0.4, 0.2, 0.1)  # keeps a tilted law to one mode and a finite variance


@dataclass(frozen=True, eq=False)
class IndependentComponents:
    """The law of mean + basis @ y, for independent y_k = g_k(w_k) of mean zero and variance one, and standard normal w.

    Row k of `quantiles` is g_k at `PROBITS`. The components beyond its rows are Gaussian: g_k(w) = w.
    """

    mean: Array
    basis: Array
    quantiles: Array

    @staticmethod
    def standardised(mean: Array, basis: Array, quantiles: Array) -> "IndependentComponents":
        """The same law, from `quantiles` of any mean and variance."""
        centre, count = quantiles @ PROBIT_WEIGHTS, len(quantiles)
        scale = np.ones(basis.shape[1])
        scale[:count] = np.sqrt((quantiles - centre[:, None]) ** 2 @ PROBIT_WEIGHTS)
        standard = (quantiles - centre[:, None]) / scale[:count, None]
        return IndependentComponents(mean + basis[:, :count] @ centre, basis * scale, standard)

    def _expectation(self, tabulated: Array) -> Array:
        """For each component, of a function that is one for a Gaussian."""
        return np.r_[tabulated @ PROBIT_WEIGHTS, np.ones(len(self.mean) - len(tabulated))]

    @property
    def mean_slope(self) -> Array:
        """E g'(w), which is the correlation of each component with its normal."""
        return self._expectation(_tabulated_derivatives(self.quantiles)[0])

    @property
    def information(self) -> Array:
        """Each component's Fisher information for a shift."""
        first, second = _tabulated_derivatives(self.quantiles)
        return np.maximum(self._expectation(((PROBITS + second) / first) ** 2), 1.0)

    def marginals(self) -> Array:
        """Each coordinate's quantiles at `PROBITS`, less its mean and over its sd.

        The components that skew it are binned and convolved by FFT. All the others enter as one more, which has their
        variance and third cumulant.
        """
        loadings = self.basis[:, : len(self.quantiles)] / np.linalg.norm(self.basis, axis=1, keepdims=True)
        cumulants = loadings**3 * (self.quantiles**3 @ PROBIT_WEIGHTS)
        table = skewed(PROBITS, cumulants.sum(1, keepdims=True))
        for j in np.flatnonzero((is_leading := np.abs(cumulants) > CONVOLVED).any(1)):
            leading = is_leading[j]
            rest = np.sqrt(max(1 - (loadings[j, leading] ** 2).sum(), 1e-12))
            others = rest * skewed(PROBITS, np.clip(cumulants[j, ~leading].sum() / rest**3, -1, 1))
            table[j] = _quantiles_of_sum(np.vstack([loadings[j, leading, None] * self.quantiles[leading], others]))
        return table


def _tabulated_derivatives(quantiles: Array) -> tuple[Array, Array]:
    first = np.maximum(np.gradient(quantiles, PROBITS, axis=1), 1e-6)
    return first, np.gradient(np.log(first), PROBITS, axis=1)


def derivatives(normal: Array, quantiles: Array) -> tuple[Array, Array]:
    """g' and (log g')' at rows of normal scores, where g is `through_quantiles`."""
    first, second = np.ones(normal.shape), np.zeros(normal.shape)
    for k, (slope, curvature) in enumerate(zip(*_tabulated_derivatives(quantiles))):
        first[:, k] = np.interp(normal[:, k], PROBITS, slope)
        second[:, k] = np.interp(normal[:, k], PROBITS, curvature, 0.0, 0.0)
    return first, second


def _quantiles_of_sum(terms: Array) -> Array:
    """From a row of quantiles, rising or falling, for each independent term. The sum has a variance of about one."""
    edges = (np.arange(BINS + 1) - BINS // 2 - 0.5) * BIN_WIDTH
    cdfs = ndtr([continued(edges, row, PROBITS) for row in np.sort(terms, axis=1) + 1e-9 * PROBITS])
    transforms = np.fft.rfft(np.fft.ifftshift(np.diff(cdfs), axes=1))
    mass = np.maximum(np.fft.fftshift(np.fft.irfft(transforms.prod(0))), 0.0)
    return invert_cdf(edges[1:], np.cumsum(mass) / mass.sum())


def hermite_basis(normal: Array) -> Array:
    """He_0 to He_3 along a new first axis. The last two level off beyond the scores that a few hundred draws reach."""
    near = np.clip(normal, -2.5, 2.5)
    return np.stack([np.ones_like(normal), normal, near**2 - 1, near**3 - 3 * near])


def tilted(quantiles: Array, score: Array) -> Array:
    """The quantiles after each law's log density, in its normal score w, gains the slope score @ hermite_basis(w)."""
    fine = np.linspace(-8, 8, 321)
    slopes = np.clip(score, *TILT_RANGE) @ hermite_basis(fine) - fine
    log = (np.cumsum(slopes, axis=1) - 0.5 * slopes) * (fine[1] - fine[0])
    mass = np.exp(log - log.max(1, keepdims=True))
    cdfs = (np.cumsum(mass, axis=1) - 0.5 * mass) / mass.sum(1, keepdims=True)
    rows = [continued(invert_cdf(fine, cdf), PROBITS, row) for cdf, row in zip(cdfs, quantiles)]
    return np.reshape(rows, quantiles.shape)
