"""The inverse regression: a reading y of offset + slope * x gives x = (y - offset) / slope."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from mismeasure.arrays import Array
from mismeasure.calibration.estimates import Estimates
from mismeasure.calibration.spec.scheme import OCCASION_SD
from mismeasure.model.likelihoods.power import log_level
from mismeasure.results.intervals import USUAL, Interval

DOUBLINGS, HALVINGS = 12, 40
SLICES = 50


@dataclass(frozen=True, eq=False)
class Cell:
    """Draws of the law of one method's readings by one reader.

    `stranger` is the variance of the effect of a reader who was not in the calibration, and `steady` that of the
    subject and occasion effects.
    """

    offset: Array
    slope: Array
    stranger: Array
    steady: Array
    error_sd: Array
    power: Array
    typical: float | None

    @cached_property
    def _line(self) -> tuple[Array, Array]:
        return np.array([self.offset.mean(), self.slope.mean()]), np.cov(self.offset, self.slope)

    @cached_property
    def _error(self) -> tuple[float, float, float]:
        """(v, a, b) such that the error variance averages v exp(a L + b L^2) over the draws, at the log level L."""
        if self.typical is None:
            return np.mean(self.error_sd**2), 0.0, 0.0
        squares = self.error_sd**2
        tilted = np.average(self.power, weights=squares)
        return squares.mean(), tilted, 0.5 * np.average((self.power - tilted) ** 2, weights=squares)

    @property
    def mean_slope(self) -> float:
        return float(self._line[0][1])

    def expected(self, true: Array) -> Array:
        return self._line[0][0] + self.mean_slope * true

    def invert(self, values: Array) -> Array:
        return (values - self._line[0][0]) / self.mean_slope

    def noise(self, true: Array) -> Array:
        """The variance of a reading about its line, less `stranger`."""
        variance, linear, square = self._error
        level = log_level(self.expected(true), self.typical or 1.0)
        return self.steady.mean() + variance * np.exp(level * (linear + square * level))

    def noise_draws(self, true: Array) -> Array:
        """Draws of the mean of `noise` over these true values."""
        middles = np.quantile(true, (np.arange(SLICES) + 0.5) / SLICES)
        level = log_level(self.expected(middles), self.typical or 1.0)
        return self.steady + self.error_sd**2 * np.exp(np.outer(self.power, level)).mean(1)

    def spread(self, true: Array) -> Array:
        """The sd of `invert` at a true value: from the reading's own error and from the uncertainty of the line."""
        (first, cross), (_, second) = self._line[1]
        line = first + true * (2 * cross + true * second)
        return np.sqrt(self.noise(true) + self.stranger.mean() + line) / abs(self.mean_slope)

    def limit(self, estimate: Array, score: float) -> Array:
        """The nearest x that lies `score` times `spread(x)` above the estimate: Fieller's limit, with a variance
        that moves with x. It is infinite if the slope could be zero."""
        side = np.sign(score)

        def is_inside(distance: Array) -> Array:
            return distance < abs(score) * self.spread(estimate + side * distance)

        near, far = np.zeros(len(estimate)), self.spread(estimate)
        with np.errstate(over="ignore"):
            for _ in range(DOUBLINGS):
                near, far = np.where(inside := is_inside(far), far, near), np.where(inside, 2 * far, far)
            is_open = is_inside(far)
            for _ in range(HALVINGS):
                inside = is_inside(middle := 0.5 * (near + far))
                near, far = np.where(inside, middle, near), np.where(inside, far, middle)
        return estimate + side * np.where(is_open, np.inf, far)


def cells(estimates: Estimates, readings: pd.DataFrame) -> Iterator[tuple[Array, Cell]]:
    """The positions of the admitted readings that share a law, and that law."""
    for (method, reader, inherited), rows in readings.groupby(["method", "reader", "inherited"]).indices.items():
        yield rows, _cell(estimates, method, reader, inherited)


def _cell(estimates: Estimates, method: str, reader: str, inherited: str) -> Cell:
    scheme, draws, zeros = estimates.scheme, estimates.draws, np.zeros(estimates.count)
    instrument, (intercept, slope) = scheme.methods[method], scheme.line(draws, method)
    effect, stranger = estimates.effect(method, reader)
    if inherited:
        own_slope = draws[scheme.name(method, "slope")]
        more, variance = estimates.effect(str(instrument.parent), inherited)
        effect, stranger = effect + own_slope * more, stranger + own_slope**2 * variance
    subject_sd, error_sd, power = (
        draws.get(scheme.name(method, p), zeros) for p in ("subject_sd", "error_sd", "power")
    )
    steady = subject_sd**2 + (slope * draws.get(OCCASION_SD, zeros)) ** 2
    return Cell(intercept + effect, slope + zeros, stranger, steady, error_sd, power, instrument.typical)


def invert(estimates: Estimates, readings: pd.DataFrame, interval: Interval = USUAL) -> Array:
    """The five columns of a summary, for each admitted reading on its own."""
    table, values = np.empty((len(readings), 5)), readings["value"].to_numpy()
    for rows, cell in cells(estimates, readings):
        estimate = cell.invert(values[rows])
        low, high = (cell.limit(estimate, score) for score in interval.scores[::2])
        table[rows] = np.column_stack([estimate, cell.spread(estimate), low, estimate, high])
    return table


def inverse_values(estimates: Estimates, readings: pd.DataFrame) -> Array:
    """The first column of `invert` alone."""
    result = readings["value"].to_numpy(copy=True)
    for rows, cell in cells(estimates, readings):
        result[rows] = cell.invert(result[rows])
    return result


def rough_true_values(estimates: Estimates, readings: pd.DataFrame) -> Array:
    """The mean of `inverse_values` for each subject."""
    return np.bincount(readings["unit"], inverse_values(estimates, readings)) / np.bincount(readings["unit"])
