import numpy as np
import pandas as pd
import pytest
from cohorts import calibrated, read
from references import misses
from scipy import stats

import mismeasure as mm


def cohort(rng, size, **options):
    """The outcome rises by 0.05 for each unit of the true value."""
    rows = read(rng, rng.normal(120, 24, size), "oldest", **options)
    return rows.assign(y=0.05 * rows["true"] + rng.normal(0, 0.5, size))


def fit(calibration, data, formula="y ~ x", **options):
    return mm.fit(formula, data, errors={"x": mm.Calibrated(calibration, "value")}, **options)


def test_the_calibrations_uncertainty_does_not_average_out_over_rows():
    """The reading's slope is only known to a share c, so however large the cohort, so is the outcome's."""
    rng = np.random.default_rng(0)
    calibration = calibrated(rng, power=False, machine=40, reread=400)
    draws = calibration.draws()
    slope = draws["old~slope"] * draws["oldest~slope"]
    row = fit(calibration, cohort(rng, 5000, power=False)).summary().loc["x"]
    assert abs(row["mean"] - 0.05) < 3 * row["sd"]
    assert 0.9 < (row["sd"] / row["mean"]) / (slope.std() / slope.mean()) < 1.4


def test_the_fit_agrees_with_one_joint_model_of_the_substudy_and_the_cohort():
    rng = np.random.default_rng(1)
    true = rng.normal(150, 28, 150)
    new, old = (read(rng, true, method, times, False, effects={1: 0}) for method, times in (("new", 2), ("oldest", 1)))
    data = cohort(rng, 600, power=False, effects={1: 0})
    calibration = mm.calibrate(pd.concat([new, old]), "new")
    external = pd.DataFrame(new["value"].to_numpy().reshape(-1, 2), columns=["w1", "w2"]).assign(value=old["value"])
    error = mm.Classical(["w1", "w2"], surrogates="value", external=external)
    joint = mm.fit("y ~ x", data, errors={"x": error}).summary().loc[["Intercept", "x", "x~Intercept"]]
    assert not misses(fit(calibration, data).summary(), joint.to_dict("index"), 1.5)


def test_known_parameters_give_the_classical_model_and_its_marginal_likelihood():
    rng = np.random.default_rng(2)
    true = rng.normal(150, 28, 30)
    substudy = pd.concat([read(rng, true, method, 2, False) for method in ("new", "oldest")])
    priors = {"oldest~Intercept": 0, "oldest~slope": 1, "oldest~error_sd": mm.GaussianPrior(14, 0.01)}
    calibration = mm.calibrate(substudy, "new", readers="none", subject_effects=False, priors=priors)
    data = cohort(rng, 200, power=False)
    data.loc[:9, "value"] = np.nan
    got, want = fit(calibration, data), mm.fit("y ~ x", data, errors={"x": mm.Classical("value", sd=14)})
    assert not misses(got.summary(), want.summary().to_dict("index"), 0.3)
    assert got.log_marginal_likelihood == pytest.approx(want.log_marginal_likelihood, abs=0.05)


@pytest.mark.parametrize("method", ["bayes", "mi"])
def test_a_logistic_outcome_with_a_power_variance(calibration, method):
    rng = np.random.default_rng(3)
    data = cohort(rng, 1500)
    data["y"] = rng.binomial(1, stats.logistic.cdf(0.06 * (data["true"] - 120)))
    row = fit(calibration, data, family="binomial", method=method).summary().loc["x"]
    assert abs(row["mean"] - 0.06) < 2.5 * row["sd"] < 0.02


def test_several_columns_methods_and_a_log_scale(calibration):
    rng = np.random.default_rng(4)
    true = np.exp(rng.normal(4.8, 0.2, 300))
    first, second = read(rng, true, "oldest"), read(rng, true, "old")
    data = {"a": first["value"], "by_a": first["reader"], "b": second["value"][:100].reindex(first.index)}
    data |= {"by_b": second["reader"], "y": 4 * np.log(true) + rng.normal(0, 0.3, 300)}
    error = mm.Calibrated(calibration, ["a", "b"], method=["oldest", "old"], reader=["by_a", "by_b"], transform="log")
    result = mm.fit("y ~ log(x)", data, errors={"x": error})
    row, values = result.summary().loc["log(x)"], result.true_values("x")
    assert abs(row["mean"] - 4) < 3 * row["sd"]
    assert 0.9 < ((values["q2.5"] < true) & (true < values["q97.5"])).mean() < 0.99


def test_a_model_file_names_a_saved_calibration_and_the_fit_can_be_saved(gaussian_calibration, tmp_path):
    data = cohort(np.random.default_rng(5), 200, power=False)
    gaussian_calibration.save(tmp_path / "calibration.nc")
    text = 'formula = "y ~ x"\n[errors.x]\nkind = "calibrated"\ncalibration = "calibration.nc"\nmeasured = "value"'
    (tmp_path / "model.toml").write_text(text)
    result = mm.fit(data=data, **mm.read_model(tmp_path / "model.toml"))
    pd.testing.assert_frame_equal(result.summary(), fit(gaussian_calibration, data).summary())
    assert "through a calibration" in repr(result)
    result.save(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(mm.load(tmp_path / "fit.nc").true_values("x"), result.true_values("x"))


def test_refusals(gaussian_calibration):
    data = cohort(np.random.default_rng(6), 50)
    with pytest.raises(mm.DataError, match="no reader '99' of 'oldest'"):
        fit(gaussian_calibration, data.assign(reader=99))
    with pytest.raises(mm.DataError, match="'method' is neither"):
        fit(gaussian_calibration, data.drop(columns="method"))
    with pytest.raises(mm.ModelError, match="what calibrate"):
        mm.Calibrated("calibration.nc", "value")
    for method in ("rc", "simex", "eee"):
        with pytest.raises(mm.ModelError, match="calibration"):
            fit(gaussian_calibration, data, method=method)
