"""Laplace's method on slices through the target: over all the coordinates, or with some of them held fixed.

In coordinates that whiten the Hessian, with T the third derivatives of the log density, the mean lies
sum_i T(i, i, .) / 2 from the mode. One stencil of exact gradients gives both the Hessian and those T.
"""

from dataclasses import dataclass, fields

import numpy as np

from mismeasure.arrays import Array
from mismeasure.inference.laplace.mode import symmetric_root
from mismeasure.inference.log_posterior import LogPosterior
from mismeasure.model.priors import LOG_TWO_PI

NEAR = 0.6  # in standard deviations: a Newton step this short can be trusted on a reused Hessian
ALIKE = 0.2  # and the log of a standard deviation may change this much between source and borrower


@dataclass(frozen=True, eq=False)
class Split:
    """A Gaussian as `held` coordinates with a square root of their covariance, and the others given them: how all
    coordinates move with the held ones, and the basis of what is left."""

    held: Array
    root: Array
    regression: Array
    basis: Array

    @staticmethod
    def of(basis: Array, held: Array) -> "Split":
        rotation, triangle = np.linalg.qr(basis[held].T, mode="complete")
        root, rest = triangle[: len(held)].T, basis @ rotation[:, len(held) :]
        moving = np.setdiff1d(np.arange(len(basis)), held)
        rest[held] = 0.0
        rest[moving] = symmetric_root(rest[moving]) if len(moving) else 0.0
        return Split(held, root, basis @ rotation[:, : len(held)] @ np.linalg.inv(root), rest)


@dataclass(frozen=True, eq=False)
class Expansions:
    """A batch of expansions. `log` is the integral over each slice, or -inf.

    With e_i the columns of a slice's `basis`, `hessian_products[g, i]` is minus the Hessian times e_i and
    `third_derivatives[g, i]` is T(e_i, e_i, .), both over all the target's coordinates. `correction_slope` is the
    gradient of the field's correction, which only the stencil's values reveal. Where `converged` is false no mode was
    found, and the rest is only a guess.
    """

    mode: Array
    basis: Array
    log: Array
    hessian_products: Array
    third_derivatives: Array
    correction_slope: Array
    converged: Array

    @property
    def whitened_thirds(self) -> Array:
        return self.third_derivatives @ self.basis

    @property
    def mean(self) -> Array:
        return self.mode + 0.5 * np.einsum("gdr,gr->gd", self.basis, self.whitened_thirds.sum(1))

    def tangents(self, held: Array) -> Array:
        """How each slice's mode moves with the held coordinates."""
        return np.eye(self.mode.shape[1])[:, held] - self.basis @ self.hessian_products[..., held]

    def take(self, index: Array | list[int] | slice) -> "Expansions":
        return Expansions(*(getattr(self, part.name)[index] for part in fields(self)))

    @staticmethod
    def join(batches: list["Expansions"]) -> "Expansions":
        return Expansions(*(np.concatenate([getattr(b, part.name) for b in batches]) for part in fields(Expansions)))


def _log_volume(basis: Array) -> Array:
    return np.linalg.slogdet(basis[:, basis[0].any(1)])[1] + 0.5 * basis.shape[2] * LOG_TWO_PI


def _newton(
    centres: Array, log: Array, slopes: Array, basis: Array, third_derivatives: Array
) -> tuple[Array, Array, Array]:
    """From the value and gradient at each centre: the mode, the log integral, and the length of the step."""
    step = np.einsum("gd,gdr->gr", slopes, basis)
    move, length = np.einsum("gdr,gr->gd", basis, step), np.linalg.norm(step, axis=1)
    carry = 0.5 * (third_derivatives.sum(1) * move).sum(
        1
    )  # of log|H| to the mode; if it is large, the step is too long to trust
    gain, length = 0.5 * length**2 + carry, np.maximum(length, np.abs(carry))
    return centres + move, log + np.where(length < 3, gain, 0.0) + _log_volume(basis), length


