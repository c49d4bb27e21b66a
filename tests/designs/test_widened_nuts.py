"""One wider model of each kind, against the runs of nuts/record_widened.py. test_nuts.py has clustered true values."""

import json
from pathlib import Path

import pandas as pd
import pytest
from references import misses

import mismeasure as mm

FOLDER = Path(__file__).with_name("nuts") / "widened"


def read(**options):
    return {"errors": {"x": mm.Classical(["w1", "w2"], given="z", **options)}}


CASES = {
    "two_classes": read(classes=2),
    "skewed": read(classes="skewed"),
    "wild": read(wild=True),
    "spread_by_group": read(spread="g"),
    "error_by_group": read(error_spread="g"),
    "error_by_level": read(error_spread="x"),
    "lognormal": read(lognormal=True),
    "correlated": {
        "formula": "y ~ x + v + z",
        "errors": read()["errors"] | {"v": mm.Classical(["v1", "v2"], given="x + z")},
        "correlated_errors": {("x", "v"): None},
    },
    "negative_binomial": read() | {"family": "negative_binomial"},
    "weibull_frailty": read() | {"formula": "Surv(t, d) ~ x + z", "family": mm.Weibull(frailty=True)},
}
# These shape the laws, and a summary leaves them out.
SHAPES = {
    "x~class_share[2]": mm.GaussianPrior(0, 1.5),
    "x~class_mean[2]": mm.GaussianPrior(0, 3),
    "x~class_sd[2]": mm.GaussianPrior(0, 0.7),
    "x~wild_log_odds": mm.GaussianPrior(-3, 1),
    "x~wild_log_excess": mm.GaussianPrior(1, 0.8),
} | dict.fromkeys(["x~skew", "x~spread[g]", "x~error_spread[g]", "x~error_spread[x]"], mm.GaussianPrior(0, 1))
PRIORS = SHAPES | {
    "error_cor(x,v)": mm.BetaPrior(2, 2),
    "size": mm.LogNormalPrior(1, 2),
    "shape": mm.LogNormalPrior(0, 1),
}


def prior(name):
    return PRIORS.get(name, mm.PCPrecision(2, 0.05) if "sd" in name or "sigma" in name else mm.GaussianPrior(0, 2))


@pytest.mark.parametrize("case", CASES)
def test_agrees_with_nuts(case):
    want = json.loads((FOLDER / f"{case}.json").read_text())
    options = {"formula": "y ~ x + z", "priors": {name: prior(name) for name in want["parameters"]}} | CASES[case]
    fit = mm.fit(data=pd.read_csv(FOLDER / f"{case}.csv"), adapt=False, **options)
    reported = {name: row for name, row in want["parameters"].items() if name not in SHAPES}
    assert set(fit.summary().index) == set(reported)
    found = misses(fit.summary(), reported) | misses(fit.true_values("x").rename(str), want["true_values"])
    assert not found, found
