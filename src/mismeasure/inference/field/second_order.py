"""The second-order correction to Laplace's method on the field.

With r the part of the log likelihood beyond its quadratic, the exact marginal is Laplace's times E exp(r) under the
Gaussian. To second order, with T and F each unit's third and fourth derivatives and V the sites' covariance, its log is

    sum_i F_i V_ii^2 / 8  +  sum_ij T_i V_ii V_ij V_jj T_j / 8  +  sum_ij T_i T_j V_ij^3 / 12.

Left out, it moves the sd of a spatial effect on small counts by up to half a posterior standard deviation. Each unit's
own terms come from a five-point rule on exp(r), which stays bounded where the series would not. The sums between units
would still grow as exp(V) where many weak units share a vague site, as when a group has no events. So the rule takes a
weak unit as one of a crowd of equals that together supply `CROWDED` of the site's precision. The series is the same for
any size of crowd, and the total is then bounded by a multiple of the field's size.
"""

import numpy as np

from mismeasure.arrays import Array
from mismeasure.inference.field.laplace import FieldCovariance, FieldModes, LaplaceField
from mismeasure.inference.field.structure import FieldStructure
from mismeasure.inference.numerics.segment_sum import SegmentSum
from mismeasure.inference.units import evaluate
from mismeasure.inference.units.request import Request, Resolution

CROWDED = 0.27
NODES, WEIGHTS = np.polynomial.hermite_e.hermegauss(5)


def _principal_axes(modes: FieldModes, covariance: FieldCovariance) -> tuple[Array, Array]:
    """Shifts of one sd that diagonalise each unit's block of W, as (axis, batch, site, unit), and W times each."""
    size, count, _ = covariance.shifts.shape
    shifts = covariance.shifts.reshape(size, count, size, -1)
    pulls = np.einsum("cbiu,ijbu->cbju", shifts, modes.blocks)
    if size == 1:
        return shifts, pulls
    rotation = np.linalg.eigh(np.nan_to_num(np.einsum("abiu,cbiu->buac", shifts, pulls)))[1]
    shifts, pulls = (np.einsum("buac,abiu->cbiu", rotation, part) for part in (shifts, pulls))
    sign = np.where(shifts.sum(2, keepdims=True) < 0, -1.0, 1.0)
    return sign * shifts, sign * pulls


def second_order(field: LaplaceField, modes: FieldModes, covariance: FieldCovariance, resolution: Resolution) -> Array:
    """The log of the correction at each of the modes."""
    structure, (shifts, pulls) = field.structure, _principal_axes(modes, covariance)
    (size, count), curvature = shifts.shape[:2], (shifts * pulls).sum(2)
    outer, weights = np.delete(NODES, 2), np.delete(WEIGHTS, 2) / WEIGHTS.sum()
    moves = np.multiply.outer(outer, shifts).reshape(-1, count, shifts[0, 0].size)
    sites = structure.at_sites(modes.field) + np.concatenate([0 * moves[:1], moves])
    log = evaluate.unit_logs(field.chunks, modes.scalars, sites, Request(resolution))
    rises, nodes = (log[1:] - log[0]).reshape(len(outer), *curvature.shape), outer[:, None, None, None]
    scores = evaluate.totals(field.chunks, modes.scalars, sites[:1], Request(resolution, sites=True)).site_scores
    remainder = rises - nodes * ((shifts * scores.reshape(count, size, -1)).sum(2) - 0.5 * nodes * curvature)
    crowd = np.maximum(CROWDED / (np.abs(curvature) + 1e-6), 1)
    excess = np.expm1(np.minimum(crowd * remainder, 0.5 * nodes**2))
    excess[np.isnan(excess)] = -1.0  # the density underflowed at this node
    mass = 1 + np.tensordot(weights, excess, 1)
    drift = np.tensordot(weights * outer, excess, 1) / (mass * crowd)  # the mean under exp(r), which is T V^(3/2) / 2
    # The force on the sites that would move them by `drift` along each axis. There V^-1 shift = W shift / curvature.
    force = np.einsum("cbu,cbiu->biu", drift * curvature / (curvature**2 + 1e-12), pulls)
    force = structure.from_sites(force.reshape(count, -1))
    between = np.array([row @ factor.solve(row) for factor, row in zip(modes.factors, force)])
    own = (np.log(mass) / crowd - 5 / 6 * crowd * drift**2).sum((0, 2))
    # A drift of many sds for each direction that the data inform means a field with several modes, and no valid series.
    pairs = between / 2 + _cubed(structure, shifts, drift) / 3
    return own + pairs / np.hypot(1, pairs / np.maximum(curvature.sum((0, 2)), 1))


def _cubed(structure: FieldStructure, shifts: Array, drift: Array) -> Array:
    """The sum over pairs of units' axes of their drifts times their correlation cubed.

    Units that read the same sites are fully correlated. Others are taken to be correlated only through the sites
    that they share.
    """
    correlation = shifts / np.sqrt((shifts * shifts).sum(0) + 1e-300)
    at_sites = (drift[:, :, None] * correlation * correlation * correlation).sum(0)
    alike = _squared_sums(structure.same_sites, drift).sum(0) - _squared_sums(structure.same_sites, at_sites).sum(1)
    return alike + _squared_sums(structure.same_entry, at_sites.reshape(len(at_sites), -1))


def _squared_sums(segments: SegmentSum, values: Array) -> Array:
    sums = np.zeros((*values.shape[:-1], segments.index.max() + 1))
    segments.add(values, sums)
    return (sums * sums).sum(-1)
