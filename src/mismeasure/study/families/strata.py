"""The strata of a Cox model."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mismeasure.arrays import Array
from mismeasure.study import limits
from mismeasure.study.data.columns import recode
from mismeasure.study.data.frames import Frame
from mismeasure.study.families.response import Response
from mismeasure.study.predictor.units import combine

LEAST_EVENTS = 30  # of a stratum whose level is a parameter: with fewer it is skewed, and costs more than it gains


@dataclass(frozen=True, eq=False)
class Strata:
    """`levels` are the combinations of `columns` that had an event in the fit, and `events` how many."""

    columns: tuple[str, ...]
    levels: tuple[Any, ...]
    events: Array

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

    def with_own_level(self, stratum: Array) -> tuple[list[str], Array]:
        """Labels for the levels of the baseline, and each row's. The largest strata have one each, and the rest share
        the last."""
        largest = np.argsort(-self.events, kind="stable")[: limits.STRATA if len(self.levels) > 1 else 0]
        own = np.sort(largest[self.events[largest] >= LEAST_EVENTS])
        labels = [f"{self.levels[k]},level" for k in own] + ["level"] * (len(own) < len(self.levels))
        return labels, np.where(np.isin(stratum, own), np.searchsorted(own, stratum), len(labels) - 1)


def learn_strata(response: Response) -> Strata:
    failed = response.seen & (response.event == 1)
    if not response.strata:
        return Strata((), ("",), np.array([failed.sum()]))
    codes, levels = combine(response.frame, response.strata)[:2]
    present, events = np.unique(codes[failed], return_counts=True)
    return Strata(response.strata, tuple(levels[k] for k in present), events)
