"""Regression calibration, SIMEX and expected estimating equations, against their formulas and the jackknife."""

import re

import numpy as np
import pandas as pd
import pytest
from corrections import MIXTURE, REPLICATES, cohort, estimates, least_squares
from scipy import optimize, stats
from scipy.special import expit

import mismeasure as mm

QUICK_SIMEX = mm.SIMEX(simulations=2, se="sandwich")


def replicate_moments(data):
    """The mean of x given z, its variance given z, and the error's variance."""
    mean, error = (data.w1 + data.w2) / 2, np.mean((data.w1 - data.w2) ** 2) / 2
    a, b = least_squares(mean, data.z)
    return a + b * data.z, np.mean((mean - a - b * data.z) ** 2) - error / 2, error


@pytest.mark.parametrize("use", ["first", "all"])
def test_rc_with_replicates_is_the_textbook_shrinkage(use):
    data = cohort(1)
    centre, spread, error = replicate_moments(data)
    reading, noise = (data.w1, error) if use == "first" else ((data.w1 + data.w2) / 2, error / 2)
    calibrated = centre + spread / (spread + noise) * (reading - centre)
    fit = mm.fit("y ~ x + z", data, errors=REPLICATES, method=mm.RC(use))
    assert estimates(fit) == pytest.approx(least_squares(data.y, calibrated, data.z), abs=1e-3)
    assert estimates(fit, ["x~sigma", "x~error_sd"]) ** 2 == pytest.approx([spread, error], rel=1e-3)


def test_rc_with_validation_regresses_the_exact_value_on_the_surrogate():
    data = cohort(2)
    known = data.dropna()
    a, b, c = least_squares(known.v, known.q, known.z)
    fit = mm.fit("y ~ x + z", data, errors={"x": mm.Classical(validation="v", surrogates="q")}, method="rc")
    assert estimates(fit) == pytest.approx(
        least_squares(data.y, data.v.fillna(a + b * data.q + c * data.z), data.z), abs=1e-3
    )


def test_rc_in_a_calibration_study_is_the_instrumental_estimate():
    data = cohort(3)
    data.loc[0, "w1"] = np.nan  # so that q is the main measurement
    a, b, c = least_squares(data.w1[1:], data.q[1:], data.z[1:])
    fit = mm.fit("y ~ x + z", data, errors={"x": mm.Classical("w1", surrogates="q")}, method=mm.RC("first"))
    assert estimates(fit) == pytest.approx(least_squares(data.y, a + b * data.q + c * data.z, data.z), abs=5e-3)


def test_rc_takes_the_mean_of_a_curved_term():
    data = cohort(4)
    centre, spread, error = replicate_moments(data)
    share = spread / (spread + error / 2)
    mean = np.exp(centre + share * ((data.w1 + data.w2) / 2 - centre) + spread * (1 - share) / 2)
    logged = data.assign(w1=np.exp(data.w1), w2=np.exp(data.w2))
    fit = mm.fit("y ~ x + z", logged, errors={"x": mm.Classical(["w1", "w2"], transform="log")}, method="rc")
    assert estimates(fit) == pytest.approx(least_squares(data.y, mean, data.z), abs=1e-3)


def test_eee_solves_the_expected_score_equations():
    data = cohort(5, family="binomial")
    centre, spread, error = replicate_moments(data)
    x = np.linspace(-7, 7, 401)[:, None]
    weight = stats.norm.pdf(x, centre, spread**0.5) * stats.norm.pdf((data.w1 + data.w2) / 2, x, (error / 2) ** 0.5)
    y, z = data.y.to_numpy(), data.z.to_numpy()

    def equations(beta):
        chance = expit(beta[0] + beta[1] * x + beta[2] * z)
        posterior = weight * np.where(y, chance, 1 - chance)
        return [(posterior * (y - chance) * column / posterior.sum(0)).sum() for column in (1, x, z)]

    fit = mm.fit("y ~ x + z", data, family="binomial", errors=REPLICATES, method="eee")
    assert estimates(fit) == pytest.approx(optimize.fsolve(equations, [0, 1, 0]), abs=2e-3)


def test_the_mixture_moments_solve_the_published_equations():
    data = cohort(6, 500, berkson=0.6)
    fit = mm.fit("y ~ x", data, errors=MIXTURE, method=mm.EEE(anchor="outcome")).summary()["mean"]
    c = data[["w1", "m", "q", "y"]].cov(ddof=0)
    slope = c.m.y / c.w1.m
    latent, gamma = c.w1.y / slope, c.m.q / c.w1.m
    true, alpha = c.y.q / gamma / slope, c.w1.m / latent
    variances = {"x~sigma": latent, "x~error_sd": c.w1.w1 - latent, "x~berkson_sd": true - latent}
    variances |= {
        "m~sigma": c.m.m - alpha**2 * latent,
        "q~sigma": c.q.q - gamma**2 * true,
        "sigma": c.y.y - slope**2 * true,
    }
    assert (fit[list(variances)] ** 2).to_dict() == pytest.approx(variances)
    assert fit[["m~x", "q~x", "q~Intercept"]].tolist() == pytest.approx(
        [alpha, gamma, data.q.mean() - gamma * data.w1.mean()]
    )


