"""Joint draws of the rows' true values and of their weights.

A quantity of the population is that of the weighted rows, draw by draw. It so holds for any law of the true values,
and leans on that law only as far as the measurements leave a row in doubt.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mismeasure.analysis.assess.scores import UnitScores, posterior_scores
from mismeasure.analysis.population.weights import RowWeights, row_weights
from mismeasure.arrays import Array
from mismeasure.exceptions import ModelError, suggest
from mismeasure.randomness import own_stream
from mismeasure.results.posterior import Posterior
from mismeasure.results.sampling import affordable, even_points, joint_latents
from mismeasure.study import limits
from mismeasure.study.covariates.variable import Variable
from mismeasure.study.study import Study

BUDGET = 3e6  # rows times draws
MOST_SUBGROUPS = 100


class Population:
    """Each part is drawn when it is first needed, and always from the same seed."""

    def __init__(self, study: Study, posterior: Posterior) -> None:
        self.study, self.posterior = study, posterior
        self.points = even_points(posterior, affordable(max(study.rows.frame.rows, posterior.target.cost / 2), BUDGET))

    @cached_property
    def latents(self) -> dict[str, Array]:
        """The true variables, and all else that the outcome reads, as (draw, entry)."""
        study, own = self.study, {latent.name for latent in self.study.table.latents}
        names = sorted({*study.variables, *study.shared, *(own & study.outcome.variables)})
        return joint_latents(self.posterior.target, self.points, names, own_stream())

    @cached_property
    def weights(self) -> RowWeights:
        return row_weights(self.study, len(self.points), own_stream(1))

    @cached_property
    def scores(self) -> UnitScores | None:
        return posterior_scores(self.study, self.posterior) if self.weights.are_simple else None

    def variable(self, name: str) -> Variable:
        if not isinstance(name, str) or name not in self.study.variables:
            raise ModelError(f"The fit has no true variable {name!r}. {suggest(name, self.study.variables)}")
        return self.study.variables[name]

    def members(self, name: str, chosen: Array | bool = True) -> "Members":
        """The variable's units among the chosen rows. One that has several rows counts once."""
        variable = self.variable(name)
        rows = np.unique(variable.units.codes, return_index=True)[1]
        rows = rows[np.broadcast_to(chosen, len(variable.units.codes))[rows]]
        usual, drawn = self.weights.usual[rows], self.weights.drawn.take(rows, 1).astype(float)
        latent = self.latents[name].take(variable.units.codes[rows], 1)
        return Members(self, variable, rows, latent, usual / usual.sum(), drawn / drawn.sum(1, keepdims=True))

    def subgroups(self, name: str, by: str | None) -> Iterator[tuple[Any, "Members"]]:
        if by is None:
            yield None, self.members(name)
            return
        variable, study = self.variable(name), self.study
        known = study.specification.covariates if variable.error.law.assigned or name not in study.given else []
        if name in study.given:
            given = study.given[name]
            known = [*known, *given.covariates, *(column for group in given.groups for column in group.columns)]
        if by not in [column for column in (*known, *study.specification.outcomes) if column not in study.variables]:
            raise ModelError(
                f"The model of {name!r} knows nothing of {by!r}, so it would draw those subgroups together. `by` takes "
                f"the outcome or an error-free term that {name!r} is `given`."
            )
        groups = study.rows.frame.categories(by)
        limits.within(len(groups.levels), MOST_SUBGROUPS, f"subgroups of {by!r}", "`by` takes a column of few levels.")
        codes, first = variable.units.codes, np.unique(variable.units.codes, return_index=True)[1]
        if (groups.codes != groups.codes[first][codes]).any():
            raise ModelError(f"{by!r} varies among rows that share one value of {name!r}, so it cannot divide them.")
        for code in np.unique(groups.codes[groups.codes >= 0]):
            yield groups.levels[code], self.members(name, groups.codes == code)


@dataclass(frozen=True, eq=False)
class Members:
    """Some units of a variable: a row of each, their `latent` values as (draw, unit), and weights that sum to one."""

    population: Population
    variable: Variable
    rows: Array
    latent: Array
    usual: Array
    drawn: Array

    @cached_property
    def values(self) -> Array:
        """In the units of the data."""
        return self.variable.natural(self.latent)

    def mean(self, terms: Array) -> Array:
        """Draws of the population's mean of `terms`, which are (draw, unit)."""
        return self.narrowed(np.einsum("du,du->d", self.drawn, terms), terms)

    def narrowed(self, draws: Array, terms: Array) -> Array:
        """The draws of a quantity that moves as the mean of `terms` does, less the doubt that they count twice.

        A drawn value scatters about its unit's expected term g, which adds a variance N to the mean, and the bootstrap
        of those values adds N again. The second stands in for 2 C, where C is the covariance between the bootstrap of
        g and the parameters' own pull on the mean, as both follow the same units. The two are equal under a law that
        is free to fit this very quantity, but 2 C is less under a normal law, whose intervals would cover 98 to 99%.
        So of the second N only what C warrants is kept, with C from the units' scores. Without those, all is kept.
        """
        scores, points = self.population.scores, self.population.points
        if scores is None or not np.ptp(draws):
            return draws
        terms = terms.astype(float, copy=False)
        means, expected, units = terms @ self.usual, terms.mean(0), scores.units[self.rows]
        totals = np.bincount(units, self.usual * (expected - means.mean()), len(scores.scores))
        noise = float(self.usual**2 @ (np.einsum("du,du->u", terms, terms) / len(terms) - expected**2).clip(0))
        pulls = np.linalg.lstsq(scores.root, (points - points.mean(0)).T)[0].T @ (totals @ scores.scores)
        excess = float(np.clip(2 * noise - 2 * np.mean(pulls * means), 0, noise))
        kept = 1 - excess / max(means.var() + totals @ totals + noise, 1e-300)
        return draws.mean() + np.sqrt(kept) * (draws - draws.mean())

    def quantiles(self, probabilities: Array) -> Array:
        """As (draw, probability)."""
        return weighted_quantiles(self.values, self.drawn, probabilities)

    def require_numbers(self, remedy: str) -> None:
        if self.variable.levels:
            raise ModelError(f"{self.variable.name!r} has levels, not a scale of values. {remedy}")


def weighted_quantiles(values: Array, weights: Array, probabilities: Array) -> Array:
    """Of each row of `values`, whose weights sum to one."""
    found = np.empty((len(values), len(probabilities)))
    for into, row, own in zip(found, values, weights):
        order = np.argsort(row)
        own = own[order]
        into[:] = np.interp(probabilities, np.cumsum(own) - own / 2, row[order])
    return found
