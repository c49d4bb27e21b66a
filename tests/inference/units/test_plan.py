"""A shared value whose law is a mixture: its classes summed outside the quadrature, against many nodes around them."""

from dataclasses import replace

import numpy as np
from described import WIDE, study

from mismeasure.inference import LogPosterior, Resolution, latent_moments
from mismeasure.inference.units import plan
from mismeasure.model.description import Equation, Latent, Term
from mismeasure.model.likelihoods import BinomialLikelihood
from mismeasure.model.parameters import Parameter


def test_the_classes_of_a_clusters_law_need_no_more_nodes(monkeypatch):
    model = study("binomial", ("cluster",))
    rows, clusters = model.tables
    law = replace(clusters.equations[0], terms=(Term("gap", ("k",)),))
    share = Equation("k", BinomialLikelihood(), "k", offset=np.zeros(clusters.rows))
    latents = (*clusters.latents, Latent("k", np.zeros(clusters.rows), classes=2))
    tables = rows, replace(clusters, equations=(law, share), latents=latents)
    model = replace(model, tables=tables, parameters=(*model.parameters, Parameter("gap", WIDE)))
    outside, point = LogPosterior(model), np.array([[-0.2, 0.7, 0.3, 0.0, -1.0, 1.5]])
    monkeypatch.setattr(plan, "MOST_MIXED", 0)
    inside = LogPosterior(model)
    inside.resolution = Resolution(cluster=9)
    for found, expected in zip(outside.evaluate(point), inside.evaluate(point)):
        np.testing.assert_allclose(found, expected, atol=1e-3)
    for name in "uk":
        found, expected = (latent_moments(one, name, point, np.ones(1))[1] for one in (outside, inside))
        np.testing.assert_allclose(found, expected, atol=1e-3)
