"""Wide, clustered and structured models, of the size that papers fit."""

from functools import partial

import numpy as np

import mismeasure as mm
from speed.recipes.simulate import model, outcome, some
from speed.settings import Settings
from speed.studies import Design, cohort, generate, slope_error
from speed.tables import Row, Table

Made = tuple[dict, dict]


def study(rng: np.random.Generator, x: np.ndarray, right: str, rest: np.ndarray, family: str, **columns) -> Made:
    """The slope of x is 1, `rest` is the remainder of the predictor, and half the rows have a second reading."""
    w1, w2 = rng.normal(x, 0.7, (2, len(x)))
    spec = model(family, right, x={"kind": "classical", "measured": ["w1", "w2"]})
    return spec, outcome(rng, family, x + rest - 1) | {"w1": w1, "w2": some(rng, w2, 0.5)} | columns


def factor(rng: np.random.Generator, n: int, levels: int = 50) -> Made:
    site = rng.choice(levels, n, p=rng.dirichlet(np.ones(levels)))
    return study(rng, rng.normal(size=n), "x + C(site)", rng.normal(0, 0.3, levels)[site], "binomial", site=site)


def incomplete(rng: np.random.Generator, n: int, count: int = 30) -> Made:
    x = rng.normal(size=n)
    columns = {f"z{k}": some(rng, rng.normal(0.3 * x), 0.9) for k in range(count)}
    spec, data = study(rng, x, " + ".join(["x", *columns]), 0 * x, "binomial", **columns)
    return spec | {"missing": "model"}, data


def spline(rng: np.random.Generator, n: int) -> Made:
    x = rng.normal(size=n)
    return study(rng, x, "bs(x, df=5)", -0.5 * x, "cox")


def grouped(rng: np.random.Generator, n: int, size: int, slope_sd: float = 0.0) -> Made:
    """The true values cluster too, so the exposure model is widened."""
    group, time = np.arange(n) // size, np.arange(n) % size / size
    level, effect, trend = rng.normal(size=(3, group[-1] + 1))[:, group]
    right = f"x + time + ({'1 + time' if slope_sd else 1} | id)"
    rest = 0.5 * effect + slope_sd * trend * time
    return study(rng, rng.normal(0.5 * level), right, rest, "binomial", id=group, time=time)


def crossed(rng: np.random.Generator, n: int) -> Made:
    doctor, clinic = rng.integers(200, size=n), rng.integers(50, size=n)
    rest = rng.normal(0, 0.5, 200)[doctor] + rng.normal(0, 0.5, 50)[clinic]
    return study(
        rng, rng.normal(size=n), "x + (1 | doctor) + (1 | clinic)", rest, "binomial", doctor=doctor, clinic=clinic
    )


MODELS: dict[str, tuple[Design, int]] = {
    "100 confounders": (partial(cohort, covariates=101), 5000),
    "a factor of 50 uneven levels": (factor, 5000),
    "30 incomplete covariates": (incomplete, 2000),
    "Cox": (partial(cohort, family="cox"), 100_000),
    "Cox, a spline of the true value": (spline, 5000),
    "20 centres": (partial(grouped, size=1000), 20_000),
    "random slopes, 500 people": (partial(grouped, size=5, slope_sd=0.5), 2500),
    "crossed effects": (crossed, 10_000),
}


def measure(settings: Settings, design: Design, rows: int) -> Row:
    arguments, start = generate(design, settings.size(rows), settings.seed), settings.clock()
    summary = (fit := mm.fit(**arguments)).summary()
    row = {"rows": len(arguments["data"]), "seconds": settings.clock() - start, "rule": fit.record["rule"]}
    return row | {"slope error": slope_error(summary, 1.0) if "x" in summary.index else ""}


def table(settings: Settings) -> Table:
    method = """One call of `fit` and `summary` under the defaults. Unless a row says otherwise the outcome is logistic.
        The slope error is the distance from the simulated truth, in posterior sds."""
    rows = {name: partial(measure, settings, *pair) for name, pair in MODELS.items()}
    return Table("Models that papers fit", method, ["model", "rows", "rule", "slope error", "seconds"], rows)
