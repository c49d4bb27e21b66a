"""Further families, survey designs, factors, widened fits, markers over time and fields over space."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit

import mismeasure as mm
from speed.features.feature import Feature
from speed.studies import Arguments

Rng = np.random.Generator
OUTCOMES: dict[str, Callable[[Rng, np.ndarray], np.ndarray]] = {
    "student": lambda rng, eta: eta + rng.standard_t(4, len(eta)),
    "gamma": lambda rng, eta: rng.gamma(3, np.exp(eta) / 3),
    "ordinal": lambda rng, eta: np.digitize(rng.logistic(eta), [-1, 0, 1]),
    "beta_binomial": lambda rng, eta: rng.binomial(10, rng.beta(5 * expit(eta), 5 * expit(-eta))),
    "negative_binomial": lambda rng, eta: rng.poisson(rng.gamma(3, np.exp(1 + eta) / 3)),
    "zero_inflated_poisson": lambda rng, eta: rng.poisson(np.exp(1 + eta)) * (rng.random(len(eta)) < 0.7),
    "zero_inflated_negative_binomial": lambda rng, eta: (
        rng.poisson(rng.gamma(3, np.exp(1 + eta) / 3)) * (rng.random(len(eta)) < 0.7)
    ),
}


def replicated(rng: Rng, x: np.ndarray, y: np.ndarray, family: str, right: str = "x", **columns: object) -> Arguments:
    w1, w2 = rng.normal(x, 0.6, (2, len(x)))
    data = pd.DataFrame({"y": y, "w1": w1, "w2": w2, **columns})
    return {"formula": f"y ~ {right}", "data": data, "family": family, "errors": {"x": mm.Classical(["w1", "w2"])}}


def of_family(rng: Rng, n: int, family: str) -> Arguments:
    x = rng.normal(size=n)
    trials = {"trials": "n"} if family == "beta_binomial" else {}
    return replicated(rng, x, OUTCOMES[family](rng, 0.5 * x), family, n=10) | trials


def survey(rng: Rng, n: int) -> Arguments:
    x, psu = rng.normal(size=n), np.arange(n) % 30
    columns = {"weight": rng.lognormal(0, 0.5, n), "stratum": psu // 2, "psu": psu}
    design = mm.Survey(weights="weight", strata="stratum", clusters="psu")
    return replicated(rng, x, rng.binomial(1, expit(x)), "binomial", **columns) | {"design": design}


def incomplete_factor(rng: Rng, n: int) -> Arguments:
    x, level = rng.normal(size=n), rng.integers(4, size=n)
    seen = pd.Series(np.array(list("abcd"))[level]).mask(rng.random(n) < 0.2)
    y = rng.binomial(1, expit(x + 0.2 * level))
    return replicated(rng, x, y, "binomial", "x + g", g=seen) | {"missing": "model"}


def skewed(rng: Rng, n: int) -> Arguments:
    x = rng.gamma(2, 0.7, n)
    return replicated(rng, x, rng.binomial(1, expit(x - 1.5)), "binomial")


def trajectory(rng: Rng, n: int) -> Arguments:
    """The rows are visits, up to five a person."""
    people = n // 5
    level, slope = rng.normal(size=people), rng.normal(0, 0.2, people)
    time = rng.exponential(6 * np.exp(-0.5 * level))
    person, year = np.divmod(np.arange(5 * people), 5)
    visits = pd.DataFrame({"id": person, "year": year, "w": rng.normal(level[person] + slope[person] * year, 0.5)})
    marker = mm.Trajectory(
        "w", readings=visits[year < time[person]], by="id", time="year", given="year + (1 + year | id)"
    )
    data = pd.DataFrame({"id": np.arange(people), "t": np.minimum(time, 5), "d": 1 * (time < 5)})
    return {"formula": "Surv(t, d) ~ x", "data": data, "family": "cox", "errors": {"x": marker}}


def matern(rng: Rng, n: int) -> Arguments:
    x, (east, north) = rng.normal(size=n), rng.random((2, n))
    y = rng.normal(x + np.sin(5 * east) * np.cos(4 * north))
    effects = {"site": mm.Matern(["east", "north"])}
    return replicated(rng, x, y, "gaussian", east=east, north=north) | {"effects": effects}


def summarise(arguments: Arguments) -> pd.DataFrame:
    return mm.fit(**arguments).summary()


def fitting(study: Callable[[Rng, int], Arguments]) -> Feature:
    return lambda rows, seed: partial(summarise, study(np.random.default_rng(seed), rows))


FEATURES: dict[str, Feature] = {
    **{f"family: {name}": fitting(partial(of_family, family=name)) for name in OUTCOMES},
    "design: survey of 30 clusters": fitting(survey),
    "error: incomplete factor": fitting(incomplete_factor),
    "widened: skewed true values": fitting(skewed),
    "error: trajectory, Cox": fitting(trajectory),
    "effect: Matern, Gaussian": fitting(matern),
}
