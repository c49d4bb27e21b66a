"""Limits of detection, against brute force."""

import numpy as np
import pandas as pd
import pytest
from designs.brute_force import SPREAD, WIDE, Columns, bernoulli, blank, check, nested, nodes, normal, poisson
from scipy.special import expit, log_ndtr

import mismeasure as mm
from mismeasure.exceptions import DataError

N = 50
FIXED = {"Intercept": 0.2, "x": WIDE, "x~Intercept": 0.1}


@pytest.mark.parametrize("form", ["flag", "cells", "lower"])
def test_a_limit_for_each_row(rng, form):
    truth, limit = rng.normal(size=N), rng.choice([-0.5, 0, 0.4], N)
    below, absent = truth < limit, rng.random(N) < 0.1 * (form != "cells")
    floor = np.where(truth < -1, -3.0, -1.0) if form == "lower" else np.full(N, -7.0)
    below, exact = below & ~absent, np.where(below | absent, np.nan, truth)
    d = Columns(y=rng.binomial(1, expit(truth)), x=np.where(below, 99, exact), lod=limit, below=below, floor=floor)
    x, width = nodes(np.where(below, floor, -7), np.where(below, limit, 7), exact, count=150)
    error = mm.Censored("lod", flag="below", lower="floor" if form == "lower" else None)
    if form == "cells":
        d["x"], error = [f"<{lod}" if b else str(v) for v, lod, b in zip(truth, limit, below)], mm.Censored()

    def model(p):
        return width + normal(x, 0.1, p["x~sigma"]) + bernoulli(d.y, 0.2 + p["x"] * x)

    check(model, "y ~ x", d, FIXED | {"x~sigma": SPREAD}, {"x": x}, family="binomial", errors={"x": error})


@pytest.mark.parametrize("term", ["x", "log(x)"])
def test_limits_on_the_log_scale(rng, term):
    truth, shape = rng.normal(0, 0.7, N), np.exp if term == "x" else np.positive
    below = truth < np.log(0.8)
    d = Columns(y=rng.poisson(np.exp(0.2 + 0.4 * shape(truth))), x=np.where(below, 0, np.exp(truth)), below=below)
    log, width = nodes(np.log(0.1), np.log(0.8), np.where(below, np.nan, truth))

    def model(p):
        return width + normal(log, 0.1, p["x~sigma"]) + poisson(d.y, 0.2 + p[term] * shape(log))

    priors = {"Intercept": 0.2, term: WIDE, "x~Intercept": 0.1, "x~sigma": SPREAD}
    errors = {"x": mm.Censored(0.8, flag="below", lower=0.1, transform="log")}
    check(model, f"y ~ {term}", d, priors, {"x": np.exp(log)}, family="poisson", errors=errors)


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_two_correlated_censored_covariates(rng, family):
    a = rng.normal(size=36)
    b = rng.normal(0.7 * a, 0.7)
    y = rng.normal(a - 0.5 * b, 0.8) if family == "gaussian" else rng.binomial(1, expit(a - 0.5 * b))
    d = Columns(2, y=y, x=a, v=b, fx=a < 0, fv=b < -0.2)
    x, dx = nodes(-4.5, 0, np.where(a < 0, np.nan, a), 45, axes=2)
    v, dv = nodes(-4.7, -0.2, np.where(b < -0.2, np.nan, b), 45, axis=2, axes=2)

    def model(p):
        eta = 0.2 + p["x"] * x - 0.5 * v
        outcome = normal(d.y, eta, 0.8) if family == "gaussian" else bernoulli(d.y, eta)
        return dx + dv + normal(x, 0.1, 1) + normal(v, p["v~x"] * x, 0.7) + outcome

    priors = FIXED | {"v": -0.5, "x~sigma": 1, "v~Intercept": 0, "v~x": WIDE, "v~sigma": 0.7}
    priors |= {"sigma": 0.8} if family == "gaussian" else {}
    errors = {"x": mm.Censored(0, flag="fx"), "v": mm.Censored(-0.2, flag="fv")}
    check(model, "y ~ x + v", d, priors, {"x": x, "v": v}, points=13, family=family, errors=errors)


def test_limit_on_top_of_assay_error(rng):
    truth, (x, width) = rng.normal(size=N), nodes(-6, 5, count=120)
    w1, w2 = rng.normal(truth, 0.5), blank(rng, rng.normal(truth, 0.5), 0.3)
    d = Columns(y=rng.binomial(1, expit(truth)), w1=w1, w2=w2, f1=w1 < -0.3, f2=w2 < -0.3)

    def model(p):
        sd = p["x~error_sd"]
        readings = sum(np.where(w < -0.3, log_ndtr((-0.3 - x) / sd), normal(w, x, sd)) for w in (d.w1, d.w2))
        return width + normal(x, 0.1, 1) + readings + bernoulli(d.y, 0.2 + p["x"] * x)

    errors = {"x": mm.Classical(["w1", "w2"], limit=-0.3, flag=["f1", "f2"])}
    check(model, "y ~ x", d, FIXED | {"x~sigma": 1, "x~error_sd": SPREAD}, {"x": x}, family="binomial", errors=errors)


