import numpy as np
import pytest
import statsmodels.formula.api as smf

import mismeasure as mm


def words(fit):
    return " ".join(str(fit).split())


def test_it_accounts_for_every_row_and_sets_the_naive_fit_beside(data):
    data.iloc[:7, data.columns.get_loc("y")] = np.nan
    errors, kept = {"x": mm.Classical(["w1", "w2"])}, data[data.smoke.notna()]
    fit = mm.fit("y ~ x + smoke", data, errors=errors, missing="drop", priors={"sigma": mm.PCPrecision(3, 0.05)})
    text, medians = words(fit), fit.summary()["q50"]
    assert f"{len(kept)} of 300 rows used. Dropped {300 - len(kept)} rows with an empty cell in smoke." in text
    assert f"No outcome in {kept.y.isna().sum()} rows" in text
    assert f"{kept.w2.isna().sum()} with one reading, {kept.w2.count()} with several readings" in text
    assert f"One reading of x: {1 / (1 + (medians['x~error_sd'] / medians['x~sigma']) ** 2):.0%}" in text
    assert "Stated priors sigma PCPrecision(3, 0.05)" in text and "default prior bounds" not in text
    assert "x~Intercept" not in text and fit.describe().count("x~Intercept") == 2
    slope = next(line.split() for line in str(fit).splitlines() if line.startswith("  x  "))
    ordinary = smf.ols("y ~ x + smoke", kept.assign(x=kept[["w1", "w2"]].mean(axis=1))).fit()
    assert float(slope[1]) == pytest.approx(fit.summary().loc["x", "mean"], abs=1e-3)
    assert float(slope[5]) == pytest.approx(ordinary.params["x"], abs=2e-3)


@pytest.mark.parametrize(
    ("formula", "errors", "expected"),
    [
        ("y ~ x", {"x": mm.Berkson("w1", sd=0.5)}, "x~berkson_sd fixed at 0.5"),
        ("y ~ x", {"x": mm.Classical("w2", surrogates="w1")}, "300 rows and takes as exact: w1."),
        ("y ~ truth", {"truth": mm.Censored(4)}, "truth as recorded, or its limit"),
        ("y ~ z", {"y": mm.Classical(sd=0.3)}, "300 rows and takes as exact: y."),
        ("y ~ x", {"x": mm.Misclassified("case", sensitivity=0.9, specificity=0.9)}, "may be misclassified by case"),
        ("y ~ z + (1 | site)", {}, "Random effect site: 20 levels."),
    ],
)
def test_it_describes_each_design(data, formula, errors, expected):
    assert expected in words(mm.fit(formula, data, errors=errors))


def test_separation_is_finite_and_says_that_the_prior_bounds_it(data):
    fit = mm.fit("case ~ z", data.assign(case=data.z > 0), family="binomial")
    assert np.isfinite(fit.summary()).all(axis=None)
    assert "say little about z" in words(fit) and "default prior bounds" in words(fit)


def test_it_leads_with_the_answer_and_then_any_failed_check(data):
    data = data.assign(w2=data.w2 + 0.35)
    fit = mm.fit("case ~ x + z", data, family="binomial", errors={"x": mm.Classical(["w1", "w2"])}, adapt=False)
    _, answer, failed, *_ = str(fit).split("\n\n")
    median, low, high = fit.ratio("x").iloc[0, [3, 2, 4]]
    naive = np.exp(fit.naive_summary().loc["x", "q50"])
    assert answer.startswith("Odds ratios, after and before")
    assert f"x per 1 {median:.2f} ({low:.2f}, {high:.2f}) {naive:.2f} (" in " ".join(answer.split())
    assert failed.startswith("Checks that failed\n  Bias of x")


@pytest.mark.parametrize(("share", "has_naive"), [(0.02, True), (0.4, False)])
def test_a_handful_of_complete_rows_makes_no_naive_fit(share, has_naive):
    rng = np.random.default_rng(0)
    z = rng.normal(size=(8, 500))
    data = {f"z{k}": np.where(rng.random(500) < share, np.nan, z[k]) for k in range(8)}
    fit = mm.fit("y ~ " + " + ".join(data), data | {"y": rng.normal(z[0])}, missing="model")
    assert (fit.naive_summary() is not None) == has_naive
    assert has_naive or "are too few for 9 coefficients" in " ".join(str(fit).split())
