"""Files as people save them give the clean file's table, or a message that names the cause."""

import gzip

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


@pytest.mark.parametrize("suffix", ["xlsx", "parquet", "dta", "xpt", "sas7bdat", "sav", "csv", "csv.gz"])
def test_damaged_and_absent_files(tmp_path, suffix):
    path = tmp_path / f"data.{suffix}"
    with pytest.raises(mm.DataError, match="no such file"):
        mm.read_data(path)
    path.write_bytes(np.random.default_rng(0).bytes(500))
    with pytest.raises(mm.DataError, match=f"data.{suffix}"):
        mm.read_data(path)


def test_gzip_and_the_home_folder(tmp_path, monkeypatch):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    (tmp_path / "data.csv.gz").write_bytes(gzip.compress(("\ufeff" + EUROPEAN).encode()))
    assert_clean(mm.read_data("~/data.csv.gz"))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("a.rds", r"R objects.*readRDS.*write\.csv"),
        ("a.RData", r"run load\("),
        ("a.rda", "R objects"),
        ("a.zip", "Unpack"),
        ("a.dta.gz", "Unpack"),
    ],
)
def test_a_format_that_is_not_read_is_named(tmp_path, name, message):
    (tmp_path / name).write_bytes(gzip.compress(b"X\n"))
    with pytest.raises(mm.DataError, match=message):
        mm.read_data(tmp_path / name)


@pytest.mark.parametrize("cells", [["Y", "n"], ["t", "F"], ["yes", "0"], ["1e3", "+.5"], ["No", "TRUE"]])
def test_text_is_the_same_number_in_a_file_and_in_a_frame(read, cells):
    table = read("a,b\n" + "".join(f"{cell},7\n" for cell in cells))
    assert table["a"].tolist() == Source({"a": cells}).numbers("a").tolist()


PATH_AND_ISLAND = [[1, 2], [2, 1], [2, 3], [3, 2], [4, 4]]


@pytest.mark.parametrize(
    "content",
    [
        "4\n1 1 2\n2 2 1 3\n3 1 2\n4 0\n",
        "4 \r\n0 1 1 \r\n1 2 0 2\r\n2 1 1\r\n3 0",
        "# a comment\n4 3 0 2 1 1 # another\n1\t2 0\n2 0 1 1",
        np.array([-1, 4, 1, 1, 2, 2, 2, 1, 3, 3, 1, 2, 4, 0], "<i4").tobytes(),
    ],
)
def test_graphs_of_r_inla_count_from_one(read, content):
    assert sorted(read(content, read_graph).to_numpy().tolist()) == PATH_AND_ISLAND


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("3\n1 1 2\n2 1 1\n", "the 3 nodes"),
        ("2\n1 1 2\n2 2 1\n", "the 2 nodes"),
        ("99999999999999 1 0", "nodes"),
        ("1\t2\n2\t3\n", "needs a header"),
        ("2\n1 1 2\n1 1 2\n", "each of the nodes 1 to 2 once"),
        ("2\n1 1 0\n2 1 1\n", "node 1 has the neighbour 0"),
    ],
)
def test_a_broken_graph_of_r_inla(read, text, message):
    with pytest.raises(mm.DataError, match=message):
        read(text, read_graph)


def test_a_model_file_takes_a_graph_of_r_inla(tmp_path):
    (tmp_path / "map.adj").write_text("4\n0 1 1\n1 2 0 2\n2 1 1\n3 0\n")
    (tmp_path / "model.toml").write_text('formula = "y ~ 1"\n[effects.area]\nkind = "besag"\ngraph = "map.adj"')
    data = {"area": np.arange(40) % 4 + 1, "y": np.random.default_rng(0).normal(np.arange(40) % 4)}
    expected = mm.fit("y ~ 1", data, effects={"area": mm.Besag([(1, 2), (2, 3), (4, 4)])})
    pd.testing.assert_frame_equal(
        mm.fit(data=data, **mm.read_model(tmp_path / "model.toml")).summary(), expected.summary()
    )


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
