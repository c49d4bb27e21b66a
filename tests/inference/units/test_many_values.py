"""Rows with many true values: slots and the joint normal against the equations taken one by one, and closed forms."""

import numpy as np
import pytest
from described import SPREAD, WIDE, gaussian, outcome, random_walk
from scipy import stats

from mismeasure.inference import LogPosterior, Resolution, draw_latents, latent_moments
from mismeasure.inference.units import slots
from mismeasure.model.description import Equation, Function, Latent, Link, Model, Table, Term
from mismeasure.model.likelihoods import BinomialLikelihood
from mismeasure.model.parameters import Parameter

ROWS = 60


def chained(family, features=(), count=5, hidden=0.3, far=0.0):
    """Each of `count` incomplete values is regressed on a covariate and on those before it, and the outcome on all."""
    rng, latents, equations, earlier, links, tables, fields = np.random.default_rng(1), [], [], [], [], [], []
    design, common = np.column_stack([np.ones(ROWS), rng.normal(far, 1, ROWS)]), rng.normal(size=ROWS)

    def terms(owner, extra=()):
        return (*(Term(f"{owner}~{k}", (factor,), weight) for k, (factor, weight) in enumerate(earlier)), *extra)

    def incomplete(values):
        return np.where(rng.random(ROWS) < hidden, np.nan, values)

    for name in ("f", "g", "h") if "binary" in features else ():
        latents.append(Latent(name, np.full(ROWS, 0.4), known=incomplete(rng.binomial(1, 0.4, ROWS)), classes=2))
        equations.append(Equation(name, BinomialLikelihood(), name, design[:, :1], (f"{name}~a",), terms(name)))
        earlier.append((name, None))
    if "classes" in features:
        latents.append(Latent("k", np.ones(ROWS), known=incomplete(rng.integers(0, 3, ROWS)), classes=3))
        earlier += [(Function(("k",), lambda k, level=level: 1.0 * (k == level)), None) for level in (1, 2)]
    shared = []
    if "cluster" in features:
        tables.append(Table("clusters", 12, (gaussian("u", "u", "u_sd"),), (Latent("u", np.zeros(12)),)))
        links.append(Link("u", "u", np.arange(ROWS) % 12))
    if "field" in features:
        fields.append(random_walk(6))
        links.append(Link("walk", "walk", np.arange(ROWS) % 6))
    shared = [Term(1.0, (link.name,)) for link in links]
    for name in (f"z{k}" for k in range(count)):
        z = rng.normal(0.8 * common, 0.6)
        known, limits = incomplete(z), {}
        if "bounded" in features and name != "z0":
            below = z < -0.2
            lower = np.where(below & (z > -1) & (name == "z1"), -1.0, -np.inf)
            known, limits = np.where(below, np.nan, z), {"lower": lower, "upper": np.where(below, -0.2, np.inf)}
        latents.append(Latent(name, np.nan_to_num(known, nan=-0.3), known=known, **limits))
        own = {"coefficients": (f"{name}~a", f"{name}~b"), "terms": terms(name, shared if name == "z1" else ())}
        equations.append(gaussian(name, name, f"{name}_sd", design=design, **own))
        earlier.append((name, np.full(ROWS, 0.5) if name == "z2" else None))
    curved = [Term("c", (Function(("z0",), np.square),))] * ("square" in features)
    equations.append(outcome(rng, family, 0.5 * common, terms("y", shared + curved))[0])
    tables.insert(0, Table("rows", ROWS, tuple(equations), tuple(latents), tuple(links)))
    scalars = {s for table in tables for e in table.equations for s in e.scalars if isinstance(s, str)}
    scalars |= {s for field in fields for s in field.parameters}
    spreads = {name for name in scalars if name.endswith(("_sd", "sigma"))}
    parameters = (Parameter(s, SPREAD, "sd") if s in spreads else Parameter(s, WIDE) for s in sorted(scalars))
    return Model(tuple(parameters), tuple(tables), tuple(fields))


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
    target, points = at_points(model, Resolution(2, 5, 1))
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
