"""What the plots of a joint fit show."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from mismeasure.analysis.export.plotting import MOST_CURVES
from mismeasure.analysis.joint.dynamic import path_table, risk_table
from mismeasure.analysis.joint.people import People, people_so_far
from mismeasure.analysis.predict.forecast import Sampled
from mismeasure.exceptions import ModelError
from mismeasure.options import refuse_unknown
from mismeasure.presentation.plots.prognosis import CurvePanel, plot_prognosis
from mismeasure.results.intervals import USUAL
from mismeasure.study import limits
from mismeasure.study.data.frames import Source


def plot_people(
    fit: Sampled,
    markers: Iterable[str],
    causes: Iterable[str],
    kind: str,
    new: Any,
    figure: Figure | None,
    options: dict[str, Any],
) -> Figure:
    """A panel for the chance of no event, for each cause's incidence, or for each marker's path."""
    refuse_unknown(kind, options, ("times", "readings", "since", "groups"))
    if new is None:
        raise ModelError(f"Give the people whose curves to draw, as in fit.plot({kind!r}, new, readings=visits).")
    limits.within(
        Source(new, "the new data").rows, MOST_CURVES, "people in a plot", f"fit.{kind} tabulates any number."
    )
    known = options.get("readings"), options.get("since"), options.get("groups", "fitted")
    people, times = people_so_far(fit, new, *known), options.get("times")
    if kind == "trajectory":
        panels = [_path(people, name, times) for name in markers]
    else:
        titles = {None: "probability of no event"} if kind == "survival" else dict(enumerate(causes))
        panels = [
            CurvePanel(
                title if cause is None else f"incidence of {title}",
                _ahead(people, risk_table(people, cause, times, USUAL)),
            )
            for cause, title in titles.items()
        ]
    return plot_prognosis(panels, _names(people), figure)


def _names(people: People) -> list[str]:
    frame, joint = people.study.rows.frame, people.study.joint
    if joint:
        ids = frame.categories(joint.by)
        return [f"{joint.by} {ids.levels[code]}" for code in ids.codes]
    return [str(name) if frame.labels.is_unique else f"{name} ({k + 1})" for k, name in enumerate(frame.labels)]


def _each(people: People, table: pd.DataFrame) -> list[pd.DataFrame]:
    table, size = table.set_axis(table.index.get_level_values(-1)), len(table) // people.table.rows
    return [table.iloc[k * size : (k + 1) * size].sort_index() for k in range(people.table.rows)]


def _ahead(people: People, table: pd.DataFrame) -> list[pd.DataFrame]:
    """Each curve from the time at which its person was last known to be free of events."""
    curves = []
    for curve, since in zip(_each(people, table), people.since):
        start = curve[curve.index <= since].tail(1)
        curves.append(pd.concat([start.set_axis([since] * len(start)), curve[curve.index > since]]))
    return curves


def _path(people: People, name: str, times: Any) -> CurvePanel:
    assert people.study.joint is not None
    path = people.study.joint.paths[name]
    visits, values = path.visits, np.exp(path.visits.value) if path.error.is_log else path.visits.value
    readings = [(visits.time[visits.person == k], values[visits.person == k]) for k in range(people.table.rows)]
    return CurvePanel(name, _each(people, path_table(people, name, times, USUAL)), readings, path.error.is_log)