def expand(target: LogPosterior, centres: Array, bases: Array) -> Expansions:
    """Expand about each centre along its basis, moving to the slice's mode and rescaling until the stencil fits."""
    count, size, rank = bases.shape
    hessian_products, third_derivatives = np.zeros((2, count, rank, size))
    correction_slope, moving = np.zeros((count, size)), np.flatnonzero(bases[0].any(1))
    result = Expansions(
        centres.copy(),
        bases.copy(),
        np.full(count, -np.inf),
        hessian_products,
        third_derivatives,
        correction_slope,
        np.zeros(count, bool),
    )
    previous, best = centres.copy(), np.full(count, -np.inf)
    stencil, active = np.vstack([np.zeros(rank), np.eye(rank), -np.eye(rank)]), np.arange(count)
    for _ in range(12):
        centre, basis = result.mode[active], result.basis[active]
        log, slopes, extra = target.evaluate_corrected(
            (centre[:, None] + stencil @ basis.swapaxes(1, 2)).reshape(-1, size)
        )
        extra, slopes = extra.reshape(len(active), -1), slopes.reshape(len(active), -1, size)
        log = log.reshape(extra.shape) + extra
        usable = np.isfinite(log).all(1) & (log[:, 0] > best[active] - 0.5)
        good, bad = active[usable], active[~usable]
        result.mode[bad], result.basis[bad] = 0.5 * (centre[~usable] + previous[bad]), 0.5 * basis[~usable]
        result.converged[active] = np.isinf(log).all(1) & np.isinf(best[active])  # the slice is impossible
        if len(good):
            centre, basis, log, slopes = centre[usable], basis[usable], log[usable, 0], slopes[usable]
            above, below = slopes[:, 1 : rank + 1], slopes[:, rank + 1 :]
            hessian = 0.5 * (below - above) @ basis
            if target.corrects:
                middle, up, down = np.split(extra[usable], [1, rank + 1], axis=1)
                hessian -= (up + down - 2 * middle)[..., None] * np.eye(rank)
                rise = 0.5 * (up - down)[..., None]
                correction_slope[good[:, None], moving] = np.linalg.solve(basis[:, moving].swapaxes(1, 2), rise)[..., 0]
            values, vectors = np.linalg.eigh(0.5 * (hessian + hessian.swapaxes(1, 2)))
            whiten = (vectors / np.sqrt(np.clip(np.abs(values), 0.05, 1e8))[:, None]) @ vectors.swapaxes(1, 2)
            result.basis[good], hessian_products[good] = basis @ whiten, whiten @ (0.5 * (below - above))
            third_derivatives[good] = (above + below - 2 * slopes[:, :1]) * (whiten**2).sum(2, keepdims=True)
            previous[good], best[good] = centre, log
            result.mode[good], result.log[good], length = _newton(
                centre, log, slopes[:, 0] + correction_slope[good], result.basis[good], third_derivatives[good]
            )
            result.converged[good] = (length < 0.8) & ((values > 0.5) & (values < 2)).all(1)
        active = active[~result.converged[active]]
        if not len(active):
            return result
    # With no mode, the curvature and its derivatives can be wild, and would give the slice a weight out of all reason.
    result.basis[active], third_derivatives[active] = bases[active], 0.0
    result.mode[active], result.log[active] = previous[active], best[active] + _log_volume(bases)[active]
    return result


def expand_reusing_hessians(target: LogPosterior, centres: Array, sources: Expansions) -> Expansions:
    """Expansions for one evaluation each, with the curvature of a neighbour carried over by its third derivatives.

    Those for which that is too far to carry are expanded in full.
    """
    growth = 0.5 * np.einsum("grd,gd->gr", sources.third_derivatives, centres - sources.mode)
    stretch = np.exp(growth.clip(-1, 1))
    basis, third_derivatives = sources.basis * stretch[:, None], sources.third_derivatives
    log, slopes, extra = target.evaluate_corrected(centres)
    mode, log, length = _newton(centres, log + extra, slopes + sources.correction_slope, basis, third_derivatives)
    converged = sources.converged & np.isfinite(log + sources.log) & (length < NEAR) & (np.abs(growth) < ALIKE).all(1)
    reused = Expansions(
        mode,
        basis,
        log,
        sources.hessian_products / stretch[..., None],
        third_derivatives,
        sources.correction_slope,
        converged,
    )
    kept, redone = np.flatnonzero(converged), np.flatnonzero(~converged)
    if not len(redone):
        return reused
    starts = np.where(length[redone, None] < 3, mode[redone], centres[redone])
    joined = Expansions.join([reused.take(kept), expand(target, starts, basis[redone])])
    return joined.take(np.argsort(np.concatenate([kept, redone])))
