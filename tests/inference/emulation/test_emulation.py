"""The emulator against a known function, and against NUTS where an sd may be zero."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from references import misses
from scipy.stats import median_abs_deviation

import mismeasure as mm
from mismeasure.inference import automatic
from mismeasure.inference.emulation import driver
from mismeasure.inference.emulation.process import GaussianProcess, Observed

NUTS = Path(__file__).parents[2] / "designs" / "nuts"


@pytest.fixture
def emulation_first(monkeypatch):
    monkeypatch.setattr(automatic, "GRID_POINTS", ())
    monkeypatch.setattr(automatic.variational, "expected_evaluations", lambda _: 1e6)


def poisson_regression(points):
    design = np.random.default_rng(0).normal(0, 0.2, (25, 6))
    rates = np.exp(points @ design.T)
    return (points @ design.T - rates).sum(1), (1 - rates) @ design


def test_a_process_interpolates_far_better_than_its_trend():
    fitted, new = np.random.default_rng(1).normal(size=(2, 60, 6))
    process = GaussianProcess.fitted(Observed(fitted, *poisson_regression(fitted), np.ones(60)))
    truth = poisson_regression(new)[0]
    trend = process.trend(process.trend.whitened(new))
    assert median_abs_deviation(process(new) - truth) < 0.2 * median_abs_deviation(trend - truth)


def test_a_doubtful_gradient_does_no_harm():
    fitted, new = np.random.default_rng(1).normal(size=(2, 60, 6))
    values, gradients = poisson_regression(fitted)
    gradients[0] += 200
    process = GaussianProcess.fitted(Observed(fitted, values, gradients, np.r_[1e4, np.ones(59)]))
    assert median_abs_deviation(process(new) - poisson_regression(new)[0]) < 0.02


def test_random_slopes_agree_with_nuts(emulation_first):
    want = json.loads((NUTS / "random_slopes.json").read_text())["parameters"]
    priors = {
        name: mm.PCPrecision(2, 0.05) if "sd" in name or "sigma" in name else mm.GaussianPrior(0, 2) for name in want
    }
    fit = mm.fit(
        "y ~ x + time + (1 + time | id)",
        pd.read_csv(NUTS / "random_slopes.csv"),
        family="binomial",
        errors={"x": mm.Classical(["w1", "w2"])},
        priors=priors | {"cor(Intercept,time|id)": mm.BetaPrior(2, 2)},
    )
    assert fit.record["rule"] == "emulated"
    assert not misses(fit.summary(), want)


def test_a_rough_likelihood_is_left_to_the_other_rules(emulation_first, monkeypatch):
    exact = driver.Evaluations.of

    def rough(target, points):
        found = exact(target, points)
        ripple = 2 * np.sin(1e3 * found.points[:, 0])
        return driver.Evaluations(
            found.points, found.log_density + ripple, found.log + ripple, found.slopes, found.correction
        )

    rng = np.random.default_rng(0)
    data = {"g": np.arange(300) // 3, "y": rng.normal(size=300)}
    assert (smooth := mm.fit("y ~ 1 + (1 | g)", data)).record["rule"] == "emulated"
    monkeypatch.setattr(driver.Evaluations, "of", rough)
    other = mm.fit("y ~ 1 + (1 | g)", data)
    assert other.record["rule"] != "emulated"
    assert not misses(smooth.summary(), other.summary().T.to_dict())
    assert smooth.log_marginal_likelihood == pytest.approx(other.log_marginal_likelihood, abs=0.05)
