import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats
from studies import NAMES, cohort, fitted

import mismeasure as mm
from mismeasure.analysis.latent.densities import beside_prior

LONG = "systolic blood pressure over the long term in $\\mmHg$, as it stood at the first visit to the clinic"


def drawn(fit, *arguments, **options):
    return fit.plot(*arguments, figure=Figure(), **options)


def test_estimates_show_the_corrected_and_the_naive_interval():
    fit = fitted("weibull")
    axes = drawn(fit).axes
    assert [one.get_ylabel() for one in axes] == ["x", "z"]
    for bars, table in zip(axes[0].collections, (fit.summary(), fit.naive_summary()), strict=True):
        np.testing.assert_allclose(bars.get_segments()[0][:, 0], table.loc["x", ["q2.5", "q97.5"]])


def test_a_marginal_and_its_prior_are_the_conjugate_densities():
    data = cohort(30)
    table = beside_prior(
        mm.fit("y ~ 1", data, priors={"Intercept": mm.GaussianPrior(1, 0.5), "sigma": 1.0}).posterior, "Intercept"
    )
    np.testing.assert_allclose(table["posterior"], stats.norm.pdf(table.index, (4 + data.y.sum()) / 34, 34**-0.5), 1e-3)
    np.testing.assert_allclose(table["prior"], stats.norm.pdf(table.index, 1, 0.5))


def test_a_skewed_marginal_integrates_to_one():
    table = beside_prior(fitted("spatial").posterior, "sd(site)")
    assert np.trapezoid(table["posterior"], table.index) == pytest.approx(1, abs=0.01)


def test_curves_and_true_values_draw_their_tables():
    fit, new = fitted("weibull"), pd.DataFrame({"x": [0, 1], "z": 0}, ["_low", "high"])
    np.testing.assert_allclose(
        drawn(fit, "curve", "x", values=[0, 1]).axes[0].lines[0].get_ydata(), fit.curve("x", [0, 1])["q50"]
    )
    figure = drawn(fit, "survival", new, times=[1, 2])
    np.testing.assert_allclose(figure.axes[0].lines[1].get_ydata(), fit.survival(new, [1, 2]).loc["high", "q50"])
    assert [text.get_text().strip() for text in figure.legends[0].texts] == ["_low", "high"]
    points = drawn(fit, "true_values").axes[0].lines[0].get_xydata()
    np.testing.assert_allclose(
        points, np.column_stack([cohort()[["w1", "w2"]].mean(axis=1), fit.true_values("x")["q50"]])
    )


@pytest.mark.parametrize("name", NAMES)
def test_every_kind_of_study_has_its_plots(name):
    fit = fitted(name)
    for kind in ("estimates", "curve", *["true_values"] * bool(fit.study.variables)):
        assert all(axes.has_data() for axes in drawn(fit, kind).axes)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", ["estimates", "marginals", "true_values", "curve", "checks"])
def test_one_covariate_with_a_long_name_stays_inside_the_figure(kind):
    fit = mm.fit(f"case ~ `{LONG}`", cohort(), family="binomial", errors={LONG: mm.Classical(["w1", "w2"])})
    figure = drawn(fit, kind)
    figure.draw_without_rendering()
    box = figure.get_tightbbox()
    assert min(box.x0, box.y0, figure.get_figwidth() - box.x1, figure.get_figheight() - box.y1) > -0.02


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (["forest"], {}, "Unknown kind of plot"),
        (["marginals", "x~error"], {}, "Did you mean"),
        (["curve"], {"value": [1]}, "no option 'value'"),
        (["survival"], {}, "Give the rows"),
        (["survival", cohort()], {}, "Too many survival curves"),
    ],
)
def test_refusals(arguments, options, message):
    with pytest.raises(mm.ModelError, match=message):
        drawn(fitted("weibull"), *arguments, **options)
