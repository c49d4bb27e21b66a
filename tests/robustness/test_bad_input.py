"""Mistakes that need a whole fit to show."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest

import mismeasure as mm
from mismeasure.storage import netcdf


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    x = rng.normal(size=90)
    return pd.DataFrame({"w": rng.normal(x, 0.5), "y": rng.normal(x), "d": x > 0, "g": list("abc") * 30, "one": 1})


@pytest.mark.parametrize(
    ("formula", "columns", "options", "message"),
    [
        ("y ~ x", {"x": np.nan}, {"missing": "model"}, "'x' has no measurement in any row"),
        ("y ~ x", {"x": np.nan}, {"missing": "drop"}, "No row is left"),
        ("y ~ x", {"x": "<0.2"}, {"errors": {"x": mm.Censored()}}, "below its limit wherever"),
        ("y ~ x", {"x": [1e37, *range(89)]}, {}, r"'x' is over 1e\+30 in size in 1 row"),
        ("y ~ x", {}, {"errors": {"x": mm.Classical("w")}, "priors": {"x~error_sd": 3}}, "larger than the whole"),
        ("d ~ w", {}, {"family": "binomial", "trials": 1.5}, "not a whole number"),
        ("d ~ w", {"k": [np.nan] + [2] * 89}, {"family": "binomial", "trials": "k"}, "empty: 'k' in 1 row"),
        ("d ~ w", {"k": [np.nan] + [2] * 89}, {"family": "poisson", "offset": "k"}, "empty: 'k' in 1 row"),
        ("Surv(one, d) ~ w", {}, {"family": "weibull"}, "Every event is at the last time, 1,"),
    ],
)
def test_refusals(data, formula, columns, options, message):
    with pytest.raises(mm.DataError, match=message):
        mm.fit(formula, data.assign(**columns), **options)


@pytest.mark.parametrize("levels", ["abc", "ab"])
def test_an_unseen_level_at_prediction(data, levels):
    fit = mm.fit("y ~ x + g", data[data.g.isin(list(levels))], errors={"x": mm.Classical("w", sd=0.5)})
    with pytest.raises(mm.DataError, match=r"'g' has the unknown level 'k' in 1 row of the new data \(1\)"):
        fit.predict({"w": [0, 0], "g": ["a", "k"]})


def test_a_pickle_is_not_loaded(tmp_path):
    class Toucher:
        def __reduce__(self):
            return (tmp_path / "made").touch, ()

    (tmp_path / "fit.nc").write_bytes(pickle.dumps(Toucher()))
    with pytest.raises(mm.DataError, match="not a file that mismeasure saved"):
        mm.load(tmp_path / "fit.nc")
    assert not (tmp_path / "made").exists()


def test_an_interrupted_save_leaves_the_old_fit_whole(data, tmp_path, monkeypatch):
    class Interrupted(netcdf.netcdf_file):
        def _write_var_data(self, name):
            super()._write_var_data(name)
            raise KeyboardInterrupt

    old, path = mm.fit("y ~ w", data), tmp_path / "fit.nc"
    old.save(path)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(netcdf, "netcdf_file", Interrupted)
        mm.fit("y ~ g", data).save(path)
    assert list(tmp_path.iterdir()) == [path]
    pd.testing.assert_frame_equal(mm.load(path).summary(), old.summary())


def test_an_offset_in_another_order_or_without_its_logarithm(data):
    years = pd.Series(np.arange(1.0, 91))
    with pytest.raises(mm.DataError, match="index of <offset> is in another order"):
        mm.fit("d ~ w", data.sort_values("w"), family="poisson", offset=np.log(years))
    with pytest.raises(mm.DataError, match=r"offset runs from 1 to 90.*log\(years\)"):
        mm.fit("d ~ w", data, family="poisson", offset=years)


@pytest.mark.parametrize("blank", ["", " "])
@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas])
def test_an_empty_cell_is_no_level_of_a_categorical(data, blank, convert):
    data["g"] = pd.Categorical([blank, *data.g[1:]])
    with pytest.raises(mm.DataError, match=r"empty: 'g' in 1 row of the data \(0\)"):
        mm.fit("y ~ g", convert(data))


def test_answers_in_mixed_case_are_two_levels_and_genotypes_are_three(data):
    data = data.assign(smokes=["no", "Yes", "yes"] * 30, gene=["AA"] * 30 + ["Aa", "aa"] * 30)
    names = mm.fit("y ~ smokes + gene", data).summary().index
    assert list(names[1:-1]) == ["smokes[T.yes]", "gene[T.Aa]", "gene[T.aa]"]


def test_money_does_not_become_a_factor(data):
    with pytest.raises(mm.DataError, match=r"'pay' must hold numbers, but has '\$0'"):
        mm.fit("y ~ pay", data.assign(pay=[f"${k % 30}" for k in range(90)]))


def test_mistakes_in_new_rows_and_in_a_fits_own_options(data):
    fit = mm.fit("y ~ x + g", data.assign(v=data.w + data.y / 3), errors={"x": mm.Classical(["w", "v"])})
    with pytest.raises(mm.DataError, match="no column 'v' in the new data, but there is 'V '"):
        fit.predict({"w": [0], "V ": [1], "g": "a"})
    with pytest.raises(mm.DataError, match=r"'g' is empty in 1 row of the new data \(1\)"):
        fit.predict({"w": [0, 0], "g": ["a", None]})
    with pytest.raises(mm.ModelError, match=r"predict has no option 'scal'. Did you mean 'scale'"):
        fit.predict(scal="link")
    with pytest.raises(mm.ModelError, match="Did you mean 'per'"):
        mm.fit("y ~ w", data, method="naive").difference("w", pre=2)
    with pytest.raises(mm.ModelError, match="Did you mean 'decimal'"):
        mm.read_data("data.csv", decimals=",")


@pytest.mark.parametrize(
    ("call", "nearest"),
    [
        (lambda: mm.GaussianPrior(0, sds=1), "sd"),
        (lambda: mm.RW1(cyclical=True), "cyclic"),
        (lambda: mm.GaussianLikelihood(Sigma=1), "sigma"),
        (lambda: mm.LatentGaussianModel(mm.PoissonLikelihood(), offsets=0), "offset"),
        (lambda: mm.inla(None, None, int_stratgy="ccd"), "int_strategy"),
        (lambda: mm.pool([], dof=3), "df"),
        (lambda: mm.fit("y ~ x", {"y": [0, 1], "x": [1, 2]}, family="BINOMIAL"), "binomial"),
    ],
)
def test_a_misspelt_option_gets_the_nearest(call, nearest):
    with pytest.raises(mm.ModelError, match=f"Did you mean '{nearest}'"):
        call()
