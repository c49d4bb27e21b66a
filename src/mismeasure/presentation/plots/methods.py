"""Pictures of several fits of one study, and of SIMEX's extrapolation."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from mismeasure.presentation.plots import canvas


def plot_side_by_side(tables: Mapping[str, pd.DataFrame], figure: Figure | None) -> Figure:
    """A panel for each parameter, whose table has a summary row for each fit."""
    height = 0.9 + 0.3 * max(map(len, tables.values()))
    figure, axes = canvas.panels(len(tables), figure, columns=2, size=(5.2, height))
    for one, (name, table) in zip(axes, tables.items()):
        heights = -np.arange(len(table))
        canvas.intervals(one, heights, table)
        one.set_yticks(heights, [canvas.label(text, 36, 1) for text in table.index])
        one.set_ylim(0.4 - len(table), 0.6)
        canvas.title(one, name)
    figure.suptitle("Estimates and 95% intervals", fontsize="medium")
    return figure


def plot_sensitivity(tables: Mapping[str, pd.DataFrame], varied: str, figure: Figure | None) -> Figure:
    """A panel for each parameter, whose table has a summary row for each assumed value of `varied`."""
    figure, axes = canvas.panels(len(tables), figure)
    for one, (name, table) in zip(axes, tables.items()):
        canvas.band(one, table.index, table)
        one.plot(table.index, table["q50"], "o", color=canvas.MAIN)
        one.set_xlabel(canvas.label(f"assumed {varied}"))
        canvas.title(one, name)
    figure.suptitle("Estimates and 95% intervals", fontsize="medium")
    return figure


def plot_simex(simulated: pd.DataFrame, curves: pd.DataFrame, summary: pd.DataFrame, figure: Figure | None) -> Figure:
    """A panel for each row of the summary. The other two tables have a column for each, and a row for each lambda."""
    figure, axes = canvas.panels(len(summary), figure)
    for one, (name, row) in zip(axes, summary.iterrows()):
        curve = curves[name]
        one.plot(curve[curve.index >= 0], color=canvas.MAIN)
        one.plot(curve.iloc[: np.count_nonzero(curve.index < 0) + 1], "--", color=canvas.MAIN)
        one.plot(simulated[name], "o", color=canvas.MAIN, label="mean of the refits")
        one.vlines(-1, row["q2.5"], row["q97.5"], color=canvas.CONTRAST, linewidth=2)
        one.plot(-1, row["mean"], "s", color=canvas.CONTRAST, label="SIMEX, with its 95% interval")
        one.set_xlabel("lambda: added error variance")
        canvas.title(one, name)
    canvas.legend(figure)
    return figure
