"""Standardised incidence under competing causes, against the closed form for constant hazards."""

import numpy as np
import pandas as pd
import pytest

import mismeasure as mm

TIMES = [1.5, 0.5]


def hazards(x, z):
    return 0.5 * np.exp(0.6 * x + 0.5 * z), 0.4 * np.exp(-0.3 * x + 0.8 * z)


@pytest.mark.parametrize("family", ["weibull", "cox"])
def test_it_is_the_mean_incidence_if_everyone_had_the_value(family):
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=(2, 1000))
    times = np.array([*(rng.exponential(1 / rate) for rate in hazards(x, z)), np.full(1000, 3.0)])
    data = pd.DataFrame({"t": times.min(0), "end": np.array(["died", "moved", "alive"])[times.argmin(0)], "z": z})
    data["w1"], data["w2"] = rng.normal(x, 0.6, (2, 1000))
    formula = "Surv(t, end == 'died') ~ x + z + competing(end == 'moved')"
    fit = mm.fit(formula, data, family=family, errors={"x": mm.Classical(["w1", "w2"])})

    rates, total = hazards(1.0, z), fit.standardise("x", [1.0], time=TIMES, scale="survival")["mean"]
    for cause, rate in zip((None, "moved"), rates):
        found = fit.standardise("x", [1.0], time=TIMES, cause=cause)
        truth = [np.mean(rate / sum(rates) * -np.expm1(-time * sum(rates))) for time in TIMES]
        assert (abs(found["mean"] - truth) < 2.5 * found["sd"]).all()
        assert found["sd"].max() < 0.03
        total = total + found["mean"]
    np.testing.assert_allclose(total, 1, atol=1e-5)
    assert fit.standardise("z", [0, 1], time=1, cause="moved", scale="difference")["q2.5"].iloc[1] > 0
