"""Measurements in different units are refused, and no design that is valid is."""

import numpy as np
import pandas as pd
import pytest

import mismeasure as mm
from mismeasure import Berkson, Classical, Mixture
from mismeasure.study.study import compile_study

TWICE = ["w1", "w2"]
CONVERSIONS = {
    "kPa": lambda v: v / 7.5,
    "thousands": lambda v: v * 1000,
    "pounds": lambda v: v * 2.2,
    "fahrenheit": lambda v: 32 + 1.8 * v,
}


def cohort(rows=300, error=8.0, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(130, 16, rows)
    readings = {name: rng.normal(x, error) for name in ("w1", "w2", "w3", "q")}
    return pd.DataFrame(readings | {"gold": x, "y": rng.normal(x / 16), "g": np.arange(rows) % 2})


def build(data, error, **options):
    return compile_study("y ~ x", data, errors={"x": error}, **options)


@pytest.mark.parametrize("convert", CONVERSIONS.values(), ids=CONVERSIONS)
@pytest.mark.parametrize("pairs", [5, 300])
@pytest.mark.parametrize(
    ("column", "error", "remedy"),
    [
        ("w2", Classical(TWICE), "shift=True.*surrogates='w2'"),
        ("w3", Classical([*TWICE, "w3"], transform="log"), "shift=True"),
        ("w2", Classical(TWICE, limit=10, flag="below"), "shift=True"),
        ("w2", Mixture(TWICE, berkson_sd=3), "shift=True"),
        ("gold", Classical("w1", validation="gold"), "surrogates='w1'"),
        ("gold", Berkson("w1", validation="gold"), "slope=None"),
    ],
)
def test_a_column_in_other_units(column, error, remedy, pairs, convert):
    data = cohort().assign(below=False)
    data[column] = convert(data[column][:pairs])
    message = rf"'w1' and '{column}' cannot .* {pairs} rows of the data \(0, 1, .* means are .* convert one.*{remedy}"
    with pytest.raises(mm.DataError, match=message):
        build(data, error)


@pytest.mark.parametrize("convert", CONVERSIONS.values(), ids=CONVERSIONS)
def test_a_shift_does_not_mend_a_change_of_scale(convert):
    data = cohort(2000, error=4)
    with pytest.raises(mm.DataError, match=r"convert one\. If one is biased"):
        build(data.assign(w2=convert(data.w2)), Classical(TWICE, shift=True))


def test_other_layouts():
    data = cohort().assign(id=range(300))
    kilopascals = data.assign(**(data[["w1", "w2", "gold", "q"]] / 7.5))
    apart = data.assign(w1=data.w1[:150], w2=kilopascals.w2[150:])
    for table, error in [
        (apart, Classical(TWICE, sd=1)),
        (data.assign(w2=data.w2 + 30 * data.g), Classical(TWICE, differential="g")),
        ((data - 130).assign(w2=(data.w2 - 130) * 3), Classical(TWICE)),
        (data[["y", "id"]], Classical(TWICE, by="id", readings=data.assign(w2=kilopascals.w2))),
        (data, Classical("w1", validation="v", external=data.assign(v=kilopascals.gold))),
    ]:
        with pytest.raises(mm.DataError, match="cannot measure 'x' on one scale"):
            build(table, error)
    with pytest.raises(mm.DataError, match=r"'w1' of the data and column 'w1' of the external study.* Convert"):
        build(data[["y", "w1"]], Classical(TWICE, external=kilopascals))
    with pytest.raises(mm.DataError, match="'q' of the data and column 'q' of the external study"):
        build(data[["y", "q"]], Classical(surrogates="q", validation="gold", external=kilopascals))


def test_each_remedy_gives_the_right_slope():
    data = cohort(2000)
    kilopascals = data.assign(w2=data.w2 / 7.5)
    for table, error in [
        (data.assign(w2=data.w2 + 30), Classical(TWICE, shift=True)),
        (kilopascals, Classical("w1", surrogates="w2")),
        (kilopascals, Classical(TWICE, shift=True, transform="log")),
        (data[["y", "w1"]], Classical(TWICE, transform="log", external=cohort(seed=1) / 7.5)),
    ]:
        assert mm.fit("y ~ x", table, errors={"x": error}).summary().loc["x", "mean"] == pytest.approx(1 / 16, rel=0.1)
    stated = {"x[external]~sigma": mm.PCPrecision(10, 0.05)}
    assert build(data[["y", "w1"]], Classical(TWICE, external=data / 7.5), priors=stated)


def test_a_small_difference_is_accepted_however_significant():
    data = cohort(50_000)
    assert build(data.assign(w2=1.1 * data.w2 - 17), Classical(TWICE))


SELECTIONS = {
    "highest reading": lambda data: data.w1 > data.w1.quantile(0.95),
    "both tails": lambda data: np.abs(data.w1 - 130) > 2 * data.w1.std(),
    "borderline": lambda data: data.w1.between(148, 152),
    "highest outcome": lambda data: data.y > data.y.quantile(0.95),
    "highest truth": lambda data: data.gold > data.gold.quantile(0.95),
}


@pytest.mark.parametrize("error", [2.0, 16.0, 40.0])
@pytest.mark.parametrize("chosen", SELECTIONS.values(), ids=SELECTIONS)
def test_rows_may_be_chosen_for_a_second_measurement(chosen, error):
    data = cohort(20_000, error)
    data[["w2", "gold"]] = data[["w2", "gold"]].where(chosen(data))
    assert build(data, Classical(TWICE)) and build(data, Classical("w1", validation="gold"))


@pytest.mark.parametrize("error", [2.0, 16.0, 40.0])
@pytest.mark.parametrize("share", [0.2, 0.5, 0.9])
def test_censored_readings_beside_exact_values(share, error):
    data = cohort(20_000, error)
    assert build(data, Classical(TWICE, validation="gold", limit=float(data.w1.quantile(share))))


def test_tiny_skewed_rounded_or_unequally_precise_samples():
    rng = np.random.default_rng(0)
    for rows in [4, 6, 10, 30] * 40:
        x, sd = rng.lognormal(0, 1.5, rows), rng.lognormal(0, 1, rows)
        data = {"y": rng.normal(size=rows), "gold": x, "sd": sd, "a": rng.normal(x, sd), "b": rng.normal(x, sd / 3)}
        data |= dict(zip(TWICE, x * rng.lognormal(0, 0.6, (2, rows))))
        assert build(data, Classical(TWICE)) and build(data, Classical(TWICE, validation="gold", transform="log"))
        assert build({name: np.round(values, 1) for name, values in data.items()}, Classical(["a", "b"]))


@pytest.mark.parametrize(("mean", "sd"), [(130, 1), (110, 5), (170, 30)])
def test_an_external_study_may_be_of_other_people(mean, sd):
    rng = np.random.default_rng(0)
    external = dict(zip(TWICE, rng.normal(rng.normal(mean, sd, 500), 2, (2, 500))))
    assert build(cohort(error=2)[["y", "w1"]], Classical(TWICE, external=external))


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"w3": lambda data: data.w1}, "'w3' follows exactly from 'w1', 'w2'.*copy, mean"),
        ({"w3": lambda data: (data.w1 + data.w2) / 2}, "'w3' follows exactly"),
        ({"w3": 130.0}, "'w3' is constant"),
        ({"w2": lambda data: 260 - data.w2}, "'w1' and 'w2' .* correlation is -0.[78]"),
        ({"w2": lambda data: data.w2.mask(data.index == 7, 0)}, r"'w2' is zero.* 1 row of the data \(7\).*=\[0\]"),
    ],
)
def test_a_column_that_is_no_replicate(columns, message):
    with pytest.raises(mm.DataError, match=message):
        build(cohort().assign(**columns), Classical([*TWICE, "w3"]))


