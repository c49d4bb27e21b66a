"""A bend that the formula lacks, or a hazard that is not proportional or not Weibull's.

Mending these would change what the coefficients mean, so the wider model only imputes the true values.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.polynomial.legendre import legvander
from scipy.special import chdtrc

from mismeasure.arrays import Array
from mismeasure.model.roles import Role
from mismeasure.study.covariates.ordering import spell_terms
from mismeasure.study.families.cox import Cox
from mismeasure.study.families.gaussian import Gaussian
from mismeasure.study.families.survival import SurvivalFamily
from mismeasure.study.families.weibull import Weibull
from mismeasure.study.formula.expressions import variables
from mismeasure.study.formula.parser import Terms, names_in, parse_terms
from mismeasure.study.study import Study
from mismeasure.widening.outcome import ABSORBING, OutcomeScores
from mismeasure.widening.step import DIRECT, TOLERATED_BIAS, Widening

BEND_DF = 4
HAZARD_PIECES, HAZARD_DEGREE = 20, 3
CONFIRMED = 11.3  # twice the gain that three more parameters bring by chance once in a hundred
ONE_CONFIRMED = 5.5  # and that a variance brings as often
HINTED = 2.7  # or once in twenty, where the true values mimic a frailty and leave the likelihood little to gain


def bends(outcome: OutcomeScores) -> Iterator[Widening]:
    """Least squares gives the best straight line through any bend, and so does the joint model if all of it is linear.

    The scores are those of a quadratic and a cubic in the true value's rank, which no outlier can dominate. A wrong
    hazard is mended first: a wild spline of the true values would mimic it.
    """
    study, terms = outcome.study, outcome.study.specification.formula.terms
    if isinstance(study.family, Gaussian) and _is_linear(study):
        return
    for name in (name for name in study.given if not study.variables[name].levels):
        own = [term for term in terms.fixed if name in names_in(term)]
        if len(own) != 1 or len(own[0]) != 1 or variables(own[0][0].expression) != [name]:
            continue
        if sum(name in variables(*column.factors) for column in study.design) > 1:
            continue
        spline = f"ns({spell_terms(Terms((own[0],)))}, df={BEND_DF})"
        fixed = tuple(parse_terms(spline).fixed[-1] if term == own[0] else term for term in terms.fixed)
        curves = np.moveaxis(legvander(_ranks(outcome.true(name)), 3)[..., 2:], -1, 0)
        chance, allowed = outcome.test(outcome.derivatives[0] * curves)[0], DIRECT / len(study.given)
        if chance < allowed and any(step.chance < step.allowed for step in hazard_shape(outcome)):
            return
        yield Widening(
            f"The effect of {name} bends, so the true values are imputed with {spline} in the formula",
            chance,
            allowed,
            outcome.leverage,
            CONFIRMED,
            terms=replace(terms, fixed=fixed),
            only_imputes=True,
        )


def _is_linear(study: Study) -> bool:
    laws = (equation for equation in study.table.equations if equation.name != study.outcome.name)
    return all(equation.likelihood.is_gaussian and equation.role != Role.SHAPE for equation in laws)


def _ranks(values: Array) -> Array:
    """From -1 to 1, along the last axis."""
    ranks = np.empty(values.shape)
    np.put_along_axis(ranks, values.argsort(-1), np.arange(values.shape[-1]), -1)
    return (2 * ranks + 1) / values.shape[-1] - 1


def frailty(outcome: OutcomeScores) -> Iterator[Widening]:
    """Hazard ratios that fade with time look like unmeasured risk, for which the true values would take the blame.

    The scores are Schoenfeld's residuals of the predictor, against the rank of the time.
    """
    family = outcome.study.family
    if not isinstance(family, SurvivalFamily) or family.frailty:
        return
    eta, sets = outcome.predictor[0], outcome.risk_sets
    risk, early = np.exp(eta), -_ranks(sets.times)
    totals = sets.over_risk_set(risk)
    means, jumps = sets.over_risk_set(risk * eta) / totals, early * sets.events / totals
    observed = eta * sets.at_events(early) - sets.at_events(means * early)
    scores = observed - risk * (eta * sets.over_follow_up(jumps) - sets.over_follow_up(jumps * means))
    yield Widening(
        "The hazards differ more than the formula explains, so the true values are imputed with a frailty",
        0.0 if outcome.leverage > ABSORBING else min(outcome.test(scores[None])[1], _chance_of_weibull(outcome)),
        2 * DIRECT,
        outcome.leverage,
        HINTED if outcome.leverage > ABSORBING else ONE_CONFIRMED,
        family=replace(family, frailty=True),
        only_imputes=True,
    )


def hazard_shape(outcome: OutcomeScores) -> Iterator[Widening]:
    if isinstance(family := outcome.study.family, Weibull):
        yield Widening(
            "The hazard is not Weibull's, so the true values are imputed with a free baseline",
            _chance_of_weibull(outcome),
            min(DIRECT / 2, float(chdtrc(HAZARD_DEGREE, (TOLERATED_BIAS / outcome.leverage) ** 2))),
            least=None,
            family=Cox(frailty=family.frailty),
            only_imputes=True,
        )


def _chance_of_weibull(outcome: OutcomeScores) -> float:
    """Neyman's smooth test: the log hazard may move by a polynomial in the rank of the time among the events."""
    study, response = outcome.study, outcome.study.response
    if not isinstance(study.family, Weibull) or "shape" in study.stated:
        return 1.0
    (eta, state), times = outcome.predictor, np.nan_to_num(response.y)
    shape, events = float(np.ravel(state["shape"])[0]), times[response.seen & (response.event == 1)]
    edges = np.concatenate([[0], np.quantile(events, np.arange(1, HAZARD_PIECES) / HAZARD_PIECES), [times.max()]])
    heights = legvander(_ranks(np.arange(HAZARD_PIECES)), HAZARD_DEGREE)[:, 1:].T
    piece, scores = np.clip(np.searchsorted(edges, times) - 1, 0, HAZARD_PIECES - 1), []
    for height in heights:
        totals = np.append(0, np.cumsum(height * np.diff(edges**shape)))
        end, start = (np.interp(at**shape, edges**shape, totals) for at in (times, response.entry))
        scores.append(response.event * height[piece] - np.exp(eta) * (end - start))
    return outcome.test(np.array(scores))[0]
