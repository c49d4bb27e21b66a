"""One column or level, spelt in two ways by the model and by a file."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest

import mismeasure as mm
from mismeasure.command import main
from mismeasure.study.study import compile_study

FORMULA, ERRORS = "y ~ sbp + log(age)", {"sbp": mm.Classical(["w1", "w2"])}


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    x, age = rng.normal(size=120), rng.uniform(30, 70, 120)
    columns = {"y": rng.normal(x), "w1": rng.normal(x, 0.5), "w2": rng.normal(x, 0.5), "age": age}
    return pd.DataFrame(columns | {"id": np.arange(120), "area": np.arange(120) % 4 + 1})


@pytest.fixture(scope="module")
def fit(table):
    return mm.fit(FORMULA, table, errors=ERRORS)


def test_upper_case_headers_give_the_same_results_in_the_users_spelling(table, fit, tmp_path):
    upper = table.rename(columns=str.upper)
    other = mm.fit(FORMULA, upper, errors=ERRORS)
    other.save(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(other.summary(), fit.summary())
    for one in (fit, other, mm.load(tmp_path / "fit.nc")):
        pd.testing.assert_frame_equal(one.predict(upper.head()), fit.predict(table.head()))


def test_a_column_is_no_exact_value_by_its_case_alone(table, fit):
    pd.testing.assert_frame_equal(fit.predict(table.head().assign(SBP=range(5))), fit.predict(table.head()))
    named = {"sbp": mm.Classical(["SBP", "w2"])}
    method = mm.RC(use="first")
    one = mm.fit(FORMULA, table.rename(columns={"w1": "SBP"}), errors=named, method=method)
    pd.testing.assert_frame_equal(one.summary(), mm.fit(FORMULA, table, errors=ERRORS, method=method).summary())


def test_long_and_external_tables(table, point):
    long = table.melt("id", ["w1", "w2"], value_name="w")[["id", "w"]]

    def density(spell):
        data, readings, external = (one.rename(columns=spell) for one in (table, long, table.iloc[::-2]))
        errors = [mm.Classical("w", by="id", readings=readings), mm.Classical(["w1", "w2"], external=external)]
        return [point(compile_study("y ~ x", data, errors={"x": error}).model).log_density() for error in errors]

    assert density(str.upper) == density(str.lower)


def test_the_command_on_a_transport_file_in_the_home_folder(table, fit, tmp_path, monkeypatch, capsys):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    pyreadstat.write_xport(table.rename(columns=str.upper), tmp_path / "DEMO.XPT")
    (tmp_path / "m.toml").write_text(
        f'formula = "{FORMULA}"\n[errors.sbp]\nkind = "classical"\nmeasured = ["w1", "w2"]'
    )
    assert main(["fit", "~/m.toml", "~/DEMO.XPT"]) == 0
    assert capsys.readouterr().out.strip() == str(fit).strip()
    assert main(["fit", "~/m.toml", "~/DEMO.XPT", "--out", str(tmp_path / "DEMO.XPT")]) == 2


def test_areas_held_as_text_meet_a_graph_of_numbers(table):
    effects = {"area": mm.Besag([(1, 2), (2, 3), (3, 4)])}
    fits = [mm.fit("y ~ 1", one, effects=effects) for one in (table, table.assign(area=table.area.map("{:02}".format)))]
    pd.testing.assert_frame_equal(fits[0].summary(), fits[1].summary())


def test_readers_held_as_text_meet_a_calibration_of_numbers(table):
    readings = table.melt("id", ["w1", "w2"], "reader").assign(method="a", reader=np.repeat([1, 2], 120))
    calibration = mm.calibrate(readings, "a", subject="id", estimator="ml")
    expected = calibration.apply({"value": [1.0], "method": "a", "reader": 2})
    pd.testing.assert_frame_equal(calibration.apply({"VALUE": [1.0], "method": "a", "reader": "02"}), expected)
