"""Pictures of a calibration: methods against each other before and after it, and its residuals."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mismeasure.inference import TAIL
from mismeasure.presentation.plots import canvas

KEYS = ["study", "method", "against", "stage"]
BINS, LEAST_IN_A_BIN = 8, 40


def _stages(pairs: pd.DataFrame, figure: Figure | None) -> tuple[Figure, list[tuple[Axes, tuple, pd.DataFrame]]]:
    """A row of panels for each pair of methods: before on the left, after on the right."""
    groups = pairs.groupby(KEYS, sort=False)
    figure, panels = canvas.panels(groups.ngroups, figure, columns=2, size=(3.8, 3.3))
    for axes, ((study, _, _, stage), _) in zip(panels, groups):
        canvas.title(axes, f"{study}: " * (pairs["study"].nunique() > 1) + f"{stage} calibration")
    return figure, [(axes, key, rows) for axes, (key, rows) in zip(panels, groups)]


def identity(pairs: pd.DataFrame, figure: Figure | None = None) -> Figure:
    """Each subject's mean by one method against that by another, with the line on which they would agree."""
    figure, panels = _stages(pairs, figure)
    for axes, (_, method, against, _), rows in panels:
        canvas.cloud(axes, rows["x"].to_numpy(), rows["y"].to_numpy())
        ends = np.quantile(rows[["x", "y"]], [0, 1])
        axes.plot(ends, ends, color=canvas.CONTRAST, linewidth=1, label="identity")
        axes.set(xlabel=canvas.label(against), ylabel=canvas.label(method), aspect="equal")
    canvas.legend(figure)
    return figure


def bland_altman(pairs: pd.DataFrame, agreement: pd.DataFrame, figure: Figure | None = None) -> Figure:
    """The difference of two methods against their mean. The two stages of a pair share their vertical scale."""
    figure, panels = _stages(pairs, figure)
    for (before, *_), (after, *_) in zip(panels[::2], panels[1::2]):
        after.sharey(before)
    figures = agreement.to_dict("index")
    for axes, key, rows in panels:
        canvas.cloud(axes, (rows["x"] + rows["y"]).to_numpy() / 2, (rows["y"] - rows["x"]).to_numpy())
        canvas.guide(axes, y=0)
        axes.axhline(figures[key]["difference"], color=canvas.CONTRAST, linewidth=1.2, label="mean difference")
        for limit in ("lower", "upper"):
            axes.axhline(figures[key][limit], color=canvas.CONTRAST, linestyle=":", label="95% limits of agreement")
        axes.set(xlabel="mean of the two", ylabel=canvas.label(f"{key[1]} minus {key[2]}"))
    canvas.legend(figure)
    return figure


def residuals(table: pd.DataFrame, figure: Figure | None = None) -> Figure:
    """Standardised residuals against fitted values. A bend in their mean says that the method is not linear, and a
    fan that its variance is not what the model says."""
    groups = table.groupby(["study", "method"], sort=False)
    figure, panels = canvas.panels(groups.ngroups, figure, columns=2 if groups.ngroups == 4 else 3)
    for axes, ((study, method), rows) in zip(panels, groups):
        canvas.title(axes, f"{study}: " * (table["study"].nunique() > 1) + str(method))
        canvas.cloud(axes, rows["fitted"].to_numpy(), rows["standardised"].to_numpy())
        for level in (-TAIL, 0, TAIL):
            canvas.guide(axes, y=level)
        at, mean, sd = np.transpose(list(_binned(rows)))
        axes.plot(at, mean, color=canvas.CONTRAST, label="local mean")
        for side in (-1, 1):
            axes.plot(at, mean + side * TAIL * sd, ":", color=canvas.CONTRAST, label="local mean ± 1.96 sd")
        axes.set(xlabel="predicted from the other methods", ylabel="standardised residual")
    canvas.legend(figure)
    return figure


def _binned(rows: pd.DataFrame) -> Iterator[tuple[float, float, float]]:
    values = rows.sort_values("fitted")[["fitted", "standardised"]].to_numpy()
    for part in np.array_split(values, np.clip(len(values) // LEAST_IN_A_BIN, 1, BINS)):
        yield part[:, 0].mean(), part[:, 1].mean(), part[:, 1].std()
