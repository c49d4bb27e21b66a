"""Quantities of the population, against a population of half a million and against closed forms."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from corrections import REPLICATES, cohort
from lifelines import CoxPHFitter
from matplotlib.figure import Figure
from populations import answers, people, truths
from scipy import stats

import mismeasure as mm

FORMULA, OPTIONS = "y ~ x + z + group", {"family": "binomial", "errors": REPLICATES}


@pytest.fixture(scope="module")
def fit():
    return mm.fit(FORMULA, people(np.random.default_rng(1), 3000), **OPTIONS)


def test_each_quantity_is_near_its_truth(fit):
    table = answers(fit)
    assert (abs(table["q50"] - list(truths().values())) < 3 * table["sd"]).all()
    assert table["sd"].drop(7).max() < 0.06 and answers(fit).equals(table)


def test_a_skewed_exposure_keeps_its_skew():
    fit = mm.fit(FORMULA, people(np.random.default_rng(2), 1500, True, 0.3), **OPTIONS)
    table = answers(fit)
    assert (abs(table["q50"] - list(truths(True, 0.3).values())) < 3 * table["sd"]).all()


def test_a_median_has_the_error_that_normal_theory_gives_it():
    """Counting the imputations' noise twice would make it 1.3 times that."""
    rng, rows = np.random.default_rng(3), 2000
    data = {"w": rng.normal(rng.normal(size=rows), 0.65), "y": rng.normal(size=rows)}
    fit = mm.fit("y ~ x", data, errors={"x": mm.Classical("w", sd=0.65)})
    assert 1 < fit.quantiles("x", 0.5)["sd"].iloc[0] / (np.std(data["w"]) / rows**0.5) < 1.2


def test_without_error_a_share_has_the_bootstraps_beta_law():
    data = cohort(1, 200)
    fit, count = mm.fit("y ~ x", data, errors={"x": mm.Missing()}), (data.x > 1).sum()
    row = fit.share("x", above=1, level=0.9).loc["above 1"]
    assert row[["q5", "q50", "q95"]].tolist() == pytest.approx(
        stats.beta.ppf([0.05, 0.5, 0.95], count, 200 - count), abs=0.006
    )
    parts = fit.share("x", below=-1), fit.share("x", above=-1, below=1)
    assert row["mean"] + sum(part["mean"].iloc[0] for part in parts) == pytest.approx(1)


def test_the_density_undoes_the_error(fit):
    table = fit.density("x")
    grid, width = table.index.to_numpy(), np.diff(table.index)[0]
    variances = [np.cov(grid, aweights=table[column], ddof=0) for column in ("mean", "measured")]
    assert table["mean"].sum() * width == pytest.approx(1, abs=0.01)
    assert variances[1] - variances[0] == pytest.approx(0.49, abs=0.08)
    assert np.array_equal(fit.plot("density", figure=Figure()).axes[0].lines[1].get_ydata(), table["measured"])


def test_the_trend_of_a_line_is_its_slope_and_a_spline_may_bend(fit):
    table = fit.categories("x", [0, 1], reference=2)
    assert list(table.index) == ["below 0", "0 to 1", "1 or more", "trend, per 1"] and table["q50"].iloc[1] == 1
    assert (
        table["q50"].iloc[-1] == pytest.approx(fit.ratio("x")["q50"].iloc[0], rel=0.003) and table["p"].iloc[-1] < 1e-9
    )
    data = cohort(4, 600).assign(y=lambda d: np.random.default_rng(0).normal(d.x**2))
    table = mm.fit("y ~ x + I(x ** 2)", data, errors=REPLICATES).categories("x", [-1, 1])
    means = data.x.pow(2).groupby(np.digitize(data.x, [-1, 1])).mean()
    assert (abs(table["mean"][1:3].to_numpy() - (means[1:] - means[0])) < 3 * table["sd"][1:3].to_numpy()).all()
    assert table["p"].iloc[1] < 1e-6 and table["p"].iloc[-1] > 0.01


