"""A code for a missing value is refused wherever it would be taken as a number, and honest extremes are not."""

import numpy as np
import pandas as pd
import pytest

import mismeasure as mm
from mismeasure.command import main
from mismeasure.study.study import compile_study

REPLICATES = {"x": mm.Classical(["w1", "w2"])}


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    x = rng.normal(130, 16, 200)
    columns = {name: rng.normal(x, 8).round() for name in ("w1", "w2", "q")} | {"gold": x, "y": rng.normal(x / 16)}
    others = {"age": rng.integers(30, 80, 200), "smoker": rng.integers(2, size=200), "t": rng.exponential(5, 200)}
    return pd.DataFrame(columns | others | {"id": range(200), "skewed": rng.lognormal(1, 1, 200)}, dtype=float)


def spoilt(data, column, codes):
    data = data.copy()
    data.loc[7 : 6 + len(codes), column] = codes
    return data


@pytest.mark.parametrize(
    ("column", "codes"),
    [
        *(("w2", [code] * count) for code in (-999, -99, -9999, 999, 9999, 999.9, 888) for count in (1, 3, 120)),
        ("w2", [-1, -1]),
        ("w2", [32767, 32767]),
        ("w2", [997, 998, 999]),
        ("w2", [-999, 9999]),
        ("age", [-9, -9, -8, -8]),
        ("age", [999]),
        ("smoker", [9, 9]),
        ("smoker", [99]),
        ("skewed", [-99]),
        ("y", [99]),
    ],
)
def test_a_code_is_named_with_its_column_and_rows(data, column, codes):
    listed = ", ".join(map(str, sorted(set(codes))))
    message = rf"'{column}' has {listed}, .* in {len(codes)} rows? of the data \(7.*empty.*allow_values=\[{listed}\]"
    with pytest.raises(mm.DataError, match=message):
        compile_study("y ~ x + age + smoker + skewed", spoilt(data, column, codes), errors=REPLICATES)


def test_every_place_where_a_number_is_read(data):
    bad = {column: spoilt(data, column, [9999] * 2) for column in data}
    for formula, table, options in [
        ("y ~ x", bad["gold"], {"errors": {"x": mm.Classical("w1", validation="gold")}}),
        ("y ~ x", bad["q"], {"errors": {"x": mm.Classical("w1", surrogates="q")}}),
        ("y ~ x", bad["w1"], {"errors": {"x": mm.Berkson("w1", sd=5)}}),
        ("y ~ x", bad["w1"], {"errors": {"x": mm.Classical(["w1", "w2"], transform="log")}}),
        ("y ~ x", data, {"errors": {"x": mm.Classical(["w1", "w2"], external=bad["w1"])}}),
        ("y ~ x", data[["y", "id"]], {"errors": {"x": mm.Classical(["w1", "w2"], by="id", readings=bad["w2"])}}),
        ("y ~ skewed", spoilt(data, "skewed", [-999]), {"errors": {"skewed": mm.Censored(1.0)}}),
        ("y ~ smoker", spoilt(data, "smoker", [9, 9, np.nan]), {"missing": "model"}),
        ("y ~ log(age)", spoilt(bad["age"], "age", [np.nan]), {"missing": "drop"}),
        ("Surv(t, smoker) ~ age", bad["t"], {"family": "cox"}),
        ("smoker ~ age", bad["t"], {"family": "poisson", "offset": "log(t)"}),
    ]:
        with pytest.raises(mm.DataError, match="like a missing-value code"):
            compile_study(formula, table, **options)


def test_a_code_that_is_not_taken_as_a_number(data):
    flagged = data.assign(below=data.skewed < 1, skewed=data.skewed.where(data.skewed >= 1, -999))
    assert compile_study("y ~ skewed", flagged, errors={"skewed": mm.Censored(1.0, flag="below")})
    assert compile_study("y ~ C(smoker) + (1 | age)", spoilt(spoilt(data, "smoker", [9] * 9), "age", [999] * 5))


