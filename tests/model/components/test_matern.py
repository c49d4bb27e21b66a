import pickle

import numpy as np
import pandas as pd
import processes
import pytest
from scipy import stats

import mismeasure as mm
from mismeasure.model.components.spatial.locations import EARTH_RADIUS


def prior(component, points, *parameters):
    """The covariance at the points that the field implies, its precision, and its stated log determinant."""
    block = component.describe("u", points @ [1, 1j], 1.0)
    (field,) = block.fields
    precision = sum(w * q for w, q in zip(field.weights(*parameters), field.structures)).toarray()
    reading = (np.eye(field.size) if field.basis is None else field.basis.toarray())[block.nodes]
    return reading @ np.linalg.solve(precision, reading.T), precision, field.log_determinant(*parameters)


def on_sphere(degrees):
    east, north = np.radians(degrees).T
    return EARTH_RADIUS * np.column_stack([np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)])


@pytest.mark.parametrize("range_", [0.04, 0.13, 0.5, 3.0, 20.0])
def test_few_locations_have_the_exact_covariance_even_in_tight_clusters(range_):
    rng = np.random.default_rng(0)
    points = rng.random((40, 2))
    points = np.vstack([points, points[:20] + 1e-2 * rng.normal(size=(20, 2)), points[:3] + 1e-6])
    covariance, precision, log_determinant = prior(mm.Matern(points), points, 2.0, range_)
    exact = 4 * (processes.matern(points, points, range_) + 1e-8 * np.eye(63))
    errors = np.abs(np.linalg.eigvals(np.linalg.solve(exact, covariance)) - 1)
    assert errors.max() < 0.04 and errors.mean() < 0.005
    assert log_determinant == pytest.approx(np.linalg.slogdet(precision)[1], abs=0.01)


@pytest.mark.parametrize("range_", [0.3, 1.0, 4.0])
def test_the_mesh_gives_the_matern_covariance(range_):
    points = np.random.default_rng(1).random((60, 2)) * [1, 0.6] + 1e6
    covariance, precision, log_determinant = prior(mm.Matern(points, edge=0.03), points, 1.0, range_)
    np.testing.assert_allclose(covariance, processes.matern(points, points, range_), atol=0.07)
    assert log_determinant == pytest.approx(np.linalg.slogdet(precision)[1], abs=1e-4)


@pytest.mark.parametrize("edge", [None, 60.0])
@pytest.mark.parametrize("columns", [["lon", "lat"], ["site_latitude", "site_longitude"]])
def test_degrees_are_on_the_sphere_across_the_date_line(edge, columns):
    rng = np.random.default_rng(2)
    degrees = np.column_stack([(rng.uniform(160, 200, 40) + 180) % 360 - 180, rng.uniform(65, 80, 40)])
    given = degrees if columns[0] == "lon" else degrees[:, ::-1]
    covariance = prior(mm.Matern(pd.DataFrame(given, columns=columns), edge=edge), given, 1.0, 700.0)[0]
    np.testing.assert_allclose(covariance, processes.matern(on_sphere(degrees), on_sphere(degrees), 700.0), atol=0.07)


def test_a_mesh_covers_the_whole_globe():
    rng = np.random.default_rng(3)
    degrees = np.column_stack([rng.uniform(-180, 180, 80), np.degrees(np.arcsin(rng.uniform(-1, 1, 80)))])
    covariance = prior(mm.Matern(degrees, lonlat=True, edge=600.0), degrees, 1.0, 4000.0)[0]
    np.testing.assert_allclose(covariance, processes.matern(on_sphere(degrees), on_sphere(degrees), 4000.0), atol=0.12)


def test_a_mesh_of_ones_own_with_triangles_numbered_as_in_r():
    side = 36
    vertices = np.stack(np.meshgrid(*[np.linspace(-0.7, 1.7, side)] * 2), -1).reshape(-1, 2)
    corner = np.arange(side * side).reshape(side, side)[:-1, :-1].reshape(-1, 1)
    triangles = np.vstack([corner + np.array([0, 1, side]), corner + np.array([1, side, side + 1])]) + 1
    points = np.random.default_rng(4).random((30, 2))
    covariance = prior(mm.Matern(points, mesh=mm.Mesh(vertices, triangles)), points, 1.0, 0.6)[0]
    np.testing.assert_allclose(covariance, processes.matern(points, points, 0.6), atol=0.06)
    with pytest.raises(mm.DataError, match="30 of the 30 locations lie outside the mesh"):
        prior(mm.Matern(points + 5, mesh=mm.Mesh(vertices)), points + 5, 1.0, 0.6)


