"""Walks with thousands of nodes, against forms of their posterior in which rounding does no harm."""

import numpy as np
import pytest
from scipy import linalg
from scipy.special import softmax

import mismeasure as mm
from mismeasure.analysis.latent.densities import beside_prior

PRIOR = mm.PCPrecision(3, np.exp(-1))


def curve_by_covariance(t, y, sd, noise):
    """An open RW2 as integrated Brownian motion beside a flat line: the curve's mean and sd, and the log evidence."""
    gaps = np.diff(t)
    root = np.maximum(t[:, None] - t[1:-1], 0) * np.sqrt((gaps[1:] + gaps[:-1]) / 2)
    line = linalg.qr(np.vander(t, 2, increasing=True), mode="economic")[0]
    root -= line @ (line.T @ root)
    vectors, values, _ = linalg.svd(root / np.exp(np.log((root**2).sum(1)).mean() / 2), full_matrices=False)
    total, seen = (sd * values) ** 2 + noise**2, vectors.T @ y
    kept = (sd * values) ** 2 / total
    mean, variance = vectors @ (kept * seen) + line[:, 1] * (line[:, 1] @ y), vectors**2 @ kept + line[:, 1] ** 2
    total, seen = np.append(total, noise**2), np.append(seen, line[:, 0] @ y)
    return mean, noise * np.sqrt(variance), -0.5 * (np.log(2 * np.pi * total) + seen**2 / total).sum()


@pytest.mark.parametrize(("sd", "noise"), [(1e-9, 1e-4), (1e-3, 0.01), (1.0, 0.3), (3000.0, 0.01)])
@pytest.mark.parametrize("spacing", ["even", "skewed", "clumped"])
def test_rw2_is_exact_from_straight_to_jagged(spacing, sd, noise):
    rng = np.random.default_rng(0)
    steps = {
        "even": np.arange(700),
        "skewed": np.r_[0, rng.lognormal(7, 1.5, 700).clip(max=1e5), 1e5],
        "clumped": np.r_[0, rng.choice([0, 4e4, 99_700], 700) + rng.uniform(0, 300, 700), 1e5],
    }[spacing]
    t = np.unique(np.round(steps))
    y = (t - t.mean()) / t.std() + rng.normal(0, noise, len(t))
    fit = mm.inla(mm.LatentGaussianModel(mm.GaussianLikelihood(sigma=noise), [mm.RW2(t, sd=sd)]), y)
    mean, spread, evidence = curve_by_covariance(t / t.max(), y, sd, noise)
    curve = fit.random_effects("rw2")
    assert np.abs((curve["mean"] - mean) / spread).max() < 0.01
    assert curve["sd"].to_numpy() == pytest.approx(spread, rel=0.002)
    assert fit.log_marginal_likelihood == pytest.approx(evidence, abs=0.01)


def cyclic_posterior(y, sigmas):
    """An even cycle is diagonal in the Fourier basis. The sd's values and probabilities, with exponential priors."""
    size = len(y)
    variances = np.append(0, (2 * np.sin(np.pi * np.arange(1, size) / size)) ** -4.0)
    power, sds = np.abs(np.fft.fft(y)) ** 2 / size, np.geomspace(1e-4, 500, 700)
    log = []
    for sigma in sigmas:
        total = np.outer(sds**2, variances / variances.mean()) + sigma**2
        log.append(np.log(sds * sigma) - sds / 3 - sigma / 3 - 0.5 * (np.log(total) + power / total).sum(1))
    return sds, softmax(np.array(log)).sum(0)


def assert_exact(y, sigmas):
    walk = mm.RW2(np.arange(len(y)), cyclic=True, sd=PRIOR)
    fit = mm.inla(mm.LatentGaussianModel(mm.GaussianLikelihood(sigma=PRIOR), [walk]), y)
    sds, weights = cyclic_posterior(y, sigmas)
    mean, found = weights @ sds, fit.summary().loc["sd(rw2)"]
    sd = np.sqrt(weights @ (sds - mean) ** 2)
    assert (found["mean"], found["sd"]) == pytest.approx((mean, sd), abs=0.08 * sd)
    return fit


def seasons(size, period, amplitude, noise):
    return amplitude * np.sin(2 * np.pi * np.arange(size) / period) + np.random.default_rng(0).normal(0, noise, size)


@pytest.mark.parametrize(("amplitude", "trend", "modes"), [(0.3, 0, 1), (0.645, 0, 2), (0.8, 0, 1), (0.8, 1, 1)])
def test_seasons_in_a_long_series_are_not_left_as_noise(amplitude, trend, modes):
    y = seasons(1500, 60, amplitude, 1) + seasons(1500, 1500, trend, 0)
    assert assert_exact(y, np.geomspace(0.8, 1.4, 60)).record.get("modes", 1) == modes


@pytest.mark.parametrize(("size", "period", "noise"), [(240, 12, 0.2), (240, 12, 0.4), (120, 6, 0.05), (70, 7, 0.2)])
def test_seasons_that_the_residual_sd_has_taken_up(size, period, noise):
    assert_exact(seasons(size, period, 1, noise), np.geomspace(1e-3, 2, 200))


def test_two_modes_are_drawn_apart_and_named():
    data = {"y": seasons(1500, 60, 0.645, 1), "t": np.arange(1500)}
    fit = mm.fit("y ~ 1", data, effects={"t": mm.RW2(cyclic=True, sd=PRIOR)})
    density = beside_prior(fit.posterior, "sd(t)")["posterior"]
    assert density.loc[5:15].max() < 0.01 * min(density.loc[:5].max(), density.loc[25:].max())
    assert "2 separate modes" in str(fit.check())
