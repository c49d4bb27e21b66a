"""Files as people save them give the clean file's table, or a message that names the cause."""

import numpy as np
import pandas as pd
import pytest

import mismeasure as mm
from mismeasure.study.data.files import read_graph
from mismeasure.study.data.frames import Source

CLEAN = pd.DataFrame({"y": [1, 0, 1], "dose mg": [0.5, np.nan, -1234.25], "città": ["Köln", "a, b", "Köln"]})
TEXT = 'y,dose mg,città\n1,0.5,Köln\n0,,"a, b"\n1,-1234.25,Köln\n'
EUROPEAN = "y;dose mg;città\n1;0,5;Köln\n0;;a, b\n1;-1234,25;Köln\n"


@pytest.fixture
def read(tmp_path):
    def read(text, reader=mm.read_data, **options):
        path = tmp_path / "data.csv"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return reader(path, **options)

    return read


def assert_clean(table):
    pd.testing.assert_frame_equal(table.reset_index(drop=True), CLEAN, check_dtype=False)
    assert [dtype.kind in "if" for dtype in table.dtypes] == [True, True, False]


@pytest.mark.parametrize(
    "text",
    [
        TEXT,
        EUROPEAN,
        EUROPEAN.replace("-1234", "-1.234"),
        EUROPEAN.replace(";", "\t"),
        EUROPEAN.replace("-1234", "\u22121\u202f234"),
        TEXT.replace("-1234.25", '"-1,234.25"'),
        "\ufeff" + TEXT,
        TEXT.replace("\n", "\r\n"),
        TEXT.replace("\n", "\r"),
        TEXT.replace("\n", "\n\n,,\n"),
        TEXT.replace("\n", ",,\n"),
        "Trial of 2020\nExported, by hand\n\n" + TEXT,
        "Trial of 2020;;\n;;\n" + EUROPEAN,
        "sep=;\n" + EUROPEAN,
        TEXT.replace("à", "a\u0300").replace("dose mg", " dose\u00a0mg "),
        *(TEXT.replace("0,,", f"0,{empty},") for empty in ("NA", ".", " ", "#N/A")),
        *(TEXT.replace("\n1,", f"\n{a},").replace("\n0,", f"\n{b},") for a, b in (("Yes", "no"), ("TRUE", "FALSE"))),
    ],
)
def test_text_files(read, text):
    assert_clean(read(text))


def test_rows_are_labelled_by_their_lines(read):
    assert read("Title\n\na,b\n1,2\n\n3,4\n").index.tolist() == [4, 6]


def test_row_labels_without_a_name(read):
    assert read('"","a","b"\n"1","p","q"\n"2","r","s"\n')["a"].tolist() == ["p", "r"]


def test_cells_below_a_limit_keep_their_sign(read):
    assert read("a;b\n<0,2;1\n0,7;2\n")["a"].tolist() == ["<0.2", "0.7"]


def test_labels_stay_apart(read):
    table = read("id,dose,day\n12345678901234567891,None,2020-03-01\n12345678901234567892,low,2020-03-03\n")
    assert table["id"].nunique() == 2
    assert table["dose"].tolist() == ["None", "low"]
    assert table["day"].diff().iloc[1] == pd.Timedelta(days=2)


def test_a_doubtful_mark_follows_the_option_or_other_numbers(read):
    assert read("a;b\n1,234;1\n", decimal=",")["a"].item() == 1.234
    assert read("a;b\n1,234;1\n", decimal=".")["a"].item() == 1234
    assert read("a;b\n1,234;0,5\n")["a"].item() == 1.234
    assert read("a;b\n1.234;0,5\n")["a"].item() == 1234
    assert read("a,b\n1.234,1\n")["a"].item() == 1.234


def test_another_encoding_is_named_and_not_guessed(read):
    with pytest.raises(mm.DataError, match="encoding"):
        read(TEXT.encode("cp1252"))
    assert_clean(read(TEXT.encode("cp1252"), encoding="cp1252"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("a,b\n", "no rows"),
        ("1,2\n3,4\n", "no header"),
        ("1,2,3\n4,NA,6\n", "no header"),
        ("a,a\n1,2\n", "names 'a' 2 times"),
        ("a,b\n1,2\n3\n5,6\n", "line 3 has 1 cell"),
        ("a,b\n1,2\n3,4,5\n5,6\n", "line 3 has 3 cells"),
        ("a,b\n1,2\na,b\n", "line 3 repeats the header"),
        ("a,b\nx,2\ny,3\nTotal,5\n", "line 4 .* summary"),
        ('a,b\n1,2\n3,"4\n5,6\n', "quotation mark .* line 3"),
        ("a;b\n1;1\n1,234;1\n", r"'1,234' \(line 3\) in column 'a'"),
        ('a,b\n1.234,"1,2"\n', "decimal"),
    ],
)
def test_refusals(read, text, message):
    with pytest.raises(mm.DataError, match=message):
        read(text)


