import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit
from studies import NAMES, REPLICATES, arguments, cohort, fitted, new_rows

import mismeasure as mm

KNOWN = {"Intercept": 0.2, "x": 0.9, "z": -0.4, "x~Intercept": 0.1, "x~z": 0.5, "x~sigma": 1.1, "x~error_sd": 0.6}
NEW = pd.DataFrame({"z": [0.3, -1.0, 2.0], "w1": [1.5, -0.5, np.nan], "w2": [0.5, np.nan, np.nan]}, ["a", "b", "c"])
NODES, WEIGHTS = np.polynomial.hermite_e.hermegauss(60)
WEIGHTS = WEIGHTS / WEIGHTS.sum()


def known_predictor():
    """The normal law of the predictor in NEW, at the KNOWN parameters."""
    precision = 1.1**-2 + NEW[["w1", "w2"]].count(axis=1) / 0.36
    x = ((0.1 + 0.5 * NEW.z) / 1.1**2 + NEW[["w1", "w2"]].sum(axis=1) / 0.36) / precision
    return (0.2 + 0.9 * x - 0.4 * NEW.z).to_numpy(), 0.9 / np.sqrt(precision.to_numpy())


def with_known(outcome, family, **more):
    return mm.fit(f"{outcome} ~ x + z", cohort(), family=family, errors=REPLICATES, priors=KNOWN | more)


def assert_close(got, want, share):
    """Within this share of each row's standard deviation."""
    assert got.index.equals(want.index)
    assert ((got - want).abs().to_numpy() <= share * want[["sd"]].to_numpy() + 1e-9).all()


def test_gaussian_means_and_outcomes_match_the_closed_form():
    fit, (mean, sd) = with_known("y", "gaussian", sigma=0.8), known_predictor()
    for scale, spread in (("mean", sd), ("outcome", np.hypot(sd, 0.8))):
        want = np.column_stack([mean, spread, mean - 1.96 * spread, mean, mean + 1.96 * spread])
        got = fit.predict(NEW, scale=scale)
        assert_close(got, pd.DataFrame(want, NEW.index, got.columns), 0.02 if scale == "mean" else 0.08)


def test_a_risk_averages_over_the_true_value():
    got, (mean, sd) = with_known("case", "binomial").predict(NEW), known_predictor()
    np.testing.assert_allclose(got["mean"], expit(mean[:, None] + sd[:, None] * NODES) @ WEIGHTS, atol=5e-4)
    np.testing.assert_allclose(got["q97.5"], expit(mean + 1.96 * sd), atol=3e-3)


def test_weibull_survival_averages_over_the_true_value():
    got, (mean, sd) = with_known("Surv(t, d)", "weibull", shape=1.3).survival(NEW, [0, 0.5, 2]), known_predictor()
    for time in (0, 0.5, 2):
        want = np.exp(-(time**1.3) * np.exp(mean[:, None] + sd[:, None] * NODES)) @ WEIGHTS
        np.testing.assert_allclose(got["mean"].xs(time, level="time"), want, atol=1e-3)


def test_cox_survival_follows_breslow_within_each_stratum():
    from lifelines import CoxPHFitter

    data, new = cohort(1500), pd.DataFrame({"z": [0.0, 1.0], "arm": ["a", "c"]})
    got = mm.fit("Surv(t, d) ~ z + strata(arm)", data, family="cox").survival(new, [0.5, 2.0, 4.0])
    peer = CoxPHFitter().fit(data[["t", "d", "z", "arm"]], "t", "d", strata="arm")
    want = peer.predict_survival_function(new, [0.5, 2.0, 4.0])
    np.testing.assert_allclose(got["mean"].unstack().T, want[[0, 1]], atol=0.012)


def test_a_value_below_its_limit_follows_the_truncated_law():
    priors = {"Intercept": 0.0, "log(assay)": 1.0, "sigma": 1.0, "assay~Intercept": 0.2, "assay~sigma": 1.1}
    fit = mm.fit("y ~ log(assay)", cohort(), errors={"assay": mm.Censored(transform="log")}, priors=priors)
    got, law = fit.predict({"assay": ["<0.5", "2"]}), stats.truncnorm(-np.inf, (np.log(0.5) - 0.2) / 1.1, 0.2, 1.1)
    np.testing.assert_allclose(got.iloc[0], [law.mean(), law.std(), *law.ppf([0.025, 0.5, 0.975])], atol=0.04)
    np.testing.assert_allclose(got.iloc[1, :2], [np.log(2), 0], atol=1e-12)


def test_a_misclassified_reading_goes_through_bayes_rule():
    error = mm.Misclassified("test", sensitivity=0.9, specificity=0.8, given="")
    priors = {"Intercept": -1.0, "x": 2.0, "x~Intercept": 0.0}
    fit = mm.fit("sick ~ x", cohort(), family="binomial", errors={"x": error}, priors=priors)
    exposed = np.array([0.9 / 1.1, 0.1 / 0.9])
    want = exposed * expit(1) + (1 - exposed) * expit(-1)
    np.testing.assert_allclose(fit.predict({"test": [1, 0]})["mean"], want, atol=1e-3)


def test_true_values_replace_the_readings_and_leave_the_parameters_uncertain():
    fit = fitted("trials")
    got, draws = fit.predict(NEW.assign(x=2.0), scale="link"), fit.draws(40_000, seed=1)
    want = draws["Intercept"].to_numpy()[:, None] + draws[["x", "z"]].to_numpy() @ [[2.0] * 3, NEW.z]
    np.testing.assert_allclose(got["mean"], want.mean(0), atol=0.005)
    np.testing.assert_allclose(got["sd"], want.std(0), rtol=0.03)


