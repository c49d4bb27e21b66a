"""The sparse field, integrated out by Laplace's method.

With l the log of the unit integrals at the sites A u, and H = Q + A'WA at the mode, the marginal is
l - u'Qu / 2 + (log|Q| - log|H|) / 2. `Curvature` gives W = -l''.
"""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mismeasure.arrays import Array
from mismeasure.exceptions import NotPositiveDefiniteError
from mismeasure.inference.field.curvature import Curvature
from mismeasure.inference.field.structure import FieldStructure
from mismeasure.inference.numerics.small_matrices import cholesky
from mismeasure.inference.units.chunk import UnitChunk
from mismeasure.inference.units.evaluate import totals
from mismeasure.inference.units.request import Request, Resolution
from mismeasure.sparse import ConstrainedFactor

CONVERGED = 1e-5  # squared Newton decrement
ONE_STEP = 1e4  # the same where W is constant: any step is then exact, but a longer one loses digits to rounding
THIRD_ORDER_STEP = 0.05  # in posterior standard deviations of the sites, for third derivatives
BATCH_NODES = 100_000
REMEMBERED_NODES = 5_000_000


@dataclass(frozen=True, eq=False)
class FieldModes:
    """The field's mode at each of a batch of parameter values, with W and the factor of H there."""

    scalars: Array
    weights: Array
    field: Array
    log: Array
    blocks: Array
    factors: list[ConstrainedFactor]

    def take(self, kept: Array) -> "FieldModes":
        factors = [self.factors[k] for k in kept]
        return FieldModes(
            self.scalars[kept], self.weights[kept], self.field[kept], self.log[kept], self.blocks[:, :, kept], factors
        )


@dataclass(frozen=True, eq=False)
class FieldCovariance:
    """The Gaussian about `FieldModes`: its covariance on H's pattern, and a square root of each unit's block of it as
    shifts of the sites."""

    selected: Array
    shifts: Array


