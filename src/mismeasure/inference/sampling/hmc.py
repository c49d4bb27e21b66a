"""Many short Hamiltonian chains, run as one batch: the last resort, for a posterior that no proposal covers.

They move only in the few parameters, with the latent values integrated out, and from a fixed seed.
"""

import numpy as np

from mismeasure.arrays import Array
from mismeasure.inference.log_posterior import LogPosterior
from mismeasure.inference.sampling.transport_map import TransportMap

CHAINS = 128
LEAPS = 10
ROUND = 12  # transitions between adaptations or checks
WARM_ROUNDS = 3
ACCEPTANCE = 0.8
RUNAWAY = 60.0
SD_ERROR = 0.02
LEAST_FOR_CHAINS, MOST_FOR_CHAINS = 60_000, 600_000  # evaluations


class _Chains:
    def __init__(self, target: LogPosterior, cloud: Array) -> None:
        self.target, self.rng, self.step = target, np.random.default_rng(0), 0.4
        self.restart(cloud, cloud[self.rng.permutation(len(cloud))[:CHAINS]])

    def restart(self, cloud: Array, points: Array) -> None:
        self.transport = TransportMap.around(self.target, cloud, len(np.unique(cloud[:, 0])) / 2)
        self.white = self.transport.to_white(points)[0]
        self.log, self.slopes = self.transport.evaluate(self.white)

    def transition(self) -> float:
        """One trajectory for each chain, with its own step: short ones get into the narrow places."""
        step = self.step * np.exp(self.rng.uniform(-1.5, 0.5, (CHAINS, 1)))
        momentum = self.rng.standard_normal(self.white.shape)
        energy, live = 0.5 * (momentum**2).sum(1) - self.log, np.ones(CHAINS, bool)
        white, log, slopes = self.white.copy(), self.log.copy(), self.slopes.copy()
        with np.errstate(all="ignore"):
            for _ in range(LEAPS):
                momentum += 0.5 * step * slopes
                # A runaway is dropped before it reaches points that are slow to evaluate. The reversed trajectory has
                # the same speeds, so balance holds.
                live &= np.isfinite(log) & ((momentum**2).sum(1) < 3 * white.shape[1] + RUNAWAY)
                white[live] += (step * momentum)[live]
                log[live], slopes[live] = self.transport.evaluate(white[live])
                momentum += 0.5 * step * slopes
            taken = live & (np.log(self.rng.random(CHAINS)) < energy + log - 0.5 * (momentum**2).sum(1))
        self.white[taken], self.log[taken], self.slopes[taken] = white[taken], log[taken], slopes[taken]
        return float(taken.mean())

    def run(self, adapt: bool) -> Array:
        """A round's points, as (transition, chain, coordinate)."""
        points = []
        for _ in range(ROUND):
            accepted = self.transition()
            if adapt:
                self.step = min(self.step * np.exp(1.5 * (accepted - ACCEPTANCE)), 0.5)
            points.append(self.transport.to_points(self.white))
        return np.array(points)


def run_chains(target: LogPosterior, cloud: Array, wanted: float, most: int) -> tuple[Array, Array]:
    """Draws, started from a `cloud` of points, until each coordinate has `wanted` effective ones and a steady sd, or
    `most` evaluations are spent; and each one's effective number, from the spread of the chains' mean ranks."""
    chains, first = _Chains(target, cloud), target.evaluations
    for _ in range(WARM_ROUNDS):
        points = chains.run(adapt=True)
        chains.restart(points[ROUND // 3 :].reshape(-1, points.shape[2]), points[-1])
    rounds = []
    while True:
        rounds.append(chains.run(adapt=False))
        points = np.concatenate(rounds)
        flat = points.reshape(-1, points.shape[2])
        ranks = flat.argsort(0).argsort(0).reshape(points.shape)
        effective = CHAINS * ranks.var((0, 1)) / ranks.mean(0).var(0)
        effective[~target.coordinates.is_reported] = np.inf
        values = target.coordinates.reported(points)[..., target.coordinates.is_reported]
        squares = ((values - values.mean((0, 1))) ** 2).mean(0)
        sd_error = 0.5 * (squares.std(0) / squares.mean(0)).max() / np.sqrt(CHAINS)
        if (effective.min() >= wanted and sd_error < SD_ERROR) or target.evaluations - first >= most:
            return flat, effective
