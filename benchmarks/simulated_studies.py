"""Studies of every error kind and family, simulated from parameters that are named as `summary()` names them.

The formulas here are written from the manual and share no code with the package.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit, softmax

import mismeasure as mm

FAMILIES = ("gaussian", "binomial", "poisson", "weibull", "cox")
BETA_TRIALS = 10
LEVELS = np.array(["a", "b", "c"], dtype=object)
TERMS = {"x:z": lambda x, z: x * z, "I(x ** 2)": lambda x, _: x**2}
Columns = dict[str, np.ndarray]
Measured = tuple[np.ndarray, Columns, Any]  # the true values, what is recorded of them, and the entry of `errors`
Effect = tuple[np.ndarray, Any]  # the covariance at an sd of one, and the entry of `effects`


@dataclass(frozen=True)
class Plan:
    """What the investigator chooses. `share` of the rows have the replicate, the validation or the value itself."""

    kind: str
    family: str
    rows: int
    share: float = 0.5
    groups: int = 0
    trials: int = 1
    limit: float = -0.5
    term: str = ""  # one of TERMS, added to the outcome's formula
    effect: str = ""  # one of EFFECTS, on a column h that is crossed with the groups
    side: int = 5  # h has the square of this many levels


class Simulation:
    """One data set. `value` gives a parameter by name, and `truth` collects those that were asked for."""

    def __init__(self, plan: Plan, value: Callable[[str], float], rng: np.random.Generator) -> None:
        self.plan, self.value, self.rng = plan, value, rng
        self.truth: dict[str, float] = {}
        self.z = rng.normal(size=plan.rows)
        self.chosen = np.arange(plan.rows) >= plan.rows * (1 - plan.share)
        self.x, columns, error = ALL_KINDS[plan.kind](self)
        is_factor = plan.kind in FACTORS
        effect = np.array([0, self["x[T.b]"], self["x[T.c]"]])[self.x] if is_factor else self["x"] * self.x
        formula, predictor = "x + z", effect + self["z"] * self.z
        if plan.term:
            formula += f" + {plan.term}"
            predictor = predictor + self[plan.term] * TERMS[plan.term](self.x, self.z)
        if plan.groups:
            columns["g"] = np.arange(plan.rows) % plan.groups
            formula += " + (1 | g)"
            predictor = predictor + rng.normal(0, self["sd(g)"], plan.groups)[columns["g"]]
        effects = {}
        if plan.effect:
            columns["h"] = rng.permutation(plan.rows) % plan.side**2
            covariance, effects["h"] = EFFECTS[plan.effect](self)
            values = rng.multivariate_normal(np.zeros(len(covariance)), covariance, method="eigh")
            predictor = predictor + self["sd(h)"] * values[columns["h"]]
        response, outcome = self.outcome(predictor)
        self.arguments = {
            "formula": f"{response} ~ {formula}",
            "data": columns | outcome | {"z": self.z},
            "family": plan.family,
            "errors": {"x": error},
            "effects": effects,
        } | ({"trials": plan.trials} if plan.family == "binomial" else {})
        if plan.family in ("probit", "cloglog"):
            self.arguments["family"] = mm.Binomial(link=plan.family)
        elif plan.family == "beta_binomial":
            self.arguments["trials"] = BETA_TRIALS
        elif plan.family == "misclassified":
            errors = {"x": error, "y": mm.Misclassified("y_test", validation="y_gold")}
            self.arguments |= {"family": "binomial", "errors": errors}

    def __getitem__(self, name: str) -> float:
        if name not in self.truth:
            self.truth[name] = float(self.value(name))
        return self.truth[name]

    def outcome(self, predictor: np.ndarray) -> tuple[str, Columns]:
        plan, rng = self.plan, self.rng
        if plan.family == "ordinal":
            cuts = [self[f"cut[{k}]"] for k in (1, 2, 3)]
            return "y", {"y": np.searchsorted(cuts, predictor + rng.logistic(size=plan.rows))}
        predictor = predictor + self["Intercept"]
        if plan.family == "misclassified":
            y = rng.binomial(1, expit(predictor))
            test = rng.binomial(1, np.where(y == 1, self["y~sensitivity"], 1 - self["y~specificity"]))
            return "y", {"y_test": test, "y_gold": np.where(np.arange(plan.rows) % 4 == 0, y, np.nan)}
        if plan.family in OUTCOMES:
            return "y", {"y": OUTCOMES[plan.family](self, predictor)}
        if plan.family == "gaussian":
            return "y", {"y": rng.normal(predictor, self["sigma"])}
        if plan.family == "binomial":
            return "y", {"y": rng.binomial(plan.trials, expit(predictor))}
        if plan.family == "poisson":
            return "y", {"y": rng.poisson(np.exp(predictor))}
        time = (rng.standard_exponential(plan.rows) * np.exp(-predictor)) ** (1 / self["shape"])
        end = rng.uniform(0.5, 1.5, plan.rows)
        return "Surv(t, d)", {"t": np.minimum(time, end), "d": time < end}

    def continuous(self) -> np.ndarray:
        return self.rng.normal(self["x~Intercept"] + self["x~z"] * self.z, self["x~sigma"])

    def binary(self) -> np.ndarray:
        return self.rng.binomial(1, expit(self["x~Intercept"] + self["x~z"] * self.z)).astype(float)

    def choose(self, chances: np.ndarray) -> np.ndarray:
        return self.rng.multinomial(1, chances).argmax(1)

    def factor(self) -> np.ndarray:
        odds = [self[f"x[{level}]~Intercept"] + self[f"x[{level}]~z"] * self.z for level in "bc"]
        return self.choose(softmax(np.column_stack([0 * self.z, *odds]), axis=1))

    def rating(self, x: np.ndarray) -> np.ndarray:
        matrix = np.empty((3, 3))
        for true, level in enumerate(LEVELS):
            first, second = (k for k in range(3) if k != true)
            right, share = self[f"x~sensitivity[{level}]"], self[f"x~error_share[{level} as {LEVELS[first]}]"]
            matrix[true, [true, first, second]] = right, (1 - right) * share, (1 - right) * (1 - share)
        return LEVELS[self.choose(matrix[x])]

    def reading(self, x: np.ndarray) -> np.ndarray:
        return self.rng.normal(x, self["x~error_sd"])

    def biased(self, name: str, x: np.ndarray) -> np.ndarray:
        mean = self[f"{name}~Intercept"] + self[f"{name}~x"] * x + self[f"{name}~z"] * self.z
        return self.rng.normal(mean, self[f"{name}~sigma"])

    def partly(self, values: np.ndarray) -> np.ndarray:
        return np.where(self.chosen, values, np.nan)


def overdispersed(s: Simulation, eta: np.ndarray) -> np.ndarray:
    return s.rng.negative_binomial(s["size"], s["size"] / (s["size"] + np.exp(eta)))


def with_zeros(s: Simulation, counts: np.ndarray) -> np.ndarray:
    return counts * (s.rng.random(len(counts)) > s["zero_share"])


def beta_binomial(s: Simulation, eta: np.ndarray) -> np.ndarray:
    total = 1 / s["overdispersion"] - 1
    return s.rng.binomial(BETA_TRIALS, s.rng.beta(total * expit(eta), total * expit(-eta)))


OUTCOMES: dict[str, Callable[[Simulation, np.ndarray], np.ndarray]] = {
    "student": lambda s, eta: eta + s["sigma"] * s.rng.standard_t(s["df"], len(eta)),
    "gamma": lambda s, eta: s.rng.gamma(s["shape"], np.exp(eta) / s["shape"]),
    "probit": lambda s, eta: 1 * (s.rng.normal(size=len(eta)) < eta),
    "cloglog": lambda s, eta: 1 * (s.rng.standard_exponential(len(eta)) < np.exp(eta)),
    "beta_binomial": beta_binomial,
    "negative_binomial": overdispersed,
    "zero_inflated_poisson": lambda s, eta: with_zeros(s, s.rng.poisson(np.exp(eta))),
    "zero_inflated_negative_binomial": lambda s, eta: with_zeros(s, overdispersed(s, eta)),
}
ALL_FAMILIES = (*FAMILIES, *OUTCOMES, "ordinal", "misclassified")


def replicates(s: Simulation) -> Measured:
    x = s.continuous()
    return x, {"w1": s.reading(x), "w2": s.partly(s.reading(x))}, mm.Classical(["w1", "w2"])


def known_error(s: Simulation) -> Measured:
    x, sd = s.continuous(), s.value("x~error_sd")
    return x, {"w": s.rng.normal(x, sd)}, mm.Classical("w", sd=sd)


def validation(s: Simulation) -> Measured:
    x = s.continuous()
    return x, {"w": s.reading(x), "gold": s.partly(x)}, mm.Classical("w", validation="gold")


def surrogate(s: Simulation) -> Measured:
    x = s.continuous()
    columns = {"w1": s.partly(s.reading(x)), "w2": s.partly(s.reading(x)), "q": s.biased("q", x)}
    return x, columns, mm.Classical(["w1", "w2"], surrogates="q")


def berkson(s: Simulation) -> Measured:
    dose = s.rng.normal(0.3 * s.z, 1.0)
    x = s.rng.normal(dose, s["x~berkson_sd"])
    return x, {"w": dose, "gold": s.partly(x)}, mm.Berkson("w", validation="gold")


def known_berkson(s: Simulation) -> Measured:
    dose, sd = s.rng.normal(0.3 * s.z, 1.0), s.value("x~berkson_sd")
    return s.rng.normal(dose, sd), {"w": dose}, mm.Berkson("w", sd=sd)


def mixture(s: Simulation) -> Measured:
    level, sd = s.continuous(), s.value("x~berkson_sd")
    columns = {"w1": s.reading(level), "w2": s.partly(s.reading(level))}
    return s.rng.normal(level, sd), columns, mm.Mixture(["w1", "w2"], berkson_sd=sd)


def instrumented(s: Simulation) -> Measured:
    level = s.continuous()
    x = s.rng.normal(level, s["x~berkson_sd"])
    columns = {"w": s.reading(level), "m": s.biased("m", level), "q": s.biased("q", x)}
    return x, columns, mm.Mixture("w", instruments="m", surrogates="q")


def shared(s: Simulation) -> Measured:
    site = np.arange(s.plan.rows) // 4
    x = s.rng.normal(s["x~Intercept"], s["x~sigma"], site[-1] + 1)
    columns = {"site": site, "w1": s.reading(x)[site], "w2": s.reading(x)[site]}
    return x[site], columns, mm.Classical(["w1", "w2"], by="site", given="")


def censored(s: Simulation) -> Measured:
    x = s.continuous()
    below = x < s.plan.limit
    return x, {"x": np.where(below, np.nan, x), "below": below}, mm.Censored(s.plan.limit, flag="below")


def missing(s: Simulation) -> Measured:
    x = s.continuous()
    return x, {"x": s.partly(x)}, mm.Missing()


def missing_binary(s: Simulation) -> Measured:
    x = s.binary()
    return x, {"x": s.partly(x)}, mm.Missing()


def misclassified(s: Simulation) -> Measured:
    x = s.binary()
    test = s.rng.binomial(1, np.where(x == 1, s["x~sensitivity"], 1 - s["x~specificity"]))
    return x, {"w": test, "gold": s.partly(x)}, mm.Misclassified("w", validation="gold")


def two_limits(s: Simulation) -> Measured:
    x = s.continuous()
    cells = np.where(x < s.plan.limit, f"<{s.plan.limit}", np.where(x > 1, ">1", x.astype(str)))
    return x, {"x": cells}, mm.Censored()


def missing_factor(s: Simulation) -> Measured:
    x = s.factor()
    return x, {"x": np.where(s.chosen, LEVELS[x], None)}, mm.Missing()


def validated_factor(s: Simulation) -> Measured:
    x = s.factor()
    return x, {"w": s.rating(x), "gold": np.where(s.chosen, LEVELS[x], None)}, mm.Misclassified("w", validation="gold")


def rated_factor(s: Simulation) -> Measured:
    x = s.factor()
    return x, {"w1": s.rating(x), "w2": s.rating(x)}, mm.Misclassified(["w1", "w2"])


def shared_binary(s: Simulation) -> Measured:
    site = np.arange(s.plan.rows) // 4
    x = s.rng.binomial(1, expit(s["x~Intercept"]), site[-1] + 1)
    test = s.rng.binomial(1, np.where(x == 1, s["x~sensitivity"], 1 - s["x~specificity"]))
    columns = {"site": site, "w": test[site], "gold": s.partly(x[site])}
    return x[site], columns, mm.Misclassified("w", validation="gold", by="site", given="")


def shared_factor(s: Simulation) -> Measured:
    site, chances = np.arange(s.plan.rows) // 4, softmax([0, s["x[b]~Intercept"], s["x[c]~Intercept"]])
    x = s.rng.choice(3, site[-1] + 1, p=chances)[site]
    return x, {"site": site, "x": np.where(s.chosen, LEVELS[x], None)}, mm.Missing("", by="site")


def shared_censored(s: Simulation) -> Measured:
    site = np.arange(s.plan.rows) // 4
    x = s.rng.normal(s["x~Intercept"], s["x~sigma"], site[-1] + 1)[site]
    columns = {"site": site, "x": np.maximum(x, s.plan.limit), "below": x < s.plan.limit}
    return x, columns, mm.Censored(s.plan.limit, flag="below", by="site", given="")


CLASSICAL = (replicates, known_error, validation, surrogate, shared)
OTHERS = (berkson, known_berkson, mixture, instrumented, censored, missing, missing_binary, misclassified)
KINDS = {kind.__name__: kind for kind in CLASSICAL + OTHERS}
FURTHER = (two_limits, missing_factor, validated_factor, rated_factor, shared_binary, shared_factor, shared_censored)
ALL_KINDS = KINDS | {kind.__name__: kind for kind in FURTHER}
FACTORS = ("missing_factor", "validated_factor", "rated_factor", "shared_factor")
BINARY = ("missing_binary", "misclassified", "shared_binary")


def intrinsic(differences: np.ndarray) -> np.ndarray:
    """The covariance of values with these standard normal contrasts, scaled to a geometric-mean variance of one."""
    root = np.linalg.pinv(differences)
    return root @ root.T / np.exp(np.log((root**2).sum(1)).mean())


def lattice(side: int) -> tuple[np.ndarray, list[tuple[int, int]]]:
    steps, eye = np.diff(np.eye(side), axis=0), np.eye(side)
    differences = np.vstack([np.kron(eye, steps), np.kron(steps, eye)])
    return intrinsic(differences), [tuple(np.flatnonzero(row).tolist()) for row in differences]


def iid(s: Simulation) -> Effect:
    return np.eye(s.plan.side**2), mm.IID()


def rw1(s: Simulation) -> Effect:
    return intrinsic(np.diff(np.eye(s.plan.side**2), axis=0)), mm.RW1()


def rw2(s: Simulation) -> Effect:
    return intrinsic(np.diff(np.eye(s.plan.side**2), 2, axis=0)), mm.RW2()


def ar1(s: Simulation) -> Effect:
    steps = np.arange(s.plan.side**2)
    return s["rho(h)"] ** np.abs(steps - steps[:, None]), mm.AR1()


def besag(s: Simulation) -> Effect:
    covariance, edges = lattice(s.plan.side)
    return covariance, mm.Besag(edges)


def bym2(s: Simulation) -> Effect:
    covariance, edges = lattice(s.plan.side)
    return s["phi(h)"] * covariance + (1 - s["phi(h)"]) * np.eye(len(covariance)), mm.BYM2(edges)


EFFECTS = {effect.__name__: effect for effect in (iid, rw1, rw2, ar1, besag, bym2)}
