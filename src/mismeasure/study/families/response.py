"""The outcome's data, as a family sees them."""

from dataclasses import dataclass, field
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from mismeasure.arrays import Array
from mismeasure.exceptions import DataError
from mismeasure.study.data.frames import Frame


@dataclass(frozen=True, eq=False)
class Response:
    """`y` is the outcome or the exit time, and NaN in a row without one. The other columns are finite.

    `label` is the left of the formula, `strata` are the columns in its `strata(...)`, and `latent` names the true
    variable that an outcome with an error model stands for. It `shares_values` if its predictor holds a random
    effect or a true value that is common to several rows. An outcome that has `labels` holds their `scores_of`.
    """

    frame: Frame
    label: str
    y: Array
    event: Array
    entry: Array
    trials: Array
    offset: Array | None
    strata: tuple[str, ...]
    latent: str | None
    labels: tuple[Any, ...] = ()
    shares_values: bool = field(default=False, kw_only=True)

    @cached_property
    def seen(self) -> Array:
        return ~np.isnan(self.y)

    @property
    def offsets(self) -> Array:
        """Zeros if there is no offset."""
        return np.zeros(len(self.y)) if self.offset is None else self.offset

    def refuse(self, bad: Array, problem: str, remedy: str) -> None:
        """Raise a DataError that names the `bad` rows, if there are any: "The outcome 'y' <problem> in ..."."""
        self.frame.refuse(bad, f"The outcome {self.label!r} {problem}", remedy)

    def require_spread(self, values: Array) -> None:
        """Refuse an outcome for which these `values` are the same in every row."""
        if np.ptp(values[self.seen]) == 0:
            raise DataError(f"The outcome {self.label} is constant, so there is nothing to explain.")


def scores_of(labels: tuple[Any, ...]) -> Array:
    """Rising whole numbers count as themselves, and any other labels as 1, 2, ..."""
    are_whole = all(isinstance(label, Real) and float(label).is_integer() for label in labels)
    return np.array(labels, float) if are_whole and (np.diff(labels) > 0).all() else np.arange(1.0, len(labels) + 1)
