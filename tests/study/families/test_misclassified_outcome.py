"""A binary outcome that is known only through an imperfect test."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize
from scipy.special import expit

import mismeasure as mm

N = 1500
KNOWN = {"family": "binomial", "errors": {"y": mm.Misclassified("test", sensitivity=0.8, specificity=0.9)}}


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(2)
    x = rng.normal(size=N)
    ill = rng.binomial(1, expit(x - 0.5))
    test, gold = rng.binomial(1, np.where(ill, 0.8, 0.1)), np.where(np.arange(N) < 400, ill, np.nan)
    return pd.DataFrame({"x": x, "test": test, "gold": gold, "g": np.arange(N) % 30})


def test_known_rates_against_the_closed_form(data):
    def loss(b):
        positive = 0.1 + 0.7 * expit(b[0] + b[1] * data["x"])
        return -np.log(np.where(data["test"], positive, 1 - positive)).sum()

    best, fit = optimize.minimize(loss, [0, 0]), mm.fit("y ~ x", data, method="ml", **KNOWN)
    assert fit.summary()["mean"].to_numpy() == pytest.approx(best.x, abs=1e-3)
    assert fit.log_likelihood == pytest.approx(-best.fun)


def test_what_a_fit_offers(data, tmp_path):
    fit = mm.fit("y ~ x", data, **KNOWN)
    assert fit.naive_summary().loc["x", "mean"] < 0.7 * fit.summary().loc["x", "mean"]
    prevalence = (data["test"].mean() - 0.1) / 0.7
    for table in (fit.predict(), fit.predict(data[["x"]]), fit.predict(scale="outcome"), fit.true_values("y")):
        assert table["mean"].mean() == pytest.approx(prevalence, abs=0.015)
    assert fit.loo(draws=256).p == pytest.approx(2, abs=0.4)
    fit.save(tmp_path / "fit.nc")
    assert repr(mm.load(tmp_path / "fit.nc")) == repr(fit)


@pytest.mark.parametrize("method", ["bayes", "ml", "mi"])
def test_rates_from_validation_or_an_external_study(data, method):
    inside, outside = mm.Misclassified("test", validation="gold"), data[["test", "gold"]].dropna()
    for error, rows in ((inside, data), (inside.with_options(external=outside), data[400:].drop(columns="gold"))):
        table = mm.fit("y ~ x", rows, family="binomial", errors={"y": error}, method=method, seed=1).summary()
        rates = {} if method == "mi" else {"y~sensitivity": 0.8, "y~specificity": 0.9}
        for name, value in (rates | {"x": 1.0}).items():
            assert abs(table.loc[name, "mean"] - value) < 2.5 * table.loc[name, "sd"]


def test_with_random_and_structured_effects(data):
    want = mm.fit("y ~ x", data, **KNOWN).summary().loc["x"]
    for fit in (mm.fit("y ~ x + (1 | g)", data, **KNOWN), mm.fit("y ~ x", data, effects={"g": mm.RW1()}, **KNOWN)):
        assert fit.summary().loc["x", "mean"] == pytest.approx(want["mean"], abs=0.4 * want["sd"])


def test_refusals(data):
    with pytest.raises(mm.ModelError, match="y~sensitivity"):
        mm.fit("y ~ x", data, family="binomial", errors={"y": mm.Misclassified("test")})
    labelled = data.assign(**{name: data[name].map({0: "well", 1: "ill"}) for name in ("test", "gold")})
    with pytest.raises(mm.DataError, match="Code it as 0/1"):
        mm.fit("y ~ x", labelled, family="binomial", errors={"y": mm.Misclassified("test", validation="gold")})
    with pytest.raises(mm.DataError, match="is not one trial"):
        mm.fit("y ~ x", data, trials=3, **KNOWN)
    with pytest.raises(mm.ModelError, match="'y' is the outcome"):
        mm.fit("y ~ x", data, method="rc", **KNOWN)
