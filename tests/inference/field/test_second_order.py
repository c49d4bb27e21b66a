"""Laplace's method on the field, and its correction, against sampling the field from its prior."""

import numpy as np
import pytest
from described import SPREAD, outcome, random_walk
from scipy.special import logsumexp
from scipy.stats import norm

import mismeasure as mm
from mismeasure.inference.log_posterior import LogPosterior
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
    laplace, _, correction = LogPosterior(model, prior=False).evaluate_corrected(np.zeros((1, 1)))

    walks = rng.normal(size=(1_000_000, size)).cumsum(1)
    eta = sum((walks - walks.mean(1, keepdims=True))[:, index] for index in indices) - 0.5
    state = equation.likelihood.columns(equation.response)
    log = (equation.likelihood.log_density(eta, state) + equation.likelihood.constant(state)).sum(1)
    error = logsumexp(log) - np.log(len(log)) - laplace[0]
    assert abs(error - correction[0]) < 0.3 * abs(error) + 0.012
    assert LogPosterior(model, "laplace").evaluate_corrected(np.zeros((1, 1)))[2] == 0


@pytest.mark.parametrize("sd", [1.0, 3.0, 10.0, 40.0])
def test_groups_without_events_leave_the_correction_bounded(sd):
    """The second effect is too slight to matter, but it leaves no two rows with the same sites."""
    groups, rows = np.arange(600) % 10, np.arange(600)
    events = np.isin(rows, [0, 10, 20, 1, 2]).astype(float)
    effects = [mm.IID(groups, sd=sd, name="group"), mm.AR1(rows // 10, sd=1e-3, rho=0.5)]
    model = mm.LatentGaussianModel(mm.PoissonLikelihood(), effects, offset=np.full(600, -4.0)).compile(events).model
    laplace, _, correction = LogPosterior(model, prior=False).evaluate_corrected(np.zeros((1, 0)))

    u, step = np.linspace(-8 * sd, 8, 40_001, retstep=True)
    log = np.outer(np.bincount(groups, events), u - 4) - 60 * np.exp(u - 4) + norm.logpdf(u, 0, sd)
    exact = (logsumexp(log, axis=1) + np.log(step)).sum()
    assert laplace[0] + correction[0] == pytest.approx(exact, abs=0.1 if sd <= 3 else np.log(sd))
