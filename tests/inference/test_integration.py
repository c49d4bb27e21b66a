"""Each rule over the parameters, against the same density summed on a dense grid."""

import numpy as np
import pytest
from described import SPREAD, WIDE, gaussian
from scipy.special import expit, logsumexp

import mismeasure as mm
from mismeasure.exceptions import ModelError
from mismeasure.inference import automatic
from mismeasure.inference.approximation import REPORTED
from mismeasure.inference.laplace.ccd import composite_design
from mismeasure.inference.log_posterior import LogPosterior
from mismeasure.inference.sampling import importance
from mismeasure.model.description import Equation, Model, Table
from mismeasure.model.likelihoods import BinomialLikelihood
from mismeasure.model.parameters import Parameter
from mismeasure.results.posterior import infer


def regression(rows):
    rng = np.random.default_rng(rows)
    design = np.column_stack([np.ones(rows), rng.normal(1, 1, rows)])
    y = design @ [0.5, 1] + rng.normal(size=rows)
    parameters = (
        Parameter("a", WIDE, "coefficient"),
        Parameter("b", WIDE, "coefficient"),
        Parameter("s", SPREAD, "sd"),
    )
    return Model(parameters, (Table("rows", rows, (gaussian("y", y, "s", design=design, coefficients=("a", "b")),)),))


def separated():
    x = np.linspace(-1, 2, 12)
    equation = Equation("y", BinomialLikelihood(), (x > 0.2) * 1.0, np.column_stack([np.ones(12), x]), ("a", "b"))
    return Model(tuple(Parameter(name, WIDE, "coefficient") for name in "ab"), (Table("rows", 12, (equation,)),))


def assert_matches_dense_grid(posterior, evidence=0.05):
    target = posterior.target
    low, mean, high = posterior.approximation.quantiles[:, REPORTED].T
    even = np.linspace(-1, 1, 61)
    axes = mean[:, None] + 0.4 * (high - low)[:, None] * np.sinh(2.8 * even)
    points = np.stack(np.meshgrid(*axes, indexing="ij"), -1)
    widths = np.stack(np.meshgrid(*np.gradient(axes, axis=1), indexing="ij"), -1).prod(-1)
    log = target.evaluate(points.reshape(-1, len(mean)), gradient=False)[0].reshape(widths.shape) + np.log(widths)
    weights = np.exp(log - logsumexp(log))
    for k, (values, (_, got)) in enumerate(zip(target.coordinates.reported(axes.T).T, posterior.summary().iterrows())):
        mass = np.moveaxis(weights, k, 0).reshape(len(values), -1).sum(1)
        centre = mass @ values
        sd = np.sqrt(mass @ (values - centre) ** 2)
        tails = np.interp([0.025, 0.975], np.cumsum(mass) - mass / 2, values)
        assert abs(got["mean"] - centre) < 0.1 * sd
        assert got["sd"] == pytest.approx(sd, rel=0.07)
        np.testing.assert_allclose(got[["q2.5", "q97.5"]], tails, atol=0.2 * sd)
    assert posterior.log_marginal_likelihood == pytest.approx(logsumexp(log), abs=evidence)


@pytest.mark.parametrize(("rows", "rule"), [(3, "grid"), (8, "grid"), (80, "expansion")])
def test_auto_refines_only_when_it_must(rows, rule):
    posterior = infer(regression(rows))
    assert posterior.record["rule"] == rule
    assert_matches_dense_grid(posterior)


@pytest.mark.parametrize("int_strategy", ["grid", "ccd", "eb"])
def test_explicit_rules(int_strategy):
    posterior = infer(regression(80), int_strategy)
    assert posterior.record["rule"] == int_strategy
    assert_matches_dense_grid(posterior)


