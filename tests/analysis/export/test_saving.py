from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from studies import NAMES, REPLICATES, arguments, cohort, fitted, new_rows

import mismeasure as mm
from mismeasure.model import default_priors
from mismeasure.storage import netcdf

SAMPLES = Path(__file__).parent / "samples"


def reloaded(fit, folder, **options):
    fit.save(folder / "fit.nc")
    return mm.load(folder / "fit.nc", **options)


@pytest.mark.parametrize("name", NAMES)
def test_a_loaded_fit_is_the_same(name, tmp_path):
    fit = fitted(name)
    loaded, rows = reloaded(reloaded(fit, tmp_path), tmp_path), new_rows(name, slice(20))
    assert repr(loaded) == repr(fit) and loaded.record == fit.record
    assert loaded.summary().equals(fit.summary()) and loaded.draws(9, seed=1).equals(fit.draws(9, seed=1))
    pd.testing.assert_frame_equal(loaded.predict(**rows), fit.predict(**rows), rtol=1e-3, atol=1e-4)
    for variable in fit.study.variables:
        pd.testing.assert_frame_equal(loaded.true_values(variable), fit.true_values(variable), rtol=1e-3, atol=1e-4)


def test_the_stored_sample_of_version_1_still_loads():
    """The sample is never written again: a change that breaks this needs a new format version."""
    fit, recorded = mm.load(SAMPLES / "fit-1.nc"), pd.read_csv(SAMPLES / "fit-1.csv", index_col=0)
    summary = fit.summary()
    np.testing.assert_allclose(summary, recorded.loc[summary.index], rtol=1e-6)
    predicted = fit.predict(pd.DataFrame({"w1": [1.0], "z": [0.5], "arm": ["b"], "site": [3]}))
    np.testing.assert_allclose(predicted.iloc[0], recorded.loc["prediction"], atol=0.2 * predicted["sd"].item())


def test_only_the_columns_in_use_are_saved_as_they_were_at_the_fit(tmp_path):
    model = arguments("long")
    model["data"] = model["data"].assign(patient_name="Confidential")
    fit = mm.fit(**model)
    model["data"]["y"], model["errors"]["x"].readings["w"] = 0.0, 0.0
    assert repr(reloaded(fit, tmp_path)) == repr(fit)
    assert b"Confidential" not in (tmp_path / "fit.nc").read_bytes()


def test_arrays_for_arguments_other_frames_and_the_laplace_strategy(tmp_path):
    import polars

    data = cohort()
    rows = polars.DataFrame({name: data[name].to_numpy() for name in ("hits", "w1", "w2")})
    options = {"trials": data.n.to_numpy(), "offset": 0.1 * data.z.to_numpy(), "strategy": "laplace", "seed": 7}
    fit = mm.fit("hits ~ x", rows, family="binomial", errors=REPLICATES, **options)
    loaded = reloaded(fit, tmp_path)
    np.testing.assert_allclose(loaded.true_values("x"), fit.true_values("x"), atol=1e-3)
    assert loaded.draws(3).equals(fit.draws(3))


EDGES = np.array([(k, k + 1) for k in range(11)])


@pytest.mark.parametrize(
    "effect",
    [
        mm.RW2(sd=mm.PCPrecision(1, 0.1), levels=range(14)),
        mm.AR1(rho=0.5),
        mm.BYM2(pd.DataFrame(EDGES, columns=["from", "to"]), phi=0.5),
        mm.Besag({k: {k + 1} for k in range(11)}),
        mm.Generic(sparse.diags_array([-0.4, 1, -0.4], offsets=[-1, 0, 1], shape=(12, 12))),
    ],
)
def test_components_are_saved(effect, tmp_path):
    fit = mm.fit("area_y ~ z", cohort(), effects={"site": effect})
    np.testing.assert_allclose(reloaded(fit, tmp_path).random_effects("site"), fit.random_effects("site"), atol=1e-4)


@dataclass(frozen=True, eq=False)
class Stiff(mm.StructuredComponent):
    stiffness: float

    def structure(self, levels):
        return mm.Structure([self.stiffness * np.eye(len(levels))])


def test_a_class_of_ones_own_must_be_handed_to_load(tmp_path):
    fit = mm.fit("area_y ~ z", cohort(), effects={"site": Stiff(4.0)})
    assert reloaded(fit, tmp_path, classes=[Stiff]).summary().equals(fit.summary())
    with pytest.raises(mm.ModelError, match="'Stiff'"):
        reloaded(fit, tmp_path)


def test_a_fit_keeps_its_default_priors_when_the_defaults_change(tmp_path, monkeypatch):
    fit = fitted("plain")
    monkeypatch.setattr(default_priors, "SLOPE_SD", 0.01)
    assert repr(reloaded(fit, tmp_path)) == repr(fit)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("case ~ I(z * 2)", "different model"),
        ("case ~ z + offset(z)", "different model"),
        ("case ~ open(z)", "may call"),
    ],
)
def test_a_file_that_describes_another_model_is_refused(formula, message, tmp_path):
    from mismeasure.analysis.export.saved_call import SavedCall
    from mismeasure.analysis.export.saved_columns import Columns

    fitted("plain").save(path := tmp_path / "fit.nc")
    content = netcdf.read(path, {"fit": 2}).content([Columns, SavedCall, mm.Parameter, mm.GaussianPrior])
    content["arguments"]["formula"] = formula
    netcdf.write(path, "fit", 2, content)
    with pytest.raises(mm.MismeasureError, match=message):
        mm.load(path)


def test_truncated_newer_and_incomplete_files_are_refused(tmp_path):
    path = tmp_path / "fit.nc"
    path.write_bytes((SAMPLES / "fit-1.nc").read_bytes()[:-200])
    with pytest.raises(mm.DataError, match="truncated"):
        mm.load(path)
    for version, message in ((99, "upgrade mismeasure"), (1, "damaged")):
        netcdf.write(path, "fit", version, {})
        with pytest.raises(mm.DataError, match=message):
            mm.load(path)
