"""How a survey's sample was drawn, as the caller states it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mismeasure.arrays import Array
from mismeasure.exceptions import ModelError, suggest
from mismeasure.options import CheckedConstructor
from mismeasure.study.data.frames import Frame, not_binary
from mismeasure.study.formula.expressions import parse_expression
from mismeasure.study.formula.scope import Scope

LONELY = ("refuse", "adjust", "average", "certainty")


@dataclass(frozen=True)
class Survey(CheckedConstructor):
    """The design of a sample, for `fit(..., design=)`. Any part may be left out.

    weights: a column of sampling weights, on any scale, or an expression such as "1 / chance".
    strata, clusters: columns of labels. The clusters are the primary sampling units, and are nested in the strata, so
        their labels may repeat from one stratum to the next. With none, each row was drawn on its own.
    subgroup: a binary column or a test such as "age >= 20". Only those rows are fitted, but all stay in the design.
    fpc: a column with the share of each stratum's clusters that was drawn, or their number in the population.
    lonely: for a stratum with one cluster. "adjust" measures it from the overall mean, "average" gives it the average
        variance of the other strata, and "certainty" gives it none.
    """

    weights: str | None = None
    strata: str | None = None
    clusters: str | None = None
    subgroup: str | None = None
    fpc: str | None = None
    lonely: str = "refuse"

    def __post_init__(self) -> None:
        for option in ("weights", "strata", "clusters", "subgroup", "fpc"):
            if not isinstance(value := getattr(self, option), str | None):
                raise ModelError(f"Survey: `{option}` names a column of the data, and is not {type(value).__name__}.")
        if not isinstance(self.lonely, str) or self.lonely not in LONELY:
            raise ModelError(f"Unknown `lonely` option {self.lonely!r}. {suggest(self.lonely, LONELY)}")

    def raw_weights(self, frame: Frame) -> Array:
        return np.ones(frame.rows) if self.weights is None else evaluated(self.weights, frame)

    def left_out(self, frame: Frame) -> Iterator[tuple[Array, str]]:
        """The rows that are not fitted, by their reason. The design of all the others is checked."""
        chosen = np.ones(frame.rows) if self.subgroup is None else evaluated(self.subgroup, frame)
        remedy = "Give a column of 0 and 1, or a test such as 'age >= 20'."
        frame.refuse(not_binary(chosen), f"The subgroup {self.subgroup!r} is neither true nor false", remedy)
        yield chosen == 0, f"outside the subgroup {self.subgroup}"
        yield np.isnan(chosen), f"that may or may not be in the subgroup {self.subgroup}"
        weights, what = self.raw_weights(frame), f"The weight {self.weights!r}"
        remedy = "Give a weight of zero to rows that were not in this sample, or leave them out with `subgroup`."
        frame.refuse((chosen == 1) & np.isnan(weights), f"{what} is empty", remedy)
        frame.refuse((chosen == 1) & (weights < 0), f"{what} is negative", remedy)
        frame.refuse((chosen == 1) & np.isinf(weights), f"{what} is infinite", "Look for a division by zero.")
        for name in filter(None, (self.strata, self.clusters)):
            unplaced = (chosen == 1) & (weights > 0) & frame.empty(name)
            frame.refuse(unplaced, f"The design's column {name!r} is empty", "Fill those cells in.")
        yield (chosen == 1) & (weights == 0), "with a weight of zero"


def evaluated(text: str, frame: Frame) -> Array:
    """A column, or an expression in columns."""
    return np.asarray(Scope(frame).column(text if text in frame else parse_expression(text)), float)
