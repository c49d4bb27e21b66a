import numpy as np
import pytest
from scipy.special import expit
from studies import cohort, fitted

import mismeasure as mm


def assert_summarises(row, draws):
    want = [draws.mean(), draws.std(), *np.quantile(draws, [0.025, 0.5, 0.975])]
    np.testing.assert_allclose(row, want, atol=0.08 * draws.std())


def test_a_ratio_is_the_exponential_of_the_summarys_quantiles():
    fit, quantiles = fitted("weibull"), ["q2.5", "q50", "q97.5"]
    ratio, falling, slope = fit.ratio("x", per=2), fit.ratio("x", per=-1), fit.summary().loc["x", quantiles]
    assert (ratio.index.name, list(ratio.index)) == ("hazard ratio", ["x per 2"])
    np.testing.assert_allclose(ratio[quantiles].iloc[0], np.exp(2 * slope))
    np.testing.assert_allclose(falling[quantiles].iloc[0], np.exp(-slope[::-1]))
    assert_summarises(ratio.iloc[0], np.exp(2 * fit.draws(40_000, seed=0)["x"]))


def test_an_interaction_is_taken_at_a_value_or_averaged():
    fit = fitted("logistic")
    draws, at, averaged = fit.draws(40_000, seed=0), fit.ratio("x", at={"z": 2}), fit.ratio("x")
    assert [*at.index, *averaged.index] == ["x per 1, z = 2", "x per 1, z averaged"]
    assert_summarises(at.iloc[0], np.exp(draws["x"] + 2 * draws["x:z"]))
    assert_summarises(averaged.iloc[0], np.exp(draws["x"] + cohort().z.mean() * draws["x:z"]))
    assert_summarises(fit.ratio("x:z").iloc[0], np.exp(draws["x:z"]))


def test_levels_are_set_against_the_reference():
    fit = fitted("gaussian")
    table, summary = fit.difference(), fit.summary()
    assert list(table.index) == ["x per 1", "z per 1", "arm b vs a", "arm c vs a"]
    np.testing.assert_allclose(table["q97.5"], summary["q97.5"][["x", "z", "arm[T.b]", "arm[T.c]"]])
    draws = fit.draws(40_000, seed=0)
    assert_summarises(fit.difference("arm", start="b").loc["arm c vs b"], draws["arm[T.c]"] - draws["arm[T.b]"])
    assert list(fitted("missing").difference("smoke").index) == ["smoke yes vs no"]
    other = mm.fit("y ~ C(arm, Treatment('c'))", cohort())
    assert list(other.difference("arm").index) == ["arm a vs c", "arm b vs c"]


def test_a_doubling_of_a_logged_exposure():
    fit = fitted("censored")
    assert fit.ratio("assay", fold=2)["q50"].item() == pytest.approx(2 ** fit.summary().loc["log(assay)", "q50"])
    assert list(fit.ratio("assay", per=1, start=2).index) == ["assay 3 vs 2"]


def test_a_quadratic_curve_matches_the_draws():
    fit = mm.fit("case ~ z + I(z ** 2) + years", cohort(), family="binomial")
    draws, curve = fit.draws(40_000, seed=0), fit.curve("z", [-1, 0.5, 2], reference=0.5)
    assert_summarises(curve.loc[2], np.exp(1.5 * draws["z"] + 3.75 * draws["I(z ** 2)"]))
    np.testing.assert_allclose(curve.loc[0.5], [1, 0, 1, 1, 1])
    risk = expit(draws["Intercept"] - draws["z"] + draws["I(z ** 2)"] + 3 * draws["years"])
    assert_summarises(fit.curve("z", -1, at={"years": 3}, scale="mean").iloc[0], risk)


def test_a_spline_of_a_true_value_agrees_with_prediction_from_true_values():
    fit, values = fitted("poisson"), [-1.5, 0.0, 1.0]
    curve, predicted = (
        fit.curve("x", values, at={"z": 1}, scale="mean"),
        fit.predict({"x": values, "z": [1] * 3, "years": [1] * 3}),
    )
    np.testing.assert_allclose(curve, predicted, atol=0.015)


def test_the_curve_of_a_latent_effect():
    fit = fitted("spatial")
    curve, effect = fit.curve("site", reference=2, scale="difference"), fit.random_effects("site")["mean"]
    np.testing.assert_allclose(curve["mean"], effect - effect[2], atol=0.04)


@pytest.mark.parametrize(
    ("name", "call", "message"),
    [
        ("gaussian", lambda fit: fit.ratio("x"), "not ratios"),
        ("gaussian", lambda fit: fit.difference("w1"), "no covariate 'w1'"),
        ("gaussian", lambda fit: fit.difference("arm", per=2), "has levels"),
        ("gaussian", lambda fit: fit.curve("arm", ["d"]), "no level 'd'"),
        ("gaussian", lambda fit: fit.curve("x", [np.nan]), "finite numbers"),
        ("gaussian", lambda fit: fit.curve("x", at={"zz": 1}), "Did you mean 'z'"),
        ("logistic", lambda fit: fit.ratio("x", per=1, fold=2), "not both"),
        ("censored", lambda fit: fit.curve("assay", [-1]), "not a finite number at assay = -1"),
        ("cox", lambda fit: fit.curve("x", scale="mean"), "no mean curve"),
    ],
)
def test_refusals(name, call, message):
    with pytest.raises(mm.MismeasureError, match=message):
        call(fitted(name))
