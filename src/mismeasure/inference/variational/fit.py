"""Fits independent components to the posterior by its gradient, and corrects and checks each marginal.

In the normals w of an approximation q, the posterior is phi(w) exp(d(w)), and the exact gradient gives the *residual
score* r = grad d at a few hundred draws. It is zero if q is exact. The minimum of KL(q || p) makes it uncorrelated with
the components, and Newton's method finds that in two or three rounds.

Each marginal is then corrected under importance weights, and its dependence v on the other parameters is measured: see
`correction`. v sets both the correction's noise and how much can hide where q does not reach. So it says how far to
trust this one marginal, however many parameters there are and however awkward the others may be.
"""

import numpy as np

from mismeasure.arrays import Array
from mismeasure.inference.approximation import unit_rows
from mismeasure.inference.coordinates import SHARP, VAGUE
from mismeasure.inference.laplace.conditional import Expansions
from mismeasure.inference.laplace.expansion import Shape
from mismeasure.inference.log_posterior import FEW_EDGES, QUICK, LogPosterior
from mismeasure.inference.record import Attempt
from mismeasure.inference.variational.components import IndependentComponents
from mismeasure.inference.variational.correction import Corrections, corrected
from mismeasure.inference.variational.draws import SPARE_PAIRS, ScoredDraws, draw
from mismeasure.inference.variational.start import starting_components
from mismeasure.inference.variational.step import newton_step
from mismeasure.progress import beat

MOST_ROUNDS, MOST_THOROUGH = 6, 2  # in all, and with the many draws that a pass needs
FEWEST_PAIRS, CHEAP_PAIRS = 60, 400  # in a round that may be the last; and as many more as take no time to speak of
PAIRS_FOR_NOISE = 1000  # times v: a tail's quantile then has a standard error of about 0.03 sds
# The largest corrections to a marginal's mean, precision, skewness and kurtosis: as coefficients of He_0 to He_3.
MOST_CORRECTION = np.array([0.2, 0.25, 0.2, 0.12])
TEMPERED = np.array([0.5, 1, 1, 1])  # times those: tempered weights make only part of the correction to a mean
# The largest v. That of an effect's sd or correlation is a bend, which the draws follow. That of a coefficient is a
# mixture of scales, with a long tail. That of a true value's slope may be the mouth of a funnel, which no draw enters.
MOST_FOR_AN_EFFECT, MOST_DEPENDENCE, MOST_AT_A_FUNNEL = 0.3, 0.2, 0.07
NOTABLE, MOST_WIDENED = 0.04, 4  # the draws are widened along this many of the parameters whose v is above that
FAR_OFF = 0.3  # in sds: a mean that is this far out is still moving
WIDE = 25  # parameters
HOPELESS, STALLED = 1.3, 0.7  # a v this far over its limit, and still this share of what it was, will not pass


def expected_evaluations(target: LogPosterior) -> int:
    """For a first round, a last one, and the line scans."""
    size = target.coordinates.size
    return 2 * (size + SPARE_PAIRS) + 2 * _final_pairs(target, 0.0) + 4 * size


def _final_pairs(target: LogPosterior, dependence: float) -> int:
    cheap = min(QUICK / 100 / target.cost, CHEAP_PAIRS)
    return int(max(target.coordinates.size + SPARE_PAIRS, FEWEST_PAIRS, cheap, PAIRS_FOR_NOISE * dependence))


def by_components(target: LogPosterior, joint: Expansions, shape: Shape) -> Attempt | None:
    """None if the draws reach points that are impossible. Where there may be a funnel the fit cannot pass, and is made
    only for a model so `WIDE` that sampling needs it as a start.

    Each round plans the next from the dependence that it finds: how many draws it needs, and along which parameters
    they must reach further. A round passes if its corrections are small, and it had nearly the draws that it would
    itself have planned. The quadrature is checked once, at the edges of the first round that is near the posterior.
    """
    vagueness = target.coordinates.vagueness_of_spreads(joint.basis[0])
    if vagueness > VAGUE and target.coordinates.size < WIDE:
        return None
    beat("fitting independent components")
    is_reported, rng = target.coordinates.is_reported, np.random.default_rng(0)
    limits = _most_dependence(target, vagueness)
    law, pairs, widened, excess = starting_components(target, joint, shape), 0, np.empty(0, int), np.inf
    thorough, is_checked = 0, False
    for remaining in reversed(range(MOST_ROUNDS)):
        law = _reported_first(law, is_reported)
        directions = unit_rows(law.basis * law.mean_slope).T
        if (drawn := draw(target, law, pairs, np.linalg.qr(directions[:, widened])[0], rng)) is None:
            return None
        draws, improved = drawn, newton_step(law, drawn)
        found = Corrections.of(law, draws, is_reported)
        dependence = found.dependence
        most = MOST_CORRECTION if draws.power == 1 else MOST_CORRECTION * TEMPERED
        strain = np.maximum((np.abs(found.hermite) / most).max(1), dependence / limits)
        before, excess, wanted = excess, (dependence / limits).max(), _final_pairs(target, dependence.max())
        notable = np.argsort(-dependence)[: min((dependence > NOTABLE).sum(), MOST_WIDENED)]
        is_thorough = len(draws.normal) / 2 >= STALLED * wanted and (len(widened) or dependence.max() < 2 * NOTABLE)
        is_near = excess < 2 and np.abs(found.hermite[:, 0]).max() < FAR_OFF  # else many draws would be wasted
        passes = strain.max() <= 1 and is_thorough and vagueness <= VAGUE
        if is_near and not is_checked:
            is_checked, passes = True, not _refined(target, law, draws) and passes
        thorough += bool(is_thorough) and (strain.max() > 1 or vagueness > VAGUE)
        if passes or not remaining or thorough == MOST_THOROUGH or excess > max(HOPELESS, STALLED * before):
            break
        law, (pairs, widened) = improved, (wanted, notable) if is_near else (0, notable[:0])
    approximation = corrected(target.coordinates, law, improved.basis, draws, found)
    return Attempt("variational", approximation, strain if passes else np.maximum(strain, 1.01 * strain / strain.max()))


def _most_dependence(target: LogPosterior, vagueness: float) -> Array:
    """Each parameter's limit for v. Where some are not reported, most dependence is on those and not on a funnel."""
    coordinates = target.coordinates
    is_suspect = coordinates.is_hyper & (vagueness > SHARP) & coordinates.is_reported.all()
    return np.select([coordinates.is_effect, is_suspect], [MOST_FOR_AN_EFFECT, MOST_AT_A_FUNNEL], MOST_DEPENDENCE)


def _reported_first(law: IndependentComponents, is_reported: Array) -> IndependentComponents:
    """Turn the Gaussian components so that the last of them move no reported parameter. The residual scores of those
    can be wild, and are then kept apart from the quiet ones."""
    if is_reported.all():
        return law
    count, basis = len(law.quantiles), law.basis.copy()
    basis[:, count:] = basis[:, count:] @ np.linalg.svd(unit_rows(basis[is_reported])[:, count:])[2].T
    return IndependentComponents(law.mean, basis, law.quantiles)


def _refined(target: LogPosterior, law: IndependentComponents, draws: ScoredDraws) -> bool:
    """Whether the quadrature had to change, at the draws where the widest hyperparameters are at their edges."""
    points = law.mean + draws.white[: draws.plain] @ law.basis.T
    return target.refine_at_edges(points, np.full(len(points), 1 / len(points)), law.basis, FEW_EDGES)
