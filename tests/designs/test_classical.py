"""The options of Classical, against brute force."""

import numpy as np
import pandas as pd
import pytest
from designs.brute_force import SPREAD, WIDE, Columns, bernoulli, blank, check, nodes, normal, poisson, total, weibull
from scipy.special import expit

import mismeasure as mm

N = 60
FIXED = {"Intercept": 0.2, "x": WIDE, "x~Intercept": 0.1, "x~sigma": 1.1}


def cohort(rng):
    x = rng.normal(size=N)
    return x, rng.binomial(1, expit(x)).astype(float)


def logistic(p, y, x, width):
    return width + normal(x, p["x~Intercept"], p["x~sigma"]) + bernoulli(y, p["Intercept"] + p["x"] * x)


def test_shifted_and_weighted_replicates(rng):
    (truth, y), (x, width), k = cohort(rng), nodes(), rng.uniform(0.5, 2, N)
    w1, w2, w3 = (blank(rng, rng.normal(truth + shift, 0.6 / k**0.5), 0.3) for shift in (0, 0.5, -0.3))
    d = Columns(y=blank(rng, y, 0.1), w1=w1, w2=w2, w3=w3, k=k)

    def model(p):
        pairs = (d.w1, 0), (d.w2, p["x~shift[w2]"]), (d.w3, p["x~shift[w3]"])
        return logistic(p, d.y, x, width) + sum(normal(w, x + s, p["x~error_sd"] / d.k**0.5) for w, s in pairs)

    errors = {"x": mm.Classical(["w1", "w2", "w3"], shift=True, precision_weights="k")}
    priors = FIXED | {"x~shift[w2]": WIDE, "x~shift[w3]": -0.3, "x~error_sd": SPREAD}
    check(model, "y ~ x", d, priors, {"x": x}, points=13, family="binomial", errors=errors)


def test_readings_in_long_form(rng):
    (truth, y), (x, width) = cohort(rng), nodes()
    wide = np.array([blank(rng, rng.normal(truth, 0.7), 0.5) for _ in range(4)])
    d = Columns(y=y, id=rng.permutation(N) + 100)
    long = pd.DataFrame({"id": np.tile(d["id"], 4), "w": wide.ravel()}).dropna().sample(frac=1, random_state=0)

    def model(p):
        return logistic(p, d.y, x, width) + normal(wide[..., None], x, p["x~error_sd"]).sum(0)

    errors = {"x": mm.Classical("w", readings=long)}
    check(model, "y ~ x", d, FIXED | {"x~error_sd": SPREAD}, {"x": x}, family="binomial", errors=errors)


@pytest.mark.parametrize("design", ["replicates", "validation"])
def test_external_study_shares_only_the_error(rng, design):
    (truth, y), (x, width), others = cohort(rng), nodes(), rng.normal(2, 0.7, 25)
    d = Columns(y=y, w=rng.normal(truth, 0.6))
    e = Columns(w=rng.normal(others, 0.6), w2=rng.normal(others, 0.6), gold=others)
    u, step = nodes(-2, 6, others if design == "validation" else np.nan)

    def model(p):
        substudy = step + normal(u, p["x[external]~Intercept"], p["x[external]~sigma"])
        substudy = substudy + normal(e.w, u, p["x~error_sd"]) + normal(e.w2, u, p["x~error_sd"])
        return logistic(p, d.y, x, width) + normal(d.w, x, p["x~error_sd"]) + total(substudy).sum() / N

    error = mm.Classical(["w", "w2"], validation="gold" if design == "validation" else None, external=dict(e))
    priors = FIXED | {"x~error_sd": SPREAD, "x[external]~Intercept": 2, "x[external]~sigma": 0.7}
    check(model, "y ~ x", d, priors, {"x": x}, family="binomial", errors={"x": error})


def test_differential_error_with_validation(rng):
    truth, y = cohort(rng)
    d = Columns(y=y.astype(int), w=rng.normal(truth + 0.4 * y, 0.5 + 0.4 * y), gold=blank(rng, truth, 0.5))
    x, width = nodes(exact=d.gold)

    def model(p):
        sd = np.where(d.y, p["x~error_sd[y=1]"], p["x~error_sd[y=0]"])
        return logistic(p, d.y, x, width) + normal(d.w, x + d.y * p["x~shift[y=1]"], sd)

    errors = {"x": mm.Classical("w", validation="gold", differential="y")}
    priors = FIXED | {"x~error_sd[y=0]": 0.5, "x~error_sd[y=1]": SPREAD, "x~shift[y=1]": WIDE}
    check(model, "y ~ x", d, priors, {"x": x}, points=13, family="binomial", errors=errors)