@pytest.mark.parametrize("name", NAMES)
def test_a_row_owes_nothing_to_its_outcome_its_place_or_the_other_rows(name):
    fit, chosen = fitted(name), np.random.default_rng(0).permutation(240)[:9]
    whole, part = fit.predict(**new_rows(name)), new_rows(name, chosen)
    part["new"] = part["new"].drop(columns=fit.study.specification.outcomes, errors="ignore")
    assert np.isfinite(whole.to_numpy()).all()
    assert_close(fit.predict(**part), whole.iloc[chosen], 1e-6)


@pytest.mark.parametrize("name", [name for name in NAMES if name != "differential"])
def test_the_default_is_the_fits_own_rows(name):
    own, replayed = fitted(name).predict(), fitted(name).predict(**new_rows(name))
    assert own["mean"].isna().equals(cohort().gappy.isna() & (name == "dropped"))
    assert_close(own.dropna(), replayed.loc[own.dropna().index], 0.3 if "outcome" in name else 1e-6)


@pytest.mark.parametrize(("name", "column"), [("clustered", "id"), ("iid", "site")])
def test_known_groups_keep_their_effect_and_new_ones_draw_theirs(name, column):
    fit, rows = fitted(name), pd.DataFrame({"x": 0.0, "z": 0.0, column: [3, 9999]})
    got, summary = fit.predict(rows), fit.summary()
    level, effect, spread = summary.loc["Intercept"], fit.random_effects(column).loc[3], summary.loc[f"sd({column})"]
    np.testing.assert_allclose(got["mean"], level["mean"] + np.array([effect["mean"], 0]), atol=0.02)
    assert got["sd"][1] == pytest.approx(np.linalg.norm([level["sd"], spread["mean"], spread["sd"]]), rel=0.05)
    assert_close(fit.predict(rows.drop(columns=column), groups="new").iloc[1:], got.iloc[1:], 1e-6)
    with pytest.raises(mm.DataError, match="groups='new'"):
        fit.predict(rows.drop(columns=column))


def test_a_shared_true_value_is_the_fits_unless_it_is_measured_anew():
    fit, row = fitted("shared"), cohort().iloc[0]
    got = [
        fit.predict({"site": [site], "monitor": [w]}).iloc[0]
        for site, w in [(row.site, row.monitor), (row.site, np.nan), (row.site, 3.0), (99, 3.0)]
    ]
    assert got[0].equals(got[1]) and got[2].equals(got[3]) and got[0]["sd"] < got[2]["sd"]


def test_counts_scale_with_the_offset_and_the_trials():
    rows = pd.DataFrame({"x": 0.5, "z": 0.0, "years": [1.0, 3.0], "n": [1, 400]})
    rates = fitted("poisson").predict(rows)["mean"]
    assert rates[1] == pytest.approx(3 * rates[0])
    risk, hits = (fitted("trials").predict(rows, scale=scale)["mean"][1] for scale in ("mean", "outcome"))
    assert hits == pytest.approx(400 * risk, rel=0.01)


def test_a_relative_hazard_is_one_for_the_average_row():
    fit, data = fitted("weibull"), cohort()
    got = fit.predict({"x": data[["w1", "w2"]].mean(axis=1).mean() + np.array([0, 1]), "z": [data.z.mean()] * 2})
    np.testing.assert_allclose(got["q50"], [1, fit.ratio("x")["q50"].item()], rtol=0.01)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("gaussian", lambda rows: rows.assign(arm="d"), "unknown level 'd'"),
        ("spatial", lambda rows: rows.assign(site=99), "unknown level 99"),
        ("cox", lambda rows: rows.assign(arm="d"), "stratum|unknown level"),
        ("gaussian", lambda rows: rows.drop(columns=["w1", "w2"]), "say nothing of 'x'"),
        ("gaussian", lambda rows: rows.drop(columns="z"), "no column 'z'"),
        ("gaussian", lambda rows: rows.assign(z=np.nan), "'z' is empty in 5 rows"),
        ("poisson", lambda rows: rows.drop(columns="years"), "no column 'years'"),
        ("differential", lambda rows: rows, "depend on the outcome"),
    ],
)
def test_rows_that_cannot_be_predicted_are_refused(name, change, message):
    with pytest.raises(mm.DataError, match=message):
        fitted(name).predict(change(arguments(name)["data"].head(5)))


def test_survival_curves_are_refused_where_they_mean_nothing():
    with pytest.raises(mm.ModelError, match="need family"):
        fitted("logistic").survival(NEW)
    with pytest.raises(mm.DataError, match="longest follow-up"):
        fitted("cox").survival(NEW.assign(arm="a"), [5])
    with pytest.raises(mm.DataError, match="negative"):
        fitted("weibull").survival(NEW, -1)


def test_fewer_draws_under_a_tight_budget_give_nearly_the_same_figures(monkeypatch):
    fit = fitted("censored")
    full = fit.predict(scale="link")
    monkeypatch.setattr("mismeasure.analysis.predict.forecast.ROW_BUDGET", 1)
    thinned = fit.predict(scale="link")
    assert not thinned.equals(full) and fit.predict(scale="link", draws=1024).equals(full)
    assert_close(thinned[["mean", "sd"]], full[["mean", "sd"]], 0.1)
