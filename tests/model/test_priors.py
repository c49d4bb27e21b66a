"""Priors against scipy.stats and finite differences."""

import numpy as np
import pytest
from scipy import integrate, stats

import mismeasure as mm

VALUES = np.array([0.05, 0.3, 0.62, 0.9])
TWINS = [
    (mm.GaussianPrior(0.4, 2.0), stats.norm(0.4, 2.0)),
    (mm.PCPrecision(3.0, 0.05), stats.expon(scale=3 / np.log(20))),
    (mm.LogNormalPrior(-0.5, 0.7), stats.lognorm(0.7, scale=np.exp(-0.5))),
    (mm.BetaPrior(4.0, 1.5), stats.beta(4.0, 1.5)),
    # If 1 / sd^2 is Gamma(shape, rate), sd is a generalised gamma with power -2 and scale sqrt(rate).
    (mm.GammaPrecision(2.0, 0.2), stats.gengamma(2.0, -2.0, scale=np.sqrt(0.2))),
]


@pytest.mark.parametrize(("prior", "twin"), TWINS, ids=[type(prior).__name__ for prior, _ in TWINS])
def test_against_scipy(prior, twin):
    assert prior.log_density(VALUES) == pytest.approx(twin.logpdf(VALUES))
    assert prior.cdf(VALUES) == pytest.approx(twin.cdf(VALUES))
    assert prior.quantile(VALUES) == pytest.approx(twin.ppf(VALUES))
    slope = (twin.logpdf(VALUES + 1e-7) - twin.logpdf(VALUES - 1e-7)) / 2e-7
    assert np.broadcast_to(prior.slope(VALUES), 4) == pytest.approx(slope, rel=1e-5)


@pytest.mark.parametrize(
    ("prior", "kind"),
    [
        (mm.GaussianPrior(0.2, 1.0), "sd"),
        (mm.GaussianPrior(0.5, 0.7), "correlation"),
        (mm.BetaPrior(2.0, 3.0), "correlation"),
        (mm.PCPrecision(1.0, 0.3), "probability"),
    ],
)
def test_a_prior_cut_to_a_range_is_still_a_density(prior, kind):
    parameter = mm.Parameter("p", prior, kind)
    (low, high), point = parameter.bounds, parameter.prior_quantile(0.3)
    masses = [integrate.quad(lambda v: np.exp(parameter.log_prior(v)), low, end)[0] for end in (point, high)]
    assert masses == pytest.approx([0.3, 1.0])
    slope = (parameter.log_prior(point + 1e-6) - parameter.log_prior(point - 1e-6)) / 2e-6
    assert parameter.prior_slope(point) == pytest.approx(slope, rel=1e-5)


@pytest.mark.parametrize(
    "make",
    [
        lambda: mm.GaussianPrior(0, 0),
        lambda: mm.GaussianPrior(np.nan, 1),
        lambda: mm.GammaPrecision(1, -1),
        lambda: mm.PCPrecision(1, 1),
        lambda: mm.BetaPrior("1", 1),
        lambda: mm.Parameter("sigma", -1.0, "sd"),
        lambda: mm.Parameter("sensitivity", 1.5, "probability"),
    ],
)
def test_impossible_values_are_refused(make):
    with pytest.raises(mm.ModelError):
        make()
