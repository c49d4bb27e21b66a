"""Estimates that are infinite, as that of a level without events is, while the others are finite.

The likelihood then rises for ever along some directions. One parameter for each, its pivot, is held so far out that
nothing more changes, and the rest are maximised as usual.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy import linalg

from mismeasure.arrays import Array
from mismeasure.estimators.optimise.surface import Surface
from mismeasure.inference import Mode

# One standard error from an ordinary maximum the log likelihood falls by a half, and on a runaway by nothing or by far.
LEAST_FALL, MOST_FALL = 0.05, 10.0
NO_FALL = 0.01
FURTHER = 2.0  # times the way already run, which takes a level's expected events from about 1e-3 to 1e-8
SLIGHT = 0.02  # of a direction: less is the error of the differences that measure it


@dataclass(frozen=True, eq=False)
class Runaway:
    """`held` has the pivots' values, and `directions` a column for each: how the others move with it.

    `limits` has where each parameter that moves ends up: infinite, or NaN if any value will do.
    """

    held: Mapping[str, float] = field(default_factory=dict)
    directions: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    limits: Mapping[str, float] = field(default_factory=dict)

    def __or__(self, other: "Runaway") -> "Runaway":
        return Runaway(
            {**other.held, **self.held}, {**other.directions, **self.directions}, {**other.limits, **self.limits}
        )

    def moves(self, names: list[str], weights: Array) -> Array:
        """Whether each row of `weights`, on these parameters, is a combination that has no finite estimate."""
        loads = np.array([[one.get(name, 0.0) for one in self.directions.values()] for name in names], ndmin=2)
        return (np.abs(weights @ loads) > SLIGHT * (np.abs(weights) @ np.abs(loads))).any(1)

    def marked(self, table: pd.DataFrame, ranges: Mapping[str, tuple[float, float]]) -> pd.DataFrame:
        """The summary in the order of `ranges`, in which an unbounded parameter's interval is all of its range."""
        table = table.reindex([name for name in ranges if name in table.index or name in self.limits])
        for name, limit in self.limits.items():
            table.loc[name] = [limit, np.inf, ranges[name][0], limit, ranges[name][1]]
        return table


def is_open(surface: Surface) -> Array:
    """The coordinates that can run away: an sd cannot, since its density would vanish."""
    free = surface.target.coordinates.free
    return np.isinf(surface.high) & np.array([free[j].kind != "sd" for j in surface.columns], bool)


def pivots_of(surface: Surface, start: tuple[Array, Array], mode: Mode) -> tuple[Array, Array]:
    """The pivots, and a point far out along their directions, from where a search has all but stalled.

    The directions are those axes of the covariance, relative to the rough one at the start, along which the log
    likelihood is nothing like a parabola.
    """
    origin, rough = start
    own, _, turn = np.linalg.svd(np.linalg.solve(rough, mode.basis))
    axes = mode.basis @ turn.T
    logs = surface.evaluate(mode.point + np.vstack([axes.T, -axes.T]), gradient=False)[0]
    falls, sizes = (mode.log - logs).reshape(2, -1), np.abs(axes) / np.linalg.norm(rough, axis=1)[:, None]
    chosen = ((falls.min(0) < LEAST_FALL) | (falls.max(0) > MOST_FALL)) & is_open(surface)[sizes.argmax(0)]
    if not chosen.any():
        return np.zeros(0, int), mode.point
    own = own[:, chosen]
    loads = (rough @ own) * (is_open(surface) / np.linalg.norm(rough, axis=1))[:, None]
    run = rough @ own @ own.T @ np.linalg.solve(rough, mode.point - origin)
    return linalg.qr(loads.T, mode="r", pivoting=True)[1][: chosen.sum()], mode.point + FURTHER * run


def describe(surface: Surface, start: tuple[Array, Array], pivots: Array, far: Array, root: Array) -> Runaway:
    """`far` is the maximum with the pivots held, and `root` a square root of the others' covariance V there.

    A pivot's direction is V times the derivative of the others' gradient in that pivot.
    """
    origin, unit = start[0], np.linalg.norm(start[1], axis=1)
    steps = 0.01 * np.diag(unit)[pivots]
    ahead, behind = np.split(surface.evaluate(far + np.vstack([steps, -steps]))[1], 2)
    directions = (steps + (ahead - behind) / 2 @ root @ root.T) / 0.01
    directions[np.abs(directions) < SLIGHT * np.maximum(np.linalg.norm(root, axis=1), unit)] = 0.0
    directions *= is_open(surface)
    run, moving = ((far - origin) / unit)[pivots] @ directions, np.flatnonzero(directions.any(0))
    # A parameter's side is in doubt if, further out still, it can as well come back beyond its start.
    back = (np.linalg.pinv(directions / unit) @ (directions / unit))[moving] * unit
    trials = far + 3 * run - 5 * back * (run[moving] / back[np.arange(len(moving)), moving])[:, None]
    centre, *logs = surface.evaluate(np.vstack([far, trials]), gradient=False)[0]
    sides = np.where(centre - np.array(logs) < NO_FALL, np.nan, np.copysign(np.inf, run[moving]))
    names, values = surface.names, surface.values(far)
    return Runaway(
        {names[j]: float(values[j]) for j in pivots},
        {names[j]: {names[k]: float(row[k]) for k in np.flatnonzero(row)} for j, row in zip(pivots, directions)},
        {names[j]: np.inf if surface.is_positive[j] else float(side) for j, side in zip(moving, sides)},
    )
