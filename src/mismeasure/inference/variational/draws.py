"""Draws from independent components, and how the posterior differs from those at each."""

from dataclasses import dataclass

import numpy as np

from mismeasure.arrays import Array
from mismeasure.inference.approximation import through_quantiles
from mismeasure.inference.log_posterior import LogPosterior
from mismeasure.inference.numerics.quadrature import normalise
from mismeasure.inference.variational.components import IndependentComponents, derivatives, hermite_basis
from mismeasure.model.priors import LOG_TWO_PI

SPARE_PAIRS = 16  # of draws, beyond the one for each parameter that makes the linear part of the score exact
WIDER = 1.8  # takes a few hundred draws to five sds, as far as a scale mixture's tail matters
LEAST_EFFECTIVE = 0.5  # the share of the plain draws that the weights are tempered to keep
STEEPEST = 1e3  # a score beyond this belongs to a draw of no weight, and would overflow when squared


@dataclass(frozen=True, eq=False)
class ScoredDraws:
    """Rows of the normals w, the components y = g(w), g', (log g')', and the residual score, grad log(p / q).

    The first `plain` rows are from q, and the others from a wider law. `weights` are for the posterior, with p / q
    tempered by `power` where it is too uneven, and `weights_for_q` only undo the widening.
    """

    normal: Array
    white: Array
    slope: Array
    curvature: Array
    residual: Array
    plain: int
    weights: Array
    weights_for_q: Array
    power: float
    log_evidence: float


def draw(
    target: LogPosterior, law: IndependentComponents, pairs: int, subspace: Array, rng: np.random.Generator
) -> ScoredDraws | None:
    """At least `pairs` antithetic pairs, of which half are `WIDER` within the orthonormal columns of `subspace`, if it
    has any. None if a plain draw is impossible."""
    size, rank = subspace.shape
    normal = _antithetic_normals(max(pairs // 2 if rank else pairs, size + SPARE_PAIRS), size, rng)
    plain = len(normal)
    if rank:
        more = rng.standard_normal((pairs // 2, size))
        more += (WIDER - 1) * more @ subspace @ subspace.T
        normal = np.vstack([normal, more, -more])
    white, (slope, curvature) = through_quantiles(normal, law.quantiles), derivatives(normal, law.quantiles)
    log, gradient, correction = target.evaluate_corrected(law.mean + white @ law.basis.T)
    if not np.isfinite(log[:plain]).all():
        return None
    residual = np.clip(gradient @ law.basis * slope + curvature + normal, -STEEPEST, STEEPEST)
    residual += correction[:plain] @ normal[:plain] / plain  # a field's correction has no gradient; this is its mean
    log_q = -(0.5 * (normal**2 + LOG_TWO_PI) + np.log(slope)).sum(1) - np.linalg.slogdet(law.basis)[1]
    wide_over_q = np.exp(0.5 * (1 - WIDER**-2) * ((normal @ subspace) ** 2).sum(1)) / WIDER**rank
    log_ratio, log_counts = log + correction - log_q, np.log(plain + (len(normal) - plain) * wide_over_q)
    for power in 0.8 ** np.arange(60):
        weights = normalise(power * log_ratio - log_counts)[1]
        if 1 / (weights @ weights) > LEAST_EFFECTIVE * plain:
            break
    for_q, evidence = normalise(-log_counts)[1], float(normalise(log_ratio - log_counts)[0])
    return ScoredDraws(normal, white, slope, curvature, residual, plain, weights, for_q, power, evidence)


def _antithetic_normals(pairs: int, size: int, rng: np.random.Generator) -> Array:
    """Draws whose mean is exactly zero and whose covariance is exactly the identity."""
    half = np.sqrt(pairs) * np.linalg.qr(rng.standard_normal((pairs, size)))[0]
    return np.vstack([half, -half])


def regress(t: Array, score: Array, weights: Array) -> tuple[Array, Array]:
    """For each column: the coefficients of the score on `hermite_basis(t)`, and the variance that they leave."""
    design = hermite_basis(t).transpose(2, 0, 1)
    weighted = design * weights
    hermite = np.linalg.solve(weighted @ design.swapaxes(1, 2), weighted @ score.T[..., None])[..., 0]
    return hermite, (score.T - np.einsum("jh,jhn->jn", hermite, design)) ** 2 @ weights
