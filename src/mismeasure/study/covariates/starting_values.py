"""Rough true values, from which the optimiser starts and the default priors take their scale."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from mismeasure.arrays import Array
from mismeasure.study.covariates.observations import ABOVE, BELOW, Observations, Readings

DOUBT = 0.4  # how far a binary reading is pulled towards one half


@dataclass(frozen=True)
class StartingValues:
    """`lines` turn each indirect measurement into a true value. `depths` say how far a censored value is put under a
    lower limit, and over an upper one. A lognormal variable has the mean and sd of its rough values on the scale of the
    data as `natural_moments`, and its readings are averaged on that scale."""

    centre: float
    scale: float
    depths: tuple[float, float]
    lines: dict[str | None, tuple[float, float]]
    is_binary: bool
    shares: tuple[float, ...] = ()  # of a factor's levels
    is_lognormal: bool = False
    natural_moments: tuple[float, float] = (np.nan, np.nan)

    def means(self, readings: Readings, units: int) -> Array:
        if self.is_lognormal:
            return np.log(replace(readings, value=np.exp(readings.value)).means(units))
        return readings.means(units)

    def rough(self, observed: Observations) -> Array:
        """NaN for a unit with no measurement."""
        values = _direct(observed, self)
        if self.lines:
            hints = np.array([a + b * _hint(observed, name) for name, (a, b) in self.lines.items()])
            counts = (~np.isnan(hints)).sum(0)
            values = _first(values, np.nansum(hints, axis=0) / np.where(counts, counts, np.nan))
        return np.clip(values, 0, 1) if self.is_binary else values

    def guess(self, observed: Observations) -> Array:
        return _first(self.rough(observed), self.centre)


def learn_starting_values(
    samples: list[Observations], is_binary: bool, is_lognormal: bool, stated: dict[str | None, tuple[float, float]]
) -> StartingValues:
    """From the main study and any substudy. `stated` are the lines to use where the data give none."""
    depths = _depth(samples[0], BELOW), _depth(samples[0], ABOVE)
    starting = StartingValues(0.0, 1.0, depths, {}, is_binary, is_lognormal=is_lognormal)
    direct = np.concatenate([_direct(sample, starting) for sample in samples]) if stated else np.zeros(0)
    lines = {
        name: _line(np.concatenate([_hint(sample, name) for sample in samples]), direct) or fallback
        for name, fallback in stated.items()
    }
    starting = replace(starting, lines=lines)
    values = starting.rough(samples[0])[samples[0].is_informed]
    if is_lognormal:
        starting = replace(starting, natural_moments=(float(np.exp(values).mean()), float(np.exp(values).std())))
    is_constant = values.min() == values.max()
    return replace(starting, centre=float(values.mean()), scale=0.0 if is_constant else float(values.std()))


def _first(values: Array, others: Array | float) -> Array:
    return np.where(np.isnan(values), others, values)


def _hint(observed: Observations, name: str | None) -> Array:
    return observed.assigned if name is None else observed.indirect[name]


def _direct(observed: Observations, starting: StartingValues) -> Array:
    values, readings, depths = _first(observed.exact, observed.read_exactly), observed.readings, starting.depths
    if any(depths):
        values = _first(values, np.fmax(observed.limit - depths[0], (observed.limit + observed.floor) / 2))
        values = _first(values, observed.floor + depths[1])
        readings = replace(readings, value=beyond_limits(readings, depths))
    if len(readings):
        means = starting.means(readings, len(values))
        values = _first(values, means + DOUBT * (0.5 - means) if starting.is_binary else means)
    return values


def beyond_limits(readings: Readings, depths: tuple[float, float]) -> Array:
    """The readings, with a rough value for each that is censored."""
    return readings.value - depths[0] * readings.below + depths[1] * readings.above


def _depth(observed: Observations, side: int) -> float:
    """The mean distance beyond the limit: sd * (pdf(z) / p + z), with z the normal quantile of the share p beyond."""
    seen, limits = observed.beside_limits(side)
    if not len(seen):
        return 0.0
    if not len(limits):
        return float(seen.std())
    share = len(limits) / (len(limits) + len(seen))
    return spread_beside_limits(seen, limits) * _overshoot(share)


def spread_beside_limits(seen: Array, limits: Array) -> float:
    """The sd of the normal law that has this share of its values inside a limit, and this far inside it on average."""
    share = len(seen) / (len(limits) + len(seen))
    return float(max(abs(seen.mean() - limits.mean()) / _overshoot(share), seen.std()))


def _overshoot(share: float) -> float:
    """How far, on average, a standard normal value lies inside the tail that holds this share."""
    z = ndtri(share)
    return float(np.exp(-z * z / 2) / np.sqrt(2 * np.pi) / share + z)


def _line(hint: Array, direct: Array) -> tuple[float, float] | None:
    """The least-squares line of the direct values on a hint, where a unit has both."""
    both = ~np.isnan(hint + direct)
    hint, direct = hint[both], direct[both]
    if len(hint) < 3 or hint.min() == hint.max() or direct.min() == direct.max():
        return None
    slope = np.dot(hint - hint.mean(), direct - direct.mean()) / (len(hint) * hint.var())
    return float(direct.mean() - slope * hint.mean()), float(slope)
