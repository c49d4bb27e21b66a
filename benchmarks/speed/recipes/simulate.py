"""The simulated designs behind the reference cases, at any size and seed."""

import json
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit

from speed.recipes.case import terms

WIDE, SD = {"gaussian": [0, 10]}, {"pc_precision": [3, 0.05]}
SURVIVAL = ("weibull", "cox")


def prior_table(spec):
    """An explicit prior for every parameter of the model; the spec's own entries win."""
    right = spec["formula"].split("~")[1]
    groups = [t[5:-1] for t in terms(right) if t.startswith("(1 |")] + list(spec.get("effects", {}))
    out = {t: WIDE for t in terms(right) if not t.startswith("(1 |")}
    out |= {"gaussian": {"sigma": SD}, "weibull": {"shape": {"lognormal": [0, 1]}}}.get(spec["family"], {})
    out |= {f"sd({g})": {"pc_precision": [1, 0.05]} for g in groups}
    for name, error in spec.get("errors", {}).items():
        kind, given = error["kind"], terms(error.get("given", ""))
        if kind != "berkson":
            out |= {f"{name}~{t}": WIDE for t in given}
        if kind == "misclassified":
            out |= {f"{name}~sensitivity": {"beta": [4, 1]}, f"{name}~specificity": {"beta": [4, 1]}}
        elif kind != "berkson":
            out[f"{name}~sigma"] = SD
        if kind in ("classical", "mixture") and error.get("measured") and "sd" not in error:
            out[f"{name}~error_sd"] = SD
        if kind == "mixture" or (kind == "berkson" and "sd" not in error):
            out[f"{name}~berkson_sd"] = SD
        for c in error.get("instruments", []) + error.get("surrogates", []):
            out |= {f"{c}~{t}": WIDE for t in [*given, name]} | {f"{c}~sigma": SD}
    return {k: v for k, v in (out | spec.get("priors", {})).items() if v}


def pairs(table):
    return [f"{k} = {json.dumps(v)}" for k, v in table.items() if not isinstance(v, dict)]


def model_file(spec, priors):
    """The text of model.toml: with the reference cases' explicit `priors`, or else with none."""
    lines = pairs(spec)
    for section in ("errors", "effects"):
        for name, table in spec.get(section, {}).items():
            lines += ["", f"[{section}.{name}]", *pairs(table)]
    if priors:
        lines += ["", "[priors]"] + [f'"{k}" = {{ {pairs(v)[0]} }}' for k, v in prior_table(spec).items()]
    return "\n".join(lines) + "\n"


def outcome(rng, family, eta, sigma=1.0):
    if family == "gaussian":
        return {"y": eta + sigma * rng.normal(size=len(eta))}
    if family in SURVIVAL:
        event = (rng.exponential(size=len(eta)) / np.exp(eta)) ** (1 / 1.4)
        censor = rng.uniform(0.2, 4, len(eta))
        return {"t": np.minimum(event, censor), "d": (event <= censor).astype(int)}
    return {"y": rng.poisson(np.exp(eta)) if family == "poisson" else rng.binomial(1, expit(eta))}


def model(family, right, **errors):
    left = "Surv(t, d)" if family in SURVIVAL else "y"
    return {"formula": f"{left} ~ {right}", "family": family, "errors": errors}


def some(rng, values, share):
    return np.where(rng.random(len(values)) < share, values, np.nan)


def known_error(rng, family, n=400):
    x, z, se = rng.normal(0.5, 1, n), rng.normal(size=n), rng.uniform(0.3, 0.8, n)
    spec = model(family, "x + z", x={"kind": "classical", "measured": ["w"], "sd": "se", "given": ""})
    data = {"w": x + se * rng.normal(size=n), "se": se, "z": z}
    return spec, outcome(rng, family, -0.3 + 0.7 * x - 0.4 * z) | data


def berkson_binomial(rng, n=300):
    w = rng.normal(size=n)
    spec = model("binomial", "x", x={"kind": "berkson", "measured": ["w"]}) | {"trials": "n"}
    y = rng.binomial(12, expit(-0.4 + w + 0.6 * rng.normal(size=n)))
    return spec, {"y": y, "n": np.full(n, 12), "w": w}


def replicates(rng, family, n=1000, slope=1.0, error=0.7, right="x + z"):
    z = rng.normal(size=n)
    x = 0.5 * z + rng.normal(size=n)
    eta = -0.5 + slope * x - 0.5 * z + 0.5 * x * z * ("x:z" in right) - 0.4 * x**2 * ("**" in right)
    spec = model(family, right, x={"kind": "classical", "measured": ["w1", "w2"], "given": "z"})
    w1, w2 = x + error * rng.normal(size=(2, n))
    return spec, outcome(rng, family, eta) | {"w1": w1, "w2": some(rng, w2, 0.5), "z": z}


def mixture(rng, family, n=500, berkson=0.4, classical=0.5, share=0.5):
    """X = L + Berkson error and W = L + classical error; M and Q in a calibration subsample."""
    latent = rng.normal(0.5, 1, n)
    x = latent + rng.normal(0, berkson**0.5, n)
    b0, b1 = {"gaussian": (-2, 2), "binomial": (-1, np.log(5)), "poisson": (0.5, np.log(2))}[family]
    m = some(rng, 1 - 2 * latent + rng.normal(size=n), share)
    q = np.where(np.isnan(m), np.nan, -1 + 2 * x + rng.normal(size=n))
    error = {"kind": "mixture", "measured": ["w"], "instruments": ["m"], "surrogates": ["q"]}
    data = {"w": latent + rng.normal(0, classical**0.5, n), "m": m, "q": q}
    return model(family, "x", x=error), outcome(rng, family, b0 + b1 * x) | data


