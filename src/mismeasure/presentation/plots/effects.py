"""Pictures of latent components, level by level."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from mismeasure.presentation.plots import canvas

MOST_LABELS = 12


def plot_effects(tables: Mapping[str, pd.DataFrame], figure: Figure | None) -> Figure:
    """Medians and intervals: at their levels where those are numbers or dates, and otherwise in the table's order."""
    figure, axes = canvas.panels(len(tables), figure, columns=2, size=(5.0, 3.0))
    for one, (name, table) in zip(axes, tables.items()):
        table = table.iloc[canvas.thinned(len(table))]
        is_line = table.index.nlevels == 1 and getattr(table.index.dtype, "kind", "O") in "iufM"
        at = table.index.to_numpy() if is_line else np.arange(len(table))
        one.vlines(at, table["q2.5"], table["q97.5"], color=canvas.MAIN, alpha=0.4)
        one.plot(at, table["q50"], "o", color=canvas.MAIN, markersize=3)
        if not is_line:
            shown = np.unique(np.linspace(0, len(table) - 1, MOST_LABELS).round().astype(int))
            one.set_xticks(shown, [canvas.label(label, 14, 1) for label in table.index[shown]], rotation=90)
        canvas.guide(one, y=0)
        canvas.title(one, name)
    return figure
