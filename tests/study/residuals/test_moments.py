"""A wider law keeps the mean and sd that its parameters name."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp, roots_hermitenorm

from mismeasure.study.residuals.classes import NARROWEST, standardised
from mismeasure.study.residuals.lognormal import LogScale, log_error

NODES, WEIGHTS = roots_hermitenorm(40)
WEIGHTS = WEIGHTS / WEIGHTS.sum()


@pytest.mark.parametrize("steps", [1, 3, 6, 21])
def test_a_standardised_mixture_has_mean_zero_and_variance_one(steps):
    log_shares, means, sds = standardised(list(np.random.default_rng(steps).normal(0, 2, (steps, 200))))
    shares = np.exp(log_shares)
    assert shares.sum(0) == pytest.approx(1)
    assert (shares * means).sum(0) == pytest.approx(0, abs=1e-12)
    assert (shares * (means**2 + sds**2)).sum(0) == pytest.approx(1)
    assert (sds >= NARROWEST).all()


def test_a_skewed_law_leans_with_its_parameter_and_is_symmetric_at_zero():
    log_shares, means, sds = standardised([np.linspace(-1, 1, 21)])
    skewness = (np.exp(log_shares) * (means**3 + 3 * means * sds**2)).sum(0)
    assert (np.diff(skewness) > 0).all()
    assert skewness == pytest.approx(-skewness[::-1], abs=1e-12)


@pytest.mark.parametrize("steps", [0, 1, 3, 6])
def test_the_log_scale_keeps_the_mean_slopes_and_sd_of_the_data_scale(steps):
    """By quadrature over two normal columns and the residual."""
    rng = np.random.default_rng(steps)
    for _ in range(20):
        centres, root, shape = rng.normal(size=2), rng.normal(0, 0.7, (2, 2)), list(rng.normal(0, 0.7, steps))
        mean = rng.lognormal(0, 2)
        slopes, sigma = mean * rng.normal(0, 0.3, 2), mean * rng.lognormal(-0.5, 0.8)
        level, *log_slopes, sd, square = LogScale(centres, root @ root.T)(
            mean - centres @ slopes, *slopes, sigma, *shape
        )
        columns = centres + np.stack(np.meshgrid(NODES, NODES), -1) @ root.T
        explained, weights = np.exp(level + columns @ log_slopes), np.outer(WEIGHTS, WEIGHTS)
        log_shares, means, sds = standardised(shape) if steps else (np.zeros(1), np.zeros(1), np.ones(1))
        residuals = np.exp(sd * (means[:, None] + sds[:, None] * NODES))
        first, second = (np.exp(log_shares) @ residuals**power @ WEIGHTS for power in (1, 2))
        found = (weights * explained).sum() * first
        assert [found, *(found * np.array(log_slopes))] == pytest.approx([mean, *slopes])
        assert (weights * explained**2).sum() * (second - first**2) == pytest.approx(sigma**2, rel=1e-5)
        assert (weights * explained**2).sum() * second == pytest.approx(square, rel=1e-5)


@pytest.mark.parametrize("steps", [1, 3, 9])
def test_the_log_scale_holds_for_extreme_shapes_and_sds(steps):
    rng = np.random.default_rng(steps)
    shape, sigma = list(rng.normal(0, 2, (steps, 2000))), rng.lognormal(-0.5, 1.5, 2000)
    level, sd, _ = LogScale(np.zeros(0), np.zeros((0, 0)))(np.ones(2000), sigma, *shape)
    log_shares, means, sds = standardised(shape)
    first, second = (logsumexp(log_shares + k * (level + sd * means) + (k * sd * sds) ** 2 / 2, 0) for k in (1, 2))
    assert first == pytest.approx(0, abs=1e-9)
    assert np.expm1(second) == pytest.approx(sigma**2)


def test_the_log_scale_has_an_inverse():
    scale = LogScale(np.array([2.0, -1.0]), np.array([[1.0, 0.3], [0.3, 0.5]]))
    intercept, slopes, sigma, square = scale.inverse(0.4, np.array([0.2, -0.5]), 0.8)
    assert scale(intercept, *slopes, sigma) == pytest.approx([0.4, 0.2, -0.5, 0.8, square])


def test_a_multiplicative_error_is_unbiased_and_has_the_stated_sd():
    sd, mean = log_error(0.7, 3.0)
    error = stats.lognorm(sd, scale=np.exp(mean))
    assert [error.mean(), 3.0 * error.var()] == pytest.approx([1, 0.7**2])