def test_zeros_that_are_real():
    data = cohort()
    assert build(data.assign(w2=data.w2.mask(data.index == 7, 0)), Classical(TWICE), allow_values=0)
    assert build(data.assign(w1=data.w1 * data.g, w2=data.w2 * data.g), Classical(TWICE))
    controls = data.assign(w1=data.gold * data.g, gold=data.w1 - data.gold * (1 - data.g))
    assert build(controls, Berkson("w1", validation="gold"))
    episodic = np.random.default_rng(0).lognormal(size=(300, 2)) * (data[TWICE] > 130)
    assert build(data.assign(**episodic), Classical(TWICE))


def test_a_reversed_test_is_refused_and_a_tie_breaker_is_not():
    data = cohort(5000, error=6)
    tests = data.assign(w1=data.w1 + 3 * (data.q - data.gold) > 130, w2=data.w2 > 130, w3=data.w3 > 130)
    with pytest.raises(mm.DataError, match="coded the other way round"):
        build(tests.assign(w2=~tests.w2), mm.Misclassified(TWICE))
    assert build(tests.assign(w3=tests.w3.where(tests.w1 != tests.w2)), mm.Misclassified(["w3", *TWICE]))


def test_a_long_table_whose_rows_were_doubled():
    data = cohort().assign(id=range(300))
    long = data.melt("id", TWICE, value_name="w")
    with pytest.raises(mm.DataError, match="2 times or more"):
        build(data, Classical("w", readings=pd.concat([long, long])))
