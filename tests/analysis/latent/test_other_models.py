"""The result of `inla` with the families' likelihoods, and with copies of a field."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import mismeasure as mm

ROWS = 80
COUNTS = np.random.default_rng(0).integers(4, size=ROWS)
OUTCOMES = {
    "BetaBinomial": ({"trials": 3}, COUNTS),
    "Cloglog": ({}, COUNTS % 2),
    "Probit": ({}, COUNTS % 2),
    "Ordinal": ({"levels": (0, 1, 2, 3)}, COUNTS),
    "Gamma": ({}, COUNTS + 0.5),
    "Student": ({}, np.random.default_rng(0).standard_t(4, ROWS)),
    "NegativeBinomial": ({}, COUNTS**2),
    "ZeroInflatedPoisson": ({}, COUNTS**2),
    "ZeroInflatedNegativeBinomial": ({}, COUNTS**3),
}


@pytest.mark.parametrize("name", OUTCOMES)
def test_a_built_in_likelihood_is_loaded_without_its_class(name, tmp_path):
    (options, y), slope = OUTCOMES[name], mm.FixedEffects({"z": np.linspace(-1, 1, ROWS)})
    parts = [slope] if name == "Ordinal" else [mm.Intercept(), slope]
    result = mm.inla(mm.LatentGaussianModel(getattr(mm, f"{name}Likelihood")(**options), parts), y, int_strategy="ccd")
    result.save(tmp_path / "result.nc")
    pd.testing.assert_frame_equal(mm.load(tmp_path / "result.nc").fitted(draws=64), result.fitted(draws=64))


@pytest.mark.parametrize("option", ["replicate", "group"])
def test_each_copy_of_a_field_has_its_maps(option):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(np.tile(rng.random((15, 2)), (2, 1)), columns=["east", "north"])
    data = data.assign(year=np.repeat([2021, 2022], 15), y=rng.normal(np.sin(5 * data.east), 0.3))
    fit = mm.fit("y ~ 1", data, effects={"site": mm.Matern(["east", "north"], **{option: "year"})}, int_strategy="eb")
    titles = [axes.get_title() for axes in fit.plot("map", figure=Figure()).axes]
    assert {"mean of site, year 2021", "sd of site, year 2022"} <= set(titles)
