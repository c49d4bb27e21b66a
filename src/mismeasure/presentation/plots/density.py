"""The population's density of true values, beside that of their measurements."""

from collections.abc import Mapping

import pandas as pd
from matplotlib.figure import Figure

from mismeasure.presentation.plots import canvas


def plot_densities(tables: Mapping[str, pd.DataFrame], figure: Figure | None) -> Figure:
    figure, axes = canvas.panels(len(tables), figure, size=(5.5, 3.4) if len(tables) == 1 else (3.6, 2.8))
    for one, (name, table) in zip(axes, tables.items()):
        canvas.band(one, table.index, table, name="true values, with a 95% band")
        one.plot(table.index, table["measured"], color=canvas.CONTRAST, linestyle="--", label="one measurement")
        one.set(xlabel=canvas.label(name), ylabel="density", ylim=(0, None))
        one.margins(x=0)
    canvas.legend(figure)
    return figure
