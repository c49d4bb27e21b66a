"""Matern fields, replicates and groups in `fit`."""

import numpy as np
import pandas as pd
import processes
import pytest
from matplotlib.figure import Figure

import mismeasure as mm

FIXED = {"sigma": 0.3, "sd(site)": 1.2, "range(site)": 0.4, "Intercept": mm.GaussianPrior(0, 2), "z": 0.5}


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    points = rng.random((50, 2))
    table = pd.DataFrame(np.tile(points, (3, 1)), columns=["east", "north"]).assign(year=np.repeat([1, 2, 3], 50))
    table["z"], table["plot"] = rng.normal(size=150), np.tile(np.arange(50), 3)
    return table.assign(y=rng.normal(1 + 0.5 * table.z + np.tile(processes.draw(points, 0.4, rng), 3), 0.3))


@pytest.fixture(scope="module")
def new(data):
    rng = np.random.default_rng(1)
    fresh = pd.DataFrame({"east": rng.uniform(-0.5, 1.5, 40), "north": rng.random(40), "z": rng.normal(size=40)})
    return pd.concat([fresh.assign(year=rng.integers(1, 5, 40)), data[:5]], ignore_index=True)


@pytest.mark.parametrize(
    ("options", "over_time"),
    [
        ({}, lambda s, t: 1.0),
        ({"edge": 0.03}, lambda s, t: 1.0),
        ({"group": "year", "group_prior": 0.7, "group_levels": [1, 2, 3, 4]}, lambda s, t: 0.7 ** abs(s - t)),
        (
            {"group": "year", "group_model": "rw1", "group_prior": 0.9, "group_levels": [4, 1, 2, 3]},
            lambda s, t: 1 + 0.81 * (np.minimum(s, t) - 1) / 3,
        ),
    ],
    ids=["exact", "mesh", "ar1", "walk"],
)
def test_prediction_at_new_points_is_kriging(data, new, tmp_path, options, over_time):
    def covariance(first, second):
        space = processes.matern(first[["east", "north"]], second[["east", "north"]], 0.4)
        return 1.44 * space * over_time(first.year.to_numpy()[:, None], second.year.to_numpy())

    mm.fit("y ~ z", data, effects={"site": mm.Matern(["east", "north"], **options)}, priors=FIXED).save(tmp_path / "a")
    fit, total = mm.load(tmp_path / "a"), covariance(data, data) + 4 + 0.09 * np.eye(150)
    for found, level, slope in ((fit.predict(new), 4, 0.5), (fit.surface("site", new), 0, 0)):
        ties = covariance(data, new) + level
        weights = np.linalg.solve(total, ties)
        mean = slope * new.z + (data.y - 0.5 * data.z).to_numpy() @ weights
        sd = np.sqrt(np.diag(covariance(new, new)) + level - (weights * ties).sum(0))
        errors = (found["mean"].to_numpy() - mean) / sd, found["sd"].to_numpy() / sd - 1
        assert np.sqrt(np.mean(np.square(errors))) < 0.05 and np.abs(errors).max() < 0.2


def test_a_model_file_with_a_mesh_and_what_follows_a_fit(data, tmp_path):
    line = np.linspace(-1, 2, 16)
    pd.DataFrame({"east": np.repeat(line, 16), "north": np.tile(line, 16)}).to_csv(tmp_path / "v.csv", index=False)
    (tmp_path / "model.toml").write_text(
        'formula = "y ~ z"\n[effects.site]\nkind = "matern"\ncoordinates = ["east", "north"]\n'
        'range = { pc_range = [0.2, 0.05] }\nmesh = { vertices = "v.csv" }\n'
    )
    fit = mm.fit(data=data, **mm.read_model(tmp_path / "model.toml"))
    assert set(fit.summary().index) == {"Intercept", "z", "sd(site)", "range(site)", "sigma"}
    assert "Matern effect site: 50 locations" in str(fit)
    assert fit.random_effects("site").index.names == ["east", "north"]
    assert fit.draws(5, include="site").shape == (5, 55)
    fit.save(tmp_path / "fit.nc")
    assert mm.load(tmp_path / "fit.nc").summary().equals(fit.summary())
    figure = fit.plot("map", figure=Figure())
    assert [axes.get_title() for axes in figure.axes[:2]] == ["mean of site", "sd of site"]
    with pytest.raises(mm.ModelError, match="no curve"):
        fit.curve("site")


def test_two_effects_on_one_column_are_those_of_inla(data):
    sd, level = mm.PCPrecision(2, 0.05), mm.GaussianPrior(0, 3)
    effects = {"plot": mm.IID(sd=sd), "change": mm.IID("plot", group="year", sd=0.2, group_prior=0.5)}
    fit = mm.fit("y ~ 1", data, effects=effects, priors={"Intercept": level, "sigma": sd})
    change = mm.IID(data["plot"], group=data.year, sd=0.2, group_prior=0.5, name="change")
    parts = [mm.Intercept(level), mm.IID(data["plot"], sd=sd), change]
    twin = mm.inla(mm.LatentGaussianModel(mm.GaussianLikelihood(sd), parts), data.y)
    assert fit.random_effects("change").index.names == ["year", "plot"]
    np.testing.assert_allclose(fit.random_effects("change"), twin.random_effects("change"), atol=0.005)


def test_rows_without_coordinates_are_refused_or_dropped(data):
    gappy, effects = data.assign(east=data.east.mask(data.index == 3)), {"site": mm.Matern(["east", "north"])}
    with pytest.raises(mm.DataError, match="'east' in"):
        mm.fit("y ~ z", gappy, effects=effects)
    assert "149 of 150 rows" in str(mm.fit("y ~ z", gappy, effects=effects, priors=FIXED, missing="drop"))
    with pytest.raises(mm.ModelError, match="names of columns"):
        mm.fit("y ~ z", data, effects={"site": mm.Matern(data[["east", "north"]])})


@pytest.mark.parametrize(("edge", "is_coarse"), [(0.05, False), (0.15, True)])
def test_the_checks_say_when_the_mesh_is_coarse(data, edge, is_coarse):
    fit = mm.fit("y ~ z", data, effects={"site": mm.Matern(["east", "north"], edge=edge)}, priors=FIXED)
    text = " ".join(str(fit.check()).split())
    assert "Mesh of site" in text and ("edge=0.033" in text) == is_coarse
