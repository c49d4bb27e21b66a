"""Files whose columns have types keep them: Stata, SAS, SPSS and Parquet."""

import numpy as np
import pandas as pd
import polars as pl
import pyreadstat
import pytest

import mismeasure as mm
from mismeasure.study.data.files.statistical import _uncut
from mismeasure.study.data.frames import Source
from mismeasure.study.study import compile_study

WRITERS = {
    "a.dta": lambda table, path: table.to_stata(path, write_index=False, version=118),
    "old.dta": lambda table, path: table.to_stata(path, write_index=False, version=114),
    "a.sav": pyreadstat.write_sav,
    "a.zsav": lambda table, path: pyreadstat.write_sav(table, path, compress=True),
    "5.XPT": lambda table, path: pyreadstat.write_xport(table, path, file_format_version=5),
    "8.xpt": lambda table, path: pyreadstat.write_xport(table, path, file_format_version=8),
    "a.parquet": lambda table, path: table.to_parquet(path),
}


@pytest.fixture(params=["dta", "sav"])
def labelled(request, tmp_path):
    def labelled(table, labels):
        path = tmp_path / f"a.{request.param}"
        getattr(pyreadstat, f"write_{request.param}")(pd.DataFrame(table), path, variable_value_labels=labels)
        return mm.read_data(path)

    return labelled


@pytest.mark.parametrize("name", WRITERS)
def test_text_stays_text_and_numbers_stay_exact(tmp_path, name):
    codes, numbers = ["01", "250.1", "250.10", "NA", "µ", "1,234"], [0.0, 5.7, np.nan, -1e-3, 0.0, 1e9]
    WRITERS[name](pd.DataFrame({"code": codes, "x": numbers, "said": ["Y", "N", ""] * 2}), tmp_path / name)
    table = mm.read_data(tmp_path / name)
    assert table["code"].tolist() == codes
    np.testing.assert_array_equal(table["x"], numbers)
    np.testing.assert_array_equal(Source(table).binary("said"), [1, 0, np.nan] * 2)


@pytest.mark.parametrize("name", ["a.dta", "a.parquet"])
def test_single_precision(tmp_path, name):
    WRITERS[name](pd.DataFrame({"x": [5.7, np.nan, 999.9]}, dtype="f4"), tmp_path / name)
    np.testing.assert_array_equal(Source(mm.read_data(tmp_path / name)).numbers("x"), [5.7, np.nan, 999.9])


@pytest.mark.parametrize("width", [4, 5, 7])
def test_numbers_that_sas_cut_short(tmp_path, width):
    numbers, path = [5.7, -0.013, 999.9, 0.0, np.nan, 16.0, 0.1, 12345.0], tmp_path / "a.xpt"
    pyreadstat.write_xport(pd.DataFrame({"x": numbers}), path, file_format_version=5)
    content = bytearray(path.read_bytes())
    content[content.index(b"NAMESTR") - 20 + 80 + 5] = width  # the column's length, in the record after that header
    rows = b"".join(content[-80:][8 * k : 8 * k + width] for k in range(len(numbers)))
    path.write_bytes(content[:-80] + rows.ljust(80))
    assert pyreadstat.read_xport(path)[0]["x"][0] != 5.7
    np.testing.assert_array_equal(mm.read_data(path)["x"], numbers)
    cut = (np.array(numbers).view("u8") >> 8 * (8 - width) << 8 * (8 - width)).view(float)
    np.testing.assert_array_equal(_uncut(cut, width, is_transport=False), numbers)


def test_parquet_keeps_long_identifiers_and_the_order_of_levels(tmp_path):
    arm = pl.Series(["low", "high", "none"], dtype=pl.Enum(["none", "low", "high"]))
    pl.DataFrame({"id": [10**17 + 1, None, 10**17 + 2], "n": [1, None, 2], "arm": arm}).write_parquet(tmp_path / "a.pq")
    table = mm.read_data(tmp_path / "a.pq")
    assert Source(table).categories("id").levels == (10**17 + 1, 10**17 + 2)
    assert Source(table).categories("arm").levels == ("none", "low", "high")
    assert table["n"].dtype == float


