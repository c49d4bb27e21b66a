"""Replaying a compiled study, and compiling the reference cases."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mismeasure as mm
from mismeasure.study.study import compile_study

CASES = sorted((Path(__file__).parents[3] / "shared" / "oracles").glob("*/*/model.toml"))
FORMULA = "Surv(t, d) ~ bs(x, df=4) + scale(z) * g + smoke + strata(h)"


@pytest.fixture
def study(data):
    errors = {"x": mm.Classical(["w1", "w2"], shift=True, surrogates="q"), "smoke": mm.Missing()}
    return compile_study(FORMULA, data, family="cox", errors=errors)


def test_a_replay_on_some_rows_has_their_predictor_and_no_outcome(data, study, point):
    rows = np.flatnonzero(data.g == "b")[::-3]
    replayed = study.replay(data.iloc[rows].drop(columns=["t", "d", "w2"]))
    whole, part = point(study.model), point(replayed.model)
    part.p, part.v = whole.p, {name: values[rows] for name, values in whole.v.items()}
    for equation in ("outcome", "x~exposure", "smoke~exposure"):
        np.testing.assert_allclose(part.predictor(equation), whole.predictor(equation)[rows])
    assert np.isnan(replayed.outcome.response).all()
    assert all(parameter in study.model.parameters for parameter in replayed.model.parameters)


def test_a_replay_takes_true_values_where_given(data, study, point):
    replayed = study.replay(data[["z", "g", "h"]].assign(x=data.gold))
    np.testing.assert_array_equal(point(replayed.model).latents["x"].known, data.gold)


def test_a_replay_refuses_an_unseen_level(data, study):
    with pytest.raises(mm.DataError, match="'g' has the unknown level 'new' in 2 rows"):
        study.replay(data[:2].assign(g="new"))


def test_the_plain_model_puts_given_values_in_the_same_design(data, study, point):
    whole = point(study.model)
    plain = study.plain({"x": whole.v["x"], "smoke": data.smoke})
    at, seen = point(plain, **whole.p), data.smoke.notna()
    np.testing.assert_allclose(at.predictor()[seen], whole.predictor()[seen])
    assert not at.latents and not any("~" in parameter.name for parameter in plain.parameters)
    np.testing.assert_array_equal(np.isnan(plain.tables[0].equations[0].response), ~seen)


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.parent.name)
def test_a_reference_case_has_the_parameters_of_its_reference(path):
    study = compile_study(data=pd.read_csv(path.with_name("data.csv")), **mm.read_model(path))
    expected = json.loads(path.with_name("nuts.json").read_text())["parameters"]
    assert {p.name for p in study.model.parameters if p.is_free} == set(expected)