def test_censored_outcome_of_a_mismeasured_covariate(rng):
    truth = rng.normal(size=30)
    full = rng.normal(truth, 0.8)
    d = Columns(2, y=np.maximum(full, -0.2), below=full < -0.2, w=rng.normal(truth, 0.6))
    x, dx = nodes(d.w - 3, d.w + 3, count=45, axes=2)
    y, dy = nodes(-7, -0.2, np.where(full < -0.2, np.nan, full), 80, axis=2, axes=2)

    def model(p):
        return dx + dy + normal(x, 0.1, 1) + normal(d.w, x, 0.6) + normal(y, 0.2 + p["x"] * x, p["sigma"])

    errors = {"x": mm.Classical("w", sd=0.6), "y": mm.Censored(-0.2, flag="below")}
    check(model, "y ~ x", d, FIXED | {"x~sigma": 1, "sigma": SPREAD}, {"x": x, "y": y}, points=13, errors=errors)


def test_repeated_visits_share_an_exposure_effect(rng):
    person = np.arange(12).repeat(3)
    truth = rng.normal(rng.normal(0, 0.8, 12)[person], 0.7)
    d = Columns(2, y=rng.binomial(1, expit(truth)), x=truth, below=truth < -0.2, id=person)
    u, du = nodes(count=50, axes=2)
    x, dx = nodes(-5.5, -0.2, np.where(truth < -0.2, np.nan, truth), 55, axis=2, axes=2)

    def model(p):
        rows = dx + normal(x, 0.1 + u, 0.7) + bernoulli(d.y, 0.2 + p["x"] * x)
        return nested(rows, du + normal(u, 0, p["x~sd(id)"]), 3)

    errors = {"x": mm.Censored(-0.2, flag="below", given="(1 | id)")}
    priors = FIXED | {"x~sigma": 0.7, "x~sd(id)": SPREAD}
    check(model, "y ~ x", d, priors, {"x": x}, points=13, family="binomial", errors=errors)


@pytest.fixture
def assay(rng):
    x = rng.lognormal(size=N)
    return pd.DataFrame({"y": rng.normal(np.log(x)), "x": x, "below": x < 0.5})


def test_a_named_limit_marks_a_cell(assay):
    def fit(data, **options):
        return mm.fit("y ~ log(x)", data, errors={"x": mm.Censored(transform="log", **options)}).summary()

    marked = assay.assign(x=np.where(assay["below"], "< lod", assay["x"].astype(str)))
    pd.testing.assert_frame_equal(fit(marked, limit=0.5), fit(assay, limit=0.5, flag="below"))
    with pytest.raises(DataError, match="has no limit"):
        fit(marked)
    with pytest.raises(DataError, match="Mark a value below its limit"):
        fit(marked.replace("< lod", "ND"), limit=0.5)


@pytest.mark.parametrize("mistake", ["reversed flag", "other units"])
def test_flags_that_contradict_the_limit_are_refused(assay, mistake):
    data = assay.assign(below=~assay["below"]) if mistake == "reversed flag" else assay.assign(x=assay["x"] / 1000)
    with pytest.raises(DataError, match="under every limit"):
        mm.fit("y ~ x", data, errors={"x": mm.Censored(0.5, flag="below")})


