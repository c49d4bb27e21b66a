"""Corrects each marginal of the independent components by the posterior's gradient.

Let s be a parameter's normal score under q, and V = grad s / |grad s|^2 in the normals w. By Stein's identity the slope
of its log marginal under p exceeds the standard normal's by

    E_p[V . r + x | s],    x = s - V . w + div V,    where E_q[x | s] = 0

and r is the residual score. A weighted regression on Hermite polynomials of s estimates that, and so corrects four
moments. Its noise is the variance v that V . r keeps given s: the parameter's dependence on the others that q leaves
out. Neither grows with the number of parameters, as the noise of importance weights alone would.
"""

from dataclasses import dataclass

import numpy as np

from mismeasure.arrays import Array
from mismeasure.inference.approximation import PROBIT_WEIGHTS, PROBITS, Approximation, continued, stretched, unit_rows
from mismeasure.inference.coordinates import Coordinates
from mismeasure.inference.variational.components import IndependentComponents, derivatives, tilted
from mismeasure.inference.variational.draws import ScoredDraws, regress

MOST_SKEW = 0.4  # that joint draws can take from a quadratic in their normals, and stay monotone


@dataclass(frozen=True, eq=False)
class Corrections:
    """For each coordinate: its standardised `marginals` under q, the coefficients of its correction on He_0 to He_3,
    and its `dependence` v. A parameter that is not reported has neither of the last two."""

    marginals: Array
    hermite: Array
    dependence: Array

    @staticmethod
    def of(law: IndependentComponents, draws: ScoredDraws, is_reported: Array) -> "Corrections":
        """A standardised coordinate is z = a . g(w), so V is dz/ds times a g' / |a g'|^2."""
        a, marginals = unit_rows(law.basis).T, law.marginals()
        rising = marginals + 1e-9 * PROBITS
        s = np.column_stack([continued(z, row, PROBITS) for z, row in zip((draws.white @ a).T, rising)])
        (stretch, bend), first, second = derivatives(s, marginals), draws.slope, draws.slope * draws.curvature
        square = first**2 @ a**2
        along = stretch * ((first * draws.residual) @ a) / square
        divergence = (second - first * draws.normal) @ a / square - 2 * ((first**2 * second) @ a**3) / square**2
        extra = s + bend + stretch * divergence
        hermite, dependence = regress(s, along, draws.weights)
        hermite += regress(s, extra, draws.weights)[0] - regress(s, extra, draws.weights_for_q)[0]
        hermite[:, 1] += (1 - draws.power) * dependence  # the variance that tempered weights do not restore
        return Corrections(marginals, hermite * is_reported[:, None], dependence * is_reported)


def corrected(
    coordinates: Coordinates, law: IndependentComponents, basis: Array, draws: ScoredDraws, found: Corrections
) -> Approximation:
    """The corrected marginals, and a joint law on the improved `basis` that has them.

    An sd or a probability is mapped to its marginal. The others get their mean, variance and skewness by moves in
    whitened space, which keep the cancellation between an intercept and its slopes. The mean of w moves by E_p[r].
    """
    is_reported, sd = coordinates.is_reported, np.linalg.norm(law.basis, axis=1)
    quantiles = law.mean[:, None] + sd[:, None] * tilted(found.marginals, found.hermite)
    shift = law.mean_slope * (draws.weights @ draws.residual)
    seen = unit_rows(law.basis[is_reported])  # the rest of the shift is the noise of the unreported parameters
    mean = law.mean + law.basis @ (shift if is_reported.all() else np.linalg.lstsq(seen, seen @ shift)[0])
    sd = np.sqrt((quantiles - (quantiles @ PROBIT_WEIGHTS)[:, None]) ** 2 @ PROBIT_WEIGHTS)
    bases = stretched(basis[None], np.where(is_reported, sd / np.linalg.norm(basis, axis=1), 1.0))
    mapped = np.flatnonzero((coordinates.is_log | coordinates.is_logit) & is_reported)
    skew = np.clip(2 * found.hermite[:, 2], -MOST_SKEW, MOST_SKEW)
    skew[mapped] = 0.0
    part = IndependentComponents(mean[mapped], bases[0, mapped], law.quantiles)
    unmapped = part.mean[:, None] + np.linalg.norm(part.basis, axis=1, keepdims=True) * part.marginals()
    extras = {"component_quantiles": law.quantiles, "mapped": mapped, "unmapped_quantiles": unmapped}
    return Approximation(np.ones(1), mean[None], bases, skew, quantiles, draws.log_evidence, **extras)
