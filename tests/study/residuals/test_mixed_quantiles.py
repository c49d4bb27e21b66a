"""A true value's interval where its posterior is a mixture, against a dense grid."""

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import norm

import mismeasure as mm
from mismeasure.study.residuals.classes import standardised

STEPS = {"x~class_share[2]": -0.8, "x~class_mean[2]": 6.0, "x~class_sd[2]": 0.2}
KNOWN = {"Intercept": -0.3, "x": 0.8, "x~Intercept": 0.1, "x~sigma": 1.2} | STEPS
GRID = np.linspace(-6, 7, 2601)[:, None]


@pytest.mark.parametrize(("repeats", "square"), [(1, 0.0), (1, 0.2), (3, 0.0)])
def test_two_humps(repeats, square):
    rng, people = np.random.default_rng(0), 150
    w, y = rng.normal(0.1, 1.4, people), rng.binomial(1, 0.5, (repeats, people))
    data = {"id": np.tile(np.arange(people), repeats), "w": np.tile(w, repeats), "y": y.ravel()}
    errors = {"x": mm.Classical("w", sd=0.7, classes=2, by="id" if repeats > 1 else None)}
    formula, priors = ("y ~ x + I(x ** 2)", KNOWN | {"I(x ** 2)": square}) if square else ("y ~ x", KNOWN)
    found = mm.fit(formula, data, family="binomial", errors=errors, priors=priors, adapt=False).true_values("x")

    log_shares, means, sds = standardised(list(STEPS.values()))
    law = norm.pdf(GRID, 0.1 + 1.2 * means, 1.2 * sds) @ np.exp(log_shares)
    risk = expit(-0.3 + 0.8 * GRID + square * GRID**2)
    mass = law[:, None] * norm.pdf(w, GRID, 0.7) * risk ** y.sum(0) * (1 - risk) ** (repeats - y.sum(0))
    cdf = np.cumsum(mass, axis=0) / mass.sum(0)
    want = np.array([np.interp([0.025, 0.975], column, GRID[:, 0] + 0.0025) for column in cdf.T])
    assert (abs(found[["q2.5", "q97.5"]][:people] - want).max(axis=1) / found["sd"]).max() < 0.05
