"""Random and structured effects, Cox regression and many confounders, against the runs of nuts/record.py."""

import json
from pathlib import Path

import pandas as pd
import pytest
from references import misses

import mismeasure as mm

FOLDER = Path(__file__).with_name("nuts")
REPLICATES = {"x": mm.Classical(["w1", "w2"])}
LATTICE = [(k, k + 1) for k in range(25) if k % 5 < 4] + [(k, k + 5) for k in range(20)]
COX = {"formula": "Surv(entry, t, d) ~ x + z + strata(g)", "family": "cox", "errors": REPLICATES}
CASES = {
    "random_slopes": {"formula": "y ~ x + time + (1 + time | id)", "family": "binomial", "errors": REPLICATES},
    "pairs": {
        "formula": "y ~ x + (1 | id)",
        "family": "binomial",
        "errors": {"x": mm.Classical(["w1", "w2"], given="(1 | id)")},
    },
    "censored_on_a_map": {
        "formula": "y ~ x + (1 | lab)",
        "family": "poisson",
        "errors": {"x": mm.Censored(-0.2, flag="below")},
        "effects": {"region": mm.Besag(LATTICE)},
    },
    "misclassified_over_time": {
        "formula": "y ~ x + s",
        "family": "binomial",
        "errors": {
            "x": mm.Berkson("dose", sd=0.5, by="site"),
            "s": mm.Misclassified("test", sensitivity=0.85, specificity=0.9, given=""),
        },
        "effects": {"year": mm.RW1()},
    },
    "cox_tied": COX,
    "cox_continuous": COX,
    "rare_confounders": {
        "formula": "y ~ x + " + " + ".join(f"z{k}" for k in range(16)),
        "family": "binomial",
        "errors": REPLICATES,
    },
    "uneven_factor": {"formula": "y ~ x + C(g)", "family": "binomial", "errors": REPLICATES},
}


def prior(name):
    if name.startswith("cor("):
        return mm.BetaPrior(2, 2)
    return mm.PCPrecision(2, 0.05) if "sd" in name or "sigma" in name else mm.GaussianPrior(0, 2)


@pytest.mark.parametrize("case", CASES)
def test_agrees_with_nuts(case):
    want = json.loads((FOLDER / f"{case}.json").read_text())
    priors = {name: prior(name) for name in want["parameters"]}
    fit = mm.fit(data=pd.read_csv(FOLDER / f"{case}.csv"), priors=priors, **CASES[case])
    found = misses(fit.summary(), want["parameters"]) | misses(fit.true_values("x").rename(str), want["true_values"])
    assert not found, found
