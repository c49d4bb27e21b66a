"""Laws from which to draw importance samples, fitted to a weighted cloud of points."""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaincinv, gammaln, ndtr, ndtri

from mismeasure.arrays import Array
from mismeasure.inference.numerics.quadrature import normalise
from mismeasure.inference.sampling.bounds import Density, TrustBounds
from mismeasure.inference.sampling.transport_map import TransportMap

MOST_COMPONENTS = 8


def cloud_size(dimension: int) -> int:
    """Enough points to fit a law to."""
    return max(4096, 40 * dimension)


@dataclass(frozen=True, eq=False)
class Mixture:
    """A mixture of Student-t laws."""

    weights: Array
    means: Array
    roots: Array

    @property
    def freedom(self) -> float:
        return 5 + self.means.shape[1]

    def distances(self, points: Array) -> Array:
        white = (points - self.means[:, None]) @ np.linalg.inv(self.roots).swapaxes(1, 2)
        return np.einsum("knd,knd->kn", white, white)

    def log_parts(self, points: Array) -> Array:
        """The log of each component's weight times its density."""
        size, freedom = points.shape[1], self.freedom
        constant = gammaln((freedom + size) / 2) - gammaln(freedom / 2) - 0.5 * size * np.log(freedom * np.pi)
        scale = np.log(self.weights) - np.linalg.slogdet(self.roots)[1] + constant
        return scale[:, None] - 0.5 * (freedom + size) * np.log1p(self.distances(points) / freedom)

    def log_density(self, points: Array) -> Array:
        return normalise(self.log_parts(points))[0]

    def transform(self, uniform: Array) -> Array:
        """Each component takes a run of the points, in proportion to its weight."""
        scores = np.linspace(-6.5, 6.5, 131)
        radii = np.sqrt(self.freedom / (2 * gammaincinv(self.freedom / 2, ndtr(scores))))
        normal = ndtri(uniform)
        student = normal[:, 1:] * np.interp(normal[:, :1], scores, radii)
        runs = np.split(student, np.round(np.cumsum(self.weights[:-1]) * len(student)).astype(int))
        return np.concatenate([mean + run @ root.T for mean, root, run in zip(self.means, self.roots, runs)])


def effective_size(weights: Array) -> float:
    return float(weights.sum() ** 2 / (weights @ weights))


def resampled(weights: Array, count: int) -> Array:
    """Positions at even steps through the weights, which sum to one."""
    return np.searchsorted(np.cumsum(weights), (np.arange(count) + 0.5) / count)


def _component(points: Array, weights: Array) -> tuple[Array, Array]:
    """A mean and a covariance root, in coordinates that whiten the posterior as last known. Variances that differ from
    one by no more than sampling would explain (the Marchenko-Pastur band) are set to one."""
    mean = weights @ points / weights.sum()
    values, vectors = np.linalg.eigh(((points - mean).T * weights) @ (points - mean) / weights.sum())
    noise = min(np.sqrt(points.shape[1] / effective_size(weights)), 0.8)
    is_noise = (values > (1 - noise) ** 2) & (values < (1 + noise) ** 2)
    return mean, vectors * np.sqrt(np.where(is_noise, 1.0, np.maximum(values, 0) + 0.3 * noise**2))


def _fit_mixture(points: Array, weights: Array) -> Mixture:
    """Cut the cloud along its least Gaussian direction, again and again, then polish the parts by EM."""
    size, effective = points.shape[1], effective_size(weights)
    kept = weights > 1e-3 / effective * min(effective / len(weights), 1)
    points, shares = points[kept], [weights[kept]]
    for _ in range(min(int(effective / (8 * size + 30)), MOST_COMPONENTS) - 1):
        cuts = [_cut(points, share) for share in shares]
        worst = int(np.argmax([gain for gain, _ in cuts]))
        shares[worst : worst + 1] = [shares[worst] * cuts[worst][1], shares[worst] * (1 - cuts[worst][1])]
    for sweep in range(3):
        means, roots = map(np.array, zip(*(_component(points, share) for share in shares)))
        totals = np.array([share.sum() for share in shares]) ** 0.8  # a little extra for the outlying parts
        mixture = Mixture(totals / totals.sum(), means, roots)
        if sweep < 2:
            shares = [s for s in normalise(mixture.log_parts(points))[1] * weights[kept] if s.sum() > 1e-4]
    weights = np.append(0.93 * mixture.weights, 0.07)  # a wide part bounds the weights where the others miss
    mean, root = _component(points, np.sum(shares, 0))
    return Mixture(weights, np.vstack([means, mean]), np.concatenate([roots, root[None] * (1 + 1.2 / size**0.5)]))


def _cut(points: Array, weights: Array) -> tuple[float, Array]:
    """How far from Gaussian a weighted cloud is, and a soft cut across the direction that shows it most."""
    mean, root = _component(points, weights)
    white, share = (points - mean) @ np.linalg.inv(root).T, weights / weights.sum()
    excess = np.einsum("nd,nd->n", white, white) - points.shape[1]
    fourth = (white.T * (share * excess)) @ white - 2 * np.eye(points.shape[1])
    third = (share * excess) @ white
    values, vectors = np.linalg.eigh(np.outer(third, third) + fourth @ fourth / 8)
    side = 0.5 + 0.5 * np.tanh(2 * white @ vectors[:, -1])
    return float(weights.sum() * values[-1] * (effective_size(weights) > 4 * points.shape[1] + 20)), side


@dataclass(frozen=True, eq=False)
class Proposal:
    """A mixture in the white points of a transport."""

    transport: TransportMap
    mixture: Mixture

    @property
    def bounds(self) -> TrustBounds:
        return self.transport.bounds

    @staticmethod
    def around(target: Density, points: Array, weights: Array) -> "Proposal":
        points = points[chosen := resampled(weights, cloud_size(points.shape[1]))]
        _, first, counts = np.unique(chosen, return_index=True, return_counts=True)
        transport = TransportMap.around(target, points, effective_size(counts))
        return Proposal(transport, _fit_mixture(transport.to_white(points[first])[0], counts / len(chosen)))

    def transform(self, uniform: Array) -> Array:
        with np.errstate(all="ignore"):
            return self.transport.to_points(self.mixture.transform(uniform))

    def log_density(self, points: Array) -> Array:
        with np.errstate(all="ignore"):
            white, volume = self.transport.to_white(points)
            log = self.mixture.log_density(white) - volume
        return np.where(np.isnan(log), -np.inf, log)
