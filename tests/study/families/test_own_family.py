"""A family that is defined outside the package."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from corrections import REPLICATES, cohort
from scipy import optimize, stats

import mismeasure as mm


@dataclass(frozen=True)
class LogisticNoise(mm.Likelihood):
    """Only the density."""

    scale: mm.Prior | float

    def hyperparameters(self):
        return (mm.Parameter("scale", self.scale, "positive"),)

    def log_density(self, eta, state):
        distance = np.abs(state["y"] - eta) / state["scale"]
        return -distance - 2 * np.log1p(np.exp(-distance)) - np.log(state["scale"])


class WholeLogisticNoise(LogisticNoise):
    def inverse_link(self, eta):
        return eta

    def simulate(self, eta, state, rng):
        return rng.logistic(eta, state["scale"])


@dataclass(frozen=True)
class HeavyTailed(mm.Family):
    is_whole: bool = True
    title = "Regression with logistic noise"

    def likelihood(self, response):
        return (WholeLogisticNoise if self.is_whole else LogisticNoise)(mm.LogNormalPrior(0, 2))


@pytest.fixture(scope="module")
def data():
    data = cohort(3, 400)
    return data.assign(y=np.random.default_rng(4).logistic(20 + data.x - 0.5 * data.z, 0.5))


def test_its_maximum_is_the_one_that_scipy_finds(data):
    def loss(p):
        return -stats.logistic.logpdf(data.y, p[0] + p[1] * data.x + p[2] * data.z, p[3]).sum()

    best = optimize.minimize(loss, [20, 1, 0, 0.5], bounds=[(None, None)] * 3 + [(0.01, None)])
    fit = mm.fit("y ~ x + z", data, family=HeavyTailed(), method="ml")
    assert fit.summary()["mean"].tolist() == pytest.approx(best.x, abs=1e-3)


def test_it_fits_predicts_checks_and_saves(data, tmp_path):
    fit, new = mm.fit("y ~ x + z", data, family=HeavyTailed(), errors=REPLICATES), pd.DataFrame({"x": [1.0], "z": 0})
    table = fit.summary().loc[["Intercept", "x", "z", "scale"]]
    assert (abs(table["mean"] - [20, 1, -0.5, 0.5]) < 3 * table["sd"]).all()
    assert fit.predict(new)["mean"][0] == pytest.approx(table["mean"][:2].sum(), abs=0.01)
    noise = table.loc["scale", "mean"] * np.pi / 3**0.5
    assert fit.predict(new, scale="outcome", draws=4096)["sd"][0] == pytest.approx(noise, rel=0.06)
    assert fit.check().ok and str(fit).startswith("Regression with logistic noise") and fit.loo().p < 8
    fit.save(tmp_path / "fit.nc")
    assert mm.load(tmp_path / "fit.nc", classes=[HeavyTailed]).predict(new).equals(fit.predict(new))
    with pytest.raises(mm.ModelError, match="uses 'HeavyTailed'"):
        mm.load(tmp_path / "fit.nc")


@pytest.mark.parametrize("method", ["rc", "eee", mm.MI(5), mm.SIMEX(simulations=2, se="sandwich")])
def test_the_classical_methods_take_it(data, method):
    row = mm.fit("y ~ x + z", data, family=HeavyTailed(), errors=REPLICATES, method=method).summary().loc["x"]
    assert abs(row["mean"] - 1) < 3 * row["sd"] < 0.25


def test_a_bare_density_says_which_method_a_call_needs(data, tmp_path):
    fit = mm.fit("y ~ x + z", data, family=HeavyTailed(False), errors=REPLICATES)
    assert fit.predict(scale="link")["mean"].mean() == pytest.approx(data.y.mean(), abs=0.1)
    fit.report(tmp_path / "fit.html")
    for call in (fit.predict, lambda: fit.curve("x", scale="mean")):
        with pytest.raises(mm.ModelError, match="Give it a method inverse_link"):
            call()
    with pytest.raises(mm.ModelError, match="give it a method simulate"):
        fit.predict(scale="outcome")
    assert not hasattr(fit.to_arviz(8), "posterior_predictive")
