import numpy as np
import pytest
from scipy import sparse, stats

from mismeasure.widening.statistics import (
    association,
    censored_skewness,
    kurtosis,
    score_test,
    skewness,
    variance_component,
)


@pytest.mark.parametrize("size", [25, 400])
def test_the_tests_of_moments_are_scipys(size):
    values = stats.zscore(np.random.default_rng(size).gamma(8, size=size))
    assert skewness(values) == pytest.approx((stats.skew(values), stats.skewtest(values, alternative="greater")[1]))
    wanted = stats.kurtosis(values), stats.kurtosistest(values, alternative="greater")[1]
    assert kurtosis(values) == pytest.approx(wanted)


def test_association_is_n_times_the_squared_correlation():
    values, column = np.random.default_rng(0).normal(size=(2, 60))
    assert association(values, column) == pytest.approx(stats.chi2.sf(60 * np.corrcoef(values, column)[0, 1] ** 2, 1))


def of_scores(rng):
    """A square that a fitted straight line lacks."""
    x, y = rng.normal(size=(2, 300))
    residuals = y - np.polyval(np.polyfit(x, y, 1), x)
    return score_test(residuals * np.tanh(x) ** 2, np.array([residuals, residuals * x]))[0]


def of_groups(rng):
    loadings = sparse.csr_array(np.eye(30)[rng.integers(0, 30, 300)])
    return variance_component(rng.normal(size=300), loadings, sparse.eye_array(30))


@pytest.mark.parametrize("chance", [of_scores, of_groups])
def test_chances_are_uniform_when_nothing_departs(chance):
    rng = np.random.default_rng(1)
    assert stats.kstest([chance(rng) for _ in range(300)], "uniform").pvalue > 0.01


def test_the_censored_scores_are_means_of_hermite_polynomials():
    values, columns = np.split(np.random.default_rng(0).normal(size=(2, 200)), 2)
    ends, scores = np.vstack([values, values]), np.vstack([values, values**2 - 1, values**3 - 3 * values])
    for low, high in [(-np.inf, -0.3), (0.2, 0.6), (1.2, np.inf)]:
        first, second, third = (stats.truncnorm(low, high).moment(k) for k in (1, 2, 3))
        is_within = (low < values[0]) & (values[0] < high)
        ends[:, is_within], scores[:, is_within] = [[low], [high]], [[first], [second - 1], [third - 3 * first]]
    wanted = score_test(scores[2], np.vstack([scores[:2], scores[0] * columns]))[0]
    assert censored_skewness(ends, columns) == pytest.approx(wanted)
