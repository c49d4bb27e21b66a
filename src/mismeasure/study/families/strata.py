"""The strata of a Cox model."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mismeasure.arrays import Array
from mismeasure.study.data.columns import recode
from mismeasure.study.data.frames import Frame
from mismeasure.study.families.response import Response
from mismeasure.study.predictor.units import combine


@dataclass(frozen=True, eq=False)
class Strata:
    """`levels` are the combinations of `columns` that had an event in the fit."""

    columns: tuple[str, ...]
    levels: tuple[Any, ...]

    def of(self, frame: Frame) -> Array:
        """Each row's, or -1."""
        return recode(combine(frame, self.columns), self.levels) if self.columns else np.zeros(frame.rows, np.intp)

    def numbered(self, response: Response) -> Array:
        """Each row's, with any others numbered after them. Rows that are to be predicted cannot be in others."""
        frame, known = response.frame, self.of(response.frame)
        if not response.seen.any():
            frame.refuse(known < 0, "The stratum is not one that had an event in the fit", "Remove those rows.")
        if (known >= 0).all():
            return known
        return np.where(known < 0, len(self.levels) + combine(frame, self.columns).codes, known)


def learn_strata(response: Response) -> Strata:
    if not response.strata:
        return Strata((), ("",))
    codes, levels = combine(response.frame, response.strata)[:2]
    return Strata(response.strata, tuple(levels[k] for k in np.unique(codes[response.seen & (response.event == 1)])))
