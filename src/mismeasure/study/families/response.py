"""The outcome's data, as a family sees them."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from mismeasure.arrays import Array
from mismeasure.study.data.frames import Frame


@dataclass(frozen=True, eq=False)
class Response:
    """`y` is the outcome or the exit time, and NaN in a row without one. The other columns are finite.

    `label` is the left of the formula, `strata` are the columns in its `strata(...)`, and `latent` names the true
    variable that an outcome with an error model stands for. It `shares_values` if its predictor holds a random
    effect or a true value that is common to several rows.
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
