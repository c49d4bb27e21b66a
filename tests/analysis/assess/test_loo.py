import numpy as np
import pytest
from scipy import stats
from scipy.special import expit, logsumexp
from studies import NAMES, REPLICATES, arguments, cohort, fitted

import mismeasure as mm
from mismeasure.analysis.assess.loo import pointwise_of
from mismeasure.analysis.latent.contents import outcome_of
from mismeasure.inference.latents import pointwise
from mismeasure.inference.numerics.psis import smooth
from mismeasure.results.sampling import even_points


@pytest.mark.parametrize(
    ("name", "outcome"),
    [
        ("gaussian", ["y"]),
        ("logistic", ["case"]),
        ("poisson", ["count"]),
        ("weibull", ["t"]),
        ("censored", ["case"]),
        ("misclassified", ["sick"]),
        ("shared", ["site_y"]),
        ("clustered", ["visit_y"]),
        ("clustered_binary", ["visit_case"]),
        ("spatial", ["area_count"]),
        ("noisy_outcome", ["y1", "y2"]),
    ],
)
def test_the_most_influential_row_agrees_with_a_real_refit(name, outcome):
    model = arguments(name, 90)
    fit = mm.fit(**model)
    table = fit.loo(refits=0).pointwise
    row = table["p"].idxmax()
    without = model["data"].assign(**{c: model["data"][c].mask(model["data"].index == row) for c in outcome})
    other = mm.fit(**model | {"data": without})
    logs = pointwise_of(outcome_of(fit.study), fit.posterior).log_densities(even_points(other.posterior, 1024))
    want = logsumexp(logs[:, table.index.get_loc(row)]) - np.log(1024)
    assert table.loc[row, "elpd"] == pytest.approx(want, abs=0.25 * table.loc[row, "p"] + 0.02)


def test_readings_that_depend_on_the_outcome_are_scored_with_it():
    data, priors = cohort(), {"Intercept": 0.0, "x": 0.0, "x~Intercept": 0.0, "x~sigma": 1.0}
    priors |= {"x~error_sd[case=0]": 0.5, "x~error_sd[case=1]": 0.8}
    errors = {"x": mm.Classical("w1", differential="case")}
    loo = mm.fit("case ~ x", data, family="binomial", errors=errors, priors=priors).loo()
    want = np.log(0.5) + stats.norm.logpdf(data.w1, scale=np.hypot(1, 0.5 + 0.3 * data.case))
    np.testing.assert_allclose(loo.pointwise["elpd"], want, atol=1e-4)
    assert loo.scored == ("case", "the readings of x")


def test_every_row_of_a_small_logistic_study_agrees_with_predictions_from_refits():
    data, priors = cohort(30), {"Intercept": mm.GaussianPrior(0, 2), "x": mm.GaussianPrior(0, 1)}
    model = {"formula": "case ~ x", "family": "binomial", "errors": REPLICATES, "priors": priors}
    want = []
    for row in data.index:
        refit = mm.fit(data=data.assign(case=data.case.mask(data.index == row)), **model)
        want.append(stats.bernoulli.logpmf(data.case[row], refit.predict(data.loc[[row]])["mean"].item()))
    loo = mm.fit(data=data, **model).loo(refits=0)
    np.testing.assert_allclose(loo.pointwise["elpd"], want, atol=0.03)
    assert loo.elpd == pytest.approx(sum(want), abs=0.15)


def gaussian_leave_one_out(y, covariance):
    precision = np.linalg.inv(covariance)
    return stats.norm.logpdf(precision @ y / np.diag(precision), scale=np.diag(precision) ** -0.5)


@pytest.mark.parametrize("groups", [["id"], ["site"], ["id", "site"], ["key"], ["key", "site"]])
def test_random_effects_are_integrated_out_as_in_the_dense_normal(groups):
    data = cohort().assign(key=np.arange(240))
    priors = {"Intercept": 0.0, "sigma": 0.5} | {f"sd({name})": 0.9 for name in groups}
    fit = mm.fit("visit_y ~ 1" + "".join(f" + (1 | {name})" for name in groups), data, priors=priors)
    covariance = 0.25 * np.eye(240) + sum(0.81 * np.equal.outer(*[data[name].to_numpy()] * 2) for name in groups)
    np.testing.assert_allclose(fit.loo().pointwise["elpd"], gaussian_leave_one_out(data.visit_y, covariance), atol=1e-3)


