"""Unbiased readings with classical error: w = x + shift + error."""

import math
from dataclasses import dataclass, replace
from itertools import cycle

import numpy as np

from mismeasure.arrays import Array
from mismeasure.exceptions import DataError
from mismeasure.model.default_priors import slope_prior
from mismeasure.model.description import Latent, Scalar, Term
from mismeasure.model.likelihoods import GaussianLikelihood, ReplicatesLikelihood
from mismeasure.model.parameters import Parameter
from mismeasure.model.roles import Role
from mismeasure.study.checks.identification import Identification
from mismeasure.study.checks.known_errors import check_known_error, check_limits
from mismeasure.study.checks.two_sample import LEAST_PAIRS
from mismeasure.study.covariates.measurements.base import Direct, stacked
from mismeasure.study.covariates.measurements.censored import Limits, refuse_undetected
from mismeasure.study.covariates.observations import BELOW, Observations, Readings
from mismeasure.study.covariates.part import Setting, StandIn
from mismeasure.study.covariates.reader import Coding, Reader, known_sds, precision_of
from mismeasure.study.covariates.starting_values import beyond_limits
from mismeasure.study.covariates.variable import Variable
from mismeasure.study.covariates.writer import SampleWriter
from mismeasure.study.data.frames import Frame
from mismeasure.study.predictor.regression import Predictor
from mismeasure.wording import listed

NEAREST = 0.2  # the share of the detected readings, from the lowest up, whose known sd a non-detect is taken to have


@dataclass(frozen=True, eq=False)
class Replicates(Direct):
    """A string in `sd`, `limit` or `above` names a column. `flag` has one column, or one for each of `measured`."""

    sd: Setting | str = None
    shift: bool = False
    precision_weights: str | None = None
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

    def settle(self, name: str, coding: Coding, frame: Frame) -> Coding:
        """A laboratory seldom gives an sd beside a non-detect, whose error is like that of the lowest readings."""
        if not (isinstance(self.sd, str) and self._is_limited):
            return coding
        values, sides = self._cells(frame)
        sds = np.broadcast_to(frame.numbers(self.sd), values.shape)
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
        if (name := self.precision_weights) is not None:
            weights = frame.numbers(name)
            remedy = "A precision weight must be positive. To ignore a reading, leave it empty."
            frame.refuse(filled.any(0) & ~(weights > 0), f"Column {name!r} is empty or not positive", remedy)
        if not isinstance(self.sd, str):
            return weights
        needed = filled if np.isnan(reader.coding.limit_sd) else filled & ~below
        sds = known_sds(frame, self.sd, np.asarray(needed.any(0)))
        return weights * precision_of(np.where(np.isnan(sds), reader.coding.limit_sd, sds))

    def check_observed(self, name: str, observed: Observations) -> None:
        refuse_undetected(name, observed, self.flag)

    def write(self, writer: SampleWriter) -> None:
        """One equation for each set of readings that share a shift and an sd."""
        readings = writer.sample.observed.readings
        for level, suffix in enumerate(writer.variable.suffixes):
            sigma, in_level = self._error_sd(writer, suffix), readings[readings.level == level]
            shifts = [_shift(writer, suffix[1:-1])] if level and _is_biased(writer, level, suffix) else []
            sets = in_level.column * self.shift
            for column in np.flatnonzero(np.bincount(sets)).tolist():
                chosen = in_level[sets == column]
                names = (*shifts, *([_shift(writer, self.measured[column])] if self._is_later(writer, column) else []))
                design = np.ones((writer.table.rows, len(names))) if names else None
                label = f"{writer.sample.latent}~readings[{column}]{suffix}"
                predictor = Predictor(design, names, (Term(1.0, (writer.read,)),))
                _add_seen(writer, f"{label}[seen]", chosen[~chosen.censored], predictor, sigma)
                if chosen.censored.any():
                    _add_censored(writer, f"{label}[below]", chosen[chosen.censored], predictor, sigma)

    def _error_sd(self, writer: SampleWriter, suffix: str) -> Scalar:
        variable, name = writer.variable, f"{writer.variable.name}~error_sd{suffix}"
        if isinstance(self.sd, str):
            return 1.0
        if writer.builder.is_first(name):
            weights = np.concatenate([sample.observed.readings.weight for sample in variable.samples])
            usual = np.median(weights) if self.precision_weights and len(weights) else 1.0
            writer.builder.spread(name, variable.starting.scale * float(np.sqrt(usual)), self.sd)
        return name

    def _is_later(self, writer: SampleWriter, column: int) -> bool:
        """The first column that has readings is the unbiased one."""
        if not self.shift:
            return False
        columns = (sample.observed.readings.column for sample in writer.variable.samples)
        first = writer.builder.learn(("first", writer.variable.name), lambda: np.concatenate(list(columns)).min())
        return bool(column != first)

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
            columns |= set(np.unique(readings.column)) if self.shift else set()
        if contrasts and not differs:
            remedy = "If they are exact, give sd=0; if one is a copy, leave it out."
            raise DataError(f"The measurements of {variable.name!r} agree exactly in every row. {remedy}")
        return contrasts > max(len(columns) - 1, 0)

    def stand_in(self, variable: Variable) -> StandIn:
        observed, label = variable.observed, ", ".join(self.measured)
        recorded = np.fmax(observed.read_exactly, observed.bound)
        means = np.where(np.isnan(recorded), observed.readings.means(variable.units.rows), recorded)
        return StandIn(means, f"the mean of {label}" if observed.counts.max() > 1 else label)

    def describe(self, variable: Variable) -> str:
        return f"{variable.name} is read with classical error by {listed(self.measured)}"


