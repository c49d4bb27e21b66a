"""A whole sampling weight counts a unit that many times, in the log likelihood and in its gradient."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from simulated_studies import ALL_FAMILIES, Plan, Simulation

import mismeasure as mm
from mismeasure.inference import LogPosterior, Resolution, starting_point
from mismeasure.study.study import compile_study

ROWS = 120
VALUES = {"df": 4.0, "size": 2.0, "shape": 1.2, "cut[1]": -1.0, "cut[3]": 1.5, "y~sensitivity": 0.9}
VALUES |= {"y~specificity": 0.9, "x~sensitivity": 0.9, "x~specificity": 0.9}


def assert_weights_repeat(formula, data, times, **options):
    """`times` is constant within any column "g", whose copies become clusters of their own."""
    study = compile_study(formula, data, **options)
    by_level = times.astype(float)[: len(np.unique(data["g"]))] if "g" in data else None
    tables = [replace(t, weights=1.0 * times if t.rows == len(data) else by_level) for t in study.model.tables]
    copies = pd.concat(data[times > k].assign(**{"g": data["g"] + 1000 * k} if "g" in data else {}) for k in range(3))
    twin = compile_study(formula, copies.reset_index(drop=True), is_checked=False, **options).model
    targets = [LogPosterior(model, prior=False) for model in (replace(study.model, tables=tuple(tables)), twin)]
    for target in targets:
        target.resolution = Resolution(4, 4, 4)
    point = starting_point(targets[0])[0][None]
    (log, slopes), (want, want_slopes) = (target.evaluate(point) for target in targets)
    assert np.isfinite(log).all()
    assert log == pytest.approx(want, abs=1e-3)
    assert slopes == pytest.approx(want_slopes, abs=2e-3)


@pytest.mark.parametrize(
    ("kind", "family", "groups"),
    [("replicates", family, 0) for family in ALL_FAMILIES if family != "cox"]
    + [(kind, "poisson", 0) for kind in ("surrogate", "censored", "misclassified")]
    + [("replicates", "gaussian", 30), ("missing", "binomial", 30)],
)
def test_each_family_and_kind(kind, family, groups):
    rng = np.random.default_rng(0)
    arguments = Simulation(Plan(kind, family, ROWS, groups=groups), lambda name: VALUES.get(name, 0.4), rng).arguments
    arguments["data"] = pd.DataFrame(arguments["data"])
    arguments["errors"]["x"] = arguments["errors"]["x"].with_options(given="z")
    assert_weights_repeat(times=1 + np.arange(ROWS) % 3, **arguments)


def test_cox_with_a_free_baseline():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"z": rng.normal(size=ROWS), "t": rng.integers(1, 40, ROWS), "d": rng.random(ROWS) < 0.6})
    assert_weights_repeat("Surv(t, d) ~ z", data, 1 + np.arange(ROWS) % 3, family="cox")


def test_many_incomplete_covariates():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(300, 8)) + rng.normal(size=(300, 1))
    data = pd.DataFrame(np.where(rng.random(values.shape) < 0.15, np.nan, values), columns=list("abcdefhk"))
    data["y"] = rng.normal(values[:, 0])
    assert_weights_repeat("y ~ a + b + c + d + e + f + h + k", data, 1 + np.arange(300) % 3, missing="model")


def test_a_field_is_refused():
    data = {"y": np.arange(40.0) % 7, "t": np.arange(40) % 10}
    model = compile_study("y ~ 1", data, effects={"t": mm.RW1()}).model
    with pytest.raises(mm.ModelError, match="Sampling weights"):
        LogPosterior(replace(model, tables=tuple(replace(t, weights=np.ones(t.rows)) for t in model.tables)))


def test_incomplete_and_misclassified_factors():
    rng = np.random.default_rng(0)
    codes, z = rng.integers(3, size=(3, 300)), rng.normal(size=300)
    data = pd.DataFrame({name: pd.Categorical.from_codes(own, list("pqr")) for name, own in zip("abc", codes)})
    rated = data["c"].where(rng.random(300) < 0.7, data["b"])
    data = data.mask(rng.random(data.shape) < 0.3).assign(rated=rated, z=z, y=rng.normal(z + codes[0]))
    errors = {"f": mm.Misclassified("rated", validation="c")}
    assert_weights_repeat("y ~ a + b + f + z", data, 1 + np.arange(300) % 3, errors=errors, missing="model")
