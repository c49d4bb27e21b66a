"""Each parameter's marginal from an expansion, and the check on it.

A parameter's skewness is the third derivative T(s, s, s) along its own direction s in whitened coordinates. Differences
of the exact gradient along s give that and the next order too, and so say when the expansion cannot be trusted.
"""

from dataclasses import dataclass

import numpy as np

from mismeasure.arrays import Array
from mismeasure.inference.approximation import PROBITS, Approximation, mixture_quantiles, stretched, unit_rows
from mismeasure.inference.laplace.conditional import Expansions
from mismeasure.inference.log_posterior import LogPosterior
from mismeasure.inference.numerics.quadrature import normalise

PROBE = np.sqrt(3.0)  # the three-point Gauss-Hermite node
NEGLIGIBLE = 0.05  # a parameter needs no probe if the stencil's third derivatives around its direction are below this
FEW = 30  # parameters: if one of these needs probes, the others' add little to the batch, and are made too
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
class Shape:
    """For each coordinate: the factor that corrects its standard deviation, its skewness, and its departure from the
    expansion as a multiple of the nearest of the `LIMITS`. `third_derivatives` has a row T(s, s, .) for each that was
    probed. A parameter that is not reported is not probed, and has no strain."""

    stretch: Array
    skew: Array
    strain: Array
    third_derivatives: Array


def _fall(values: Array) -> Array:
    """Minus the second difference along each direction, from the centre, then one side, then the other."""
    return (2 * values[0] - values[1:].reshape(2, -1).sum(0)) / PROBE**2


def probe(target: LogPosterior, expansions: Expansions, index: int) -> Shape:
    """Follow each parameter's own direction, both ways from the mean of one slice."""
    one = expansions.take([index])
    mean, basis, thirds = one.mean[0], one.basis[0], one.whitened_thirds[0]
    sd = np.linalg.norm(basis, axis=1)
    shape = Shape(np.ones(len(mean)), np.zeros(len(mean)), np.zeros(len(mean)), np.zeros(basis.shape))
    moving = np.flatnonzero(sd * target.coordinates.is_reported)
    directions = unit_rows(basis[moving])
    if not np.isfinite(expansions.log[index]):
        shape.strain[moving] = np.inf
        return shape
    shift = np.abs(mean - expansions.mode[index])[moving] / sd[moving]
    if expansions.converged[index]:
        roughness = np.sqrt(directions**2 @ (thirds**2).sum(1))
        is_plain = np.maximum(roughness, 0.25 * shift) < NEGLIGIBLE
        is_plain &= len(moving) > FEW or is_plain.all()
        shape.skew[moving[is_plain]] = (directions**2 @ thirds * directions).sum(1)[is_plain]
        moving, directions, shift = moving[~is_plain], directions[~is_plain], shift[~is_plain]
    if not len(moving):
        return shape
    steps = PROBE * directions @ basis.T
    log, slopes, extra = target.evaluate_corrected(np.vstack([mean, mean + steps, mean - steps]))
    with np.errstate(all="ignore"):
        above, below = np.split(slopes[1:] @ basis, 2)
        bend, fall = (above + below - 2 * slopes[0] @ basis) / PROBE**2, (below - above) / (2 * PROBE)
        along = (fall * directions).sum(1)
        turn = np.sqrt(np.maximum((fall**2).sum(1) - along**2, 0))
        fourth = 12 / PROBE**2 * (_fall(log) - along)
        along += _fall(extra)
        precision, third = along - turn**2, np.linalg.norm(bend, axis=1)
        variance = 1 / precision + 0.5 * third**2
        skew, kurtosis = (bend * directions).sum(1) * np.abs(precision) ** -1.5, fourth + 3 * third**2
        found = {"third": third, "fourth": fourth, "variance": np.log(variance), "turn": turn, "shift": shift}
        found |= {"kurtosis": kurtosis, "kurtosis to zero": kurtosis * (skew < 0) * target.coordinates.is_log[moving]}
        found["flattening"] = np.maximum(1 - along, 0)
        strain = np.max([np.abs(found[name]) / limit for name, limit in LIMITS.items()], 0)
        strain += not expansions.converged[index]
        shape.strain[moving] = np.where(np.isnan(strain) | (precision <= 0), np.inf, strain)
        shape.third_derivatives[moving] = np.nan_to_num(bend, posinf=0.0, neginf=0.0)
        shape.stretch[moving] = np.sqrt(np.clip(np.nan_to_num(variance, nan=1.0), 0.5, 2))
        shape.skew[moving] = np.clip(np.nan_to_num(skew), -1, 1)
    return shape


def expanded(expansions: Expansions, shape: Shape) -> Approximation:
    """The posterior from one expansion over all the coordinates."""
    weights, bases, quantiles = mixture(expansions, np.zeros(1), shape, np.empty(0, int))
    return Approximation(weights, expansions.mean, bases, shape.skew, quantiles, float(expansions.log[0]))


def mixture(expansions: Expansions, log_weights: Array, shape: Shape, held: Array) -> tuple[Array, Array, Array]:
    """The weights, bases and marginals of the slices together. The held coordinates' marginals are left to fill."""
    weights, bases = normalise(log_weights)[1], stretched(expansions.basis, shape.stretch)
    moving = np.delete(np.arange(len(shape.skew)), held)
    sds = np.linalg.norm(expansions.basis[:, moving], axis=2) * shape.stretch[moving]
    quantiles = np.empty((len(shape.skew), len(PROBITS)))
    quantiles[moving] = mixture_quantiles(weights, expansions.mean[:, moving], sds, shape.skew[moving])
    return weights, bases, quantiles
