"""The scores and information from which clusters' modes are found, against differences of their log densities."""

import numpy as np
import pytest
from described import chained, study

from mismeasure.inference import LogPosterior, Resolution, draw_latents, latent_moments
from mismeasure.inference.units import chunk as chunks
from mismeasure.inference.units.chunk import _GivenClusters

MODELS = {
    "gaussian": lambda: study("gaussian", ("cluster",)),
    "folded": lambda: study("binomial", ("cluster",)),
    "on nodes and summed": lambda: study("poisson", ("cluster", "square", "binary", "bounded")),
    "in a joint normal": lambda: chained("binomial", ("cluster", "binary")),
}


@pytest.mark.parametrize("name", MODELS)
def test_score_and_information_match_differences(name):
    target, fine = LogPosterior(MODELS[name]()), Resolution(4, 6, 1)
    scalars = target.coordinates.values(np.full((1, target.coordinates.size), 0.2))
    (chunk,) = target.alone
    given = _GivenClusters(chunk.latents, chunk.parts, [part.pattern.prepare(scalars) for part in chunk.parts], None)
    centre = np.linspace(-1, 1, chunk.size)[None, None]
    log, (score,), ((information,),) = given.derivatives(fine, centre)
    below, above = (given.derivatives(fine, centre + step)[0] for step in (-0.01, 0.01))
    np.testing.assert_allclose(score, (above - below) / 0.02, atol=2e-3)
    np.testing.assert_allclose(information, (2 * log - above - below) / 1e-4, rtol=2e-3)


@pytest.mark.parametrize("spread", [0.2, 1.2])
def test_draws_in_mirrored_pairs_match_the_moments(spread, monkeypatch):
    monkeypatch.setattr(chunks, "MANY_ROWS", 0)
    target = LogPosterior(study("poisson", ("cluster",)))
    values = {"a": -0.2, "b": 0.7, "mu": 0.3, "x_sd": 1.0, "u_sd": spread}
    point = target.coordinates.internal(np.array([[values[name] for name in target.coordinates.names]]))
    centre, (first, second, *_) = latent_moments(target, "u", point, np.ones(1))
    draws = draw_latents(target, np.repeat(point, 8000, 0), np.random.default_rng(0))["u"]
    standard = (draws - centre - first) / np.sqrt(second - first**2)
    assert np.abs(standard.mean(0)).max() < 0.05 and np.abs(standard.std(0) - 1).max() < 0.04
