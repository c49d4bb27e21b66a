"""Any index or level can be saved."""

import datetime as dt
import enum
from decimal import Decimal
from fractions import Fraction
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import mismeasure as mm
from mismeasure.storage import netcdf


def arrow(values, kind=None):
    return pd.Index(pd.arrays.ArrowExtensionArray(pa.array(values, kind)))


def objects(values):
    return pd.Index(values, dtype=object, tupleize_cols=False)


DAYS = pd.DatetimeIndex(["2020-03-28", "2020-03-29", "2020-03-31"])
LABELS = {
    "intervals": pd.interval_range(0.0, 1.5, 3, closed="left"),
    "intervals of dates": pd.interval_range(DAYS[0].tz_localize("Europe/Oslo"), periods=3),
    "quartiles": pd.CategoricalIndex(pd.qcut([1.0, 2.0, 4.0], 3)),
    "weeks": pd.period_range("2020-01-01", periods=3, freq="W"),
    "fiscal quarters": pd.period_range("2020-01-01", periods=3, freq="Q-MAR"),
    "zoned": DAYS.tz_localize("Europe/Oslo"),
    "offset": DAYS.tz_localize(dt.timezone(dt.timedelta(hours=5.5))),
    "durations": pd.to_timedelta([-1, 5, 10**15]),
    "timedeltas": objects([dt.timedelta(k, 3) for k in range(3)]),
    "datetimes": objects([dt.datetime(1200 + k, 1, 1) for k in range(3)]),
    "times of day": objects([dt.time(k, 30) for k in range(3)]),
    "decimals": objects([Decimal("1.10"), Decimal("2.500"), Decimal("1E+3")]),
    "fractions": objects([Fraction(k, 7) for k in (1, 2, 3)]),
    "tuples": objects([("a", 1), ("a", 2), ("b", 1)]),
    "bytes": objects([b"a", b"b", b"\xc2\xb5"]),
    "uuids": objects([UUID(int=k) for k in range(3)]),
    "mixed": objects([1, "a", 2.5]),
    "single precision": pd.Index([0.1, 5.7, 9.3], dtype="float32"),
    "nullable": pd.Index([1, 2, 2**62 + 1], dtype="Int64"),
    "strings": pd.Index(["a", "b", "c"], dtype="string"),
    "arrow text": arrow(["a", "b", "c"]),
    "arrow decimals": arrow([Decimal(k) / 4 for k in range(3)], pa.decimal128(5, 2)),
    "arrow dates": arrow([day.date() for day in DAYS]),
    "arrow dictionary": arrow(["a", "b", "c"], pa.dictionary(pa.int8(), pa.string())),
}
WITH_GAPS = {
    "nullable with a gap": pd.Index([True, None, False], dtype="boolean"),
    "periods with a gap": pd.PeriodIndex(["2020-01", None], freq="M"),
    "arrow with a gap": arrow([1, None]),
    "other": objects([1j, b"\xff\0", pd.NaT, np.timedelta64(3, "ns"), np.datetime64("2020-01")]),
}


@pytest.mark.parametrize("kind", [*LABELS, *WITH_GAPS])
def test_labels_come_back_with_their_type_and_text(tmp_path, kind):
    index = (LABELS | WITH_GAPS)[kind].rename("row")
    table = pd.DataFrame({"column": pd.Series(index, dtype=index.dtype)}).set_axis(index)
    netcdf.write(tmp_path / "a.nc", "test", 1, {"table": table, "levels": tuple(index)})
    content = netcdf.read(tmp_path / "a.nc", {"test": 1}).content()
    pd.testing.assert_frame_equal(content["table"], table)
    assert list(map(str, content["levels"])) == list(map(str, index))


Colour = enum.Enum("Colour", "blue green red")


@pytest.mark.parametrize("kind", [*LABELS, "enumeration"])
def test_a_fit_keeps_its_index_and_levels(tmp_path, kind):
    labels = LABELS.get(kind, objects(list(Colour))).take(np.arange(30) % 3)
    y = np.random.default_rng(0).normal(size=30)
    data = pd.DataFrame({"y": y, "g": pd.Series(labels, dtype=labels.dtype)}).set_axis(labels)
    fit = mm.fit("y ~ C(g)", data)
    fit.save(tmp_path / "fit.nc")
    loaded = mm.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(loaded.summary(), fit.summary())
    assert list(map(str, loaded.predict().index)) == list(map(str, labels))
    if kind in LABELS:
        pd.testing.assert_frame_equal(loaded.predict(data), fit.predict(data))
