import numpy as np
import pytest
from scipy import stats

from mismeasure.results.marginals import summarise_moments

LAWS = {
    "normal": stats.norm(3, 2),
    "slightly skewed": stats.gamma(60),
    "gamma": stats.gamma(4),
    "exponential": stats.expon(),
    "below a limit": stats.truncnorm(-np.inf, 0),
    "far below a limit": stats.truncnorm(-np.inf, -2),
    "between limits": stats.truncnorm(-0.5, 0.7),
    "heavy tails": stats.t(6),
    "heavy and skewed": stats.nct(10, -2),
    "lognormal": stats.lognorm(0.4),
}


def moments(law):
    return np.array([[law.moment(k)] for k in range(1, 5)])


@pytest.mark.parametrize("name", LAWS)
def test_four_moments_give_the_quantiles(name):
    law = LAWS[name]
    expected = [law.mean(), law.std(), *law.ppf([0.025, 0.5, 0.975])]
    np.testing.assert_allclose(summarise_moments(np.zeros(1), moments(law))[0], expected, atol=0.05 * law.std())


@pytest.mark.parametrize("law", [stats.norm(1, 0.8), stats.truncnorm(-np.inf, -0.5)])
def test_exponential_of_a_value(law):
    mean = law.expect(np.exp, ub=law.isf(1e-14))
    sd = np.sqrt(law.expect(lambda x: (np.exp(x) - mean) ** 2, ub=law.isf(1e-14)))
    expected = [mean, sd, *np.exp(law.ppf([0.025, 0.5, 0.975]))]
    np.testing.assert_allclose(summarise_moments(np.zeros(1), moments(law), "exp")[0], expected, atol=0.1 * sd)


def test_a_known_value_has_no_spread():
    table = summarise_moments(np.array([1.0, 1.0]), np.array([[0.0, 0.3**k] for k in range(1, 5)]))
    np.testing.assert_allclose(table, [[1, 0, 1, 1, 1], [1.3, 0, 1.3, 1.3, 1.3]])