def _is_biased(writer: SampleWriter, level: int, suffix: str) -> bool:
    """A later level of `differential` has its own shift if exact values or a prior can tell its size."""
    builder, name = writer.builder, f"{writer.variable.name}~shift{suffix}"
    is_validated = writer.variable.validated_pairs(level)[0].size > 1
    return builder.learn(("biased", name), lambda: is_validated or builder.setting(name) is not None)


def _shift(writer: SampleWriter, label: str) -> str:
    name = f"{writer.variable.name}~shift[{label}]"
    if writer.builder.is_first(name):
        prior = slope_prior(writer.variable.starting.scale)
        writer.builder.declare(Parameter(name, prior, "coefficient"))
    return name


def _add_seen(writer: SampleWriter, name: str, readings: Readings, predictor: Predictor, sigma: Scalar) -> None:
    if not len(readings):
        return
    units = writer.table.rows
    means = readings.means(units)
    scatter = readings.weight * (readings.value - means[readings.unit]) ** 2
    totals = (readings.total(values, units) for values in (readings.weight, None, scatter, np.log(readings.weight)))
    writer.add(predictor.equation(name, ReplicatesLikelihood(None, *totals), means, sigma=sigma))


def _add_censored(writer: SampleWriter, label: str, readings: Readings, predictor: Predictor, sigma: Scalar) -> None:
    """Each reading beyond a limit is a bounded latent. Units without one get a free latent, of mass 1."""
    table, starting = writer.table, writer.variable.starting
    for number, slot in enumerate(writer.slots(readings, "censored"), 1):
        name, guesses = f"{label}[{number}]", writer.variable.guesses[writer.sample.latent]
        lower = writer.by_unit(slot, np.where(slot.above, slot.value, -np.inf), -np.inf)
        upper = writer.by_unit(slot, np.where(slot.below, slot.value, np.inf), np.inf)
        guess = writer.by_unit(slot, beyond_limits(slot, starting.depths), guesses)
        table.latents.append(Latent(name, guess, starting.scale, None, lower, upper))
        likelihood = GaussianLikelihood(weights=writer.by_unit(slot, slot.weight, np.median(slot.weight)))
        with writer.builder.writing(Role.CENSORED):
            writer.add(predictor.equation(name, likelihood, name, sigma=sigma))
