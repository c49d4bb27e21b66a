"""Each design's equations, at an arbitrary point, against its density written out with scipy."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

import mismeasure as mm
from mismeasure.study.study import compile_study


def normal(values, mean, sd):
    return np.nansum(stats.norm.logpdf(values, mean, sd))


def exposure(at, data, latent="x"):
    return normal(at.v[latent], at.p["x~Intercept"] + at.p["x~z"] * data.z, at.p["x~sigma"])


def indirect(at, data, column, true):
    mean = at.p[f"{column}~Intercept"] + at.p[f"{column}~x"] * true + at.p.get(f"{column}~z", 0) * data.z
    return normal(data[column], mean, at.p[f"{column}~sigma"])


@pytest.fixture
def build(data, point):
    def at(error, frame=data, formula="y ~ x + z", **options):
        return point(compile_study(formula, frame, errors={"x": error}, **options).model)

    return at


def test_replicates_with_shifts_weights_and_a_differential_sd(data, build):
    at = build(mm.Classical(["w1", "w2"], shift=True, precision_weights="se", differential="h"))
    sd = np.where(data.h == "u", at.p["x~error_sd[h=u]"], at.p["x~error_sd[h=v]"]) / np.sqrt(data.se)
    readings = normal(data.w1, at.v["x"], sd) + normal(data.w2, at.v["x"] + at.p["x~shift[w2]"], sd)
    assert at.log_density() == pytest.approx(exposure(at, data) + readings)


def test_validation_reveals_a_differential_bias(data, build):
    at = build(mm.Classical("w1", validation="gold", differential="d"))
    sd = np.where(data.d, at.p["x~error_sd[d=1]"], at.p["x~error_sd[d=0]"])
    np.testing.assert_array_equal(at.latents["x"].known, data.gold)
    readings = normal(data.w1, at.v["x"] + at.p["x~shift[d=1]"] * data.d, sd)
    assert at.log_density() == pytest.approx(exposure(at, data) + readings)


def test_a_known_sd_of_zero_is_exact(data, build):
    data.loc[:9, "se"] = 0
    at = build(mm.Classical("w1", sd="se"))
    np.testing.assert_array_equal(at.latents["x"].known, data.w1.where(data.se == 0))
    assert at.log_density() == pytest.approx(exposure(at, data) + normal(data.w1[10:], at.v["x"][10:], data.se[10:]))


def test_long_readings_equal_wide_ones(data, build):
    data["id"] = [f"p{k}" for k in range(len(data))]
    long = data.melt("id", ["w1", "w2"], value_name="w").dropna().sample(frac=1, random_state=0)
    wide = build(mm.Classical(["w1", "w2"])).log_density()
    for by in ("id", None):
        assert build(mm.Classical("w", readings=long, by=by)).log_density() == pytest.approx(wide)


def test_a_shared_value_counts_its_reading_once(data, build):
    at = build(mm.Classical("dose", sd=0.3, by="site"))
    expected = normal(at.v["x"], at.p["x~Intercept"], at.p["x~sigma"]) + normal(data.dose[::10], at.v["x"], 0.3)
    assert at.log_density() == pytest.approx(expected)
    np.testing.assert_allclose(
        at.predictor(), at.p["Intercept"] + at.p["x"] * at.v["x"][data.site] + at.p["z"] * data.z
    )


def test_an_external_study_shares_only_the_error(data, build):
    main, other = data[["y", "z", "w1", "m"]][:70], data[["z", "w1", "w2", "m"]][70:]
    at = build(mm.Classical(["w1", "w2"], surrogates="m", external=other), main)
    p, x, theirs = at.p, at.v["x"], at.v["x[external]"]
    expected = exposure(at, main) + normal(main.w1, x, p["x~error_sd"]) + indirect(at, main, "m", x)
    expected += normal(theirs, p["x[external]~Intercept"] + p["x[external]~z"] * other.z, p["x[external]~sigma"])
    expected += normal(other[["w1", "w2"]].T, theirs, p["x~error_sd"]) + indirect(at, other, "m", theirs)
    assert at.log_density() == pytest.approx(expected)


@pytest.mark.parametrize("options", [{}, {"berkson_ratio": 0.5}, {"berkson_sd": 0}])
def test_mixture(data, build, options):
    at = build(mm.Mixture("w1", instruments="m", surrogates={"q": ""}, **options))
    latent = "x" if options == {"berkson_sd": 0} else "x[L]"
    expected = exposure(at, data, latent) + normal(data.w1, at.v[latent], at.p["x~error_sd"])
    expected += indirect(at, data, "m", at.v[latent]) + indirect(at, data, "q", at.v["x"])
    if latent != "x":
        expected += normal(at.v["x"], at.v[latent], 0.5 * at.p["x~error_sd"] if options else at.p["x~berkson_sd"])
    assert "q~z" not in at.p
    assert at.log_density() == pytest.approx(expected)


def test_berkson_with_a_line_and_exact_rows(data, build):
    data.loc[:9, "se"] = 0
    at = build(mm.Berkson("w1", sd="se", intercept=1, slope=2))
    np.testing.assert_allclose(at.latents["x"].known, (1 + 2 * data.w1).where(data.se == 0))
    assert at.log_density() == pytest.approx(normal(at.v["x"][10:], 1 + 2 * data.w1[10:], data.se[10:]))
    at = build(mm.Berkson("w1", intercept=None, slope=None, validation="gold"))
    mean = at.p["x~Intercept"] + at.p["x~w1"] * data.w1
    assert at.log_density() == pytest.approx(normal(at.v["x"], mean, at.p["x~berkson_sd"]))


def test_every_way_to_write_a_limit_gives_the_same_bounds(data, build):
    written = data.level.astype(object).where(~data.below, "<4.5")
    cases = [
        (mm.Censored(4.5, flag="below", lower=1), data.level),
        (mm.Censored("lod", flag="word", lower=1), data.level.astype(object).where(~data.below, "ND")),
        (mm.Censored(lower=1), written),
        (mm.Censored(lower=1), written.astype(str)),
        (mm.Censored(4.5, lower=1), data.level.fillna(0)),
    ]
    for error, cells in cases:
        latent = build(error, data.assign(x=cells, lod=4.5, word=np.where(data.below, "Yes", "no"))).latents["x"]
        np.testing.assert_array_equal(latent.known, data.level)
        np.testing.assert_array_equal(latent.upper, np.where(data.below, 4.5, np.inf))
        np.testing.assert_array_equal(latent.lower, np.where(data.below, 1, -np.inf))
        assert ((latent.guess > latent.lower) & (latent.guess < latent.upper)).all()


def test_a_censored_reading_is_a_bounded_latent_on_the_log_scale(data, build):
    at = build(mm.Classical("level", sd=0.05, limit=4.5, flag="below", transform="log"))
    (name,) = set(at.latents) - {"x"}
    np.testing.assert_array_equal(at.latents[name].upper, np.where(data.below, np.log(4.5), np.inf))
    readings = normal(np.log(data.level), at.v["x"], 0.05) + normal(at.v[name], at.v["x"], 0.05)
    assert at.log_density() == pytest.approx(exposure(at, data) + readings)


def test_misclassification_that_differs_by_outcome(data, build):
    at = build(mm.Misclassified("test", validation="smoke", differential="d"), formula="d ~ x + z", family="binomial")
    sensitivity, specificity = (
        data.d.map(lambda d, k=k: at.p[f"x~{k}[d={d}]"]) for k in ("sensitivity", "specificity")
    )
    expected = stats.bernoulli.logpmf(data.test, np.where(at.v["x"], sensitivity, 1 - specificity)).sum()
    expected += stats.bernoulli.logpmf(at.v["x"], expit(at.p["x~Intercept"] + at.p["x~z"] * data.z)).sum()
    assert at.log_density() == pytest.approx(expected)


def test_a_mismeasured_outcome_is_a_latent_whose_law_is_the_formula(data, point):
    at = point(compile_study("y ~ z", data, errors={"y": mm.Classical(sd="se")}).model)
    expected = normal(at.v["y"], at.p["Intercept"] + at.p["z"] * data.z, at.p["sigma"]) + normal(
        data.y, at.v["y"], data.se
    )
    assert at.log_density(without=()) == pytest.approx(expected)


def test_true_covariates_are_chained_binary_first(data):
    errors = {"v": mm.Classical(["v1", "v2"]), "x": mm.Classical(["w1", "w2"], transform="log"), "smoke": mm.Missing()}
    names = [p.name for p in compile_study("y ~ x + v + smoke + z + x:z", data, errors=errors).model.parameters]
    assert names == [
        *("Intercept", "x", "v", "smoke", "z", "x:z", "sigma", "smoke~Intercept", "smoke~z"),
        *("x~Intercept", "x~z", "x~smoke", "x~sigma", "x~error_sd"),
        *("v~Intercept", "v~z", "v~smoke", "v~log(x)", "v~sigma", "v~error_sd"),
    ]


def test_an_explicit_given_reorders_the_defaults(data):
    errors = {"x": mm.Classical(["w1", "w2"], given="v"), "v": mm.Classical(["v1", "v2"])}
    names = {p.name for p in compile_study("y ~ x + v", data, errors=errors).model.parameters}
    assert "x~v" in names and "v~x" not in names


def test_random_coefficients_are_jointly_normal(data, point):
    correlations = {"cor(Intercept,z|site)": 0.3, "cor(Intercept,se|site)": -0.4, "cor(z,se|site)": 0.5}
    model = compile_study("y ~ 0 + (1 + z + se | site)", data).model
    at, keys = point(model, **correlations), ("site", "z|site", "se|site")
    effects, sds = np.array([at.v[f"effect({key})"] for key in keys]).T, np.array([at.p[f"sd({key})"] for key in keys])
    covariance = np.array([[1, 0.3, -0.4], [0.3, 1, 0.5], [-0.4, 0.5, 1]]) * np.outer(sds, sds)
    assert at.log_density() == pytest.approx(stats.multivariate_normal(cov=covariance).logpdf(effects).sum())
    np.testing.assert_allclose(
        at.predictor(), (effects[data.site] * data.assign(one=1)[["one", "z", "se"]]).sum(axis=1)
    )
    assert np.isnan(point(model, **dict(zip(correlations, (0.9, -0.9, 0.9)))).log_density())


def test_a_random_effect_in_given_and_one_fixed_at_zero(data, build):
    at = build(mm.Classical("w1", sd=0.5, given="(1 | site)"), formula="y ~ x + (1 | site)", priors={"sd(site)": 0})
    effect = at.v["x~effect(site)"]
    expected = normal(effect, 0, at.p["x~sd(site)"]) + normal(data.w1, at.v["x"], 0.5)
    assert set(at.v) == {"x", "x~effect(site)"}
    assert at.log_density() == pytest.approx(
        expected + normal(at.v["x"], at.p["x~Intercept"] + effect[data.site], at.p["x~sigma"])
    )


def test_a_structured_effect_has_levels_that_no_row_has(data, point):
    edges = pd.DataFrame({"a": np.arange(-1, 11), "b": np.arange(12)})
    at = point(compile_study("y ~ 0", data, effects={"site": mm.Besag(edges)}).model)
    np.testing.assert_array_equal(at.predictor(), at.v["site"][data.site + 1])


def test_cox_knots_respect_ties_in_each_stratum(data):
    data["t"] = np.ceil(data.t * 4)
    study = compile_study("Surv(t, d) ~ z + strata(h)", data, family="cox", pieces=4)
    priors = {p.name: p.prior for p in study.model.parameters}
    for (level, rows), knots in zip(data.groupby("h"), study.outcome.likelihood.knots, strict=True):
        events = rows.t[rows.d == 1]
        assert set(knots[1:]) <= set(events) and knots[-1] == events.max() and (np.diff(knots) > 0).all()
        rate = events.between(knots[1], knots[2], "right").sum() / (rows.t.clip(knots[1], knots[2]) - knots[1]).sum()
        assert priors[f"baseline[{level},2]"].mean == pytest.approx(np.log(rate))
    assert "Intercept" not in priors