class LaplaceField:
    def __init__(self, structure: FieldStructure, chunks: Sequence[UnitChunk]) -> None:
        self.structure, self.chunks = structure, chunks
        self._curvature = Curvature(structure, chunks)
        self._factors: list[ConstrainedFactor] = []
        self._points, self._fields = np.empty((0, 0)), structure.start[None]

    def fork(self) -> "LaplaceField":
        """A twin with factors of its own. It shares the remembered modes, which are never overwritten."""
        twin = copy.copy(self)
        twin._factors = []
        return twin

    def batches(
        self, points: Array, scalars: Array, resolution: Resolution, starts: Array | None = None
    ) -> Iterator[tuple[Array, FieldModes]]:
        """The modes, a few points at a time, with their positions. Points at which there is no mode are left out.
        The factors are reused from one batch to the next."""
        size = min(max(BATCH_NODES // self.structure.size, 1), 256)
        for first in range(0, len(points), size):
            batch = slice(first, first + size)
            start = self._nearest(points[batch]) if starts is None else starts[batch].astype(float)
            modes = self._newton(scalars[batch], start, Request(resolution, sites=True, small_shifts=True))
            found = np.flatnonzero(np.isfinite(modes.log))
            if len(found):
                self._remember(points[batch][found], modes.field[found])
                yield first + found, modes.take(found)

    def _nearest(self, points: Array) -> Array:
        """Start from the mode at the nearest point seen lately."""
        if not len(self._points):
            return np.repeat(self._fields, len(points), 0)
        scale = self._points.std(0) + 1e-12
        seen, new = (self._points - points[0]) / scale, (points - points[0]) / scale
        return self._fields[((seen**2).sum(1) - 2 * new @ seen.T).argmin(1)]

    def _remember(self, points: Array, fields: Array) -> None:
        kept = min(max(REMEMBERED_NODES // self.structure.size // 8, 2), 256)
        if len(self._points):
            points, fields = np.concatenate([self._points, points]), np.concatenate([self._fields, fields])
        self._points, self._fields = points[-kept:], fields[-kept:]

    def _local(self, scalars: Array, weights: Array, field: Array, request: Request) -> tuple[Array, Array, Array]:
        """The log joint density, its gradient in the field, and the blocks of W as (row, column, batch, unit)."""
        structure = self.structure
        log, scores, blocks = self._curvature.at(scalars, structure.at_sites(field), request)
        pull = np.einsum("bk,kbn->bn", weights, structure.products(field))
        return log - 0.5 * np.einsum("bn,bn->b", pull, field), structure.from_sites(scores) - pull, blocks

    def _newton(self, scalars: Array, field: Array, request: Request) -> FieldModes:
        structure, count = self.structure, len(scalars)
        self._factors += [structure.factor() for _ in range(count - len(self._factors))]
        weights, log_constant = structure.prior(scalars)
        log, best, previous = np.full(count, -np.inf), np.full(count, -np.inf), np.zeros_like(field) + structure.start
        active, size = np.flatnonzero(np.isfinite(log_constant)), len(structure.steps)
        final_blocks = np.empty((size, size, count, structure.steps.shape[1]))
        converged = ONE_STEP if self._curvature.is_constant else CONVERGED
        for iteration in range(200):
            if not len(active):
                break
            joint, gradient, blocks = self._local(scalars[active], weights[active], field[active], request)
            hessians, unfinished = structure.hessians(weights[active], blocks), []
            final_blocks[:, :, active] = blocks
            usable = (joint > best[active] - 0.05) & np.isfinite(gradient.sum(1) + hessians.sum(1))
            for k, point in enumerate(active):
                factor = self._factors[point]
                if not usable[k]:
                    field[point] = 0.5 * (field[point] + previous[point])
                    unfinished += [point] if iteration < 10 or np.isfinite(best[point]) else []
                    continue
                try:
                    is_exact = self._factorise(factor, hessians[k], weights[point], blocks[:, :, k])
                except NotPositiveDefiniteError:
                    continue
                step = factor.solve(gradient[k])
                decrement = step @ gradient[k]
                best[point], previous[point] = joint[k], field[point]
                field[point] += step
                if decrement > converged * (1 + max(iteration - 10, 0) ** 2):
                    unfinished.append(point)
                elif is_exact:
                    log[point] = joint[k] + 0.5 * (decrement - factor.log_determinant()) + log_constant[point]
            active = np.array(unfinished, int)
        return FieldModes(scalars, weights, field, log, final_blocks, self._factors[:count])

    def _factorise(self, factor: ConstrainedFactor, hessian: Array, weights: Array, blocks: Array) -> bool:
        """Factorise H. Away from the mode W can be indefinite: then use its absolute value, and return False."""
        try:
            factor.factorise(hessian)
        except NotPositiveDefiniteError:
            values, vectors = np.linalg.eigh(blocks.transpose(2, 0, 1))
            absolute = np.einsum("uik,uk,ujk->iju", vectors, np.abs(values), vectors)
            factor.factorise(self.structure.hessians(weights[None], absolute[:, :, None])[0])
            return False
        return True

    def covariance(self, modes: FieldModes) -> FieldCovariance:
        covariance = np.array([factor.selected_inverse() for factor in modes.factors])
        root = cholesky([list(row) for row in self.structure.site_covariance(covariance)])
        size, count = len(root), len(covariance)
        shifts = np.zeros((size, count, size, self.structure.steps.shape[1]))
        for i, row in enumerate(root):
            shifts[: i + 1, :, i] = row
        return FieldCovariance(covariance, shifts.reshape(size, count, -1))

    def mean(self, modes: FieldModes, resolution: Resolution, covariance: FieldCovariance | None = None) -> Array:
        """The field's mean, which its third derivatives move from the mode."""
        if self._curvature.is_constant:
            return modes.field
        request = Request(resolution, sites=True, small_shifts=True)
        return modes.field + self._third_order(modes, covariance or self.covariance(modes), request)[0]

    def _third_order(self, modes: FieldModes, covariance: FieldCovariance, request: Request) -> tuple[Array, Array]:
        """s, and the gradient in the scalars of l + V : l'' / 2, in the terms of `gradient`."""
        structure, shifts = self.structure, covariance.shifts
        stencil = structure.at_sites(modes.field) + THIRD_ORDER_STEP * np.concatenate([0 * shifts[:1], shifts, -shifts])
        around = totals(self.chunks, modes.scalars, stencil, request)
        contrast = np.array([-2.0 * len(shifts), *[1.0] * (2 * len(shifts))]) * (0.5 / THIRD_ORDER_STEP**2)
        pull = structure.from_sites(np.tensordot(contrast, around.site_scores, 1))
        skew = np.array([factor.solve(row) for factor, row in zip(modes.factors, pull)])
        return skew, around.gradient[0] + np.tensordot(contrast, around.gradient, 1)

    def gradient(self, modes: FieldModes, covariance: FieldCovariance, resolution: Resolution) -> Array:
        """The marginal's exact gradient in the scalars, including the change of W inside log|H|.

        With V the sites' covariance, -log|H| / 2 changes as V : l'' / 2 does at fixed V, and V : l'' is a sum of second
        differences along the columns of a square root of V. Its gradient in the sites, t, acts through the mode's own
        movement: with s = H^-1 A't, that adds the derivative of the scores along A s, less s' dQ u.
        """
        structure, request = self.structure, Request(resolution, parameters=True, sites=True, small_shifts=True)
        skew, gradient = self._third_order(modes, covariance, request)
        if self._curvature.is_constant:
            skew = np.zeros_like(skew)
        else:
            pair = np.array([structure.at_sites(modes.field + step * skew) for step in (0, 1e-3)])
            along = totals(self.chunks, modes.scalars, pair, replace(request, sites=False)).gradient
            gradient += (along[1] - along[0]) / 1e-3
        by_weight = -np.einsum("kbn,bn->bk", structure.products(modes.field), 0.5 * modes.field + skew)
        structure.add_prior_gradient(modes.scalars, by_weight - 0.5 * structure.traces(covariance.selected), gradient)
        return gradient
