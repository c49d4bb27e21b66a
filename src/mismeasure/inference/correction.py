"""The second-order correction to Laplace's method on the field.

With r the part of the log likelihood beyond its quadratic, the exact marginal is Laplace's times E exp(r) under the
Gaussian. To second order, with T and F each unit's third and fourth derivatives and V the sites' covariance, its log is

    sum_i F_i V_ii^2 / 8  +  sum_ij T_i V_ii V_ij V_jj T_j / 8  +  sum_ij T_i T_j V_ij^3 / 12.

Left out, it moves the sd of a spatial effect on small counts by up to half a posterior standard deviation. Each unit's
own terms come from a five-point rule on exp(r), which stays bounded where the series would not. Between units, the last
sum is kept for those that read the same sites, which make up nearly all of it.
"""

import numpy as np

from mismeasure.arrays import Array
from mismeasure.inference import units
from mismeasure.inference.field import LaplaceField, Modes, Spread
from mismeasure.inference.request import Request, Resolution

NODES, WEIGHTS = np.polynomial.hermite_e.hermegauss(5)


def _principal_axes(modes: Modes, spread: Spread) -> tuple[Array, Array]:
    """Shifts of one sd that diagonalise each unit's block of W, as (axis, batch, site, unit), and W times each."""
    size, count, _ = spread.shifts.shape
    shifts = spread.shifts.reshape(size, count, size, -1)
    pulls = np.einsum("cbiu,ijbu->cbju", shifts, modes.blocks)
    if size == 1:
        return shifts, pulls
    rotation = np.linalg.eigh(np.nan_to_num(np.einsum("abiu,cbiu->buac", shifts, pulls)))[1]
    shifts, pulls = (np.einsum("buac,abiu->cbiu", rotation, part) for part in (shifts, pulls))
    sign = np.where(shifts.sum(2, keepdims=True) < 0, -1.0, 1.0)
    return sign * shifts, sign * pulls


def second_order(field: LaplaceField, modes: Modes, spread: Spread, resolution: Resolution) -> Array:
    """The log of the correction at each of the modes."""
    structure, (shifts, pulls) = field.structure, _principal_axes(modes, spread)
    (size, count), curvature = shifts.shape[:2], (shifts * pulls).sum(2)
    outer, weights = np.delete(NODES, 2), np.delete(WEIGHTS, 2) / WEIGHTS.sum()
    moves = np.multiply.outer(outer, shifts).reshape(-1, count, shifts[0, 0].size)
    sites = structure.at_sites(modes.field) + np.concatenate([0 * moves[:1], moves])
    log = units.unit_logs(field.pieces, modes.scalars, sites, Request(resolution))
    rise, nodes = (shifts * spread.scores.reshape(count, size, -1)).sum(2), outer[:, None, None, None]
    excess = np.expm1((log[1:] - log[0]).reshape(len(outer), *rise.shape) - nodes * (rise - 0.5 * nodes * curvature))
    excess[np.isnan(excess)] = -1.0  # the density underflowed at this node
    mass = 1 + np.tensordot(weights, excess, 1)
    drift = np.tensordot(weights * outer, excess, 1) / mass  # the mean under exp(r), which is T V^(3/2) / 2
    # The force on the sites that would move them by `drift` along each axis. There V^-1 shift = W shift / curvature.
    force = np.einsum("cbu,cbiu->biu", drift * curvature / (curvature**2 + 1e-12), pulls)
    force = structure.from_sites(force.reshape(count, -1))
    between = np.array([row @ factor.solve(row) for factor, row in zip(modes.factors, force)])
    together = np.zeros((size, count, structure.twins.index.max() + 1))
    structure.twins.add(drift, together)
    own = (drift**2).sum((0, 2))
    return np.log(mass).sum((0, 2)) + (between - own) / 2 + ((together**2).sum((0, 2)) - own) / 3