@pytest.mark.parametrize("edge", [None, 0.028], ids=["exact", "mesh"])
def test_the_posterior_is_that_of_the_dense_process(edge):
    rng = np.random.default_rng(5)
    points, z = rng.random((140, 2)), rng.normal(size=140)
    y = rng.normal(1 + 0.5 * z + processes.draw(points, 0.35, rng), 0.45)
    priors = 5.0, mm.PCPrecision(3, 0.05), mm.PCPrecision(3, 0.01), mm.LogNormalPrior(-1, 0.7)
    wide = mm.GaussianPrior(0, priors[0])
    parts = [mm.Intercept(wide), mm.FixedEffects(z, wide), mm.Matern(points, sd=priors[2], range=priors[3], edge=edge)]
    found = mm.inla(mm.LatentGaussianModel(mm.GaussianLikelihood(priors[1]), parts), y).summary().to_numpy()
    grids = np.geomspace(0.08, 4, 50), np.geomspace(0.4, 5, 50), np.linspace(0.005, 0.9, 60)
    exact = processes.posterior(points, np.column_stack([np.ones(140), z]), y, priors, *grids)
    errors = np.abs(found - exact) / exact[:, 1:2]
    assert (errors < [0.1, 0.07, 0.2, 0.1, 0.2]).all(), errors.round(2)


@pytest.mark.parametrize("count", [80, 390])
def test_kriging_is_the_conditional_law(count):
    rng = np.random.default_rng(6)
    points, new = rng.random((count, 2)), rng.uniform(-0.1, 1.1, (400, 2))
    ranges, values = np.array([0.2, 0.31, 0.5]), processes.draw(points, 0.3, rng, 3)
    block = mm.Matern(points).describe("u", points @ [1, 1j], 1.0)
    mean, sd = block.predict(new @ [1, 1j], 0, values, {"sd(u)": np.full(3, 2.0), "range(u)": ranges})
    for k, range_ in enumerate(ranges):
        ties = processes.matern(points, new, range_)
        weights = np.linalg.solve(processes.matern(points, points, range_), ties)
        exact = 2 * np.sqrt(1 - (weights * ties).sum(0))
        np.testing.assert_allclose(sd[k], exact, rtol=0.02)
        assert (np.abs(mean[k] - values[k] @ weights) < 0.1 * exact).all()


def test_the_range_prior():
    law = mm.PCRange(3.0, 0.05)
    assert law.cdf(3.0) == pytest.approx(0.05) and law.quantile(0.05) == pytest.approx(3.0)
    assert law.log_density(7.0) == pytest.approx(stats.invgamma(1, scale=law.rate).logpdf(7.0))
    assert law.slope(7.0) == pytest.approx((law.log_density(7.001) - law.log_density(6.999)) / 0.002)


def test_a_result_on_a_mesh_pickles_and_labels_its_points():
    rng = np.random.default_rng(7)
    points = pd.DataFrame(rng.random((20, 2)), columns=["east", "north"])
    field = mm.Matern(points, edge=0.2, range=0.5, sd=1.0, name="site")
    result = mm.inla(mm.LatentGaussianModel(mm.PoissonLikelihood(), [mm.Intercept(), field]), rng.poisson(3, 20))
    table = pickle.loads(pickle.dumps(result)).random_effects("site")
    pd.testing.assert_frame_equal(table, result.random_effects("site"))
    assert table.index.equals(pd.MultiIndex.from_frame(points).sort_values()) and table.index.names == ["east", "north"]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: mm.Matern("x"), "two coordinates"),
        (lambda: mm.Matern(["x", "x"]), "two coordinates"),
        (lambda: mm.Matern(np.ones((6, 3))), "two columns"),
        (lambda: mm.Matern(np.ones((6, 2))), "3 distinct locations"),
        (lambda: mm.Matern(np.full((6, 2), np.nan)), "empty or infinite"),
        (lambda: mm.Matern({"lon": np.arange(6) * 1e5, "lat": np.arange(6)}), "lonlat=False"),
        (lambda: mm.Matern(np.arange(12).reshape(6, 2), edge=-1), "positive number"),
        (lambda: mm.Matern(np.arange(12).reshape(6, 2), edge=1e-20), "longer `edge`"),
        (lambda: mm.Matern(np.arange(12).reshape(6, 2), mesh=mm.Mesh([[0, 0], [1, 1], [2, 2]])), "one line"),
        (lambda: mm.Mesh([[0, 0], [1, 0], [0, 1]], [[0, 1, 5]]), "every vertex's number"),
    ],
)
def test_refusals(make, message):
    with pytest.raises(mm.MismeasureError, match=message):
        mm.inla(mm.LatentGaussianModel(mm.GaussianLikelihood(), [make()]), np.arange(6.0))
