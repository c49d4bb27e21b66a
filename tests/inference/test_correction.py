"""Laplace's method on the field, and its correction, against sampling the field from its prior."""

import numpy as np
import pytest
from described import SPREAD, outcome, random_walk
from scipy.special import logsumexp

from mismeasure.inference.target import Target
from mismeasure.model.description import Link, Model, Table, Term
from mismeasure.model.parameters import Parameter


@pytest.mark.parametrize("copies", [1, 2])
@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_correction_removes_most_of_the_error(family, copies):
    rng, size = np.random.default_rng(1), 8
    indices = [rng.permutation(16) % size for _ in range(copies)]
    links = tuple(Link(f"u{k}", "walk", index) for k, index in enumerate(indices))
    equation, _ = outcome(rng, family, rng.normal(-0.5, 1, 16), [Term(1.0, (link.name,)) for link in links])
    parameters = (Parameter("a", -0.5, "coefficient"), Parameter("walk_sd", SPREAD, "sd"))
    model = Model(parameters, (Table("rows", 16, (equation,), links=links),), (random_walk(size),))
    laplace, _, correction = Target(model, prior=False).survey(np.zeros((1, 1)))

    walks = rng.normal(size=(1_000_000, size)).cumsum(1)
    eta = sum((walks - walks.mean(1, keepdims=True))[:, index] for index in indices) - 0.5
    state = equation.likelihood.columns(equation.response)
    log = (equation.likelihood.log_density(eta, state) + equation.likelihood.constant(state)).sum(1)
    error = logsumexp(log) - np.log(len(log)) - laplace[0]
    assert abs(error - correction[0]) < 0.3 * abs(error) + 0.012
    assert Target(model, "laplace").survey(np.zeros((1, 1)))[2] == 0
