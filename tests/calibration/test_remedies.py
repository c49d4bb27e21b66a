"""What a refusal advises must work, and give the right line."""

import numpy as np
import pandas as pd
import pytest

import mismeasure as mm


def readings(rng, true, method, repeats=1, line=(0, 1), sd=3.0, reader="a", first=0):
    subjects = np.tile(np.arange(len(true)), repeats)
    values = rng.normal(line[0] + line[1] * true[subjects], sd)
    return pd.DataFrame({"subject": first + subjects, "method": method, "reader": reader, "value": values})


def old_and_new(repeats=2, **new):
    rng = np.random.default_rng(1)
    true = rng.normal(100, 15, 80)
    parts = [readings(rng, true, "new", repeats, **new), readings(rng, true, "old", repeats, (10, 0.8))]
    return pd.concat(parts, ignore_index=True)


def half_unread():
    data = old_and_new()
    return data.assign(reader=np.where(data.index % 2, None, np.where(data.index % 4, "a", "b")))


def renamed():
    rng = np.random.default_rng(2)
    return {"one": old_and_new(), "two": readings(rng, rng.normal(100, 15, 40), "older", 2, (10, 0.8))}


SHARED_LINE = {"older~Intercept": "old~Intercept", "older~slope": "old~slope"}
CASES = [
    (lambda: old_and_new(1), {}, "state what you know", {"priors": {"new~error_sd": 3.0}}),
    (lambda: old_and_new(1), {}, "`share` an error sd", {"share": {"old~error_sd": "new~error_sd"}}),
    (lambda: old_and_new(sd=0.0), {}, "if the method is exact", {"priors": {"new~error_sd": 0}}),
    (half_unread, {}, "readers='none'", {"readers": "none"}),
    (
        old_and_new,
        {"readers": "random"},
        r"Method\(readers='fixed'\)",
        {"methods": dict.fromkeys(["new", "old"], mm.Method(readers="fixed"))},
    ),
    (
        lambda: old_and_new(line=(-90, 1)),
        {"variance": "power"},
        "variance='constant'",
        {"methods": {"new": mm.Method(variance="constant")}},
    ),
    (renamed, {}, "share their line", {"share": SHARED_LINE}),
]


@pytest.mark.parametrize(("make", "options", "advice", "remedy"), CASES)
def test_the_remedy_gives_the_true_slope(make, options, advice, remedy):
    with pytest.raises(mm.MismeasureError, match=advice):
        mm.calibrate(make(), "new", **options)
    row = mm.calibrate(make(), "new", **options | remedy).summary().loc["old~slope"]
    assert abs(row["mean"] - 0.8) < 3 * row["sd"] < 0.12


def test_the_remedies_for_too_few_new_subjects():
    calibration, new = mm.calibrate(old_and_new(), "new"), {"method": ["old"] * 2, "reader": "a", "value": [90.0, 98.0]}
    with pytest.raises(
        mm.MismeasureError, match=r"population=\(mean, sd\) or a substudy's name, or use kind='inverse'"
    ):
        calibration.apply(new, "posterior")
    for remedy in ({"population": (100, 15)}, {"population": "all"}, {"kind": "inverse"}):
        table = calibration.apply(new, **{"kind": "posterior"} | remedy, level=0.9)
        assert table["mean"].tolist() == pytest.approx([100, 110], abs=1.5)
        assert ((table["q95"] - table["q5"]) / table["sd"]).tolist() == pytest.approx([3.29] * 2, rel=0.02)
    half = calibration.summary(0.5).loc["old~slope"]
    assert (half["q75"] - half["q25"]) / half["sd"] == pytest.approx(1.349, rel=0.06)