def test_the_default_moments_hold_when_the_covariate_has_no_effect():
    for seed in range(8):
        table = mm.fit("y ~ x + z", cohort(seed, 500, berkson=0.5, slope=0), errors=MIXTURE, method="eee").summary()
        assert table.loc["x~error_sd", "mean"] == pytest.approx(0.6, abs=0.12)
        assert abs(table.loc["x", "mean"]) < 3.5 * table.loc["x", "sd"] < 0.25


@pytest.mark.parametrize(
    ("method", "family", "errors"),
    [
        ("rc", "gaussian", REPLICATES),
        (mm.RC("first"), "gaussian", {"x": mm.Classical("w1", surrogates="q")}),
        ("eee", "binomial", {"x": mm.Classical("w1", validation="v")}),
        ("eee", "gaussian", MIXTURE),
    ],
)
def test_the_sandwich_matches_the_jackknife(method, family, errors):
    base = cohort(1, 40, family, berkson=0.7 * (errors is MIXTURE))
    # With each row there 25 times, leaving one out is a small change, and 40 refits give the whole jackknife.
    data = pd.concat([base] * 25, ignore_index=True)

    def fitted(rows):
        return mm.fit("y ~ x + z", rows, family=family, errors=errors, method=method).summary()

    left_out = pd.DataFrame([fitted(data.drop(index=k))["mean"] for k in range(40)])
    table = fitted(data)
    assert table["sd"].to_numpy() == pytest.approx((left_out.std(ddof=0) * 999**0.5)[table.index].to_numpy(), rel=0.04)


def clustered(seed):
    rng, group = np.random.default_rng(seed), np.arange(300) // 5
    levels = cohort(seed, 60).loc[group].reset_index(drop=True)
    return levels.assign(g=group, y=levels.y + rng.normal(size=300))


@pytest.mark.parametrize(
    ("formula", "data", "errors"),
    [
        ("y ~ x + z", cohort(9), REPLICATES),
        ("y ~ x + z + (1 | g)", clustered(9), {"x": mm.Classical(["w1", "w2"], by="g")}),
        (
            "y ~ x + z",
            cohort(9),
            {"x": mm.Classical(["w1", "w3"], external=cohort(10, 80).rename(columns={"w2": "w3"}))},
        ),
    ],
    ids=["rows", "clusters", "external"],
)
def test_the_bootstrap_matches_the_sandwich(formula, data, errors):
    sandwich, resampled = (
        mm.fit(formula, data, errors=errors, method=m) for m in ("rc", mm.RC(se="bootstrap", resamples=80))
    )
    names = ["x", "z", "x~error_sd"]
    assert estimates(resampled) == pytest.approx(estimates(sandwich))
    assert estimates(resampled, names, "sd") == pytest.approx(estimates(sandwich, names, "sd"), rel=0.3)
    assert resampled.failures == []


@pytest.mark.parametrize("extrapolant", ["linear", "quadratic", "rational"])
def test_simex_follows_the_known_attenuation_of_a_linear_slope(extrapolant):
    data, lambdas = cohort(11, 1000), np.linspace(0, 2, 5)
    method = mm.SIMEX(extrapolant, simulations=4, se="sandwich")
    fit = mm.fit("y ~ x", data, errors={"x": mm.Classical("w1", sd=0.6)}, method=method)
    c = data[["w1", "y"]].cov(ddof=0)
    curve = c.w1.y / (c.w1.w1 + 0.36 * lambdas)
    exact = c.w1.y / (c.w1.w1 - 0.36)
    wanted = (
        exact
        if extrapolant == "rational"
        else np.polyval(np.polyfit(lambdas, curve, 1 + (extrapolant != "linear")), -1)
    )
    assert fit.simulated["x"].to_numpy() == pytest.approx(curve, abs=2e-3)
    assert estimates(fit, "x") == pytest.approx([wanted], abs=3e-3)


def test_the_bootstrap_treats_long_and_wide_readings_alike():
    data, method = cohort(9, 100).assign(id=np.arange(100)), mm.RC(se="bootstrap", resamples=10)
    long = mm.Classical("w", by="id", readings=data.melt("id", ["w1", "w2"], value_name="w"))
    one, other = (mm.fit("y ~ x", data, errors=errors, method=method).summary() for errors in (REPLICATES, {"x": long}))
    pd.testing.assert_frame_equal(one, other, rtol=1e-3)