def test_labelled_codes(labelled):
    labels = {
        "died": {0: "alive", 1: "dead"},
        "arm": {1: "placebo", 2: "low", 3: "high", 4: "unused"},
        "twice": {1: "yes", 2: "unknown", 3: "unknown"},
        "scale": {1: "poor", 5: "good"},
    }
    table = labelled({"died": [0, 1, 1], "arm": [3, 1, 2], "twice": [1, 2, 3], "scale": [1, 3, 5]}, labels)
    assert table["died"].tolist() == [0, 1, 1] and table["scale"].tolist() == [1, 3, 5]
    assert table["arm"].tolist() == ["high", "placebo", "low"]
    assert table["arm"].cat.categories.tolist() == ["placebo", "low", "high"]
    assert table["twice"].tolist() == ["yes", "unknown (2)", "unknown (3)"]


@pytest.mark.parametrize(("scale", "code"), [(range(20, 91), 99), (range(1, 6), 9), (range(11), -1)])
def test_a_labelled_code_beyond_its_scale_is_not_taken_as_a_value(labelled, scale, code):
    q = np.array([*scale, *scale, code], dtype=float)
    table = labelled({"q": q, "y": np.sin(np.arange(len(q)))}, {"q": {code: "Refused"}})
    np.testing.assert_array_equal(table["q"], q)
    with pytest.raises(mm.DataError, match=f"'q' has {code}, which its file labels 'Refused'"):
        compile_study("y ~ q", table.assign(y=table.y.shift(), q=table.q.mask(table.index == 0)), missing="drop")
    assert compile_study("y ~ q", table, allow_values=[code]) and compile_study("y ~ q", table[table.q != code])


@pytest.mark.parametrize("scale", [range(1, 10), range(-3, 4), range(60, 100)])
def test_the_labelled_ends_of_a_scale_are_values(labelled, scale):
    q = np.array([*scale] * 3, dtype=float)
    table = labelled({"q": q, "y": np.sin(np.arange(len(q)))}, {"q": {scale[0]: "least", scale[-1]: "most"}})
    assert "q" in compile_study("y ~ q", table).parameters


def test_integers_beside_an_empty_cell_are_numbers(labelled):
    column = pd.Series([1, None, 3], dtype=object)
    table = labelled({"count": column, "arm": column}, {"arm": {1: "a", 3: "c"}})
    assert table["count"].dtype == float and table["arm"].cat.codes.tolist() == [0, -1, 1]


def test_what_spss_declares_missing_is_empty(tmp_path):
    pyreadstat.write_sav(pd.DataFrame({"q": [1.0, 9.0, 2.0]}), tmp_path / "a.sav", missing_ranges={"q": [9]})
    np.testing.assert_array_equal(mm.read_data(tmp_path / "a.sav")["q"], [1, np.nan, 2])


@pytest.fixture(params=[5, 8])
def transport(request, tmp_path):
    table = pd.DataFrame({"y": np.arange(20.0), "note": ["withdrew consent"] + [""] * 19})
    pyreadstat.write_xport(table, tmp_path / "a.xpt", file_format_version=request.param, column_labels=["ug/L", "note"])
    return tmp_path / "a.xpt"


def test_a_narrow_transport_file_keeps_its_last_rows_whatever_its_descriptions_hold(transport):
    transport.write_bytes(transport.read_bytes().replace(b"ug/L", "µg/L".encode("cp1252")))
    assert mm.read_data(transport)["y"].tolist() == list(range(20))


def test_the_encoding_of_a_transport_file_is_named_and_not_guessed(transport):
    transport.write_bytes(transport.read_bytes().replace(b"withdrew", "retiré  ".encode("cp1252")))
    with pytest.raises(mm.DataError, match="encoding"):
        mm.read_data(transport)
    assert mm.read_data(transport, encoding="cp1252")["note"][0].startswith("retiré")


def test_a_transport_file_of_several_data_sets_or_cut_short(transport):
    content = transport.read_bytes()
    for spoilt, message in [(content + content[240:], "2 data sets"), (content[:-100], "cut short")]:
        transport.write_bytes(spoilt)
        with pytest.raises(mm.DataError, match=message):
            mm.read_data(transport)
