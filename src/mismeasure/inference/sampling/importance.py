"""Adaptive importance sampling on a fixed low-discrepancy sequence, for posteriors that no expansion describes.

Weights cannot reveal a part of the posterior that no draw has reached, such as the funnel where an sd nears zero and
its slope is free. So some rounds aim well beyond the bulk, and sampling goes on until those find nothing new.
"""

import numpy as np
from scipy.special import logsumexp, ndtr

from mismeasure.arrays import Array
from mismeasure.exceptions import ConvergenceError
from mismeasure.inference.approximation import PROBITS, Approximation
from mismeasure.inference.log_posterior import QUICK
from mismeasure.inference.numerics.psis import smooth
from mismeasure.inference.numerics.quadrature import normalise, sobol
from mismeasure.inference.sampling.bounds import Density, TrustBounds
from mismeasure.inference.sampling.component_proposal import ComponentProposal
from mismeasure.inference.sampling.hmc import LEAST_FOR_CHAINS
from mismeasure.inference.sampling.proposal import Proposal, cloud_size, effective_size, resampled

EFFECTIVE = 3000  # draws; a 2.5% quantile is then good to about 0.04 standard deviations
SD_ERROR = 0.025
PARETO_LIMIT = 0.7
TRIAL = 30_000  # draws, after which a sampler that is nowhere near gives up
MANY, LEAST_YIELD = 40, 0.1  # with more parameters than this, chains beat a lower share of effective draws
GOOD_YIELD = 0.2  # the share of effective draws above which independent components are left to supply the bulk
MOST_KEPT = 20_000
BULK, TAILS = 0.5, 2.0  # powers for `Sampler.adapt`
CALM_ROUNDS = 2  # this many rounds in the tails must pass with no sd growing
# by more than these factors. A funnel opens in a true value's slope or sd, so those are watched most closely: among
# dozens of others, one would grow that much by chance.
CALM, CALM_AT_A_FUNNEL = 1.04, 1.015


def pareto_shape(weights: Array) -> float:
    return float(smooth(np.log(np.sort(weights) + 1e-300)[None])[1][0])


def _tempered(log_weights: Array, wanted: float) -> Array:
    """The weights, flattened just enough for `wanted` effective draws."""
    for power in 0.7 ** np.arange(40):
        weights = normalise(power * log_weights)[1]
        if effective_size(weights) >= wanted:
            break
    return weights


def weighted_sample(points: Array, weights: Array, log_evidence: float, order_by: int) -> Approximation:
    """Sorted by one coordinate, so that even steps through the weights cover its range. In a large sample, the light
    points are thinned."""
    kept = np.flatnonzero(weights > 1e-5 / len(weights))
    kept = kept[np.argsort(points[kept, order_by])]
    points, weights, size = points[kept], weights[kept] / weights[kept].sum(), points.shape[1]
    quantiles = np.empty((size, len(PROBITS)))
    for column, values in enumerate(points.T):
        order = np.argsort(values)
        quantiles[column] = np.interp(ndtr(PROBITS), np.cumsum(weights[order]) - 0.5 * weights[order], values[order])
    if len(points) > MOST_KEPT:
        chances = np.sqrt(weights) / np.sqrt(weights).sum()
        kept, counts = np.unique(resampled(chances, MOST_KEPT), return_counts=True)
        points, weights = points[kept], counts * chances[kept] / (counts @ chances[kept])
    return Approximation(weights, points, np.empty((len(weights), size, 0)), np.zeros(size), quantiles, log_evidence)