@pytest.mark.parametrize("method", ["rc", "eee", QUICK_SIMEX])
def test_with_next_to_no_error_a_random_slope_model_is_fitted_as_it_stands(method):
    rng, data = np.random.default_rng(0), cohort(15).assign(g=np.arange(300) // 10)
    data["y"] += rng.normal(size=30)[data.g] + rng.normal(size=30)[data.g] * data.z
    plain = mm.fit("y ~ x + z + (1 + z | g)", data, method="ml").summary()["mean"]
    fit = mm.fit("y ~ x + z + (1 + z | g)", data, errors={"x": mm.Classical("x", sd=0.003)}, method=method)
    assert estimates(fit, plain.index) == pytest.approx(plain.to_numpy(), abs=5e-3)


def test_simex_errors_agree_between_bootstrap_and_sandwich():
    options = {"errors": REPLICATES, "seed": 1}
    methods = (QUICK_SIMEX, mm.SIMEX(simulations=2, resamples=50))
    sandwich, resampled = (
        estimates(mm.fit("y ~ x + z", cohort(12), method=m, **options), column="sd") for m in methods
    )
    assert resampled == pytest.approx(sandwich, rel=0.3)


def test_simex_integrates_a_berkson_error_out():
    data, options = cohort(13, family="binomial"), {"family": "binomial", "errors": {"x": mm.Berkson("w1", sd=0.8)}}
    simex, ml, naive = (estimates(mm.fit("y ~ x + z", data, method=m, **options)) for m in (QUICK_SIMEX, "ml", "naive"))
    assert simex == pytest.approx(ml, abs=1e-3)
    assert simex[1] > 1.03 * naive[1]


def test_simex_removes_the_shift_of_a_later_reading():
    data, errors = cohort(14), {"x": mm.Classical(["w1", "w2"], shift=True)}
    plain, shifted = (
        mm.fit("y ~ x + z", data.assign(w2=data.w2 + k), errors=errors, method=QUICK_SIMEX) for k in (0, 5)
    )
    assert estimates(shifted) == pytest.approx(estimates(plain), abs=1e-3)


@pytest.mark.parametrize(
    ("method", "formula", "errors", "reason"),
    [
        ("simex", "y ~ x", {"x": mm.Censored(0.0)}, "below its limit"),
        ("simex", "y ~ x", {"x": mm.Misclassified("d", sensitivity=0.9, specificity=0.9)}, "binary"),
        ("simex", "y ~ v", {"v": mm.Missing()}, "none is measured with error"),
        ("simex", "y ~ x", {"x": mm.Classical(validation="v", surrogates="q")}, "no unbiased reading"),
        ("rc", "y ~ x * z", REPLICATES | {"z": mm.Censored(-1.0)}, "combines true values"),
        ("rc", "y ~ I(x ** 2)", {"x": mm.Censored(0.0)}, "not normal"),
        ("rc", "y ~ x", {"x": mm.Classical(validation="v", surrogates={"q": "y"})}, "depends on the outcome"),
        ("eee", "y ~ x", {"y": mm.Censored(0.0)}, "is the outcome"),
        ("eee", "y ~ x + (1 | d)", REPLICATES, "10 independent units"),
        ("rc", "y ~ x + z", {"x": mm.Berkson("w1", sd=mm.LogNormalPrior(-1, 0.2))}, "reads no prior"),
        ("ml", "y ~ x", {"x": mm.Classical("w1", sd=mm.PCPrecision(1, 0.05))}, "reads no prior"),
    ],
)
def test_a_method_says_why_it_does_not_apply_and_those_that_it_offers_do(method, formula, errors, reason):
    with pytest.raises(mm.ModelError, match=f"does not apply.*{reason}") as refusal:
        mm.fit(formula, cohort(), errors=errors, method=method)
    offered = re.findall(r"'(\w+)'", str(refusal.value).partition("Use method=")[2])
    fits = [mm.fit(formula, cohort(), errors=errors, method=mm.MI(5) if name == "mi" else name) for name in offered]
    *others, bayes = (fit.summary().iloc[1] for fit in fits)
    assert others and all(abs(row["mean"] - bayes["mean"]) < bayes["sd"] for row in others)


@pytest.mark.parametrize(
    ("make", "options"),
    [
        (mm.RC, {"use": "second"}),
        (mm.RC, {"se": "jackknife"}),
        (mm.RC, {"resample": 100}),
        (mm.EEE, {"resamples": 1}),
        (mm.SIMEX, {"lambdas": [-1, 1, 2]}),
        (mm.SIMEX, {"lambdas": 2}),
        (mm.SIMEX, {"simulations": 3}),
        (mm.MI, {"m": 1}),
        (mm.ML, {"interval": "score"}),
        (mm.Naive, {"below": 0}),
    ],
)
def test_bad_options_are_refused(make, options):
    with pytest.raises(mm.ModelError, match=next(iter(options))):
        make(**options)
