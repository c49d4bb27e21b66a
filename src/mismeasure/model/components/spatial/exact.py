"""The Matérn field at a few locations, from its own correlation function. It needs no mesh."""

from functools import lru_cache

import numpy as np
from scipy import linalg
from scipy.interpolate import CubicSpline
from scipy.spatial.distance import pdist, squareform

from mismeasure.arrays import Array
from mismeasure.model.components.gmrf.structure import Structure
from mismeasure.model.components.spatial.locations import Locations, correlation

KNOT_STEP = 0.6  # in the log of the range: the spline then errs by 3% in the worst direction, and 0.1% in most
FINER = 4  # points to a step, at which the determinant of the spline itself is found
SHORTEST = 0.2  # of the spacing: neighbours are independent by then
LONGEST = 30.0  # of the extent: beyond it the data can tell only sd / range
JITTER = 1e-8  # of the variance, for locations that all but coincide


class AtLocations:
    """The dense precision is found at a ladder of ranges, and a cubic spline in the log range joins the rungs. That
    makes it a weighted sum of fixed matrices. Each is scaled to a unit determinant first, which leaves little to vary.
    """

    def __init__(self, locations: Locations) -> None:
        self._locations = locations

    def nugget(self, range_: float) -> Array:
        return np.zeros(len(self._locations.points))

    def structure(self) -> Structure:
        locations, size = self._locations, len(self._locations.points)
        low, high = (
            np.log(SHORTEST * max(locations.spacing, 1e-4 * locations.extent)),
            np.log(LONGEST * locations.extent),
        )
        knots = np.linspace(low, high, int(np.ceil((high - low) / KNOT_STEP)) + 1)
        distances, matrices, levels = pdist(locations.space), np.empty((len(knots), size, size)), np.empty(len(knots))
        for k, knot in enumerate(knots):
            root = linalg.cholesky(squareform(correlation(distances, np.exp(knot))) + (1 + JITTER) * np.eye(size))
            inverse, levels[k] = linalg.cho_solve((root, False), np.eye(size)), -2 * np.log(np.diag(root)).mean()
            matrices[k] = (inverse + inverse.T) / (2 * np.exp(levels[k]))
        spline = CubicSpline(knots, np.column_stack([levels, np.eye(len(knots))]))

        fine = np.linspace(low, high, FINER * (len(knots) - 1) + 1)
        roots = (linalg.cholesky(np.tensordot(row[1:], matrices, 1), check_finite=False) for row in spline(fine))
        remainder = CubicSpline(fine, [2 * np.log(np.diag(root)).sum() for root in roots])

        @lru_cache(maxsize=256)
        def at(range_: float) -> tuple[Array, float]:
            """Past the last knot, the precision of all but the field's level grows as the square of the range."""
            inside = min(max(np.log(range_), low), high)
            row = spline(inside)
            level = row[0] + 2 * max(np.log(range_) - high, 0.0)
            return row[1:] * np.exp(level), float(size * level + remainder(inside))

        return Structure(list(matrices), lambda range_: at(range_)[0], lambda range_: at(range_)[1])
