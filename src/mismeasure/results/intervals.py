"""The level of an interval, and the columns of a summary at that level."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from mismeasure.arrays import Array
from mismeasure.exceptions import ModelError
from mismeasure.inference import PROBITS

HIGHEST = 0.9999  # marginals are tabulated a little beyond this


@dataclass(frozen=True)
class Interval:
    """An interval with equal tails."""

    level: float = 0.95

    def __post_init__(self) -> None:
        if not isinstance(self.level, Real) or not 0 < self.level <= HIGHEST:
            raise ModelError(f"`level` must lie between 0 and {HIGHEST}, as 0.9 does, not {self.level!r}.")

    @property
    def probabilities(self) -> Array:
        """Of its lower end, the median and its upper end."""
        return np.array([0.5 - self.level / 2, 0.5, 0.5 + self.level / 2])

    @property
    def scores(self) -> Array:
        return ndtri(self.probabilities)

    @property
    def columns(self) -> tuple[str, ...]:
        return ("mean", "sd", *(f"q{100 * probability:.6g}" for probability in self.probabilities))

    @property
    def ends(self) -> list[str]:
        """The names of their columns."""
        return list(self.columns[2::2])

    @property
    def title(self) -> str:
        return f"{100 * self.level:.6g}% interval"

    def read(self, quantiles: Array) -> Array:
        """The ends and the median, from rows of quantiles at `PROBITS`."""
        place = np.round(np.interp(self.scores, PROBITS, np.arange(len(PROBITS))), 9)
        below, above = quantiles[:, np.floor(place).astype(int)], quantiles[:, np.ceil(place).astype(int)]
        return below + (above - below) * (place % 1)

    def table(self, figures: Array, index: Any) -> pd.DataFrame:
        return pd.DataFrame(figures, index, pd.Index(self.columns), copy=False)


USUAL = Interval()