def validation(rng, family="binomial", n=1000):
    z = rng.binomial(1, 0.4, n)
    x = 0.6 * z + rng.normal(size=n)
    error = {"kind": "classical", "validation": "gold", "surrogates": ["w"], "given": "z"}
    data = {"gold": some(rng, x, 0.15), "w": 0.4 + 0.8 * x + 0.7 * rng.normal(size=n), "z": z}
    return model(family, "x + z", x=error), outcome(rng, family, -0.8 + x + 0.4 * z) | data


def calibration(rng, family="gaussian", n=1000):
    z = rng.normal(size=n)
    x = 0.4 * z + rng.normal(size=n)
    b1 = some(rng, x + 0.5 * rng.normal(size=n), 0.2)
    b2 = np.where(np.isnan(b1), np.nan, x + 0.5 * rng.normal(size=n))
    error = {"kind": "classical", "measured": ["b1", "b2"], "surrogates": ["w"], "given": "z"}
    data = {"b1": b1, "b2": b2, "w": 1 + 0.6 * x + 0.6 * rng.normal(size=n), "z": z}
    return model(family, "x + z", x=error), outcome(rng, family, 0.2 + 0.8 * x + 0.3 * z) | data


def two_covariates(rng, family="binomial", n=800):
    z = rng.normal(size=n)
    a = 0.3 * z + rng.normal(size=n)
    b = 0.6 * a + 0.8 * rng.normal(size=n)
    spec = model(
        family,
        "a + b + z",
        a={"kind": "classical", "measured": ["a1", "a2"], "given": "z"},
        b={"kind": "classical", "measured": ["b1", "b2"], "given": "z + a"},
    )
    data = {f"{k}{r}": v + 0.6 * rng.normal(size=n) for k, v in (("a", a), ("b", b)) for r in (1, 2)}
    return spec, outcome(rng, family, -0.3 + a - 0.7 * b + 0.3 * z) | data | {"z": z}


def censor(x, share):
    limit = np.quantile(x, share)
    return {"x": np.where(x < limit, np.nan, x), "below": (x < limit).astype(int), "lod": np.full(len(x), limit)}


BELOW = {"kind": "censored", "limit": "lod", "flag": "below", "given": "z"}


def detection_limit_visits(rng, family="gaussian", n=1200):
    person, z = np.arange(n) // 8, rng.normal(size=n)
    x = 0.4 * z + rng.normal(size=n)
    y = outcome(rng, family, 0.3 + 0.6 * x + 0.3 * z + rng.normal(0, 0.7, n)[person], 0.6)
    return model(family, "x + z + (1 | id)", x=BELOW), y | censor(x, 0.4) | {"z": z, "id": person + 1}


def misclassified(rng, n=1200):
    z = rng.normal(size=n)
    x = rng.binomial(1, expit(-0.4 + 0.5 * z))
    w = rng.binomial(1, np.where(x, 0.8, 0.1))
    error = {"kind": "misclassified", "measured": ["w"], "validation": "gold", "given": "z"}
    data = {"w": w, "gold": some(rng, x, 0.2), "z": z}
    return model("binomial", "x + z", x=error), outcome(rng, "binomial", -0.8 + x + 0.3 * z) | data


def lattice(rng, n=400, mismeasured=True):
    """Counts on a square lattice with a smooth spatial effect and a survey-estimated covariate."""
    side = round(n**0.5)
    n, cell = side**2, np.arange(side**2).reshape(side, side)
    edges = np.r_[np.c_[cell[:, :-1].ravel(), cell[:, 1:].ravel()], np.c_[cell[:-1].ravel(), cell[1:].ravel()]]
    k = 2 - 2 * np.cos(2 * np.pi * np.arange(side) / side)
    field = np.fft.ifft2(np.fft.fft2(rng.normal(size=(side, side))) / np.sqrt(k[:, None] + k + 1e-3)).real.ravel()
    field = 0.4 * (field - field.mean()) / field.std()
    x, se, expected = rng.normal(size=n), rng.uniform(0.3, 0.7, n), rng.uniform(3, 20, n)
    spec = model("poisson", "x", x={"kind": "classical", "measured": ["w"], "sd": "se"})
    data = {"w": x + se * rng.normal(size=n), "se": se} if mismeasured else {"x": x}
    spec |= {"offset": "log_e", "effects": {"region": {"kind": "besag", "graph": "graph.csv"}}}
    spec |= {} if mismeasured else {"errors": {}}
    data |= {
        "log_e": np.log(expected),
        "region": np.arange(n) + 1,
        "graph": pd.DataFrame(edges + 1, columns=["from", "to"]),
    }
    return spec, outcome(rng, "poisson", np.log(expected) + 0.3 * x + field) | data


LARGE = {
    "replicates_gaussian": partial(replicates, family="gaussian"),
    "replicates_logistic": partial(replicates, family="binomial"),
    "replicates_weibull": partial(replicates, family="weibull"),
    "mixture_logistic": partial(mixture, family="binomial"),
    "lattice_mismeasured": lattice,
    "lattice_plain": partial(lattice, mismeasured=False),
}
