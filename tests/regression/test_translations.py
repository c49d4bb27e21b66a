"""The translations in docs/coming-from-r.md run, and mean what the R call means."""

import numpy as np
import pytest
from scipy import stats

import mismeasure as mm


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=(2, 3000))
    other = 0.8 * x + 0.6 * rng.normal(size=3000)
    checked = np.arange(3000) < 600
    readings = rng.normal([x, other, x], 0.6)
    return dict(zip(("w", "v", "w2"), readings)) | {
        "q": rng.normal(3 + 0.5 * x, 0.3),
        "gold": np.where(checked, x, np.nan),
        "z": z,
        "y": rng.normal(x + z),
    }


def holds(fit, name, truth):
    row = fit.summary().loc[name]
    return abs(row.iloc[0] - truth) < 3 * row.iloc[1]


def test_two_me_terms_of_brms_are_correlated(data):
    errors = {"x1": mm.Classical("w", sd=0.6, given=""), "x2": mm.Classical("v", sd=0.6, given="x1")}
    fit = mm.fit("y ~ x1 + x2 + z", data, errors=errors)
    assert holds(fit, "x1", 1) and holds(fit, "x2", 0)


def test_a_gaussian_prior_on_a_log_precision():
    m, p, sd = 1.5, 0.3, np.array([0.2, 1.0, 4.0])
    above = stats.norm(m, p**-0.5).sf(np.log(sd**-2))
    np.testing.assert_allclose(mm.LogNormalPrior(-m / 2, p**-0.5 / 2).cdf(sd), above)


def test_a_bare_mec_corrects_nothing(data):
    x = mm.MEC(data["w"], tau_u=1e4, mu_x=0.0, tau_x=1e-4)
    model = mm.LatentGaussianModel(mm.CopyTargetLikelihood(mm.GaussianLikelihood(), mm.Copy(x)), [mm.Intercept()])
    slope = mm.inla(model, data["y"]).summary().loc["x", "mean"]
    assert slope == pytest.approx(mm.fit("y ~ w", data).summary().loc["w", "mean"], abs=0.002)


@pytest.mark.parametrize(
    "error",
    [mm.Berkson("w", sd=mm.GammaPrecision(1, 0.0001)), mm.Mixture("w", sd=0, berkson_sd=0.3, given="z")],
    ids=["meb", "inlamemi"],
)
def test_berkson_errors_leave_a_linear_slope_alone(data, error):
    few = {name: column[:300] for name, column in data.items()}
    naive = mm.fit("y ~ w + z", few).summary().loc["w", "mean"]
    assert mm.fit("y ~ x + z", few, errors={"x": error}).summary().loc["x", "mean"] == pytest.approx(naive, abs=0.02)


@pytest.mark.parametrize("method", [mm.RC(use="first"), "ml"], ids=["standard", "mle"])
@pytest.mark.parametrize(
    "error",
    [
        mm.Classical(surrogates="q", validation="gold"),
        mm.Classical(["w", "w2"], surrogates="q"),
        mm.Classical("w", sd=0.6),
    ],
    ids=["reference", "calibration", "random"],
)
def test_the_designs_of_mecor(data, error, method):
    assert holds(mm.fit("y ~ x + z", data, errors={"x": error}, method=method), "x", 1)
