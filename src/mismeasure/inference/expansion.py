"""Third-order expansions of the target, over all coordinates or with some held fixed.

In coordinates that whiten the Hessian, with T the third derivatives of the log density, the mean lies sum_i T(i, i, .) / 2
from the mode, and a parameter's skewness is T(s, s, s) along its own direction s. Second differences of the exact
gradient give both. The same differences measure the next order, and so say when the expansion cannot be trusted.
"""

from dataclasses import dataclass, fields

import numpy as np

from mismeasure.arrays import Array
from mismeasure.inference.approximation import Approximation, mixture_quantiles
from mismeasure.inference.target import Target
from mismeasure.model.priors import LOG_TWO_PI

PROBE = np.sqrt(3.0)  # the three-point Gauss-Hermite node
NEGLIGIBLE = 0.05  # third derivatives below this need no probes
# Beyond any of these, in standard deviations, the neglected terms could approach the accuracy that is promised.
# An sd that leans toward zero has a longer tail than its kurtosis suggests, hence "kurtosis to zero".
LIMITS = {
    "third": 0.55,
    "fourth": 0.35,
    "kurtosis": 0.4,
    "kurtosis to zero": 0.28,
    "flattening": 0.1,
    "variance": 0.25,
    "turn": 0.35,
    "shift": 0.9,
}


@dataclass(frozen=True, eq=False)
class Slices:
    """Laplace's method on each of a batch of slices through the target.

    `log` is the integral over the slice, or -inf. `thirds[g, i]` is T(i, i, .) in the whitened coordinates of `basis`.
    `settled` is false where no mode was found; `log` is then only a guess.
    """

    mode: Array
    mean: Array
    basis: Array
    log: Array
    thirds: Array
    settled: Array

    def take(self, index: Array | list[int]) -> "Slices":
        return Slices(*(getattr(self, part.name)[index] for part in fields(self)))

    @staticmethod
    def join(batches: list["Slices"]) -> "Slices":
        return Slices(*(np.concatenate([getattr(b, part.name) for b in batches]) for part in fields(Slices)))


def _log_volume(basis: Array) -> Array:
    """The log of the Gaussian integral whose covariance is basis @ basis.T, over the coordinates that it moves."""
    moving = basis[:, basis[0].any(1)]
    return np.linalg.slogdet(moving)[1] + 0.5 * basis.shape[2] * LOG_TWO_PI


def fit_slices(target: Target, centres: Array, bases: Array) -> Slices:
    """Expand about each centre along its basis, moving to the slice's mode and rescaling until the stencil fits."""
    count, size, rank = bases.shape
    centres, bases, best = centres.copy(), bases.copy(), np.full(count, -np.inf)
    previous, thirds = centres.copy(), np.zeros((count, rank, rank))
    result = Slices(centres, centres.copy(), bases, np.full(count, -np.inf), thirds, np.zeros(count, bool))
    stencil, active = np.vstack([np.zeros(rank), np.eye(rank), -np.eye(rank)]), np.arange(count)
    for _ in range(12):
        basis = bases[active]
        log, slopes = target.evaluate((centres[active, None] + stencil @ basis.swapaxes(1, 2)).reshape(-1, size))
        log, slopes = log.reshape(len(active), -1), slopes.reshape(len(active), -1, size) @ basis
        usable = np.isfinite(log).all(1) & (log[:, 0] > best[active] - 0.5)
        slopes[~usable] = -stencil
        slope, above, below = slopes[:, :1], slopes[:, 1 : rank + 1], slopes[:, rank + 1 :]
        values, vectors = np.linalg.eigh(0.25 * (below - above + (below - above).swapaxes(1, 2)))
        whiten = (vectors / np.sqrt(np.clip(np.abs(values), 0.05, 1e8))[:, None]) @ vectors.swapaxes(1, 2)
        third = (above + below - 2 * slope) @ whiten * np.einsum("gij,gij->gi", whiten, whiten)[..., None]
        step, shift, basis = (slope @ whiten)[:, 0], 0.5 * third.sum(1), basis @ whiten
        length = np.linalg.norm(step, axis=1)
        good, bad = active[usable], active[~usable]
        centres[bad], bases[bad] = 0.5 * (centres[bad] + previous[bad]), 0.5 * bases[bad]
        previous[good], best[good] = centres[good], log[usable, 0]
        centres[good] += (basis @ step[..., None])[usable, :, 0]
        bases[good], thirds[good] = basis[usable], third[usable]
        result.mean[good] = centres[good] + (basis @ shift[..., None])[usable, :, 0]
        gain = 0.5 * length**2 + (step * shift).sum(1)  # the second term carries log|H| to the mode
        result.log[good] = (log[:, 0] + np.where(length < 3, gain, 0.0) + _log_volume(basis))[usable]
        result.settled[active] = usable & (length < 0.8) & ((values > 0.5) & (values < 2)).all(1)
        impossible = np.isinf(log).all(1) & np.isinf(best[active])
        result.settled[active[impossible]] = True
        active = active[~result.settled[active]]
        if not len(active):
            break
    return result


