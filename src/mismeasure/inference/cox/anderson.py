"""Anderson's acceleration of a batch of fixed-point iterations x <- x + f(x)."""

import numpy as np

from mismeasure.arrays import Array

DEPTH = 6  # earlier steps that are mixed
RIDGE = 1e-8  # on the normal equations, once they are scaled to a unit diagonal


class Anderson:
    """The next x is the mix of recent x + f(x) whose mix of f(x) is least, in the norm with these `weights`."""

    def __init__(self, weights: Array) -> None:
        self._weights = weights
        self._last: tuple[Array, Array] | None = None
        self._changes: list[tuple[Array, Array]] = []

    def keep(self, chosen: Array) -> None:
        """Go on with only these members of the batch."""
        self._last = self._last and (self._last[0][chosen], self._last[1][chosen])
        self._changes = [(move[chosen], change[chosen]) for move, change in self._changes]

    def next(self, x: Array, f: Array, afresh: Array) -> Array:
        """The members marked `afresh` forget their history, and take a plain step."""
        plain = x + f
        if self._last:
            self._changes = [*self._changes[1 - DEPTH :], (plain - self._last[0], f - self._last[1])]
        self._last = plain, f
        if not self._changes:
            return plain
        for move, change in self._changes:
            move[afresh] = change[afresh] = 0.0
        moves, changes = (np.stack(arrays, 1) for arrays in zip(*self._changes))
        weighted = changes * self._weights
        gram = weighted @ changes.swapaxes(1, 2)
        gram += np.eye(len(self._changes)) * (RIDGE * gram + 1e-200)
        return plain - (np.linalg.solve(gram, weighted @ f[..., None]).swapaxes(1, 2) @ moves)[:, 0]
