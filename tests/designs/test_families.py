"""Each family beside a mismeasured covariate, against brute force."""

import numpy as np
import pytest
from designs.brute_force import WIDE, Columns, check, nodes, normal, poisson
from scipy import stats
from scipy.special import expit

import mismeasure as mm

N = 120
FIXED = {"x": WIDE, "x~Intercept": 0.1, "x~sigma": 1.1, "x~error_sd": 0.7}
SHARE, SIZE = mm.BetaPrior(2, 4), mm.LogNormalPrior(0.7, 0.5)
ERRORS = {"x": mm.Classical("w")}


def against_brute_force(rng, truth, y, outcome, priors, family, points=13, one_mode=True, **options):
    """`outcome(p, y, eta)` is the log density. A true value's quantiles come from its moments, and need `one_mode`."""
    d, (x, width) = Columns(y=np.asarray(y, float), w=rng.normal(truth, 0.7)), nodes(count=120)

    def model(p):
        covariate = width + normal(x, p["x~Intercept"], p["x~sigma"]) + normal(d.w, x, p["x~error_sd"])
        return covariate + outcome(p, d.y, p.get("Intercept", 0.0) + p["x"] * x)

    true = {"x": x} if one_mode else None
    return check(model, "y ~ x", d, FIXED | priors, true, points=points, family=family, errors=ERRORS, **options)


def with_zeros(share, y, log_density):
    return np.logaddexp(np.where(y == 0, np.log(share), -np.inf), np.log1p(-share) + log_density)


@pytest.mark.parametrize(("slope", "share", "marginal"), [(0.5, 0.3, False), (1.3, 0.1, True)])
def test_zero_inflated_poisson(rng, slope, share, marginal):
    """With the steep slope, a zero leaves the true value with two modes."""
    truth = rng.normal(size=N)
    y = rng.poisson(np.exp(1.5 + slope * truth)) * (rng.random(N) > share)

    def outcome(p, y, eta):
        return with_zeros(p["zero_share"], y, poisson(y, eta - marginal * np.log1p(-p["zero_share"])))

    family = mm.ZeroInflatedPoisson(marginal=marginal)
    against_brute_force(rng, truth, y, outcome, {"Intercept": WIDE, "zero_share": SHARE}, family, one_mode=slope < 1)


def test_zero_inflated_negative_binomial(rng):
    truth = rng.normal(size=N)
    y = rng.poisson(np.exp(1.5 + 0.8 * truth) * rng.gamma(2, 0.5, N)) * (rng.random(N) > 0.3)

    def outcome(p, y, eta):
        return with_zeros(p["zero_share"], y, stats.nbinom.logpmf(y, p["size"], p["size"] / (p["size"] + np.exp(eta))))

    priors = {"Intercept": 1.5, "zero_share": SHARE, "size": SIZE}
    against_brute_force(rng, truth, y, outcome, priors, "zero_inflated_negative_binomial", points=19)


def test_beta_binomial(rng):
    truth = rng.normal(size=N)
    y = rng.binomial(12, rng.beta(4 * expit(truth), 4 * expit(-truth)))

    def outcome(p, y, eta):
        total = 1 / p["overdispersion"] - 1
        return stats.betabinom.logpmf(y, 12, total * expit(eta), total * expit(-eta))

    against_brute_force(rng, truth, y, outcome, {"Intercept": 0.1, "overdispersion": SHARE}, "beta_binomial", trials=12)
