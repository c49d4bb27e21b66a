"""Matern fields, and the criteria that compare models, against the runs of nuts/record_fields.py."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from references import misses

import mismeasure as mm

FOLDER = Path(__file__).with_name("nuts")
COEFFICIENT, SPREAD, RANGE = mm.GaussianPrior(0, 2), mm.PCPrecision(2, 0.05), mm.LogNormalPrior(-1, 0.5)
PLACE = ["east", "north"]


def stored(case):
    return pd.read_csv(FOLDER / f"{case}.csv"), json.loads((FOLDER / f"{case}.json").read_text())


def assert_agrees(result, rows, want):
    found = misses(result.summary(), want["parameters"]) | misses(rows.rename(str), want["rows"])
    assert not found, found


def test_monitors_and_homes():
    data, want = stored("misaligned")
    homes, monitors = data[data.y.notna()].drop(columns="w"), data[data.w.notna()]
    errors = {"x": mm.Classical("w", external=monitors, field=mm.Matern(PLACE, sd=SPREAD, range=RANGE))}
    priors = dict.fromkeys(["Intercept", "x", "x~Intercept"], COEFFICIENT)
    priors |= {"x~error_sd": mm.LogNormalPrior(-1, 0.4), "x~sigma": 0}
    fit = mm.fit("y ~ x", homes, family="poisson", errors=errors, priors=priors)
    assert_agrees(fit, fit.true_values("x"), want)


def test_space_and_time():
    data, want = stored("space_time")
    site = mm.Matern(PLACE, sd=SPREAD, range=RANGE, group="year", group_prior=mm.BetaPrior(2, 2))
    priors = dict.fromkeys(["Intercept", "z"], COEFFICIENT)
    fit = mm.fit("y ~ z", data, family="poisson", effects={"site": site}, priors=priors)
    assert_agrees(fit, fit.linear_predictor(), want)


@pytest.mark.parametrize(
    ("case", "likelihood", "shared"),
    [("scored_counts", mm.PoissonLikelihood(), mm.RW1), ("scored_gaussian", mm.GaussianLikelihood(SPREAD), mm.IID)],
)
def test_the_criteria(case, likelihood, shared):
    data, want = stored(case)
    x = mm.Copy(mm.MEC(data.w, tau_u=4.0, mu_x=COEFFICIENT, tau_x=SPREAD), COEFFICIENT)
    parts = [mm.Intercept(COEFFICIENT), shared(data.level, sd=SPREAD)]
    result = mm.inla(mm.LatentGaussianModel(mm.CopyTargetLikelihood(likelihood, x), parts), data.y)
    assert_agrees(result, result.linear_predictor(), want)
    waic, dic, left_out = result.waic(), result.dic(), result.loo().pointwise
    found = {"waic": waic.value, "p_waic": waic.p, "dic": dic.value, "p_dic": dic.p}
    assert found == pytest.approx({name: want[name] for name in found}, abs=1)
    np.testing.assert_allclose(left_out["cpo"], want["cpo"], rtol=0.07)
    np.testing.assert_allclose(left_out["pit"], want["pit"], atol=0.025)
