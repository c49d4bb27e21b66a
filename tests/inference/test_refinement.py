"""A coarse rule with its tangent gives the posterior of the fine rule, and gives way where it cannot."""

import numpy as np
import pytest
from described import study

from mismeasure.inference import LogPosterior, Resolution, find_mode, refinement
from mismeasure.results.posterior import infer

CASES = [("binomial", ("cluster",)), ("binomial", ("square",)), ("binomial", ("bounded", "cluster"))]


@pytest.mark.parametrize(("family", "features"), CASES)
def test_a_stand_in_gives_the_same_posterior(family, features, monkeypatch):
    model = study(family, features, rows=300)
    monkeypatch.setattr(refinement, "WORTH_A_TANGENT", np.inf)
    expected = infer(model, "eb").summary()
    monkeypatch.setattr(refinement, "WORTH_A_TANGENT", 0)
    monkeypatch.setattr(refinement, "LEAST_SAVING", 1)
    found = infer(model, "eb")
    assert found._target.cost < found.target.cost
    assert ((found.summary() - expected).abs().max(axis=1) < 0.04 * expected["sd"]).all()


def test_a_stand_in_gives_way_where_it_fails(monkeypatch):
    monkeypatch.setattr(refinement, "WORTH_A_TANGENT", 0)
    target = LogPosterior(study("binomial", ("cluster",), rows=300))
    mode = find_mode(target)
    far = mode.point + np.outer([1.5, 1.6], np.equal(target.coordinates.names, "u_sd"))
    exact = target.evaluate_at(Resolution(4, 2, 6), far)[1]
    before = np.abs((target.evaluate(far)[1] - exact) @ mode.basis).max()
    assert target.refine(far, mode.basis, slack=refinement.OFF_CENTRE)
    assert np.abs((target.evaluate(far)[1] - exact) @ mode.basis).max() < 0.1 < before
