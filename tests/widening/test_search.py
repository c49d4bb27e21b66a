"""Default fits of studies whose model is wrong, against the same regression on the true values."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from departures import STUDIES, Draw, simulate
from scipy.special import expit

import mismeasure as mm
from mismeasure.study.study import compile_study
from mismeasure.widening.search import widen, widen_terms

ROWS = 1500
FINDINGS = {
    "skewed": "is not normal",
    "two_humps": "mixture of 2 normal classes",
    "skewed_with_known_error": "is not normal",
    "heavy_tailed_error": "are wild",
    "second_reading_is_worse": "not equally precise",
    "second_reading_drifts": "its own shift",
    "error_differs": "error of x changes with g",
    "cases_recall_more": "depends on y",
    "reports_follow_the_outcome": "surrogate with a term",
    "cases_are_classed_otherwise": "depends on y",
    "concentration": "never recorded as negative",
    "overdispersed": "negative binomial",
    "overdispersed_shares": "beta-binomial",
    "clustered": "the level of site",
    "correlated_errors": "are correlated",
    "effect_levels_off": "ns(x, df=4)",
    "log_logistic_times": "frailty",
    "gompertz_times": "free baseline",
}


@cache
def fitted(name):
    study = simulate(name, 0, ROWS)
    return study, mm.fit(**study.arguments)


def findings(fit):
    return " ".join((fit.imputer or fit).study.widenings)


@pytest.mark.parametrize("name", FINDINGS)
def test_the_departure_is_found_and_the_answer_is_that_of_the_true_values(name):
    study, fit = fitted(name)
    row, ideal = fit.summary().loc[study.coefficient], mm.fit(**study.ideal()).summary().loc[study.coefficient]
    assert FINDINGS[name] in findings(fit)
    assert abs(row["mean"] - ideal["mean"]) < 2 * row["sd"] < 8 * ideal["sd"]


@pytest.mark.parametrize("name", ["two_humps", "error_differs", "overdispersed", "correlated_errors"])
def test_the_model_as_written_misses(name):
    study = simulate(name, 0, ROWS)
    fit = mm.fit(**study.arguments, adapt=False)
    row, ideal = fit.summary().loc[study.coefficient], mm.fit(**study.ideal()).summary().loc[study.coefficient]
    assert not findings(fit)
    assert abs(row["mean"] - ideal["mean"]) > 2 * row["sd"]


def test_textbook_data_are_seldom_widened():
    studies = [simulate(name, seed, 500) for name in STUDIES if name.startswith("textbook") for seed in range(10)]
    found = [widen(compile_study(**study.arguments))[0] for study in studies]
    assert sum(bool((study.imputer or study).widenings) for study in found) <= 5  # 3% of 90, plus two sds


@pytest.mark.parametrize("name", ["two_humps", "overdispersed", "clustered", "correlated_errors"])
def test_the_printed_options_state_the_same_model(name):
    study, fit = fitted(name)
    options = " ".join(str(fit).split()).partition("To state this model outright: ")[2].partition("adapt=False")[0]
    stated = mm.fit(**study.arguments | eval(f"dict({options} adapt=False)", {"Classical": mm.Classical}))
    assert (abs(stated.summary()["mean"] - fit.summary()["mean"]) < 0.1 * fit.summary()["sd"]).all()


def test_what_is_stated_is_left_alone():
    arguments = simulate("two_humps", 0, ROWS).arguments | {"errors": {"x": mm.Classical(["w1", "w2"], classes=1)}}
    assert "not normal" not in " ".join(widen(compile_study(**arguments))[0].widenings)
    arguments = simulate("clustered", 0, ROWS).arguments | {"errors": {"x": mm.Classical(["w1", "w2"], given="z")}}
    assert "site" not in " ".join(widen(compile_study(**arguments))[0].widenings)


def test_a_concentration_is_never_imputed_as_negative():
    _, fit = fitted("concentration")
    assert min(table["x"].min() for table in fit.impute(20)) > 0
    assert fit.true_values("x")["q2.5"].min() > 0


def test_a_concentration_that_is_not_lognormal_keeps_its_slope():
    study, fit = fitted("concentration")
    found, ideal = fit.summary().loc["x"], mm.fit(**study.ideal()).summary().loc["x"]
    assert "skewed" in fit.study.widenings[-1] and abs(found["mean"] - ideal["mean"]) < 0.3 * found["sd"]


def test_a_column_of_many_zeros_keeps_its_slope_and_its_sign():
    rng = np.random.default_rng(0)
    x = np.round(rng.gamma(3, 5, 1000)) * (rng.random(1000) < 0.3)
    data = {"x": np.where(rng.random(1000) < 0.7, x, np.nan), "y": rng.normal(0.1 * x)}
    fit = mm.fit("y ~ x", data, missing="model")
    found, ideal = fit.summary(), mm.fit("y ~ x", data | {"x": x}).summary()
    assert (abs(found["mean"] - ideal["mean"]) / found["sd"]).max() < 2
    assert min(table["x"].min() for table in fit.impute(5)) == 0


@pytest.mark.parametrize("name", ["two_humps", "concentration", "correlated_errors", "effect_levels_off"])
def test_a_widened_fit_is_saved_whole(name, tmp_path):
    study, fit = fitted(name)
    fit.save(tmp_path / "fit.nc")
    loaded, new = mm.load(tmp_path / "fit.nc"), study.arguments["data"].head(4)
    assert str(loaded) == str(fit)
    pd.testing.assert_frame_equal(loaded.predict(new), fit.predict(new))
    pd.testing.assert_frame_equal(loaded.true_values("x"), fit.true_values("x"))


@pytest.mark.parametrize("method", ["ml", mm.MI(10)])
def test_likelihood_and_imputation_use_the_wider_model(method):
    study, fit = fitted("overdispersed")
    row, found = fit.summary().loc["x"], mm.fit(**study.arguments, method=method, seed=0).summary()
    assert "size" in found.index
    assert abs(found.loc["x"].iloc[0] - row["mean"]) < 0.7 * row["sd"]


def test_a_projection_is_what_imputing_and_pooling_give():
    study, fit = fitted("log_logistic_times")
    row, pooled = fit.summary().loc["x"], mm.fit(**study.arguments, method=mm.MI(60), seed=0).summary().loc["x"]
    assert list(fit.summary().index) == list(mm.fit(**study.arguments, adapt=False).summary().index)
    assert abs(pooled.iloc[0] - row["mean"]) < 0.3 * row["sd"]
    assert 0.85 < row["sd"] / pooled.iloc[1] < 1.35
    with pytest.raises(mm.ModelError, match=r"contradict the form.*'bayes' or 'mi'"):
        mm.fit(**study.arguments, method="ml")


def test_a_clustered_binary_variable_gets_the_random_effect():
    rng, site = np.random.default_rng(0), np.arange(600) // 20
    x = rng.binomial(1, expit(rng.normal(0, 2, 30)[site]))
    data = {"x": np.where(rng.random(600) < 0.7, x, np.nan), "site": site, "y": rng.normal(x)}
    study = widen(compile_study("y ~ x + (1 | site)", data, missing="model"))[0]
    assert "x~sd(site)" in study.parameters


def test_new_rows_need_no_time_of_entry():
    draw = Draw(0, 600)
    entry = draw.rng.uniform(0, 3, 600)
    x = draw.rng.normal(entry)
    columns = draw.events(draw.rng.exponential(np.exp(-0.4 * x)), "cox")
    columns |= {"t": entry + columns["t"], "entry": entry, "formula": "Surv(entry, t, d) ~ x + z"}
    fit, new = mm.fit(**draw.replicated(x, **columns).arguments), pd.DataFrame({"w1": [1.0, 1.0], "z": 0.0})
    early, late = fit.predict(new.assign(entry=[0.2, 2.8]))["mean"]
    assert "the time of entry" in findings(fit)
    assert early < fit.predict(new)["mean"].iloc[0] < late


def test_a_known_sd_may_be_a_numpy_number():
    study = simulate("skewed_with_known_error", 0, 300)
    fit = mm.fit(**study.arguments | {"errors": {"x": mm.Classical("w", sd=np.float64(0.6))}})
    assert "is not normal" in findings(fit)


@pytest.mark.parametrize(("trend", "given"), [(0.0, "(1 | g)"), (1.2, "(1 + time | g)")])
def test_small_groups_get_a_trend_only_if_they_have_one(trend, given):
    for seed in range(5):
        rng = np.random.default_rng(seed)
        g, time = np.arange(2000) // 4, np.tile(np.linspace(-1, 1, 4), 500)
        x = rng.normal(rng.normal(size=500)[g] + time * rng.normal(0, trend, 500)[g])
        data = {"g": g, "time": time, "w": rng.normal(x, 0.5), "y": rng.normal(x)}
        study = compile_study("y ~ x + time + (1 + time | g)", data, errors={"x": mm.Classical("w", sd=0.5)})
        assert widen_terms(study).variables["x"].error.options["given"] == f". + {given}"


def test_an_imputer_supplies_the_draws_and_is_never_dropped():
    arguments = simulate("effect_levels_off", 0, ROWS).arguments
    fit = mm.fit(**arguments)
    drawn, table = fit.draws(400, seed=0, include="x").filter(like="true("), fit.true_values("x")
    assert fit.imputer and np.std((drawn.mean().to_numpy() - table["mean"]) / table["sd"]) < 0.07
    with pytest.raises(mm.ModelError, match=r"bends.*adapt=False"):
        mm.fit(**arguments, strategy="laplace")


def test_data_from_seed_zero_owe_nothing_to_the_screens_own_draws():
    rng = np.random.default_rng(0)
    z = rng.normal(size=10_000)
    x = rng.normal(0.5 * z)
    data = {"z": z, "w": rng.normal(x, 0.7), "y": rng.binomial(1, expit(x - 0.5 * z))}
    study = compile_study("y ~ x + z", data, family="binomial", errors={"x": mm.Classical("w", sd=0.7)})
    assert abs(np.corrcoef(widen(study)[1].draws["x"][0] - x, z)[0, 1]) < 0.04
