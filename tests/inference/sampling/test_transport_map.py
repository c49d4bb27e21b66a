"""The coordinates in which posteriors are sampled."""

import numpy as np
import pytest
from scipy import stats

import mismeasure as mm
from mismeasure.inference.sampling.bounds import TrustBounds
from mismeasure.inference.sampling.flow_layers import BilinearLayer, ConditionalLayer, SkewLayer, fit_layers
from mismeasure.inference.sampling.transport_map import TransportMap


def knotted(count, rng):
    """Six coordinates with a product, a bend and a funnel; and the log density of each point."""
    normal = rng.normal(size=(count, 6))
    a, b, c, d, e, f = normal.T
    points = np.column_stack([a, b, 0.3 * c + a * b, d, 0.3 * e + np.hypot(d, 0.5), f * np.exp(0.6 * a)])
    return points, stats.norm.logpdf(normal).sum(1) - 2 * np.log(0.3) - 0.6 * a


def whitened(points):
    root = np.linalg.cholesky(np.cov(points.T, bias=True))
    return np.linalg.solve(root, (points - points.mean(0)).T).T, root


def test_layers_leave_a_knotted_cloud_nearly_normal():
    points, log = knotted(3000, np.random.default_rng(0))
    white, root = whitened(points)
    log += np.log(np.diag(root)).sum()
    before, layers = np.mean(log - stats.norm.logpdf(white).sum(1)), fit_layers(white, root, 3000)
    for layer in layers:
        white = layer.backward(white)
        log += layer.log_volume(white)
    assert {type(layer) for layer in layers} >= {ConditionalLayer, BilinearLayer}
    assert np.mean(log - stats.norm.logpdf(white).sum(1)) < 0.05 * before


def test_many_skewed_parameters_are_straightened_at_once():
    white, root = whitened(np.random.default_rng(0).gamma(4, size=(4000, 70)))
    (layer,) = fit_layers(white, root, 4000)
    assert isinstance(layer, SkewLayer)
    assert np.abs(stats.skew(layer.backward(white))).mean() < 0.3 * stats.skew(white).mean()


@pytest.mark.parametrize("size", [3, 12, 40])
def test_a_normal_cloud_gets_no_layer(size):
    assert fit_layers(*whitened(np.random.default_rng(size).normal(size=(1000, size))), 1000) == []


@pytest.fixture(scope="module")
def target():
    rng = np.random.default_rng(0)
    x = rng.normal(size=40)
    data = {"y": rng.normal(x), "w1": rng.normal(x), "w2": rng.normal(x)}
    return mm.fit("y ~ x", data, errors={"x": mm.Classical(["w1", "w2"])}, int_strategy="eb").posterior.target


def test_a_map_inverts_and_has_the_volume_and_gradient_of_its_differences(target):
    rng = np.random.default_rng(1)
    cloud = knotted(2000, rng)[0]
    cloud[:, 5] += rng.gamma(1, 3, 2000) - 3
    transport = TransportMap.around(target, 0.2 * cloud[:, [0, 1, 2, 5, 3, 4]], 2000)
    assert {type(layer) for layer in transport.layers} == {ConditionalLayer, BilinearLayer, SkewLayer}
    white, steps = rng.normal(size=(1, 6)), 1e-5 * np.eye(6)
    back, volume = transport.to_white(transport.to_points(white))
    assert back == pytest.approx(white)
    jacobian = (transport.to_points(white + steps) - transport.to_points(white - steps)) / 2e-5
    assert volume[0] == pytest.approx(np.linalg.slogdet(jacobian)[1], abs=1e-6)
    log, slopes = transport.evaluate(white)
    assert log == pytest.approx(target.evaluate(transport.to_points(white))[0] + volume)
    differences = (transport.evaluate(white + steps)[0] - transport.evaluate(white - steps)[0]) / 2e-5
    assert slopes[0] == pytest.approx(differences, abs=1e-5)


def test_absurd_points_are_never_evaluated(target):
    bounds, names = (
        TrustBounds.around(target, np.random.default_rng(0).normal(0, 0.2, (500, 6))),
        target.coordinates.names,
    )
    points = np.zeros((5, 6))
    for row, (name, value) in enumerate([("sigma", -6), ("x", 3), ("sigma", -50), ("x", 1e3), ("x", np.nan)]):
        points[row, names.index(name)] = value
    before = target.evaluations
    assert np.isfinite(bounds.evaluate(points)[0]).tolist() == [True, True, False, False, False]
    assert target.evaluations - before == 2
