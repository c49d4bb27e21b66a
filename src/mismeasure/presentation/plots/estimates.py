"""Pictures of the parameters: corrected estimates beside naive ones, and marginals with their priors."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from mismeasure.presentation.plots import canvas


def plot_estimates(summary: pd.DataFrame, naive: pd.DataFrame | None, measure: str, figure: Figure | None) -> Figure:
    """Each row has an axis of its own, because coefficients come in different units."""
    columns = 1 if len(summary) <= 8 else 2
    figure, axes = canvas.panels(len(summary), figure, columns=columns, size=(7.0 if columns == 1 else 5.5, 0.72))
    figure.set_figheight(figure.get_figheight() + 0.5)
    for one, name in zip(axes, summary.index):
        if naive is None:
            canvas.intervals(one, [0.0], summary.loc[[name]])
        else:
            canvas.intervals(one, [0.4], summary.loc[[name]], name="corrected")
            canvas.intervals(
                one, [-0.4] * (name in naive.index), naive[naive.index == name], canvas.CONTRAST, "naive", "s"
            )
        canvas.guide(one, x=0)
        one.set(ylim=(-1, 1), yticks=[])
        one.set_ylabel(canvas.label(name, 26), rotation=0, ha="right", va="center")
        one.spines["left"].set_visible(False)
    figure.suptitle(f"Medians and 95% intervals of the {measure}", fontsize="medium")
    canvas.legend(figure)
    return figure


def plot_marginals(densities: Mapping[str, pd.DataFrame], figure: Figure | None) -> Figure:
    """Each table has the `posterior` and `prior` densities, by value."""
    figure, axes = canvas.panels(len(densities), figure, columns=3 if len(densities) <= 12 else 4, size=(3.0, 2.2))
    for one, (name, table) in zip(axes, densities.items()):
        one.fill_between(table.index, table["posterior"], color=canvas.MAIN, alpha=0.2, linewidth=0)
        one.plot(table.index, table["posterior"], color=canvas.MAIN, label="posterior")
        one.plot(table.index, table["prior"], "--", color=canvas.CONTRAST, label="prior")
        peak = np.clip(table["prior"].max(), table["posterior"].max(), 2 * table["posterior"].max())
        one.set(ylim=(-0.02 * peak, 1.05 * peak), yticks=[])
        one.locator_params(axis="x", nbins=4)
        one.spines["left"].set_visible(False)
        canvas.title(one, name, 30)
    canvas.legend(figure)
    return figure