def test_the_explicit_rules_differ_in_a_small_study():
    """With eight rows, holding the sd loses a Student tail. A design restores it, and only a grid gets the sd's own."""
    model = regression(8)
    eb, ccd, grid = (infer(model, rule) for rule in ("eb", "ccd", "grid"))
    assert_matches_dense_grid(grid)
    design, held = model.tables[0].equations[0].design, np.exp(eb.approximation.means[0, 2])
    given = np.sqrt(np.diag(np.linalg.inv(design.T @ design / held**2 + np.eye(2) / WIDE.sd**2)))
    eb, ccd, grid = (posterior.summary() for posterior in (eb, ccd, grid))
    assert eb.loc[["a", "b"], "sd"].to_numpy() == pytest.approx(given, rel=0.01)
    assert eb.loc["b", "sd"] < 0.95 * grid.loc["b", "sd"]
    assert ccd.loc["b", "sd"] == pytest.approx(grid.loc["b", "sd"], rel=0.04)
    assert ccd.loc["s", "q97.5"] == eb.loc["s", "q97.5"] != pytest.approx(grid.loc["s", "q97.5"], rel=0.01)


def test_separation_is_bounded_by_the_prior():
    assert_matches_dense_grid(infer(separated()))


@pytest.mark.parametrize("make", [separated, lambda: regression(5)])
@pytest.mark.parametrize("rule", ["importance", "chains"])
def test_samplers(monkeypatch, rule, make):
    monkeypatch.setattr(automatic, "GRID_POINTS", ())
    monkeypatch.setattr(automatic.variational, "by_components", lambda *_: None)
    monkeypatch.setattr(automatic.emulation, "by_emulation", lambda *_: None)
    if rule == "chains":
        monkeypatch.setattr(importance, "SD_ERROR", 1e-4)
    posterior = infer(make())
    assert posterior.record["rule"] == rule
    assert_matches_dense_grid(posterior)
    assert posterior.summary().equals(infer(make()).summary())


@pytest.mark.parametrize("rows", [8, 80])
def test_draws_follow_the_summary(rows):
    posterior = infer(regression(rows))
    draws = posterior.draws(20_000, np.random.default_rng(0))
    for name, row in posterior.summary().iterrows():
        expected = row[["q2.5", "q50", "q97.5"]]
        np.testing.assert_allclose(np.quantile(draws[name], [0.025, 0.5, 0.975]), expected, atol=0.1 * row["sd"])


@pytest.mark.parametrize(("rows", "rule"), [(60, "grid"), (1500, "expansion")])
def test_a_covariate_far_from_zero_changes_neither_draws_nor_marginals(rows, rule):
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=(2, rows))
    data = {"y": rng.binomial(1, expit(x - z)), "w": x + 0.5 * rng.normal(size=rows), "z": z}
    options = {"family": "binomial", "errors": {"x": mm.Classical("w", sd=0.5)}}
    centres = []
    for shift in (0, 1000):
        fit = mm.fit("y ~ x + z", data | {"w": data["w"] + shift, "z": z + shift}, **options)
        draws = fit.posterior.draws(20_000, rng)
        centres.append(draws["Intercept"] + shift * (draws["x"] + draws["z"]))
        assert fit.record["rule"] == rule
        row = fit.summary().loc["Intercept"]
        tails = np.quantile(draws["Intercept"], [0.025, 0.975])
        np.testing.assert_allclose(tails, row[["q2.5", "q97.5"]], atol=0.15 * row["sd"])
    assert centres[1].std() == pytest.approx(centres[0].std(), rel=0.05)
    assert abs(centres[1].mean() - centres[0].mean()) < 0.05 * centres[0].std()


@pytest.mark.parametrize("size", [1, 2, 5, 9])
def test_composite_design_has_the_moments_of_a_normal(size):
    points, weights = composite_design(size)
    assert weights.sum() == pytest.approx(1)
    np.testing.assert_allclose((points.T * weights) @ points, np.eye(size), atol=1e-12)
    np.testing.assert_allclose(np.einsum("n,ni,nj,nk->ijk", weights, points, points, points), 0, atol=1e-12)


@pytest.mark.parametrize("shape", [0.2, 0.9])
def test_pareto_shape(shape):
    weights = ((np.arange(20_000) + 0.5) / 20_000) ** -shape
    assert importance.pareto_shape(weights) == pytest.approx(shape, abs=0.05)


def test_unknown_rules_are_refused():
    with pytest.raises(ModelError, match="Did you mean 'ccd'"):
        infer(regression(8), "cd")
    with pytest.raises(ModelError, match="Did you mean 'laplace'"):
        LogPosterior(regression(8), "laplce")
