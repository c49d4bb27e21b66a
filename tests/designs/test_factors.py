"""Factors of several levels, missing or misclassified, against brute force."""

import numpy as np
import pandas as pd
import pytest
from designs.brute_force import SPREAD, WIDE, Columns, bernoulli, blank, check, classes, nested, nodes, normal
from scipy.linalg import helmert
from scipy.special import expit, logsumexp, softmax

import mismeasure as mm

N = 60
LEVELS = np.array(["a", "b", "c"], dtype=object)
MATRIX = np.array([[0.8, 0.15, 0.05], [0.1, 0.7, 0.2], [0.0, 0.25, 0.75]])
LAW = {"g[b]~Intercept": 0.2, "g[c]~Intercept": -0.3}
BESIDE = {"Intercept": -0.2, "x": 0.7, "g[T.b]": 0.5, "x~Intercept": 0, "x~sigma": 1}


def draw(rng, chances):
    return (chances.cumsum(-1) < rng.random((len(chances), 1))).sum(-1)


def labelled(codes):
    return np.where(np.isnan(codes), None, LEVELS[np.nan_to_num(codes).astype(int)])


def multinomial(g, *predictors):
    """With a predictor for each level after the first."""
    stacked = np.stack(np.broadcast_arrays(0.0, *predictors))
    return sum((g == k) * eta for k, eta in enumerate(stacked)) - logsumexp(stacked, axis=0)


def rated(rating, g, matrix):
    chance = np.maximum(matrix, 1e-13)[g.astype(int), np.nan_to_num(rating).astype(int)]
    return np.where(np.isnan(rating), 0, np.log(chance))


@pytest.fixture
def people(rng):
    z = rng.normal(size=N)
    g = draw(rng, softmax(np.outer(z, [0, 0.8, -0.6]), axis=1))
    x = rng.normal(np.array([0, 0.5, -0.5])[g])
    columns = {"z": z, "g": g * 1.0, "w": rng.normal(x, 0.6), "r1": draw(rng, MATRIX[g]), "r2": draw(rng, MATRIX[g])}
    return Columns(2, y=rng.binomial(1, expit(0.7 * x + np.array([0, 0.5, -1])[g])), **columns)


def beside(p, d, g, x):
    """The outcome, and a covariate with classical error that is modelled given the factor."""
    outcome = bernoulli(d.y, -0.2 + 0.7 * x + 0.5 * (g == 1) + p["g[T.c]"] * (g == 2))
    return outcome + normal(x, 0.5 * (g == 1) + p["x~g[T.c]"] * (g == 2), 1) + normal(d.w, x, 0.6)


@pytest.mark.parametrize("free", ["g[c]~z", "x~g[T.c]"])
def test_a_missing_factor_beside_a_mismeasured_covariate(rng, people, free):
    seen = np.where(rng.random(N) < 0.4, np.nan, people["g"])
    (g, dg), (x, dx) = classes(seen, 3, axes=2), nodes(people.w - 3, people.w + 3, count=40, axis=2, axes=2)

    def model(p):
        law = multinomial(g, 0.2 + 0.8 * people.z, -0.3 + p["g[c]~z"] * people.z)
        return dg + dx + law + beside(p, people, g, x)

    priors = LAW | BESIDE | {"g[T.c]": WIDE, "g[b]~z": 0.8, "g[c]~z": -0.6, "x~g[T.b]": 0.5, "x~g[T.c]": -0.5}
    errors = {"g": mm.Missing("z"), "x": mm.Classical("w", sd=0.6)}
    data, true = people | {"g": labelled(seen)}, {"g": g, "x": x}
    check(model, "y ~ x + g", data, priors | {free: WIDE}, true, family="binomial", errors=errors)


def test_numeric_codes_that_depend_on_a_mismeasured_covariate_and_interact_with_it(rng, people):
    seen = np.where(rng.random(N) < 0.4, np.nan, people["g"])
    (g, dg), (x, dx) = classes(seen, 3, axes=2), nodes(people.w - 3, people.w + 3, count=40, axis=2, axes=2)
    code = np.array([1, 2, 5])[g.astype(int)]

    def model(p):
        law = normal(x, 0, 1) + normal(people.w, x, 0.6) + multinomial(g, 0.2 + 0.5 * x, -0.3 + p["g[5]~x"] * x)
        return dg + dx + law + bernoulli(people.y, -0.2 + 0.5 * (g == 1) - (g == 2) + p["x:g"] * x * code)

    priors = {"Intercept": -0.2, "C(g)[T.2]": 0.5, "C(g)[T.5]": -1, "x:g": WIDE, "x~Intercept": 0, "x~sigma": 1}
    priors |= {"g[2]~Intercept": 0.2, "g[5]~Intercept": -0.3, "g[2]~x": 0.5, "g[5]~x": WIDE}
    errors = {"g": mm.Missing("x"), "x": mm.Classical("w", sd=0.6, given="")}
    data = people | {"g": pd.Series(seen).map({0: 1, 1: 2, 2: 5})}
    check(model, "y ~ C(g) + x:g", data, priors, {"g": g, "x": x}, family="binomial", errors=errors)


