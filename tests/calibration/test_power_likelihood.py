import numpy as np
from scipy import stats

from mismeasure.model.likelihoods.power import PowerVarianceLikelihood

LIKELIHOOD = PowerVarianceLikelihood(1.0, typical=140.0)
ETA = np.random.default_rng(0).uniform(40, 260, 200)
STATE = {"y": ETA + np.random.default_rng(1).normal(0, 25, 200), "sigma": 9.0, "power": 1.4}


def log_density(eta=ETA, **changes):
    state = STATE | changes
    return LIKELIHOOD.log_density(eta, state) + LIKELIHOOD.constant(state)


def test_density_is_normal_with_a_variance_that_is_a_power_of_the_mean():
    np.testing.assert_allclose(log_density(), stats.norm.logpdf(STATE["y"], ETA, 9 * (ETA / 140) ** 0.7), rtol=1e-3)
    assert np.isfinite(log_density(np.linspace(-5, 5, 201)[:200])).all()


def test_derivatives_match_differences_and_the_curvature_is_capped_at_its_expectation():
    slope, curvature = LIKELIHOOD.derivatives(ETA, STATE)
    below, centre, above = (log_density(ETA + step) for step in (-0.01, 0, 0.01))
    np.testing.assert_allclose(slope, (above - below) / 0.02, atol=1e-5)
    information = 1 / (81 * (ETA / 140) ** 1.4) + 2 * (0.7 / ETA) ** 2
    np.testing.assert_allclose(curvature, np.minimum((above - 2 * centre + below) / 1e-4, -information), rtol=2e-3)


def test_scores_match_differences():
    for name, score in LIKELIHOOD.statistics(ETA, STATE, ("sigma", "power")).items():
        below, above = (log_density(**{name: STATE[name] + step}) for step in (-1e-5, 1e-5))
        np.testing.assert_allclose(score, (above - below) / 2e-5, rtol=1e-6, atol=1e-8)
