"""A column's declared type is believed, in whatever holds it."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import mismeasure as mm
from mismeasure.study.data.columns import Coded, recode
from mismeasure.study.data.frames import Source
from mismeasure.study.data.tables import all_columns, used_columns
from mismeasure.study.study import compile_study

HOLDERS = {
    "pandas": lambda column: pd.DataFrame({"a": pd.arrays.ArrowExtensionArray(column)}),
    "arrow": lambda column: pa.table({"a": column}),
    "chunks": lambda column: pa.table({"a": pa.chunked_array([column[:1], column[1:]])}),
    "arrow in a dict": lambda column: {"a": column},
    "polars": lambda column: pl.DataFrame({"a": column}),
    "polars in a dict": lambda column: {"a": pl.Series(column)},
}


def with_outcome(**columns):
    return columns | {"y": np.sin(np.arange(len(next(iter(columns.values())))))}


def coefficients(formula, data, **options):
    return [name for name in compile_study(formula, data, **options).parameters if name.startswith(("a[", "C(", "I("))]


@pytest.mark.parametrize("hold", [*HOLDERS.values(), lambda column: {"a": column.to_pylist()}], ids=[*HOLDERS, "list"])
def test_text_and_long_identifiers(hold):
    frame = Source(hold(pa.array(["01", "250.10", "250.1", "NA", None, " "])))
    assert frame.is_factor("a") and frame.categories("a").levels == ("01", "250.1", "250.10", "NA")
    assert frame.empty("a").tolist() == [False] * 4 + [True] * 2
    frame = Source(hold(pa.array([10**17 + 2, None, 10**17 + 1])))
    assert frame.categories("a").codes.tolist() == [1, -1, 0] and not frame.is_factor("a")
    assert all_columns(frame)["a"].tolist() == [10**17 + 2, None, 10**17 + 1]


@pytest.mark.parametrize(
    "ids",
    [
        np.ma.array([10**17 + 2, 0, 10**17 + 1], mask=[0, 1, 0]),
        pd.array([10**17 + 2, None, 10**17 + 1], "Int64"),
        [10**17 + 2, np.nan, 10**17 + 1],
        [Decimal(10**22 + 2), None, Decimal(10**22 + 1)],
    ],
)
def test_long_identifiers_beside_a_gap(ids):
    assert Source({"a": ids}).categories("a").codes.tolist() == [1, -1, 0]


@pytest.mark.parametrize("hold", HOLDERS.values(), ids=HOLDERS)
def test_dates_are_the_same_levels_in_every_container(hold):
    days = pd.date_range("2020-01-01", periods=2)
    assert Source(hold(pa.array(days.date))).categories("a").levels == tuple(days)


SINGLE = np.array([5.7, np.nan, 2**24 + 2], "f4")


@pytest.mark.parametrize(
    "data",
    [
        *(hold(pa.array(SINGLE, from_pandas=True)) for hold in HOLDERS.values()),
        *({"a": one} for one in (SINGLE, list(SINGLE), np.ma.masked_invalid(SINGLE), pd.array(SINGLE, "Float32"))),
        {"a": pd.Categorical(SINGLE)},
        {"a": [SINGLE[0], None, 2**24 + 2]},
    ],
)
def test_single_precision_is_the_decimal_that_was_meant(data):
    np.testing.assert_array_equal(Source(data).numbers("a"), [5.7, np.nan, 2**24 + 2])


def test_single_precision_meets_limits_and_codes():
    a = np.random.default_rng(0).uniform(0.8, 3, 60).astype("f4")
    with pytest.raises(mm.DataError, match=r"has 999\.9, like a missing-value code"):
        compile_study("y ~ a", with_outcome(a=np.append(a, np.float32(999.9))))
    assert compile_study("y ~ a", with_outcome(a=np.append(a, np.float32(999.9))), allow_values=np.float32(999.9))
    with pytest.raises(mm.DataError, match="equals its limit"):
        compile_study("y ~ a", with_outcome(a=np.append(a, np.float32([0.7] * 9))), errors={"a": mm.Censored(0.7)})


ARMS = pd.Categorical(["low", "high", None, "placebo"], ["placebo", "unused", "low", "high"])
ENUM = pl.Series("a", ["low", "high", None, "placebo"], pl.Enum(list(ARMS.categories)))


@pytest.mark.parametrize(
    "data",
    [
        *(HOLDERS[name](pa.array(ARMS)) for name in HOLDERS if "polars" not in name),
        {"a": ARMS},
        {"a": ENUM},
        ENUM.to_frame(),
    ],
)
def test_levels_keep_their_order(data):
    found = Source(data).categories("a")
    assert found.levels == ("placebo", "low", "high") and found.codes.tolist() == [1, 2, -1, 0]


@pytest.mark.parametrize(
    "levels",
    [
        ["1", "2", "10"],
        [f"{k:02}" for k in range(1, 51)],
        ["AS", "EU", "NA"],
        ["1", "2", "3", "4+"],
        ["1", "2A", "2B", "3"],
        ["18-65", "<18", ">65"],
        ["250.1", "250.10", "401.9", "V45.1"],
    ],
)
def test_labels_are_a_factor(levels):
    assert coefficients("y ~ a", with_outcome(a=levels[::-1] * 5)) == [f"a[T.{level}]" for level in levels[1:]]


MEASURED = [f"{value:.3f}" for value in np.random.default_rng(0).normal(50, 9, 400)]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (MEASURED, r"is text, but holds \d+ numbers.*I\(1 \* a\).*C\(a\)"),
        (MEASURED[:8], "is text"),
        ([*MEASURED, "05.2"], "is text"),
        (list(map(str, range(18, 60))) * 9, "is text"),
        ([*MEASURED, "lost"], r"has 'lost' in 1 row of the data \(400\)"),
        ([*map(float, MEASURED), "lost"], "has 'lost'"),
        (["0", "1", "2"] * 20 + ["1o"], "has '1o'"),
        (["1", "2", "3", "4", "5", "refused"] * 20, "has 'refused'"),
        (["0.0", "1.0", "nan"] * 20, "Some cells are empty"),
        (["1.3", "<0.2", "0.7"] * 20, "Censored"),
    ],
)
def test_measurements_held_as_text_are_neither_a_factor_nor_silently_numbers(cells, message):
    with pytest.raises(mm.DataError, match=message):
        compile_study("y ~ a", with_outcome(a=cells))


def test_each_remedy_for_numbers_held_as_text():
    data = with_outcome(a=list(map(str, range(101, 131))) * 4)
    assert coefficients("y ~ I(1 * a)", data) == ["I(1 * a)"]
    assert coefficients("y ~ C(a)", data) == [f"C(a)[T.{level}]" for level in range(102, 131)]
    assert compile_study("y ~ (1 | a)", data).rows.frame.categories("a").levels[0] == "101"


def test_readings_may_be_text():
    frame = Source({"a": ["1.3", "<0.2", "NA", "<LOD"], "few": ["1", "NA", "0", "1"]})
    np.testing.assert_array_equal(frame.written_limits("a"), [np.nan, 0.2, np.nan, np.nan])
    np.testing.assert_array_equal(frame.numbers("a", frame.marked_below("a")), [1.3, np.nan, np.nan, np.nan])
    assert frame.empty("a").tolist() == [False, False, True, False]
    with pytest.raises(mm.DataError, match=r"has 'NA'.*None or NaN"):
        frame.numbers("few")


def test_a_key_held_as_text_meets_the_same_key_held_as_numbers():
    def positions(own, other):
        return recode(Coded(np.arange(len(own)), own), other).tolist()

    assert positions(("01", "02", "x"), (2, 1)) == [1, 0, -1]
    assert positions((1, 2, 3), ("01", "02", "002")) == [0, -1, -1]
    assert positions(("01",), ("1",)) == [-1]
    assert positions((10**17 + 1,), (str(10**17), str(10**17 + 1))) == [1]


def test_a_sample_of_the_rows_keeps_its_labels():
    frame = Source({"a": ["NA"] * 10 + ["1"] * 20})
    frame.cells("a")
    assert Source(used_columns(frame).iloc[9:]).categories("a").levels == ("1", "NA")
