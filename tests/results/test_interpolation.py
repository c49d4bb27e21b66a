import numpy as np
import pytest
from studies import fitted

from mismeasure.analysis.assess.loo import pointwise_of
from mismeasure.analysis.latent.contents import outcome_of
from mismeasure.inference import draw_latents
from mismeasure.results.interpolation import interpolate
from mismeasure.results.sampling import even_points
from mismeasure.results.shared import fitted_latents


def interpolated(function):
    """The result, the truth, and the number of points evaluated."""
    posterior, asked = fitted("logistic").posterior, []
    points = even_points(posterior, 1024)

    def counted(some):
        asked.append(len(some))
        return function(some)

    got = interpolate(counted, points, posterior.target.coordinates, lambda _, errors: np.abs(errors).max() < 0.01)
    return got, function(points), sum(asked)


def test_a_smooth_function_needs_few_points():
    got, want, count = interpolated(lambda points: np.log1p(np.exp(points[:, :3] * points[:, 1:4])))
    assert count < 200 and np.abs(got - want).max() < 0.02


def test_a_rough_function_is_evaluated_once_at_every_point():
    got, want, count = interpolated(lambda points: np.sin(300 * points))
    assert count == 1024 and np.array_equal(got, want)


@pytest.mark.parametrize("name", ["poisson", "clustered_binary", "spatial"])
def test_interpolated_densities_give_the_same_scores(name):
    fit = fitted(name)
    densities, points = pointwise_of(outcome_of(fit.study), fit.posterior), even_points(fit.posterior, 512)
    got, want = (np.log(np.exp(-f(points)).mean(0)) for f in (densities.interpolated, densities.log_densities))
    assert np.abs(got - want).max() < 0.01 and abs(got.sum() - want.sum()) < 0.15


@pytest.mark.parametrize("name", ["shared", "clustered", "clustered_binary", "spatial"])
def test_shared_values_have_the_law_of_exact_draws_and_their_tie_to_the_parameters(name):
    fit, points = fitted(name), even_points(fitted(name).posterior, 2048)
    (source,) = fit.study.shared
    got = fitted_latents(fit.posterior, points, [source])[source]
    want = draw_latents(fit.posterior.target, points, np.random.default_rng(1))[source]
    white = (points - points.mean(0)) / points.std(0)

    def summary(draws):
        ties = white.T @ (draws - draws.mean(0)) / len(points)
        return np.vstack([draws.mean(0), draws.std(0), np.quantile(draws, [0.1, 0.9], axis=0), ties]) / want.std(0)

    # The exact draws' own error is 0.02 in a mean and 0.04 in these quantiles.
    assert np.sqrt(((summary(got) - summary(want)) ** 2).mean(1)).max() < 0.08
