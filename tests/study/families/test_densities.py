"""Each family's likelihood against scipy.stats, finite differences and its own draws."""

import numpy as np
import pytest
from scipy import special, stats

import mismeasure as mm

ETA = np.array([[-2.0, -0.3, 0.4, 1.7, 1.1]])
COUNTS, TRIALS = np.array([0.0, 1, 3, 7, 0]), np.array([1.0, 4, 3, 20, 6])
LEVELS = (0, 1, 3, 7)


def negative_binomial(y, eta, size):
    return stats.nbinom.logpmf(y, size, size / (size + np.exp(eta)))


def inflated(law, marginal):
    def twin(y, eta, zero_share, **others):
        counts = np.exp(law(y, eta - marginal * np.log1p(-zero_share), **others))
        return np.log(zero_share * (y == 0) + (1 - zero_share) * counts)

    return twin


def poisson(y, eta):
    return stats.poisson.logpmf(y, np.exp(eta))


def beta_binomial(y, eta, overdispersion):
    total = 1 / overdispersion - 1
    return stats.betabinom.logpmf(y, TRIALS, total * special.expit(eta), total * special.expit(-eta))


def ordinal(y, eta, **cuts):
    edges, rank = np.array([-np.inf, *cuts.values(), np.inf]), np.searchsorted(LEVELS, y)
    return np.log(stats.logistic.cdf(edges[rank + 1] - eta) - stats.logistic.cdf(edges[rank] - eta))


def binomial(trials, cdf):
    return lambda y, eta: stats.binom.logpmf(y, trials, cdf(eta))


def gamma(y, eta, shape):
    return stats.gamma.logpdf(y, shape, scale=np.exp(eta) / shape)


def student(y, eta, sigma, df):
    return stats.t.logpdf(y, df, eta, sigma)


CASES = {
    "ordinal": (mm.OrdinalLikelihood(LEVELS), COUNTS, {"cut[1]": -1.0, "cut[2]": 0.2, "cut[3]": 0.5}, ordinal),
    "gamma": (mm.GammaLikelihood(), COUNTS + 0.3, {"shape": 2.5}, gamma),
    "student": (mm.StudentLikelihood(), COUNTS - 1.5, {"sigma": 0.8, "df": 4.5}, student),
    "probit": (mm.ProbitLikelihood(TRIALS), COUNTS, {}, binomial(TRIALS, stats.norm.cdf)),
    "binary probit": (mm.ProbitLikelihood(), np.sign(COUNTS), {}, binomial(1, stats.norm.cdf)),
    "cloglog": (mm.CloglogLikelihood(TRIALS), COUNTS, {}, binomial(TRIALS, stats.gumbel_l.cdf)),
    "negative binomial": (mm.NegativeBinomialLikelihood(), COUNTS, {"size": 1.7}, negative_binomial),
    "beta-binomial": (mm.BetaBinomialLikelihood(TRIALS), COUNTS, {"overdispersion": 0.2}, beta_binomial),
}
for marginal in (False, True):
    CASES[f"inflated Poisson, {marginal=}"] = (
        mm.ZeroInflatedPoissonLikelihood(marginal=marginal),
        COUNTS,
        {"zero_share": 0.3},
        inflated(poisson, marginal),
    )
    CASES[f"inflated negative binomial, {marginal=}"] = (
        mm.ZeroInflatedNegativeBinomialLikelihood(marginal=marginal),
        COUNTS,
        {"zero_share": 0.3, "size": 1.7},
        inflated(negative_binomial, marginal),
    )


def state_of(likelihood, y, values):
    return likelihood.prepare(likelihood.columns(y) | {name: np.atleast_2d(one) for name, one in values.items()})


@pytest.mark.parametrize("name", CASES)
def test_density_and_its_derivatives(name):
    likelihood, y, values, twin = CASES[name]
    state = state_of(likelihood, y, values)
    below, centre, above = (twin(y, ETA + step, **values) for step in (-1e-4, 0, 1e-4))
    assert likelihood.log_density(ETA, state) + likelihood.constant(state) == pytest.approx(centre)
    first, second = likelihood.derivatives(ETA, state)
    assert first == pytest.approx((above - below) / 2e-4, abs=1e-6)
    assert second == pytest.approx((above - 2 * centre + below) / 1e-8, abs=1e-4)


@pytest.mark.parametrize(("name", "key"), [(name, key) for name, case in CASES.items() for key in case[2]])
def test_scores_of_hyperparameters(name, key):
    likelihood, y, values, twin = CASES[name]
    state, value = state_of(likelihood, y, values), np.asarray(values[key])
    statistics = likelihood.statistics(ETA, state, (key,))
    score = likelihood.gradient(likelihood.derivatives(ETA, state)[0], statistics, state)[key]
    steps = 1e-6 * np.eye(value.size).reshape(value.size, *value.shape)
    moved = [[twin(y, ETA, **values | {key: value + sign * step}).sum() for sign in (-1, 1)] for step in steps]
    assert score.ravel() == pytest.approx(np.diff(moved).ravel() / 2e-6, rel=1e-5)


@pytest.mark.parametrize("name", CASES)
def test_far_predictors_give_no_nan(name):
    likelihood, y, values, _ = CASES[name]
    state, eta = state_of(likelihood, y, values), np.array([[-300.0], [-40], [40], [300]]) + 0 * y
    with np.errstate(all="ignore"):
        found = [likelihood.log_density(eta, state), *likelihood.derivatives(eta, state)]
    assert not np.isnan(found).any()


@pytest.mark.parametrize("name", CASES)
def test_draws_follow_the_density(name):
    """The score of a law's own draws has mean zero, and their mean is the one that is predicted."""
    likelihood, y, values, twin = CASES[name]
    state, count = state_of(likelihood, y, values), 20_000
    drawn = likelihood.simulate(np.repeat(ETA, count, axis=0), state, np.random.default_rng(1))
    scores = [twin(drawn, ETA + 1e-5, **values) - twin(drawn, ETA - 1e-5, **values)]
    for key, value in values.items():
        above, below = (twin(drawn, ETA, **values | {key: np.add(value, step)}) for step in (1e-5, -1e-5))
        scores.append(above - below)
    for errors in (*scores, drawn - state.get("trials", 1) * likelihood.mean(ETA, state)):
        assert (np.abs(errors.mean(0)) <= 4 * errors.std(0) / count**0.5 + 1e-12).all()
