"""Binary, categorical and censored values that a person's visits share, against brute force."""

import numpy as np
import pandas as pd
import pytest
from designs.brute_force import SPREAD, WIDE, Columns, bernoulli, check, classes, nested, nodes, normal
from designs.test_factors import LEVELS, MATRIX, draw, labelled, multinomial, rated
from scipy.special import expit, logsumexp

import mismeasure as mm

PEOPLE, VISITS = 20, 3
PERSON = np.arange(PEOPLE).repeat(VISITS)
BESIDE = {"Intercept": 0.2, "x": 0.6, "x~Intercept": 0, "x~sigma": 1}
X = mm.Classical("w", sd=0.6, given="")


def shared_value(rng, kind):
    """Its columns, error model and fixed parameters; its nodes and their log density; and its term in the formula."""
    is_gap = (rng.random(PEOPLE) < 0.5)[PERSON]
    if kind in ("binary", "tested"):
        truth = rng.binomial(1, 0.4, PEOPLE)[PERSON] * 1.0
        test = rng.binomial(1, 0.15 + 0.7 * truth[::VISITS])[PERSON]
        seen = np.where(is_gap | (kind == "tested"), np.nan, truth)
        s, log = classes(seen, axes=2)
        log, error = log + bernoulli(s, -0.4), mm.Missing(by="id")
        if kind == "tested":
            error = mm.Misclassified("test", sensitivity=0.85, specificity=0.85, by="id")
            log = log + np.log(np.where(test[:, None, None] == s, 0.85, 0.15))
        return truth, {"s": seen, "test": test}, error, {"s~Intercept": -0.4}, s, log, "s"
    if kind in ("factor", "rated"):
        truth = rng.integers(3, size=PEOPLE)[PERSON]
        seen, rating = np.where(is_gap, np.nan, truth), draw(rng, MATRIX[truth[::VISITS]])[PERSON]
        s, log = classes(seen, 3, axes=2)
        log, error = log + multinomial(s, 0.2, -0.3), mm.Missing(by="id")
        if kind == "rated":
            error = mm.Misclassified("test", matrix=pd.DataFrame(MATRIX, LEVELS, LEVELS), validation="s", by="id")
            log = log + rated(rating[:, None, None], s, MATRIX)
        fixed = {"s[b]~Intercept": 0.2, "s[c]~Intercept": -0.3, "s[T.b]": 0}
        return truth == 2, {"s": labelled(seen), "test": labelled(rating)}, error, fixed, s, log, "s[T.c]"
    truth = rng.normal(size=PEOPLE)[PERSON]
    below, above, absent = truth < -0.3, truth > 0.9, (PERSON < 2)
    below, above = below & ~absent, above & ~absent
    low, high = np.where(above, 0.9, -5.5), np.where(below, -0.3, 5.5)
    s, log = nodes(low, high, np.where(below | above | absent, np.nan, truth), 110, axes=2)
    columns = {"s": np.where(absent, np.nan, truth), "flag": below | above}
    error = mm.Censored(-0.3, above=0.9, flag="flag", by="id")
    return truth, columns, error, {"s~Intercept": 0, "s~sigma": 1}, s, log + normal(s, 0, 1), "s"


@pytest.mark.parametrize("kind", ["binary", "tested", "factor", "rated", "censored"])
def test_beside_a_mismeasured_covariate_of_each_visit(rng, kind):
    truth, columns, error, fixed, s, shared, term = shared_value(rng, kind)
    other = rng.normal(size=len(PERSON))
    d = Columns(2, y=rng.binomial(1, expit(0.6 * other + truth)), w=rng.normal(other, 0.6), id=PERSON)
    x, dx = nodes(d.w - 3, d.w + 3, count=30, axis=2, axes=2)

    def model(p):
        eta = p["Intercept"] + 0.6 * x + p[term] * (s if term == "s" else s == 2)
        return nested(dx + normal(x, 0, 1) + normal(d.w, x, 0.6) + bernoulli(d.y, eta), shared[::VISITS], VISITS)

    priors, errors = BESIDE | fixed | {term: WIDE, "Intercept": WIDE}, {"s": error, "x": X}
    check(model, "y ~ x + s", d | columns, priors, {"s": s, "x": x}, points=13, family="binomial", errors=errors)


