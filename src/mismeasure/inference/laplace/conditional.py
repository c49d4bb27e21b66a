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

MOST_STENCILS = 12
CLOSE, RESCALED = 0.8, 2.0  # a stencil stands if its mode is within this many sds, and its curvature this factor
SETBACK = 0.5  # in log density: a secant Hessian's mode can be this much lower than the last
CURVATURES = 0.05, 1e8  # the range by which one stencil may rescale a basis
TRUSTED = 3.0  # in standard deviations: the gain that a longer Newton step promises is not believed
NEAR = 0.6  # in standard deviations: a Newton step this short can be trusted on a neighbour's Hessian
ALIKE = 0.2  # and the log of a standard deviation may change this much between the neighbours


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

    @staticmethod
    def gaussian(modes: Array, bases: Array, log_density: Array) -> "Expansions":
        """Laplace's method on Hessians that are known already, with no third derivatives and no claim to converge."""
        count, size, rank = bases.shape
        products, thirds = np.zeros((2, count, rank, size))
        log, slope, converged = log_density + _log_volume(bases), np.zeros((count, size)), np.zeros(count, bool)
        return Expansions(modes.copy(), bases.copy(), log, products, thirds, slope, converged)

    @property
    def whitened_thirds(self) -> Array:
        return self.third_derivatives @ self.basis

    @property
    def mean(self) -> Array:
        return self.mode + 0.5 * np.einsum("gdr,gr->gd", self.basis, self.whitened_thirds.sum(1))

    def tangents(self, held: Array) -> Array:
        """How each slice's mode moves with the held coordinates."""
        return np.eye(self.mode.shape[1])[:, held] - self.basis @ self.hessian_products[..., held]

    def growth(self, centres: Array) -> Array:
        """The log of the factor by which each axis of each basis lengthens, to first order, on moving to `centres`."""
        return 0.5 * np.einsum("grd,gd->gr", self.third_derivatives, centres - self.mode)

    def take(self, index: Array | list[int] | slice) -> "Expansions":
        return Expansions(*(getattr(self, part.name)[index] for part in fields(self)))

    def put(self, index: Array, batch: "Expansions") -> None:
        for part in fields(self):
            getattr(self, part.name)[index] = getattr(batch, part.name)

    @staticmethod
    def join(batches: list["Expansions"]) -> "Expansions":
        return Expansions(*(np.concatenate([getattr(b, part.name) for b in batches]) for part in fields(Expansions)))


def _log_volume(basis: Array) -> Array:
    return np.linalg.slogdet(basis[:, basis[0].any(1)])[1] + 0.5 * basis.shape[2] * LOG_TWO_PI


def _newton(
    centres: Array, log: Array, slopes: Array, basis: Array, third_derivatives: Array
) -> tuple[Array, Array, Array]:
    """From the value and gradient at each centre: the mode, the log integral, and the length of the step.

    A whitened step s gains |s|^2 / 2 in log density, and sum_i T(e_i, e_i, s) / 2 in the log of the volume.
    """
    step = np.einsum("gd,gdr->gr", slopes, basis)
    move, length = np.einsum("gdr,gr->gd", basis, step), np.linalg.norm(step, axis=1)
    carry = 0.5 * (third_derivatives.sum(1) * move).sum(
        1
    )  # of log|H| to the mode; if it is large, the step is too long to trust
    gain, length = 0.5 * length**2 + carry, np.maximum(length, np.abs(carry))
    return centres + move, log + np.where(length < TRUSTED, gain, 0.0) + _log_volume(basis), length


