"""Simulated studies that depart from the textbook model, each with the true values that its fit never sees."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

import mismeasure as mm

LINE, BEND, INTERACTION = "y ~ x + z", "y ~ x + I(x ** 2) + z", "y ~ x * g + z"
JUDGED = {BEND: "I(x ** 2)", INTERACTION: "x:g"}


class Study(NamedTuple):
    arguments: dict[str, Any]
    truth: dict[str, np.ndarray]
    coefficient: str = "x"

    def ideal(self) -> dict[str, Any]:
        """The arguments of the same regression on the true values."""
        return self.arguments | {"data": self.arguments["data"].assign(**self.truth), "errors": {}}


class Draw:
    """Makes one study of `n` rows, which all have a confounder z and a group g."""

    def __init__(self, seed: int, n: int) -> None:
        self.rng, self.n = np.random.default_rng(seed), n
        self.z, self.g = self.rng.normal(size=n), self.rng.integers(0, 2, n)

    def normal(self) -> np.ndarray:
        return 0.3 * self.z + self.rng.normal(size=self.n)

    def gamma(self, shape: float) -> np.ndarray:
        return self.rng.gamma(shape, shape**-0.5, self.n)

    def counts(self, eta: np.ndarray) -> dict[str, Any]:
        return {"y": self.rng.poisson(np.exp(eta)), "family": "poisson"}

    def events(self, time: np.ndarray, family: str) -> dict[str, Any]:
        end = np.quantile(time, 0.7)
        return {"t": np.minimum(time, end), "d": 1 * (time < end), "formula": "Surv(t, d) ~ x + z", "family": family}

    def study(self, x: np.ndarray, error: Any, formula: str = LINE, family: str = "gaussian", **columns):
        columns.setdefault("y", self.rng.normal(0.7 * x + 0.3 * self.z))
        options = {key: columns.pop(key) for key in ("offset", "trials") if key in columns}
        data = pd.DataFrame({"z": self.z, "g": self.g, **columns})
        arguments = {"formula": formula, "data": data, "family": family, "errors": {"x": error}, **options}
        return Study(arguments, {"x": x}, JUDGED.get(formula, "x"))

    def replicated(self, x: np.ndarray, readings: Any = None, **options: Any) -> Study:
        """Half the rows have the second reading."""
        w1, w2 = self.rng.normal(x, 0.7, (2, self.n)) if readings is None else readings
        return self.study(x, mm.Classical(["w1", "w2"]), w1=w1, w2=self.some(w2, 0.5), **options)

    def some(self, values: np.ndarray, share: Any) -> np.ndarray:
        return np.where(self.rng.random(self.n) < share, values, np.nan)


def textbook_gaussian(d):
    return d.replicated(d.normal())


def textbook_bend(d):
    return d.replicated(d.normal(), formula=BEND)


def textbook_interaction(d):
    return d.replicated(d.normal(), formula=INTERACTION)


def textbook_logistic(d):
    return d.replicated(x := d.normal(), y=d.rng.binomial(1, expit(x - 1)), family="binomial")


def textbook_counts(d):
    return d.replicated(x := d.normal(), **d.counts(0.5 + 0.5 * x))


def textbook_weibull(d):
    return d.replicated(x := d.normal(), **d.events(d.rng.exponential(np.exp(-0.6 * x)) ** 0.7, "weibull"))


def textbook_cox(d):
    return d.replicated(x := d.normal(), **d.events(d.rng.exponential(np.exp(-0.6 * x)), "cox"))


def textbook_validation(d):
    x = d.normal()
    return d.study(x, mm.Classical("w", validation="gold"), w=d.rng.normal(x, 0.7), gold=d.some(x, 0.2))


def textbook_missing(d):
    x = d.normal()
    study = d.study(x, mm.Missing(), **d.counts(0.5 * x))
    study.arguments["data"]["x"] = d.some(x, 0.6)
    return study


def slightly_skewed(d):
    return d.replicated(d.gamma(40), formula=BEND)


def skewed(d):
    return d.replicated(d.gamma(3), formula=BEND)


def skewed_to_the_left(d):
    return d.replicated(-d.gamma(3), formula=BEND)


def heavy_tails(d):
    return d.replicated(x := d.rng.standard_t(5, d.n), **d.counts(0.5 + 0.3 * np.clip(x, -15, 15)))


def two_humps(d):
    return d.replicated(d.rng.normal(2.5 * (d.rng.random(d.n) < 0.25), 0.5), formula=BEND)


def skewed_with_known_error(d):
    x = d.gamma(2)
    return d.study(x, mm.Classical("w", sd=0.6), BEND, w=d.rng.normal(x, 0.6))


def skewed_with_validation(d):
    x = d.gamma(2)
    return d.study(x, mm.Classical("w", validation="gold"), BEND, w=d.rng.normal(x, 0.7), gold=d.some(x, 0.15))


def skewed_by_site(d):
    site = np.arange(d.n) // 4
    values = d.rng.gamma(2, 0.7, site[-1] + 1)
    w1, w2 = d.rng.normal(values, 0.7, (2, len(values)))[:, site]
    return d.study(values[site], mm.Classical(["w1", "w2"], by="site"), BEND, w1=w1, w2=w2, site=site)


def multiplicative_error(d):
    return d.replicated(x := d.gamma(4), x * d.rng.gamma(10, 0.1, (2, d.n)), formula=BEND)


def heavy_tailed_error(d):
    return d.replicated(x := d.normal(), x + 0.45 * d.rng.standard_t(3, (2, d.n)), **d.counts(0.5 + 0.5 * x))


def second_reading_is_worse(d):
    return d.replicated(x := d.normal(), d.rng.normal(x, np.array([[0.5], [1.0]])))


def second_reading_drifts(d):
    return d.replicated(x := d.normal(), d.rng.normal(x + np.array([[0.0], [0.4]]), 0.7))


def spread_differs_a_little(d):
    return d.replicated(d.rng.normal(0, 0.9 + 0.25 * d.g), formula=INTERACTION)


def error_differs(d):
    return d.replicated(x := d.normal(), d.rng.normal(x, 0.5 + 0.4 * d.g, (2, d.n)), formula=INTERACTION)


def cases_recall_more(d):
    x = d.normal()
    y = d.rng.binomial(1, expit(0.5 * x))
    columns = {"w": d.rng.normal(x + 0.5 * y, 0.7), "gold": d.some(x, 0.2), "y": y}
    return d.study(x, mm.Classical("w", validation="gold"), family="binomial", **columns)


def reports_follow_the_outcome(d):
    y = d.rng.normal(0.5 * (x := d.normal()))
    return d.study(x, mm.Classical("w", validation="gold"), w=d.rng.normal(x + 0.3 * y, 0.7), gold=d.some(x, 0.2), y=y)


def cases_are_classed_otherwise(d):
    x = d.rng.binomial(1, 0.3, d.n)
    y = d.rng.binomial(1, expit(x - 1))
    columns = {"w": d.rng.binomial(1, np.where(x, 0.7 + 0.2 * y, 0.05 + 0.15 * y)), "gold": d.some(x, 0.3), "y": y}
    return d.study(x, mm.Misclassified("w", validation="gold"), family="binomial", **columns)


def concentration(d):
    x = d.gamma(1.5)
    study = d.study(x, mm.Censored(0.8, flag="low"), low=x < 0.8)
    study.arguments["data"]["x"] = np.where(x < 0.8, np.nan, x)
    return study


def positive_and_missing(d):
    x = d.gamma(1.5)
    study = d.study(x, mm.Missing(), **d.counts(0.4 * x))
    study.arguments["data"]["x"] = d.some(x, expit(1.5 - 0.4 * study.arguments["data"]["y"]))
    return study


def slightly_overdispersed(d):
    return d.replicated(x := d.normal(), **d.counts(1.5 + 0.5 * x + d.rng.normal(0, 0.15, d.n)))


def overdispersed(d):
    return d.replicated(x := d.normal(), **d.counts(1.5 + 0.5 * x + d.rng.normal(0, 0.5, d.n)))


def overdispersed_shares(d):
    x = d.normal()
    y = d.rng.binomial(20, expit(0.6 * x + d.rng.normal(0, 0.6, d.n)))
    return d.replicated(x, y=y, family="binomial", trials=20)


def skewed_and_overdispersed(d):
    return d.replicated(x := d.gamma(2), **d.counts(0.5 + 0.4 * x + d.rng.normal(0, 0.5, d.n)))


def clustered(d):
    site = np.arange(d.n) // 10
    level, effect = d.rng.normal(size=(2, site[-1] + 1))[:, site]
    x = d.rng.normal(level, 0.6)
    return d.replicated(x, formula="y ~ x + z + (1 | site)", site=site, y=d.rng.normal(0.5 * x + effect, 0.6))


def correlated_errors(d):
    a, x = d.normal(), d.normal()
    day = d.rng.normal(0, 0.5, (2, d.n))
    (a1, a2), readings = (d.rng.normal(value + day, 0.5) for value in (a, x))
    study = d.replicated(x, readings, formula="y ~ a + x", a1=a1, a2=a2, y=d.rng.normal(a))
    study.arguments["errors"]["a"] = mm.Classical(["a1", "a2"])
    return study._replace(truth={"a": a, "x": x})


def effect_levels_off(d):
    return d.replicated(x := d.normal(), **d.counts(1.5 + 0.7 * np.minimum(x, 0.5)))


def log_logistic_times(d):
    return d.replicated(x := d.normal(), **d.events(np.exp(d.rng.logistic(-0.7 * x, 0.5)), "weibull"))


def hazard_ratio_fades(d):
    return d.replicated(x := d.normal(), **d.events(np.exp(d.rng.normal(-0.7 * x, 0.8)), "cox"))


def gompertz_times(d):
    x = d.normal()
    return d.replicated(x, **d.events(np.log1p(30 * d.rng.exponential(np.exp(-0.6 * x))), "weibull"))


STUDIES = {name: one for name, one in vars().items() if getattr(one, "__code__", None) and one.__module__ == __name__}


def simulate(name: str, seed: int, rows: int) -> Study:
    return STUDIES[name](Draw(seed, rows))
