"""Adaptive importance sampling on a fixed low-discrepancy sequence, for posteriors that no expansion describes."""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaincinv, gammaln, logsumexp, ndtr, ndtri

from mismeasure.arrays import Array
from mismeasure.inference.approximation import PROBITS, Approximation
from mismeasure.inference.chart import Chart
from mismeasure.inference.psis import smooth
from mismeasure.inference.rules import normalise, sobol
from mismeasure.inference.target import Target

EFFECTIVE = 3000  # draws; a 2.5% quantile is then good to about 0.04 standard deviations
SD_ERROR = 0.025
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
    return float(smooth(np.log(np.sort(weights) + 1e-300)[None])[1][0])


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
    weights = np.append(0.93 * proposal.weights, 0.07)  # a wide part bounds the weights where the others miss
    mean, root = _component(points, np.sum(shares, 0))
    return Proposal(weights, np.vstack([means, mean]), np.concatenate([roots, root[None] * (1 + 1.2 / size**0.5)]))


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
        size = target.coordinates.size
        cloud = start.sample(max(4096, 40 * size), np.random.default_rng(0))
        self._chart = Chart.around(target, cloud)
        self._proposal = Proposal(np.ones(1), np.zeros((1, size)), np.eye(size)[None])
        if len(start.weights) > 1:
            self._proposal = fit_proposal(self._chart.to_white(cloud), np.full(len(cloud), 1 / len(cloud)))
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
        return self._chart.to_points(self._white)

    @property
    def log_evidence(self) -> float:
        return float(logsumexp(self.log_weights))

    def extend(self, count: int) -> None:
        total = self.count + count
        uniform = sobol(self._white.shape[1] + 1, 1 << (total - 1).bit_length())[self.count : total]
        white = self._proposal.transform(uniform)
        earlier = np.logaddexp(self._log_proposed, self._proposal.log_density(self._white) + np.log(count))
        self._rounds.append((self._proposal, count))
        latest = normalise(np.array([q.log_density(white) + np.log(n) for q, n in self._rounds]))[0]
        self._white = np.concatenate([self._white, white])
        self._log = np.concatenate([self._log, self._chart.evaluate(white, gradient=False)[0]])
        self._log_proposed = np.concatenate([earlier, latest])

    def _flattened(self) -> Array:
        return _tempered(self.log_weights, 8 * self._white.shape[1] + 30)

    def adapt(self) -> None:
        """Aim at the posterior times sqrt(1 + z^2 / 4), for the farthest coordinate z, as tails make variances."""
        weights = self._flattened()
        square = (self._white - weights @ self._white) ** 2
        weights = weights * np.sqrt(1 + 0.25 * np.minimum((square / (weights @ square)).max(1), 100))
        self._proposal = fit_proposal(self._white, weights / weights.sum())

    def cloud(self, count: int) -> Array:
        """Points that roughly follow the posterior, however uneven the weights."""
        return self.points[np.searchsorted(np.cumsum(self._flattened()), (np.arange(count) + 0.5) / count)]

    def checks(self) -> dict[str, float]:
        """The effective draws, the weights' Pareto shape, and the largest relative standard error of an sd."""
        weights = self.weights
        kept = weights > 0
        values = self._chart.target.coordinates.reported(self.points[kept])
        square = (values - weights[kept] @ values) ** 2
        error = 0.5 * np.sqrt(weights[kept] ** 2 @ (square / (weights[kept] @ square + 1e-300) - 1) ** 2).max()
        return {"effective": effective_size(weights), "pareto_k": pareto_shape(weights), "sd_error": float(error)}

    def run(self, most: int) -> tuple[bool, dict[str, float]]:
        """Sample until the checks hold, or until they plainly will not within `most` draws."""
        count = 512
        while True:
            self.extend(count)
            checks = self.checks()
            lack = max(EFFECTIVE / checks["effective"], (checks["sd_error"] / SD_ERROR) ** 2)
            if lack <= 1 and (checks["pareto_k"] < PARETO_LIMIT or self.weights.max() < 2e-3):
                return True, checks
            if self.count >= most or (self.count > most / 3 and lack > 8):
                return False, checks
            if checks["effective"] < 0.4 * self.count or self.count > 2 * EFFECTIVE:
                self.adapt()
            shortfall = EFFECTIVE / checks["effective"] - 1
            count = 256 * int(self.count * np.clip(shortfall, 0.3, 2) / 256 + 1)
