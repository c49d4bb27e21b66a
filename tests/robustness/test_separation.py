"""Where the likelihood has no maximum, the answer is finite and is said to rest on the prior."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import log_expit

import mismeasure as mm

REPLICATES = {"x": mm.Classical(["w1", "w2"])}


def cohort(rows):
    rng = np.random.default_rng(2)
    x, z = rng.normal(size=(2, rows))
    exposed = np.arange(rows) % 8 == 0
    data = pd.DataFrame(
        {"z": z, "exposed": exposed.astype(int), "arm": np.where(exposed, "c", rng.choice(["a", "b"], rows))}
    )
    data[["w1", "w2"]] = rng.normal(x, 0.3, (2, rows)).T
    data["centre"] = pd.Categorical(np.arange(rows) % 8)  # the reference level has no events
    events = {"d": rng.binomial(1, 0.5, rows) * ~exposed, "count": rng.poisson(2, rows) * ~exposed}
    return data.assign(**events, t=rng.exponential(size=rows), positive=z > 0)


@pytest.mark.parametrize("rows", [60, 2000])
@pytest.mark.parametrize(
    ("formula", "family", "name"),
    [
        ("positive ~ z", "binomial", "z"),
        ("positive ~ z + x", "binomial", "z"),
        ("d ~ exposed + x", "binomial", "exposed"),
        ("d ~ arm", "binomial", "arm[T.c]"),
        ("d ~ centre", "binomial", "centre[T.1]"),
        ("d ~ exposed * z", "binomial", "exposed"),
        ("count ~ exposed + x", "poisson", "exposed"),
        ("Surv(t, d) ~ exposed + x", "weibull", "exposed"),
        ("Surv(t, d) ~ exposed", "cox", "exposed"),
    ],
)
def test_the_printout_says_that_the_prior_bounds_it(formula, family, name, rows):
    fit = mm.fit(formula, cohort(rows), family=family, errors=REPLICATES if formula.endswith(" x") else None)
    text = " ".join(str(fit).split())
    assert np.isfinite(fit.summary()).all(axis=None)
    assert f"say little about {name}" in text and "prior bounds" in text


@pytest.mark.parametrize("rows", [60, 2000])
def test_it_is_not_said_of_an_ordinary_fit(rows):
    assert "bounds" not in str(mm.fit("d ~ z + x", cohort(rows), family="binomial", errors=REPLICATES))


def test_a_separated_slope_has_the_posterior_that_a_fine_grid_gives():
    data, prior = cohort(60), mm.GaussianPrior(0, 5)
    summary = mm.fit("positive ~ z", data, family="binomial", priors={"Intercept": prior, "z": prior}).summary()
    level, slope = np.meshgrid(np.linspace(-8, 8, 161), np.linspace(0, 35, 701))
    signs = np.where(data.positive, 1, -1)
    log = sum(log_expit(sign * (level + slope * z)) for sign, z in zip(signs, data.z)) - (level**2 + slope**2) / 50
    mass = np.exp(log).sum(1)
    expected = np.interp([0.025, 0.5, 0.975], (mass.cumsum() - mass / 2) / mass.sum(), slope[:, 0])
    np.testing.assert_allclose(summary.loc["z", "q2.5":], expected, atol=0.1 * summary.loc["z", "sd"])
