"""`simulate`: how methods behave over repeated data sets of one design."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from mismeasure.analysis.arguments import number
from mismeasure.analysis.dispatch import Methods, attempt, check_options, compiled, labelled
from mismeasure.estimators.method import Method, at_least
from mismeasure.estimators.parallel import generator, in_parallel
from mismeasure.exceptions import MismeasureError, ModelError, suggest
from mismeasure.options import checked_options
from mismeasure.results.marginals import COLUMNS

Generate = Callable[[np.random.Generator], Any]
FIGURES = ["truth", "fits", "failed", "bias", "bias_mc", "sd", "sd_mc", "se", "se_mc", "coverage", "coverage_mc"]
FIGURES += ["width", "width_mc"]


@dataclass(frozen=True, eq=False, repr=False)
class Simulation:
    """`estimates` has a summary row for each repeat, method and parameter. `failures` has each failed fit's reason."""

    truth: Mapping[str, float]
    methods: tuple[str, ...]
    estimates: pd.DataFrame
    failures: pd.DataFrame

    def summary(self) -> pd.DataFrame:
        """For each method and parameter, over the fits that succeeded: the bias and `sd` of the estimates, their
        average standard error `se`, and the coverage and mean width of the 95% intervals. A column that ends in _mc
        is the Monte Carlo standard error of the one before it."""
        rows = {}
        for method in self.methods:
            own, failed = self.estimates[self.estimates["method"] == method], (self.failures["method"] == method).sum()
            for name, truth in self.truth.items():
                if len(chosen := own[own["parameter"] == name]) or own.empty:
                    rows[method, name] = [truth, len(chosen), failed, *_performance(chosen, truth)]
        index = pd.MultiIndex.from_tuples(list(rows), names=["method", "parameter"])
        return pd.DataFrame(list(rows.values()), index, FIGURES)

    def __repr__(self) -> str:
        lines = [self.summary().to_string(float_format="{:.3f}".format)]
        for method, reasons in self.failures.groupby("method", sort=False)["reason"]:
            lines.append(f"{method} failed in {len(reasons):,} of the data sets. The first time: {reasons.iloc[0]}")
        return "\n\n".join(lines)


def _performance(fits: pd.DataFrame, truth: float) -> list[float]:
    """The error of an sd s is sqrt(var((x - mean)^2) / n) / (2 s), which does not assume normal estimates."""
    estimates, covers = fits["mean"], (fits["q2.5"] <= truth) & (truth <= fits["q97.5"])
    sd, squares = estimates.std(), (estimates - estimates.mean()) ** 2
    spread = [sd, squares.sem() / (2 * sd) if sd > 0 else np.nan, fits["sd"].mean(), fits["sd"].sem()]
    width = fits["q97.5"] - fits["q2.5"]
    return [estimates.mean() - truth, estimates.sem(), *spread, covers.mean(), covers.sem(), width.mean(), width.sem()]


@checked_options
def simulate(
    formula: str,
    generate: Generate,
    *,
    truth: Mapping[str, float],
    methods: Methods = ("naive", "bayes"),
    repeats: int = 200,
    seed: int | None = None,
    **options: Any,
) -> Simulation:
    """Fit each of `repeats` simulated data sets by each method.

    generate: takes a NumPy generator and returns one data set.
    truth: the true value of each parameter to report.
    methods: names or objects such as RC(use="first"), in a list or in a dict by label.
    options: those of `fit`.

    The work runs on whatever `joblib.parallel_config` has chosen. Data set k depends only on the seed and k.
    """
    check_options("simulate", options, ("truth", "methods", "repeats", "seed"))
    if not callable(generate):
        raise ModelError("`generate` must be a function from a NumPy generator to a data set.")
    if not isinstance(truth, Mapping) or not truth:
        raise ModelError("`truth` is a dict from a parameter's name to its true value, as in {'x': 0.5}.")
    truth, chosen = {name: number(value, "truth") for name, value in truth.items()}, labelled(methods)
    generator(seed)
    task = partial(_repeat, formula, generate, list(truth), chosen, seed, options)
    estimates, failures = zip(*in_parallel(task, range(at_least(repeats, 2, "repeats"))))
    table = pd.DataFrame(
        [row for rows in estimates for row in rows], columns=["repeat", "method", "parameter", *COLUMNS]
    )
    reasons = pd.DataFrame([row for rows in failures for row in rows], columns=["repeat", "method", "reason"])
    if table.empty and len(reasons):
        raise ModelError(f"Every fit failed. The first, by {reasons['method'][0]}: {reasons['reason'][0]}")
    return Simulation(truth, tuple(chosen), table, reasons)


def _repeat(
    formula: str,
    generate: Generate,
    names: list[str],
    methods: Mapping[str, Method | None],
    seed: int | None,
    options: Mapping[str, Any],
    repeat: int,
) -> tuple[list[tuple], list[tuple]]:
    data, own_seed = generate(generator(seed, repeat, 0)), int(generator(seed, repeat, 1).integers(2**62))
    try:
        study = compiled(formula, data, options)
    except MismeasureError as error:
        return [], [(repeat, label, str(error)) for label in methods]
    estimates, failures = [], []
    for name in (name for name in names if name not in study.parameters):
        raise ModelError(f"`truth` names {name!r}, which is not a parameter. {suggest(name, study.parameters)}")
    for label, method in methods.items():
        if isinstance(fit := attempt(study, method, own_seed, options), str):
            failures.append((repeat, label, fit))
            continue
        table = fit.summary()
        estimates += [(repeat, label, name, *row) for name, row in zip(table.index, table.to_numpy()) if name in names]
    return estimates, failures
