"""What all plots share: the grid of panels, the colours, and labels that stay text and fit their space."""

import math
import textwrap
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mismeasure.arrays import Array

# From Okabe and Ito's palette, which people with any common colour blindness can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MAIN, CONTRAST, GUIDE = COLOURS[0], COLOURS[1], "#777777"
MOST_POINTS = 3000


def label(text: object, width: int = 34, lines: int = 3) -> str:
    """The text wrapped, with its middle cut out if it is too long, and never read as mathematics."""
    words, room = " ".join(str(text).split()), width * lines
    while len(wrapped := textwrap.wrap(_shortened(words, room), width)) > lines:
        room -= 2
    return "\n".join(wrapped).replace("$", r"\$")


def _shortened(text: str, room: int) -> str:
    return text if len(text) <= room else f"{text[: room // 2]}…{text[-(room // 2 - 1) :]}"


def panels(
    count: int, figure: Figure | None = None, *, columns: int = 3, size: tuple[float, float] = (3.6, 2.8)
) -> tuple[Figure, list[Axes]]:
    """`count` panels of `size` inches each, on an empty `figure` or else on a new one that pyplot manages."""
    if figure is None:
        from matplotlib import pyplot

        figure = pyplot.figure()
    rows = math.ceil(count / columns)
    columns = math.ceil(count / rows)
    figure.set_layout_engine("constrained")
    figure.set_size_inches(max(columns * size[0], 5.0), rows * size[1] + 0.4)
    axes = [figure.add_subplot(rows, columns, position + 1) for position in range(count)]
    for one in axes:
        one.spines[["top", "right"]].set_visible(False)
        one.tick_params(labelsize="small")
        one.locator_params(nbins=5)
    return figure, axes


def title(axes: Axes, text: object, width: int = 34) -> None:
    axes.set_title(label(text, width), fontsize="medium")


def legend(figure: Figure) -> None:
    """One legend under all the panels, with each label once."""
    entries = {text: handle for axes in figure.axes for handle, text in zip(*axes.get_legend_handles_labels())}
    if entries:
        columns = max(int(figure.get_figwidth() / (0.7 + 0.075 * max(map(len, entries)))), 1)
        figure.legend(entries.values(), entries, loc="outside lower center", ncols=columns, frameon=False)


def band(axes: Axes, x: Any, table: pd.DataFrame, colour: str = MAIN, name: str | None = None) -> None:
    """The medians of a summary as a line, and its 95% intervals as a band."""
    axes.fill_between(x, table["q2.5"], table["q97.5"], color=colour, alpha=0.2, linewidth=0)
    axes.plot(x, table["q50"], color=colour, label=name)


def intervals(
    axes: Axes, at: Any, table: pd.DataFrame, colour: str = MAIN, name: str | None = None, marker: str = "o"
) -> None:
    """The medians of a summary as points, and its 95% intervals as level bars at the heights `at`."""
    axes.hlines(at, table["q2.5"], table["q97.5"], color=colour, linewidth=2)
    axes.plot(table["q50"], at, marker, color=colour, label=name)


def guide(axes: Axes, *, x: float | None = None, y: float | None = None) -> None:
    """A line to read the results against, such as that of no effect."""
    for draw, value in ((axes.axvline, x), (axes.axhline, y)):
        if value is not None:
            draw(value, color=GUIDE, linewidth=0.8, linestyle="--", zorder=0)


def cloud(axes: Axes, x: Array, y: Array, colour: str = MAIN) -> None:
    """A scatter of points, fainter the more there are. Large sets are thinned, keeping the extremes."""
    kept = thinned(len(x))
    kept = np.union1d(kept, [f(values) for values in (x, y) for f in (np.argmin, np.argmax)]) if len(x) else kept
    alpha = float(np.clip(12 / math.sqrt(len(kept) + 1), 0.2, 0.9))
    axes.plot(x[kept], y[kept], "o", color=colour, alpha=alpha, markersize=3, markeredgewidth=0, rasterized=True)


def thinned(count: int, most: int = MOST_POINTS) -> Array:
    """At most `most` positions among `count`, the same on every run."""
    return np.sort(np.random.default_rng(0).choice(count, min(count, most), replace=False))


def ratio_scale(axes: Axes, which: str = "y") -> None:
    """A logarithmic axis with plain numbers on it. Call it once the data are drawn."""
    axes.set(**{f"{which}scale": "log"})
    axis = getattr(axes, f"{which}axis")
    low, high = axis.get_view_interval()
    steps = (1.0, 2.0, 5.0) if high / low < 300 else (1.0,)
    axis.set_major_locator(
        ticker.MaxNLocator(6, steps=[1, 2, 5, 10]) if high / low < 6 else ticker.LogLocator(subs=steps, numticks=7)
    )
    axis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
    axis.set_minor_locator(ticker.NullLocator())
