"""Fits independent components to the posterior by its gradient, and corrects and checks each marginal.

In the normals w of an approximation q, the posterior is phi(w) exp(d(w)), and the exact gradient gives the *residual
score* r = grad d at a few hundred draws. It is zero if q is exact. The minimum of KL(q || p) makes it uncorrelated with
the components, and Newton's method finds that in two or three rounds.

A parameter is close to a function of t = u . w, for a unit vector u. The slope of its log marginal is off by
E_p[u . r | t], so a regression of u . r on Hermite polynomials of t, under importance weights, corrects its first four
moments. What that leaves of u . r, of variance v, is the parameter's dependence on the others that q leaves out. It
sets both the regression's noise and how much can hide where q does not reach. So v says how far to trust this one
marginal, however many parameters there are and however awkward the others may be.
"""

from dataclasses import dataclass

import numpy as np

from mismeasure.arrays import Array
from mismeasure.inference.approximation import PROBIT_WEIGHTS, Approximation, stretched, through_quantiles, unit_rows
from mismeasure.inference.laplace.conditional import Expansions
from mismeasure.inference.laplace.expansion import Shape
from mismeasure.inference.log_posterior import QUICK, LogPosterior
from mismeasure.inference.numerics.quadrature import normalise
from mismeasure.inference.record import Attempt
from mismeasure.inference.refinement import OFF_CENTRE
from mismeasure.inference.variational.components import IndependentComponents, hermite_basis, tilted
from mismeasure.inference.variational.start import starting_components
from mismeasure.model.priors import LOG_TWO_PI
from mismeasure.model.roles import Role
from mismeasure.progress import beat

MOST_ROUNDS = 6
SPARE_PAIRS = 16  # of draws, beyond the one for each parameter that makes the linear part of the score exact
FEWEST_PAIRS, CHEAP_PAIRS = 60, 400  # in a round that may be the last; and as many more as take no time to speak of
PAIRS_FOR_NOISE = 600  # times v: a tail's quantile then has a standard error of about 0.035 sds
LEAST_EFFECTIVE = 0.5  # the share of the draws that the weights are tempered to keep
TYPICAL_STEP = 0.3  # the prior sd of an entry of Newton's step, which damps those that the draws measure badly
# The largest corrections to a marginal's mean, precision, skewness and kurtosis: as coefficients of He_0 to He_3.
MOST_CORRECTION = np.array([0.2, 0.2, 0.2, 0.1])
# The largest v. Among hyperparameters a dependence is often the mouth of a funnel, whose far end no draw reaches.
MOST_DEPENDENCE, MOST_AMONG_HYPERPARAMETERS = 0.15, 0.07
VAGUE = 0.12  # the sd of the log of an sd: one with fewer than about 35 degrees of freedom may be near zero
STALLED = 0.7  # a v that a round leaves above this share of what it was will not fall much further


@dataclass(frozen=True, eq=False)
class _Draws:
    """Rows of w, the components y, g'(w) and the residual score; log(p / q), and the weights (p / q)^power."""

    normal: Array
    white: Array
    slope: Array
    residual: Array
    log_ratio: Array
    weights: Array
    power: float


def expected_evaluations(target: LogPosterior) -> int:
    """For a first round, a last one, and the line scans."""
    size = target.coordinates.size
    return 2 * (size + SPARE_PAIRS) + 2 * _final_pairs(target, 0.5 * MOST_DEPENDENCE) + 4 * size


def _final_pairs(target: LogPosterior, dependence: float) -> int:
    cheap = min(QUICK / 100 / target.cost, CHEAP_PAIRS)
    return int(max(target.coordinates.size + SPARE_PAIRS, FEWEST_PAIRS, cheap, PAIRS_FOR_NOISE * dependence))


