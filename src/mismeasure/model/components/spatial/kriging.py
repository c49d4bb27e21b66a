"""The law of a Matérn field at new points, given its values at the fitted locations."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy import linalg
from scipy.spatial.distance import cdist, pdist, squareform

from mismeasure.arrays import Array
from mismeasure.model.components.spatial.exact import JITTER
from mismeasure.model.components.spatial.locations import Locations, correlation

NEIGHBOURS = 24  # the nearest locations screen off the rest
MOST_KNOWN = 250  # locations in one system of equations
RANGE_STEP = 0.3  # in the log of the range: the weights change slowly, and are linear between such steps


@dataclass(frozen=True, eq=False)
class Kriging:
    """`nugget(range)` is the variance of what each location's value holds apart from the smooth field."""

    locations: Locations
    nugget: Callable[[float], Array]

    def __call__(self, points: Array, values: Array, ranges: Array) -> tuple[Array, Array]:
        """The mean, and the variance at sd = 1, as (draw, point), from draws of the values and of the range."""
        space, known = self.locations.embed(points), self.locations.space
        mean, variance = np.zeros((2, len(values), len(points)))
        steps = np.log(ranges / ranges.min()) / RANGE_STEP
        everywhere = len(known) <= MOST_KNOWN
        near = self.locations.tree.query(space, min(NEIGHBOURS, len(known)))[1]
        for chosen in [np.arange(len(points))] if everywhere else _tiles(space, near, np.arange(len(points))):
            used = np.arange(len(known)) if everywhere else np.unique(near[chosen])
            among, across = pdist(known[used]), cdist(known[used], space[chosen])
            for knot in np.union1d(np.floor(steps), np.ceil(steps)):
                range_, draws = ranges.min() * np.exp(knot * RANGE_STEP), np.flatnonzero(np.abs(steps - knot) < 1)
                matrix = squareform(correlation(among, range_)) + np.diag(1 + JITTER + self.nugget(range_)[used])
                ties = correlation(across, range_)
                weights = linalg.cho_solve(linalg.cho_factor(matrix), ties)
                share, at = 1 - np.abs(steps[draws, None] - knot), np.ix_(draws, chosen)
                mean[at] += share * (values[np.ix_(draws, used)] @ weights)
                variance[at] += share * np.log(np.maximum(1 - (weights * ties).sum(0), JITTER))
        return mean, np.exp(variance)


def _tiles(space: Array, near: Array, chosen: Array) -> Iterator[Array]:
    """Halve a set of points along its longest side until their neighbours are few enough to share one system."""
    if len(np.unique(near[chosen])) <= MOST_KNOWN:
        yield chosen
        return
    order = np.argsort(space[chosen, np.ptp(space[chosen], axis=0).argmax()])
    for half in np.array_split(chosen[order], 2):
        yield from _tiles(space, near, half)
