import numpy as np
import pandas as pd
import pytest
from studies import NAMES, REPLICATES, cohort, fitted

import mismeasure as mm


def warnings_for(x, error, errors=REPLICATES, shift=0.0):
    rng = np.random.default_rng(1)
    first, second = error(x, rng.standard_normal((2, len(x))))
    data = pd.DataFrame({"y": rng.normal(x, x.std()), "w1": first, "w2": second + shift})
    table = mm.fit("y ~ x", data, errors=errors, adapt=False).check().summary()
    return table["message"][table["status"] == "warning"].to_dict()


NORMAL = np.random.default_rng(0).standard_normal(600)


def additive(x, noise):
    return x + 0.5 * noise


@pytest.mark.parametrize("name", NAMES)
def test_a_model_that_is_right_gets_no_warning(name):
    checks = fitted(name).check()
    assert checks.ok, checks
    for table in checks.residuals.values():
        assert table["residual"].std() == pytest.approx(1, abs=0.15)


def test_a_skewed_exposure_is_found():
    found = warnings_for(np.exp(0.6 * NORMAL), additive)
    assert list(found) == ["Exposure model of x"] and "transform='log'" in found["Exposure model of x"]


def test_outlying_readings_are_found():
    found = warnings_for(NORMAL, lambda x, noise: x + 0.5 * noise * np.where(np.arange(600) < 12, 15, 1))
    assert "Exposure model of x" in found


def test_multiplicative_error_is_found_and_the_log_scale_mends_it():
    x, error = np.exp(0.5 * NORMAL), lambda x, noise: x * np.exp(0.3 * noise)
    assert "grows with the level" in warnings_for(x, error)["Error of x"]
    assert warnings_for(x, error, {"x": mm.Classical(["w1", "w2"], transform="log")}) == {}


def test_a_shift_between_replicates_is_found_and_can_be_modelled():
    assert "shift=True" in warnings_for(NORMAL, additive, shift=0.3)["Bias of x"]
    assert warnings_for(NORMAL, additive, {"x": mm.Classical(["w1", "w2"], shift=True)}, shift=0.3) == {}


def test_the_priors_share_of_a_normal_mean_is_its_share_of_the_precision():
    data = cohort(30)
    checks = mm.fit("y ~ 1", data, priors={"Intercept": mm.GaussianPrior(1, 20**-0.5), "sigma": 1.0}).check()
    mean = (20 + data.y.sum()) / 50
    np.testing.assert_allclose(checks.priors.loc["Intercept"], [0.4, 20 * (1 - mean) / 50**0.5], atol=0.02)
    assert checks.summary().loc["Priors", "status"] == "note"


def test_separation_leaves_an_estimate_to_its_default_prior():
    data = cohort(60).assign(case=lambda rows: rows.z > 0)
    assert mm.fit("case ~ z", data, family="binomial").check().summary().loc["Priors", "status"] == "warning"


def test_empirical_bayes_is_not_passed_as_verified():
    checks = mm.fit("y ~ x", cohort(), errors=REPLICATES, int_strategy="eb").check()
    assert not checks.ok and "ignores their uncertainty" in repr(checks).replace("\n" + " " * 8, "")
