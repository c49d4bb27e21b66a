"""Each family beside a mismeasured covariate, against brute force."""

import numpy as np
import pytest
from designs.brute_force import WIDE, Columns, bernoulli, blank, check, classes, nodes, normal, poisson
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


def test_ordinal(rng):
    truth = rng.normal(size=N)
    y = np.searchsorted([-1.0, 0.8, 1.0], 1.2 * truth + rng.logistic(size=N))  # level 2 is rare

    def outcome(p, y, eta):
        edges, rank = np.array([-np.inf, p["cut[1]"], p["cut[2]"], p["cut[3]"], np.inf]), y.astype(int)
        return np.log(np.maximum(expit(edges[rank + 1] - eta) - expit(edges[rank] - eta), 1e-300))

    against_brute_force(rng, truth, y, outcome, {"cut[1]": WIDE, "cut[2]": WIDE, "cut[3]": 1.0}, "ordinal", points=15)


def test_gamma(rng):
    truth = rng.normal(size=N)

    def outcome(p, y, eta):
        return stats.gamma.logpdf(y, p["shape"], scale=np.exp(eta) / p["shape"])

    y = rng.gamma(2, np.exp(0.7 * truth) / 2)
    against_brute_force(rng, truth, y, outcome, {"Intercept": 0.0, "shape": SIZE}, "gamma", points=17)


def test_student(rng):
    """A wild outcome leaves the true value with two modes."""
    truth = rng.normal(size=N)
    y = truth + 0.5 * rng.standard_t(3, N)

    def outcome(p, y, eta):
        return stats.t.logpdf(y, p["df"], eta, p["sigma"])

    priors = {"Intercept": 0.0, "sigma": mm.LogNormalPrior(-0.7, 0.3), "df": mm.LogNormalPrior(1.2, 0.3)}
    against_brute_force(rng, truth, y, outcome, priors, "student", one_mode=False)


@pytest.mark.parametrize(("link", "law"), [("probit", stats.norm), ("cloglog", stats.gumbel_l)])
def test_links(rng, link, law):
    truth = rng.normal(size=N)

    def outcome(p, y, eta):
        return np.where(y == 1, law.logcdf(eta), law.logsf(eta))

    y = rng.random(N) < law.cdf(0.8 * truth - 0.3)
    against_brute_force(rng, truth, y, outcome, {"Intercept": WIDE}, mm.Binomial(link=link), points=17)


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


@pytest.mark.parametrize("design", ["known", "priors", "validation"])
def test_misclassified_outcome(rng, design):
    truth = rng.normal(size=N)
    ill = rng.binomial(1, expit(truth - 0.3)).astype(float)
    gold = blank(rng, ill, 0.6 if design == "validation" else 1.0)
    d = Columns(2, w=rng.normal(truth, 0.7), test=rng.binomial(1, np.where(ill, 0.85, 0.1)), gold=gold)
    (x, width), (y, allowed) = nodes(count=80, axes=2), classes(gold, axis=2, axes=2)

    def model(p):
        covariate = width + normal(x, p["x~Intercept"], p["x~sigma"]) + normal(d.w, x, p["x~error_sd"])
        positive = np.where(y == 1, p["y~sensitivity"], 1 - p["y~specificity"])
        reading = np.log(np.where(d.test == 1, positive, 1 - positive))
        return covariate + allowed + bernoulli(y, p["Intercept"] + p["x"] * x) + reading

    rates = {
        "known": {"Intercept": WIDE, "y~sensitivity": 0.85},
        "priors": {"Intercept": -0.3, "y~sensitivity": mm.BetaPrior(34, 6)},
        "validation": {"Intercept": -0.3, "y~sensitivity": mm.BetaPrior(2, 2)},
    }
    errors = ERRORS | {"y": mm.Misclassified("test", validation="gold" if design == "validation" else None)}
    priors = FIXED | rates[design] | {"x": mm.GaussianPrior(0, 1), "y~specificity": 0.9}
    check(model, "y ~ x", d, priors, {"x": x, "y": y}, family="binomial", errors=errors)
