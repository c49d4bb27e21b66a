"""Random effects, against brute force and dense normal densities."""

import numpy as np
import pandas as pd
import pytest
from designs.brute_force import SPREAD, WIDE, Columns, bernoulli, check, nested, nodes, normal
from references import misses
from scipy.special import expit

import mismeasure as mm
from mismeasure.exceptions import ModelError


def test_binary_outcomes_in_pairs(rng):
    z, (u, width) = rng.normal(size=(60, 2, 1)), nodes(-7, 7)
    y = rng.binomial(1, expit(z + rng.normal(0, 2, (60, 1, 1))))

    def model(p):
        return width + normal(u, 0, 1) + bernoulli(y, 0.2 + p["z"] * z + p["sd(id)"] * u).sum(1)

    data = {"y": y.ravel(), "z": z.ravel(), "id": np.arange(60).repeat(2)}
    priors = {"Intercept": 0.2, "z": WIDE, "sd(id)": mm.LogNormalPrior(0.5, 0.4)}
    check(model, "y ~ z + (1 | id)", data, priors, family="binomial")


def test_random_slope_of_a_true_value(rng):
    person, truth = np.arange(12).repeat(4), rng.normal(size=48)
    y = rng.normal(rng.normal(0.5, 0.6, 12)[person] * truth, 0.8)
    d = Columns(2, y=y, id=person, w=rng.normal(truth, 0.5))
    (u, du), (x, dx) = nodes(-3, 3, count=50, axes=2), nodes(d.w - 2.7, d.w + 2.7, count=55, axis=2, axes=2)

    def model(p):
        rows = dx + normal(x, 0, 1) + normal(d.w, x, 0.5) + normal(d.y, (p["x"] + u) * x, 0.8)
        return nested(rows, du + normal(u, 0, p["sd(x|id)"]), 4)

    priors = {"Intercept": 0, "x": WIDE, "sigma": 0.8, "sd(x|id)": SPREAD, "x~Intercept": 0, "x~sigma": 1}
    check(model, "y ~ x + (0 + x | id)", d, priors, {"x": x}, points=13, errors={"x": mm.Classical("w", sd=0.5)})


def growth(rng, people=25):
    time = np.arange(5.0) - 2
    design = np.column_stack([np.ones(5), time, time**2 / 2])
    y = rng.normal(rng.multivariate_normal(np.zeros(3), 0.3 + 0.5 * np.eye(3), people) @ design.T, 0.7)
    data = {"y": y.ravel(), "t": np.tile(time, people), "v": np.tile(design[:, 2], people)}
    return design, y, pd.DataFrame(data | {"id": np.arange(people).repeat(5)})


def marginal(y, design, covariance):
    total = design @ covariance @ design.T + 0.49 * np.eye(5)
    return -0.5 * ((y * np.linalg.solve(total, y.T).T).sum(1) + np.linalg.slogdet(2 * np.pi * total)[1])[:, None]


def test_correlated_intercept_and_slope(rng):
    design, y, data = growth(rng)

    def model(p):
        r, sds = p["cor(Intercept,t|id)"], np.array([1.5, p["sd(t|id)"]])
        return marginal(y, design[:, :2], np.array([[1, r], [r, 1]]) * np.outer(sds, sds))

    priors = {"Intercept": 0, "sigma": 0.7, "sd(id)": 1.5, "sd(t|id)": SPREAD}
    check(model, "y ~ 1 + (1 + t | id)", data, priors | {"cor(Intercept,t|id)": mm.BetaPrior(3, 2)}, points=31)


