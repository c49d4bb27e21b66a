"""What `InlaResult` and `Fit` share, against the closed forms of a Gaussian model."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure
from scipy import linalg, stats

import mismeasure as mm

RNG = np.random.default_rng(0)
WEEK, Z, W = np.arange(40) % 10, RNG.normal(size=40), RNG.normal(size=40)
Y = np.where(np.arange(40) == 4, np.nan, RNG.normal(1 + Z + np.sin(WEEK) + 0.8 * W, 0.6))
SEEN, WIDE = ~np.isnan(Y), mm.GaussianPrior(0, 2)

# The unknowns are the intercept, z's coefficient, the weeks and the true values, given their readings.
DESIGN = np.column_stack([np.ones(40), Z, np.eye(10)[WEEK], 0.8 * np.eye(40)])
PRIOR_MEAN = np.r_[np.zeros(12), 0.8 * W]
PRIOR = linalg.block_diag(4 * np.eye(2), 0.49 * linalg.toeplitz(0.5 ** np.arange(10)), 0.2 * np.eye(40))


def conditional(rows):
    """The mean and covariance of the unknowns, given the outcomes of these rows."""
    design = DESIGN[rows]
    gain = np.linalg.solve(design @ PRIOR @ design.T + 0.36 * np.eye(len(design)), design @ PRIOR).T
    return PRIOR_MEAN + gain @ (Y[rows] - design @ PRIOR_MEAN), PRIOR - gain @ design @ PRIOR


MEAN, COVARIANCE = conditional(SEEN)
ETA, ETA_VARIANCE = DESIGN @ MEAN, np.diag(DESIGN @ COVARIANCE @ DESIGN.T)


def by_inla():
    x = mm.MEC(W, tau_u=4.0, mu_x=0.0, tau_x=1.0)
    parts = [mm.Intercept(WIDE), mm.FixedEffects({"z": Z}, WIDE), mm.AR1(pd.Series(WEEK, name="week"), sd=0.7, rho=0.5)]
    return mm.inla(
        mm.LatentGaussianModel(mm.CopyTargetLikelihood(mm.GaussianLikelihood(0.6), mm.Copy(x, 0.8)), parts), Y
    )


def by_fit():
    priors = {"Intercept": WIDE, "z": WIDE, "x": 0.8, "sigma": 0.6, "x~Intercept": 0, "x~sigma": 1}
    errors, effects = {"x": mm.Classical("w", sd=0.5, given="")}, {"week": mm.AR1(sd=0.7, rho=0.5)}
    return mm.fit("y ~ z + x", {"y": Y, "z": Z, "w": W, "week": WEEK}, errors=errors, effects=effects, priors=priors)


@pytest.fixture(scope="module", params=[by_inla, by_fit])
def result(request, tmp_path_factory):
    request.param().save(path := tmp_path_factory.mktemp("saved") / "result.nc")
    return mm.load(path)


def assert_normal(table, mean, variance):
    """Within the accuracy limits."""
    sd = np.sqrt(variance)
    errors = np.abs(table.to_numpy() - np.c_[mean, sd, mean - 1.96 * sd, mean, mean + 1.96 * sd]) / np.c_[sd]
    assert (errors < [0.1, 0.07, 0.2, 0.1, 0.2]).all(), errors.max(0)


def test_the_linear_predictor_in_rows_with_and_without_a_response(result):
    assert_normal(result.linear_predictor(), ETA, ETA_VARIANCE)
    pd.testing.assert_frame_equal(result.fitted(), result.linear_predictor())
    assert list(result.fitted(level=0.8, draws=64).columns[2::2]) == ["q10", "q90"]


@pytest.mark.parametrize(
    ("name", "at", "weights", "error"),
    [
        ("z", None, np.eye(52)[1], 0.01),
        ("week", 3, np.eye(52)[5], 0.02),
        ("x", 7, np.eye(52)[19], 0.02),
        ("linear_predictor", 4, DESIGN[4], 0.1),
    ],
)
def test_marginal_densities(result, name, at, weights, error):
    table = result.marginal(name, at)
    exact = stats.norm(weights @ MEAN, np.sqrt(weights @ COVARIANCE @ weights)).pdf(table["value"])
    np.testing.assert_allclose(table["density"], exact, atol=error * exact.max())
    assert np.trapezoid(table["density"], table["value"]) == pytest.approx(1, abs=0.005)


def test_linear_combinations(result):
    named = {"a": {"Intercept": 1, "z": -2}, "b": {"week": {2: 1, 6: -1}, "z": 0.5}, "c": {"x": np.full(40, 0.025)}}
    weights = np.zeros((3, 52))
    weights[0, :2], weights[1, [1, 4, 8]], weights[2, 12:] = [1, -2], [0.5, 1, -1], 0.025
    assert_normal(result.combinations(named), weights @ MEAN, np.diag(weights @ COVARIANCE @ weights.T))
    assert_normal(result.combination(named["a"]), weights[:1] @ MEAN, np.diag(weights[:1] @ COVARIANCE @ weights[:1].T))


def test_draws_are_joint(result):
    draws = result.draws(seed=0, include="week")
    np.testing.assert_allclose(np.cov(draws.T), COVARIANCE[:12, :12], atol=0.015)


def test_cpo_and_pit(result):
    table = result.loo().pointwise
    assert list(table.index) == list(np.flatnonzero(SEEN))
    for row in table.index:
        mean, covariance = conditional(SEEN & (np.arange(40) != row))
        law = stats.norm(DESIGN[row] @ mean, np.sqrt(DESIGN[row] @ covariance @ DESIGN[row] + 0.36))
        assert table["cpo"][row] == pytest.approx(law.pdf(Y[row]), rel=0.03)
        assert table["pit"][row] == pytest.approx(law.cdf(Y[row]), abs=0.02)


def test_waic_and_dic(result):
    y, eta, share = Y[SEEN], ETA[SEEN], ETA_VARIANCE[SEEN] / 0.36
    penalty = (share**2 / 2 + share * (y - eta) ** 2 / 0.36).sum()
    waic = -2 * (stats.norm(eta, 0.6 * np.sqrt(1 + share)).logpdf(y).sum() - penalty)
    assert (result.waic().value, result.waic().p) == pytest.approx((waic, penalty), abs=0.4)
    dic = -2 * stats.norm(eta, 0.6).logpdf(y).sum() + 2 * share.sum()
    assert (float(result.dic()), result.dic().p) == pytest.approx((dic, share.sum()), abs=0.4)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda r: r.marginal("weak"), "Did you mean 'week'"),
        (lambda r: r.marginal("week"), "at=0"),
        (lambda r: r.marginal("week", 99), "exactly one value"),
        (lambda r: r.marginal("z", 1), "takes no `at`"),
        (lambda r: r.marginal("linear_predictor", [1]), "exactly one row"),
        (lambda r: r.combination({"week": [1, 2]}), "has 10 values"),
        (lambda r: r.combination({"z": "a"}), "finite numbers"),
        (lambda r: r.combination(["z"]), "dict of weights"),
        (lambda r: r.surface("week"), "Matern"),
    ],
)
def test_refusals(result, call, message):
    with pytest.raises(mm.MismeasureError, match=message):
        call(result)


class Exponential(mm.Likelihood):
    def __init__(self, unit):
        self.unit = unit

    def log_density(self, eta, state):
        return -eta - state["y"] / self.unit * np.exp(-eta)


def test_several_outcomes_a_projector_and_a_likelihood_of_ones_own(tmp_path):
    rng, person = np.random.default_rng(1), np.arange(30).repeat(3)
    level, true = mm.IID(pl.Series("level", person), sd=1.0), rng.normal(size=30)
    marker, time = rng.normal(true[person], 0.5), rng.exponential(np.exp(-0.7 * true))
    for likelihood in (mm.WeibullLikelihood(1.0, event=time < 3), Exponential(2.0)):
        death = mm.CopyTargetLikelihood(likelihood, mm.Copy(level, index=np.arange(30)))
        parts = {"marker": [mm.Intercept(), level], "death": [mm.Intercept()]}
        model = mm.LatentGaussianModel({"marker": mm.GaussianLikelihood(), "death": death}, parts)
        responses = {"marker": marker.copy(), "death": np.minimum(time, 3)}
        result = mm.inla(model, responses)
        responses["marker"][:] = 0
        result.save(tmp_path / "joint.nc")
        loaded = mm.load(tmp_path / "joint.nc", classes=[Exponential])
        pd.testing.assert_frame_equal(loaded.random_effects("level"), result.random_effects("level"))
        table, scores = loaded.linear_predictor(draws=256), loaded.loo(draws=256, refits=0).pointwise
        expected = loaded.summary()["mean"]["marker~Intercept"] + loaded.random_effects("level")["mean"].to_numpy()
        np.testing.assert_allclose(table.loc["marker", "mean"], expected[person], atol=0.04)
        assert stats.kstest(scores.loc["marker", "pit"], "uniform").pvalue > 0.05
        assert scores.loc["death", "pit"].isna().all() == isinstance(likelihood, Exponential)
        assert abs(loaded.waic(draws=256).value + 2 * scores["elpd"].sum()) < 15
        assert loaded.to_arviz(64, seed=0)["log_likelihood"]["death"].shape == (4, 16, 30)
    with pytest.raises(mm.ModelError, match="'Exponential', and holds no code"):
        mm.load(tmp_path / "joint.nc")


def test_a_projector_is_the_index_that_it_spells_out():
    parts = [mm.RW1(levels=10, name="week", sd=0.7)]
    halves = (np.eye(10)[WEEK] + np.eye(10)[(WEEK + 1) % 10]) / 2
    result = mm.inla(mm.LatentGaussianModel(mm.GaussianLikelihood(0.6), parts, mm.LinearProjector(halves)), Y)
    expected = halves @ result.random_effects("week")["mean"]
    np.testing.assert_allclose(result.linear_predictor()["mean"], expected, atol=0.03)
    assert result.to_arviz(8, seed=0)["posterior_predictive"]["y"].shape == (4, 2, 39)
    assert result.loo().pointwise["pit"].between(0, 1).all()


@pytest.mark.parametrize(("kind", "titles"), [("marginals", ["Intercept", "z"]), ("effects", ["week", "x"])])
def test_the_plots_of_inla(kind, titles):
    assert [axes.get_title() for axes in by_inla().plot(kind, figure=Figure()).axes] == titles
