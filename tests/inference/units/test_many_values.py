"""Rows with many true values: slots and the joint normal against the equations taken one by one, and closed forms."""

import numpy as np
import pytest
from described import chained
from scipy import stats

from mismeasure.inference import LogPosterior, Resolution, draw_latents, latent_moments
from mismeasure.inference.units import slots


def at_points(model, resolution):
    target = LogPosterior(model, prior=False)
    target.resolution = resolution
    return target, np.random.default_rng(2).normal(0.1, 0.15, (3, target.coordinates.size))


CASES = [(), ("binary",), ("classes",), ("square",), ("binary", "cluster"), ("field",), ("bounded",)]


@pytest.mark.parametrize("features", CASES, ids="+".join)
@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_slots_match_the_equations_one_by_one(family, features, monkeypatch):
    model, resolution = chained(family, features, count=3 if "bounded" in features else 4), Resolution(3, 5, 3)
    monkeypatch.setattr(slots, "FEWEST_VALUES", 3)
    pooled, points = at_points(model, resolution)
    monkeypatch.setattr(slots, "FEWEST_VALUES", 100)
    plain = at_points(model, resolution)[0]
    patterns = [[part.pattern for chunk in one.alone + one.linked for part in chunk.parts] for one in (pooled, plain)]
    assert any(pattern.joint for pattern in patterns[0]) and len(patterns[0]) < len(patterns[1])
    for found, expected in zip(pooled.evaluate(points), plain.evaluate(points)):
        np.testing.assert_allclose(found, expected, atol=2e-3 if "field" in features else 1e-4)
    for name in [latent.name for latent in model.tables[0].latents][::2]:
        found, expected = (latent_moments(one, name, points, np.full(3, 1 / 3))[1] for one in (pooled, plain))
        np.testing.assert_allclose(found, expected, atol=2e-3)


@pytest.mark.parametrize("far", [0.0, 1e6])
def test_incomplete_values_match_the_multivariate_normal(far):
    model = chained("gaussian", count=7, far=far)
    (target, points), table = at_points(model, Resolution()), model.tables[0]
    names = target.coordinates.names
    for k in range(7):
        points[:, names.index(f"z{k}~a")] -= far * points[:, names.index(f"z{k}~b")]
    value = dict(zip(names, target.coordinates.reported(points[0])))
    loadings, means = np.eye(8), np.array([e.design @ [value[c] for c in e.coefficients] for e in table.equations])
    for i, equation in enumerate(table.equations):
        loadings[i, :i] = [-value[t.coefficient] * (1 if t.weight is None else t.weight[0]) for t in equation.terms]
    root = np.linalg.inv(loadings) * [value[e.hyperparameters["sigma"]] for e in table.equations]
    residuals = np.array([*(v.known for v in table.latents), table.equations[-1].response]) - np.linalg.solve(
        loadings, means
    )
    seen = ~np.isnan(residuals.T)
    expected = sum(stats.multivariate_normal.logpdf(r[s], cov=root[s] @ root[s].T) for r, s in zip(residuals.T, seen))
    assert target.evaluate(points)[0][0] == pytest.approx(expected, abs=1e-6)


def test_draws_keep_known_values_and_match_the_moments():
    model = chained("binomial", ("binary", "bounded"))
    target, points = at_points(model, Resolution(1, 2, 1))
    draws = draw_latents(target, np.repeat(points[:1], 400, 0), np.random.default_rng(0))
    for latent in model.tables[0].latents:
        centre, moments = latent_moments(target, latent.name, points[:1], np.ones(1))
        error = np.sqrt(np.abs(moments[1] - moments[0] ** 2) / 400)
        assert (np.abs(draws[latent.name].mean(0) - centre - moments[0]) <= 4.5 * error + 1e-9).all()
        assert latent.upper is None or (draws[latent.name] <= latent.upper).all()


def test_propagation_is_exact_for_one_bound_and_close_for_several():
    for count, tolerance in ((2, 1e-9), (6, 0.1)):
        target, points = at_points(chained("gaussian", ("bounded",), count), Resolution(1, 8, 1))
        exact, rough = (target.evaluate_at(target.resolution._replace(truncated=k), points) for k in (1, 0))
        np.testing.assert_allclose(rough[0], exact[0], atol=max(tolerance, 1e-6))
        np.testing.assert_allclose(rough[1], exact[1], atol=max(2 * tolerance, 1e-5))
