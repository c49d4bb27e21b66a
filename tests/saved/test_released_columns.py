"""Text that version 1 took for numbers keeps that meaning, in new rows too, and in the next file."""

from pathlib import Path

import pandas as pd

import mismeasure as mm

HERE = Path(__file__).parent


def test_new_rows_may_hold_the_digits_as_text(tmp_path):
    fit = mm.load(HERE / "version-1" / "text-columns.nc")
    fit.save(tmp_path / "again.nc")
    numbers = {"digits": [1, 4], "week": [2, 10], "dose": 2.5, "smoker": 1, "X": 0.5}
    texts = {"digits": ["01", "04"], "week": ["2", "10"], "dose": "2.5", "smoker": "1", "X": "0.5"}
    others = {"w1": 1.0, "region": "EU", "body mass": 6.0, "family": str(10**17)}
    for one in (fit, mm.load(tmp_path / "again.nc")):
        pd.testing.assert_frame_equal(one.predict(texts | others), fit.predict(numbers | others))
