import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import mismeasure as mm

REPLICATES = {"x": mm.Classical(["w1", "w2"])}


def assert_close(got, expected, within=0.02):
    """Every figure, in posterior sds."""
    assert (got - expected).abs().div(expected["sd"], axis=0).max(axis=None, skipna=False) < within


@pytest.mark.parametrize(
    ("outcome", "family"), [("y", "gaussian"), ("case", "binomial"), ("Surv(t, d)", "weibull"), ("Surv(t, d)", "cox")]
)
def test_units_change_no_conclusion(data, outcome, family):
    moved = data.assign(w1=data.w1 * 1e6 + 1000, w2=data.w2 * 1e6 + 1000, z=data.z + 1000, t=data.t * 3e7)
    plain, other = (
        mm.fit(f"{outcome} ~ x * z", frame, family=family, errors=REPLICATES).summary() for frame in (data, moved)
    )
    units = pd.Series({"x:z": 1e6, "x~z": 1e-6, "x~sigma": 1e-6, "x~error_sd": 1e-6})
    assert_close(other.loc[units.index].mul(units, axis=0), plain.loc[units.index], 0.05)


def test_the_order_of_rows_terms_and_errors_changes_nothing(data):
    errors, order = REPLICATES | {"smoke": mm.Missing()}, np.random.default_rng(0).permutation(len(data))
    one = mm.fit("y ~ x + z + smoke", data, errors=errors)
    other = mm.fit("y ~ smoke + z + x", data.iloc[order], errors=dict(reversed(errors.items())))
    assert_close(other.summary(), one.summary(), 0.05)
    assert_close(other.true_values("x"), one.true_values("x").iloc[order], 0.05)


@pytest.mark.parametrize("sd", [0, 1e-4])
def test_a_vanishing_error_gives_the_ordinary_regression(data, sd):
    summary = mm.fit("y ~ x + z", data, errors={"x": mm.Classical("w1", sd=sd)}).summary()
    ordinary = smf.ols("y ~ x + z", data.assign(x=data.w1)).fit()
    np.testing.assert_allclose((summary["mean"][:3] - ordinary.params) / ordinary.bse, 0, atol=0.02)
    np.testing.assert_allclose(summary["sd"][:3], ordinary.bse, rtol=0.02)
    assert "x~error_sd" not in summary.index


def test_cox_without_error_agrees_with_the_partial_likelihood(data):
    data["half"] = data.site % 2
    summary = mm.fit("Surv(t, d) ~ truth + z + strata(half)", data, family="cox").summary()
    partial = smf.phreg("t ~ truth + z", data, status=data.d.to_numpy(), strata=data.half.to_numpy()).fit()
    np.testing.assert_allclose((summary["mean"][:2] - partial.params) / partial.bse, 0, atol=0.3)
    np.testing.assert_allclose(summary["sd"][:2], partial.bse, rtol=0.05)


def test_true_values_are_on_the_datas_index_and_scale(data):
    data["gold"] = data.truth.where(data.z > 1)
    errors = {"x": mm.Classical(["w1", "w2"], validation="gold", transform="log")}
    values = mm.fit("y ~ log(x) + smoke", data, errors=errors, missing="drop").true_values("x")
    assert values.index.equals(data.index) and list(values) == ["mean", "sd", "q2.5", "q50", "q97.5"]
    np.testing.assert_array_equal(values["mean"].isna(), data.smoke.isna())
    exact = (data.gold.notna() & data.smoke.notna()).to_numpy()
    np.testing.assert_allclose(values["mean"][exact], data.gold[exact])


def test_true_values_of_a_binary_covariate_keep_its_coding(data):
    one, other = (
        mm.fit("y ~ smoke", frame, missing="model").true_values("smoke")
        for frame in (data, data.assign(smoke=1 + 2 * data.smoke))
    )
    np.testing.assert_allclose(other["mean"], 1 + 2 * one["mean"], atol=1e-3)
    np.testing.assert_allclose(other["sd"], 2 * one["sd"], atol=1e-3)


def test_random_effects_shrink_each_levels_mean(data):
    effects = mm.fit("y ~ 0 + (1 | site)", data, priors={"sigma": 2, "sd(site)": 1}).random_effects("site")
    sums, counts = data.groupby("site").y.sum(), data.groupby("site").size()
    np.testing.assert_allclose(effects["mean"], sums / (counts + 4), rtol=1e-4)
    assert effects.index.equals(sums.index)


def test_misspelt_names_get_the_nearest(data):
    with pytest.raises(mm.ModelError, match="Did you mean 'family'"):
        mm.fit("y ~ z", data, famly="gaussian")
    with pytest.raises(mm.ModelError, match="Did you mean 'bayes'"):
        mm.fit("y ~ z", data, method="bays")
    with pytest.raises(mm.ModelError, match="Did you mean 'smoke'"):
        mm.fit("y ~ smoke", data, missing="model").true_values("smok")
