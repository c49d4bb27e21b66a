"""Maps of a field's posterior mean and sd."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from mismeasure.model.components.effect import Effect
from mismeasure.model.components.spatial.locations import as_pairs
from mismeasure.presentation.plots import canvas

MOST_MAPS = 6  # replicates and groups, evenly chosen from all


def plot_maps(name: str, table: pd.DataFrame, effect: Effect, figure: Figure | None) -> Figure:
    """`table` summarises a grid, and is indexed by any replicate and group and then by the two coordinates."""
    locations, longitude = as_pairs(effect.levels), effect.component.longitude
    *copies, across, up = table.index.names
    parts = list(table.groupby(copies, sort=False)) if copies else [((), table)]
    parts = [parts[k] for k in np.unique(np.linspace(0, len(parts) - 1, MOST_MAPS).round().astype(int))]
    if longitude == 1:
        across, up, locations = up, across, locations[:, ::-1]
    aspect = 1.0 if longitude is None else 1 / np.cos(np.radians(np.clip(locations[:, 1].mean(), -80, 80)))
    figure, axes = canvas.panels(2 * len(parts), figure, columns=2, size=(4.6, 3.8))
    shown = locations[canvas.thinned(len(locations))]
    for k, (copy, part) in enumerate(parts):
        for one, column, colours in zip(axes[2 * k :], ("mean", "sd"), ("viridis", "magma")):
            cells = part[column].droplevel(copies).unstack(across) if copies else part[column].unstack(across)
            limits = {"vmin": table[column].min(), "vmax": table[column].max()}
            image = one.pcolormesh(cells.columns, cells.index, cells, cmap=colours, rasterized=True, **limits)
            size = min(3.0, 40 / np.sqrt(len(shown)))
            one.plot(*shown.T, "o", color="white", markeredgecolor="black", markersize=size, markeredgewidth=size / 8)
            one.set(xlabel=canvas.label(across), ylabel=canvas.label(up), aspect=aspect)
            where = "".join(f", {title} {level}" for title, level in zip(copies, copy))
            canvas.title(one, f"{column} of {name}{where}")
            figure.colorbar(image, ax=one, shrink=0.8)
    return figure
