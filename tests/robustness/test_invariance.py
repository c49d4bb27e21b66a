"""What must not change a conclusion, for every kind of error."""

from itertools import cycle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from calibration_sbc import PRIORS
from scipy.special import expit
from simulated_studies import BINARY, FAMILIES, KINDS, Plan, Simulation

import mismeasure as mm
from mismeasure.inference.numerics import threads

STUDIES = list(zip(KINDS, cycle(FAMILIES[1:] + FAMILIES[:1])))
READINGS = ["x", "w", "w1", "w2", "gold"]
SECONDS = 365.25 * 86400


def study(kind, family, rows=400):
    values = {name: prior.quantile(0.7) for name, prior in PRIORS.items() if not isinstance(prior, mm.BetaPrior)}
    arguments = Simulation(Plan(kind, family, rows), lambda n: values.get(n, 0.85), np.random.default_rng(5)).arguments
    return arguments | {"data": pd.DataFrame(arguments["data"])}


def assert_close(got, expected, within=0.02):
    """Every figure, in posterior sds. A known value must be the same to rounding."""
    gaps = np.abs(got.to_numpy() - expected.to_numpy()) / np.maximum(expected[["sd"]].to_numpy(), 1e-5)
    assert gaps.max() < within, pd.DataFrame(gaps, expected.index).max(axis=1).nlargest(3)


def tolerance(*fits):
    """A fit that ends in sampling has a Monte Carlo error."""
    return 0.2 if any(fit.posterior.approximation.is_sample for fit in fits) else 0.03


def rescaled(error, scale, shift):
    stated = error.stated
    sizes = {name: scale * stated[name] for name in ("sd", "berkson_sd") if name in stated}
    return error.with_options(**({"limit": stated["limit"] * scale + shift} if "limit" in stated else sizes))


@pytest.mark.parametrize(("scale", "shift"), [(1e6, 1000), (1, 1000), (1e-6, 0)])
@pytest.mark.parametrize(("kind", "family"), STUDIES)
def test_units(kind, family, scale, shift):
    arguments = study(kind, family)
    data, changed = arguments["data"], dict(arguments)
    moved = data.columns.intersection(
        ["z", "q", "m"] + READINGS * (kind not in BINARY) + ["y"] * (family == "gaussian")
    )
    changed["data"] = data.assign(**(data[moved] * scale + shift), t=data.get("t", 0) * SECONDS)
    changed["errors"] = {"x": rescaled(arguments["errors"]["x"], scale, shift)}
    plain, other = mm.fit(**arguments), mm.fit(**changed)
    x, y = 1 if kind in BINARY else scale, scale if family == "gaussian" else 1
    back = {"x": x / y, "z": scale / y, "sigma": 1 / y, "shape": 1, "x~z": scale / x, "x~sensitivity": 1, "q~x": 1}
    back = pd.Series(back | dict.fromkeys(["x~sigma", "x~error_sd", "x~berkson_sd"], 1 / x))
    names, within = plain.summary().index.intersection(back.index), tolerance(plain, other)
    assert_close(other.summary().loc[names].mul(back[names], axis=0), plain.summary().loc[names], within)
    values = (other.true_values("x") - shift * (kind not in BINARY) * np.array([1, 0, 1, 1, 1])) / x
    assert_close(values[["mean", "sd"]], plain.true_values("x")[["mean", "sd"]], within)


@pytest.mark.parametrize("rows", [40, 400])
@pytest.mark.parametrize("family", FAMILIES[:4])
def test_joint_draws_with_covariates_far_from_zero(family, rows):
    """The intercept then all but cancels the slopes, and must do so in every draw."""
    arguments, levels = study("replicates", family, rows), []
    for shift in (0, 1000):
        data = arguments["data"].assign(**(arguments["data"][["z", "w1", "w2"]] + shift))
        draws = mm.fit(**arguments | {"data": data}).posterior.draws(8000, np.random.default_rng(0))
        levels.append(draws["Intercept"] + shift * (draws["x"] + draws["z"]))
    plain, other = np.quantile(levels, [0.1, 0.5, 0.9], axis=1).T
    np.testing.assert_allclose(other, plain, atol=0.15 * levels[0].std())


