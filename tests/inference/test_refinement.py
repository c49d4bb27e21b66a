"""A coarse rule with its tangent gives the posterior of the fine rule, and gives way where it cannot."""

import numpy as np
import pytest
from described import study

import mismeasure as mm
from mismeasure.inference import LogPosterior, Resolution, find_mode, refinement
from mismeasure.results.posterior import infer
from mismeasure.study.study import compile_study

CASES = [("binomial", ("cluster",)), ("binomial", ("square",)), ("binomial", ("bounded", "cluster"))]


@pytest.mark.parametrize(("family", "features"), CASES)
def test_a_stand_in_gives_the_same_posterior(family, features, monkeypatch):
    model = study(family, features, rows=300)
    monkeypatch.setattr(refinement, "WORTH_A_TANGENT", np.inf)
    expected = infer(model, "eb").summary()
    monkeypatch.setattr(refinement, "WORTH_A_TANGENT", 0)
    monkeypatch.setattr(refinement, "LEAST_SAVING", 1)
    found = infer(model, "eb")
    assert found._target.cost < found.target.cost
    assert ((found.summary() - expected).abs().max(axis=1) < 0.04 * expected["sd"]).all()


def test_a_stand_in_gives_way_where_it_fails(monkeypatch):
    monkeypatch.setattr(refinement, "WORTH_A_TANGENT", 0)
    target = LogPosterior(study("binomial", ("cluster",), rows=300))
    mode = find_mode(target)
    far = mode.point + np.outer([1.5, 1.6], np.equal(target.coordinates.names, "u_sd"))
    exact = target.evaluate_at(Resolution(4, 2, 6), far)[1]
    before = np.abs((target.evaluate(far)[1] - exact) @ mode.basis).max()
    assert target.refine(far, mode.basis, slack=refinement.OFF_CENTRE)
    assert np.abs((target.evaluate(far)[1] - exact) @ mode.basis).max() < 0.1 < before


def test_the_curvature_of_an_error_is_measured_where_a_tangent_fails(monkeypatch):
    """The coarse rule is far cheaper, and is wrong by 30% in the curvature along one direction."""
    monkeypatch.setattr(refinement, "WORTH_A_TANGENT", 0)
    direction, chunks = np.array([0.6, 0.8, 0.0]), LogPosterior(study("binomial")).alone

    class Quadratic:
        def cost_at(self, resolution):
            return 100.0 if resolution.predictor else 1.0

        def evaluate_at(self, resolution, points):
            slopes = -points @ (np.eye(3) + 0.3 * np.outer(direction, direction) * (not resolution.predictor))
            return 0.5 * (slopes * points).sum(1), slopes

    rules, integrals, points = refinement.Refinement(chunks, [], Resolution()), Quadratic(), np.eye(3)
    rules.economise(integrals, np.zeros(3))
    assert rules.refine(integrals, np.zeros((1, 3)), np.eye(3), None, 1) and rules.coarse
    log, slopes = rules.tangent.added_to(points, integrals.evaluate_at(rules.coarse, points))
    np.testing.assert_allclose(np.column_stack([log, slopes]), np.column_stack([[-0.5] * 3, -points]), atol=0.01)


def test_only_the_hard_rows_get_more_nodes(monkeypatch):
    """A square under a log link is sharp only where the count is large."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=1500)
    data = {"w": rng.normal(x, 0.6), "y": rng.poisson(np.exp(0.3 * x + 0.4 * x**2 - 1))}
    errors = {"x": mm.Classical("w", sd=0.6)}
    model = compile_study("y ~ x + I(x ** 2)", data, family="poisson", errors=errors).model
    monkeypatch.setattr(refinement, "WORTH_A_TANGENT", np.inf)
    monkeypatch.setattr(refinement, "WORTH_GRADING", 0)
    mode = find_mode(graded := LogPosterior(model))
    log, slopes = graded.evaluate(mode.point[None])
    exact_log, exact_slopes = LogPosterior(model).evaluate_at(Resolution(row=10), mode.point[None])
    assert np.linalg.norm((slopes - exact_slopes) @ mode.basis) < 0.04 and abs(log - exact_log) < 0.05
    assert graded.cost < 0.6 * graded.fork().cost
