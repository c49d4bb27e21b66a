"""Missing and misclassified covariates, against brute force."""

import numpy as np
import pytest
from designs.brute_force import SPREAD, WIDE, Columns, bernoulli, blank, check, classes, nodes, normal, poisson, total
from scipy.special import expit

import mismeasure as mm
from mismeasure.exceptions import DataError

N = 60
ACCURACY = mm.BetaPrior(4, 2)


def result(w, x, sensitivity, specificity):
    positive = np.where(x == 1, sensitivity, 1 - specificity)
    return np.where(np.isnan(w), 0, np.log(np.where(w == 1, positive, 1 - positive)))


def read(rng, x, sensitivity=0.8, specificity=0.9):
    return rng.binomial(1, np.where(x, sensitivity, 1 - specificity))


@pytest.mark.parametrize("options", [{"errors": {"x": mm.Missing()}}, {"missing": "model"}], ids=["errors", "missing"])
def test_missing_number(rng, options):
    z = rng.normal(size=N)
    truth = rng.normal(0.5 * z)
    d = Columns(y=rng.poisson(np.exp(0.6 * truth)), x=blank(rng, truth, 0.4), z=z)
    x, width = nodes(-6, 6, d.x, count=150)

    def model(p):
        return width + normal(x, p["x~z"] * d.z, 1) + poisson(d.y, p["x"] * x + 0.1 * d.z)

    priors = {"Intercept": 0, "x": WIDE, "z": 0.1, "x~Intercept": 0, "x~z": WIDE, "x~sigma": 1}
    check(model, "y ~ x + z", d, priors, {"x": x}, family="poisson", **options)


@pytest.mark.parametrize("missing", ["drop", "complete"])
def test_dropped_rows_add_nothing(rng, missing):
    truth, (x, width) = rng.normal(size=N), nodes()
    z, w = blank(rng, rng.normal(size=N), 0.2), blank(rng, rng.normal(truth, 0.6), 0.2)
    data = {"y": rng.binomial(1, expit(truth)), "z": z, "w": w}
    kept = ~np.isnan(z if missing == "drop" else z + w)
    d = Columns(**{name: values[kept] for name, values in data.items()})

    def model(p):
        return width + normal(x, 0, 1) + normal(d.w, x, 0.6) + bernoulli(d.y, p["x"] * x + p["z"] * d.z)

    priors = {"Intercept": 0, "x": WIDE, "z": WIDE, "x~Intercept": 0, "x~z": 0, "x~sigma": 1}
    errors = {"x": mm.Classical("w", sd=0.6)}
    fit = check(model, "y ~ x + z", data, priors, family="binomial", errors=errors, missing=missing)
    assert (fit.true_values("x")["mean"].notna() == kept).all()


def test_missing_binary_interacts_with_a_mismeasured_number(rng):
    smoker = rng.binomial(1, 0.5, N)
    truth = rng.normal(0.6 * smoker)
    y = rng.binomial(1, expit(0.5 * truth + smoker * (truth - 0.5)))
    d = Columns(2, y=y, s=blank(rng, smoker, 0.4), w=rng.normal(truth, 0.6))
    (s, allowed), (x, width) = classes(d.s, axes=2), nodes(axis=2, axes=2)

    def model(p):
        exposure = bernoulli(s, 0.1) + normal(x, p["x~s"] * s, 1) + normal(d.w, x, 0.6)
        return allowed + width + exposure + bernoulli(d.y, 0.5 * x - 0.5 * s + p["x:s"] * x * s)

    priors = {"Intercept": 0, "x": 0.5, "s": -0.5, "x:s": WIDE, "s~Intercept": 0.1}
    priors |= {"x~Intercept": 0, "x~s": WIDE, "x~sigma": 1}
    errors = {"x": mm.Classical("w", sd=0.6), "s": mm.Missing()}
    check(model, "y ~ x * s", d, priors, {"x": x, "s": s}, family="binomial", errors=errors)


def test_known_accuracy(rng):
    truth, (x, _) = rng.binomial(1, 0.4, N), classes()
    d = Columns(y=rng.normal(1.5 * truth), w=blank(rng, read(rng, truth), 0.1))

    def model(p):
        return bernoulli(x, p["x~Intercept"]) + result(d.w, x, 0.8, 0.9) + normal(d.y, p["x"] * x, p["sigma"])

    errors = {"x": mm.Misclassified("w", sensitivity=0.8, specificity=0.9)}
    check(model, "y ~ x", d, {"Intercept": 0, "x": WIDE, "sigma": SPREAD, "x~Intercept": WIDE}, {"x": x}, errors=errors)


def test_differential_accuracy(rng):
    truth = rng.binomial(1, 0.5, 150)
    y = rng.binomial(1, expit(truth - 0.5))
    d = Columns(y=y, w=read(rng, truth, 0.6 + 0.25 * y, 0.85 - 0.15 * y), gold=blank(rng, truth, 0.6))
    x, allowed = classes(d.gold)

    def model(p):
        accuracy = (np.where(d.y, p[f"x~{name}[y=1]"], p[f"x~{name}[y=0]"]) for name in ("sensitivity", "specificity"))
        return allowed + bernoulli(x, 0.1) + result(d.w, x, *accuracy) + bernoulli(d.y, p["x"] * x - 0.5)

    priors = {"Intercept": -0.5, "x": WIDE, "x~Intercept": 0.1, "x~sensitivity[y=0]": ACCURACY}
    priors |= {"x~sensitivity[y=1]": 0.85, "x~specificity[y=0]": 0.85, "x~specificity[y=1]": ACCURACY}
    errors = {"x": mm.Misclassified("w", validation="gold", differential="y")}
    check(model, "y ~ x", d, priors, {"x": x}, family="binomial", errors=errors)


def test_two_tests_and_an_external_validation(rng):
    truth, others, (x, _) = rng.binomial(1, 0.3, N), rng.binomial(1, 0.6, 40), classes()
    d = Columns(y=rng.poisson(np.exp(0.8 * truth)), w1=read(rng, truth), w2=blank(rng, read(rng, truth), 0.5))
    e = Columns(w1=read(rng, others), gold=blank(rng, others, 0.2))
    _, allowed = classes(e.gold)

    def model(p):
        main, substudy = (
            sum(result(w, x, p["x~sensitivity"], 0.9) for w in columns) for columns in ([d.w1, d.w2], [e.w1])
        )
        substudy = total(allowed + bernoulli(x, 0.4) + substudy).sum() / N
        return bernoulli(x, -0.8) + main + substudy + poisson(d.y, p["x"] * x)

    priors = {"Intercept": 0, "x": WIDE, "x~Intercept": -0.8, "x[external]~Intercept": 0.4, "x~sensitivity": ACCURACY}
    errors = {"x": mm.Misclassified(["w1", "w2"], validation="gold", specificity=0.9, external=dict(e))}
    check(model, "y ~ x", d, priors, {"x": x}, family="poisson", errors=errors)


def test_an_accuracy_that_the_readings_contradict_is_refused(rng):
    data = {"y": rng.normal(size=500), "w": rng.binomial(1, 0.05, 500)}
    with pytest.raises(DataError, match="between 20% and 90%"):
        mm.fit("y ~ x", data, errors={"x": mm.Misclassified("w", sensitivity=0.9, specificity=0.8)})
