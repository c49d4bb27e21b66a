"""Whether hazard ratios stay the same over the follow-up, by Schoenfeld's residuals on the true values.

Each coefficient b is given a trend, b + c g(t), where g is the share of all events that come before t, less a half. The
score for c sums g times the residuals, each an event's covariate less the mean of its risk set. It is averaged over
draws of the true values, and its variance over them is taken off the information, as what the errors have lost.
"""

from collections.abc import Iterator, Mapping

import numpy as np
from scipy.special import ndtr

from mismeasure.arrays import Array
from mismeasure.inference import Coordinates, bind_equation, predictor
from mismeasure.model.likelihoods.hazards import HazardsLikelihood
from mismeasure.model.likelihoods.risk_sets import RiskSets
from mismeasure.presentation.checks import OK, WARNING, Finding
from mismeasure.randomness import own_stream
from mismeasure.results.posterior import Posterior
from mismeasure.results.sampling import affordable, joint_latents
from mismeasure.study.formula.expressions import variables
from mismeasure.study.study import Study

TITLE = "Proportional hazards"
SIGNIFICANT = 0.005  # for all the columns together
LARGE_CHANGE = 0.15  # in the log hazard ratio for one sd of a column, between the first and the last half of the events
LEAST_EVENTS = 20
FEW_LEVELS = 20  # of a covariate that could be made strata
BUDGET = 3e6  # in units of `LogPosterior.cost`
LEAST_KEPT = 0.05  # of the information, whose loss is estimated from few draws


def proportional_hazards(study: Study, posterior: Posterior) -> Iterator[Finding]:
    """Nothing is said of a weighted sample, whose scores have another variance, or of a trajectory."""
    likelihood, outcome = study.outcome.likelihood, study.outcome
    names = [column.name for column in study.design if column.factors]
    if (
        not isinstance(likelihood, HazardsLikelihood)
        or study.table.weights is not None
        or study.joint
        or not names
        or (study.family.events(study.response) or 0) < LEAST_EVENTS
    ):
        return
    sets = likelihood.risk_sets(np.asarray(outcome.response, float))
    scores, information, spreads = _trend_scores(sets, _draws(study, posterior, names))
    if not (usable := information > 0).any():
        return
    statistics = np.where(usable, np.abs(scores) / np.sqrt(np.where(usable, information, 1.0)), 0.0)
    gaps = 0.5 * np.divide(scores, information, out=np.zeros(len(names)), where=usable)
    chances = np.minimum(2 * ndtr(-statistics) * usable.sum(), 1.0)
    failed = np.flatnonzero((chances < SIGNIFICANT) & (np.abs(gaps) * spreads > LARGE_CHANGE))
    if not len(failed):
        yield Finding(TITLE, OK, "No hazard ratio changes both clearly and by much over the follow-up.")
        return
    worst = failed[statistics[failed].argmax()]
    others = ", ".join(names[j] for j in failed if j != worst)
    yield Finding(
        TITLE,
        WARNING,
        f"The log hazard ratio of {names[worst]} {'rises' if gaps[worst] > 0 else 'falls'} with time, by about "
        f"{abs(gaps[worst]):.2g} from the first half of the events to the second (p = {max(chances[worst], 1e-16):.1g})"
        f"{f', and that of {others} changes too' * bool(others)}. Its estimate is an average over this follow-up. "
        + _remedy(study, names[worst], float(np.median(np.repeat(sets.times, sets.events.astype(int))))),
    )


def _remedy(study: Study, name: str, middle: float) -> str:
    first, *others = variables(*next(column for column in study.design if column.name == name).factors)
    remedy = f"Fit two periods apart: one with follow-up censored at {middle:.4g}, and one with entry at that time."
    if not others and first not in study.variables and len(study.rows.frame.categories(first).levels) <= FEW_LEVELS:
        remedy += f" If {first} is only adjusted for, write strata({first}) in its place, with family='cox'."
    return remedy


def _draws(study: Study, posterior: Posterior, names: list[str]) -> Iterator[tuple[Array, Array]]:
    """The predictor and the named columns, at draws of the latent values given the parameters' posterior mean."""
    target, outcome, table = posterior.target, study.outcome, study.table
    count = affordable(target.cost, BUDGET, 8, 64) if outcome.variables else 1
    point = posterior.approximation.moments()[0][None]
    links = [link for link in table.links if link.name in outcome.variables]
    wanted = (outcome.variables - {link.name for link in links}) | {link.source for link in links}
    drawn = joint_latents(target, np.repeat(point, count, 0), sorted(wanted), own_stream())
    coordinates = Coordinates(posterior.model)
    equation, scalars = bind_equation(outcome, table.rows, coordinates), coordinates.values(point)
    # The predictor is linear in the coefficients, so that a unit step in each gives its column.
    steps = np.repeat(scalars, len(names) + 1, 0)
    steps[np.arange(1, len(steps)), [coordinates.column(name) for name in names]] += 1.0
    for k in range(count):
        values: Mapping[str, Array] = {name: draws[k] for name, draws in drawn.items()} | {
            link.name: drawn[link.source][k, link.index] if link.matrix is None else link.matrix @ drawn[link.source][k]
            for link in links
        }
        eta = predictor(equation, steps, values)[0]
        yield eta[0], eta[1:] - eta[0]


def _trend_scores(sets: RiskSets, draws: Iterator[tuple[Array, Array]]) -> tuple[Array, Array, Array]:
    """For each column: the score for its trend and the information, both net of the coefficients, and its sd."""
    at = np.unique(sets.times, return_inverse=True)[1]
    events = np.bincount(at, sets.events)
    trend = ((events.cumsum() - events / 2) / events.sum() - 0.5)[at]
    scores, informations = map(np.array, zip(*(_derivatives(sets, trend, *draw) for draw in draws)))
    information, size = informations.mean(0), scores.shape[1] // 2
    spreads = np.sqrt(np.maximum(np.diag(information)[:size], 0) / events.sum())
    scale = 1 / np.where(spreads > 0, spreads, np.inf)
    information, scores = information * np.outer(np.tile(scale, 2), np.tile(scale, 2)), scores * np.tile(scale, 2)
    slopes = np.linalg.lstsq(information[:size, :size], information[:size, size:], rcond=1e-10)[0]
    net = scores[:, size:] - scores[:, :size] @ slopes
    complete = np.diag(information[size:, size:] - information[size:, :size] @ slopes)
    complete = np.where(complete > 1e-8 * events.sum(), complete, 0.0)
    # The mean of few draws has a variance of its own, which counts against the evidence.
    lost = net.var(0, ddof=1) * (1 - 1 / len(net)) if len(net) > 1 else 0.0
    return net.mean(0) * spreads, np.maximum(complete - lost, LEAST_KEPT * complete) * spreads**2, spreads


def _derivatives(sets: RiskSets, trend: Array, eta: Array, columns: Array) -> tuple[Array, Array]:
    """The partial likelihood's score and information, in the coefficients and then their trends."""
    columns, risk = columns - columns.mean(1, keepdims=True), np.exp(eta - eta.max())
    totals = np.maximum(sets.over_risk_set(risk[None])[0], 1e-300)
    means = sets.over_risk_set(columns * risk) / totals
    powers = sets.events * trend ** np.arange(3)[:, None]
    expected = sets.over_follow_up(powers / totals) * risk
    observed = sets.at_events(trend ** np.arange(2)[:, None])
    blocks = [(columns * by_row) @ columns.T - (means * by_time) @ means.T for by_row, by_time in zip(expected, powers)]
    return ((observed - expected[:2]) @ columns.T).ravel(), np.block([blocks[:2], blocks[1:]])
