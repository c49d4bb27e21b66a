"""Every reference case under default settings, against long NUTS runs and against R-INLA where those two agree."""

from functools import cache

import pytest
from references import CASES, figures, inputs, misses

import mismeasure as mm

WITH_RINLA = [case for case, folder in CASES.items() if (folder / "rinla.json").exists()]


@cache
def fitted(case):
    folder = inputs(case)
    return mm.fit(data=mm.read_data(folder / "data.csv"), **mm.read_model(folder / "model.toml"))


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
