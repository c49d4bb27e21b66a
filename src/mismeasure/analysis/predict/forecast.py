"""Draws of the outcome's predictor in rows whose outcome is not looked at."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from mismeasure.arrays import Array
from mismeasure.exceptions import ModelError
from mismeasure.inference import (
    BoundEquation,
    Coordinates,
    LogPosterior,
    bind_equation,
    bind_unlinked,
    draw_cost,
    draw_rows,
    groups_of,
    predictor,
)
from mismeasure.model.description import Equation, Model, Table
from mismeasure.model.likelihoods.base import State
from mismeasure.model.likelihoods.hazards import HazardsLikelihood
from mismeasure.results.baseline import baseline_state
from mismeasure.results.posterior import Posterior
from mismeasure.results.sampling import Noise, affordable, even_points, marginal_latents
from mismeasure.results.shared import fitted_latents
from mismeasure.study import limits
from mismeasure.study.data.columns import Coded, recode
from mismeasure.study.outcome import OUTCOME
from mismeasure.study.predictor.builder import RandomEffect
from mismeasure.study.study import Study

BLOCK_ENTRIES = 250_000
MOST_KRIGED = 100_000_000
ROW_BUDGET = 2.5e8  # entries of the unit integrals, over all rows and draws
LATENT_BUDGET = 1e7  # in units of `LogPosterior.cost`


class PredictorDraws(NamedTuple):
    """Some rows, their predictor as (draw, row), and the outcome's equation and state in them."""

    rows: Array
    eta: Array
    equation: BoundEquation
    state: State
    scalars: Array


class Sampled:
    """A fit's evenly spread draws, and to go with them those of the values that its rows share, made when needed."""

    def __init__(self, study: Study, posterior: Posterior, count: int | None = None) -> None:
        self.study, self.posterior = study, posterior
        work = posterior.target.cost if study.shared else 0
        self.points = even_points(posterior, count or affordable(work, LATENT_BUDGET))
        self.is_flexible = count is None
        self._shared: dict[str, Array] = {}

    def shared(self, source: str) -> Array:
        if not self._shared:
            self._shared = fitted_latents(self.posterior, self.points, self.study.shared)
        return self._shared[source]

    @cached_property
    def joint(self) -> dict[str, Array]:
        """Draws whose entries are right together, and not only one by one, as kriging needs them."""
        return marginal_latents(self.posterior, self.posterior.target, self.points, self.study.shared, "fit")

    def baseline(self, count: int) -> State:
        """What the outcome's likelihood needs, beside the parameters, to give survival curves at the first draws."""
        return {name: values[:count] if name == "running" else values for name, values in self._baseline.items()}

    @cached_property
    def _baseline(self) -> State:
        return baseline_state(self.posterior, self.points, np.random.default_rng(0))