@pytest.mark.parametrize("kind", ["tested", "factor", "censored"])
def test_beside_a_random_intercept(rng, kind):
    truth, columns, error, fixed, s, shared, term = shared_value(rng, kind)
    y, w = rng.normal(truth + rng.normal(0, 0.7, PEOPLE)[PERSON]), rng.normal(size=len(PERSON))
    u, du = nodes(-6, 6, count=60, axis=2, axes=2)
    visits, readings = y.reshape(PEOPLE, VISITS, 1, 1), w.reshape(PEOPLE, VISITS, 1, 1)
    s = np.broadcast_to(s, (len(PERSON), *s.shape[1:]))[::VISITS]

    def model(p):
        """Given its reading, x is normal with 1 / 1.36 of it as its mean and 0.36 / 1.36 as its variance."""
        eta = 0.2 + p[term] * (s if term == "s" else s == 2) + u
        rows = normal(visits, eta[:, None] + 0.6 * readings / 1.36, np.sqrt(1 + 0.36 * 0.36 / 1.36))
        return shared[::VISITS] + du + normal(u, 0, p["sd(id)"]) + (rows + normal(readings, 0, np.sqrt(1.36))).sum(1)

    priors, data = BESIDE | fixed | {term: WIDE, "sd(id)": SPREAD, "sigma": 1}, columns | {"y": y, "w": w, "id": PERSON}
    check(model, "y ~ x + s + (1 | id)", data, priors, {"s": s}, VISITS, 13, errors={"s": error, "x": X})


@pytest.mark.parametrize("kind", ["tested", "factor", "censored"])
def test_draws_predictions_and_left_out_rows(rng, kind):
    truth, columns, error, fixed, s, shared, term = shared_value(rng, kind)
    y = rng.normal(1.5 * truth)
    priors = fixed | {term: mm.GaussianPrior(1.5, 1e-4), "Intercept": 0, "sigma": 1}
    fit = mm.fit("y ~ s", pd.DataFrame(columns | {"y": y, "id": PERSON}), errors={"s": error}, priors=priors)
    s = np.broadcast_to(s, shared.shape)[..., 0]
    effect = 1.5 * (s if term == "s" else s == 2)
    rows = normal(y[:, None], effect, 1)
    joint = rows.reshape(PEOPLE, VISITS, -1).sum(1)[PERSON] + shared[..., 0]
    weights = np.exp(joint - logsumexp(joint, axis=1, keepdims=True))
    drawn = fit.draws(4000, seed=1, include=["s"]).filter(like="true(s)").to_numpy()
    assert (drawn[:, ::VISITS] == drawn[:, 1::VISITS]).all()
    np.testing.assert_allclose(drawn.mean(0), (weights * s).sum(1), atol=0.05)
    np.testing.assert_allclose(fit.predict()["mean"], (weights * effect).sum(1), atol=0.03)
    left_out = logsumexp(joint, axis=1) - logsumexp(joint - rows, axis=1)
    np.testing.assert_allclose(fit.loo().pointwise.iloc[:, 0], left_out, atol=0.01)


def test_people_within_sites_and_what_cannot_be_shared(rng):
    """Site effects go to the sparse field. With none to speak of, the fit is the one without them."""
    truth, columns, error, *_ = shared_value(rng, "tested")
    data = pd.DataFrame(
        columns | {"y": rng.normal(truth), "id": PERSON, "site": PERSON // 4, "row": np.arange(60) % 12}
    )
    plain = mm.fit("y ~ s", data, errors={"s": error}).summary()
    fit = mm.fit("y ~ s + (1 | site)", data, errors={"s": error}, priors={"sd(site)": 1e-3})
    assert np.abs((fit.summary() - plain).div(plain["sd"], axis=0)).max(axis=None) < 0.15
    with pytest.raises(mm.ModelError, match="can then be left out only if"):
        fit.loo()
    wide = mm.Misclassified("test", sensitivity=0.85, specificity=0.85, by="site")
    with pytest.raises(mm.ModelError, match="more than 8 levels of other random effects"):
        mm.fit("y ~ s + (1 | row)", data.assign(test=data["site"] % 2), errors={"s": wide})
