"""Cells and designs that would bias a fit are named, honest ones pass, and each remedy gives the right slope."""

import numpy as np
import pandas as pd
import pytest

import mismeasure as mm
from mismeasure.study.study import compile_study

REPLICATES = {"x": mm.Classical(["w1", "w2"])}


def assert_slope(fit, wanted, name="x"):
    row = fit.summary().loc[name]
    assert abs(row["mean"] - wanted) < 2.5 * row["sd"] < 0.3 * wanted


def test_an_honest_known_sd_passes_and_one_in_other_units_does_not():
    rng = np.random.default_rng(0)
    studies = [{"w": rng.normal(x), "y": rng.normal(x)} for x in rng.normal(0, 0.5, (40, 50))]
    assert any(data["w"].std() < 1 for data in studies)
    for data in studies:
        compile_study("y ~ x", data, errors={"x": mm.Classical("w", sd=1.0)})
    with pytest.raises(mm.MismeasureError, match="sd"):
        compile_study("y ~ x", studies[0], errors={"x": mm.Classical("w", sd=10.0)})


def test_a_non_detect_needs_no_sd_of_its_own():
    rng = np.random.default_rng(1)
    x = rng.normal(size=800)
    w = rng.normal(x, 0.6)
    low = w < -0.4
    data = {"w": np.where(low, np.nan, w), "low": low, "y": rng.normal(x, 0.6)}
    errors = {"x": mm.Classical("w", sd="se", limit=-0.4, flag="low")}
    blank, filled = (mm.fit("y ~ x", data | {"se": np.where(low, sd, 0.6)}, errors=errors) for sd in (np.nan, 0.6))
    pd.testing.assert_frame_equal(blank.summary(), filled.summary())
    assert_slope(blank, 1.0)


def test_a_slipped_decimal_point_is_named_and_both_remedies_work():
    rng = np.random.default_rng(2)
    x = rng.normal(70, 5, 400)
    data = pd.DataFrame({"w1": rng.normal(x, 2), "w2": rng.normal(x, 2), "y": rng.normal(x, 4)}, range(500, 900))
    data.loc[617, "w1"] = 712.0
    with pytest.raises(mm.DataError, match=r"'w1' has 712.*617"):
        mm.fit("y ~ x", data, errors=REPLICATES)
    assert_slope(mm.fit("y ~ x", data.replace(712.0, np.nan), errors=REPLICATES), 1.0)
    assert_slope(mm.fit("y ~ x", data, errors=REPLICATES, allow_values=[712]), 1.0)


@pytest.mark.parametrize("seed", range(20))
def test_a_long_tail_is_no_mistake(seed):
    rng = np.random.default_rng(seed)
    w1, w2 = rng.lognormal(rng.normal(0, 1.2, 300), 0.4, (2, 300))
    assert compile_study("y ~ x", {"w1": w1, "w2": w2, "y": rng.normal(size=300)}, errors=REPLICATES).variables


@pytest.mark.parametrize("shift", [None, True])
def test_enrolment_on_a_reading_is_refused_and_the_remedy_is_right(shift):
    rng = np.random.default_rng(3)
    x = rng.normal(size=30_000)
    w1 = rng.normal(x, 0.7)
    x, w1 = x[w1 > 1.3], w1[w1 > 1.3]
    data = {"w1": w1, "w2": rng.normal(x, 0.7), "y": rng.normal(0.5 * x, 0.5)}
    with pytest.raises(mm.ModelError, match=r"enrolled on a high 'w1'.*Classical\(\['w2'\], surrogates='w1'\)"):
        mm.fit("y ~ x", data, errors={"x": mm.Classical(["w1", "w2"], shift=shift)})
    assert_slope(mm.fit("y ~ x", data, errors={"x": mm.Classical(["w2"], surrogates="w1")}), 0.5)


def test_an_empty_confounder_leaves_a_berkson_slope_alone():
    rng = np.random.default_rng(4)
    c = rng.normal(size=2000)
    dose = rng.normal(0.7 * c, 0.7)
    data = {"dose": dose, "c": c, "y": rng.normal(0.5 * rng.normal(dose, 0.7) + 0.5 * c)}
    errors = {"x": mm.Berkson("dose", sd=0.7)}
    whole = mm.fit("y ~ x + c", data, errors=errors).summary()
    gapped = mm.fit("y ~ x + c", data | {"c": np.r_[np.nan, c[1:]]}, errors=errors, missing="model").summary()
    assert (abs(gapped["mean"] - whole["mean"]) / whole["sd"] < 0.1)[["x", "c"]].all()
