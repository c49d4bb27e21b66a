"""Unbiased readings with classical error: w = x + shift + error."""

import math
from dataclasses import dataclass, replace
from itertools import cycle

import numpy as np

from mismeasure.arrays import Array
from mismeasure.exceptions import DataError
from mismeasure.study.checks.identification import Identification
from mismeasure.study.checks.known_errors import check_known_error, check_limits
from mismeasure.study.checks.two_sample import LEAST_PAIRS
from mismeasure.study.covariates.measurements.base import Direct, stacked
from mismeasure.study.covariates.measurements.censored import Limits, refuse_undetected
from mismeasure.study.covariates.measurements.reading_equations import ReadingEquations, ReadingError
from mismeasure.study.covariates.observations import BELOW, Observations
from mismeasure.study.covariates.part import StandIn
from mismeasure.study.covariates.reader import CellCoding, Reader, known_sds, precision_of
from mismeasure.study.covariates.variable import Variable
from mismeasure.study.covariates.writer import SampleWriter
from mismeasure.study.data.frames import Frame
from mismeasure.wording import listed

NEAREST = 0.2  # the share of the detected readings, from the lowest up, whose known sd a non-detect is taken to have


@dataclass(frozen=True, eq=False)
class Replicates(Direct):
    """A string in `sd`, `limit` or `above` names a column. `flag` has one column, or one for each of `measured`."""

    error: ReadingError
    limit: float | str | None = None
    flag: tuple[str, ...] = ()
    above: float | str | None = None

    @property
    def flags(self) -> tuple[str, ...]:
        return self.flag

    @property
    def _is_limited(self) -> bool:
        return self.limit is not None or self.above is not None or bool(self.flag)

    def _cells(self, frame: Frame) -> tuple[Array, Array]:
        """The values as recorded, as (column, row), and the side of each that is a limit."""
        found = []
        for name, flag in zip(self.measured, cycle(self.flag or [None])):
            if name in frame and self._is_limited:
                found.append(Limits(self.limit, self.above, flag, may_be_absent=True).read(frame, name))
            else:
                values = frame.numbers(name) if name in frame else np.full(frame.rows, np.nan)
                found.append((values, np.zeros(frame.rows, dtype=np.intp)))
        values, sides = map(np.array, zip(*found))
        return values, sides

    def settle(self, name: str, coding: CellCoding, frame: Frame) -> CellCoding:
        """A laboratory seldom gives an sd beside a non-detect, whose error is like that of the lowest readings."""
        if not (isinstance(self.error.sd, str) and self._is_limited):
            return coding
        values, sides = self._cells(frame)
        sds = np.broadcast_to(frame.numbers(self.error.sd), values.shape)
        usable = (sides == 0) & ~np.isnan(values + sds)
        lowest = sds[usable][np.argsort(values[usable])[: math.ceil(NEAREST * usable.sum())]]
        return replace(coding, limit_sd=float(np.sqrt(np.mean(lowest**2)))) if len(lowest) else coding

    def gather(self, reader: Reader, observed: Observations) -> Observations:
        frame, (values, sides) = reader.source, self._cells(reader.source)
        for position, name in enumerate(self.measured):
            what = f"Column {name!r}{', or its limit,' * self._is_limited}"
            values[position] = reader.scaled(frame, values[position], what)
        if np.isnan(values).all():
            return observed
        readings = stacked(reader, values, sides, self._weights(reader, ~np.isnan(values), sides == BELOW))
        if any(is_exact := reader.coding.is_exact):
            readings = replace(readings, weight=np.where(np.array(is_exact)[readings.level], np.inf, readings.weight))
        return replace(observed, readings=readings)

    def _weights(self, reader: Reader, filled: Array, below: Array) -> Array:
        """Infinite for an exact reading."""
        frame, weights = reader.source, np.ones(reader.source.rows)
        if (name := self.error.precision_weights) is not None:
            weights = frame.numbers(name)
            remedy = "A precision weight must be positive. To ignore a reading, leave it empty."
            frame.refuse(filled.any(0) & ~(weights > 0), f"Column {name!r} is empty or not positive", remedy)
        if not isinstance(self.error.sd, str):
            return weights
        needed = filled if np.isnan(reader.coding.limit_sd) else filled & ~below
        sds = known_sds(frame, self.error.sd, np.asarray(needed.any(0)))
        return weights * precision_of(np.where(np.isnan(sds), reader.coding.limit_sd, sds))

    def check_observed(self, name: str, observed: Observations) -> None:
        refuse_undetected(name, observed, self.flag)

    def write(self, writer: SampleWriter) -> None:
        ReadingEquations(writer, self.measured, self.error).write()

    def check(self, identification: Identification, variable: Variable) -> None:
        name, samples = variable.name, [sample.observed for sample in variable.samples]
        check_limits(identification, variable)
        if not any(observed.counts.any() or np.isfinite(observed.read_exactly).any() for observed in samples):
            raise DataError(f"The readings of {name!r} ({', '.join(self.measured)}) are empty in every row.")
        is_outcome = name in identification.outcomes
        has_spread = not identification.is_open("sigma" if is_outcome else f"{name}~sigma")
        has_third = any(variable.overlap(column) >= LEAST_PAIRS for column in variable.error.indirect)
        for level, suffix in enumerate(variable.suffixes):
            sd = f"{name}~error_sd{suffix}"
            if identification.is_open(sd) and not (self._is_replicated(variable, level) or has_spread or has_third):
                cause = f"no unit has two readings of {name!r}, or a reading beside an exact value"
                remedies = "name replicates in `measured`", "give a known `sd`", "add `validation` or `external` data"
                identification.refuse(sd, cause, *remedies)
            check_known_error(identification, variable, level)

    def _is_replicated(self, variable: Variable, level: int) -> bool:
        """Whether some contrast between measurements of one unit is left once the shifts are estimated."""
        truth, values = variable.validated_pairs(level)
        contrasts, differs, columns = len(truth), bool((truth != values).any()), set()
        for observed in (sample.observed for sample in variable.samples):
            readings = observed.readings[observed.readings.level == level]
            one = np.empty(len(observed.exact))
            one[readings.unit] = readings.value
            contrasts += len(readings) - int(np.count_nonzero(readings.total(None, len(one))))
            differs |= bool((one[readings.unit] != readings.value).any())
            columns |= set(np.unique(readings.column)) if self.error.shift else set()
        if contrasts and not differs:
            remedy = "If they are exact, give sd=0; if one is a copy, leave it out."
            raise DataError(f"The measurements of {variable.name!r} agree exactly in every row. {remedy}")
        return contrasts > max(len(columns) - 1, 0)

    def stand_in(self, variable: Variable) -> StandIn:
        observed, label = variable.observed, ", ".join(self.measured)
        recorded = np.fmax(observed.read_exactly, observed.bound)
        means = np.where(np.isnan(recorded), variable.starting.means(observed.readings, len(recorded)), recorded)
        return StandIn(means, f"the mean of {label}" if observed.counts.max() > 1 else label)

    def describe(self, variable: Variable) -> str:
        return f"{variable.name} is read with classical error by {listed(self.measured)}"
