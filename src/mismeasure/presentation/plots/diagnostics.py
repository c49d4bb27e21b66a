"""The pictures behind a fit's checks."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import betaincinv, ndtr, ndtri

from mismeasure.presentation.plots import canvas

MOST_BARS = 6


def plot_checks(
    residuals: Mapping[str, pd.DataFrame],
    replicates: Mapping[str, pd.DataFrame],
    priors: pd.DataFrame,
    figure: Figure | None = None,
) -> Figure:
    figure, axes = canvas.panels(2 * len(residuals) + len(replicates) + 1, figure, columns=2, size=(4.4, 3.0))
    free = iter(axes)
    for name, table in residuals.items():
        _normal_scores(next(free), name, table["residual"].to_numpy())
        _scatter(one := next(free), table["fitted"], table["residual"], has_limits=False)
        canvas.title(one, f"{name}: exposure residuals", 42)
        one.set(xlabel="fitted value", ylabel="residual")
    for name, table in replicates.items():
        _scatter(one := next(free), table["level"], table["difference"], has_limits=True)
        canvas.title(one, f"{name}: agreement of two measurements", 42)
        one.set(xlabel="level", ylabel="scaled difference")
    _shares(next(free), priors["share"].nlargest(MOST_BARS))
    return figure


def _normal_scores(axes: Axes, name: str, residuals: np.ndarray) -> None:
    """With the band that holds 95% of each order statistic of a normal sample."""
    size = len(residuals)
    ranks = np.unique((size * ndtr(np.linspace(-5, 5, 1000))).astype(int))
    scores = ndtri((ranks + 0.5) / size)
    low, high = (ndtri(betaincinv(ranks + 1, size - ranks, p)) for p in (0.025, 0.975))
    axes.fill_between(scores, low, high, color=canvas.GUIDE, alpha=0.25, linewidth=0)
    axes.plot(scores, np.sort(residuals)[ranks], "o", color=canvas.MAIN, markersize=2.5)
    canvas.title(axes, f"{name}: normality", 42)
    axes.set(xlabel="normal score", ylabel="residual")


def _scatter(axes: Axes, x: pd.Series, y: pd.Series, has_limits: bool) -> None:
    """With the mean in each of a few bins, and if asked the limits 1.96 standard deviations either side."""
    canvas.cloud(axes, x.to_numpy(), y.to_numpy())
    canvas.guide(axes, y=0)
    bins = np.ceil(x.rank(pct=True) * np.clip(len(x) // 40, 1, 8))
    centre, mean, sd = x.groupby(bins).median(), y.groupby(bins).mean(), y.groupby(bins).std()
    axes.plot(centre, mean, ".-", color=canvas.CONTRAST)
    for sign in (-1, 1) if has_limits else ():
        axes.plot(centre, mean + sign * 1.96 * sd, ".--", color=canvas.CONTRAST)


def _shares(axes: Axes, shares: pd.Series) -> None:
    """Names stand over their bars, where a long one takes no width from the other panels."""
    at = -np.arange(len(shares))
    axes.barh(at, 1.0, 0.3, color=canvas.GUIDE, alpha=0.15)
    axes.barh(at, shares, 0.3, color=canvas.MAIN)
    for height, (name, share) in zip(at, shares.items()):
        axes.text(0, height + 0.2, f"{canvas.label(name, 44, 1)}: {share:.0%}", fontsize="small", va="bottom")
    axes.set(xlim=(0, 1), ylim=(0.6 - max(len(shares), 4), 0.8), yticks=[], xlabel="share of the precision")
    axes.xaxis.set_major_formatter(ticker.PercentFormatter(1))
    axes.spines["left"].set_visible(False)
    canvas.title(axes, "Estimates that owe most to the priors", 42)
