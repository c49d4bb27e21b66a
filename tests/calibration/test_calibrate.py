import json
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cohorts import read, substudies
from references import misses
from scipy import optimize, stats

import mismeasure as mm

ROOT = Path(__file__).resolve().parents[2]
PRESSURES = ROOT.parent / "shared/data/sbp_observers_machine.csv"


def test_the_two_substudy_case_matches_its_reference_posterior():
    benchmark = runpy.run_path(str(ROOT / "benchmarks/reader_calibration.py"))
    folder = ROOT / "tests/regression/simulated/reader_calibration"
    got = benchmark["parameters"](benchmark["read_substudies"](folder))
    want = json.loads((folder / "nuts.json").read_text())["parameters"]
    assert len(want) == 26 and not misses(got, want)


@pytest.mark.skipif(not PRESSURES.exists(), reason="the public data are absent")
def test_the_blood_pressure_machine_has_a_slope_in_the_published_interval():
    summary = mm.calibrate(mm.read_data(PRESSURES), "J", subject="item", method="meth", value="y").summary()
    assert 0.695 < summary.loc["S~slope", "mean"] < 0.907
    assert summary.loc["S~subject_sd", "q2.5"] > summary.loc["S~error_sd", "q97.5"]


def unbalanced(rng, **options):
    true = rng.normal(140, 25, 40)
    parts = [read(rng, true, "new", 3, False), read(rng, true, "old", 3, False, subject_sd=10, **options)]
    return pd.concat(parts).sample(frac=0.8, random_state=0).reset_index(drop=True)


def dense_log_likelihood(data, p, random_readers=False):
    """All the readings as one multivariate normal."""
    old = (data["method"] == "old").to_numpy()
    slope = np.where(old, p["old~slope"], 1.0)
    mean = old * p["old~Intercept"] + slope * p["level[all]"]

    def same(*columns):
        return np.all([np.equal.outer(*[data[column].to_numpy()] * 2) for column in columns], axis=0)

    covariance = same("subject") * (np.outer(slope, slope) * p["true_sd[all]"] ** 2)
    covariance += same("subject") * np.outer(old, old) * p["old~subject_sd"] ** 2
    covariance += np.diag(np.where(old, p["old~error_sd"], p["new~error_sd"]) ** 2)
    if "occasion_sd" in p:
        covariance += same("subject", "visit") * np.outer(slope, slope) * p["occasion_sd"] ** 2
    if random_readers:
        covariance += same("method", "reader") * np.where(old, p["old~reader_sd"], p["new~reader_sd"]) ** 2
    else:
        mean += [p.get(f"{method}~reader[{reader}]", 0) for method, reader in zip(data["method"], data["reader"])]
    return stats.multivariate_normal(mean, covariance).logpdf(data["value"])


@pytest.mark.parametrize("options", [{}, {"readers": "random"}, {"occasion": "visit"}], ids=str)
def test_maximum_likelihood_is_the_maximum_of_the_dense_likelihood(options):
    rng = np.random.default_rng(3)
    data = unbalanced(rng, effects=dict(enumerate(rng.normal(0, 6, 6))))
    data["visit"] = rng.integers(2, size=len(data))
    data["value"] += rng.normal(0, 8, (40, 2))[data["subject"], data["visit"]] * ("occasion" in options)
    fit = mm.calibrate(data, "new", estimator="ml", **options)
    table = fit.summary().loc[list(fit.record["priors"])]

    def loss(steps):
        return -dense_log_likelihood(data, dict(table["mean"] + steps * table["sd"]), "readers" in options)

    assert fit.record["log_likelihood"] == pytest.approx(-loss(0), abs=2e-3)
    assert np.abs(optimize.approx_fprime(np.zeros(len(table)), loss, 1e-4)).max() < 0.02
    assert fit.draws()["old~slope"].std() == pytest.approx(table.loc["old~slope", "sd"], rel=0.15)


def test_an_exact_reference_gives_least_squares():
    rng = np.random.default_rng(4)
    true = rng.normal(140, 25, 50)
    old = read(rng, true, "old", power=False)
    data = pd.concat([old, old.assign(method="gold", value=true)])
    fit = mm.calibrate(data, "gold", readers="none", priors={"gold~error_sd": 0}, estimator="ml")
    line = stats.linregress(true, old["value"])
    assert fit.summary().loc["old~slope", "mean"] == pytest.approx(line.slope, rel=1e-4)
    np.testing.assert_allclose(fit.apply(old)["mean"], (old["value"] - line.intercept) / line.slope, rtol=1e-4)
    np.testing.assert_allclose(fit.apply(data, "posterior")["mean"], np.tile(true, 2))


