"""Each error kind, family and effect, under the Bayesian fit."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import mismeasure as mm
from speed.features.feature import Feature, clustered, on_study
from speed.recipes import simulate
from speed.recipes.simulate import model, outcome, some
from speed.studies import Design, analyse, cohort


def measured_by(rng: Any, n: int, record: Callable[[Any, np.ndarray], tuple[dict, dict]]) -> tuple[dict, dict]:
    """A logistic study in which `record` gives the entry of `errors` and the columns from the true values."""
    z = rng.normal(size=n)
    x = 0.5 * z + rng.normal(size=n)
    error, columns = record(rng, x)
    return model("binomial", "x + z", x=error), outcome(rng, "binomial", x - 0.5 * z) | columns | {"z": z}


def censored(rng: Any, x: np.ndarray) -> tuple[dict, dict]:
    return simulate.BELOW, simulate.censor(x, 0.4)


def missing(rng: Any, x: np.ndarray) -> tuple[dict, dict]:
    return {"kind": "missing"}, {"x": some(rng, x, 0.7)}


def missing_binary(rng: Any, x: np.ndarray) -> tuple[dict, dict]:
    return missing(rng, 1.0 * (x > 0))


def multiplicative(rng: Any, x: np.ndarray) -> tuple[dict, dict]:
    w1, w2 = np.exp(rng.normal(x, 0.5, (2, len(x))) / 2)
    return {"kind": "classical", "measured": ["w1", "w2"], "transform": "log"}, {"w1": w1, "w2": w2}


def censored_replicates(rng: Any, x: np.ndarray) -> tuple[dict, dict]:
    w1, w2 = rng.normal(x, 0.5, (2, len(x)))
    return {"kind": "classical", "measured": ["w1", "w2"], "limit": -0.5}, {"w1": w1, "w2": w2}


def shared(rng: Any, n: int) -> tuple[dict, dict]:
    site = np.arange(n) // 10
    x = rng.normal(size=n)
    w1, w2 = rng.normal(x, 0.5, (2, n))[:, site]
    spec = model("binomial", "x", x={"kind": "classical", "measured": ["w1", "w2"], "by": "site"})
    return spec, outcome(rng, "binomial", x[site]) | {"w1": w1, "w2": w2, "site": site}


def with_terms(rng: Any, n: int, right: str, **effects: dict) -> tuple[dict, dict]:
    """Gaussian outcomes with smooth change over 100 days, in people with a slope of their own and in 20 clinics."""
    spec, data = clustered(rng, n, "gaussian")
    data |= {"day": rng.integers(100, size=n), "clinic": rng.integers(20, size=n)}
    slope, clinic = rng.normal(0, 0.4, n)[data["id"]], rng.normal(0, 0.4, 20)[data["clinic"]]
    data["y"] += np.sin(data["day"] / 15) + slope * data["z"] + clinic
    return spec | {"formula": f"y ~ {right}", "effects": effects}, data


def bym2(rng: Any, n: int) -> tuple[dict, dict]:
    spec, data = simulate.lattice(rng, n)
    spec["effects"]["region"]["kind"] = "bym2"
    return spec, data


def latent_gaussian(rows: int, seed: int, strategy: str = "units") -> Callable[[], object]:
    data = simulate.known_error(np.random.default_rng(seed), "poisson", rows)[1]

    def work() -> object:
        x = mm.MEC(data["w"], tau_u=1.0, weights=data["se"] ** -2, name="x")
        likelihood = mm.CopyTargetLikelihood(mm.PoissonLikelihood(), mm.Copy(x))
        components = [mm.Intercept(), mm.FixedEffects({"z": data["z"]}), x]
        result = mm.inla(mm.LatentGaussianModel(likelihood, components), data["y"], strategy=strategy)
        return result.summary(), result.random_effects("x")

    return work


DESIGNS: dict[str, Design] = {
    **{
        f"family: {name}": partial(cohort, family=name)
        for name in ("gaussian", "binomial", "poisson", "weibull", "cox")
    },
    "error: known sd": partial(simulate.known_error, family="binomial"),
    "error: validation": simulate.validation,
    "error: surrogate, Gaussian": simulate.calibration,
    "error: Berkson": simulate.berkson_binomial,
    "error: mixture": partial(simulate.mixture, family="binomial"),
    "error: censored": partial(measured_by, record=censored),
    "error: censored replicates": partial(measured_by, record=censored_replicates),
    "error: missing": partial(measured_by, record=missing),
    "error: missing binary": partial(measured_by, record=missing_binary),
    "error: misclassified": simulate.misclassified,
    "error: log scale": partial(measured_by, record=multiplicative),
    "error: shared by ten rows": shared,
    "error: two covariates": simulate.two_covariates,
    "term: interaction": partial(simulate.replicates, family="binomial", right="x + z + x:z"),
    "term: quadratic, Poisson": partial(simulate.replicates, family="poisson", right="x + I(x ** 2) + z"),
    "term: spline": partial(simulate.replicates, family="binomial", right="ns(x, df=3) + z"),
    "effect: clusters of 5": clustered,
    "effect: clusters of 50": partial(clustered, size=50),
    "effect: clusters of 8, censored, Gaussian": simulate.detection_limit_visits,
    "effect: random slopes, Gaussian": partial(with_terms, right="x + z + (1 + z | id)"),
    "effect: crossed, Gaussian": partial(with_terms, right="x + z + (1 | id) + (1 | clinic)"),
    **{
        f"effect: {kind.upper()}, Gaussian": partial(with_terms, right="x + z", day={"kind": kind})
        for kind in ("rw1", "rw2", "ar1")
    },
    "effect: Besag, Poisson": simulate.lattice,
    "effect: BYM2, Poisson": bym2,
}
FEATURES: dict[str, Feature] = {name: on_study(analyse, design) for name, design in DESIGNS.items()} | {
    "inla: MEC, Poisson": latent_gaussian,
    'inla: the same with strategy="laplace"': partial(latent_gaussian, strategy="laplace"),
}
