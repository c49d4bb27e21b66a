"""Each wider model's likelihood against a dense sum written from its definition, and its gradient against differences.

A definition gives the log joint density of each row's data and true value, on the grid X.
"""

from functools import partial
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, optimize, stats
from scipy.special import expit, logsumexp, roots_hermitenorm, softmax

import mismeasure as mm
from mismeasure.inference import LogPosterior, Resolution
from mismeasure.study.study import compile_study

ROWS, STEP = 32, 0.02
X = np.arange(-7 + STEP / 2, 11, STEP)[:, None]
TWO, THREE = ["w1", "w2"], ["w1", "w2", "w3"]
P = {"Intercept": -0.9, "x": 0.6, "z": -0.3, "sigma": 0.8, "shape": 1.3, "size": 2.5, "sd(frailty)": 0.7}
P |= {"x~Intercept": 1.7, "x~z": 0.35, "x~g": -0.4, "x~sigma": 0.9, "x~error_sd": 0.6, "x~skew": 0.5}
P |= {"x~spread[g]": 0.5, "x~spread[z]": -0.2, "x~wild_log_odds": -1.8, "x~wild_log_excess": 0.7}
P |= {f"x~error_spread[{name}]": slope for name, slope in {"g": -0.6, "x": 0.4, "w2": 0.5, "w3": -0.3}.items()}
P |= {"x~class_share[2]": -0.7, "x~class_mean[2]": 2.2, "x~class_sd[2]": 0.4}
P |= {"x~class_share[3]": -0.5, "x~class_mean[3]": 1.1, "x~class_sd[3]": -0.6}


def simulated():
    """64 readings in all. Like the number of rows, that divides the 256 over which a mean square is taken."""
    rng = np.random.default_rng(4)
    z = rng.normal(size=ROWS)
    x = rng.lognormal(0.4 + 0.2 * z, 0.45)
    data = pd.DataFrame({"z": z, "g": rng.binomial(1, 0.4, ROWS), "y": rng.normal(0.6 * x - 0.9, 0.8)})
    for name, count in zip(THREE, (32, 20, 12)):
        data[name] = np.where(rng.permutation(ROWS) < count, x * rng.lognormal(0, 0.3, ROWS), np.nan)
    data["exact"], data["below"] = np.where(x < 1.3, np.nan, x), x < 1.3
    data["t"], data["d"], data["count"] = rng.exponential(size=ROWS), rng.binomial(1, 0.7, ROWS), rng.poisson(x)
    return data


DATA = simulated()
D = {name: DATA[name].to_numpy() for name in DATA}
MEAN = P["x~Intercept"] + P["x~z"] * D["z"]
ONE_CLASS = np.ones(1), np.zeros(1), np.ones(1)


def eta(x):
    return P["Intercept"] + P["x"] * x + P["z"] * D["z"]


def outcome(x=X):
    return stats.norm.logpdf(D["y"], eta(x), P["sigma"])


def standardised(shares, means, variances):
    """Shrunk so that a variance of 0.01 can be added to each class."""
    means = means - shares @ means
    shrink = 0.99 / (shares @ (means**2 + variances))
    return shares, means * np.sqrt(shrink), np.sqrt(variances * shrink + 0.01)


def free(count):
    logits, means, log_sds = (
        np.cumsum([0] + [P[f"x~class_{part}[{k}]"] for k in range(2, count + 1)]) for part in ("share", "mean", "sd")
    )
    shares, variances = softmax(logits), np.exp(2 * log_sds)
    return standardised(shares, means * np.sqrt(shares @ variances), variances)


def skewed():
    nodes, weights = roots_hermitenorm(5)
    law = stats.lognorm(0.55 * P["x~skew"], scale=np.exp(P["x~skew"] * np.sqrt(1 - 0.55**2) * nodes))
    return standardised(weights / weights.sum(), *law.stats())


def mixture(value, mean, sd, classes):
    return logsumexp([np.log(w) + stats.norm.logpdf(value, mean + sd * m, sd * s) for w, m, s in zip(*classes)], 0)


def law(classes=ONE_CLASS, multiple=1.0, mean=MEAN, x=X):
    return mixture(x, mean, P["x~sigma"] * multiple, classes)


def readings(multiples=(1, 1, 1)):
    sds = [P["x~error_sd"] * multiple for multiple in multiples]
    return sum(np.nan_to_num(stats.norm.logpdf(D[name], X, sd)) for name, sd in zip(THREE, sds))


def over_rows(log_sd):
    return np.exp(log_sd) / np.sqrt(np.mean(np.exp(2 * log_sd)))


def over_readings(log_sds):
    sds = np.exp(log_sds) * np.ones((3, ROWS))
    return sds / np.sqrt(np.mean(sds[DATA[THREE].notna().to_numpy().T] ** 2))


