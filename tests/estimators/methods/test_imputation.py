"""Imputations, and Rubin's rules."""

import numpy as np
import pandas as pd
import pytest
from corrections import REPLICATES, cohort, estimates
from scipy import stats

import mismeasure as mm


def test_pool_follows_rubins_rules():
    values, errors = np.array([1.0, 1.4, 0.7, 1.1]), np.array([0.3, 0.35, 0.28, 0.31])
    within, between = np.mean(errors**2), 1.25 * values.var(ddof=1)
    total, ratio = within + between, between / within
    degrees = 3 * (1 + 1 / ratio) ** 2
    reach = stats.t.ppf(0.975, degrees) * total**0.5
    wanted = [1.05, total**0.5, 1.05 - reach, 1.05, 1.05 + reach, degrees, (ratio + 2 / (degrees + 3)) / (ratio + 1)]
    assert mm.pool(values, errors).iloc[0].tolist() == pytest.approx(wanted)
    observed = 21 / 23 * 20 * within / total
    assert mm.pool(values, errors, df=20)["df"].iloc[0] == pytest.approx(1 / (1 / degrees + 1 / observed))


def test_identical_analyses_have_no_missing_information():
    row = mm.pool([{"a": 2.0}] * 3, [{"a": 0.5}] * 3).loc["a"]
    assert row[["sd", "q97.5", "df", "fmi"]].tolist() == pytest.approx([0.5, 2.97998, np.inf, 0], abs=1e-5)


@pytest.mark.parametrize(
    "arguments",
    [
        ([1.0], [1.0]),
        ([1, 2], [1]),
        ([1, np.nan], [1, 1]),
        ([1, 2], [1, -1]),
        ([1, 2],),
        ([{"a": 1}, {"b": 1}],) * 2,
        (["a", "b"], [1, 1]),
    ],
)
def test_pool_refuses_what_does_not_match(arguments):
    with pytest.raises(mm.DataError):
        mm.pool(*arguments)


def test_imputations_keep_to_their_limits_labels_and_rows():
    data = cohort(1).assign(x=lambda d: np.exp(d.x), low=lambda d: d.x < 0.7, note="kept")
    data = data.assign(smokes=np.where(data.z > 0, "often", "never")).set_axis(np.arange(300) + 1000)
    data.loc[data.index[:30], "smokes"] = None
    errors = {"x": mm.Censored(0.7, flag="low", lower=0.1, transform="log"), "smokes": mm.Missing()}
    fit = mm.fit("y ~ log(x) + smokes", data, errors=errors)
    first, second = fit.impute(2, seed=1)
    assert first.index.equals(data.index) and (first.note == "kept").all()
    assert first.x[data.low].between(0.1, 0.7).all() and (first.x != second.x)[data.low].all()
    assert first.x[~data.low].to_numpy() == pytest.approx(data.x[~data.low].to_numpy())
    assert set(first.smokes) == {"often", "never"} and first.smokes.iloc[30:].equals(data.smokes.iloc[30:])
    pd.testing.assert_frame_equal(first, fit.impute(2, seed=1)[0])
    assert "note" not in fit.study.rows.source.used


def test_other_packages_analyses_of_the_imputations_pool_to_the_same_answer():
    api, data = pytest.importorskip("statsmodels.formula.api"), cohort(2, family="binomial")
    options = {"family": "binomial", "errors": REPLICATES}
    bayes, ours = mm.fit("y ~ x + z", data, **options), mm.fit("y ~ x + z", data, method=mm.MI(30), seed=4, **options)
    theirs = mm.pool((api.logit("y ~ x + z", one).fit(disp=0) for one in bayes.impute(30, seed=4)), df=297)
    pd.testing.assert_frame_equal(ours.summary().join(ours.pooling), theirs, rtol=2e-3, atol=1e-4)
    assert (np.abs(estimates(ours) - estimates(bayes)) < 0.4 * estimates(bayes, column="sd")).all()


def test_cox_as_the_analysis_model_agrees_with_lifelines():
    lifelines, data = pytest.importorskip("lifelines"), cohort(3, family="weibull")
    options = {"family": "cox", "errors": REPLICATES}
    completed = mm.fit("Surv(y, d) ~ x + z", data, **options).impute(5, seed=2)
    theirs = mm.pool(lifelines.CoxPHFitter().fit(one[["y", "d", "x", "z"]], "y", "d") for one in completed)
    ours = mm.fit("Surv(y, d) ~ x + z", data, method=mm.MI(5), seed=2, **options)
    assert (np.abs(estimates(ours, "xz") - theirs["mean"]) < 0.25 * theirs["sd"]).all()
