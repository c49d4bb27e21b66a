import numpy as np
import pytest
from scipy import stats
from studies import NAMES, cohort, fitted

import mismeasure as mm


@pytest.fixture(scope="module")
def az():
    return pytest.importorskip("arviz")


def test_draws_follow_the_summary_with_its_skew_and_repeat_by_seed():
    fit = fitted("shared")
    draws, summary = fit.draws(40_000, seed=3), fit.summary()
    assert list(draws) == list(summary.index) and stats.skew(draws["x~sigma"]) > 0.5
    gaps = (draws.quantile([0.025, 0.5, 0.975]).T.to_numpy() - summary.iloc[:, 2:]).div(summary["sd"], axis=0)
    assert gaps.abs().max(axis=None) < 0.1
    assert fit.draws(5, seed=3).equals(fit.draws(5, seed=3)) and not fit.draws(5, seed=3).equals(fit.draws(5, seed=4))


def test_draws_of_true_values_and_effects_follow_their_summaries():
    fit = fitted("clustered")
    draws = fit.draws(1500, seed=0, include=["x", "id"])
    for prefix, summary in (("true(x)", fit.true_values("x")), ("effect(id)", fit.random_effects("id"))):
        own = draws[[f"{prefix}[{label}]" for label in summary.index]]
        assert (np.abs(own.mean().to_numpy() - summary["mean"]) < 0.12 * summary["sd"]).all()


@pytest.mark.parametrize("options", [{"n": 0}, {"n": 2.5}, {"n": 5, "seed": -1}, {"n": 5, "include": "w1"}])
def test_bad_arguments_are_refused(options):
    with pytest.raises(mm.ModelError):
        fitted("gaussian").draws(**options)


@pytest.mark.parametrize("name", NAMES)
def test_replicates_resemble_the_observed_outcomes(az, name):
    fit = fitted(name)
    data, label = fit.to_arviz(64, seed=0), fit.study.specification.formula.response.name
    observed, replicates = data.observed_data[label].values, data.posterior_predictive[label].values
    assert replicates.shape == data.log_likelihood[label].shape == (4, 16, len(observed))
    replicates = np.minimum(replicates, 4) if name in ("weibull", "cox") else replicates
    replicates = np.maximum(replicates, -1) if name == "censored_outcome" else replicates
    assert abs(replicates.mean() - observed.mean()) < 0.1 * observed.std()
    assert replicates.std() == pytest.approx(observed.std(), rel=0.12)


def test_arviz_summarises_scores_and_compares(az):
    fits = {name: fitted(name) for name in ("logistic", "plain")}
    data = {name: fit.to_arviz(seed=0) for name, fit in fits.items()}
    summary, want = az.summary(data["logistic"], round_to=6), fits["logistic"].summary()
    assert (np.abs(summary["mean"] - want["mean"]) < 0.1 * want["sd"]).all() and summary["r_hat"].max() < 1.01
    score = az.loo(data["logistic"])
    elpd = score["elpd_loo"] if az.__version__.startswith("0.") else score.elpd
    assert elpd == pytest.approx(fits["logistic"].loo().elpd, abs=0.3)
    assert list(az.compare(data).index) == ["logistic", "plain"]


def test_arviz_plots_and_awkward_names(az):
    from matplotlib import pyplot

    pyplot.switch_backend("agg")
    rows = cohort().rename(columns={"z": "draw"}).set_index(["id", "site"], drop=False)
    fit = mm.fit("y ~ I(x / 2) + draw + (1 | site)", rows, errors={"x": mm.Classical(["w1", "w2"])})
    data = fit.to_arviz(200, seed=0, include=["x", "site"])
    assert {"I(x ÷ 2)", "draw_", "true(x)", "effect(site)"} <= set(data.posterior.data_vars)
    az.plot_forest(data, var_names=["draw_", "effect(site)"])
    az.plot_trace(data, var_names=["draw_"])
    (az.plot_ppc if az.__version__.startswith("0.") else az.plot_ppc_dist)(data.isel(draw=slice(15)))
    assert len(pyplot.get_fignums()) >= 3
    pyplot.close("all")
