"""What lies ahead of people who have had no event so far: their survival, their incidence and their markers' paths."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from mismeasure.analysis.joint.people import People, PeopleDraws, without_event
from mismeasure.analysis.predict.incidence import chances, step_ends
from mismeasure.analysis.predict.prediction import MOST_CURVE_POINTS, checked_times
from mismeasure.arrays import Array
from mismeasure.inference import BoundEquation, bind_equation, predictor
from mismeasure.model.description import Equation
from mismeasure.model.likelihoods.hazards import HazardsLikelihood
from mismeasure.model.likelihoods.varying_hazard import VaryingHazard
from mismeasure.results.intervals import Interval
from mismeasure.results.sampling import summarise_draws
from mismeasure.study import limits
from mismeasure.study.trajectory.hazard import varying
from mismeasure.study.trajectory.shapes import TimeBasis


def _times(people: People, times: Any) -> Array:
    times, rows = checked_times(people.sampled.study, times), people.study.rows.source.rows
    limits.within(len(times) * rows, MOST_CURVE_POINTS, "points of curves", "Give fewer `times`.")
    return times


def path_table(people: People, name: str, times: Any, interval: Interval) -> pd.DataFrame:
    assert people.study.joint is not None
    path, times = people.study.joint.paths[name], _times(people, times)
    column, figures = people.sampled.posterior.target.coordinates.column, np.empty((people.table.rows, len(times), 5))
    for rows, scalars, values in people.blocks():
        coefficients = scalars[:, [column(term.coefficient) for term in path.fixed]]
        for k, time in enumerate(times):
            fixed, random = path.columns(rows, np.full(len(rows), time))
            draws = coefficients @ fixed + sum(values[term.latent] * own for term, own in zip(path.random, random))
            figures[rows, k] = summarise_draws(np.exp(draws) if path.error.is_log else draws, interval)
    return people.by_time(figures, times, interval)


def risk_table(people: People, cause: int | None, times: Any, interval: Interval) -> pd.DataFrame:
    """The cumulative incidence of the cause with this number, or with None the chance of no event at all."""
    times, coordinates = _times(people, times), people.sampled.posterior.target.coordinates
    causes = [[bind_equation(e, people.table.rows, coordinates) for e in own] for own in _hazards(people)]
    edges = step_ends(times, [own[0].likelihood for own in causes], cause)
    figures = np.empty((people.table.rows, len(times), 5))
    for block in people.blocks():
        spans = [np.maximum(edge, people.since[block.rows]) for edge in (0.0, *edges)]
        for edge, draws in zip(edges, chances([_gains(own, block, spans) for own in causes], cause)):
            if (wanted := np.flatnonzero(times == edge)).size:
                figures[block.rows[:, None], wanted] = summarise_draws(draws, interval)[:, None]
    for name in (name for name in people.study.specification.exposures if name in people.study.rows.frame):
        figures[people.study.rows.frame.empty(name)] = np.nan
    return people.by_time(figures, times, interval)


def _hazards(people: People) -> Iterator[list[Equation]]:
    """For each cause, its hazard's equation and those of its coefficients, as at one time in the follow-up."""
    study, middle = people.study, np.full(people.table.rows, np.nanmedian(people.sampled.study.response.y))
    if study.joint:
        for hazard in study.joint.hazards:
            yield replace(hazard, equation=without_event(hazard.equation, 0.0, middle)).equations(
                study.joint.basis, middle
            )
        return
    for equation in (one for one in study.table.equations if isinstance(one.likelihood, HazardsLikelihood)):
        equation = without_event(equation, 0.0, middle)
        yield [replace(equation, likelihood=varying(equation, TimeBasis((), {}), ()))]


def _gains(equations: list[BoundEquation], block: PeopleDraws, spans: list[Array]) -> Iterator[Array]:
    """The hazard's integral between each time of `spans` and the next, as (draw, person)."""
    (level, state), *coefficients = (predictor(e.take(block.rows), block.scalars, block.values) for e in equations)
    likelihood = equations[0].likelihood
    assert isinstance(likelihood, VaryingHazard)
    for start, end in pairwise(spans):
        nodes = likelihood.nodes(state, start, end)
        log = level + nodes.log_weights[:, None] + likelihood.log_baseline(state, nodes.places)
        for change, (coefficient, _) in zip(nodes.changes, coefficients):
            log += change[:, None] * coefficient
        yield np.exp(np.minimum(log, 700)).sum(0) * (end > start)
