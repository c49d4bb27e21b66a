"""Joint models of one marker and of two, against the runs of nuts/record_joint.py."""

import json
from pathlib import Path

import pytest
from references import misses
from trials import trial

import mismeasure as mm

CASES = {
    "one_marker": (
        {"seed": 1, "late": True},
        {"x": "w"},
        {"formula": "Surv(entry, exit, d) ~ x * z + strata(g)", "family": "cox", "pieces": 3},
    ),
    "two_markers": (
        {"seed": 2},
        {"x": "w", "v": "u"},
        {"formula": "Surv(exit, d) ~ x + v + slope(x) + z", "family": "weibull"},
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_agrees_with_nuts(case):
    want = json.loads(Path(__file__).with_name("nuts").joinpath(f"{case}.json").read_text())
    drawn, markers, options = CASES[case]
    people, visits = trial(250, **drawn)
    errors = {name: mm.Trajectory(column, readings=visits, by="id", time="t") for name, column in markers.items()}
    stated = [name for name in want if "cor(" not in name and name != "shape"]
    priors = {name: mm.PCPrecision(2, 0.05) if "sd" in name else mm.GaussianPrior(0, 2) for name in stated}
    fit = mm.fit(data=people, errors=errors, priors=priors, **options)
    plain = fit.correlations()
    found = misses(fit.summary().combine_first(plain), want)
    assert not found, found