def test_workbooks(tmp_path):
    pytest.importorskip("openpyxl")
    path = tmp_path / "data.xlsx"
    with pd.ExcelWriter(path) as writer:
        pd.DataFrame({"Notes": ["none"]}).to_excel(writer, sheet_name="about", index=False)
        CLEAN.astype({"y": bool}).to_excel(writer, sheet_name="trial", index=False, startrow=2, startcol=1)
    assert_clean(mm.read_data(path))
    with pd.ExcelWriter(path, mode="a") as writer:
        pd.DataFrame({"a": [1.234], "b": ["0,5"]}).to_excel(writer, sheet_name="other", index=False)
    with pytest.raises(mm.DataError, match="several sheets"):
        mm.read_data(path)
    with pytest.raises(mm.DataError, match="Did you mean 'trial'"):
        mm.read_data(path, sheet="trail")
    assert mm.read_data(path, sheet="other").to_numpy().tolist() == [[1.234, 0.5]]


def test_parquet_keeps_a_named_index(tmp_path):
    pytest.importorskip("pyarrow")
    CLEAN.set_index("y").to_parquet(tmp_path / "data.parquet")
    assert_clean(mm.read_data(tmp_path / "data.parquet"))


def test_stata_labels(tmp_path):
    labels = {"died": {0: "alive", 1: "dead"}, "arm": {1: "a", 2: "b", 3: "c"}, "age": {99: "refused"}}
    table = pd.DataFrame({"died": [0, 1, 1], "arm": [1, 2, 3], "age": [40, 99, 50]})
    table.to_stata(tmp_path / "data.dta", write_index=False, value_labels=labels)
    want = {"died": [0, 1, 1], "arm": ["a", "b", "c"], "age": ["40", "refused", "50"]}
    assert mm.read_data(tmp_path / "data.dta").to_dict("list") == want


def test_zero_in_a_sas_transport_file_is_zero(tmp_path):
    pyreadstat = pytest.importorskip("pyreadstat")
    table = pd.DataFrame({"y": [0.0, 1.0, 0.0] * 9, "x": [np.nan, 2.5, -1.0] * 9, "arm": ["a", "b", "a"] * 9})
    pyreadstat.write_xport(table, str(tmp_path / "data.xpt"), file_format_version=5)
    pd.testing.assert_frame_equal(mm.read_data(tmp_path / "data.xpt"), table, check_exact=True, check_dtype=False)


@pytest.mark.parametrize("suffix", ["xlsx", "parquet", "dta", "xpt", "sas7bdat", "csv"])
def test_damaged_and_absent_files(tmp_path, suffix):
    path = tmp_path / f"data.{suffix}"
    with pytest.raises(mm.DataError, match="no such file"):
        mm.read_data(path)
    path.write_bytes(np.random.default_rng(0).bytes(500))
    with pytest.raises(mm.DataError, match=f"data.{suffix}"):
        mm.read_data(path)


def test_both_columns_of_a_graph_have_one_type(read):
    assert read("from,to\n1,2A\n3,2B\n", read_graph).to_numpy().tolist() == [["1", "2A"], ["3", "2B"]]
    with pytest.raises(mm.DataError, match="first line is an edge"):
        read("a,b\nb,c\n", read_graph)


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("Pressure, age, sex, and smoking, in Leeds\ny,w,z\n1,2,3\n4,5,6\n", ["y", "w", "z"]),
        ("g,h,2019\na,b,NA\nc,d,3\n", ["g", "h", "2019"]),
        ('"","g","b"\n"r1","a","yes"\n"r2","b","no"\n', ["column 1", "g", "b"]),
    ],
)
def test_a_wordy_title_or_row_is_not_taken_for_the_header(tmp_path, text, names):
    (tmp_path / "data.csv").write_text(text)
    table = mm.read_data(tmp_path / "data.csv")
    assert list(table) == names and len(table) == 2


def test_ditto_marks_do_not_swallow_rows(tmp_path):
    (tmp_path / "data.csv").write_text('y,note,w,z\n1,"two, or\nthree",3,4\n2,",3,4\n3,",5,6\n4,,5,7\n')
    with pytest.raises(mm.DataError, match="quotation marks on lines 4 and 5 join"):
        mm.read_data(tmp_path / "data.csv")


def test_each_way_of_writing_a_limit(tmp_path):
    (tmp_path / "data.csv").write_text("y;x\n1;<0,2\n2;<= 0,3\n3;\u22640,4\n4;0,5\n", encoding="utf-8")
    limits = Source(mm.read_data(tmp_path / "data.csv")).written_limits("x")
    np.testing.assert_array_equal(limits, [0.2, 0.3, 0.4, np.nan])
