"""Every reference case under default settings, against long NUTS runs and against R-INLA where those two agree."""

from functools import cache

import pytest
from references import CASES, figures, inputs, misses

import mismeasure as mm

WITH_RINLA = [case for case, folder in CASES.items() if (folder / "rinla.json").exists()]


@cache
def fitted(case):
    """The references are of the model as written, which real data would widen."""
    folder, adapt = inputs(case), CASES[case].parent.name == "simulated"
    return mm.fit(data=mm.read_data(folder / "data.csv"), **mm.read_model(folder / "model.toml"), adapt=adapt)


@pytest.mark.parametrize(("case", "mean", "sd"), [("nhanes_complete", 0.113, 0.0505), ("nhanes_full", 0.121, 0.0337)])
def test_the_default_fit_of_nhanes_is_near_keogh_and_bartletts(case, mean, sd):
    model = mm.read_model(inputs(case) / "model.toml") | {"priors": None}
    found = mm.fit(data=mm.read_data(inputs(case) / "data.csv"), **model).summary().loc["sbp"]
    assert abs(found["mean"] - mean) < 0.5 * min(sd, found["sd"])


def test_every_case_is_here():
    assert (len(CASES), len(WITH_RINLA)) == (31, 26)


@pytest.mark.parametrize("case", CASES)
def test_against_nuts(case):
    fit, nuts = fitted(case), figures(case, "nuts")
    assert misses(fit.summary(), nuts["parameters"]) == {}
    for name, rows in nuts["true_values"].items():
        values = fit.true_values(name)
        assert misses({row: values.iloc[int(row)] for row in rows}, rows) == {}


def agreed(case):
    """R-INLA's figures for the parameters on which it is within half of each limit of NUTS."""
    rinla, nuts = (figures(case, source)["parameters"] for source in ("rinla", "nuts"))
    return {name: row for name, row in rinla.items() if not misses({name: row}, {name: nuts[name]}, share=0.5)}


@pytest.mark.parametrize("case", [case for case in WITH_RINLA if agreed(case)])
def test_against_rinla_where_it_agrees_with_nuts(case):
    assert misses(fitted(case).summary(), agreed(case)) == {}
