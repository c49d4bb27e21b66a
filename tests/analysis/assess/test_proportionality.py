"""The check of proportional hazards: its size, its power, and its remedies."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.duration.hazard_regression import PHReg

import mismeasure as mm
from mismeasure.analysis.assess import proportionality
from mismeasure.model.likelihoods.risk_sets import RiskSets

READ = {"x": mm.Classical(["w1", "w2"])}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def cohort(rng, rows, x_slopes=(0.7, 0.7), z_slopes=(0.5, 0.5), error=1.0):
    """The slopes change at time one, and follow-up ends at three."""
    x, z = rng.normal(size=rows), rng.binomial(1, 0.5, rows)
    early, late = (0.3 * np.exp(a * x + b * z) for a, b in zip(x_slopes, z_slopes))
    needed = rng.exponential(size=rows)
    time = np.where(needed < early, needed / early, 1 + (needed - early) / late)
    readings = {name: rng.normal(x, error) for name in ("w1", "w2")}
    return pd.DataFrame({"t": np.minimum(time, 3), "d": 1 * (time < 3), "z": z, "exact": x, **readings})


def finding(data, formula="Surv(t, d) ~ x + z", family="cox", adapt=False):
    fit = mm.fit(formula, data, family=family, errors=READ if "~ x" in formula else {}, adapt=adapt)
    return fit.check().summary().loc[proportionality.TITLE]


def statistics(fit):
    study = fit.study
    draws = proportionality._draws(study, fit.posterior, ["x", "z"])
    scores, information, _ = proportionality._trend_scores(
        study.outcome.likelihood.risk_sets(study.outcome.response), draws
    )
    return scores / np.sqrt(information)


def test_the_score_sums_schoenfeld_residuals(rng):
    data = cohort(rng, 300)
    columns = data[["exact", "z"]].to_numpy(float)
    peer = PHReg(data["t"], columns, data["d"]).fit()
    sets = RiskSets(np.zeros(300), np.zeros(300), data["t"].to_numpy(), data["d"].to_numpy())
    score, information = proportionality._derivatives(sets, sets.times, columns @ peer.params, columns.T)
    assert score[2:] == pytest.approx(data["t"].to_numpy() @ np.nan_to_num(peer.schoenfeld_residuals), abs=1e-6)
    assert information[:2, :2] == pytest.approx(np.linalg.inv(peer.cov_params()))


@pytest.mark.parametrize("family", ["cox", "weibull"])
def test_the_statistic_is_standard_normal_where_the_true_values_have_proportional_hazards(rng, family):
    """Those of the readings do not: the error makes a slope seem to fade."""
    fits = (
        mm.fit("Surv(t, d) ~ x + z", cohort(rng, 500, (1, 1)), family=family, errors=READ, adapt=False)
        for _ in range(40)
    )
    found = np.array([statistics(fit) for fit in fits])
    assert (np.abs(found.mean(0)) < 0.45).all() and 0.8 < found.std() < 1.2
    assert stats.kstest(found.ravel(), "norm").pvalue > 0.01


def test_error_alone_is_not_taken_for_a_fading_effect(rng):
    data = cohort(rng, 8000, (1.5, 1.5))
    assert finding(data, "Surv(t, d) ~ w1 + z")["status"] == "warning"
    assert finding(data)["status"] == "ok"


def test_a_small_change_in_a_large_study_passes(rng):
    data = cohort(rng, 60_000, (0.55, 0.47))
    assert finding(data, "Surv(t, d) ~ exact + z")["status"] == "ok"


@pytest.mark.parametrize("family", ["cox", "weibull"])
def test_a_fading_effect_is_found(rng, family):
    for _ in range(5):
        found = finding(cohort(rng, 1500, (0.9, 0.1)), family=family)
        assert found["status"] == "warning" and "of x falls" in found["message"] and "strata" not in found["message"]


def test_widening_does_not_hide_a_fading_effect(rng):
    assert finding(cohort(rng, 1500, (0.9, 0.1)), adapt=True)["status"] == "warning"


def test_two_periods_give_each_its_own_slope(rng):
    data = cohort(rng, 3000, (0.9, 0.1))
    cut = float(re.search(r"censored at ([\d.]+),", finding(data)["message"])[1])
    early = data.assign(d=data["d"] * (data["t"] <= cut), t=np.minimum(data["t"], cut))
    late = data[data["t"] > cut].assign(entry=cut)
    for formula, rows, slope in ("Surv(t, d) ~ x + z", early, 0.9), ("Surv(entry, t, d) ~ x + z", late, 0.1):
        fit = mm.fit(formula, rows, family="cox", errors=READ, adapt=False)
        assert abs(fit.summary().loc["x", "mean"] - slope) < 3 * fit.summary().loc["x", "sd"]
        assert fit.check().summary().loc[proportionality.TITLE, "status"] == "ok"


def test_strata_mend_a_confounder(rng):
    data = cohort(rng, 2000, z_slopes=(-0.7, 1.0))
    found = finding(data)
    assert found["status"] == "warning" and "of z rises" in found["message"] and "strata(z)" in found["message"]
    assert finding(data, "Surv(t, d) ~ x + strata(z)")["status"] == "ok"