def by_level():
    """Positive readings: the sd is a power of a softened x, with a mean square of one at the shrunken mean readings."""
    table = DATA[THREE]
    rough, counts = table.mean(axis=1).to_numpy(), table.count(axis=1).to_numpy()
    within = (table.sub(rough, axis=0) ** 2).sum().sum() / (counts - 1).sum()
    shrunk = rough.mean() + (rough - rough.mean()) * np.sqrt(1 - np.mean(within / counts) / rough.var())

    def sd(x):
        return (1 + np.log1p(np.exp(10 * x / rough.mean()))) ** P["x~error_spread[x]"]

    return [sd(X) / np.sqrt(np.average(sd(shrunk) ** 2, weights=counts))] * 3


def wild(count):
    """Each reading is wild on its own, except that a row with several wild readings has nothing else."""
    chance, ratio = expit(P["x~wild_log_odds"]), 1 + np.exp(P["x~wild_log_excess"])
    usual, terms = (1 - chance + chance * ratio**2) ** -0.5, []
    for is_wild in map(np.array, product([False, True], repeat=count)):
        multiples = usual * np.where(is_wild | (is_wild.sum() > 1), ratio, 1)
        terms.append(stats.bernoulli.logpmf(is_wild, chance).sum() + readings(multiples))
    return logsumexp(terms, 0)


def lognormal_law(classes=ONE_CLASS, x=X, rows=slice(None)):
    """The log density, and E x^2. The mean and sigma are matched by a root search, for a normal z."""
    z, residual = D["z"][rows], np.linspace(-14, 14, 1401)
    mean, density = P["x~Intercept"] + P["x~z"] * z.mean(), np.exp(mixture(residual, 0, 1, classes))
    slope = P["x~z"] / mean
    explained = stats.lognorm(slope * z.std())

    def moment(sd, power):
        return integrate.trapezoid(density * np.exp(power * sd * residual), residual)

    def level(sd):
        return mean / explained.mean() / moment(sd, 1)

    def excess(sd):
        return level(sd) ** 2 * explained.moment(2) * (moment(sd, 2) - moment(sd, 1) ** 2) - P["x~sigma"] ** 2

    sd, log_x = optimize.brentq(excess, 0.01, 1.5), np.log(np.maximum(x, 1e-30))
    log_density = mixture(log_x, np.log(level(sd)) + slope * (D["z"] - z.mean()), sd, classes) - log_x
    return log_density, level(sd) ** 2 * explained.moment(2) * moment(sd, 2)


def lognormal_readings(classes=ONE_CLASS):
    """The density is that of the readings' logarithms, as with transform="log"."""
    log_density, square = lognormal_law(classes)
    sd = np.sqrt(np.log1p(P["x~error_sd"] ** 2 / square))
    centre = np.log(np.maximum(X, 1e-30)) - sd**2 / 2
    return log_density + sum(np.nan_to_num(stats.norm.logpdf(np.log(D[name]), centre, sd)) for name in THREE)


def partly_exact(density, is_possible, is_log=False):
    """An exact value has all its row's mass, which is spread evenly over the grid."""
    exact = np.nan_to_num(D["exact"], nan=1.0)
    at_value = density(x=exact) + outcome(exact) + is_log * np.log(exact) - np.log(len(X) * STEP)
    return np.where(D["below"], np.where(is_possible, density(x=X) + outcome(), -np.inf), at_value)


def frail(shape):
    scores = np.linspace(-6, 6, 41)[:, None, None]
    log_rate = eta(X) + P["sd(frailty)"] * scores
    terms = D["d"] * (log_rate + np.log(shape * D["t"] ** (shape - 1))) - np.exp(log_rate) * D["t"] ** shape
    return logsumexp(terms + stats.norm.logpdf(scores), 0) + np.log(0.3)


def classical(measured=THREE, **options):
    return {"errors": {"x": mm.Classical(measured, **options)}}


def partial_data(error, **options):
    return {"errors": {"x": error(**options)}, "data": DATA.rename(columns={"exact": "x"})}


def lognormal_density(x):
    return lognormal_law(x=x)[0]