def expand(target: LogPosterior, centres: Array, bases: Array, most_stencils: int = MOST_STENCILS) -> Expansions:
    """Laplace's method on the slice through each centre that its basis spans.

    The centres and bases are guesses. Each pass measures a stencil about them, and moves to the mode and the whitening
    basis that it implies, until those are close to where it measured. A stencil that leaves the posterior, or whose
    centre is clearly lower than the last, is halved and drawn halfway back.
    """
    found = Expansions.gaussian(centres, bases, np.full(len(centres), -np.inf))
    previous, best, active = centres.copy(), np.full(len(centres), -np.inf), np.arange(len(centres))
    for _ in range(most_stencils):
        centre, basis = found.mode[active], found.basis[active]
        log, slopes, correction = _stencil(target, centre, basis)
        usable = np.isfinite(log).all(1) & (log[:, 0] > best[active] - SETBACK)
        good, bad = active[usable], active[~usable]
        found.mode[bad], found.basis[bad] = 0.5 * (centre[~usable] + previous[bad]), 0.5 * basis[~usable]
        found.converged[active] = np.isinf(log).all(1) & np.isinf(best[active])  # the slice is impossible
        if len(good):
            previous[good], best[good] = centre[usable], log[usable, 0]
            known = correction[usable] if target.corrects else None
            found.put(good, _from_stencil(centre[usable], basis[usable], best[good], slopes[usable], known))
        active = active[~found.converged[active]]
        if not len(active):
            return found
    # With no mode, the curvature and its derivatives can be wild, and would give the slice a weight out of all reason.
    found.basis[active], found.third_derivatives[active] = bases[active], 0.0
    found.mode[active], found.log[active] = previous[active], best[active] + _log_volume(bases)[active]
    return found


def _stencil(target: LogPosterior, centres: Array, bases: Array) -> tuple[Array, Array, Array]:
    """The corrected log density, its gradient and the correction: at each centre c, at c + e_i, then at c - e_i."""
    count, size, rank = bases.shape
    points = centres[:, None] + np.vstack([np.zeros(rank), np.eye(rank), -np.eye(rank)]) @ bases.swapaxes(1, 2)
    log, slopes, correction = target.evaluate_corrected(points.reshape(-1, size))
    return (log + correction).reshape(count, -1), slopes.reshape(count, -1, size), correction.reshape(count, -1)


def _from_stencil(centres: Array, bases: Array, log: Array, slopes: Array, correction: Array | None) -> Expansions:
    """From gradients g: -H e_i = (g(c - e_i) - g(c + e_i)) / 2 and T(e_i, e_i, .) = g(c + e_i) + g(c - e_i) - 2 g(c).

    A field's correction has no gradient, so differences of its values give its slope and the diagonal of its Hessian.
    The new basis is the old one, E, times (-E'HE)^(-1/2). That is symmetric, so each e_i turns as little as it can,
    and its third derivatives need only be rescaled.
    """
    rank, correction_slope = bases.shape[2], np.zeros(centres.shape)
    above, below = slopes[:, 1 : rank + 1], slopes[:, rank + 1 :]
    products = 0.5 * (below - above)
    hessian = products @ bases
    if correction is not None:
        middle, up, down = np.split(correction, [1, rank + 1], axis=1)
        hessian -= (up + down - 2 * middle)[..., None] * np.eye(rank)
        moving, rise = bases[0].any(1), 0.5 * (up - down)[..., None]
        correction_slope[:, moving] = np.linalg.solve(bases[:, moving].swapaxes(1, 2), rise)[..., 0]
    values, vectors = np.linalg.eigh(0.5 * (hessian + hessian.swapaxes(1, 2)))
    whiten = (vectors / np.sqrt(np.clip(np.abs(values), *CURVATURES))[:, None]) @ vectors.swapaxes(1, 2)
    bases, thirds = bases @ whiten, (above + below - 2 * slopes[:, :1]) * (whiten**2).sum(2, keepdims=True)
    modes, log, length = _newton(centres, log, slopes[:, 0] + correction_slope, bases, thirds)
    converged = (length < CLOSE) & ((values > 1 / RESCALED) & (values < RESCALED)).all(1)
    return Expansions(modes, bases, log, whiten @ products, thirds, correction_slope, converged)


def expand_reusing_hessians(target: LogPosterior, centres: Array, sources: Expansions) -> Expansions:
    """Expansions for one evaluation each, with the curvature of a neighbour carried over by its third derivatives.

    Those for which that is too far to carry are expanded in full.
    """
    growth = sources.growth(centres)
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
    starts = np.where(length[redone, None] < TRUSTED, mode[redone], centres[redone])
    joined = Expansions.join([reused.take(kept), expand(target, starts, basis[redone])])
    return joined.take(np.argsort(np.concatenate([kept, redone])))
