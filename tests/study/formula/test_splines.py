import numpy as np
import pytest
from scipy.interpolate import BSpline

from mismeasure.study.formula.splines import bs, cr, ns


@pytest.mark.parametrize("degree", [1, 2, 3, 5])
def test_b_splines_match_scipy_inside_and_beyond_their_bounds(degree):
    basis = bs(np.array([100.0, 200.0]), knots=(120.0, 125.0, 160.0), degree=degree, include_intercept=True)
    knots = [100.0] * (degree + 1) + [120.0, 125.0, 160.0] + [200.0] * (degree + 1)
    values = np.linspace(80, 220, 58).reshape(2, -1)
    expected = BSpline(knots, np.eye(degree + 4), degree)(values)
    assert np.stack([f(values) for f in basis.functions.values()], -1) == pytest.approx(expected, abs=1e-11)


@pytest.mark.parametrize("make", [bs, cr, ns])
def test_a_whole_basis_matches_its_splines_one_by_one(make):
    curves = make(1e4 + np.random.default_rng(0).lognormal(0, 0.5, 200), df=6).functions.values()
    values = 1e4 + np.linspace(-3, 9, 60).reshape(2, -1)
    for curve in curves:
        assert curve.basis(values)[curve.position] == pytest.approx(curve(values), abs=1e-8)


def test_knots_too_close_for_truncated_powers_keep_their_own_pieces():
    assert bs(np.array([0.0, 1.0]), knots=(1e-4, 2e-4)).functions[1].basis is None