@dataclass(frozen=True, eq=False)
class Forecast:
    """`table` holds rows with no outcome, and `shared` the draws of each source that they link to."""

    posterior: Posterior
    points: Array
    table: Table
    shared: Mapping[str, Array]
    outcome: str = OUTCOME

    def thinned(self) -> "Forecast":
        """With only the first draws, which are as evenly spread, if the rows are many and need quadrature."""
        cost = draw_cost(self.table, Coordinates(self.posterior.model), self.posterior.target.resolution)
        count = affordable(cost, ROW_BUDGET)
        return replace(self, points=self.points[:count], shared={name: v[:count] for name, v in self.shared.items()})

    def blocks(self, source: Callable[[slice], Any]) -> Iterator[PredictorDraws]:
        """A row's true values are drawn given its measurements. `source` gives the generator for a batch of draws."""
        coordinates = Coordinates(self.posterior.model)
        rows = bind_unlinked(self.table, coordinates)
        own = next(equation for equation in self.table.equations if equation.name == self.outcome)
        outcome = bound_everywhere(own, self.table.rows, coordinates)
        scalars, links = coordinates.values(self.points), self.table.links
        most = max(BLOCK_ENTRIES // len(scalars), 1)
        for chosen, group in groups_of(rows, frozenset(link.name for link in links), most):
            values = linked_values(self.table, self.shared, chosen)
            values |= draw_rows(group, scalars, values, self.posterior.target.resolution, source)
            equation = outcome.take(chosen)
            eta, state = predictor(equation, scalars, values)
            yield PredictorDraws(chosen, eta, equation, state, scalars)


def linked_values(table: Table, sources: Mapping[str, Array], rows: Array) -> dict[str, Array]:
    """What some rows read through each link, as (draw, row)."""
    return {
        link.name: (link.matrix[rows] @ sources[link.source].T).T
        if link.index is None
        else sources[link.source][:, link.index[rows]].astype(float)
        for link in table.links
    }


def bound_everywhere(equation: Equation, rows: int, coordinates: Coordinates) -> BoundEquation:
    """With a stand-in response, because binding blanks the rows that have none."""
    likelihood, response = equation.likelihood, np.zeros(rows) + equation.likelihood.placeholder
    if isinstance(likelihood, HazardsLikelihood):
        response = response + 2 * likelihood.entry + 1
    return bind_equation(replace(equation, response=response), rows, coordinates)


def shared_values(sampled: Sampled, new: Study, are_new: bool) -> dict[str, Array]:
    """For each source that new rows link to: the fit's draws at levels that it knows, and fresh ones at the others."""
    fields = {field.name for field in new.model.fields}
    known = {name: _fitted_entries(sampled.study, new, name) for name in new.shared if name not in fields}
    known = {name: np.full_like(entries, -1) if are_new else entries for name, entries in known.items()}
    wanted = [name for name, entries in known.items() if (entries < 0).any()]
    beyond = [effect for effect in new.effects.values() if effect.beyond]
    shared = sampled.joint.__getitem__ if beyond else sampled.shared
    values = {name: shared(name) for name in new.shared if name in fields}
    others = (table for table in new.model.tables if table.name != new.table.name)
    if wanted and any(link.source in fields for table in others for link in table.links):
        raise ModelError(
            "A `by` value whose exposure model has a structured effect is known only at its fitted levels."
        )
    for effect in beyond:
        values |= _with_new_points(sampled, effect)
    if wanted:
        target = LogPosterior(_without_outcome(new, sampled.posterior.model))
        target.resolution = sampled.posterior.target.resolution
        values |= marginal_latents(sampled.posterior, target, sampled.points, wanted, "new")
    for name, entries in known.items():
        if name not in values:
            values[name] = shared(name)[:, entries]
        elif (entries >= 0).any():
            values[name][:, entries >= 0] = shared(name)[:, entries[entries >= 0]]
    return values


def _with_new_points(sampled: Sampled, effect: RandomEffect) -> dict[str, Array]:
    assert effect.source and effect.component and effect.beyond
    (points, copy), fitted, coordinates = (
        effect.beyond,
        sampled.joint[effect.source],
        sampled.posterior.target.coordinates,
    )
    limits.within(len(fitted) * len(points), MOST_KRIGED, "draws at new points", "Predict fewer rows at a time.")
    scalars = dict(zip(coordinates.labels, coordinates.values(sampled.points).T))
    mean, sd = effect.component.law_at(points, copy, fitted, scalars)
    mean += sd * ndtri(Noise(sampled.posterior, len(fitted), effect.source).column(0))[:, None]
    return {effect.source: np.hstack([fitted, mean])}


def _fitted_entries(study: Study, new: Study, source: str) -> Array:
    """The fit's entry for each of a source's levels, or -1. A true value that is measured differently counts as new."""
    if source not in study.variables:
        old, fresh = (next(e for e in one.effects.values() if e.source == source) for one in (study, new))
        return recode(Coded(np.arange(len(fresh.levels)), fresh.levels), old.levels)
    before, now = study.variables[source], new.variables[source]
    assert before.units.groups is not None and now.units.groups is not None
    entries = recode(Coded(np.arange(now.units.rows), now.units.groups.levels), before.units.groups.levels)
    is_same = np.abs(now.guesses[source] - before.guesses[source][entries]) < 1e-9 * before.starting.scale
    is_same &= np.isnan(now.observed.exact) == np.isnan(before.observed.exact[entries])
    return np.where(is_same | ~now.observed.is_informed, entries, -1)


def _without_outcome(new: Study, fitted: Model) -> Model:
    """All that bears on the shared values of new rows, with the fit's own list of parameters."""
    rows = new.table
    equations = tuple(equation for equation in rows.equations if equation.name != OUTCOME)
    used = {name for equation in equations for name in equation.variables}
    links = tuple(link for link in rows.links if link.name in used)
    others = [table for table in new.model.tables if table.name != rows.name]
    own = [replace(rows, equations=equations, links=links)] if links else []
    return replace(fitted, tables=(*own, *others), fields=())
