"""A stated error size or limit that the data contradict."""

import numpy as np
import pytest

import mismeasure as mm
from mismeasure import Censored, Classical
from mismeasure.study.study import compile_study

TWICE = ["w1", "w2"]


@pytest.mark.parametrize(
    ("errors", "message"),
    [
        ({"x": Classical("w1", sd=4, limit=4.5)}, r"'x' \(sd 4\) is larger than the whole spread .* \(sd 1\.[1-3]"),
        ({"x": Classical("w1", sd="wide")}, "larger than the whole spread"),
        ({"x": Classical("w1", sd=mm.LogNormalPrior(np.log(4), 0.1))}, "larger than the whole spread"),
        ({"x": Classical(TWICE), "y": Classical(sd=4)}, "'y' .* larger than the whole spread"),
        (
            {"x": Classical(TWICE, sd=0.05)},
            r"\('w1', 'w2'\) differ within a unit by (9|10)\.\d+ times .* leave `sd` out",
        ),
        ({"x": Classical("w1", sd=0.05, validation="gold")}, r"\('w1', 'gold'\) differ"),
        ({"x": Censored(0.45, flag="below")}, "below a limit of 0.45, but the least .* is 4.5.* units"),
        ({"x": Censored(0.0045, flag="below", transform="log")}, "below a limit of 0.0045"),
        ({"x": Censored(4.5, flag="above")}, "check that 'above' is true only below"),
    ],
)
def test_refusals(data, errors, message):
    data = data.assign(x=data.level, wide=np.where(data.site == 0, 0, 4), above=~data.below)
    with pytest.raises(mm.DataError, match=message):
        compile_study("y ~ x", data, errors=errors)


def test_flags_beside_substituted_values(data):
    data, errors = data.assign(x=data.level.fillna(4.5)), {"x": Censored(4.5, flag="flag")}
    with pytest.raises(mm.DataError, match="at or under every limit and yet not flagged"):
        compile_study("y ~ x", data.assign(flag=~data.below), errors=errors)
    with pytest.raises(mm.DataError, match=f"'flag' is empty beside a value of 'x' .* {data.below.sum()} rows"):
        compile_study("y ~ x", data.assign(flag=np.where(data.below, np.nan, 0)), errors=errors)
    assert compile_study("y ~ x", data.assign(flag=np.where(data.below, 1, np.nan)), errors=errors)


def test_what_is_assumed_on_purpose_is_fitted(data):
    assert compile_study("y ~ x", data, errors={"x": Classical(TWICE)}, priors={"x~error_sd": 0.05})
    errors = {"x": Censored(0.45, flag="below")}
    assert compile_study("y ~ x", data.assign(x=data.level), errors=errors, priors={"x~sigma": 1})


def test_true_sizes_are_never_refused():
    rng = np.random.default_rng(0)
    for rows in [12, 40, 2000] * 20:
        x, se = rng.normal(size=rows), rng.uniform(0.2, 1, rows)
        data = {"y": rng.normal(0, se), "se": se, "z": x, "w1": rng.normal(x, se), "w2": rng.normal(x, se)}
        data["gold"] = np.where(data["w1"] > np.quantile(data["w1"], 0.9), x, np.nan)
        assert compile_study("y ~ z", data, errors={"y": Classical(sd="se")})
        assert compile_study("y ~ x", data, errors={"x": Classical(TWICE, sd="se", validation="gold")})
        assert compile_study("y ~ x", data, errors={"x": Classical(TWICE, sd="se", limit=0.3)})