@dataclass(frozen=True, eq=False)
class Shape:
    """For each coordinate: the factor that corrects its standard deviation, its skewness, and its departure from the
    expansion as a multiple of the nearest of the `LIMITS`."""

    stretch: Array
    skew: Array
    strain: Array


def probe(target: Target, slices: Slices, index: int) -> Shape:
    """Follow each parameter's own direction, both ways from the mean of one slice."""
    mean, basis, thirds = slices.mean[index], slices.basis[index], slices.thirds[index]
    sd = np.linalg.norm(basis, axis=1)
    shape = Shape(np.ones(len(mean)), np.zeros(len(mean)), np.zeros(len(mean)))
    moving = np.flatnonzero(sd)
    directions = basis[moving] / sd[moving, None]
    if not np.isfinite(slices.log[index]):
        shape.strain[moving] = np.inf
        return shape
    shift = np.abs(mean - slices.mode[index])[moving] / sd[moving]
    if slices.settled[index] and max(np.abs(thirds).max(initial=0.0), 0.25 * shift.max(initial=0.0)) < NEGLIGIBLE:
        shape.skew[moving] = (directions**2 @ thirds * directions).sum(1)
        return shape
    steps = PROBE * directions @ basis.T
    log, slopes = target.evaluate(np.vstack([mean, mean + steps, mean - steps]))
    with np.errstate(all="ignore"):
        above, below = np.split(slopes[1:] @ basis, 2)
        bend, fall = (above + below - 2 * slopes[0] @ basis) / PROBE**2, (below - above) / (2 * PROBE)
        along = (fall * directions).sum(1)
        turn = np.sqrt(np.maximum((fall**2).sum(1) - along**2, 0))
        precision, third = along - turn**2, np.linalg.norm(bend, axis=1)
        fourth = 12 / PROBE**2 * ((2 * log[0] - sum(np.split(log[1:], 2))) / PROBE**2 - along)
        variance = 1 / precision + 0.5 * third**2
        skew, kurtosis = (bend * directions).sum(1) * np.abs(precision) ** -1.5, fourth + 3 * third**2
        found = {"third": third, "fourth": fourth, "variance": np.log(variance), "turn": turn, "shift": shift}
        found |= {"kurtosis": kurtosis, "kurtosis to zero": kurtosis * (skew < 0) * target.coordinates.is_log[moving]}
        found["flattening"] = np.maximum(1 - along, 0)
        strain = np.max([np.abs(found[name]) / limit for name, limit in LIMITS.items()], 0)
        strain += not slices.settled[index]
        shape.strain[moving] = np.where(np.isnan(strain) | (precision <= 0), np.inf, strain)
        shape.stretch[moving] = np.sqrt(np.clip(np.nan_to_num(variance, nan=1.0), 0.5, 2))
        shape.skew[moving] = np.clip(np.nan_to_num(skew), -1, 1)
    return shape


def expanded(slices: Slices, shape: Shape) -> Approximation:
    """The posterior from one expansion over all the coordinates."""
    bases, weights = slices.basis * shape.stretch[:, None], np.ones(1)
    quantiles = mixture_quantiles(weights, slices.mean, np.linalg.norm(bases, axis=2), shape.skew)
    return Approximation(weights, slices.mean, bases, shape.skew, quantiles, float(slices.log[0]))