def by_components(target: LogPosterior, joint: Expansions, shape: Shape) -> Attempt | None:
    """None if the posterior may have a funnel, or if the draws reach points that are impossible.

    The rounds end once the reported parameters pass on enough draws, or once their dependence is too great and has
    stopped falling. A pass must also stand on finer quadrature at typical points.
    """
    if _may_have_funnel(target, joint):
        return None
    beat("fitting independent components")
    coordinates, rng = target.coordinates, np.random.default_rng(0)
    is_reported, law = coordinates.is_reported, starting_components(target, joint, shape)
    # What depends on an unreported parameter is not at a funnel, since the priors of those are Gaussian.
    is_effect = np.array([p.role == Role.EFFECT for p in coordinates.free])
    if (np.linalg.norm(joint.basis[0, is_effect], axis=1) > 2 * VAGUE).any() and is_reported.all():
        return None
    limits = np.where(coordinates.is_hyper & is_reported.all(), MOST_AMONG_HYPERPARAMETERS, MOST_DEPENDENCE)
    pairs, excess = coordinates.size + SPARE_PAIRS, np.inf
    for remaining in reversed(range(MOST_ROUNDS)):
        law = _reported_first(law, is_reported)
        if (drawn := _draw(target, law, _antithetic_normals(pairs, coordinates.size, rng))) is None:
            return None
        draws = drawn
        directions = unit_rows(law.basis * law.mean_slope).T
        hermite, dependence = _regress(draws.normal @ directions, draws.residual @ directions, draws.weights)
        hermite, dependence = hermite * is_reported[:, None], dependence * is_reported
        strain = np.maximum((np.abs(hermite) / MOST_CORRECTION).max(1), dependence / limits)
        before, excess, wanted = excess, (dependence / limits).max(), _final_pairs(target, dependence.max())
        passes = strain.max() <= 1 and pairs >= STALLED * wanted and not _refined(target, law, draws)
        improved = _newton_step(law, draws)
        if passes or not remaining or excess > max(1.3, STALLED * before):
            break
        law, pairs = improved, wanted if excess < 2 else coordinates.size + SPARE_PAIRS
    hermite[:, 1] += (1 - draws.power) * dependence  # the variance that tempering keeps the weights from restoring
    approximation = _corrected(law, improved.basis, draws, hermite, is_reported)
    return Attempt("variational", approximation, strain if passes else np.maximum(strain, 1.01 * strain / strain.max()))


def _may_have_funnel(target: LogPosterior, joint: Expansions) -> bool:
    """A true value whose sd may be near zero sets its slope free there. That can double the slope's variance, from so
    far out that no draw gives a sign of it. The sd of an effect, or of a reading's error, frees nothing at zero."""
    harmless = (Role.EFFECT, Role.READING, Role.SHAPE)
    is_spread = np.array([p.kind == "sd" and p.role not in harmless for p in target.coordinates.free])
    return bool((np.linalg.norm(joint.basis[0, is_spread], axis=1) > VAGUE).any())


def _antithetic_normals(pairs: int, size: int, rng: np.random.Generator) -> Array:
    """Draws whose mean is exactly zero and whose covariance is exactly the identity."""
    half = np.sqrt(pairs) * np.linalg.qr(rng.standard_normal((pairs, size)))[0]
    return np.vstack([half, -half])


def _reported_first(law: IndependentComponents, is_reported: Array) -> IndependentComponents:
    """Turn the Gaussian components so that the last of them move no reported parameter. The residual scores of those
    can be wild, and are then kept apart from the quiet ones."""
    if is_reported.all():
        return law
    count, basis = len(law.quantiles), law.basis.copy()
    basis[:, count:] = basis[:, count:] @ np.linalg.svd(unit_rows(basis[is_reported])[:, count:])[2].T
    return IndependentComponents(law.mean, basis, law.quantiles)


def _draw(target: LogPosterior, law: IndependentComponents, normal: Array) -> _Draws | None:
    white, (slope, curvature) = through_quantiles(normal, law.quantiles), law.derivatives(normal)
    log, gradient, correction = target.evaluate_corrected(law.mean + white @ law.basis.T)
    if not np.isfinite(log).all():
        return None
    residual = gradient @ law.basis * slope + curvature + normal
    residual += correction @ normal / len(normal)  # a field's correction has no gradient, but this is its mean
    log_q = -(0.5 * (normal**2 + LOG_TWO_PI) + np.log(slope)).sum(1) - np.linalg.slogdet(law.basis)[1]
    log_ratio, power = log + correction - log_q, 1.0
    while (weights := normalise(power * log_ratio)[1]) @ weights * LEAST_EFFECTIVE * len(weights) > 1:
        power *= 0.8
    return _Draws(normal, white, slope, residual, log_ratio, weights, power)