CENSORED = partial(mm.Censored, 1.3, flag="below")
SURVIVAL = classical() | {"formula": "Surv(t, d) ~ x + z"}
AT_MEANS = eta(DATA[THREE].mean(axis=1).to_numpy()).mean()  # where a Cox baseline is taken
BY_G, ERROR_BY_G = P["x~spread[g]"] * D["g"], P["x~error_spread[g]"] * D["g"]
BY_COLUMN = np.array([[0], [P["x~error_spread[w2]"]], [P["x~error_spread[w3]"]]])
CASES = {
    "two classes": (classical(classes=2), lambda: law(free(2)) + readings() + outcome()),
    "three classes": (classical(classes=3), lambda: law(free(3)) + readings() + outcome()),
    "skewed": (classical(classes="skewed"), lambda: law(skewed()) + readings() + outcome()),
    "spread": (
        classical(spread="g + z"),
        lambda: law(multiple=over_rows(BY_G + P["x~spread[z]"] * D["z"])) + readings() + outcome(),
    ),
    "no spread": (classical(spread="1", error_spread="1"), lambda: law() + readings() + outcome()),
    "error by group": (classical(error_spread="g"), lambda: law() + readings(over_readings(ERROR_BY_G)) + outcome()),
    "error by level": (classical(error_spread="x"), lambda: law() + readings(by_level()) + outcome()),
    "unequal": (classical(unequal=True), lambda: law() + readings(over_readings(BY_COLUMN)) + outcome()),
    "two wild": (classical(TWO, wild=True), lambda: law() + wild(2) + outcome()),
    "three wild": (classical(wild=True), lambda: law() + wild(3) + outcome()),
    "wild classes": (classical(TWO, wild=True, classes=2), lambda: law(free(2)) + wild(2) + outcome()),
    "a further term": (classical(given=". + g"), lambda: law(mean=MEAN + P["x~g"] * D["g"]) + readings() + outcome()),
    "lognormal": (classical(lognormal=True), lambda: lognormal_readings() + outcome()),
    "lognormal classes": (classical(lognormal=True, classes=2), lambda: lognormal_readings(free(2)) + outcome()),
    # A positive value keeps its normal density, without a new normaliser: being positive is an observation.
    "positive": (classical(positive=True), lambda: np.where(X > 0, law() + readings() + outcome(), -np.inf)),
    "missing positive": (partial_data(mm.Missing, positive=True), lambda: partly_exact(law, X > 0)),
    "censored positive": (partial_data(CENSORED, positive=True), lambda: partly_exact(law, (X > 0) & (X < 1.3))),
    "missing lognormal": (
        partial_data(mm.Missing, lognormal=True),
        lambda: partly_exact(lambda x: lognormal_law(x=x, rows=~D["below"])[0], X > 0, is_log=True),
    ),
    "censored lognormal": (
        partial_data(CENSORED, lognormal=True),
        lambda: partly_exact(lognormal_density, X < 1.3, is_log=True),
    ),
    "overdispersed": (
        classical() | {"formula": "count ~ x + z", "family": "negative_binomial"},
        lambda: law() + readings() + stats.nbinom.logpmf(D["count"], P["size"], expit(np.log(P["size"]) - eta(X))),
    ),
    "cox frailty": (
        SURVIVAL | {"family": mm.Cox(pieces=1, frailty=True), "priors": {"baseline[1]": AT_MEANS}},
        lambda: law() + readings() + frail(1.0),
    ),
    "weibull frailty": (
        SURVIVAL | {"family": mm.Weibull(frailty=True)},
        lambda: law() + readings() + frail(P["shape"]),
    ),
}


def target_at_point(options):
    study = compile_study(**{"formula": "y ~ x + z", "data": DATA} | options, is_checked=False)
    target = LogPosterior(study.model, prior=False)
    target.resolution = Resolution(predictor=5, row=6)
    return target, target.coordinates.internal(np.array([P[name] for name in target.coordinates.names]))


def assert_gradient(target, point, step=1e-3):
    moves = step * np.eye(len(point))
    log, slopes = target.evaluate(np.vstack([point, point + moves, point - moves]))
    assert slopes[0] == pytest.approx(np.subtract(*log[1:].reshape(2, -1)) / (2 * step), rel=1e-3, abs=5e-3)


@pytest.mark.parametrize("case", CASES)
def test_the_likelihood_is_that_of_the_definition(case):
    options, definition = CASES[case]
    target, point = target_at_point(options)
    want = (logsumexp(definition(), 0) + np.log(STEP)).sum()
    assert target.evaluate(point[None])[0][0] == pytest.approx(want, abs=2e-3)
    assert_gradient(target, point)


@pytest.mark.parametrize(
    "options",
    [
        classical(classes=2, spread="g"),
        classical(lognormal=True, error_spread="g", unequal=True),
        classical(TWO, classes="skewed", wild=True, error_spread="x"),
        SURVIVAL | {"family": mm.Cox(frailty=True)},
    ],
    ids=["classes and spread", "lognormal errors", "wild by level", "cox frailty"],
)
def test_the_gradient_where_options_combine(options):
    assert_gradient(*target_at_point(options))


def test_an_exposure_that_follows_a_random_walk_is_jointly_normal():
    week, sds = np.arange(ROWS) % 8, {"sd(week)": 0.4, "x~sd(week)": 0.7}
    differences = np.diff(np.eye(8), axis=0)
    walk = np.linalg.pinv(differences.T @ differences)
    walk = walk[week][:, week] / stats.gmean(np.diag(walk))
    true, own = P["x~sigma"] ** 2 * np.eye(ROWS) + sds["x~sd(week)"] ** 2 * walk, sds["sd(week)"] ** 2 * walk
    covariance = np.kron(np.outer(*[[1, P["x"]]] * 2), true) + np.kron(np.diag([0, 1]), own)
    covariance += np.diag(np.repeat([P["x~error_sd"], P["sigma"]], ROWS) ** 2)
    want = stats.multivariate_normal.logpdf(np.r_[D["w1"], D["y"]], np.r_[MEAN, eta(MEAN)], covariance)
    options = classical("w1", effects=("week",)) | {"effects": {"week": mm.RW1()}, "priors": sds}
    target, point = target_at_point(options | {"data": DATA.assign(week=week)})
    assert target.evaluate(point[None])[0][0] == pytest.approx(want, abs=1e-5)
    assert_gradient(target, point)
