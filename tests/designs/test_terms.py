"""Interactions and transformations of true values, against brute force."""

import numpy as np
import pytest
from designs.brute_force import SPREAD, WIDE, Columns, bernoulli, check, nodes, normal, poisson
from scipy.interpolate import BSpline
from scipy.special import expit

import mismeasure as mm

N = 60
EXPOSURE = {"Intercept": 0.2, "x~Intercept": 0, "x~sigma": 1}


def test_interaction_with_a_factor(rng):
    truth, g, (x, width) = rng.normal(size=N), rng.choice(["a", "b", "c"], N), nodes()
    d = Columns(y=rng.poisson(np.exp(truth * (0.2 + 0.5 * (g == "b")))), g=g, w=rng.normal(truth, 0.6))

    def model(p):
        b, c = d.g == "b", d.g == "c"
        eta = 0.2 - 0.2 * b + 0.1 * c + (p["x"] + p["x:g[T.b]"] * b - 0.1 * c) * x
        return width + normal(x, 0.3 * b - 0.2 * c, 1) + normal(d.w, x, 0.6) + poisson(d.y, eta)

    priors = EXPOSURE | {"x": WIDE, "g[T.b]": -0.2, "g[T.c]": 0.1, "x:g[T.b]": WIDE, "x:g[T.c]": -0.1}
    priors |= {"x~g[T.b]": 0.3, "x~g[T.c]": -0.2}
    check(model, "y ~ x * g", d, priors, {"x": x}, family="poisson", errors={"x": mm.Classical("w", sd=0.6)})


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_interaction_of_two_true_values(rng, family):
    a = rng.normal(size=40)
    b = rng.normal(0.5 * a)
    eta = 0.5 * a - 0.4 * b + 0.6 * a * b
    y = rng.normal(eta) if family == "gaussian" else rng.binomial(1, expit(eta))
    d = Columns(2, y=y, w=rng.normal(a, 0.5), r=rng.normal(b, 0.6))
    (x, dx), (v, dv) = nodes(d.w - 2.5, d.w + 2.5, count=45, axes=2), nodes(d.r - 3, d.r + 3, count=45, axis=2, axes=2)
    readings = dx + dv + normal(x, 0, 1) + normal(v, 0.5 * x, 1) + normal(d.w, x, 0.5) + normal(d.r, v, 0.6)

    def model(p):
        eta = 0.2 + p["x"] * x - 0.4 * v + p["x:v"] * x * v
        return readings + (normal(d.y, eta, 1) if family == "gaussian" else bernoulli(d.y, eta))

    priors = EXPOSURE | {"x": WIDE, "v": -0.4, "x:v": WIDE, "v~Intercept": 0, "v~x": 0.5, "v~sigma": 1}
    priors |= {"sigma": 1} if family == "gaussian" else {}
    errors = {"x": mm.Classical("w", sd=0.5), "v": mm.Classical("r", sd=0.6)}
    check(model, "y ~ x * v", d, priors, {"x": x, "v": v}, points=13, family=family, errors=errors)


@pytest.mark.parametrize(("term", "shape"), [("x", np.positive), ("log2(x)", np.log2), ("log(x + 1)", np.log1p)])
def test_multiplicative_error(rng, term, shape):
    truth, (log, width) = rng.normal(0, 0.7, N), nodes(-4, 4, count=140)
    w = np.exp(rng.normal(truth, 0.5, (2, N)))
    d = Columns(y=rng.binomial(1, expit(0.2 + 0.7 * shape(np.exp(truth)))), w1=w[0], w2=w[1])

    def model(p):
        readings = sum(normal(np.log(w), log, p["x~error_sd"]) for w in (d.w1, d.w2))
        return width + normal(log, 0, 1) + readings + bernoulli(d.y, 0.2 + p[term] * shape(np.exp(log)))

    priors, errors = EXPOSURE | {term: WIDE, "x~error_sd": SPREAD}, {"x": mm.Classical(["w1", "w2"], transform="log")}
    check(model, f"y ~ {term}", d, priors, {"x": np.exp(log)}, family="binomial", errors=errors)


def test_spline(rng):
    truth, (x, width) = rng.normal(size=N), nodes(count=200)
    d = Columns(y=rng.normal(np.sin(1.5 * truth), 0.5), w=rng.normal(truth, 0.5))
    term = "bs(x, knots=[0], degree=2, lower_bound=-4, upper_bound=4)"
    basis = BSpline([-4, -4, -4, 0, 4, 4, 4], np.eye(4), 2)(x)

    def model(p):
        curve = basis @ [0, *(p[f"{term}[{k}]"] for k in (1, 2, 3))]
        return width + normal(x, 0, 1) + normal(d.w, x, 0.5) + normal(d.y, 0.2 + curve, 0.5)

    priors = EXPOSURE | {f"{term}[1]": WIDE, f"{term}[2]": WIDE, f"{term}[3]": -1, "sigma": 0.5}
    check(model, f"y ~ {term}", d, priors, {"x": x}, errors={"x": mm.Classical("w", sd=0.5)})


@pytest.mark.parametrize(
    ("term", "shape"),
    [("I(x ** 2)", np.square), ("maximum(x, 0)", lambda x: np.maximum(x, 0))],
    ids=["square", "hinge"],
)
def test_a_precise_outcome_of_a_curve(rng, term, shape):
    """The square gives many a true value two modes."""
    truth, (x, width) = rng.normal(size=N), nodes(count=500)
    d = Columns(y=rng.normal(0.2 + shape(truth), 0.4), w=rng.normal(truth, 0.7))

    def model(p):
        return width + normal(x, 0, 1) + normal(d.w, x, 0.7) + normal(d.y, 0.2 + p[term] * shape(x), p["sigma"])

    priors = EXPOSURE | {term: WIDE, "sigma": SPREAD}
    check(model, f"y ~ {term}", d, priors, {"x": x}, errors={"x": mm.Classical("w", sd=0.7)})
