import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import mismeasure as mm
from mismeasure.study.data.frames import Respelt, Source, Subset
from mismeasure.study.data.tables import all_columns
from mismeasure.study.study import compile_study


def compiled(frame):
    errors = {"x": mm.Classical(["w1", "w2"]), "smoke": mm.Missing()}
    return compile_study("d ~ x + smoke + g + below + (1 | site)", frame, family="binomial", errors=errors)


FORMS = {
    "polars": pl.from_pandas,
    "polars enum": lambda data: pl.from_pandas(data).cast({"g": pl.Enum(["a", "b", "c"]), "smoke": pl.Boolean}),
    "arrow": pa.Table.from_pandas,
    "arrow dictionary": lambda data: pa.Table.from_pandas(data.astype({"g": "category"})),
    "arrays": lambda data: {name: data[name].to_numpy() for name in data},
    "lists": lambda data: data.astype(object).where(data.notna(), None).to_dict("list"),
    "masked": lambda data: dict(data) | {"w2": np.ma.array(data.w2.fillna(-99), mask=data.w2.isna())},
    "nullable": lambda data: data.convert_dtypes(),
    "arrow-backed": lambda data: data.convert_dtypes(dtype_backend="pyarrow"),
    "repeated labels": lambda data: data.set_axis([7] * len(data)),
    "text": lambda data: data.astype(str).replace("nan", ".").assign(below=data.below, smoke=data.smoke),
    "yes and no": lambda data: data.assign(d=data.d.map({0: "No", 1: " yes"})),
    "true and false": lambda data: data.assign(d=data.d.map({0: "FALSE", 1: "TRUE"})),
    "long identifiers": lambda data: data.assign(site=data.site + 10**18),
    "unused level": lambda data: data.assign(g=pd.Categorical(data.g, ["none", "a", "b", "c"])),
    "blank rows": lambda data: data.reindex(range(-2, len(data))),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_the_data_gives_one_model(data, point, form):
    expected, got = point(compiled(data).model), point(compiled(FORMS[form](data)).model)
    assert got.p == expected.p
    assert got.log_density(without=()) == pytest.approx(expected.log_density(without=()))


def test_a_header_in_another_case_matches_where_that_is_unambiguous():
    source = Source({"SBP": [1.5, 2.5], "Age": [1, 2], "AGE": [3, 4]}, any_case=True)
    assert Subset(source, np.array([1])).numbers("sbp").tolist() == [2.5]
    assert source.numbers("AGE").tolist() == [3, 4] and "age" not in source
    assert list(all_columns(source)) == ["sbp", "Age", "AGE"]
    with pytest.raises(mm.DataError, match="'sbp' and 'SBP' are the same column"):
        source.numbers("SBP")


def test_new_rows_match_only_the_names_that_a_fit_read():
    new = Respelt(Source({"SBP": [1.5], "X": [7], "W": [2]}), ["sbp", "W", "w"])
    assert list(new.names) == ["sbp", "X", "W"] and new.numbers("sbp").tolist() == [1.5]


def test_the_data_are_neither_modified_nor_shared(data):
    before, study = data.copy(), compiled(data)
    pd.testing.assert_frame_equal(data, before)
    data.loc[:, "w1"] = 0.0
    np.testing.assert_array_equal(study.rows.frame.numbers("w1"), before.w1)


def test_an_empty_replicate_column_changes_nothing(data, point):
    one, other = (
        point(compile_study("y ~ x", data.assign(w3=None), errors={"x": mm.Classical(columns, shift=True)}).model)
        for columns in (["w1", "w2"], ["w3", "w1", "w2"])
    )
    assert (one.p, one.log_density()) == (other.p, other.log_density())


@pytest.mark.parametrize("missing", ["model", "drop", "complete"])
def test_every_row_is_accounted_for(data, missing):
    data.loc[:4, "y"] = np.nan
    study = compile_study("y ~ x + q", data, errors={"x": mm.Classical("w2", sd=0.5)}, missing=missing)
    kept = {"model": data.z.notna(), "drop": data.q.notna(), "complete": data.q.notna() & data.w2.notna()}[missing]
    np.testing.assert_array_equal(study.rows.kept, np.flatnonzero(kept))
    assert sum(study.rows.dropped.values()) == (~kept).sum()
    assert ("q" in study.variables) == (missing == "model")
    np.testing.assert_array_equal(study.response.seen, data.y[kept].notna())


@pytest.mark.parametrize("listed", [np.array, pd.Index])
def test_names_of_columns_may_come_as_an_array(listed):
    assert repr(mm.Classical(listed(["w1", "w2"]))) == repr(mm.Classical(["w1", "w2"]))


def test_values_in_place_of_a_name_are_refused_with_the_remedy(data):
    with pytest.raises(mm.ModelError, match="by its name in the data"):
        mm.Classical("w1", sd=data.w2)


def test_a_single_value_in_a_dict_fills_its_column(data):
    fit = mm.fit("d ~ w1 + g", data, family="binomial", missing="drop")
    expected = fit.predict({"w1": [0.5, 1.0], "g": ["b", "b"]})
    pd.testing.assert_frame_equal(fit.predict({"w1": [0.5, 1.0], "g": "b"}), expected)
    pd.testing.assert_frame_equal(fit.predict({"w1": 0.5, "g": "b"}), expected.head(1))


def test_naming_the_axes_of_a_result_changes_nothing_else(data):
    fit = mm.fit("d ~ x", data, family="binomial", errors={"x": mm.Classical(["w1", "w2"])})
    fit.summary().columns.name = "figure"
    fit.true_values("x").index.name = "person"
    assert fit.summary().columns.name is None
    assert data.index.name is None


@pytest.mark.parametrize(("given", "text"), [(["z", "(1 | id)"], "z + (1 | id)"), ("~ z", "z"), ([], "")])
def test_given_may_be_a_list_or_a_one_sided_formula(given, text):
    assert mm.Missing(given=given).law.terms == text


@pytest.mark.parametrize(("formula", "remedy"), [("d ~ .", "Name each"), ("cbind(d, 1 - d) ~ g", "`trials`")])
def test_habits_from_r_are_refused_with_the_remedy(data, formula, remedy):
    with pytest.raises(mm.ModelError, match=remedy):
        mm.fit(formula, data, family="binomial")
