"""Pictures of the true values against what was measured."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mismeasure.arrays import Array
from mismeasure.presentation.plots import canvas

MOST_BARS = 60


class TruePanel(NamedTuple):
    """A true variable's summary for each unit, beside what a naive analysis would use, which is NaN if nothing."""

    name: str
    truth: pd.DataFrame
    measured: Array
    description: str
    is_binary: bool
    is_log: bool


class LevelsPanel(NamedTuple):
    """A factor's probabilities, a column for each level, and whether each unit was recorded at each level."""

    name: str
    truth: pd.DataFrame
    recorded: Array


def plot_true_values(comparisons: Sequence[TruePanel | LevelsPanel], figure: Figure | None) -> Figure:
    figure, axes = canvas.panels(len(comparisons), figure, size=(5.5, 3.8) if len(comparisons) == 1 else (4.0, 3.4))
    for one, comparison in zip(axes, comparisons):
        if isinstance(comparison, LevelsPanel):
            _shares(one, comparison)
            continue
        is_unknown = comparison.truth["sd"].to_numpy() > 0
        if comparison.is_binary or (is_unknown.any() and np.isnan(comparison.measured[is_unknown]).all()):
            _histograms(one, comparison, is_unknown)
        else:
            _against_measured(one, comparison)
    return figure


def _shares(axes: Axes, panel: LevelsPanel) -> None:
    """Each level's share as recorded, beside its true share in all units and in the ones with no record."""
    has_record, positions = panel.recorded.any(1), np.arange(panel.truth.shape[1])
    groups = {"as recorded": panel.recorded[has_record], "true, in all": panel.truth.to_numpy()}
    groups |= {"true, where not measured": panel.truth.to_numpy()[~has_record]}
    for k, ((name, rows), colour) in enumerate(zip(groups.items(), (canvas.CONTRAST, canvas.MAIN, canvas.COLOURS[2]))):
        if len(rows):
            axes.bar(positions + 0.27 * (k - 1), rows.mean(0), 0.27, color=colour, label=name)
    axes.set_xticks(positions, [canvas.label(str(level), 12) for level in panel.truth.columns])
    axes.set(xlabel=canvas.label(panel.name, 40), ylabel="share")
    axes.margins(y=0.3)
    axes.legend(frameon=False, fontsize="small")


def _against_measured(axes: Axes, comparison: TruePanel) -> None:
    has_value = ~np.isnan(comparison.measured)
    measured, truth = comparison.measured[has_value], comparison.truth[has_value]
    canvas.cloud(axes, measured, truth["q50"].to_numpy())
    some = canvas.thinned(len(measured), MOST_BARS)
    ends = (truth[column].to_numpy()[some] for column in ("q2.5", "q97.5"))
    axes.vlines(measured[some], *ends, color=canvas.MAIN, alpha=0.35, linewidth=0.8, label="95% interval of some")
    span = [measured.min(), measured.max()]
    axes.plot(span, span, "--", color=canvas.CONTRAST, linewidth=1, label="no correction")
    for which in "xy" if comparison.is_log else "":
        canvas.ratio_scale(axes, which)
    axes.set(xlabel=canvas.label(comparison.description, 40), ylabel=canvas.label(f"true {comparison.name}", 30))
    axes.legend(frameon=False, fontsize="small", loc="upper left")


def _histograms(axes: Axes, comparison: TruePanel, is_unknown: Array) -> None:
    """The posterior means, apart for each reading of a binary variable and for units with no measurement."""
    means, measured = comparison.truth["mean"].to_numpy(), comparison.measured
    groups = {"not measured": is_unknown & np.isnan(measured)}
    if comparison.is_binary:
        groups |= {f"read as {value}": is_unknown & (measured == value) for value in (0, 1)}
    else:
        groups["measured"] = ~np.isnan(measured)
    edges = np.linspace(0, 1, 26) if comparison.is_binary else np.histogram_bin_edges(means, 25)
    for (name, chosen), colour in zip(groups.items(), (canvas.COLOURS[2], canvas.MAIN, canvas.CONTRAST)):
        if chosen.any():
            axes.hist(means[chosen], edges.tolist(), color=colour, alpha=0.6, label=name)
    text = f"probability that {comparison.name}" if comparison.is_binary else f"mean of the true {comparison.name}"
    axes.set(xlabel=canvas.label(text, 40), ylabel="count")
    if axes.patches:
        axes.legend(frameon=False, fontsize="small")