class Sampler:
    """Every round's points are kept, and weighted against the mixture of all the proposals so far.

    `strain` says that the `start` is independent components, and how badly they fit each coordinate.
    """

    def __init__(self, target: Density, start: Approximation, strain: Array | None = None) -> None:
        self.target, self._size = target, target.coordinates.size
        coordinates = target.coordinates
        at_funnel = (coordinates.is_hyper & ~coordinates.is_effect)[coordinates.is_reported]
        self._reported = len(at_funnel)
        self._calm = np.r_[np.full(self._reported, CALM), np.where(at_funnel, CALM_AT_A_FUNNEL, CALM)]
        cloud = start.sample(cloud_size(self._size), np.random.default_rng(0))
        self._next: Proposal | ComponentProposal = (
            Proposal.around(target, cloud, np.full(len(cloud), 1 / len(cloud)))
            if strain is None
            else ComponentProposal.of(TrustBounds.around(target, cloud), start, strain)
        )
        self._rounds: list[tuple[Proposal | ComponentProposal, int]] = []
        self._round = int(np.clip(QUICK / 25 / (target.cost + 1), 1024, 8192))  # costs about as much as adapting
        self.count, self.points = 0, np.empty((0, self._size))
        self._log, self._log_proposed = np.empty(0), np.empty(0)

    @property
    def log_weights(self) -> Array:
        return self._log - self._log_proposed

    @property
    def weights(self) -> Array:
        return normalise(self.log_weights)[1]

    @property
    def log_evidence(self) -> float:
        return float(logsumexp(self.log_weights))

    def extend(self, count: int) -> None:
        """Draw `count` more points, and keep those that could ever matter."""
        first, self.count = self.count, self.count + count
        points = self._next.transform(sobol(self._size + 1, 1 << (self.count - 1).bit_length())[first : self.count])
        log = self._next.bounds.evaluate(points, gradient=False)[0]
        kept = log > np.median(log[np.isfinite(log)] if np.isfinite(log).any() else 0.0) - 200
        if len(self.points) + kept.sum() < 2 * self._size:
            raise ConvergenceError("The posterior cannot be evaluated around its mode. Give the sds tighter priors.")
        earlier = np.logaddexp(self._log_proposed, self._next.log_density(self.points) + np.log(count))
        self._rounds.append((self._next, count))
        latest = normalise(np.array([q.log_density(points[kept]) + np.log(n) for q, n in self._rounds]))[0]
        self.points, self._log = np.concatenate([self.points, points[kept]]), np.concatenate([self._log, log[kept]])
        self._log_proposed = np.concatenate([earlier, latest])

    def _flattened(self, log_weights: Array) -> Array:
        return _tempered(log_weights, 8 * self._size + 30)

    def _squares(self, weights: Array) -> tuple[Array, Array]:
        """Each point's squared z-scores, and the variances: of the reported parameters as explored, then as shown.

        Under a law of unreported shape both are as explored. A rare wide class of lognormal values can give their sd a
        posterior variance that never settles, long after its quantiles have.
        """
        coordinates = self.target.coordinates
        shown = coordinates.reported(self.points).clip(-1e100, 1e100) if coordinates.is_reported.all() else self.points
        both = self.points, shown
        values = np.hstack([one[:, coordinates.is_reported] for one in both])
        square = (values - weights @ values) ** 2
        variance = weights @ square + 1e-300
        return np.minimum(square, 1e100 * variance) / variance, variance

    def _tilted_weights(self, power: float) -> Array:
        """Of the posterior times (1 + z^2 / 4)^power, for each point's largest z-score."""
        weights = self._flattened(self.log_weights)
        tilt = power * np.log1p(0.25 * np.minimum(self._squares(weights)[0].max(1), 100))
        return self._flattened(np.log(weights + 1e-300) + tilt)

    def adapt(self, power: float) -> None:
        self._next = Proposal.around(self.target, self.points, self._tilted_weights(power))

    def tilted(self, power: float, count: int, rng: np.random.Generator) -> Array:
        """Distinct points that lean toward the tails by this `power`."""
        weights = self._tilted_weights(power)
        return self.points[rng.choice(len(weights), min(count, int(effective_size(weights)) // 2), False, weights)]

    def sample(self, order_by: int) -> Approximation:
        return weighted_sample(self.points, self.weights, self.log_evidence, order_by)

    def cloud(self) -> Array:
        """Points that roughly follow the posterior, however uneven the weights."""
        return self.points[resampled(self._flattened(self.log_weights), cloud_size(self._size))]

    def checks(self) -> dict[str, float]:
        """The effective draws, the weights' Pareto shape, and the largest relative standard error of an sd."""
        weights = self.weights
        error = 0.5 * np.sqrt(weights**2 @ (self._squares(weights)[0][:, self._reported :] - 1) ** 2).max()
        return {"effective": effective_size(weights), "pareto_k": pareto_shape(weights), "sd_error": float(error)}

    def _advance(self, power: float) -> None:
        self.adapt(power)
        self.extend(max(self._round, self.count // 5))

    def warm_up(self, most: int) -> None:
        """Sample until the bulk is known."""
        self.extend(self._round // 2)
        share = effective_size(self.weights) / self.count
        if isinstance(self._next, ComponentProposal) and share > GOOD_YIELD:
            self.extend(max(int(min(EFFECTIVE / share, most / 2)) - self.count, 1))
        trial = min(most / 3, TRIAL if self._size <= MANY else 3 * self._round)
        while effective_size(self.weights) < min(40 * self._size, 1000) and self.count < trial:
            self._advance(BULK)

    def run(self, most: int, calm_rounds: int = CALM_ROUNDS) -> tuple[bool, dict[str, float]]:
        """Sample until the checks hold, or until they plainly will not within `most` draws."""
        calm, power, least_lack = 0, BULK, np.inf
        while True:
            checks = self.checks()
            lack = max(EFFECTIVE / checks["effective"], (checks["sd_error"] / SD_ERROR) ** 2)
            is_enough = lack <= 1 and (checks["pareto_k"] < PARETO_LIMIT or self.weights.max() < 2e-3)
            if (is_enough and calm >= calm_rounds) or self.count >= most:
                return is_enough, checks
            least_lack = min(lack, least_lack)  # a new find makes the weights uneven only for a while
            is_wasteful = (
                self._size > MANY and checks["effective"] < LEAST_YIELD * self.count and most >= LEAST_FOR_CHAINS
            )
            if (is_wasteful and not is_enough) or (self.count >= min(most / 3, TRIAL) and least_lack > 20):
                return False, checks
            power = TAILS if is_enough or power == BULK else BULK
            before = self._squares(self.weights)[1]
            self._advance(power)
            has_grown = (self._squares(self.weights)[1] > before * self._calm**2).any()
            calm = 0 if has_grown else calm + (power == TAILS)
