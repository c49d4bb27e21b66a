"""Berkson error, alone and mixed with classical error, against brute force."""

import numpy as np
import pytest
from designs.brute_force import SPREAD, WIDE, Columns, bernoulli, blank, check, nodes, normal, poisson
from scipy.special import expit

import mismeasure as mm

N = 50


def test_line_estimated_from_validation(rng):
    w = rng.uniform(0, 4, N)
    truth = rng.normal(-1 + 0.6 * w, 0.5)
    d = Columns(y=rng.poisson(np.exp(0.5 * truth)), w=w, gold=blank(rng, truth, 0.7))
    x, width = nodes(exact=d.gold)

    def model(p):
        return width + normal(x, p["x~Intercept"] + p["x~w"] * d.w, 0.5) + poisson(d.y, p["x"] * x)

    errors = {"x": mm.Berkson("w", sd=0.5, intercept=None, slope=None, validation="gold")}
    priors = {"Intercept": 0, "x": 0.5, "x~Intercept": WIDE, "x~w": WIDE}
    check(model, "y ~ x", d, priors, {"x": x}, points=25, family="poisson", errors=errors)


def test_known_line_and_an_sd_for_each_row(rng):
    w, se = rng.uniform(0, 4, N), rng.choice([0, 0.4, 0.8], N)
    d = Columns(y=rng.poisson(np.exp(0.5 * rng.normal(-1 + 0.6 * w, se))), w=w, se=se)
    x, width = nodes(exact=np.where(se == 0, -1 + 0.6 * w, np.nan))

    def model(p):
        scatter = np.where(d.se > 0, normal(x, -1 + 0.6 * d.w, d.se + (d.se == 0)), 0)
        return width + scatter + poisson(d.y, p["Intercept"] + p["x"] * x)

    errors = {"x": mm.Berkson("w", sd="se", intercept=-1, slope=0.6)}
    check(model, "y ~ x", d, {"Intercept": WIDE, "x": WIDE}, {"x": x}, family="poisson", errors=errors)


MIXTURE = {"Intercept": 0.2, "x": WIDE, "x~Intercept": 0, "x~sigma": 1}
MIXTURE |= {"m~Intercept": 1, "m~x": 0.8, "m~sigma": 0.6, "q~Intercept": -1, "q~x": 1.2, "q~sigma": 0.5}


def mixture(rng, berkson_sd, axes):
    centre = rng.normal(size=N)
    x = rng.normal(centre, berkson_sd)
    m, q = blank(rng, rng.normal(1 + 0.8 * centre, 0.6), 0.3), blank(rng, rng.normal(-1 + 1.2 * x, 0.5), 0.4)
    return Columns(axes, y=rng.binomial(1, expit(x)), w=rng.normal(centre, 0.6), m=m, q=q)


def mixed(p, d, x, error_sd, berkson_sd):
    """With L integrated out, (x, w, m) is normal: Cov = loadings loadings' + noise."""
    terms = normal(d.q, -1 + 1.2 * x, 0.5) + bernoulli(d.y, 0.2 + p["x"] * x)
    mean, variance = 0.0, 1.0
    for value, slope, sd in (d.w, 1, error_sd), (d.m - 1, 0.8, 0.6):
        spread = slope**2 * variance + sd**2
        terms, gain = terms + normal(value, slope * mean, spread**0.5), ~np.isnan(value) * slope * variance / spread
        mean, variance = mean + gain * np.nan_to_num(value - slope * mean), variance * (1 - gain * slope)
    return terms + normal(x, mean, np.sqrt(variance + berkson_sd**2))


@pytest.mark.parametrize(
    ("truth", "options", "priors"),
    [
        pytest.param(0.0, {}, {"x~error_sd": 0.6, "x~berkson_sd": mm.PCPrecision(1, 0.05)}, id="near zero"),
        pytest.param(0.0, {}, {"x~error_sd": SPREAD, "x~berkson_sd": 0}, id="zero"),
        pytest.param(0.0, {}, {"x~error_sd": SPREAD, "x~berkson_sd": 1e-4}, id="tiny"),
        pytest.param(0.45, {"berkson_ratio": 0.75}, {"x~error_sd": SPREAD}, id="known ratio"),
    ],
)
def test_mixture(rng, truth, options, priors):
    d, (x, width) = mixture(rng, truth, 1), nodes(count=140)

    def model(p):
        return width + mixed(p, d, x, p["x~error_sd"], p.get("x~berkson_sd", 0.75 * p["x~error_sd"]))

    errors = {"x": mm.Mixture("w", instruments="m", surrogates="q", **options)}
    check(model, "y ~ x", d, MIXTURE | priors, {"x": x}, family="binomial", errors=errors)


def test_mixture_with_validation_and_a_curved_effect(rng):
    centre = rng.normal(size=N)
    truth = rng.normal(centre, 0.5)
    y, w = rng.normal(truth - 0.3 * truth**2, 0.8), rng.normal(centre, 0.6, (2, N))
    d = Columns(y=y, w1=w[0], w2=w[1], gold=blank(rng, truth, 0.6))
    (x, width), (latent, step) = nodes(exact=d.gold, count=120), nodes(count=60)
    readings = np.exp(step + normal(latent, 0, 1) + normal(d.w1, latent, 0.6) + normal(d.w2, latent, 0.6))

    def model(p):
        scatter = np.exp(normal(x[..., None], latent, p["x~berkson_sd"])) @ readings[..., None]
        return width + np.log(scatter[..., 0]) + normal(d.y, x + p["I(x ** 2)"] * x**2, 0.8)

    priors = {"Intercept": 0, "x": 1, "I(x ** 2)": WIDE, "sigma": 0.8, "x~Intercept": 0, "x~sigma": 1}
    errors = {"x": mm.Mixture(["w1", "w2"], sd=0.6, validation="gold")}
    check(model, "y ~ x + I(x ** 2)", d, priors | {"x~berkson_sd": SPREAD}, {"x": x}, points=13, errors=errors)
