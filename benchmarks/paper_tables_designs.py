"""The simulated designs of the two papers, as cells that `mm.simulate` can run."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np
from scipy.special import expit, ndtri

import mismeasure as mm

OUTCOMES = {"gaussian": (-2.0, 2.0), "binomial": (-1.0, np.log(5)), "poisson": (0.5, np.log(2))}
FAMILIES = {"1": "gaussian", "3": "binomial", "4": "poisson", "5-classical": "binomial", "5-Berkson": "binomial"}
ASSUMED = {"5-classical": {"berkson_sd": 0}, "5-Berkson": {"sd": 0}}
MIXTURE_SETS, DETECTION_SETS = 400, 1000


@dataclass(frozen=True)
class Cell:
    """`setting` is (share calibrated, Berkson variance, classical variance), or (share below the limit,)."""

    table: str
    setting: tuple[float, ...]
    formula: str
    generate: Callable
    truth: dict[str, float]
    methods: dict
    options: dict
    sets: int

    @property
    def name(self) -> str:
        return " ".join(map(str, (self.table, *self.setting)))


def mixture_data(family: str, share: float, berkson: float, classical: float, rng: np.random.Generator) -> dict:
    rows, (intercept, slope) = 500, OUTCOMES[family]
    latent = rng.normal(0.5, 1, rows)
    x, is_calibrated = rng.normal(latent, berkson**0.5), rng.random(rows) < share
    draw = {"gaussian": rng.normal, "binomial": lambda eta: rng.binomial(1, expit(eta))}
    return {
        "y": draw.get(family, lambda eta: rng.poisson(np.exp(eta)))(intercept + slope * x),
        "w": rng.normal(latent, classical**0.5),
        "m": np.where(is_calibrated, rng.normal(1 - 2 * latent), np.nan),
        "q": np.where(is_calibrated, rng.normal(-1 + 2 * x), np.nan),
    }


def mixture_cell(table: str, share: float, berkson: float, classical: float, simex: dict) -> Cell:
    family, setting = FAMILIES[table], (share, berkson, classical)
    truth = dict(zip(("Intercept", "x"), OUTCOMES[family]))
    if table == "1":  # Table 2 is the nuisance parameters of these same fits
        truth |= {"x~Intercept": 0.5, "m~Intercept": 1, "m~x": -2, "q~Intercept": -1, "q~x": 2, "x~sigma": 1}
        truth |= {"x~berkson_sd": berkson**0.5, "x~error_sd": classical**0.5, "sigma": 1, "m~sigma": 1, "q~sigma": 1}
    methods = {
        "naive": mm.Naive(se="sandwich"),
        "rc1": mm.RC("first", anchor="outcome"),
        "rc2": mm.RC(anchor="outcome"),
        "simex": mm.SIMEX(anchor="outcome", **simex),
        "eee": mm.EEE(anchor="outcome"),
        "bayes": "bayes",
    }
    errors = {"x": mm.Mixture("w", instruments="m", surrogates="q", **ASSUMED.get(table, {}))}
    generate, options = partial(mixture_data, family, *setting), {"family": family, "errors": errors}
    return Cell(table, setting, "y ~ x", generate, truth, methods, options, MIXTURE_SETS)


def detection_limit(share: float) -> float:
    return 2.08 + 0.25 * float(ndtri(share))


def detection_data(share: float, rng: np.random.Generator) -> dict:
    x = rng.normal(2.08, 0.25, 500)
    z = rng.normal(-3.187 + 0.652 * x, 0.65)
    below = x < detection_limit(share)
    return {
        "y": rng.normal(-0.484 - 0.335 * x - 0.11 * z, 0.59),
        "x": np.where(below, np.nan, x),
        "z": z,
        "below": below,
    }


def detection_cell(share: float) -> Cell:
    methods, errors = {"naive": "naive"}, {}
    if share:
        methods = {name: mm.Naive(below=name) for name in ("drop", "zero", "half")} | {"mi": mm.MI(10)}
        errors = {"x": mm.Censored(detection_limit(share), flag="below")}
    generate, methods = partial(detection_data, share), methods | {"bayes": "bayes"}
    return Cell("4.1", (share,), "y ~ x + z", generate, {"x": -0.335}, methods, {"errors": errors}, DETECTION_SETS)


def cells(simex: dict) -> list[Cell]:
    settings = product(FAMILIES, (0.5, 0.7), (0.2, 0.4), (0.3, 0.5))
    mixtures = [mixture_cell(*s, simex) for s in settings if s[0] not in ASSUMED or s[1] == 0.7]
    return mixtures + [detection_cell(share) for share in (0.0, 0.1, 0.2, 0.5)]