@pytest.mark.parametrize("form", ["top-coded", "flag", "cells", "one flag for both", "flag for below"])
def test_values_above_a_limit_beside_a_mismeasured_covariate(rng, form):
    truth = rng.normal(size=40)
    other, has_lower = rng.normal(0.5 * truth), form not in ("top-coded", "flag")
    above, below = truth > 0.6, (truth < -0.7) & has_lower
    cells, flag = np.clip(truth, -0.7 if has_lower else -np.inf, 0.6), above | below
    error = mm.Censored(above=0.6)
    if form == "flag":
        cells, error = np.where(above, np.nan, truth), mm.Censored(above=0.6, flag="flag")
    elif form == "cells":
        cells, error = np.where(above, ">0.6", np.where(below, "<-0.7", truth.astype(str))), mm.Censored()
    elif has_lower:
        flag, error = below if form == "flag for below" else flag, mm.Censored(-0.7, above=0.6, flag="flag")
    d = Columns(2, y=rng.binomial(1, expit(truth - other / 2)), x=cells, flag=flag, w=rng.normal(other, 0.5))
    exact = np.where(above | below, np.nan, truth)
    x, dx = nodes(np.where(above, 0.6, -6), np.where(above, 6, -0.7), exact, 90, axes=2)
    v, dv = nodes(d.w - 2.5, d.w + 2.5, count=20, axis=2, axes=2)

    def model(p):
        laws = normal(x, 0.1, p["x~sigma"]) + normal(v, 0.5 * x, 1) + normal(d.w, v, 0.5)
        return dx + dv + laws + bernoulli(d.y, 0.2 + p["x"] * x - 0.5 * v)

    priors = FIXED | {"x~sigma": SPREAD, "v": -0.5, "v~Intercept": 0, "v~x": 0.5, "v~sigma": 1}
    errors = {"x": error, "v": mm.Classical("w", sd=0.5)}
    fit = check(model, "y ~ x + v", d, priors, {"x": x}, points=13, family="binomial", errors=errors)
    assert f"{below.sum()} below a limit, " * has_lower + f"{above.sum()} above a limit" in " ".join(str(fit).split())


def test_an_outcome_and_readings_between_two_limits(rng):
    truth = rng.normal(size=30)
    full, (w1, w2) = rng.normal(truth, 0.8), rng.normal(truth, 0.5, (2, 30))
    d = Columns(2, y=np.minimum(full, 0.7), w1=w1, w2=w2)
    x, dx = nodes(count=60, axes=2)
    y, dy = nodes(0.7, 16, np.where(full > 0.7, np.nan, full), 200, axis=2, axes=2)

    def reading(w):
        low, high = log_ndtr((-1 - x) / 0.5), log_ndtr((x - 0.8) / 0.5)
        return np.where(w < -1, low, np.where(w > 0.8, high, normal(w, x, 0.5)))

    def model(p):
        return dx + dy + normal(x, 0.1, 1) + reading(d.w1) + reading(d.w2) + normal(y, 0.2 + p["x"] * x, p["sigma"])

    errors = {"x": mm.Classical(["w1", "w2"], sd=0.5, limit=-1, above=0.8), "y": mm.Censored(above=0.7)}
    check(model, "y ~ x", d, FIXED | {"x~sigma": 1, "sigma": SPREAD}, points=13, errors=errors)


def test_the_printout_counts_each_side_apart(assay):
    x = assay["x"]
    cells = np.where(x < 0.3, "<0.3", np.where(x < 0.6, "<0.6", np.where(x > 3, "> ULOQ", x.astype(str))))
    data = assay.assign(x=cells, least=np.where(x < 0.3, np.nan, 0.3))
    errors = {"x": mm.Censored(lower="least", above=3, transform="log")}
    counts = (x < 0.3).sum(), x.between(0.3, 0.6).sum(), (x > 3).sum()
    wanted = "{} below a limit, {} between two limits, {} above a limit".format(*counts)
    assert wanted in " ".join(str(mm.fit("y ~ log(x)", data, errors=errors)).split())
    naive = mm.fit("y ~ log(x)", data, errors=errors, method=mm.Naive(below="drop")).summary()
    kept = assay[x.between(0.6, 3)]
    assert naive.loc["log(x)"].iloc[0] == pytest.approx(np.polyfit(np.log(kept["x"]), kept["y"], 1)[0], rel=1e-4)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        (lambda x: x, mm.Censored(2, above=1), "not under `above`"),
        (lambda x: x.mask(x > 3), mm.Censored(above=3), "missing or above the limit"),
        (lambda x: x, mm.Censored(above=0.001), "above its limit wherever"),
        (lambda x: x, mm.Censored(above=0.5, flag="below"), "over every limit and yet not flagged"),
        (lambda x: x.astype(str).mask(x > 3, ">ULOQ"), mm.Censored(), "Give `above`"),
        (lambda x: x.astype(str).mask(x > 3, ">3"), mm.Classical("x", sd=0.1), "give Classical its `above`"),
    ],
)
def test_an_unclear_upper_limit_is_refused(assay, change, error, message):
    with pytest.raises(DataError, match=message):
        mm.fit("y ~ x", assay.assign(x=change(assay["x"])), errors={"x": error})


def test_a_file_keeps_bands_as_labels_and_reads_an_upper_limit(tmp_path):
    bands, levels = ["<1,000", "1,000-5,000", ">5,000"], ["1,5", "2,25", ">7,5"]
    (tmp_path / "data.csv").write_text("band;level\n" + "\n".join(map(";".join, zip(bands, levels))))
    table = mm.read_data(tmp_path / "data.csv")
    assert list(table["band"]) == bands and list(table["level"]) == ["1.5", "2.25", ">7.5"]
