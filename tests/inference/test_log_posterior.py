"""The unit integrals against brute force, and their gradients against finite differences."""

import numpy as np
import pytest
from described import study
from scipy import stats
from scipy.special import expit, logsumexp

from mismeasure.inference import draw_latents, latent_moments
from mismeasure.inference.log_posterior import LogPosterior
from mismeasure.inference.units.request import Resolution

FAMILIES = ["gaussian", "binomial", "poisson", "weibull"]
UNIT_FEATURES = [(), ("bounded",), ("square",), ("binary",), ("cluster",), ("bounded", "square", "binary", "cluster")]
VALUES = {"a": -0.1, "b": 0.8, "mu": 0.2, "x_sd": 0.9, "c": -0.25, "p": -0.3, "d": 0.4, "u_sd": 0.7, "walk_sd": 0.5}
VALUES |= {"sigma": 0.8, "shape": 1.2, "e": 0.2, "g": 0.4}


def fine_target(model, **options):
    target = LogPosterior(model, **options)
    target.resolution = Resolution(6, 7, 5)
    return target, target.coordinates.internal(np.array([[VALUES[name] for name in target.coordinates.names]]))


def log_outcome(family, equation, row, eta):
    y = equation.response[row]
    if family == "gaussian":
        return stats.norm.logpdf(y, eta, VALUES["sigma"])
    if family == "weibull":
        law = stats.weibull_min(VALUES["shape"], scale=np.exp(-eta / VALUES["shape"]))
        end = law.logpdf(y) if equation.likelihood.event[row] else law.logsf(y)
        return end - law.logsf(equation.likelihood.entry[row])
    return stats.poisson.logpmf(y, np.exp(eta)) if family == "poisson" else stats.bernoulli.logpmf(y, expit(eta))


def brute_force(family, features, model):
    """The log likelihood and each row's first two moments of x, on dense grids."""
    table, v = model.tables[0], VALUES
    latent, readings = table.latents[0], table.equations[1].response
    effects = np.linspace(-5, 5, 61) if "cluster" in features else np.zeros(1)
    logs, moments = np.empty((table.rows, len(effects))), np.empty((table.rows, 2, len(effects)))
    nodes, weights = np.polynomial.legendre.leggauss(150)
    for row in range(table.rows):
        low, high = (max(latent.lower[row], -6), min(latent.upper[row], 6)) if "bounded" in features else (-6, 6)
        x, log = (low + (nodes + 1) * (high - low) / 2)[:, None], np.log(weights * (high - low) / 2)[:, None]
        if "bounded" in features and np.isfinite(latent.known[row]):
            x, log = latent.known[row].reshape(1, 1), 0.0
        log = log + stats.norm.logpdf(x, v["mu"], v["x_sd"]) + np.nan_to_num(stats.norm.logpdf(readings[row], x, 0.5))
        eta = v["a"] + v["b"] * x + effects + v["c"] * x**2 * ("square" in features)
        if "binary" in features:
            flags = [f for f in (0, 1) if table.latents[1].known[row] != 1 - f]
            branches = [log_outcome(family, table.equations[-1], row, eta + v["d"] * f * x) for f in flags]
            log = log + logsumexp([b + stats.bernoulli.logpmf(f, expit(v["p"])) for f, b in zip(flags, branches)], 0)
        else:
            log = log + log_outcome(family, table.equations[-1], row, eta)
        logs[row] = logsumexp(log, 0)
        moments[row] = [(np.exp(log - logs[row]) * x**k).sum(0) for k in (1, 2)]
    if "cluster" not in features:
        return logs.sum(), moments[:, :, 0].T
    index = table.links[0].index
    joint = np.array([logs[index == k].sum(0) for k in range(index.max() + 1)])
    joint += stats.norm.logpdf(effects, 0, v["u_sd"]) + np.log(effects[1] - effects[0])
    totals = logsumexp(joint, 1)
    return totals.sum(), (moments * np.exp(joint - totals[:, None])[index, None]).sum(2).T


@pytest.mark.parametrize("features", UNIT_FEATURES, ids="+".join)
@pytest.mark.parametrize("family", FAMILIES)
def test_integrals_moments_and_draws_match_brute_force(family, features):
    model = study(family, features, rows=12)
    target, point = fine_target(model, prior=False)
    log, (first, second) = brute_force(family, features, model)
    assert target.evaluate(point)[0][0] == pytest.approx(log, abs=1e-4)
    centre, moments = latent_moments(target, "x", point, np.ones(1))
    variance = second - first**2
    np.testing.assert_allclose(centre + moments[0], first, atol=1e-4)
    np.testing.assert_allclose(moments[1] - moments[0] ** 2, variance, atol=1e-4)
    target.resolution = Resolution()
    draws = draw_latents(target, np.repeat(point, 600, 0), np.random.default_rng(0))["x"]
    assert (np.abs(draws.mean(0) - first) <= 4 * np.sqrt(np.abs(variance) / 600) + 1e-9).all()
    np.testing.assert_allclose(draws.var(0), variance, rtol=0.35, atol=1e-9)


@pytest.mark.parametrize("strategy", ["units", "laplace"])
@pytest.mark.parametrize(
    "features", [*UNIT_FEATURES, ("log_sd",), ("field",), ("field", "cluster", "binary")], ids="+".join
)
@pytest.mark.parametrize("family", FAMILIES)
def test_gradient_matches_finite_differences(family, features, strategy):
    target, point = fine_target(study(family, features), strategy=strategy)
    steps = 0.01 * np.eye(point.shape[1])
    above, below = (target.evaluate(point + sign * steps, gradient=False)[0] for sign in (1, -1))
    np.testing.assert_allclose(target.evaluate(point)[1][0], (above - below) / 0.02, atol=0.02, rtol=2e-3)


@pytest.mark.parametrize("strategy", ["units", "laplace"])
def test_gaussian_model_with_a_field_matches_its_dense_twin(strategy):
    model, v = study("gaussian", ("field", "cluster")), VALUES
    target, point = fine_target(model, strategy=strategy, prior=False)
    table = model.tables[0]
    cluster, time = (link.index for link in table.links)
    walk = v["walk_sd"] ** 2 * np.linalg.pinv(model.fields[0].structures[0].toarray())[np.ix_(time, time)]
    eye = np.eye(table.rows)
    covariance = np.kron(np.outer([1, v["b"]], [1, v["b"]]) * v["x_sd"] ** 2 + np.diag([0.25, v["sigma"] ** 2]), eye)
    covariance[table.rows :, table.rows :] += walk + v["u_sd"] ** 2 * (cluster[:, None] == cluster)
    data = np.concatenate(
        [table.equations[1].response - v["mu"], table.equations[2].response - v["a"] - v["b"] * v["mu"]]
    )
    seen = ~np.isnan(data)
    expected = stats.multivariate_normal.logpdf(data[seen], cov=covariance[np.ix_(seen, seen)])
    assert target.evaluate(point)[0][0] == pytest.approx(expected, abs=1e-6)


def test_impossible_points_have_no_density_and_leave_the_rest_alone():
    target, point = fine_target(study("weibull", ("field",)))
    points = np.repeat(point, 3, 0)
    points[0, target.coordinates.names.index("shape")] = -1.0
    points[2, 0] = 1e4
    log, slopes = target.evaluate(points)
    assert log[0] == log[2] == -np.inf
    assert log[1] == pytest.approx(target.evaluate(point)[0][0], abs=1e-3)
    assert np.isfinite(slopes).all()
