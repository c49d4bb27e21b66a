"""Times that differ only by rounding, made equal."""

import numpy as np

from mismeasure.arrays import Array

SINGLE = 4 * float(np.finfo(np.float32).eps)  # of a time: what a few steps of single-precision arithmetic leave
DOUBLE = 64 * float(np.finfo(float).eps)
CANCELLED = 1e-4  # of a typical time: the most that is left by subtracting larger numbers, as in age out less age in
VOID, LEAST_GAPS = 30.0, 5  # such gaps show as a set of at least so many, this many times below all the others


def tied(entry: Array, time: Array) -> tuple[Array, Array]:
    """Each run of nearly equal entries and exits takes its largest value. An entry stays before its own exit."""
    seen = ~np.isnan(time)
    values, position = np.unique(np.concatenate([entry[seen], time[seen]]), return_inverse=True)
    if np.count_nonzero(values) < 2:
        return entry, time
    gaps, span = np.diff(values), float(np.ptp(values[values > 0]))
    # Times far from their origin, such as seconds since 1970, are judged by their span.
    relative = gaps / (SINGLE * np.minimum(values[1:], span))
    is_rounding = gaps <= DOUBLE * values[1:]
    # Among times that are truly distinct, a gap is nine times as likely to be a little wider as to be so narrow.
    if 2 * np.count_nonzero(relative <= 1) > np.count_nonzero(relative <= 10):
        is_rounding |= relative <= 1
    is_rounding |= gaps <= _below_void(gaps, CANCELLED * min(float(np.median(time[seen])), span))
    is_rounding[0] &= values[0] > 0
    ends = np.flatnonzero(np.append(~is_rounding, True))
    start, end = np.split(values[ends[np.searchsorted(ends, position)]], 2)
    entry, time = entry.copy(), time.copy()
    entry[seen], time[seen] = np.where(start < end, start, entry[seen]), end
    return entry, time


def _below_void(gaps: Array, limit: float) -> float:
    """The widest gap within the limit that is far narrower than every wider one, or zero."""
    ordered = np.sort(gaps)[LEAST_GAPS - 1 :]
    return float(ordered[:-1][(ordered[:-1] <= limit) & (ordered[1:] >= VOID * ordered[:-1])].max(initial=0.0))