def test_a_chain_recovers_each_line_and_keeps_the_populations_apart(calibration):
    truth = {"old~slope": 0.9, "oldest~slope": 1.2 / 0.9, "oldest~Intercept": -18, "oldest~reader[8]": 9}
    truth |= {"new~error_sd": 8, "oldest~error_sd": 14, "true_mean[machine]": 150, "true_mean[reread]": 125}
    table = calibration.summary().loc[list(truth)]
    assert (np.abs(table["mean"] - pd.Series(truth)) < 3 * table["sd"]).all()


def test_a_change_of_units_changes_no_conclusion():
    data = substudies(np.random.default_rng(5), 60, 120)
    rescaled = {
        name: rows.assign(value=rows["value"] * rows["method"].map({"new": 1e-3, "old": 1e4, "oldest": 1}))
        for name, rows in data.items()
    }
    first, second = (
        mm.calibrate(one, "new", variance="power", subject_effects=False).apply(one["reread"])
        for one in (data, rescaled)
    )
    assert (np.abs(1e3 * second - first).max(axis=1) < 0.03 * first["sd"]).all()


def test_one_table_with_a_study_column_is_the_same_as_several(gaussian_calibration):
    import polars

    data = pd.concat(substudies(np.random.default_rng(2), power=False), names=["part"]).reset_index("part")
    table = polars.DataFrame(data.sample(frac=1, random_state=0).to_dict("list"))
    fit = mm.calibrate(table, "new", study="part", subject_effects=False)
    assert not misses(fit.summary(), gaussian_calibration.summary().to_dict("index"), 0.6)


def test_shared_readers_have_one_effect():
    data = substudies(np.random.default_rng(6), 60, 60, power=False)["machine"]
    share = {"old~reader": "new~reader", "old~error_sd": "new~error_sd"}
    names = mm.calibrate(data, "new", share=share, subject_effects=False).summary().index
    assert [name for name in names if "~" in name] == [
        *("new~reader[2]", "new~reader[3]", "new~error_sd", "old~Intercept", "old~slope")
    ]


DATA = substudies(np.random.default_rng(7), 30, 30)
RENAMED = {**DATA, "reread": DATA["reread"].replace({"method": {"old": "again"}})}
SINGLE = DATA["machine"].drop_duplicates(["subject", "method"])
APART = {**DATA, "alone": DATA["reread"].query("method == 'old'").assign(reader=9)}


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (RENAMED, {}, "Nothing links 'again', 'oldest' to the reference 'new'"),
        (DATA, {"reference": "nwe"}, "no method 'nwe'. Did you mean 'new'"),
        (SINGLE, {}, "do not identify .*'old~slope'"),
        (SINGLE, {"priors": {"new~error_sd": mm.PCPrecision(20, 0.05)}, "estimator": "ml"}, "do not identify"),
        (DATA, {"subject_effects": True}, "do not identify 'oldest~error_sd', 'oldest~subject_sd'"),
        (APART, {}, r"do not identify 'old~reader\[9\]', 'level\[alone\]'"),
        (DATA, {"methods": {"old": mm.Method(against="oldest")}}, "run in a circle"),
        (DATA, {"methods": {"old": mm.Method(baseline=7)}}, "'7' is not a reader of 'old'"),
        (DATA, {"methods": {"old": "random"}}, r"takes a Method\(...\)"),
        (DATA, {"share": {"old~eror_sd": "new~error_sd"}}, "Did you mean 'old~error_sd'"),
        (DATA, {"share": {"old~slope": "new~error_sd"}}, "different kinds"),
        (DATA, {"share": {"old~error_sd": "new~error_sd", "new~error_sd": "old~error_sd"}}, "circle"),
        (DATA, {"share": {"oldest~Intercept": "old~Intercept"}}, "no baseline reader in common"),
        (DATA, {"priors": {"old~slop": 1}}, "Did you mean 'old~slope'"),
        (DATA, {"priors": {"old~error_sd": 0}}, "Only the reference can be exact"),
        (DATA, {"readers": "mixed"}, "`readers` must be one of"),
        (DATA, {"method": "ml"}, "estimator='ml'"),
        (DATA, {"reader": "rater"}, "no column 'rater'"),
        (DATA, {"varience": "power"}, "Did you mean 'variance'"),
        (SINGLE.assign(value=lambda d: d["value"] - 140), {"variance": "power"}, "needs a positive scale"),
        (SINGLE.assign(subject=lambda d: d["subject"].where(d["subject"] > 0)), {}, "'subject' is empty .* 2 rows"),
        (SINGLE.assign(reader=lambda d: d["reader"].where(d["subject"] > 0)), {}, "1 of the 30 .* have no reader"),
        (SINGLE.assign(value=5.0), {}, "do not vary"),
        (SINGLE.query("method == 'new'"), {"reader": None}, "only method"),
    ],
)
def test_refusals(data, options, message):
    with pytest.raises((mm.ModelError, mm.DataError), match=message):
        mm.calibrate(data, **{"reference": "new", **options})
