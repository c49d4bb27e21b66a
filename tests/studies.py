"""Small simulated studies, one for each family, kind of error and kind of effect, fitted once."""

from functools import cache

import numpy as np
import pandas as pd
from scipy.special import expit

import mismeasure as mm

REPLICATES = {"x": mm.Classical(["w1", "w2"])}


@cache
def cohort(rows=240, seed=0):
    """The true value is `truth`, so that no column is named after the formula's x."""
    rng = np.random.default_rng(seed)
    z, person, site = rng.normal(size=rows), np.arange(rows) // 3, rng.integers(0, 12, rows)
    own, local, level = rng.normal(0, 0.7, rows // 3 + 1)[person], np.sin(site / 2), rng.normal(size=12)[site]
    x, binary = 0.5 * z + rng.normal(size=rows), rng.binomial(1, expit(z))
    eta, time = 0.7 * x - 0.4 * z, rng.exponential(size=rows)
    time = (time / np.exp(eta - 1)) ** (1 / 1.3)
    data = pd.DataFrame({"truth": x, "z": z, "id": person, "site": site, "arm": rng.choice(["a", "b", "c"], rows)})
    data["w1"], data["w2"] = x + rng.normal(0, 0.6, (2, rows))
    data.loc[rng.random(rows) < 0.3, "w2"] = np.nan
    data["y"], data["case"] = eta + rng.normal(0, 0.8, rows), rng.binomial(1, expit(eta))
    data["years"], data["n"] = rng.uniform(1, 3, rows), rng.integers(3, 9, rows)
    data["count"], data["hits"] = rng.poisson(data.years * np.exp(0.5 * eta)), rng.binomial(data.n, expit(eta))
    data["t"], data["d"], data["entry"] = np.minimum(time, 4), (time < 4).astype(int), np.minimum(0.2 * time, 0.01)
    data["visit_y"], data["visit_case"] = data.y + own, rng.binomial(1, expit(eta + 1.5 * own))
    data["area_y"], data["area_count"] = data.y + local, rng.poisson(np.exp(0.5 * eta + local))
    data["assigned"], data["q"] = np.round(x), 1 + 0.7 * x + rng.normal(0, 0.5, rows)
    data["gold"], data["gappy"] = (
        np.where(rng.random(rows) < 0.3, x, np.nan),
        np.where(rng.random(rows) < 0.8, x, np.nan),
    )
    data["assay"] = np.where(x < -0.7, f"<{np.exp(-0.7):.4f}", np.round(np.exp(x), 4).astype(str))
    data["test"], data["sure"] = binary ^ (rng.random(rows) < 0.12), np.where(rng.random(rows) < 0.4, binary, np.nan)
    data["sick"] = rng.binomial(1, expit(1.2 * binary - 0.5))
    data["smoke"] = pd.Series(np.where(binary, "yes", "no")).where(rng.random(rows) < 0.8)
    data["monitor"], data["site_y"] = level + rng.normal(0, 0.3, 12)[site], level + rng.normal(0, 0.8, rows)
    data["y1"], data["y2"] = data.y.to_numpy() + rng.normal(0, 0.5, (2, rows))
    data["low"] = data.y < -1
    data["visit"] = np.arange(rows) % 3
    data["slope_y"] = data.y + 2 * own + data.visit * rng.normal(size=rows)[person]
    return data.set_axis([f"r{k}" for k in range(rows)])


def long_readings(data):
    return data.melt("key", ["w1", "w2"], value_name="w")[["key", "w"]].dropna()


def arguments(name, rows=240):
    data = cohort(rows).assign(key=np.arange(rows))
    chain = [(k, k + 1) for k in range(11)]
    formula, family, errors, *more = {
        "gaussian": ("y ~ x + z + arm", "gaussian", REPLICATES),
        "logistic": ("case ~ x * z", "binomial", REPLICATES),
        "trials": ("hits ~ x + z", "binomial", REPLICATES, {"trials": "n"}),
        "poisson": ("count ~ ns(x, 2) + z", "poisson", REPLICATES, {"offset": "log(years)"}),
        "weibull": ("Surv(t, d) ~ x + z", "weibull", REPLICATES),
        "cox": ("Surv(entry, t, d) ~ x + z + strata(arm)", "cox", REPLICATES, {"pieces": 3}),
        "berkson": ("y ~ x", "gaussian", {"x": mm.Berkson("assigned", sd=0.3)}),
        "mixture": ("y ~ x", "gaussian", {"x": mm.Mixture(["w1", "w2"], berkson_sd=0.3, given="z")}),
        "surrogate": ("y ~ x + z", "gaussian", {"x": mm.Classical(surrogates="q", validation="gold")}),
        "censored": ("case ~ log(assay) + z", "binomial", {"assay": mm.Censored(transform="log")}),
        "missing": ("y ~ gappy + smoke", "gaussian", {}, {"missing": "model"}),
        "dropped": ("y ~ gappy + z", "gaussian", {}, {"missing": "drop"}),
        "misclassified": ("sick ~ x + z", "binomial", {"x": mm.Misclassified("test", validation="sure")}),
        "differential": ("case ~ x + z", "binomial", {"x": mm.Classical(["w1", "w2"], differential="case")}),
        "long": ("y ~ x", "gaussian", {"x": mm.Classical("w", by="key", readings=long_readings(data))}),
        "external": ("y ~ x", "gaussian", {"x": mm.Classical(["w1", "w2"], external=cohort(90, 1))}),
        "shared": ("site_y ~ x", "gaussian", {"x": mm.Classical("monitor", sd=0.3, by="site")}),
        "clustered": ("visit_y ~ x + z + (1 | id)", "gaussian", REPLICATES),
        "slopes": ("slope_y ~ z + (1 + visit | id)", "gaussian", {}),
        "clustered_binary": ("visit_case ~ z + (1 | id)", "binomial", {}),
        "exposure_groups": ("y ~ x + z", "gaussian", {"x": mm.Classical(["w1", "w2"], given="z + (1 | site)")}),
        "iid": ("area_y ~ z", "gaussian", {}, {"effects": {"site": mm.IID()}}),
        "spatial": ("area_count ~ x", "poisson", REPLICATES, {"effects": {"site": mm.Besag(chain)}}),
        "noisy_outcome": ("true_y ~ z", "gaussian", {"true_y": mm.Classical(["y1", "y2"])}),
        "censored_outcome": ("y ~ z", "gaussian", {"y": mm.Censored(-1, flag="low")}),
        "plain": ("case ~ z", "binomial", {}),
    }[name]
    return {"formula": formula, "data": data, "family": family, "errors": errors, **(more[0] if more else {})}


NAMES = """gaussian logistic trials poisson weibull cox berkson mixture surrogate censored missing dropped misclassified
differential long external shared clustered clustered_binary exposure_groups iid spatial noisy_outcome censored_outcome
slopes plain""".split()  # noqa: SIM905


@cache
def fitted(name):
    return mm.fit(**arguments(name))


def new_rows(name, chosen=slice(None)):
    """The arguments of `predict` for some of a study's own rows."""
    data = arguments(name)["data"].iloc[chosen]
    if name == "differential":
        data = data.assign(x=data.truth)
    if name == "dropped":
        data = data.assign(gappy=data.truth)
    return {"new": data, **({"readings": {"x": long_readings(data)}} if name == "long" else {})}
