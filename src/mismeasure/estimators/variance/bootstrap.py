"""The bootstrap over a study's independent units."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from mismeasure.arrays import Array
from mismeasure.estimators.parallel import generator, in_parallel
from mismeasure.estimators.variance.solution import Solution
from mismeasure.estimators.variance.survey import ReplicateWeights
from mismeasure.exceptions import ConvergenceError, MismeasureError, linear_algebra_guard
from mismeasure.model.independence import IndependentUnits
from mismeasure.study.data.columns import recode
from mismeasure.study.data.frames import Source
from mismeasure.study.data.tables import used_columns
from mismeasure.study.predictor.builder import Builder
from mismeasure.study.rows import KeptRows
from mismeasure.study.study import Study, assemble

Solver = Callable[[Study, np.random.Generator], Solution]
MOST_FAILED = 0.1


def bootstrap(
    study: Study, independent: IndependentUnits, solve: Solver, names: list[str], resamples: int, seed: int | None
) -> tuple[Array, list[str]]:
    """The covariance of the named estimates on their working scale, and the reason for each resample that failed.

    An estimate that is infinite in more than a few resamples has an infinite variance.
    """
    resampler = ReplicateWeights(study, study.survey, independent) if study.survey else Resampler(study, independent)
    results = in_parallel(partial(_once, resampler, solve, seed), range(resamples))
    failures = [result for result in results if isinstance(result, str)]
    if len(failures) > MOST_FAILED * resamples:
        raise ConvergenceError(
            f"{len(failures)} of {resamples} bootstrap resamples could not be fitted, so the rest would understate "
            f"the error. Use se='sandwich' or method='bayes'. The first failure: {failures[0]}"
        )
    table = pd.DataFrame([result for result in results if not isinstance(result, str)], columns=names)
    is_unbounded = (table.isna().mean() > MOST_FAILED).to_numpy()
    covariance = np.where(is_unbounded | is_unbounded[:, None], 0.0, table.cov() / resampler.share**2)
    return covariance + np.diag(np.where(is_unbounded, np.inf, 0.0)), failures


def _once(
    resampler: "Resampler | ReplicateWeights", solve: Solver, seed: int | None, number: int
) -> dict[str, float] | str:
    rng = generator(seed, 1, number)
    try:
        with linear_algebra_guard():
            # A method's own noise would be scaled up with the small changes of the weights, unless they all share it.
            solution = solve(resampler.draw(rng), rng if resampler.share == 1 else generator(0))
    except MismeasureError as error:
        return str(error)
    return {name: value for name, value in zip(solution.names, solution.working) if name not in solution.runaway.limits}


class Resampler:
    """Draws units with replacement, from the main study and from each external one apart.

    A resample keeps the study's levels, knots and centres, so that its parameters mean the same.
    """

    share = 1.0  # of the sampling error that a resample has

    def __init__(self, study: Study, independent: IndependentUnits) -> None:
        self.specification, self.learnt = study.specification, study.learnt
        self.data = used_columns(study.rows.frame)
        self.external = {
            name: used_columns(s.units.frame) for name, v in study.variables.items() for s in v.samples[1:]
        }
        unit = np.unique(independent.labels[study.table.name], return_inverse=True)[1]
        self.order, self.sizes = np.argsort(unit, kind="stable"), np.bincount(unit)
        columns = [name for terms in self.specification.right_sides for g in terms.groups for name in g.columns]
        columns += [error.by for error in self.specification.errors.values() if error.by]
        self.groups = {name: study.rows.frame.categories(name).codes for name in columns}
        self.long = {}
        for name, table in study.long_tables.items():
            key = str(self.specification.errors[name].by)
            codes = recode(table.categories(key), study.rows.frame.categories(key).levels)
            self.long[name] = key, used_columns(table).drop(columns=key).set_axis(codes)

    def draw(self, rng: np.random.Generator) -> Study:
        chosen = rng.integers(len(self.sizes), size=len(self.sizes))
        sizes = self.sizes[chosen]
        copy = np.repeat(np.arange(len(chosen)), sizes)
        rows = self.order[(self.sizes.cumsum()[chosen] - sizes.cumsum())[copy] + np.arange(len(copy))]
        # Two copies of one cluster must not share their random effects.
        labels = {name: copy * (codes.max() + 1) + codes[rows] for name, codes in self.groups.items()}
        source, errors = Source(self.data.iloc[rows].assign(**labels)), dict(self.specification.errors)
        for name, table in self.external.items():
            errors[name] = errors[name].with_options(external=table.iloc[rng.integers(len(table), size=len(table))])
        for name, (key, table) in self.long.items():
            owners = pd.DataFrame({key: labels[key]}, self.groups[key][rows]).drop_duplicates()
            errors[name] = errors[name].with_options(readings=owners.join(table, how="inner"))
        builder = Builder(source, self.specification.priors, dict(self.learnt))
        return assemble(
            builder, replace(self.specification, errors=errors), KeptRows.all_of(source), np.ones(len(rows), bool)
        )
