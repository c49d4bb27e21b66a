"""Who is at risk at each event time of each stratum, and sums over that in time linear in the rows."""

from functools import cached_property

import numpy as np

from mismeasure.arrays import Array


class RiskSets:
    """The distinct event times, stratum after stratum. A row is at risk at those after its entry, up to its exit.

    `times`, `strata` and `events` have an entry for each event time. `exit` and `entry` have one for each row: the
    number, from one, of the last event time of its stratum by then, or zero. A row whose `time` is NaN takes no part.
    With sampling `weights`, `events` are totals of them. `counts` are then the equally precise numbers of events.

    Under `efron`, a time with d events is listed d times with one event each, and at the j-th of those, from zero, the
    rows that then fail are at risk with the weight 1 - j / d.
    """

    def __init__(
        self, stratum: Array, entry: Array, time: Array, event: Array, weights: Array | None = None, efron: bool = False
    ) -> None:
        seen, stratum = ~np.isnan(time), stratum.astype(np.int64)
        self.failed = seen & (event == 1)
        self._clock = np.unique(time[self.failed])
        keys, self._tie, tied = np.unique(
            self._key(stratum[self.failed], time[self.failed]), return_inverse=True, return_counts=True
        )
        shares = np.ones(len(self._tie)) if weights is None else weights[self.failed]
        totals, squares = (np.bincount(self._tie, shares**k, len(keys)) for k in (1, 2))
        self._copies = copies = tied if efron else np.ones_like(tied)
        self._keys, self._first_copies = np.repeat(keys, copies), copies.cumsum() - copies
        self.events, self.counts = (np.repeat(values / copies, copies) for values in (totals, totals**2 / squares))
        self.strata, ticks = np.divmod(self._keys, len(self._clock) + 1)
        self.times, self.size = self._clock[ticks - 1], len(ticks)
        self._present = 1 - (np.arange(self.size) - np.repeat(self._first_copies, copies)) / np.repeat(copies, copies)
        self._is_split = self.size > len(keys)
        self.exit, self.entry = (np.where(seen, self.last_by(stratum, end), 0) for end in (time, entry))
        self._starts = np.full(stratum.max() + 1, np.inf)
        np.minimum.at(self._starts, stratum[seen], entry[seen])
        self._is_delayed = bool(self.entry.any())
        _, self.firsts, self.lengths = np.unique(self.strata, return_index=True, return_counts=True)
        self._blocks = _padded_runs(self.firsts + 1, self.lengths)

    def _key(self, stratum: Array, time: Array) -> Array:
        return stratum * (len(self._clock) + 1) + np.searchsorted(self._clock, time, "right")

    def last_by(self, stratum: Array, time: Array) -> Array:
        """The number, from one, of the stratum's last event time that is not after this time, or zero."""
        number = np.searchsorted(self._keys, self._key(stratum.astype(np.int64), time), "right")
        return np.where(np.append(-1, self.strata)[number] == stratum, number, 0)

    def running(self, values: Array, backwards: bool = False) -> Array:
        """Running totals within each stratum of (batch, event time) values, after a first column of zeros.

        Each stratum is summed apart, since one total for all would lose those whose values are small.
        """
        totals = np.zeros((len(values), self.size + 1))
        totals[:, 1:] = values
        if len(self.firsts) == 1:
            view = totals[:, :0:-1] if backwards else totals[:, 1:]
            np.cumsum(view, axis=1, out=view)
            return totals
        for block in self._blocks:
            at = block[:, ::-1] if backwards else block
            totals[:, at] = totals[:, at].cumsum(-1)
            totals[:, 0] = 0.0
        return totals

    def over_follow_up(self, values: Array, power: int = 1) -> Array:
        """For each row, the sum of the values at the event times when it is at risk, by this power of its weight."""
        totals = self.running(values)
        sums = totals[:, self.exit] - totals[:, self.entry] if self._is_delayed else totals[:, self.exit]
        if self._is_split:
            sums[:, self.failed] -= self._by_tie(values * (1 - self._present**power))[:, self._tie]
        return sums

    def over_risk_set(self, values: Array, power: int = 1) -> Array:
        """For each event time, the sum of the values of the rows that are at risk, by this power of their weights."""
        values = np.where(self.exit > self.entry, values, 0.0)
        changes = _sums_by(self.exit, values, self.size + 1)
        if self._is_delayed:
            changes -= _sums_by(self.entry, values, self.size + 1)
        sums = self.running(changes[:, 1:], True)[:, 1:]
        if self._is_split:
            failing = _sums_by(self._tie, values[:, self.failed], len(self._copies))
            sums -= np.repeat(failing, self._copies, 1) * (1 - self._present**power)
        return sums

    def at_events(self, values: Array) -> Array:
        """For each row, the mean value at the time of its own event, or zero if it had none."""
        own = np.zeros((*values.shape[:-1], len(self.failed)))
        own[..., self.failed] = (self._by_tie(values) / self._copies)[..., self._tie]
        return own

    def _by_tie(self, values: Array) -> Array:
        return np.add.reduceat(values, self._first_copies, -1)

    @cached_property
    def log_spacings(self) -> Array:
        """The log of the time that each jump stands for, which turns it into a hazard.

        Neighbouring event times are pooled into pieces, about twice the cube root of their number. A piece's length is
        shared among all its events but one, so that no event is credited with having predicted itself.
        """
        times, strata = self.times[self._first_copies], self.strata[self._first_copies]
        first = np.searchsorted(strata, strata)
        rank, length = np.arange(len(times)) - first, np.searchsorted(strata, strata, "right") - first
        piece = first + rank * np.minimum(np.ceil(2 * np.cbrt(length)), (length + 1) // 2).astype(int) // length
        widths = np.bincount(piece, times - np.where(rank > 0, np.roll(times, 1), self._starts[strata]))
        piece = np.repeat(piece, self._copies)
        return np.log(self.events * widths[piece] / np.maximum(np.bincount(piece, self.events)[piece] - 1, 0.5))


def _sums_by(number: Array, values: Array, size: int) -> Array:
    """For each member of the batch, the sum of the values that have each number."""
    at = size * np.arange(len(values))[:, None] + number
    return np.bincount(at.ravel(), values.ravel(), len(values) * size).reshape(len(values), size)


def _padded_runs(starts: Array, lengths: Array) -> list[Array]:
    """Runs of positions as the rows of a few tables, each padded with zeros to less than twice its length."""
    sizes, tables = np.ceil(np.log2(lengths)), []
    for size in np.unique(sizes[sizes > 0]):
        own = sizes == size
        steps = np.arange(lengths[own].max())
        tables.append(np.where(steps < lengths[own, None], starts[own, None] + steps, 0))
    return tables
