"""Small studies whose true values may have no spread at all, which sets their slope free."""

import numpy as np
import pytest
from scipy.special import softmax

import mismeasure as mm
from mismeasure.inference import automatic
from mismeasure.inference.sampling import driver

PRIORS = {
    "x": mm.GaussianPrior(0, 3),
    "x~sigma": mm.PCPrecision(1, np.exp(-1)),
    "x~error_sd": mm.PCPrecision(1, np.exp(-1)),
    "Intercept": 0,
    "x~Intercept": 0,
    "sigma": 1,
}


def study(seed, rows):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=rows)
    return {"y": rng.normal(0.3 * x), "w1": rng.normal(x), "w2": rng.normal(x)}


def exact(data):
    """Each parameter's values and probabilities. The readings' mean and the outcome are bivariate normal."""
    axes = 0.8 * np.sinh(np.linspace(-3.5, 3.5, 301)), np.arange(0.005, 2.5, 0.01), np.arange(0.4, 2.2, 0.015)
    slope, sd, error = np.meshgrid(*axes, indexing="ij", sparse=True)
    y, mean, gap = data["y"], (data["w1"] + data["w2"]) / 2, data["w1"] - data["w2"]
    a, b, c = sd**2 + error**2 / 2, slope * sd**2, (slope * sd) ** 2 + 1
    form = (c * (mean @ mean) - 2 * b * (mean @ y) + a * (y @ y)) / (a * c - b * b) + gap @ gap / (2 * error**2)
    log = -0.5 * (len(y) * np.log((a * c - b * b) * error**2) + form + (slope / 3) ** 2) - sd - error
    weights = softmax(log + np.log(np.hypot(slope, 0.8)))
    return {name: (axes[k], weights.sum(tuple({0, 1, 2} - {k}))) for k, name in enumerate(list(PRIORS)[:3])}


def fitted(data):
    return mm.fit("y ~ x", data, errors={"x": mm.Classical(["w1", "w2"])}, priors=PRIORS)


@pytest.mark.parametrize("gridless", [False, True])
@pytest.mark.parametrize(("seed", "rows"), [(0, 25), (1, 25), (2, 35), (3, 35), (4, 50), (5, 50)])
def test_against_the_closed_form(monkeypatch, seed, rows, gridless):
    if gridless:
        monkeypatch.setattr(automatic, "GRID_POINTS", ())
    assert_exact(study(seed, rows))


@pytest.mark.parametrize(("seed", "rows"), [(20, 30), (20, 60)])
def test_a_plateau_that_only_the_lower_tail_check_finds(seed, rows):
    """The expansion passes its own probes here, and its sd of the slope is 9% too small."""
    assert_exact(study(seed, rows))


def assert_exact(data):
    table = fitted(data).summary()
    for name, (values, weights) in exact(data).items():
        mean = weights @ values
        sd = np.sqrt(weights @ (values - mean) ** 2)
        tails = np.interp([0.025, 0.975], np.cumsum(weights) - weights / 2, values)
        assert table.loc[name, "mean"] == pytest.approx(mean, abs=0.1 * sd)
        assert table.loc[name, "sd"] == pytest.approx(sd, rel=0.07)
        assert table.loc[name, ["q2.5", "q97.5"]].to_numpy() == pytest.approx(tails, abs=0.2 * sd)


def test_a_posterior_too_costly_to_check_is_refused(monkeypatch):
    monkeypatch.setattr(automatic, "PATIENCE", 1e3)
    monkeypatch.setattr(driver, "PATIENCE", 1e3)
    with pytest.raises(mm.ConvergenceError, match=r"too large to integrate by sampling.*ccd"):
        fitted(study(0, 25))


@pytest.mark.parametrize("seed", range(3, 7))
def test_a_weibull_shape_whose_expansion_crosses_zero(seed):
    rng = np.random.default_rng(seed)
    x, time = rng.normal(size=30), rng.weibull(1.2, 30)
    end = np.quantile(time, 0.1)
    data = {"w1": rng.normal(x, 0.7), "w2": rng.normal(x, 0.7), "t": np.minimum(time, end), "d": time < end}
    fit = mm.fit("Surv(t, d) ~ x", data, family="weibull", errors={"x": mm.Classical(["w1", "w2"])})
    assert fit.record["verified"]
    assert 0 < fit.summary().loc["shape", "q2.5"] < 1.2
