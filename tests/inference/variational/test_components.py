"""The variational family's marginals and tilts, against closed forms."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import ndtr

from mismeasure.inference.approximation import PROBITS, REPORTED
from mismeasure.inference.variational.components import IndependentComponents, tilted


@pytest.mark.parametrize("count", [1, 2, 6])
def test_a_sum_of_gamma_components_is_gamma(count):
    each = np.tile(stats.gamma(2).ppf(ndtr(PROBITS)), (count, 1))
    law = IndependentComponents.standardised(np.zeros(count), np.triu(np.ones((count, count))), each)
    found = law.mean[0] + np.linalg.norm(law.basis[0]) * law.marginals()[0, REPORTED]
    total = stats.gamma(2 * count)
    assert found == pytest.approx(total.ppf([0.025, 0.5, 0.975]), abs=0.03 * total.std())


def test_a_linear_score_shifts_and_scales_a_normal():
    (found,) = tilted(PROBITS[None], np.array([[0.3, -0.25, 0, 0]]))
    assert found[REPORTED] == pytest.approx(0.3 / 1.25 + PROBITS[REPORTED] / np.sqrt(1.25), abs=0.005)


def test_the_information_of_a_log_gamma_law():
    """Its score is shape - exp(y), whose variance is the shape."""
    logs = stats.loggamma(3)
    law = IndependentComponents.standardised(np.zeros(1), np.eye(1), logs.ppf(ndtr(PROBITS))[None])
    assert law.information[0] == pytest.approx(3 * logs.var(), rel=0.02)
