"""The piecewise-constant baseline hazard of a Cox model."""

from dataclasses import dataclass

import numpy as np

from mismeasure.arrays import Array
from mismeasure.model.default_priors import level_prior
from mismeasure.model.likelihoods import CoxLikelihood
from mismeasure.model.priors import GaussianPrior
from mismeasure.study import limits
from mismeasure.study.families.response import Response
from mismeasure.study.families.strata import Strata, learn_strata

MOST_PIECES = 50  # under "auto", in all strata together


@dataclass(frozen=True, eq=False)
class Baseline:
    """`knots` has an entry for each of the `strata`, and `priors` one for each piece."""

    strata: Strata
    knots: tuple[Array, ...]
    priors: dict[str, GaussianPrior]

    def likelihood(self, response: Response) -> tuple[CoxLikelihood, Array]:
        """Follow-up ends at a stratum's last event: as in the partial likelihood, what comes later says nothing."""
        stratum = self.strata.numbered(response)
        stratum = np.where(stratum < len(self.knots), stratum, -1)
        time = np.minimum(response.y, np.array([*(knots[-1] for knots in self.knots), 0.0])[stratum])
        time[time <= response.entry] = np.nan
        return CoxLikelihood(self.knots, np.maximum(stratum, 0), event=response.event, entry=response.entry), time


def learn_baseline(response: Response, pieces: int | None) -> Baseline:
    """With None, a stratum's pieces number about twice the cube root of its events."""
    strata = learn_strata(response)
    limits.within(len(strata.levels), limits.STRATA, "strata for a baseline of constant pieces", "Leave out `pieces`.")
    codes, is_event = strata.of(response.frame), response.seen & (response.event == 1)
    wanted = 2 * np.cbrt(np.bincount(codes[is_event]))
    wanted *= min(1.0, MOST_PIECES / wanted.sum())
    offset = float(response.offsets[response.seen].mean())
    knots, priors = [], dict[str, GaussianPrior]()
    for stratum, level in enumerate(strata.levels):
        rows = response.seen & (codes == stratum)
        entry, time, events = response.entry[rows], response.y[rows], response.y[rows & is_event]
        knots.append(place_knots(events, entry.min(), pieces or int(np.ceil(wanted[stratum]))))
        rates = _crude_rates(knots[-1], entry, time, events)
        label = f"{level}," if strata.columns else ""
        centres = enumerate(np.log(rates) - offset, 1)
        priors |= {f"baseline[{label}{k}]": level_prior(float(centre), 1.0) for k, centre in centres}
    return Baseline(strata, tuple(knots), priors)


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
