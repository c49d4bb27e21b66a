"""Correlated errors against a multivariate normal density, for every pattern of missing readings."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import mismeasure as mm
from mismeasure.inference import LogPosterior
from mismeasure.study.study import compile_study

P = {"Intercept": 0.2, "a": 0.6, "b": -0.4, "c": 0.3, "z": 0.5, "sigma": 0.8}
P |= {"error_cor(a,b)": 0.55, "error_cor(b,c)": -0.35, "error_cor(c,a)": 0.2}
for name, values in {"a": (0.1, 0.4, 1.0, 0.7), "b": (-0.3, -0.2, 0.8, 0.4), "c": (0.5, 0.1, 1.2, 0.9)}.items():
    P |= {f"{name}~{part}": value for part, value in zip(("Intercept", "z", "sigma", "error_sd"), values)}
CELLS = [("a", 1), ("b", 1), ("c", 1), ("a", 2), ("b", 2), ("c", 2), ("y", 1)]  # an outcome goes with the first day
COLUMNS = ["a1", "b1", "c1", "a2", "b2", "c2", "y"]


def every_pattern():
    rng, seen = np.random.default_rng(6), np.array([(*row, True) for row in product([True, False], repeat=6)])
    data = pd.DataFrame(np.where(seen, rng.normal(size=seen.shape), np.nan), columns=COLUMNS)
    return data.assign(z=rng.normal(size=64), r=rng.uniform(-0.6, 0.6, 64), se=rng.uniform(0.3, 0.9, 64))


def density(row, correlations, known_sd):
    def correlation(first, second):
        pair = next((pair for pair in correlations if set(pair) == {first, second}), None)
        given = correlations[pair] if pair else float(first == second)
        return P["error_cor({},{})".format(*pair)] if given is None else row.get(given, given)

    sds = {name: P[f"{name}~error_sd"] for name in "abc"} | {"y": P["sigma"]} | dict.fromkeys(known_sd, row["se"])
    errors = [[(day == other) * sds[u] * sds[v] * correlation(u, v) for v, other in CELLS] for u, day in CELLS]
    loadings = np.vstack([np.eye(3), np.eye(3), [P[name] for name in "abc"]])
    mean = loadings @ [P[f"{name}~Intercept"] + P[f"{name}~z"] * row["z"] for name in "abc"]
    mean[-1] += P["Intercept"] + P["z"] * row["z"]
    covariance = loadings @ np.diag([P[f"{name}~sigma"] ** 2 for name in "abc"]) @ loadings.T + errors
    values = np.array([row[name] for name in COLUMNS])
    seen = ~np.isnan(values)
    return stats.multivariate_normal.logpdf(values[seen], mean[seen], covariance[seen][:, seen])


@pytest.mark.parametrize(
    ("correlations", "known_sd"),
    [
        ({("a", "b"): None}, ""),
        ({("a", "b"): None, ("b", "c"): None}, ""),
        ({("a", "b"): None, ("b", "c"): -0.3, ("c", "a"): None}, "b"),
        ({("a", "b"): "r", ("c", "a"): 0.4}, "a"),
        ({("y", "a"): 0.4, ("a", "b"): None}, ""),
        ({("b", "y"): "r"}, "b"),
    ],
    ids=["pair", "chain", "triple", "column", "outcome", "outcome by column"],
)
def test_the_equations_are_a_multivariate_normal_density(correlations, known_sd):
    data = every_pattern()
    errors = {v: mm.Classical([f"{v}1", f"{v}2"], given="z", sd="se" if v in known_sd else None) for v in "abc"}
    study = compile_study("y ~ a + b + c + z", data, False, errors=errors, correlated_errors=correlations)
    target = LogPosterior(study.model, prior=False)
    point = target.coordinates.internal(np.array([P[name] for name in target.coordinates.names]))
    moves = 1e-4 * np.random.default_rng(0).normal(size=(4, len(point)))
    log, slopes = target.evaluate(np.vstack([point, point + moves, point - moves]))
    assert log[0] == pytest.approx(
        sum(density(row, correlations, known_sd) for row in data.to_dict("records")), abs=1e-7
    )
    assert (log[1:5] - log[5:]) / 2 == pytest.approx(moves @ slopes[0], rel=1e-4)


def test_a_free_correlation_is_found_where_fixed_ones_rule_out_zero():
    rng, correlations = np.random.default_rng(1), {("a", "b"): 0.8, ("a", "c"): 0.8, ("b", "c"): None}
    true = rng.normal(size=(150, 3))
    errors = rng.multivariate_normal(np.zeros(3), [[1, 0.8, 0.8], [0.8, 1, 0.6], [0.8, 0.6, 1]], (2, 150))
    data = pd.DataFrame(np.column_stack([*(true + 0.5 * errors), rng.normal(true.sum(1))]), columns=COLUMNS)
    models = {v: mm.Classical([f"{v}1", f"{v}2"], given="") for v in "abc"}
    fit = mm.fit("y ~ a + b + c", data, errors=models, correlated_errors=correlations, adapt=False)
    assert fit.summary().loc["error_cor(b,c)", "mean"] == pytest.approx(0.6, abs=0.1)
