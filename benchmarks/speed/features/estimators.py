"""The other estimators, and the calls that fit many times."""

from collections.abc import Callable
from functools import partial

import mismeasure as mm
from speed.features.feature import Feature, on_study
from speed.studies import Arguments, cohort, generate

METHODS = {name: name for name in ("naive", "rc", "simex", "ml", "eee", "mi")} | {
    "rc, bootstrap": mm.RC(se="bootstrap")
}


def estimate(method: object, arguments: Arguments) -> object:
    return mm.fit(**arguments, method=method).summary()


def side_by_side(call: Callable[..., mm.Comparison], arguments: Arguments, **options: object) -> object:
    comparison = call(**arguments, **options)
    if comparison.failures:
        raise RuntimeError(comparison.failures)
    return comparison.summary()


def simulation(rows: int, seed: int) -> Callable[[], object]:
    model = generate(cohort, rows, seed)
    del model["data"]
    options = {"generate": lambda rng: cohort(rng, rows)[1], "truth": {"x": 1.0}, "repeats": 5, "seed": seed}
    return lambda: mm.simulate(**model, **options).summary()


FEATURES: dict[str, Feature] = {
    **{f"method: {name}": on_study(partial(estimate, method)) for name, method in METHODS.items()},
    "compare: naive, rc, ml, bayes": on_study(
        partial(side_by_side, mm.compare, methods=["naive", "rc", "ml", "bayes"])
    ),
    "vary: three error sds": on_study(partial(side_by_side, mm.vary, over={"x~error_sd": [0.5, 0.7, 0.9]})),
    "simulate: five data sets": simulation,
}