def test_a_standardised_factor_is_the_mean_of_statsmodels_predictions():
    data = people(np.random.default_rng(5), 1500).assign(group=lambda d: np.where(d.group, "b", "a"))
    fit, theirs = mm.fit("y ~ truth * group", data, family="binomial"), smf.logit("y ~ truth * group", data).fit(disp=0)
    risks = [theirs.predict(data.assign(group=level)).mean() for level in "ab"]
    assert fit.standardise("group")["mean"].tolist() == pytest.approx(risks, abs=0.002)
    ratio = fit.standardise("group", "a", scale="ratio", reference="b")
    assert ratio["q50"]["a"] == pytest.approx(risks[0] / risks[1], rel=0.01)


def test_standardised_survival_is_the_mean_of_lifelines_curves():
    data = cohort(6, 500, "cox")[["y", "d", "x", "z"]]
    theirs = CoxPHFitter().fit(data, "y", "d")
    wanted = [theirs.predict_survival_function(data.assign(x=x), [0.3, 0.8]).mean(axis=1) for x in (-1, 1)]
    table = mm.fit("Surv(y, d) ~ x + z", data, family="cox").standardise(
        "x", [-1, 1], time=[0.3, 0.8], scale="survival"
    )
    assert table["q50"].to_numpy() == pytest.approx(np.ravel(wanted), abs=0.006)


def test_a_person_with_many_rows_counts_once():
    rng = np.random.default_rng(7)
    x = np.exp(rng.normal(size=150))
    person = np.repeat(np.arange(150), np.where(x > 1, 6, 2))
    first, second = (x * np.exp(rng.normal(0, 0.2, (2, 150))))[:, person]
    data = {"id": person, "w1": first, "w2": second}
    data["y"] = rng.normal(np.log(x[person]) + rng.normal(size=150)[person])
    fit = mm.fit("y ~ log(x) + (1 | id)", data, errors={"x": mm.Classical(["w1", "w2"], by="id", transform="log")})
    row = fit.share("x", above=1).iloc[0]
    assert row["mean"] == pytest.approx((x > 1).mean(), abs=0.03) and row["sd"] == pytest.approx(
        0.5 / 150**0.5, rel=0.15
    )
    assert fit.reliability("x")["q50"]["reliability"] == pytest.approx(1 / 1.04, abs=0.02)
    doubled = fit.standardise("x", [1, 2], scale="difference")["mean"][2]
    assert doubled == pytest.approx(fit.difference("x", fold=2)["mean"].iloc[0], abs=0.005)


def test_a_misclassified_variable_has_the_prevalence_of_rogan_and_gladen():
    rng = np.random.default_rng(8)
    data = pd.DataFrame({"w": rng.binomial(1, np.where(rng.random(1000) < 0.2, 0.8, 0.1)), "y": rng.normal(size=1000)})
    fit = mm.fit("y ~ x", data, errors={"x": mm.Misclassified("w", sensitivity=0.8, specificity=0.9)})
    row = fit.share("x").loc[1]
    assert row["mean"] == pytest.approx((data.w.mean() - 0.1) / 0.7, abs=0.003)
    assert row["sd"] == pytest.approx(data.w.sem() / 0.7, rel=0.1)
    with pytest.raises(mm.ModelError, match="has levels"):
        fit.quantiles("x")


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda fit: fit.quantiles("z"), "no true variable 'z'"),
        (lambda fit: fit.quantiles("x", 90), "between 0 and 1"),
        (lambda fit: fit.quantiles("x", by="truth"), "knows nothing of 'truth'"),
        (lambda fit: fit.quantiles("x", by="z"), "few levels"),
        (lambda fit: fit.share("x"), "Give a threshold"),
        (lambda fit: fit.share("x", above=2, below=1), "between them"),
        (lambda fit: fit.categories("x", [40]), "Hardly anyone has x 40 or more"),
        (lambda fit: fit.categories("x", 140), r"or a list, as in \[140\]"),
        (lambda fit: fit.standardise("x"), "Give the values"),
        (lambda fit: fit.standardise("x", 1, time=3), "Survival curves need"),
        (lambda fit: fit.standardise("x", 1, reference=0), "goes with scale"),
    ],
)
def test_refusals_name_their_cause(fit, call, words):
    with pytest.raises(mm.MismeasureError, match=words):
        call(fit)
