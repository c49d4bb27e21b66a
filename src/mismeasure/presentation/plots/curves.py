"""Pictures of dose-response and survival curves."""

from collections.abc import Mapping, Sequence
from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mismeasure.presentation.plots import canvas

MOST_TICKED_LEVELS = 12


def plot_curves(curves: Sequence[tuple[pd.DataFrame, bool]], figure: Figure | None) -> Figure:
    """Each table from `Fit.curve`, with whether its values are levels."""
    figure, axes = canvas.panels(len(curves), figure, size=(5.5, 3.6) if len(curves) == 1 else (3.6, 3.0))
    for one, (table, has_levels) in zip(axes, curves):
        if has_levels and (len(table) <= MOST_TICKED_LEVELS or table.index.dtype.kind not in "if"):
            _levels(one, table)
        else:
            canvas.band(one, table.index.sort_values(), table.sort_index())
        measure, reference = table.attrs["measure"], table.attrs["reference"]
        if reference is not None:
            canvas.guide(one, y=float(table.attrs["scale"] == "ratio"))
            measure += f" against {reference:g}" if isinstance(reference, float) else f" against {reference}"
        if table.attrs["scale"] == "ratio":
            canvas.ratio_scale(one)
        one.set(xlabel=canvas.label(table.index.name), ylabel=canvas.label(measure, 28, 2))
    return figure


def _levels(axes: Axes, table: pd.DataFrame) -> None:
    at = np.arange(len(table))
    axes.vlines(at, table["q2.5"], table["q97.5"], color=canvas.MAIN, linewidth=2 if len(at) < 40 else 0.5)
    axes.plot(at, table["q50"], "o", color=canvas.MAIN, markersize=6 if len(at) < 40 else 2)
    ticked, is_upright = (
        at[:: -(-len(at) // MOST_TICKED_LEVELS)],
        len(at) <= 4 or len("".join(map(str, table.index))) < 24,
    )
    names = [
        canvas.label(level, max(40 // len(at), 4), 3) if is_upright else canvas.label(level, 14, 1)
        for level in table.index[ticked]
    ]
    axes.set_xticks(ticked, names, rotation=0 if is_upright else 90)
    axes.set_xlim(-0.5, len(at) - 0.5)


def plot_survival(curves: Mapping[str, pd.DataFrame], figure: Figure | None) -> Figure:
    """Each table is a summary by time."""
    figure, (axes,) = canvas.panels(1, figure, size=(6.0, 3.8))
    for (name, table), colour in zip(curves.items(), cycle(canvas.COLOURS)):
        canvas.band(axes, table.index, table, colour, f" {canvas.label(name, 60, 2)}")  # a leading "_" would hide it
    axes.set(xlabel="time", ylabel="probability of no event", ylim=(None, 1.005))
    axes.margins(x=0)
    canvas.legend(figure)
    return figure
