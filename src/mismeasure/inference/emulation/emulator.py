"""A posterior whose prior is exact, and whose likelihood is interpolated from a few evaluations.

An sd that may be zero has a long tail on its log scale, and leaves its correlations free. None of that is in the
likelihood, which is smooth and nearly quadratic in variances and covariances. So it is interpolated in those.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from mismeasure.arrays import Array
from mismeasure.exceptions import ConvergenceError
from mismeasure.inference.coordinates import Coordinates
from mismeasure.inference.emulation.process import GaussianProcess, Observed, Trend
from mismeasure.inference.log_posterior import LogPosterior

OFFSETS = (0.1, 0.4, 1.0, 2.5, 6.0)  # that are tried, in posterior sds of the variance
DEPTH = 14.0  # in log density below the best point, and one more for each parameter
LEAST_STRETCH = 1e-8  # keeps a gradient finite where a coordinate has no effect at all
DIFFERENCE = 1e-5  # in a log or a logit


@dataclass(frozen=True, eq=False)
class Evaluations:
    """The corrected log posterior at some points; and of that, the log likelihood with its gradient, and the field's
    correction, which has none."""

    points: Array
    log_density: Array
    log: Array
    slopes: Array
    correction: Array

    @staticmethod
    def of(target: LogPosterior, points: Array) -> "Evaluations":
        """At those of the points that are possible."""
        log, slopes, correction = target.evaluate_corrected(points)
        kept = np.isfinite(log)
        prior, pull = target.coordinates.prior_density(points[kept])
        return Evaluations(
            points[kept], (log + correction)[kept], log[kept] - prior, slopes[kept] - pull, correction[kept]
        )

    def joined(self, earlier: "Evaluations | None", most: int) -> "Evaluations":
        """The latest, less any so far below the bulk that they would only bend the interpolant."""
        parts = [vars(one).values() for one in (earlier, self) if one]
        both = Evaluations(*map(np.concatenate, zip(*parts)))
        kept = np.flatnonzero(both.log_density > both.log_density.max(initial=-np.inf) - DEPTH - self.points.shape[1])
        if len(kept) <= self.points.shape[1] + 1:
            raise ConvergenceError("Too few points lie within the posterior to interpolate it.")
        return Evaluations(*(values[kept[-most:]] for values in vars(both).values()))


@dataclass(frozen=True, eq=False)
class Features:
    """log(variance + offset) for each sd, and Fisher's z of each correlation with those offsets on its diagonal. The
    offset stands for the noise through which a group's effect is seen. Other coordinates stay as they are."""

    coordinates: Coordinates
    offsets: Mapping[int, float]

    @staticmethod
    def fitted(coordinates: Coordinates, known: Evaluations) -> "Features":
        """Each offset in turn is the one that leaves the likelihood most nearly quadratic."""
        sds = [column for column, parameter in enumerate(coordinates.free) if parameter.kind == "sd"]
        spreads = 0.5 * np.ptp(np.quantile(np.exp(2 * known.points[:, sds]), [0.16, 0.84], axis=0), axis=0)
        best = Features(coordinates, dict(zip(sds, spreads)))
        for column, spread in zip(sds, spreads):
            trials = (Features(coordinates, {**best.offsets, column: k * spread}) for k in OFFSETS)
            best = min(trials, key=lambda trial: trial._misfit(known))
        return best

    def _misfit(self, known: Evaluations) -> float:
        data = self.observed(known)
        return float(data.weights @ np.linalg.norm(Trend.fitted(data).misses(data), axis=1))

    def __call__(self, points: Array) -> Array:
        features, coordinates = points.copy(), self.coordinates
        for column, offset in self.offsets.items():
            features[..., column] = np.log(np.exp(2 * points[..., column]) + offset)
        for column in np.flatnonzero(coordinates.is_logit).tolist():
            parameter, value = coordinates.free[column], coordinates.reported(points)[..., column]
            sds = [at for sd in parameter.sds if (at := coordinates.column(sd)) in self.offsets]
            shrinkage = np.exp((points[..., sds] - 0.5 * features[..., sds]).sum(-1))
            features[..., column] = np.arctanh(value * shrinkage) if sds else value
        return features

    def observed(self, known: Evaluations) -> Observed:
        """Near a bound a coordinate hardly moves its feature, and that magnifies the error of the gradient."""
        moves = DIFFERENCE * np.eye(self.coordinates.size)
        jacobian = (self(known.points[:, None] + moves) - self(known.points[:, None] - moves)) / (2 * DIFFERENCE)
        jacobian += LEAST_STRETCH * np.eye(len(moves))
        stretch, gradients = np.einsum("nii->ni", jacobian), np.linalg.solve(jacobian, known.slopes[..., None])[..., 0]
        return Observed(self(known.points), known.log, gradients, (np.median(stretch, axis=0) / stretch).max(1))


class Emulator:
    """A field's correction is small, and is taken to be linear in the features."""

    cost = 30.0  # in the units of `LogPosterior.cost`

    def __init__(self, coordinates: Coordinates, known: Evaluations) -> None:
        self.coordinates, self._features = coordinates, Features.fitted(coordinates, known)
        features = self._features(known.points)
        self._likelihood = GaussianProcess.fitted(self._features.observed(known))
        self._correction = np.linalg.lstsq(self._line(features), known.correction)[0]

    def _line(self, features: Array) -> Array:
        return np.column_stack([np.ones(len(features)), self._likelihood.trend.whitened(features)])

    def log_density(self, points: Array) -> Array:
        with np.errstate(all="ignore"):
            features = self._features(points)
            log = self.coordinates.prior_density(points, gradient=False)[0] + self._likelihood(features)
            log += self._line(features) @ self._correction
        return np.where(np.isfinite(log), log, -np.inf)

    def evaluate_corrected(self, points: Array, gradient: bool = True) -> tuple[Array, Array, Array]:
        assert not gradient, "only importance sampling runs on an emulator"
        return self.log_density(points), np.zeros(points.shape), np.zeros(len(points))
