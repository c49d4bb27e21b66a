"""First guesses of a solution that moves smoothly with a point, from its values at the latest points."""

from typing import NamedTuple

import numpy as np

from mismeasure.arrays import Array

ENTRIES = 2_000_000  # in all the solutions that are kept
FURTHEST = 30.0  # the largest sum of absolute weights with which they are extrapolated
FLAT = 1e-6  # a direction in which the points spread this much less than in another has no slope


class WarmStarts(NamedTuple):
    """The `solutions` at some `points`. With none, the guess is zero."""

    points: Array
    solutions: Array

    def adding(self, points: Array, solutions: Array) -> "WarmStarts":
        kept = max(min(4 * points.shape[1] + 16, ENTRIES // solutions.shape[1]), 2)
        pairs = (self.points, points), (self.solutions, solutions)
        return WarmStarts(*(np.concatenate([old, new[-kept:]])[-kept:] for old, new in pairs))

    def guess(self, points: Array) -> Array:
        """The solution at the nearest point, moved along the plane that fits them all."""
        if not len(self.points):
            return np.zeros((len(points), self.solutions.shape[1]))
        centre, scale = self.points.mean(0), self.points.std(0) + 1e-9 * np.abs(self.points).max(0) + 1e-100
        known, new = (self.points - centre) / scale, (points - centre) / scale
        nearest = np.nan_to_num((known**2).sum(1) - 2 * new @ known.T).argmin(1)
        inverse = np.linalg.pinv(known, FLAT)
        inverse -= inverse.mean(1, keepdims=True)
        weights = np.nan_to_num((new - known[nearest]) @ inverse)
        moves = weights * (FURTHEST / np.maximum(np.abs(weights).sum(1, keepdims=True), FURTHEST)) @ self.solutions
        return self.solutions[nearest] + moves
