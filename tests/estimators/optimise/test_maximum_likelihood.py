"""Maximum likelihood on described models, against closed forms."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import mismeasure as mm
from mismeasure.estimators.optimise.maximum_likelihood import maximise
from mismeasure.study.study import compile_study


def model(formula, data, **options):
    return compile_study(formula, data, **options).model


def test_normal_sample_has_closed_form_wald_and_profile_intervals():
    y = np.random.default_rng(1).normal(3, 2, 25)
    found, n, s = maximise(model("y ~ 1", {"y": y})), 25, y.std()
    table, critical = found.summary(), stats.chi2.ppf(0.95, 1)
    assert table["mean"].to_numpy() == pytest.approx([y.mean(), s], rel=1e-4)
    assert table["sd"].to_numpy() == pytest.approx([s / n**0.5, s / (2 * n) ** 0.5], rel=1e-3)
    assert found.log_likelihood == pytest.approx(stats.norm(y.mean(), s).logpdf(y).sum(), abs=1e-5)
    reach = s * np.sqrt(np.expm1(critical / n))
    assert found.profile("Intercept") == pytest.approx((y.mean() - reach, y.mean() + reach), abs=2e-3)

    def excess(sigma):
        return n * (2 * np.log(sigma / s) + (s / sigma) ** 2 - 1) - critical

    limits = optimize.brentq(excess, 0.1, s), optimize.brentq(excess, s, 10)
    assert found.profile("sigma") == pytest.approx(limits, abs=2e-3)


@pytest.mark.parametrize("seed", range(12))
def test_a_variance_component_matches_the_analysis_of_variance_on_and_off_its_bound(seed):
    y = np.random.default_rng(seed).normal(size=(20, 4))
    table = maximise(model("y ~ 1 + (1 | g)", {"y": y.ravel(), "g": np.repeat(np.arange(20), 4)})).summary()
    within = y.var(1, ddof=1).mean()
    between = y.mean(1).var() - within / 4
    row = table.loc["sd(g)"]
    assert row["mean"] ** 2 == pytest.approx(max(between, 0), abs=1e-3)
    assert table.loc["sigma", "mean"] ** 2 == pytest.approx(within if between > 0 else y.var(), abs=2e-3)
    assert row["mean"] < row["q97.5"] < 1
    if between < 0:
        assert (row["mean"], row["q2.5"], np.isnan(row["sd"])) == (0, 0, True)


def test_a_perfect_sensitivity_is_estimated_at_one():
    rng = np.random.default_rng(3)
    x = rng.random(400) < 0.4
    data = {"y": rng.normal(x), "w": x | (rng.random(400) < 0.2), "v": x * 1.0}
    table = maximise(model("y ~ x", data, errors={"x": mm.Misclassified("w", validation="v")})).summary()
    lowest = np.exp(-stats.chi2.ppf(0.95, 1) / 2 / x.sum())
    assert table.loc["x~sensitivity", ["mean", "q2.5", "q97.5"]].tolist() == pytest.approx([1, lowest, 1], abs=1e-4)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("kind", ["complete", "one level", "reference level"])
def test_separation_is_refused_if_complete_and_else_found(kind, seed):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.normal(size=80), "g": np.arange(80) % 2})
    chance = rng.random(80) < 0.5
    data["y"] = {"complete": data.x > 0, "one level": chance & (data.g == 0)}.get(kind, chance & (data.g == 1))
    separated = model("y ~ x + g", data, family="binomial")
    if kind == "complete":
        with pytest.raises(mm.ConvergenceError, match="separates the outcomes"):
            maximise(separated)
    else:
        limits = {"g": -np.inf} if kind == "one level" else {"Intercept": -np.inf, "g": np.inf}
        assert maximise(separated).runaway.limits == limits


def test_a_level_with_one_event_is_not_mistaken_for_separation():
    data = {"y": [1] + [0] * 39 + [1, 0] * 20, "g": [1] * 40 + [0] * 40}
    row = maximise(model("y ~ g", data, family="binomial")).summary().loc["g"]
    assert row[["mean", "sd"]].tolist() == pytest.approx([-np.log(39), np.sqrt(1 + 1 / 39 + 0.1)], rel=2e-3)


def test_a_ridge_is_refused():
    rng = np.random.default_rng(0)
    w = rng.normal(size=200)
    errors = {"x": mm.Classical("w", sd=mm.PCPrecision(1, 0.05))}
    with pytest.raises(mm.ConvergenceError, match="does not identify"):
        maximise(model("y ~ x", {"w": w, "y": rng.normal(w)}, errors=errors))
