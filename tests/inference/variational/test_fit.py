"""Wide posteriors whose marginals are known exactly."""

import numpy as np
import pytest
from described import WIDE, gaussian
from scipy import stats
from scipy.special import logsumexp, softmax

from mismeasure.inference.sampling.importance import Sampler
from mismeasure.inference.variational import fit
from mismeasure.model.description import Equation, Model, Table
from mismeasure.model.likelihoods import PoissonLikelihood
from mismeasure.model.parameters import Derived, Parameter
from mismeasure.model.priors import GaussianPrior
from mismeasure.model.roles import Role
from mismeasure.results.posterior import infer

AXIS = np.arange(-4000, 4001) / 100


def sparse_counts(counts, prior_sd):
    """Treatment contrasts of levels whose own log rates have independent priors, so that those are independent."""
    size, prior = len(counts), GaussianPrior(0, prior_sd)
    design, names = np.column_stack([np.ones(size), np.eye(size)[:, 1:]]), [f"b{k}" for k in range(size)]
    parameters = [Parameter(name, prior, "coefficient", {"b0": 1.0} if name != "b0" else {}) for name in names]
    equation = Equation("y", PoissonLikelihood(), counts * 1.0, design, tuple(names))
    return Model(tuple(parameters), (Table("rows", size, (equation,)),))


def log_evidence(counts, prior_sd):
    log = stats.poisson.logpmf(counts[:, None], np.exp(AXIS)) + stats.norm.logpdf(AXIS, 0, prior_sd)
    return (logsumexp(log, axis=1) + np.log(AXIS[1] - AXIS[0])).sum()


def assert_within_limits(found, values, mass):
    """`found` is the mean, the sd, and the 2.5% and 97.5% quantiles."""
    mean = mass @ values
    sd = np.sqrt(mass @ (values - mean) ** 2)
    assert found[0] == pytest.approx(mean, abs=0.1 * sd)
    assert found[1] == pytest.approx(sd, rel=0.07)
    assert found[2:] == pytest.approx(np.interp([0.025, 0.975], np.cumsum(mass) - mass / 2, values), abs=0.2 * sd)


def figures(draws):
    return [draws.mean(), draws.std(), *np.quantile(draws, [0.025, 0.975])]


@pytest.mark.parametrize("prior_sd", [3, 8])
@pytest.mark.parametrize("reference", [0, 2, 40])
def test_levels_with_few_events_or_none(reference, prior_sd):
    counts = np.r_[reference, np.tile([0, 1, 2, 3, 5, 10, 30, 100], 4)]
    posterior = infer(sparse_counts(counts, prior_sd))
    assert posterior.record["rule"] == "variational"
    assert posterior.record["evaluations"] < 6000
    log = counts[:, None] * AXIS - np.exp(AXIS) - 0.5 * (AXIS / prior_sd) ** 2
    rates, table = softmax(log, axis=1), posterior.summary()[["mean", "sd", "q2.5", "q97.5"]].to_numpy()
    draws = posterior.draws(20_000, np.random.default_rng(0))
    assert_within_limits(table[0], AXIS, rates[0])
    for k in range(1, 9):
        contrast = np.convolve(rates[k], rates[0, ::-1], "same")
        assert_within_limits(table[k], AXIS, contrast)
        assert_within_limits(figures(draws[f"b{k}"]), AXIS, contrast)
        assert_within_limits(figures(draws["b0"] + draws[f"b{k}"]), AXIS, rates[k])  # the level's own prediction
    assert posterior.log_marginal_likelihood == pytest.approx(log_evidence(counts, prior_sd), abs=0.05)


def test_sampling_starts_from_components_that_did_not_pass(monkeypatch):
    monkeypatch.setattr(fit, "MOST_CORRECTION", fit.MOST_CORRECTION / 100)  # so no round passes
    counts = np.r_[2, np.tile([0, 1, 3, 10], 8)]
    posterior = infer(sparse_counts(counts, 8))
    assert posterior.record["rule"] == "importance"
    assert posterior.record["draws"] < 25_000  # a map fitted to draws alone takes 160,000
    rates = softmax(counts[:, None] * AXIS - np.exp(AXIS) - 0.5 * (AXIS / 8) ** 2, axis=1)
    table = posterior.summary()[["mean", "sd", "q2.5", "q97.5"]].to_numpy()
    for k in range(1, 5):
        assert_within_limits(table[k], AXIS, np.convolve(rates[k], rates[0, ::-1], "same"))


def test_the_proposal_from_components_has_the_density_of_its_draws():
    counts = np.r_[2, np.tile([0, 1, 3, 10], 4)]
    posterior = infer(sparse_counts(counts, 8))
    sampler = Sampler(posterior.target, posterior.approximation, np.arange(len(counts)))
    sampler.extend(4096)
    assert sampler.log_evidence == pytest.approx(log_evidence(counts, 8), abs=0.02)


def test_unreported_parameters_count_only_through_what_is_reported():
    """Four pairs, each on a ring, of which the data fix the radius. The first radius is added to the intercept."""
    rng, pairs = np.random.default_rng(0), range(4)
    y, radii = rng.normal(2, 1, 25), rng.normal(1.5, 0.2, (4, 25))
    parameters = [Parameter("a", WIDE, "coefficient")]
    parameters += [Parameter(f"{v}{k}", GaussianPrior(0, 1), start=0.8, role=Role.SHAPE) for k in pairs for v in "uv"]
    derived = [Derived(f"r{k}", (f"u{k}", f"v{k}"), lambda u, v: np.hypot(u, 1.5 * v)) for k in pairs]
    equations = [gaussian(f"r{k}", radii[k], 0.5, design=np.ones((25, 1)), coefficients=(f"r{k}",)) for k in pairs]
    equations.append(gaussian("y", y, 1.0, design=np.ones((25, 2)), coefficients=("a", "r0")))
    posterior = infer(Model(tuple(parameters), (Table("rows", 25, tuple(equations)),), derived=tuple(derived)))
    assert posterior.record["verified"]
    assert posterior.record["evaluations"] < 3000
    a, u, v = np.meshgrid(np.linspace(-1.5, 2.5, 201), *[np.linspace(0.005, 2.5, 200)] * 2, indexing="ij", sparse=True)
    r = np.hypot(u, 1.5 * v)
    log = -12.5 * ((y.mean() - a - r) ** 2 + 4 * (radii[0].mean() - r) ** 2) - 0.5 * ((a / WIDE.sd) ** 2 + u**2 + v**2)
    found = posterior.summary().loc["a", ["mean", "sd", "q2.5", "q97.5"]].to_numpy()
    assert_within_limits(found, a.ravel(), softmax(log).sum((1, 2)))
