"""Who is at risk at each event time of each stratum, and sums over that in time linear in the rows."""

from functools import cached_property

import numpy as np

from mismeasure.arrays import Array


class RiskSets:
    """The distinct event times, stratum after stratum. A row is at risk at those after its entry, up to its exit.

    `times`, `strata` and `events` have an entry for each event time. `exit` and `entry` have one for each row: the
    number, from one, of the last event time of its stratum by then, or zero. A row whose `time` is NaN takes no part.
    With sampling `weights`, `events` are totals of them. `counts` are then the equally precise numbers of events.
    """

    def __init__(self, stratum: Array, entry: Array, time: Array, event: Array, weights: Array | None = None) -> None:
        seen, stratum = ~np.isnan(time), stratum.astype(np.int64)
        self.failed = seen & (event == 1)
        self._clock = np.unique(time[self.failed])
        self._keys, counts = np.unique(self._key(stratum[self.failed], time[self.failed]), return_counts=True)
        self.strata, ticks = np.divmod(self._keys, len(self._clock) + 1)
        self.times, self.events, self.size = self._clock[ticks - 1], counts.astype(float), len(counts)
        self.exit, self.entry = (np.where(seen, self.last_by(stratum, end), 0) for end in (time, entry))
        self.counts = self.events
        if weights is not None:
            self.events, squares = (np.bincount(self.exit[self.failed] - 1, weights[self.failed] ** k) for k in (1, 2))
            self.counts = self.events**2 / squares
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

    def over_follow_up(self, values: Array) -> Array:
        """For each row, the sum of the values at the event times when it is at risk."""
        totals = self.running(values)
        return totals[:, self.exit] - totals[:, self.entry] if self._is_delayed else totals[:, self.exit]

    def over_risk_set(self, values: Array) -> Array:
        """For each event time, the sum of the values of the rows that are at risk."""
        starts = (self.size + 1) * np.arange(len(values))[:, None]

        def by(number: Array) -> Array:
            sums = np.bincount((starts + number).ravel(), values.ravel(), len(values) * (self.size + 1))
            return sums.reshape(len(values), -1)[:, 1:]

        values = np.where(self.exit > self.entry, values, 0.0)
        return self.running(by(self.exit) - by(self.entry) if self._is_delayed else by(self.exit), True)[:, 1:]

    def at_events(self, values: Array) -> Array:
        """For each row, the value at its own event, or zero if it had none."""
        return np.where(self.failed, values[..., self.exit - 1], 0.0)

    @cached_property
    def log_spacings(self) -> Array:
        """The log of the time that each jump stands for, which turns it into a hazard.

        Neighbouring event times are pooled into pieces, about twice the cube root of their number. A piece's length is
        shared among all its events but one, so that no event is credited with having predicted itself.
        """
        first, length = np.repeat(self.firsts, self.lengths), np.repeat(self.lengths, self.lengths)
        rank = np.arange(self.size) - first
        piece = first + rank * np.minimum(np.ceil(2 * np.cbrt(length)), (length + 1) // 2).astype(int) // length
        gaps = self.times - np.where(rank > 0, np.roll(self.times, 1), self._starts[self.strata])
        others = np.maximum(np.bincount(piece, self.events)[piece] - 1, 0.5)
        return np.log(self.events * np.bincount(piece, gaps)[piece] / others)


def _padded_runs(starts: Array, lengths: Array) -> list[Array]:
    """Runs of positions as the rows of a few tables, each padded with zeros to less than twice its length."""
    sizes, tables = np.ceil(np.log2(lengths)), []
    for size in np.unique(sizes[sizes > 0]):
        own = sizes == size
        steps = np.arange(lengths[own].max())
        tables.append(np.where(steps < lengths[own, None], starts[own, None] + steps, 0))
    return tables