@pytest.mark.parametrize("source", ["known", "validation", "repeated", "counts"])
def test_a_misclassified_factor_beside_a_mismeasured_covariate(rng, people, source):
    gold = np.where((rng.random(N) < 0.3) & (source == "validation"), people["g"], np.nan)
    second = np.where((rng.random(N) < 0.7) & (source == "repeated"), people["r2"], np.nan)[:, None, None]
    (g, dg), (x, dx) = classes(gold, 3, axes=2), nodes(people.w - 3, people.w + 3, count=30, axis=2, axes=2)

    def model(p):
        matrix, right = MATRIX.copy(), p.get("g~sensitivity[b]", 0.7)
        matrix[1] = (1 - right) / 3, right, 2 * (1 - right) / 3
        ratings = rated(people.r1, g, matrix) + rated(second, g, matrix)
        return dg + dx + multinomial(g, 0.2, -0.3) + ratings + beside(p, people, g, x)

    priors = LAW | BESIDE | {"g[T.c]": WIDE, "x~g[T.b]": 0.5, "x~g[T.c]": -0.5}
    options = {"validation": "gold"} if source == "validation" else {}
    if source == "known":
        options["matrix"] = pd.DataFrame(MATRIX, LEVELS, LEVELS).iloc[::-1]
    else:
        priors |= {"g~sensitivity[a]": 0.8, "g~sensitivity[b]": mm.BetaPrior(8, 4), "g~sensitivity[c]": 0.75}
        priors |= {"g~error_share[a as b]": 0.75, "g~error_share[b as a]": 1 / 3, "g~error_share[c as a]": 0}
    errors = {"g": mm.Misclassified(["r1", "r2"], **options), "x": mm.Classical("w", sd=0.6)}
    data = people | {"r1": labelled(people["r1"]), "r2": labelled(second.ravel()), "gold": labelled(gold)}
    fit = check(model, "y ~ x + g", data, priors, {"g": g, "x": x}, family="binomial", errors=errors)
    if source == "counts":  # which make the same prior
        errors["g"] = mm.Misclassified("r1", counts={"b": {"a": 1, "b": 7, "c": 2}})
        priors.pop("g~sensitivity[b]")
        again = mm.fit("y ~ x + g", pd.DataFrame(data), family="binomial", errors=errors, priors=priors)
        pd.testing.assert_frame_equal(again.summary(), fit.summary(), atol=0.005)


def test_two_missing_factors_and_a_missing_binary_value(rng):
    truth = {name: rng.integers(count, size=N) for name, count in (("g", 3), ("s", 2), ("h", 3))}
    seen = {name: blank(rng, values, 0.4) for name, values in truth.items()}
    d = Columns(3, y=rng.normal(truth["g"] - truth["h"] + truth["s"]))
    (g, dg), (s, ds), (h, dh) = (classes(seen[name], 2 + (name != "s"), k, 3) for k, name in enumerate(seen, 1))

    def model(p):
        laws = multinomial(g, 0.2, -0.3) + bernoulli(s, 0.4 * (g == 2))
        laws = laws + multinomial(h, 0.5 * s, p["h[c]~g[T.b]"] * (g == 1))
        return dg + ds + dh + laws + normal(d.y, g + s - (h == 1) + p["h[T.c]"] * (h == 2), 1)

    priors = LAW | {"Intercept": 0, "g[T.b]": 1, "g[T.c]": 2, "s": 1, "h[T.b]": -1, "h[T.c]": WIDE, "sigma": 1}
    priors |= {"s~Intercept": 0, "s~g[T.b]": 0, "s~g[T.c]": 0.4}
    priors |= {f"h[{level}]~{term}": 0 for level in "bc" for term in ("Intercept", "g[T.b]", "g[T.c]", "s")}
    priors |= {"h[b]~s": 0.5, "h[c]~g[T.b]": WIDE}
    data = d | {"g": labelled(seen["g"]), "s": seen["s"], "h": labelled(seen["h"])}
    fit = check(model, "y ~ g + s + h", data, priors, {"g": g, "s": s, "h": h}, missing="model")
    drawn = fit.draws(2000, seed=1, include=["h"]).filter(like="true(h)")
    np.testing.assert_allclose((drawn == 2).mean(), fit.true_values("h")["c"], atol=0.05)


def test_visits_share_a_random_effect_on_each_level(rng):
    person = np.arange(14).repeat(4)
    truth = draw(rng, softmax(rng.normal(0, 1.2, (14, 3))[person], axis=1))
    seen = np.where(rng.random(56) < 0.3, np.nan, truth)
    d = Columns(2, y=rng.normal(truth, 0.8), id=person)
    standard = np.array(np.meshgrid(*[np.linspace(-5, 5, 31)] * 2)).reshape(2, -1)
    effects = (helmert(3).T @ standard)[:, None, :, None] / np.sqrt(2)  # independent for each level, less their mean
    g, dg = classes(seen, 3, axis=2, axes=2)

    def model(p):
        u = p["g~sd(id)"] * effects
        rows = (
            dg
            + multinomial(g, 0.2 + u[1] - u[0], -0.3 + u[2] - u[0])
            + normal(d.y, (g == 1) + p["g[T.c]"] * (g == 2), 0.8)
        )
        return nested(rows, normal(standard, 0, 1).sum(0)[None, :, None] + 2 * np.log(1 / 3), 4)

    priors = LAW | {"Intercept": 0, "g[T.b]": 1, "g[T.c]": WIDE, "sigma": 0.8, "g~sd(id)": SPREAD}
    check(model, "y ~ g", d | {"g": labelled(seen)}, priors, {"g": g}, points=13, errors={"g": mm.Missing("(1 | id)")})
