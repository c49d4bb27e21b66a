"""Likelihoods against scipy.stats and finite differences."""

import numpy as np
import pytest
from scipy import special, stats

import mismeasure as mm
from mismeasure.model.likelihoods import CoxLikelihood, ReplicatesLikelihood

ETA = np.array([[-2.0, -0.3, 0.4, 1.7]])
COUNTS, TRIALS, WEIGHTS = np.array([0.0, 1, 3, 7]), np.array([1.0, 4, 3, 20]), np.array([1.0, 0.5, 2, 3])
TIMES, ENTRY, EVENT = np.array([0.4, 1.0, 2.5, 3.0]), np.array([0, 0.2, 1.5, 0]), np.array([1.0, 0, 1, 1])
READINGS = np.array([[0.1, 0.5, -1, 2], [0.4, 0.3, 0.2, 1.1]])
KNOTS, BASELINE = np.array([0, 1.0, 2.0, 3.0]), np.array([[-1.0, 0.2, -0.4]])


def weibull(eta, shape, entry=0.0):
    law = stats.weibull_min(shape, scale=np.exp(-eta / shape))
    return np.where(EVENT, law.logpdf(TIMES), law.logsf(TIMES)) - law.logsf(entry)


def piecewise(eta, baseline):
    at_risk = np.clip(TIMES[:, None], KNOTS[:-1], KNOTS[1:]) - np.clip(ENTRY[:, None], KNOTS[:-1], KNOTS[1:])
    return EVENT * (eta + baseline[0, [0, 0, 2, 2]]) - np.exp(eta) * (at_risk @ np.exp(baseline[0]))


SIGMA, SHAPE = {"sigma": np.array([[0.7]])}, {"shape": np.array([[1.4]])}
CASES = {
    "gaussian": (
        mm.GaussianLikelihood(weights=WEIGHTS),
        TIMES,
        SIGMA,
        lambda eta, sigma: stats.norm.logpdf(TIMES, eta, sigma / np.sqrt(WEIGHTS)),
    ),
    "replicates": (
        ReplicatesLikelihood(weights=2.0, count=2.0, scatter=2 * READINGS.var(0)),
        READINGS.mean(0),
        SIGMA,
        lambda eta, sigma: stats.norm.logpdf(READINGS, eta, sigma).sum(0, keepdims=True),
    ),
    "poisson": (mm.PoissonLikelihood(), COUNTS, {}, lambda eta: stats.poisson.logpmf(COUNTS, np.exp(eta))),
    "binomial": (
        mm.BinomialLikelihood(TRIALS),
        COUNTS,
        {},
        lambda eta: stats.binom.logpmf(COUNTS, TRIALS, special.expit(eta)),
    ),
    "weibull": (mm.WeibullLikelihood(event=EVENT), TIMES, SHAPE, weibull),
    "delayed": (
        mm.WeibullLikelihood(event=EVENT, entry=ENTRY),
        TIMES,
        SHAPE,
        lambda eta, shape: weibull(eta, shape, ENTRY),
    ),
    "cox": (CoxLikelihood((KNOTS,), event=EVENT, entry=ENTRY), TIMES, {"baseline": BASELINE}, piecewise),
}


@pytest.mark.parametrize("name", CASES)
def test_density_and_its_derivatives(name):
    likelihood, y, values, twin = CASES[name]
    state = likelihood.prepare(likelihood.columns(y) | values)
    below, centre, above = (twin(ETA + step, **values) for step in (-1e-4, 0, 1e-4))
    assert likelihood.log_density(ETA, state) + likelihood.constant(state) == pytest.approx(centre)
    first, second = likelihood.derivatives(ETA, state)
    assert first == pytest.approx((above - below) / 2e-4, abs=1e-6)
    assert second == pytest.approx((above - 2 * centre + below) / 1e-8, abs=1e-4)


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case[2]])
def test_scores_of_hyperparameters(name):
    likelihood, y, values, twin = CASES[name]
    state = likelihood.prepare(likelihood.columns(y) | values)
    ((key, value),) = values.items()
    statistics = {"square": state["precision"] * (y - ETA) ** 2} if key == "sigma" else {}
    score = likelihood.gradient(likelihood.derivatives(ETA, state)[0], statistics, state)[key]
    want = [(twin(ETA, value + step) - twin(ETA, value - step)).sum() / 2e-6 for step in 1e-6 * np.eye(value.size)]
    assert score.ravel() == pytest.approx(want, rel=1e-5)


def test_binomial_far_in_the_tails():
    likelihood, eta = mm.BinomialLikelihood(), np.array([-800.0, 800.0, -800.0, 800.0])
    state = likelihood.columns(np.array([0.0, 1, 1, 0]))
    assert likelihood.log_density(eta, state) == pytest.approx([0, 0, -800, -800])


@pytest.mark.parametrize(
    ("likelihood", "y", "message"),
    [
        (mm.PoissonLikelihood(), [1, -1], "not negative: 1 row .position 1"),
        (mm.PoissonLikelihood(), [0.5, 1], "whole number"),
        (mm.BinomialLikelihood(3), [1, 4], "exceeds its trials"),
        (mm.BinomialLikelihood([1, 2, 3]), [1, 1], "2 rows"),
        (mm.GaussianLikelihood(weights=-1), [1, 2], "Weights"),
        (mm.WeibullLikelihood(), [0, 1], "positive"),
        (mm.WeibullLikelihood(event=[1, 2]), [1, 1], "event indicator"),
        (mm.WeibullLikelihood(entry=1), [1, 2], "before the exit"),
    ],
)
def test_impossible_data_are_refused(likelihood, y, message):
    with pytest.raises(mm.DataError, match=message):
        likelihood.columns(np.array(y, float))
