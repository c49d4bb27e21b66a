"""The piecewise-constant baseline hazard of a Cox model."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mismeasure.arrays import Array
from mismeasure.model.default_priors import level_prior
from mismeasure.model.priors import GaussianPrior
from mismeasure.model.likelihoods import CoxLikelihood
from mismeasure.study import limits
from mismeasure.study.data.columns import recode
from mismeasure.study.data.frames import Frame
from mismeasure.study.families.response import Response
from mismeasure.study.predictor.units import combine

MOST_PIECES = 50  # by default, in all strata together


@dataclass(frozen=True, eq=False)
class Baseline:
    """`knots` has an entry for each of `levels`, the strata that have an event. `priors` has one for each piece."""

    columns: tuple[str, ...]
    levels: tuple[Any, ...]
    knots: tuple[Array, ...]
    priors: dict[str, GaussianPrior]

    def stratum(self, frame: Frame) -> Array:
        """Each row's, or -1 if it has no baseline."""
        return recode(combine(frame, self.columns), self.levels) if self.columns else np.zeros(frame.rows, np.intp)

    def indicators(self, frame: Frame) -> dict[str, Array]:
        stratum = self.stratum(frame)
        return {f"stratum {level}": (stratum == k).astype(float) for k, level in enumerate(self.levels)}

    def likelihood(self, response: Response) -> tuple[CoxLikelihood, Array]:
        """Follow-up ends at a stratum's last event: as in the partial likelihood, what comes later says nothing."""
        frame, stratum = response.frame, self.stratum(response.frame)
        if not response.seen.any():
            frame.refuse(stratum < 0, "The stratum is not one that had an event in the fit", "Remove those rows.")
        time = np.minimum(response.y, np.array([*(knots[-1] for knots in self.knots), 0.0])[stratum])
        time[time <= response.entry] = np.nan
        return CoxLikelihood(self.knots, np.maximum(stratum, 0), event=response.event, entry=response.entry), time


def learn_baseline(response: Response, pieces: int | None) -> Baseline:
    frame, columns = response.frame, response.strata
    codes, levels = combine(frame, columns)[:2] if columns else (np.zeros(frame.rows, np.intp), ("",))
    remedy = "For many small groups use a random effect, (1 | group)."
    limits.within(len(levels), limits.STRATA, "strata", remedy)
    is_event = response.seen & (response.event == 1)
    counts = np.bincount(codes[is_event], minlength=len(levels))
    wanted = 2 * np.cbrt(counts)
    wanted *= min(1.0, MOST_PIECES / wanted.sum())
    offset = float(response.offsets[response.seen].mean())
    knots, priors = [], dict[str, GaussianPrior]()
    for stratum in np.flatnonzero(counts):
        rows = response.seen & (codes == stratum)
        entry, time, events = response.entry[rows], response.y[rows], response.y[rows & is_event]
        knots.append(place_knots(events, entry.min(), pieces or int(np.ceil(wanted[stratum]))))
        rates = _crude_rates(knots[-1], entry, time, events)
        label = f"{levels[stratum]}," if columns else ""
        centres = enumerate(np.log(rates) - offset, 1)
        priors |= {f"baseline[{label}{k}]": level_prior(float(centre), 1.0) for k, centre in centres}
    return Baseline(columns, tuple(levels[k] for k in np.flatnonzero(counts)), tuple(knots), priors)


def place_knots(events: Array, start: float, pieces: int) -> Array:
    """Pieces end at event times, with about equally many events in each. Tied events are never split."""
    ends = np.unique(events)
    if len(ends) > pieces:
        ends = np.unique(np.quantile(events, np.arange(1, pieces + 1) / pieces, method="inverted_cdf"))
    return np.append(start, ends)


def _crude_rates(knots: Array, entry: Array, time: Array, events: Array) -> Array:
    """Events over time at risk in each piece."""

    def time_before_knots(ends: Array) -> Array:
        piece = np.searchsorted(knots, ends)
        totals, counts = (np.bincount(piece, weights, len(knots) + 1).cumsum()[:-1] for weights in (ends, None))
        return totals + knots * (len(ends) - counts)

    at_risk = np.diff(time_before_knots(time) - time_before_knots(entry))
    counts = np.bincount(np.searchsorted(knots, events), minlength=len(knots))[1:]
    return counts / np.maximum(at_risk, 1e-12 * at_risk.max())
