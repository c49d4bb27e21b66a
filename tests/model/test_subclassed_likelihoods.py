"""A subclass that changes a likelihood's density is fitted with that density, and not with its parent's shortcuts."""

import numpy as np
import pytest

import mismeasure as mm

RNG = np.random.default_rng(0)
POSITIVE = RNG.gamma(3, 0.5, 80)
PARENTS = {
    "gaussian": (mm.GaussianLikelihood, (mm.LogNormalPrior(0, 1),), POSITIVE),
    "poisson": (mm.PoissonLikelihood, (), np.floor(POSITIVE)),
    "binomial": (mm.BinomialLikelihood, (), 1.0 * (POSITIVE > 1)),
    "weibull": (mm.WeibullLikelihood, (), POSITIVE),
}


def fitted(likelihood, y):
    return mm.inla(mm.LatentGaussianModel(likelihood, [mm.Intercept(prior=mm.GaussianPrior(0, 3))]), y).summary()


@pytest.mark.parametrize("name", PARENTS)
def test_a_density_counted_twice_is_the_data_given_twice(name):
    parent, arguments, y = PARENTS[name]

    class Twice(parent):
        def log_density(self, eta, state):
            return 2 * super().log_density(eta, state)

        def constant(self, state):
            return 2 * super().constant(state)

    found, expected = fitted(Twice(*arguments), y), fitted(parent(*arguments), np.tile(y, 2))
    assert ((found - expected).abs().max(axis=1) < 0.03 * expected["sd"]).all()


def test_a_density_from_a_mixin_is_used_too():
    class Cauchy:
        def log_density(self, eta, state):
            return -np.log1p((state["y"] - eta) ** 2)

    class Robust(Cauchy, mm.GaussianLikelihood):
        pass

    y = np.r_[np.linspace(-2, 2, 95), np.full(5, 40.0)]
    assert abs(fitted(Robust(1.0), y).loc["Intercept", "mean"]) < 0.05
    with pytest.raises(NotImplementedError, match="cannot be simulated"):
        Robust(1.0).simulate(np.zeros((1, 3)), {}, RNG)


def test_a_subclass_that_keeps_the_density_keeps_the_shortcuts():
    class Renamed(mm.GaussianLikelihood):
        pass

    assert Renamed.is_gaussian
    assert Renamed.gradient is mm.GaussianLikelihood.gradient