def test_the_true_value_is_integrated_out_given_the_readings_alone():
    priors = {"Intercept": 0.2, "x": 0.9, "x~Intercept": 0.0, "x~sigma": 1.0, "x~error_sd": 0.6}
    fit = mm.fit("case ~ x", cohort(), family="binomial", errors={"x": mm.Classical("w1")}, priors=priors)
    x = cohort().w1.to_numpy() / 1.36 + np.sqrt(0.36 / 1.36) * stats.norm.ppf((np.arange(2000)[:, None] + 0.5) / 2000)
    want = stats.bernoulli.logpmf(cohort().case, expit(0.2 + 0.9 * x).mean(0))
    np.testing.assert_allclose(fit.loo().pointwise["elpd"], want, atol=1e-3)


def test_a_censored_outcome_scores_its_probability_or_its_density():
    data, priors = cohort(), {"Intercept": 0.0, "sigma": 1.2}
    fit = mm.fit("y ~ 1", data, errors={"y": mm.Censored(-1, flag="low")}, priors=priors)
    want = np.where(data.low, stats.norm.logcdf(-1, scale=1.2), stats.norm.logpdf(data.y, scale=1.2))
    np.testing.assert_allclose(fit.loo().pointwise["elpd"], want, atol=2e-3)


def test_cavities_agree_with_exact_integrals_in_large_clusters(monkeypatch):
    fit = mm.fit("area_count ~ x + (1 | site)", cohort(), family="poisson", errors=REPLICATES)
    densities, points = pointwise_of(outcome_of(fit.study), fit.posterior), even_points(fit.posterior, 4)
    approximate = densities.log_densities(points)
    monkeypatch.setattr(pointwise, "SMALL_UNIT", 1000)
    errors = approximate - pointwise_of(outcome_of(fit.study), fit.posterior).log_densities(points)
    # A cavity has no skew, which moves single rows by a few hundredths either way and cancels in their sum.
    assert 1e-4 < errors.std() < 0.03 and np.abs(errors.sum(1)).max() < 0.3


def test_an_outlier_is_refitted():
    data = cohort(30).assign(z=lambda d: d.z.mask(d.index == "r0", 12.0), y=lambda d: d.y.mask(d.index == "r0", 9.0))
    priors = {"Intercept": mm.GaussianPrior(0, 2), "z": mm.GaussianPrior(0, 2), "sigma": 1.0}
    fit, design = mm.fit("y ~ z", data, priors=priors), np.column_stack([np.ones(30), data.z])
    row, want = fit.loo().pointwise.loc["r0"], gaussian_leave_one_out(data.y, np.eye(30) + 4 * design @ design.T)[0]
    assert row["refitted"] and not row["doubtful"] and row["elpd"] == pytest.approx(want, abs=0.5)
    assert "unverified: 1" in repr(fit.loo(refits=0))


@pytest.mark.parametrize("name", NAMES)
def test_every_kind_of_study_has_a_score_for_each_outcome(name):
    fit = fitted(name)
    loo = fit.loo(draws=256)
    assert len(loo.pointwise) == fit.study.response.seen.sum() and np.isfinite(loo.pointwise["elpd"]).all()
    assert 0.5 < loo.p < 1.5 * len(fit.summary())


def test_the_difference_of_two_models_is_paired():
    better, worse = fitted("logistic").loo(), fitted("plain").loo()
    difference = better.difference(worse)
    assert difference["elpd"] == pytest.approx(better.elpd - worse.elpd) and difference["elpd"] > 0
    with pytest.raises(mm.ModelError, match="same things in the same rows"):
        better.difference(fitted("gaussian").loo())


def test_smoothing_recovers_a_pareto_shape_and_tames_the_tail():
    shapes, probabilities = np.array([0.2, 0.5, 0.9]), (np.arange(4000) + 0.5) / 4000
    log_ratios = np.log(stats.genpareto.ppf(probabilities, shapes[:, None]))
    np.testing.assert_allclose(smooth(log_ratios)[1], shapes, atol=0.04)
    log_ratios[0, -1] += 3
    assert smooth(log_ratios)[0][0, -1] < 0.2 * np.exp(log_ratios[0, -1] - logsumexp(log_ratios[0]))


@pytest.mark.parametrize("name", NAMES)
def test_one_row_on_its_own_has_the_density_that_it_has_among_the_rest(name):
    fit = fitted(name)
    pointwise, points = pointwise_of(outcome_of(fit.study), fit.posterior), even_points(fit.posterior, 8)
    every = pointwise.log_densities(points)
    for row in (0, 7, every.shape[1] - 1):
        np.testing.assert_allclose(pointwise.of_row(points, row), every[:, row], atol=2e-3)
