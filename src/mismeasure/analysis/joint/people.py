"""The people to predict for: what is known of them so far, and draws of their true values given that."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mismeasure.analysis.arguments import number
from mismeasure.analysis.predict.forecast import ROW_BUDGET, Sampled
from mismeasure.analysis.predict.prediction import predicting
from mismeasure.arrays import Array
from mismeasure.exceptions import DataError, ModelError
from mismeasure.inference import bind_unlinked, draw_cost, draw_rows, groups_of
from mismeasure.model.description import Equation, Table
from mismeasure.model.likelihoods.hazards import HazardsLikelihood
from mismeasure.results.intervals import Interval
from mismeasure.results.sampling import Noise, affordable
from mismeasure.study.data.frames import Respelt, Source
from mismeasure.study.data.missing_codes import refuse_codes
from mismeasure.study.formula.expressions import Special
from mismeasure.study.spec.specification import one_of
from mismeasure.study.study import Study

BLOCK_ENTRIES = 50_000  # draws times people


class PeopleDraws(NamedTuple):
    """Some of the people, with the parameters as (draw, scalar) and each true value as (draw, person)."""

    rows: Array
    scalars: Array
    values: dict[str, Array]


@dataclass(frozen=True, eq=False)
class People:
    """`study` is the fit's own or a replay, and `table` has all that their true values are conditioned on. Each person
    is known to have had no event by `since`."""

    sampled: Sampled
    study: Study
    table: Table
    since: Array
    shared: Mapping[str, Array]

    def blocks(self) -> Iterator[PeopleDraws]:
        posterior, points, links = self.sampled.posterior, self.sampled.points, self.table.links
        coordinates = posterior.target.coordinates
        if self.sampled.is_flexible:  # the first draws are as evenly spread
            points = points[: affordable(draw_cost(self.table, coordinates, posterior.target.resolution), ROW_BUDGET)]
        source, scalars = Noise(posterior, len(points), "rows").generator, coordinates.values(points)
        rows, most = bind_unlinked(self.table, coordinates), max(BLOCK_ENTRIES // len(points), 1)
        for chosen, group in groups_of(rows, frozenset(link.name for link in links), most):
            values = {
                k.name: self.shared[k.source][: len(points), np.asarray(k.index)[chosen]].astype(float) for k in links
            }
            yield PeopleDraws(
                chosen, scalars, values | draw_rows(group, scalars, values, posterior.target.resolution, source)
            )

    def by_time(self, figures: Array, times: Array, interval: Interval) -> pd.DataFrame:
        """From (kept row, time, figure), a table by the data's index and the time, with NaN for dropped rows."""
        rows, labels = self.study.rows, self.study.rows.source.labels
        table = np.full((len(labels), *figures.shape[1:]), np.nan)
        table[rows.kept] = figures
        levels = [labels.get_level_values(k).repeat(len(times)) for k in range(labels.nlevels)]
        index = pd.MultiIndex.from_arrays([*levels, pd.Index(np.tile(times, len(labels)), name="time")])
        return interval.table(table.reshape(len(index), -1), index)


def without_event(equation: Equation, entry: Array | float, exit: Array) -> Equation:
    """A hazard's equation for people who are followed over this span and have no event."""
    assert isinstance(equation.likelihood, HazardsLikelihood)
    return replace(equation, likelihood=replace(equation.likelihood, event=0.0, entry=entry), response=exit)


def as_fitted(sampled: Sampled) -> People:
    """The fit's own people, given all their data."""
    study = sampled.study
    return People(sampled, study, study.table, np.zeros(study.table.rows), {})


def people_so_far(sampled: Sampled, new: Any, readings: Any, since: Any, groups: str) -> People:
    """Given their readings, and that they had no event by `since`. Their outcomes are never read."""
    if not (joint := sampled.study.joint):
        if since is not None:
            raise ModelError("`since` needs a Trajectory. Without one, curves start from time zero.")
        found = predicting(sampled.study, sampled, new, readings, groups, lambda study: (study, True))
        table, shared = found.forecast.table, found.forecast.shared
        return People(sampled, found.study, table, np.zeros(table.rows), shared)
    one_of(groups, ("fitted", "new"), "`groups` option")
    if new is None and readings is not None:
        raise ModelError("Give the people whose `readings` these are, with a row for each.")
    study = sampled.study if new is None else _replayed(sampled.study, new, readings)
    assert study.joint is not None
    entry = _entry(study)
    alive = _alive_at(study, entry, since)
    _check_reach(sampled.study, alive)
    exit = np.where(alive > entry, alive, np.nan)
    hazards = (replace(h, equation=without_event(h.equation, entry, exit)) for h in study.joint.hazards)
    survived = [equation for hazard in hazards for equation in hazard.equations(joint.basis, exit)]
    names = {equation.name for equation in survived}
    equations = (*survived, *(equation for equation in study.table.equations if equation.name not in names))
    return People(sampled, study, replace(study.table, equations=equations), alive, {})


def _replayed(study: Study, new: Any, readings: Any) -> Study:
    """`readings` is one table for all the markers, or a dict of one for each that has been read."""
    assert study.joint is not None
    paths = study.joint.paths
    if readings is None:
        raise ModelError("Give these people's visits so far in `readings`, or readings={} if they have had none.")
    if not isinstance(readings, Mapping) or study.joint.by in readings:
        readings = dict.fromkeys(paths, readings)
    for name in readings:
        one_of(name, tuple(paths), "marker")
    replayed = study.replay(Respelt(Source(new, "the new data"), study.rows.source.used), readings)
    replayed.refuse_codes(study)
    for name, table in replayed.long_tables.items():
        (column,), allowed = paths[name].error.options["measured"], study.specification.allow_values
        refuse_codes(table, column, table.numeric[column], allowed, False, study.long_tables[name].numeric[column])
    return replayed


def _entry(study: Study) -> Array:
    """The law of the paths is that among people at their entry, so survival counts from there."""
    outcome = study.specification.formula.response.expression
    if not (isinstance(outcome, Special) and len(outcome.arguments) == 3):
        return np.zeros(study.table.rows)
    entry = study.scope.column(outcome.arguments[0])
    study.rows.frame.refuse(~(entry >= 0), "The time of entry is empty or negative", "Give each person's.")
    return entry


def _alive_at(study: Study, entry: Array, since: Any) -> Array:
    """By default at the last reading."""
    assert study.joint is not None
    frame, latest = study.rows.frame, entry.copy()
    for path in study.joint.paths.values():
        np.maximum.at(latest, path.visits.person, path.visits.time)
    if since is None:
        return latest
    alive = frame.number_or_column(since if isinstance(since, str) else number(since, "since"))
    remedy = "Give only the readings that were known by then."
    frame.refuse(~(alive >= latest), "`since` is empty, or comes before a reading or the entry,", remedy)
    return alive


def _check_reach(fitted: Study, alive: Array) -> None:
    if alive.max() > (last := float(np.nanmax(fitted.response.y))) * 1.001:
        raise DataError(
            f"A visit or `since` is at {alive.max():g}, beyond the fit's longest follow-up, {last:g}. Check its units."
        )
