"""A proposal from independent components, which keeps the walls that a map fitted to draws would round off."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from mismeasure.arrays import Array
from mismeasure.inference.approximation import PROBITS, Approximation, continued, through_quantiles, unit_rows
from mismeasure.inference.sampling.bounds import TrustBounds
from mismeasure.model.priors import LOG_TWO_PI

WIDENINGS, SHARES = np.array([1.0, 1.5, 2.5]), np.array([0.6, 0.25, 0.15])  # a scale mixture, for a Student-like tail
MOST_WIDENED = 3  # directions: each more would halve the draws that the widest part leaves in the bulk


@dataclass(frozen=True, eq=False)
class ComponentProposal:
    """The law mean + basis @ g(w), with the normals w widened within the orthonormal columns of `subspace`."""

    bounds: TrustBounds
    mean: Array
    basis: Array
    quantiles: Array
    subspace: Array

    @staticmethod
    def of(bounds: TrustBounds, fitted: Approximation, strain: Array) -> "ComponentProposal":
        """Widened along the coordinates that the components fitted worst."""
        basis = fitted.bases[0]
        subspace = np.linalg.qr(unit_rows(basis[np.argsort(-strain)[:MOST_WIDENED]]).T)[0]
        return ComponentProposal(bounds, fitted.means[0], basis, fitted.component_quantiles, subspace)

    def transform(self, uniform: Array) -> Array:
        normal, widening = ndtri(uniform[:, 1:]), WIDENINGS[np.searchsorted(np.cumsum(SHARES[:-1]), uniform[:, :1])]
        normal += (widening - 1) * normal @ self.subspace @ self.subspace.T
        return self.mean + through_quantiles(normal, self.quantiles) @ self.basis.T

    def log_density(self, points: Array) -> Array:
        """Each g is piecewise linear, so a short difference gives its inverse's slope exactly."""
        normal = np.linalg.solve(self.basis, (points - self.mean).T).T
        log = np.full(len(points), -np.linalg.slogdet(self.basis)[1] - 0.5 * len(self.mean) * LOG_TWO_PI)
        for k, table in enumerate(self.quantiles):
            normal[:, k], ahead = (continued(normal[:, k] + step, table, PROBITS) for step in (0, 1e-7))
            log += np.log((ahead - normal[:, k]) / 1e-7)
        within, rank = ((normal @ self.subspace) ** 2).sum(1, keepdims=True), self.subspace.shape[1]
        parts = np.log(SHARES / WIDENINGS**rank) + 0.5 * within * (1 - WIDENINGS**-2)
        return log - 0.5 * (normal**2).sum(1) + np.logaddexp.reduce(parts, axis=1)