@pytest.mark.parametrize(("kind", "family"), STUDIES)
def test_row_order_term_order_and_repeated_labels(kind, family):
    arguments, order = study(kind, family), np.random.default_rng(0).permutation(400)
    shuffled = arguments["data"].iloc[order, ::-1].set_axis(["a", "b"] * 200)
    plain = mm.fit(**arguments)
    other = mm.fit(**arguments | {"data": shuffled, "formula": arguments["formula"].replace("x + z", "z + x")})
    assert_close(other.summary().loc[plain.summary().index], plain.summary(), tolerance(plain, other))
    expected = plain.true_values("x").iloc[order]
    assert_close(other.true_values("x")[["mean", "sd"]], expected[["mean", "sd"]], tolerance(plain, other))


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas, dict, lambda data: data.assign(w3=np.nan)])
def test_frame_library_and_an_empty_replicate_column(convert):
    arguments = study("replicates", "weibull")
    data = convert(arguments["data"])
    errors = {"x": mm.Classical(["w3", "w1", "w2"])} if isinstance(data, pd.DataFrame) else arguments["errors"]
    assert_close(mm.fit(**arguments | {"data": data, "errors": errors}).summary(), mm.fit(**arguments).summary(), 1e-6)


def test_thread_count(monkeypatch):
    arguments, tables, pools = study("censored", "binomial", rows=20_000), [], []
    pool = threads.ThreadPoolExecutor
    monkeypatch.setattr("mismeasure.inference.units.evaluate.BLOCK", 20_000)  # so that this size is worth threads
    monkeypatch.setattr(threads, "ThreadPoolExecutor", lambda count: pools.append(count) or pool(count))
    for count in (1, 3):
        monkeypatch.setattr(threads, "thread_count", lambda count=count: count)
        fit = mm.fit(**arguments)
        tables.append(pd.concat([fit.summary(), fit.true_values("x")]))
    assert 3 in pools
    pd.testing.assert_frame_equal(*tables, check_exact=True)


@pytest.mark.parametrize("error", [mm.Classical, mm.Berkson])
@pytest.mark.parametrize("sd", [1e-3, 1e-8, 0])
@pytest.mark.parametrize("family", FAMILIES)
def test_a_vanishing_error_gives_the_ordinary_regression(family, sd, error):
    arguments = study("known_error", family)
    ordinary = mm.fit(arguments["formula"], arguments["data"].rename(columns={"w": "x"}), family=family).summary()
    summary = mm.fit(**arguments | {"errors": {"x": error("w", sd=sd)}}).summary()
    assert_close(summary.loc[ordinary.index], ordinary, 0.03)


@pytest.mark.parametrize("error", [mm.Classical("w", sd=0.6), mm.Berkson("w", sd=0.6)])
def test_tied_readings_stay_separate_people(error):
    rng = np.random.default_rng(1)
    w = rng.integers(-2, 3, 300).astype(float)
    y = rng.binomial(1, expit(w))
    tied, apart = (
        mm.fit("y ~ x", {"y": y, "w": w + jitter}, family="binomial", errors={"x": error})
        for jitter in (0, rng.normal(0, 1e-7, 300))
    )
    assert_close(tied.summary(), apart.summary(), 1e-3)
    means = tied.true_values("x")["mean"]
    assert means[(w == 0) & (y == 1)].min() > means[(w == 0) & (y == 0)].max() + 0.1


@pytest.mark.parametrize("method", ["rc", "eee", "ml"])
def test_standard_errors_with_a_covariate_far_from_zero(method):
    arguments = study("replicates", "poisson")
    moved = arguments | {"data": arguments["data"].assign(z=arguments["data"].z + 1e4)}
    plain, other = (mm.fit(**one, method=method).summary().loc[["x", "z"]] for one in (arguments, moved))
    assert_close(other, plain, 0.01)