def _refined(target: LogPosterior, law: IndependentComponents, draws: _Draws) -> bool:
    """Whether the quadrature had to change, at the draws where the widest hyperparameters are at their edges."""
    points, coordinates = law.mean + draws.white @ law.basis.T, target.coordinates
    vagueness = np.linalg.norm(law.basis, axis=1) * (coordinates.is_hyper & coordinates.is_reported)
    order = np.argsort(points[:, np.argsort(-vagueness)[:3]], axis=0)
    edges = np.unique(order[[len(points) // 20, -1 - len(points) // 20]])
    return target.refine(points[edges], law.basis, slack=OFF_CENTRE)


def _regress(t: Array, score: Array, weights: Array) -> tuple[Array, Array]:
    """For each column: the coefficients of the score on `hermite_basis(t)`, and the variance that they leave."""
    design = hermite_basis(t).transpose(2, 0, 1)
    weighted = design * weights
    hermite = np.linalg.solve(weighted @ design.swapaxes(1, 2), weighted @ score.T[..., None])[..., 0]
    return hermite, (score.T - np.einsum("jh,jhn->jn", hermite, design)) ** 2 @ weights


def _newton_step(law: IndependentComponents, draws: _Draws) -> IndependentComponents:
    """Move the components to y + E y + shift, and tilt each skewed one by its own residual score.

    With R the residual score in y and F the components' information, the gradient of the bound in E is C = E[R y'],
    and its Hessian couples only transposed entries: F_i E_ij + E_ji = C_ij. Two Gaussian components leave their
    rotation free, and a wild score makes its row of C noisy, so each pair is solved by ridge regression, weighted by
    that noise. The row of a sharp wall, whose F is large, is all but held: few draws touch the wall, and the probe that
    found it gave its direction exactly.
    """
    count, score = len(law.quantiles), draws.residual / draws.slope
    f, c = law.information[:, None], score.T @ draws.white / len(score)
    w = 1 / (2 * score.var(0)[:, None] / len(score) + 1e-4)
    own, shared, wanted = w * f**2 + w.T + (f**2 / TYPICAL_STEP) ** 2, w * f + (w * f).T, w * f * c + (w * c).T
    step = (own.T * wanted - shared * wanted.T) / (own * own.T - shared**2)
    is_gaussian, identity = np.arange(len(step)) >= count, np.eye(len(step))
    np.fill_diagonal(step, 0.5 * np.diag(c) * is_gaussian)
    scaling = _inverse_root(identity - step - step.T)  # I + E to first order, and right for a Gaussian at any distance
    change = np.where(is_gaussian[:, None], scaling + 0.5 * (step - step.T), identity + step)
    shift = np.clip(scaling @ scaling @ (score.mean(0) * is_gaussian), -1, 1) * is_gaussian
    own_score = _regress(draws.normal[:, :count], draws.residual[:, :count], np.full(len(score), 1 / len(score)))[0]
    quantiles = tilted(law.quantiles, own_score)
    return IndependentComponents.standardised(law.mean + law.basis @ shift, law.basis @ change, quantiles)


def _inverse_root(precision: Array) -> Array:
    """The symmetric one, which may widen no direction by more than half, nor narrow one to under a fifth."""
    values, vectors = np.linalg.eigh(precision)
    return (vectors / np.sqrt(np.clip(values, 1 / 1.5**2, 5**2))) @ vectors.T


def _corrected(
    law: IndependentComponents, basis: Array, draws: _Draws, hermite: Array, is_reported: Array
) -> Approximation:
    """Each marginal tilted by its `hermite` coefficients, and a joint law on the improved `basis` that has their
    means, variances and skewness. The mean moves by E_p[r], since E_p[w] = E_p[r]."""
    sd = np.linalg.norm(law.basis, axis=1)
    quantiles = law.mean[:, None] + sd[:, None] * tilted(law.marginals(), hermite)
    shift = law.mean_slope * (draws.weights @ draws.residual)
    seen = unit_rows(law.basis[is_reported])  # the rest of the shift is the noise of the unreported parameters
    mean = law.mean + law.basis @ (shift if is_reported.all() else np.linalg.lstsq(seen, seen @ shift)[0])
    sd = np.sqrt((quantiles - (quantiles @ PROBIT_WEIGHTS)[:, None]) ** 2 @ PROBIT_WEIGHTS)
    bases = stretched(basis[None], np.where(is_reported, sd / np.linalg.norm(basis, axis=1), 1.0))
    skew = 2 * np.clip(hermite[:, 2], -MOST_CORRECTION[2], MOST_CORRECTION[2])
    log_evidence = float(normalise(draws.log_ratio)[0] - np.log(len(draws.log_ratio)))
    return Approximation(
        np.ones(1), mean[None], bases, skew, quantiles, log_evidence, component_quantiles=law.quantiles
    )