def test_three_correlations_have_a_proper_prior(rng):
    design, y, data = growth(rng)
    names = ["cor(Intercept,t|id)", "cor(Intercept,v|id)", "cor(t,v|id)"]
    # With the others at 0.6 and 0.5, the last is valid within this reach of their product.
    reach, flat = np.sqrt((1 - 0.6**2) * (1 - 0.5**2)), mm.BetaPrior(1, 1)

    def model(p):
        r = p[names[2]]
        if abs(r - 0.3) >= reach:
            return np.full((len(y), 1), -1e3)
        correlation = np.array([[1, 0.6, 0.5], [0.6, 1, r], [0.5, r, 1]])
        return marginal(y, design, 0.81 * correlation) - np.log(reach) / len(y)

    priors = {"Intercept": 0, "sigma": 0.7, "sd(id)": 0.9, "sd(t|id)": 0.9, "sd(v|id)": 0.9}
    check(model, "y ~ 1 + (1 + t + v | id)", data, priors | dict(zip(names, [0.6, 0.5, flat])), points=61)
    with pytest.raises(ModelError, match="No correlation matrix"):
        mm.fit("y ~ 1 + (1 + t + v | id)", data, priors=dict(zip(names, [0.9, 0.9, -0.9])))


@pytest.mark.parametrize("origin", [-3, 6, 2005])
def test_default_priors_follow_the_origin_of_a_slope(rng, origin):
    data = growth(rng, people=15)[2]
    plain, moved = (mm.fit("y ~ t + (1 + t | id)", data.assign(t=data["t"] + k)) for k in (0, origin))
    want = plain.summary().drop("Intercept").to_dict("index")
    got = moved.summary().rename(lambda name: name.removesuffix("[at means]"))
    assert not misses(got, want if origin == 2005 else {name: want[name] for name in ("t", "sigma", "sd(t|id)")})
    assert ("sd(id)" in moved.summary().index) == (origin != 2005)


@pytest.mark.parametrize("terms", ["t", "t + v"])
def test_a_moved_prior_keeps_its_mass(rng, terms):
    data = growth(rng, people=150)[2]
    data["v"] -= data["v"].mean()
    plain, moved = (mm.fit(f"y ~ t + (1 + {terms} | id)", data.assign(t=data["t"] + k)) for k in (0, 2))
    assert abs(moved.log_marginal_likelihood - plain.log_marginal_likelihood) < 0.05


def visits(rng, between, within, people=600):
    person = np.arange(people).repeat(4)
    x = rng.normal(rng.normal(0, between, people)[person], within)
    y = rng.normal(x + rng.normal(0, 1.5, people)[person], 0.7)
    return pd.DataFrame({"id": person, "truth": x, "y": y, "w1": rng.normal(x, 0.7), "w2": rng.normal(x, 0.7)})


@pytest.mark.parametrize("between", [0, 0.85])
def test_default_exposure_model_follows_the_clustering(rng, between):
    """With no random effect for x, the clustered design gives a slope of about 0.77."""
    summary = mm.fit("y ~ x + (1 | id)", visits(rng, between, 0.55), errors={"x": mm.Classical(["w1", "w2"])}).summary()
    assert ("x~sd(id)" in summary.index) == (between > 0)
    assert abs(summary.loc["x", "mean"] - 1) < 2.5 * summary.loc["x", "sd"]


def test_a_baseline_covariate_in_long_form_needs_by(rng):
    data = visits(rng, 1, 0)
    data["x"] = data["truth"].where(data["id"] % 3 > 0)
    with pytest.raises(ModelError, match="by='id'"):
        mm.fit("y ~ x + (1 | id)", data, missing="model")
    with pytest.raises(ModelError, match="by='id'"):
        mm.fit("y ~ x + (1 | id)", data.assign(x=np.sign(data["x"])), missing="model")
    slope = mm.fit("y ~ x + (1 | id)", data, errors={"x": mm.Missing(by="id")}).summary().loc["x"]
    assert abs(slope["mean"] - 1) < 2.5 * slope["sd"]


def test_a_vanished_effect_reports_nothing(rng):
    data = {"y": rng.normal(size=12), "r": np.arange(12) % 3}
    fit = mm.fit("y ~ 1", data, effects={"r": mm.BYM2([(0, 1), (1, 2)])}, priors={"sd(r)": 0})
    assert list(fit.summary().index) == ["Intercept", "sigma"]
