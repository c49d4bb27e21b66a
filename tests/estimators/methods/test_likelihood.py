"""The naive and maximum-likelihood fits, against other packages and closed forms."""

import numpy as np
import pytest
from corrections import REPLICATES, cohort, estimates, least_squares
from scipy import optimize, stats

import mismeasure as mm

NAMES = ["Intercept", "x", "z"]


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
@pytest.mark.parametrize("method", ["naive", "ml", "rc", "eee", mm.Naive(se="sandwich"), mm.MI(2)])
def test_error_free_fits_agree_with_statsmodels(family, method):
    api = pytest.importorskip("statsmodels.api")
    data = cohort(1, family=family)
    is_robust = method in ("rc", "eee", mm.Naive(se="sandwich"))
    model = api.GLM(data.y, api.add_constant(data[["x", "z"]]), getattr(api.families, family.title())())
    theirs = model.fit(cov_type="HC0" if is_robust else "nonrobust")
    ours = mm.fit("y ~ x + z", data, family=family, method=method)
    divisors = 300 / 299 if is_robust else 297 / 300 if family == "gaussian" else 1
    assert estimates(ours) == pytest.approx(theirs.params.to_numpy(), abs=1e-4)
    assert estimates(ours, column="sd") == pytest.approx(theirs.bse.to_numpy() * divisors**0.5, rel=1e-3)


def test_a_random_intercept_agrees_with_statsmodels():
    api, data = pytest.importorskip("statsmodels.formula.api"), cohort(2).assign(g=np.arange(300) // 6)
    data["y"] += np.random.default_rng(0).normal(size=50)[data.g]
    theirs, ours = (
        api.mixedlm("y ~ x + z", data, groups="g").fit(reml=False),
        mm.fit("y ~ x + z + (1|g)", data, method="ml"),
    )
    assert estimates(ours) == pytest.approx(theirs.fe_params.to_numpy(), abs=1e-3)
    assert ours.log_likelihood == pytest.approx(theirs.llf, abs=1e-3)


def test_survival_fits_agree_with_lifelines():
    lifelines, data = pytest.importorskip("lifelines"), cohort(3, 600, "weibull")
    table = data[["y", "d", "x", "z"]]
    weibull, cox = (fitter().fit(table, "y", "d") for fitter in (lifelines.WeibullAFTFitter, lifelines.CoxPHFitter))
    ours = mm.fit("Surv(y, d) ~ x + z", data, family="weibull", method="ml")
    shape = np.exp(weibull.params_["rho_", "Intercept"])
    assert estimates(ours, [*NAMES, "shape"]) == pytest.approx(
        [*-shape * weibull.params_["lambda_"][NAMES], shape], abs=1e-3
    )
    assert ours.log_likelihood == pytest.approx(weibull.log_likelihood_, abs=1e-3)
    # A baseline of constant pieces approximates the partial likelihood.
    ours = mm.fit("Surv(y, d) ~ x + z", data, family="cox", method="naive")
    assert (np.abs(estimates(ours, "xz") - cox.params_) < 0.2 * cox.standard_errors_).all()
    assert estimates(ours, "xz", "sd") == pytest.approx(cox.standard_errors_.to_numpy(), rel=0.02)


def test_ml_with_replicates_maximises_the_multivariate_normal_likelihood():
    data = cohort(4, 150)

    def minus_log(p):
        a, b, mean, spread, error, noise = p
        loadings = np.array([b, 1, 1])
        covariance = spread**2 * np.outer(loadings, loadings) + np.diag([noise**2, error**2, error**2])
        return -stats.multivariate_normal([a + b * mean, mean, mean], covariance).logpdf(data[["y", "w1", "w2"]]).sum()

    best = optimize.minimize(minus_log, [0, 1, 0, 1, 0.5, 1])
    fit = mm.fit("y ~ x", data, errors=REPLICATES, method=mm.ML("profile"))
    assert estimates(fit, ["Intercept", "x", "x~Intercept", "x~sigma", "x~error_sd", "sigma"]) == pytest.approx(
        best.x, abs=1e-3
    )
    for limit in fit.summary().loc["x", ["q2.5", "q97.5"]]:
        held = optimize.minimize(lambda p, b=limit: minus_log(np.insert(p, 1, b)), np.delete(best.x, 1))
        assert 2 * (held.fun - best.fun) == pytest.approx(3.841, abs=0.02)


@pytest.mark.parametrize("use", ["first", "mean"])
def test_naive_takes_a_reading_and_counts_its_rows(use):
    data = cohort(5)
    data.loc[:9, ["w1", "w2"]] = np.nan
    fit, kept = mm.fit("y ~ x + z", data, errors=REPLICATES, method=mm.Naive(use)), data[10:]
    reading = kept.w1 if use == "first" else (kept.w1 + kept.w2) / 2
    assert estimates(fit) == pytest.approx(least_squares(kept.y, reading, kept.z), abs=1e-4)
    assert fit.rows == 290


@pytest.mark.parametrize("transform", [None, "log"])
@pytest.mark.parametrize(
    ("below", "value"), [("limit", 0.8), ("zero", 0), ("half", 0.4), ("sqrt2", 0.8 / 2**0.5), ("drop", np.nan)]
)
def test_naive_substitutes_for_a_limit(below, value, transform):
    data = cohort(6).assign(x=lambda d: np.exp(d.x / 2), low=lambda d: d.x < 0.8)
    errors = {"x": mm.Censored(0.8, flag="low", transform=transform)}
    fit = mm.fit("y ~ x + z", data, errors=errors, method=mm.Naive(below=below))
    filled = data.assign(x=data.x.mask(data.low, value)).dropna(subset="x")
    assert estimates(fit) == pytest.approx(least_squares(filled.y, filled.x, filled.z), abs=1e-4)
    assert fit.rows == len(filled)


def test_a_fraction_of_a_negative_limit_is_refused():
    with pytest.raises(mm.DataError, match="would not lie below"):
        mm.fit("y ~ x", cohort(), errors={"x": mm.Censored(-1.0)}, method=mm.Naive(below="half"))


def test_a_cox_baseline_may_lose_the_events_of_a_piece():
    data = cohort(7, 400, "weibull")
    data.loc[data.y.between(0.2, 0.45), ["w1", "w2"]] = np.nan
    fit = mm.fit("Surv(y, d) ~ x + z", data, family="cox", errors=REPLICATES, method="naive")
    alone = mm.fit("Surv(y, d) ~ I((w1 + w2) / 2) + z", data, family="cox", missing="drop", method="naive", pieces=60)
    assert estimates(fit, "z") == pytest.approx(estimates(alone, "z"), abs=0.03)
