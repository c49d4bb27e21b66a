"""Pictures of what lies ahead of a few people."""

from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd
from matplotlib.figure import Figure

from mismeasure.arrays import Array
from mismeasure.presentation.plots import canvas


class CurvePanel(NamedTuple):
    """For each person, a summary by time, and the times and values of any readings."""

    measure: str
    curves: Sequence[pd.DataFrame]
    readings: Sequence[tuple[Array, Array]] = ()
    is_log: bool = False


def plot_prognosis(panels: Sequence[CurvePanel], people: Sequence[str], figure: Figure | None) -> Figure:
    figure, axes = canvas.panels(len(panels), figure, size=(6.0, 3.8) if len(panels) == 1 else (4.0, 3.2))
    for one, panel in zip(axes, panels):
        for name, curve, colour in zip(people, panel.curves, canvas.COLOURS):
            canvas.band(one, curve.index, curve, colour, f" {canvas.label(name, 60, 2)}")  # a leading "_" would hide it
        for (times, values), colour in zip(panel.readings, canvas.COLOURS):
            one.plot(times, values, "o", color=colour, markersize=4)
        if panel.is_log:
            canvas.ratio_scale(one)
        one.set(xlabel="time", ylabel=canvas.label(panel.measure, 28, 2))
    canvas.legend(figure)
    return figure
