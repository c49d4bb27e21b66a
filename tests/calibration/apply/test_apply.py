import numpy as np
import pandas as pd
import pytest
from cohorts import calibrated, read
from scipy import stats

import mismeasure as mm


def covered(table, true):
    return ((table["q2.5"] < true) & (true < table["q97.5"])).mean()


def test_calibrated_cohorts_are_unbiased_and_covered_and_keep_their_own_mean():
    """The machine study's mean is 150 and the cohort's 120. Each round has its own substudies and calibration."""
    rng, rounds = np.random.default_rng(0), []
    for _ in range(8):
        calibration, cohort = calibrated(rng, machine=250, reread=600), read(rng, rng.normal(120, 24, 1000), "oldest")
        inverse, posterior = calibration.apply(cohort), calibration.apply(cohort, "posterior")
        true, errors = cohort["true"], [table["mean"] - cohort["true"] for table in (inverse, posterior)]
        slopes = stats.linregress(true, inverse["mean"]).slope, stats.linregress(posterior["mean"], true).slope
        rounds.append([*map(np.mean, errors), covered(inverse, true), covered(posterior, true), *slopes])
    mean, error = np.mean(rounds, 0), stats.sem(rounds)
    assert (np.abs(mean[:2]) < np.minimum(3 * error[:2], 1.5)).all()
    assert ((mean[2:4] > 0.93) & (mean[2:4] < 0.97)).all()
    assert (np.abs(mean[4:] - 1) < 0.03).all()


def test_the_inverse_undoes_both_regressions_and_counts_both_uncertainties(gaussian_calibration):
    draws, new = gaussian_calibration.draws(), pd.DataFrame({"value": [60.0, np.nan, 260.0]}, index=list("abc"))
    table = gaussian_calibration.apply(new, method="oldest", reader=6)
    assert list(table.index) == list("abc") and table.loc["b"].isna().all()
    noise = draws["oldest~error_sd"] * np.random.default_rng(0).normal(size=len(draws))
    for row in "ac":
        old = (new["value"][row] + noise - draws["oldest~Intercept"] - draws["oldest~reader[6]"]) / draws[
            "oldest~slope"
        ]
        true = (old - draws["old~Intercept"]) / draws["old~slope"]
        want = [true.mean(), true.std(), *true.quantile([0.025, 0.5, 0.975])]
        np.testing.assert_allclose(table.loc[row], want, atol=0.1 * true.std())


def test_the_posterior_pools_a_subjects_readings_as_a_grid_does(calibration):
    new = pd.DataFrame({"subject": 7, "method": ["oldest", "old"], "reader": [8, 2], "value": [190.0, 140.0]})
    table = calibration.apply(new, "posterior", population=(120, 20))
    d, x = calibration.draws().iloc[:1000].to_dict("series"), np.linspace(60, 240, 721)[:, None]
    d = {name: values.to_numpy() for name, values in d.items()}
    old = d["old~Intercept"] + d["old~slope"] * x
    means = {
        "old": old + d["old~reader[2]"],
        "oldest": d["oldest~Intercept"] + d["oldest~slope"] * old + d["oldest~reader[8]"],
    }
    density = stats.norm.pdf(x, 120, 20)
    for method, value in zip(new["method"], new["value"]):
        sd = d[f"{method}~error_sd"] * (means[method] / 140) ** (d[f"{method}~power"] / 2)
        density = density * stats.norm.pdf(value, means[method], sd)
    weights, x = (density / density.sum(0)).mean(1), x[:, 0]
    mean = weights @ x
    sd = np.sqrt(weights @ (x - mean) ** 2)
    want = [mean, sd, *np.interp([0.025, 0.5, 0.975], weights.cumsum() - weights / 2, x)]
    np.testing.assert_allclose(table, [want, want], atol=0.05 * sd)


def test_the_populations_mean_carries_the_calibrations_uncertainty(gaussian_calibration):
    rng = np.random.default_rng(1)
    cohort = read(rng, rng.normal(110, 20, 20_000), "oldest", power=False)
    table = gaussian_calibration.population(cohort)
    assert (np.abs(table["mean"] - [110, 20]) < 3 * table["sd"]).all()
    assert table.loc["true_mean", "sd"] > 5 * stats.sem(gaussian_calibration.apply(cohort)["mean"])


def test_a_new_random_reader_adds_the_readers_variance():
    rng = np.random.default_rng(2)
    true, effects = rng.normal(140, 25, 150), dict(enumerate(rng.normal(0, 9, 12)))
    data = pd.concat([read(rng, true, "new", 2, False), read(rng, true, "old", 2, False, effects=effects)])
    calibration = mm.calibrate(data, "new", methods={"old": mm.Method(readers="random")}, subject_effects=False)
    summary = calibration.summary()
    assert np.corrcoef(summary.loc[[f"old~reader[{k}]" for k in effects], "mean"], list(effects.values()))[0, 1] > 0.9
    new, draws = pd.DataFrame({"method": "old", "reader": [3, "visitor"], "value": 130.0}), calibration.draws()
    added = (draws["old~reader_sd"] ** 2).mean() / draws["old~slope"].mean() ** 2
    for options in ({}, {"kind": "posterior", "population": (140, 1e3)}):
        known, stranger = calibration.apply(new, **options)["sd"] ** 2
        assert stranger - known == pytest.approx(added, rel=0.2)


NEW = pd.DataFrame({"method": "oldest", "reader": [5, 6], "value": [100.0, 120.0]})


@pytest.mark.parametrize(
    ("new", "options", "message"),
    [
        (NEW.assign(reader=[5, 12]), {}, "no reader '12' of 'oldest', whose readers are 5, 6, 7, 8"),
        (NEW.assign(method="older"), {}, "no method 'older'"),
        (NEW.drop(columns="reader"), {}, "have no reader"),
        (NEW.drop(columns="method"), {}, "no column 'method'"),
        (NEW.assign(value=["100", "high"]), {}, "must hold numbers"),
        (NEW, {"kind": "posterior"}, "2 subjects cannot show"),
        (NEW.iloc[[0] * 30], {"kind": "posterior"}, "vary less than their errors"),
        (NEW, {"kind": "posterior", "population": "rerad"}, "Did you mean 'reread'"),
        (NEW, {"kind": "posterior", "population": (120, 0)}, "a mean and a positive sd"),
        (NEW, {"population": "reread"}, "uses no `population`"),
        (NEW, {"kind": "bayes"}, "no kind 'bayes'"),
    ],
)
def test_refusals(calibration, new, options, message):
    with pytest.raises((mm.ModelError, mm.DataError), match=message):
        calibration.apply(new, **options)
