import numpy as np
import pytest
from scipy.interpolate import BSpline

from mismeasure.study.formula.splines import bs


@pytest.mark.parametrize("degree", [1, 2, 3, 5])
def test_b_splines_match_scipy_inside_and_beyond_their_bounds(degree):
    basis = bs(np.array([100.0, 200.0]), knots=(120.0, 125.0, 160.0), degree=degree, include_intercept=True)
    knots = [100.0] * (degree + 1) + [120.0, 125.0, 160.0] + [200.0] * (degree + 1)
    values = np.linspace(80, 220, 58).reshape(2, -1)
    expected = BSpline(knots, np.eye(degree + 4), degree)(values)
    assert np.stack([f(values) for f in basis.functions.values()], -1) == pytest.approx(expected, abs=1e-11)
