import numpy as np
from matplotlib.figure import Figure

from mismeasure.presentation.plots import canvas


def test_a_long_label_keeps_both_ends_within_its_space():
    lines = canvas.label("start " + "a_long_word " * 40 + "[T.end]", 20, 3).split("\n")
    assert len(lines) <= 3 and max(map(len, lines)) <= 20
    assert lines[0].startswith("start") and lines[-1].endswith("[T.end]")


def test_dollars_are_not_mathematics():
    figure, (axes,) = canvas.panels(1, Figure())
    canvas.title(axes, r"from $\nonsense{ to $")
    figure.draw_without_rendering()
    assert axes.get_title().count(r"\$") == 2


def test_a_large_cloud_is_thinned_and_keeps_its_extremes():
    x, y = np.random.default_rng(1).standard_normal((2, 50_000))
    _, (axes,) = canvas.panels(1, Figure())
    canvas.cloud(axes, x, y)
    drawn = axes.lines[0].get_ydata()
    assert len(drawn) <= canvas.MOST_POINTS + 4 and (drawn.min(), drawn.max()) == (y.min(), y.max())
