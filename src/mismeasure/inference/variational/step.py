"""Newton's step toward the independent components that minimise KL(q || p)."""

import numpy as np

from mismeasure.arrays import Array
from mismeasure.inference.variational.components import IndependentComponents, tilted
from mismeasure.inference.variational.draws import ScoredDraws, regress

TYPICAL_STEP = 0.3  # the prior sd of an entry of the step, which damps those that the draws measure badly


def newton_step(law: IndependentComponents, draws: ScoredDraws) -> IndependentComponents:
    """Move the components to y + E y + shift, and tilt each skewed one by its own residual score.

    With R the residual score in y and F the components' information, the gradient of the bound in E is C = E[R y'],
    and its Hessian couples only transposed entries: F_i E_ij + E_ji = C_ij. Two Gaussian components leave their
    rotation free, and a wild score makes its row of C noisy, so each pair is solved by ridge regression, weighted by
    that noise. The row of a sharp wall, whose F is large, is all but held: few draws touch the wall, and the probe that
    found it gave its direction exactly.
    """
    normal, white, slope, residual = (
        a[: draws.plain] for a in (draws.normal, draws.white, draws.slope, draws.residual)
    )
    count, score = len(law.quantiles), residual / slope
    f, c = law.information[:, None], score.T @ white / len(score)
    w = 1 / (2 * score.var(0)[:, None] / len(score) + 1e-4)
    own, shared, wanted = w * f**2 + w.T + (f**2 / TYPICAL_STEP) ** 2, w * f + (w * f).T, w * f * c + (w * c).T
    step = (own.T * wanted - shared * wanted.T) / (own * own.T - shared**2)
    is_gaussian, identity = np.arange(len(step)) >= count, np.eye(len(step))
    np.fill_diagonal(step, 0.5 * np.diag(c) * is_gaussian)
    scaling = _inverse_root(identity - step - step.T)  # I + E to first order, and right for a Gaussian at any distance
    change = np.where(is_gaussian[:, None], scaling + 0.5 * (step - step.T), identity + step)
    shift = np.clip(scaling @ scaling @ (score.mean(0) * is_gaussian), -1, 1) * is_gaussian
    own_score = regress(normal[:, :count], residual[:, :count], np.full(len(score), 1 / len(score)))[0]
    quantiles = tilted(law.quantiles, own_score)
    return IndependentComponents.standardised(law.mean + law.basis @ shift, law.basis @ change, quantiles)


def _inverse_root(precision: Array) -> Array:
    """The symmetric one, which may widen no direction by more than half, nor narrow one to under a fifth."""
    values, vectors = np.linalg.eigh(precision)
    return (vectors / np.sqrt(np.clip(values, 1 / 1.5**2, 5**2))) @ vectors.T
