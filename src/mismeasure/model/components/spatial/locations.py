"""Points on a plane or on the Earth.

A point is held as one complex number, first + i second, so that points can be sorted and looked up like any levels.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import special
from scipy.spatial import KDTree

from mismeasure.arrays import Array
from mismeasure.exceptions import DataError
from mismeasure.model.components.base import as_numbers
from mismeasure.model.likelihoods.base import refuse_rows

EARTH_RADIUS = 6371.0  # km
SPACING_NEIGHBOURS = 8  # enough that a few near-duplicates do not set the spacing
POLE_CANDIDATES = 500


def as_points(coordinates: Any, what: str) -> Array:
    """From an array, a table or a dict with two columns."""
    table = as_numbers(pd.DataFrame(coordinates) if isinstance(coordinates, dict) else coordinates, what)
    if table.ndim != 2 or table.shape[1] != 2:
        raise DataError(f"{what} must have a row for each point and two columns, not the shape {table.shape}.")
    refuse_rows(~np.isfinite(table.sum(1)), f"{what} are empty or infinite")
    return table[:, 0] + 1j * table[:, 1]


def as_pairs(points: Array) -> Array:
    return np.column_stack([points.real, points.imag])


def correlation(distance: Array, range_: float) -> Array:
    """x K_1(x) with x = sqrt(8) distance / range: the Matérn correlation of smoothness one."""
    scaled = np.maximum(distance * (8**0.5 / range_), 1e-100)
    return scaled * special.k1(scaled)


@dataclass(frozen=True, eq=False)
class Locations:
    """Distinct points. On the Earth, `longitude` says which of their two coordinates that is."""

    points: Array
    longitude: int | None = None

    def embed(self, points: Array) -> Array:
        """Coordinates in which distance is Euclidean: on the Earth, km in three dimensions."""
        pairs = as_pairs(points)
        if self.longitude is None:
            return pairs
        if (np.abs(pairs[:, [self.longitude, 1 - self.longitude]]) > [360, 90]).any():
            raise DataError(
                "The coordinates were taken for longitude and latitude, but some lie beyond 360 or 90 degrees. "
                "For coordinates on a plane, say lonlat=False."
            )
        east, north = np.radians(pairs[:, self.longitude]), np.radians(pairs[:, 1 - self.longitude])
        return EARTH_RADIUS * np.column_stack(
            [np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)]
        )

    @cached_property
    def space(self) -> Array:
        return self.embed(self.points)

    @cached_property
    def tree(self) -> KDTree:
        return KDTree(self.space)

    @cached_property
    def extent(self) -> float:
        """The diameter of the circle about the points' mean that holds them all."""
        return 2 * float(np.linalg.norm(self.space - self.space.mean(0), axis=1).max())

    @cached_property
    def spacing(self) -> float:
        """The side of the square that a typical point has to itself."""
        count = min(SPACING_NEIGHBOURS, len(self.points) - 1)
        return float(np.median(self.tree.query(self.space, [count + 1])[0]) * (np.pi / count) ** 0.5)

    def flatten(self, points: Array) -> Array:
        """Positions on a plane. The Earth is projected stereographically, which keeps angles, so the SPDE on the
        sphere is that on the plane with its areas rescaled."""
        if self.longitude is None:
            return as_pairs(points - self.points.mean())
        turned = self.embed(points) @ self._frame.T
        return 2 * turned[:, 1:] / (1 - turned[:, :1] / EARTH_RADIUS)

    def stretch(self, plane: Array) -> Array:
        """The true length of a unit step at these positions on the plane."""
        return 1 / (1 + (self.longitude is not None) * (plane**2).sum(1) / (2 * EARTH_RADIUS) ** 2)

    @cached_property
    def _frame(self) -> Array:
        """Three orthonormal rows. The first is the projection's pole, in the emptiest part of the globe."""
        steps = np.arange(POLE_CANDIDATES) + 0.5
        height, turn = 1 - 2 * steps / POLE_CANDIDATES, np.pi * (1 + 5**0.5) * steps
        candidates = np.column_stack([*(np.sqrt(1 - height**2) * f(turn) for f in (np.cos, np.sin)), height])
        pole = candidates[self.tree.query(EARTH_RADIUS * candidates)[0].argmax()]
        return np.vstack([pole, np.linalg.svd(pole[None])[2][1:]])
