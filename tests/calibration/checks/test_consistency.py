"""Readings that cannot share a method's scale and error, and rows that are left out."""

import numpy as np
import pandas as pd
import pytest
from cohorts import substudies

import mismeasure as mm
from mismeasure.command import main

DATA = substudies(np.random.default_rng(0), 60, 100, power=False)
MACHINE = DATA["machine"].reset_index(drop=True)


def calibrate(data, **options):
    return mm.calibrate(data, "new", subject_effects=False, estimator="ml", **options)


def test_a_method_in_two_units():
    grams = DATA | {"reread": DATA["reread"].assign(value=DATA["reread"]["value"] * 1000)}
    with pytest.raises(mm.DataError, match="'old' seem to be in different units in substudies 'machine' and 'reread'"):
        calibrate(grams)


@pytest.mark.parametrize("priors", [{}, dict.fromkeys(["new~error_sd", "old~error_sd"], mm.PCPrecision(20, 0.05))])
def test_doubled_rows_are_not_replicates(priors):
    with pytest.raises(mm.DataError, match="exact copy of another"):
        calibrate(pd.concat([MACHINE, MACHINE]), priors=priors)


def test_a_column_of_readers_is_not_passed_over_for_its_capital():
    assert calibrate(MACHINE.rename(columns=str.upper)).summary().equals(calibrate(MACHINE).summary())
    with pytest.raises(mm.DataError, match="no column 'reader' in the data, but there is 'Reader '"):
        calibrate(MACHINE.rename(columns={"reader": "Reader "}))


def test_rows_with_no_value_are_counted():
    assert "Left out 3 rows with no value" in str(calibrate(MACHINE.assign(value=MACHINE["value"][3:])))


@pytest.mark.parametrize("factor", [1 / 1000, 1 / 18, 18, 1000])
def test_a_cohort_in_other_units(factor):
    cohort, calibration = MACHINE.query("method == 'old'"), calibrate(MACHINE)
    cohort = cohort.assign(y=np.arange(len(cohort)), later=cohort["value"] * factor)
    with pytest.raises(mm.DataError, match="'later' seems not to be in the units in which 'old' was calibrated"):
        mm.fit("y ~ x", cohort, errors={"x": mm.Calibrated(calibration, ["value", "later"])})


def test_the_calibrated_file_keeps_its_labels_as_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    calibrate(MACHINE, reader=None).save("saved.nc")
    (tmp_path / "new.csv").write_text("subject;smokes;method;value\n007;yes;old;120,5\n010;NA;old;98\n")
    assert main(["calibrate", "--saved", "saved.nc", "--apply", "new.csv", "--calibrated", "out.csv"]) == 0
    lines = (tmp_path / "out.csv").read_text().splitlines()
    assert lines[1].startswith("007,yes,old,120.5,1") and lines[2].startswith("010,NA,old,98.0,")
