"""Adaptive importance sampling on a fixed low-discrepancy sequence, for posteriors that no expansion describes."""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaincinv, gammaln, logsumexp, ndtr, ndtri

from mismeasure.arrays import Array
from mismeasure.inference.approximation import PROBITS, Approximation
from mismeasure.inference.rules import normalise, sobol
from mismeasure.inference.target import Target

EFFECTIVE = 2500  # draws; a 2.5% quantile is then good to about 0.04 standard deviations
PARETO_LIMIT = 0.7
MOST_COMPONENTS = 8


@dataclass(frozen=True, eq=False)
class Proposal:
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


def pareto_shape(weights: Array) -> float:
    """The shape of a generalised Pareto law fitted to the largest weights (Zhang and Stephens, 2009)."""
    count = int(min(0.2 * len(weights), 3 * np.sqrt(len(weights))))
    top = np.sort(weights)[-count - 1 :]
    excess = np.maximum(top[1:] - top[0], 1e-12 * top[-1])
    grid = 30 + int(np.sqrt(count))
    rates = 1 / excess[-1] + (1 - np.sqrt(grid / (np.arange(grid) + 0.5))) / (3 * excess[count // 4])
    shapes = np.log1p(-rates[:, None] * excess).mean(1)
    profile = count * (np.log(-rates / shapes) - shapes - 1)
    return float(np.log1p(-(normalise(profile)[1] @ rates) * excess).mean())


def _tempered(log_weights: Array, wanted: float) -> Array:
    """The weights, flattened just enough for `wanted` effective draws."""
    for power in 0.7 ** np.arange(40):
        weights = normalise(power * log_weights)[1]
        if effective_size(weights) >= wanted:
            break
    return weights


def _component(points: Array, weights: Array) -> tuple[Array, Array]:
    """A mean and a covariance root, in coordinates that whiten the posterior as last known. Variances that differ from
    one by no more than sampling would explain (the Marchenko-Pastur band) are set to one."""
    mean = weights @ points / weights.sum()
    values, vectors = np.linalg.eigh(((points - mean).T * weights) @ (points - mean) / weights.sum())
    noise = min(np.sqrt(points.shape[1] / effective_size(weights)), 0.8)
    is_noise = (values > (1 - noise) ** 2) & (values < (1 + noise) ** 2)
    return mean, vectors * np.sqrt(np.where(is_noise, 1.0, np.maximum(values, 0) + 0.3 * noise**2))


def fit_proposal(points: Array, weights: Array) -> Proposal:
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
        proposal = Proposal(totals / totals.sum(), means, roots)
        if sweep < 2:
            shares = [s for s in normalise(proposal.log_parts(points))[1] * weights[kept] if s.sum() > 1e-4]
    return proposal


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


def weighted_sample(points: Array, weights: Array, log_evidence: float, order_by: int) -> Approximation:
    """Sorted by one coordinate, so that even steps through the weights cover its range."""
    kept = np.flatnonzero(weights > 1e-5 / len(weights))
    kept = kept[np.argsort(points[kept, order_by])]
    points, weights, size = points[kept], weights[kept] / weights[kept].sum(), points.shape[1]
    quantiles = np.empty((size, len(PROBITS)))
    for column, values in enumerate(points.T):
        order = np.argsort(values)
        quantiles[column] = np.interp(ndtr(PROBITS), np.cumsum(weights[order]) - 0.5 * weights[order], values[order])
    return Approximation(weights, points, np.empty((len(weights), size, 0)), np.zeros(size), quantiles, log_evidence)


class Sampler:
    """Every round's points are kept, and weighted against the mixture of all the proposals so far."""

    def __init__(self, target: Target, start: Approximation) -> None:
        self.target = target
        self._mean, self._root = start.moments()
        size = len(self._mean)
        self._proposal = Proposal(np.ones(1), np.zeros((1, size)), np.eye(size)[None])
        if len(start.weights) > 1:
            cloud = np.linalg.solve(self._root, (start.sample(2048, np.random.default_rng(0)) - self._mean).T).T
            self._proposal = fit_proposal(cloud, np.full(len(cloud), 1 / len(cloud)))
        self._rounds: list[tuple[Proposal, int]] = []
        self._white, self._log, self._log_proposed = np.empty((0, size)), np.empty(0), np.empty(0)

    @property
    def count(self) -> int:
        return len(self._log)

    @property
    def log_weights(self) -> Array:
        return self._log - self._log_proposed

    @property
    def weights(self) -> Array:
        return normalise(self.log_weights)[1]

    @property
    def points(self) -> Array:
        return self._mean + self._white @ self._root.T

    @property
    def log_evidence(self) -> float:
        return float(logsumexp(self.log_weights) + np.linalg.slogdet(self._root)[1])

    def extend(self, count: int) -> None:
        total = self.count + count
        white = self._proposal.transform(sobol(len(self._mean) + 1, 1 << (total - 1).bit_length())[self.count : total])
        earlier = np.logaddexp(self._log_proposed, self._proposal.log_density(self._white) + np.log(count))
        self._rounds.append((self._proposal, count))
        latest = normalise(np.array([q.log_density(white) + np.log(n) for q, n in self._rounds]))[0]
        log = self.target.evaluate(self._mean + white @ self._root.T, gradient=False)[0]
        self._white, self._log = np.concatenate([self._white, white]), np.concatenate([self._log, log])
        self._log_proposed = np.concatenate([earlier, latest])

    def adapt(self) -> None:
        self._proposal = fit_proposal(self._white, _tempered(self.log_weights, 8 * len(self._mean) + 30))

    def run(self, most: int) -> tuple[float, float]:
        """Sample until there are enough effective draws and no heavy tail, or `most` are spent. Returns both checks."""
        count = 512
        while True:
            self.extend(min(count, max(most - self.count, 128)))
            weights = self.weights
            effective, shape = effective_size(weights), pareto_shape(weights)
            is_sound = shape < PARETO_LIMIT or weights.max() < 3e-3
            if (effective >= EFFECTIVE and is_sound) or self.count >= most:
                return effective, shape
            self.adapt()
            shortfall = (EFFECTIVE - effective) * self.count / effective
            count = 256 * int(np.clip(shortfall, self.count / 4, 1.5 * self.count) / 256 + 1)