def test_surrogates_with_default_and_own_terms(rng):
    (truth, y), (x, width), (z, age) = cohort(rng), nodes(), rng.normal(size=(2, N))
    q, r = rng.normal(1 + 0.7 * truth + 0.5 * age, 0.6), rng.normal(-truth + 0.3 * z, 0.8)
    d = Columns(
        y=y, z=z, age=age, q=blank(rng, q, 0.1), r=blank(rng, r, 0.3), w=blank(rng, rng.normal(truth, 0.5), 0.6)
    )

    def model(p):
        main = normal(x, 0.1 + 0.2 * d.z, 1.1) + bernoulli(d.y, 0.2 + p["x"] * x - 0.3 * d.z) + normal(d.w, x, 0.5)
        return width + main + normal(d.q, 1 + p["q~x"] * x + 0.5 * d.age, 0.6) + normal(d.r, -x + 0.3 * d.z, 0.8)

    priors = FIXED | {"z": -0.3, "x~z": 0.2, "q~Intercept": 1, "q~x": WIDE, "q~age": 0.5, "q~sigma": 0.6}
    priors |= {"r~Intercept": 0, "r~x": -1, "r~z": 0.3, "r~sigma": 0.8}
    errors = {"x": mm.Classical("w", sd=0.5, surrogates={"q": "age", "r": None})}
    check(model, "y ~ x + z", d, priors, {"x": x}, family="binomial", errors=errors)


def test_one_true_value_for_each_site(rng):
    truth, z, (x, width) = rng.normal(size=15), rng.normal(size=(15, 4, 1)), nodes(count=160)
    y = rng.poisson(np.exp(0.2 + 0.6 * truth[:, None, None] + 0.3 * z))
    w1, w2 = rng.normal(truth, 0.6), blank(rng, rng.normal(truth, 0.6), 0.3)
    data = {
        "y": y.ravel(),
        "z": z.ravel(),
        "w1": w1.repeat(4),
        "w2": w2.repeat(4),
        "site": np.arange(15)[::-1].repeat(4),
    }

    def model(p):
        readings = sum(normal(w[:, None], x, p["x~error_sd"]) for w in (w1, w2))
        return width + normal(x, 0.1, 1.1) + readings + poisson(y, 0.2 + p["x"] * x + 0.3 * z).sum(1)

    priors, errors = FIXED | {"z": 0.3, "x~error_sd": SPREAD}, {"x": mm.Classical(["w1", "w2"], by="site")}
    check(model, "y ~ x + z", data, priors, {"x": x}, every=4, family="poisson", errors=errors)


def test_known_error_is_exact_where_it_is_zero(rng):
    (truth, y), se = cohort(rng), rng.choice([0, 0.4, 0.9], N)
    d = Columns(y=y, se=se, w=blank(rng, rng.normal(truth, se), 0.1))
    x, width = nodes(-6, 6, exact=np.where(se == 0, d["w"], np.nan))

    def model(p):
        return logistic(p, d.y, x, width) + np.where(d.se > 0, normal(d.w, x, d.se + (d.se == 0)), 0)

    errors = {"x": mm.Classical("w", sd="se")}
    check(model, "y ~ x", d, FIXED | {"x~sigma": SPREAD}, {"x": x}, family="binomial", errors=errors)


def test_delayed_entry(rng):
    truth, entry, (x, width) = rng.normal(size=N), rng.uniform(0, 1, N) * (rng.random(N) < 0.7), nodes()
    time = (entry**1.5 + rng.exponential(np.exp(-0.2 - 0.7 * truth))) ** (1 / 1.5)
    d = Columns(entry=entry, t=np.minimum(time, 1.6), d=(time < 1.6) * 1, w=rng.normal(truth, 0.6))

    def model(p):
        outcome = weibull(d.t, d.d, 0.2 + p["x"] * x, p["shape"], d.entry)
        return width + normal(x, 0.1, 1.1) + normal(d.w, x, 0.6) + outcome

    priors, errors = FIXED | {"shape": mm.LogNormalPrior(0, 1)}, {"x": mm.Classical("w", sd=0.6)}
    check(model, "Surv(entry, t, d) ~ x", d, priors, {"x": x}, family="weibull", errors=errors)


def test_mismeasured_outcome_and_covariate(rng):
    truth, se = rng.normal(size=30), rng.uniform(0.4, 0.8, 30)
    d = Columns(2, y=rng.normal(rng.normal(truth, 0.7), se), se=se, w=rng.normal(truth, 0.6))
    (x, dx), (y, dy) = nodes(d.w - 3, d.w + 3, count=40, axes=2), nodes(d.y - 4, d.y + 4, count=60, axis=2, axes=2)

    def model(p):
        readings = dx + dy + normal(d.w, x, 0.6) + normal(x, 0.1, 1.1) + normal(d.y, y, d.se)
        return readings + normal(y, 0.2 + p["x"] * x, p["sigma"])

    errors = {"x": mm.Classical("w", sd=0.6), "y": mm.Classical(sd="se")}
    check(model, "y ~ x", d, FIXED | {"sigma": SPREAD}, {"x": x, "y": y}, errors=errors)