HONEST = {
    "lognormal": lambda rng, rows: rng.lognormal(0, 2.5, rows),
    "rounded lognormal": lambda rng, rows: rng.lognormal(2, 1, rows).round(),
    "counts": lambda rng, rows: rng.negative_binomial(0.5, 0.2, rows),
    "many zeros": lambda rng, rows: rng.normal(100, 3, rows) * (rng.random(rows) < 0.4),
    "half a limit": lambda rng, rows: np.where((v := rng.normal(100, 2, rows)) < 100, 50, v),
    "top-coded": lambda rng, rows: np.minimum(rng.lognormal(4, 1, rows), 99),
    "doses": lambda rng, rows: rng.choice([0, 0.1, 1, 100], rows),
    "changes": lambda rng, rows: rng.poisson(3, rows) - 1,
    "years": lambda rng, rows: rng.choice([70, 71, 99], rows),
    "heavy tails": lambda rng, rows: rng.standard_t(2, rows),
}


@pytest.mark.parametrize("draw", HONEST.values(), ids=HONEST)
def test_honest_extremes(draw):
    rng = np.random.default_rng(0)
    for rows in [30, 100, 1000] * 15:
        data = {"w": draw(rng, rows), "z": draw(rng, rows), "y": draw(rng, rows)}
        assert compile_study("y ~ x + z", data, errors={"x": mm.Classical("w", sd=1e-3)})


def test_a_count_that_its_rows_readings_bear_out_is_no_code(data):
    data = spoilt(data.assign(y=np.arange(200) % 6), "y", [97])
    with pytest.raises(mm.DataError, match="'y' has 97"):
        compile_study("y ~ skewed", data, family="poisson")
    with pytest.raises(mm.DataError, match="like a missing-value code"):
        compile_study("y ~ skewed", spoilt(data, "skewed", [999]), family="poisson")
    assert compile_study("y ~ skewed", spoilt(data, "skewed", [61.3]), family="poisson").response.seen.all()


def test_a_real_value_can_be_allowed(data, tmp_path, capsys):
    data = spoilt(data, "age", [999])
    fit = mm.fit("y ~ age", data, allow_values=[999])
    assert fit.summary().loc["age", "mean"] == pytest.approx(np.polyfit(data.age, data.y, 1)[0], rel=0.02)
    fit.save(tmp_path / "fit.nc")
    assert np.isfinite(mm.load(tmp_path / "fit.nc").predict(data)).all(axis=None)
    assert not mm.compare("y ~ age", data, allow_values=999, methods=["naive"]).failures
    data.to_csv(tmp_path / "data.csv")
    for line, status in [("", 2), ("allow_values = [999]", 0), ("allow_values = ['age']", 2)]:
        (tmp_path / "model.toml").write_text(f'formula = "y ~ age"\n{line}')
        assert main(["fit", str(tmp_path / "model.toml"), str(tmp_path / "data.csv")]) == status
    assert "`allow_values` lists numbers" in capsys.readouterr().err


def test_new_rows_are_judged_beside_those_of_the_fit(data):
    fit = mm.fit("y ~ x + age", data, errors=REPLICATES)
    with pytest.raises(mm.DataError, match=r"'w2' has -999, .* in 1 row of the new data \(1\)"):
        fit.predict({"w1": 120, "w2": [125, -999], "age": 50})
    assert len(fit.predict({"w1": [400, 400], "age": [99, 99]})) == 2


def test_a_calibration_judges_each_method_on_its_own_scale(data):
    readings = data.assign(a=data.w1, a2=data.w2, b=data.q * 100, b2=data.gold * 100 + data.y)
    readings = readings.melt("id", ["a", "a2", "b", "b2"], "method").assign(method=lambda table: table.method.str[0])
    with pytest.raises(mm.DataError, match=r"'value' has 9999, .* in 1 row of the data \(7\)"):
        mm.calibrate(spoilt(readings, "value", [9999]), "a", subject="id")
    calibration = mm.calibrate(readings, "a", subject="id", estimator="ml", allow_values=888)
    assert len(calibration.apply({"value": [9999, 888], "method": ["b", "a"]})) == 2
    with pytest.raises(mm.DataError, match=r"'value' has 9999, .* of the new readings"):
        calibration.apply({"value": [9999], "method": "a"})
