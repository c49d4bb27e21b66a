"""Each family in a fit: against statsmodels, with what a fit offers, and in the latent Gaussian layer."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

import mismeasure as mm

N, CUTS = 400, [-0.8, 0.4, 1.5]
ERRORS = {"x": mm.Classical(["w1", "w2"])}
FAMILIES = {
    "ordinal": ("ordinal", lambda rng, eta: np.searchsorted(CUTS, eta + rng.logistic(size=N))),
    "gamma": ("gamma", lambda rng, eta: rng.gamma(3, np.exp(eta) / 3)),
    "student": ("student", lambda rng, eta: eta + 0.6 * rng.standard_t(3, N)),
    "probit": (mm.Binomial(link="probit"), lambda rng, eta: 1 * (rng.normal(size=N) < eta)),
    "cloglog": (mm.Binomial(link="cloglog"), lambda rng, eta: 1 * (rng.exponential(size=N) < np.exp(eta))),
    "beta_binomial": ("beta_binomial", lambda rng, eta: rng.binomial(9, rng.beta(5 * expit(eta), 5 * expit(-eta)))),
    "zip": ("zero_inflated_poisson", lambda rng, eta: rng.poisson(3 * np.exp(eta)) * (rng.random(N) > 0.3)),
    "zinb": (
        "zero_inflated_negative_binomial",
        lambda rng, eta: rng.poisson(np.exp(eta) * rng.gamma(3, 2, N)) * (rng.random(N) > 0.3),
    ),
}


def study(name):
    rng, (family, draw) = np.random.default_rng(3), FAMILIES[name]
    x, z, g = rng.normal(size=N), rng.normal(size=N), np.arange(N) % 20
    data = pd.DataFrame({"x": x, "z": z, "g": g, "w1": rng.normal(x, 0.5), "w2": rng.normal(x, 0.5)})
    options = {"family": family} | ({"trials": 9} if name == "beta_binomial" else {})
    return data.assign(y=draw(rng, 0.6 * x - 0.3 * z)), options


def statsmodels_fit(name, data):
    sm = pytest.importorskip("statsmodels.api")
    from statsmodels.miscmodels.ordinal_model import OrderedModel
    from statsmodels.miscmodels.tmodel import TLinearModel

    y, design, links = data["y"], sm.add_constant(data[["x", "z"]]), sm.families.links
    if name in ("probit", "cloglog"):
        family = sm.families.Binomial(links.Probit() if name == "probit" else links.CLogLog())
        return sm.GLM(y, design, family).fit(method="newton")
    models = {
        "ordinal": lambda: OrderedModel(y, data[["x", "z"]], distr="logit"),
        "student": lambda: TLinearModel(y, design),
        "zip": lambda: sm.ZeroInflatedPoisson(y, design),
        "zinb": lambda: sm.ZeroInflatedNegativeBinomialP(y, design),
    }
    return models[name]().fit(method="bfgs", maxiter=500, gtol=1e-7, disp=False)


@pytest.mark.parametrize("name", ["ordinal", "student", "probit", "cloglog", "zip", "zinb"])
def test_maximum_likelihood_against_statsmodels(name):
    data, options = study(name)
    fit, other = mm.fit("y ~ x + z", data, method="ml", **options), statsmodels_fit(name, data)
    at = list(other.model.exog_names).index("x")
    assert fit.log_likelihood == pytest.approx(other.llf, abs=1e-3)
    assert fit.summary().loc["x", "mean"] == pytest.approx(np.asarray(other.params)[at], abs=1e-3)
    from statsmodels.tools.numdiff import approx_hess

    covariance = np.linalg.inv(-approx_hess(np.asarray(other.params), other.model.loglike))
    assert fit.summary().loc["x", "sd"] == pytest.approx(covariance[at, at] ** 0.5, rel=0.003)


def test_gamma_against_statsmodels():
    sm, (data, options) = pytest.importorskip("statsmodels.api"), study("gamma")
    other = sm.GLM(data["y"], sm.add_constant(data[["x", "z"]]), sm.families.Gamma(sm.families.links.Log())).fit()
    table = mm.fit("y ~ x + z", data, method="ml", **options).summary()
    assert table["mean"].iloc[:3].to_numpy() == pytest.approx(other.params.to_numpy(), abs=1e-4)
    assert table.loc["shape", "mean"] == pytest.approx(stats.gamma.fit(data["y"] / other.mu, floc=0)[0], rel=1e-3)


@pytest.mark.parametrize("name", FAMILIES)
def test_what_a_fit_offers(name, tmp_path):
    data, options = study(name)
    fit, trials = mm.fit("y ~ x + z", data.drop(columns="x"), errors=ERRORS, **options), options.get("trials", 1)
    slope = fit.summary().loc["x"]
    assert abs(slope["mean"] - 0.6) < 3 * slope["sd"]
    assert fit.difference("x")["mean"].item() == pytest.approx(slope["mean"], rel=1e-3)
    near = 3 * data["y"].sem()
    assert trials * fit.predict()["mean"].mean() == pytest.approx(data["y"].mean(), abs=near)
    assert fit.predict(scale="outcome")["mean"].mean() == pytest.approx(data["y"].mean(), abs=near)
    at_one = fit.predict({"x": [1.0], "z": [0.0]})["mean"].item()
    assert fit.curve("x", [1.0], at={"z": 0}, scale="mean")["mean"].item() == pytest.approx(at_one, rel=0.01)
    assert 1 < fit.loo(draws=256).p < 9
    fit.save(tmp_path / "fit.nc")
    assert repr(mm.load(tmp_path / "fit.nc")) == repr(fit)


@pytest.mark.parametrize("name", FAMILIES)
def test_other_methods_and_effects_agree(name):
    data, options = study(name)
    options |= {"errors": ERRORS, "data": data.drop(columns="x"), "seed": 1}
    slope = mm.fit("y ~ x + z", **options).summary().loc["x"]
    others = [mm.fit("y ~ x + z", method=method, **options) for method in ("ml", "rc", "eee", mm.MI(10))]
    others += [mm.fit("y ~ x + z + (1 | g)", **options), mm.fit("y ~ x + z", effects={"g": mm.RW1()}, **options)]
    for other in others:
        assert other.summary().loc["x", "mean"] == pytest.approx(slope["mean"], abs=0.6 * slope["sd"])


LIKELIHOODS = {
    "ordinal": mm.OrdinalLikelihood(range(4)),
    "gamma": mm.GammaLikelihood(),
    "student": mm.StudentLikelihood(),
    "probit": mm.ProbitLikelihood(),
    "cloglog": mm.CloglogLikelihood(),
    "beta_binomial": mm.BetaBinomialLikelihood(9),
    "zip": mm.ZeroInflatedPoissonLikelihood(),
    "zinb": mm.ZeroInflatedNegativeBinomialLikelihood(),
}


@pytest.mark.parametrize("name", FAMILIES)
def test_latent_gaussian_layer(name):
    data, options = study(name)
    components = [*[mm.Intercept()] * (name != "ordinal"), mm.FixedEffects(data[["x", "z"]])]
    got = mm.inla(mm.LatentGaussianModel(LIKELIHOODS[name], components), data["y"]).summary()
    want = mm.fit("y ~ x + z", data, **options).summary()
    assert set(got.index) == set(want.index)
    assert ((got["mean"] - want["mean"]).abs() < 0.1 * want["sd"]).all()


WORDS = ["none", "mild", "bad", "awful"]


def test_ordinal_labels_and_their_chances():
    data, _ = study("ordinal")
    words = np.array(WORDS)[data["y"]]
    want = mm.fit("y ~ x", data, family="ordinal").summary()
    mm_fit = mm.fit("y ~ x", data.assign(y=words), family=mm.Ordinal(WORDS))
    for fit in (mm_fit, mm.fit("y ~ x", data.assign(y=pd.Categorical(words, WORDS)), family="ordinal")):
        pd.testing.assert_frame_equal(fit.summary(), want)
        assert "none < mild < bad < awful" in repr(fit)
    chances = mm_fit.predict({"x": [1.0]}, scale="levels")["mean"].loc[0]
    up_to = expit(want["mean"].filter(like="cut").to_numpy() - want.loc["x", "mean"])
    assert list(chances.index) == WORDS
    assert chances.cumsum().to_numpy() == pytest.approx([*up_to, 1], abs=0.003)


def test_ordinal_labels_need_an_order(tmp_path):
    data, _ = study("ordinal")
    words = np.array(WORDS)[data["y"]]
    for column in (words, pd.Categorical(words)):
        with pytest.raises(mm.DataError, match="order of the labels of 'y' is not known"):
            mm.fit("y ~ x", data.assign(y=column), family="ordinal")
    with pytest.raises(mm.DataError, match="unknown level 'awful'"):
        mm.fit("y ~ x", data.assign(y=words), family=mm.Ordinal(WORDS[:3]))
    graded = data.assign(y=pd.Categorical.from_codes(data["y"], list("abcd"), ordered=True))
    for fit in (mm.fit("y ~ x", graded, family="ordinal"), mm.fit("y ~ x", graded, family=mm.Ordinal(list("dcba")))):
        fit.save(tmp_path / "fit.nc")
        assert repr(mm.load(tmp_path / "fit.nc")) == repr(fit)


def test_ordinal_slope_ignores_a_covariates_location_and_units():
    data, _ = study("ordinal")
    want = mm.fit("y ~ x + z", data, family="ordinal", errors=ERRORS).summary().loc["x"]
    moved = data.assign(z=1e5 + data["z"], w1=2000 + 10 * data["w1"], w2=2000 + 10 * data["w2"])
    got = 10 * mm.fit("y ~ x + z", moved, family="ordinal", errors=ERRORS).summary().loc["x"]
    assert got.to_numpy() == pytest.approx(want.to_numpy(), abs=0.05 * want["sd"])


def test_cuts_stay_in_order_beside_a_level_with_one_row():
    data, _ = study("ordinal")
    data["y"] = np.where(np.arange(N) == 0, 3, 2 * data["y"])
    fit = mm.fit("y ~ x", data, family="ordinal", errors=ERRORS)
    assert (fit.draws(seed=1).filter(like="cut").diff(axis=1).iloc[:, 1:] > 0).all(axis=None)
    assert np.isfinite(fit.loo(draws=256).elpd) and np.isfinite(fit.true_values("x")).all(axis=None)


def test_marginal_mean_moves_only_the_intercept():
    data, _ = study("zip")
    plain, overall = (
        mm.fit("y ~ x", data, family=mm.ZeroInflatedPoisson(marginal), method="ml").summary()["mean"]
        for marginal in (False, True)
    )
    plain["Intercept"] += np.log1p(-plain["zero_share"])
    assert overall.to_numpy() == pytest.approx(plain.to_numpy(), abs=1e-4)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("student", {"family": "gamma"}, "zero or negative"),
        ("gamma", {"family": "ordinal"}, "Too many levels"),
        ("probit", {"family": "beta_binomial"}, "more than one trial"),
        ("beta_binomial", {"priors": {"overdispersion": 0}}, "above zero"),
        ("zip", {"priors": {"zero_share": 1}}, "below one"),
        ("student", {"priors": {"df": 0}}, "above zero"),
        ("ordinal", {"priors": {"cut[1]": 1, "cut[2]": 0}}, "must rise"),
        ("ordinal", {"errors": {"y": mm.Misclassified(sensitivity=0.9, specificity=0.9)}}, "only a binary"),
    ],
)
def test_refusals(name, options, message):
    data, own = study(name)
    with pytest.raises(mm.MismeasureError, match=message):
        mm.fit("y ~ x", data, **own | options)


def test_unknown_link():
    with pytest.raises(mm.ModelError, match="'cloglog'"):
        mm.Binomial(link="clogog")
