"""Coordinates in which a posterior is easier to sample."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from mismeasure.arrays import Array
from mismeasure.inference.approximation import scatter_root
from mismeasure.inference.sampling.bounds import Density, TrustBounds
from mismeasure.inference.sampling.flow_layers import Layer, fit_layers

ENOUGH_POINTS = 2000  # to fit the layers


@dataclass(frozen=True, eq=False)
class TransportMap:
    """White points pass through the `layers`, map to y = mean + root @ white, and have each sd put on the log scale.

    On the log scale an sd that may be zero has a long tail, and variances that share a total lie on a sharp corner.
    So sd = knee * expm1(rate * softplus(y)): linear through the bulk, and logarithmic only near zero and far above.
    """

    target: Density
    bounds: TrustBounds
    knee: Array
    rate: Array
    mean: Array
    root: Array
    layers: Sequence[Layer] = ()

    @staticmethod
    def around(target: Density, points: Array, effective: float) -> "TransportMap":
        """The map that whitens and straightens a cloud, which is worth `effective` independent points."""
        size, sds = points.shape[1], np.exp(points[:, target.coordinates.is_log])
        knee = 3 * np.median(sds, axis=0)
        rate = 0.5 * np.log1p(sds / knee).std(0)
        transport = TransportMap(target, TrustBounds.around(target, points), knee, rate, np.zeros(size), np.eye(size))
        bent = transport.to_white(points)[0]
        transport = replace(transport, mean=bent.mean(0), root=scatter_root(bent - bent.mean(0)) / np.sqrt(len(points)))
        chosen = np.random.default_rng(0).permutation(len(points))[: max(ENOUGH_POINTS, 40 * size)]
        white = transport.to_white(points[chosen])[0]
        return replace(transport, layers=fit_layers(white, transport.root, min(effective, len(white))))

    def to_white(self, points: Array) -> tuple[Array, Array]:
        """The white points, and the log of the volume that a unit of them has among the target's."""
        bent, is_log = points.copy(), self.target.coordinates.is_log
        softplus = np.log1p(np.exp(points[:, is_log]) / self.knee) / self.rate
        bent[:, is_log] = softplus + np.log(-np.expm1(-softplus))
        white, volume = np.linalg.solve(self.root, (bent - self.mean).T).T, self._to_log_scale(bent)[1]
        for layer in self.layers:
            white = layer.backward(white)
            volume += layer.log_volume(white)
        return white, volume

    def _to_log_scale(self, bent: Array) -> tuple[Array, Array, Array, Array]:
        """The target's points, the log volume with that of `root`, d point / d y for each sd, and its log's slope."""
        points, is_log = bent.copy(), self.target.coordinates.is_log
        with np.errstate(all="ignore"):
            share, exponent = expit(bent[:, is_log]), self.rate * np.logaddexp(0.0, bent[:, is_log])
            points[:, is_log] = np.log(self.knee * np.expm1(exponent))
            stretch = self.rate * share / -np.expm1(-exponent)
            volume = np.log(stretch).sum(1) + np.linalg.slogdet(self.root)[1]
            return points, volume, stretch, 1 - share - stretch * np.exp(-exponent)

    def _stages(self, white: Array) -> list[Array]:
        """What enters each layer, innermost first, and then y."""
        stages = [white]
        for layer in self.layers[::-1]:
            stages.append(layer.forward(stages[-1]))
        return [*stages[:-1], self.mean + stages[-1] @ self.root.T]

    def to_points(self, white: Array) -> Array:
        return self._to_log_scale(self._stages(white)[-1])[0]

    def evaluate(self, white: Array) -> tuple[Array, Array]:
        """The log density of the white points, and its gradient."""
        *stages, bent = self._stages(white)
        points, volume, stretch, bend = self._to_log_scale(bent)
        log, slopes = self.bounds.evaluate(points)
        possible, is_log = np.isfinite(log), self.target.coordinates.is_log
        slopes[:, is_log] = slopes[:, is_log] * stretch + bend
        slopes = slopes @ self.root
        for layer, stage in zip(self.layers, stages[::-1]):
            volume, slopes = volume + layer.log_volume(stage), layer.pull_back(stage, slopes)
        return np.where(possible, log + volume, -np.inf), np.where(possible[:, None], slopes, 0.0)
