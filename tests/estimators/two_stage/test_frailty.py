"""A frailty belongs to the second stage."""

import numpy as np
import pytest

import mismeasure as mm


@pytest.mark.parametrize("method", ["rc", "eee"])
def test_a_frailty_takes_up_what_calibration_leaves_and_so_agrees_with_the_likelihood(method):
    rng = np.random.default_rng(0)
    x = rng.normal(size=1000)
    data = {"w1": rng.normal(x, 0.5), "w2": rng.normal(x, 0.5), "d": np.ones(1000)}
    data["t"] = rng.exponential(np.exp(-rng.normal(0.7 * x)))
    options = {"errors": {"x": mm.Classical(["w1", "w2"])}, "family": mm.Weibull(frailty=True)}
    found, exact = (mm.fit("Surv(t, d) ~ x", data, method=one, **options).summary().loc["x"] for one in (method, "ml"))
    assert abs(found.iloc[0] - exact.iloc[0]) < 0.1 * exact.iloc[1]
