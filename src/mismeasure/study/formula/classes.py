"""Functions of a true factor, whose latent is the position of its level."""

from dataclasses import dataclass

import numpy as np

from mismeasure.arrays import Array, Numeric

UNMEASURED = -1.0  # the rough value of the latent where nothing says which level it has


@dataclass(frozen=True)
class ByClass:
    """The entry of `values` for each class. The last is for UNMEASURED, and is an average of the others."""

    values: tuple[float, ...]

    def __call__(self, latent: Numeric) -> Array:
        return np.array(self.values)[np.asarray(latent).astype(np.intp)]


@dataclass(frozen=True)
class IsLevel:
    """1 at `value`, and 0 at the factor's other `values`. A row with none of them counts as the level's `share`."""

    value: float
    values: tuple[float, ...]
    share: float

    def __call__(self, factor: Numeric) -> Array:
        return np.where(np.isin(factor, self.values), factor == self.value, self.share + 0 * factor)


def level_values(levels: tuple) -> tuple[float, ...]:
    """The numbers that a formula sees: numeric codes as they are, and the position of a label."""
    return tuple(map(float, range(len(levels)) if isinstance(levels[0], str) else levels))
