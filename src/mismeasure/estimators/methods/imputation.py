"""Multiple imputation from the joint posterior."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from mismeasure.arrays import Array
from mismeasure.estimators.method import Estimate, Method, at_least
from mismeasure.estimators.optimise.maximum_likelihood import Maximum, maximise
from mismeasure.estimators.optimise.runaway import Runaway
from mismeasure.estimators.parallel import generator
from mismeasure.estimators.variance.pooling import rubin
from mismeasure.estimators.variance.sandwich import unit_scores
from mismeasure.estimators.variance.solution import Solution
from mismeasure.estimators.variance.survey import design_based
from mismeasure.model.roles import Role
from mismeasure.results.posterior import Posterior, infer
from mismeasure.study.covariates.factors import as_recorded
from mismeasure.study.data.tables import all_columns
from mismeasure.study.study import Study

BATCH = 25  # imputations held at once


def imputations(study: Study, posterior: Posterior, count: int, seed: int | None) -> Iterator[dict[str, Array]]:
    """Each row's latent values, given the outcome and a fresh draw of the parameters."""
    rng = generator(seed)
    for start in range(0, count, BATCH):
        size = min(BATCH, count - start)
        draws = posterior.latent_draws(posterior.draws(size, rng), rng)
        for k in range(size):
            yield {name: draws[name][k, variable.units.codes] for name, variable in study.variables.items()}


def impute(study: Study, posterior: Posterior, m: int, seed: int | None) -> list[pd.DataFrame]:
    """`m` copies of the rows that were fitted, each with a draw of every true variable in a column of its name."""
    table = all_columns(study.rows.source).iloc[study.rows.kept].drop(columns=["<trials>", "<offset>"], errors="ignore")
    completed = []
    for latents in imputations(study, posterior, at_least(m, 1, "m"), seed):
        columns = {name: as_recorded(variable, latents[name]) for name, variable in study.variables.items()}
        completed.append(table.assign(**columns))
    return completed


@dataclass(frozen=True)
class MI(Method):
    """Draws `m` sets of true values from the joint posterior, fits the outcome to each, and applies Rubin's rules.

    The posterior holds the outcome's own model, so the imputations are compatible with it and keep to their limits.
    """

    m: int = 50
    name, title = "mi", "Multiple imputation"

    def __post_init__(self) -> None:
        at_least(self.m, 2, "m")

    def estimate(self, study: Study, seed: int | None = None) -> Estimate:
        solutions = _analyses(study, design_based(study, infer((study.imputer or study).model)), self.m, seed)
        first, rows = solutions[0], int(study.response.seen.sum())
        estimates = np.array([solution.working for solution in solutions])
        within = np.array([solution.influence.T @ solution.influence for solution in solutions])
        degrees = study.survey.degrees if study.survey else max(rows - len(first.names), 1)
        pooled = rubin(estimates, np.diagonal(within, axis1=1, axis2=2), degrees)
        covariance = within.mean(0) + (1 + 1 / self.m) * np.cov(estimates.T)
        mean = replace(first, working=pooled.mean, on_bound=np.all([one.on_bound for one in solutions], axis=0))
        figures = {"df": pooled.degrees, "fmi": pooled.missing_information}
        is_shown = ~np.isin(first.names, study.names(Role.SHAPE))
        worst = int(np.argmax(pooled.missing_information * is_shown))
        note = (
            f"Rubin's rules over {self.m} imputations from the joint posterior. The fraction of missing information is "
            f"largest for {first.names[worst]}, at {pooled.missing_information[worst]:.0%}."
        )
        details = {"pooling": pd.DataFrame(figures, pd.Index(first.names, dtype=object))[is_shown]}
        return Estimate.of(mean, study.model, covariance, pooled.degrees, rows, (note,), details)


def _analyses(study: Study, posterior: Posterior, count: int, seed: int | None) -> list[Solution]:
    """An estimate that runs away in one imputation has no finite mean, so its pivots are held in them all."""
    runaway = Runaway()
    while True:
        solutions: list[Solution] = []
        for latents in imputations(study, posterior, count, seed):
            model = study.plain({name: study.variables[name].natural(values) for name, values in latents.items()})
            maximum = maximise(model, runaway.held)
            runaway |= maximum.runaway
            if maximum.runaway.held and solutions:
                break
            solutions.append(replace(Solution.at(maximum, _spread(study, maximum)), runaway=runaway))
        else:
            return solutions


def _spread(study: Study, maximum: Maximum) -> Array:
    """D such that D'D is the covariance of one analysis, along the columns of `maximum.root`."""
    if study.survey is None:
        return np.eye(maximum.root.shape[1])
    return study.survey.deviations(unit_scores(maximum, study.survey.clusters_of(maximum.surface.target.model)))
