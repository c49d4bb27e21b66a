"""Negative binomial regression, under every error model, method and call on a fit."""

import numpy as np
import pandas as pd
import pytest
from corrections import REPLICATES, cohort
from matplotlib.figure import Figure
from scipy import stats

import mismeasure as mm

SLOPE, SIZE = 0.5, 2.0
FAMILY = {"family": "negative_binomial"}


def counts(rows=600, berkson=0.0, binary=False):
    data, rng = cohort(5, rows, berkson=berkson), np.random.default_rng(6)
    if binary:
        data["x"] = 1.0 * (data.x > 0)
        data["test"] = np.where(rng.random(rows) < 0.85, data.x, 1 - data.x)
    data["mean"] = np.exp(1 + SLOPE * data.x - 0.3 * data.z)
    return data.assign(y=rng.negative_binomial(SIZE, SIZE / (SIZE + data["mean"])))


def assert_recovered(fit):
    table = fit.summary().loc[["x", "size"]]
    assert (abs(table["q50"] - [SLOPE, SIZE]) < 3 * table["sd"]).all() and table.loc["x", "sd"] < 0.15


@pytest.mark.parametrize("size", [0.05, 2.0, 3e4])
def test_the_density_is_scipys_and_its_derivatives_are_its_differences(size):
    likelihood, y, eta = mm.NegativeBinomialLikelihood(), np.array([0.0, 1, 7, 400]), np.array([[-2.0], [1], [5]])

    def log_density(eta, size):
        return stats.nbinom.logpmf(y, size, size / (size + np.exp(eta)))

    state, step = likelihood.prepare(likelihood.columns(y) | {"size": np.array([[size]])}), 1e-3
    below, centre, above = (log_density(eta + k * step, size) for k in (-1, 0, 1))
    assert likelihood.log_density(eta, state) + likelihood.constant(state) == pytest.approx(centre, abs=1e-8)
    slope, curvature = likelihood.derivatives(eta, state)
    assert slope == pytest.approx((above - below) / (2 * step), rel=1e-5, abs=1e-4)
    wide = log_density(eta + 0.03, size) - 2 * centre + log_density(eta - 0.03, size)  # above SciPy's rounding
    assert curvature == pytest.approx(wide / 0.03**2, rel=1e-3)
    score = likelihood.gradient(slope, likelihood.statistics(eta, state, ("size",)), state)["size"]
    change = log_density(eta, size * (1 + step)) - log_density(eta, size * (1 - step))
    assert size * score[:, 0] == pytest.approx(change.sum(1) / (2 * step), rel=1e-4, abs=1e-5)


def test_maximum_likelihood_is_that_of_statsmodels():
    smf = pytest.importorskip("statsmodels.formula.api")
    data = counts()
    fit, theirs = mm.fit("y ~ x + z", data, method="ml", **FAMILY), smf.negativebinomial("y ~ x + z", data)
    theirs, table = theirs.fit(method="newton", disp=False), fit.summary()
    assert table["mean"].tolist() == pytest.approx([*theirs.params[:3], 1 / theirs.params["alpha"]], abs=2e-4)
    assert table["sd"][:3].tolist() == pytest.approx(theirs.bse[:3].tolist(), rel=2e-3)
    assert fit.log_likelihood == pytest.approx(theirs.llf, abs=1e-4)


@pytest.mark.parametrize(
    ("error", "options"),
    [
        (mm.Classical(["w1", "w2"]), {}),
        (mm.Classical("w1", validation="v"), {}),
        (mm.Mixture("w1", instruments="m", surrogates="q"), {"berkson": 0.4}),
        (mm.Censored(-0.5), {}),
        (mm.Misclassified("test", sensitivity=0.85, specificity=0.85), {"binary": True}),
    ],
)
def test_it_recovers_the_truth_under_each_error_model(error, options):
    assert_recovered(mm.fit("y ~ x + z", counts(**options), errors={"x": error}, **FAMILY))


def test_it_recovers_the_truth_with_berkson_error_and_with_missing_values():
    data, rng = counts(), np.random.default_rng(1)
    assert_recovered(mm.fit("y ~ x + z", data.assign(x=data.v), errors={"x": mm.Missing()}, **FAMILY))
    mean = np.exp(1 + SLOPE * rng.normal(data.x, 0.5))
    data = data.rename(columns={"x": "dose"}).assign(y=rng.negative_binomial(SIZE, SIZE / (SIZE + mean)))
    assert_recovered(mm.fit("y ~ x", data, errors={"x": mm.Berkson("dose", sd=0.5)}, **FAMILY))


@pytest.mark.parametrize("method", ["rc", mm.SIMEX(simulations=2, se="sandwich"), "ml", "eee", mm.MI(5)])
def test_each_method_undoes_the_attenuation(method):
    fits = mm.compare("y ~ x + z", counts(), errors=REPLICATES, methods={"a": "naive", "b": method}, **FAMILY).fits
    assert_recovered(fits["b"])
    assert fits["b"].ratio("x")["q50"].iloc[0] > 1.03 * fits["a"].ratio("x")["q50"].iloc[0]


def test_every_call_on_a_fit(tmp_path):
    data = counts(300)
    fit, new = mm.fit("y ~ x + z", data, errors=REPLICATES, **FAMILY), pd.DataFrame({"x": [1.0], "z": 0.0})
    draws = fit.draws(seed=0)
    mean = np.exp(draws["Intercept"] + draws["x"])
    assert fit.predict(new)["mean"][0] == pytest.approx(mean.mean(), rel=0.01)
    assert fit.curve("x", [1], at={"z": 0}, scale="mean")["mean"][1] == pytest.approx(mean.mean(), rel=0.01)
    variance = (mean + mean**2 / draws["size"]).mean() + mean.var()
    assert fit.predict(new, scale="outcome", draws=8192)["sd"][0] == pytest.approx(variance**0.5, rel=0.05)
    assert fit.ratio("x").index.name == "rate ratio" and fit.check().ok and "Negative binomial" in str(fit)
    assert np.corrcoef(fit.true_values("x")["mean"], data.x)[0, 1] > 0.9 and len(fit.impute(2)) == 2
    assert fit.loo().elpd > mm.fit("y ~ x + z", data.drop(columns="x").assign(x=data.w1), family="poisson").loo().elpd
    assert fit.to_arviz(64).posterior_predictive["y"].mean() == pytest.approx(data.y.mean(), rel=0.1)
    assert "size" in [axes.get_title() for axes in fit.plot("marginals", figure=Figure()).axes]
    fit.report(tmp_path / "fit.html")
    assert "rate ratio" in (tmp_path / "fit.html").read_text(encoding="utf-8")
    fit.save(tmp_path / "fit.nc")
    assert mm.load(tmp_path / "fit.nc").predict(new).equals(fit.predict(new))
