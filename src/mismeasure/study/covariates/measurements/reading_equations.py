"""The equations of readings with classical error."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mismeasure.arrays import Array
from mismeasure.model.default_priors import slope_prior
from mismeasure.model.description import Function, Latent, Scalar, Term
from mismeasure.model.likelihoods import GaussianLikelihood, ReplicatesLikelihood
from mismeasure.model.parameters import Parameter
from mismeasure.model.roles import Role
from mismeasure.study import limits
from mismeasure.study.covariates.observations import Readings
from mismeasure.study.covariates.part import Setting
from mismeasure.study.covariates.starting_values import beyond_limits
from mismeasure.study.covariates.writer import SampleWriter
from mismeasure.study.formula.parser import names_in
from mismeasure.study.predictor.regression import Predictor
from mismeasure.study.residuals.correlation import Occasion
from mismeasure.study.residuals.lognormal import log_error
from mismeasure.study.residuals.spread import Level, SpreadColumn, column_features, declare_slopes, scaled_by, sd_terms
from mismeasure.study.residuals.wild import add_wild

NEARLY_ALL = 0.95  # of the readings: if so many are positive, an error may be a power of the true value


@dataclass(frozen=True, eq=False)
class ReadingError:
    """The law of a reading's error. A string in `sd` names a column. An option that is None may be widened.

    With `shift` each column has its own offset, and with `unequal` its own sd. The log sd has the terms of
    `error_spread`, among which may be the true value itself. With `wild`, a few errors are far larger.
    """

    sd: Setting | str = None
    precision_weights: str | None = None
    shift: bool | None = None
    unequal: bool | None = None
    error_spread: str | None = None
    wild: bool | None = None


@dataclass(frozen=True, eq=False)
class ReadingEquations:
    """Readings that share a law are reduced to sufficient statistics. Wild or correlated ones are taken one by one."""

    writer: SampleWriter
    measured: tuple[str, ...]
    error: ReadingError

    @property
    def _readings(self) -> Readings:
        return self.writer.sample.observed.readings

    def write(self) -> None:
        writer, readings = self.writer, self._readings
        columns = readings.column * bool(self.error.shift or self.error.unequal)
        for level, suffix in enumerate(writer.variable.suffixes):
            sigma, bias = self._error_sd(suffix)
            shifts = [self._shift(suffix[1:-1])] if level and self._is_biased(level, suffix) else []
            for column in np.unique(columns[readings.level == level]).tolist():
                is_later = self.error.shift and column != self._columns[0]
                names = (*shifts, *([self._shift(self.measured[column])] if is_later else []))
                design = np.ones((writer.table.rows, len(names))) if names else None
                predictor = Predictor(design, names, (Term(1.0, (writer.read,)),))
                label = f"{writer.sample.latent}~readings[{column}]{suffix}"
                self._write_set(label, (readings.level == level) & (columns == column), predictor, sigma, bias, column)

    def _write_set(
        self, label: str, chosen: Array, predictor: Predictor, sigma: Scalar, bias: list[Term], column: int
    ) -> None:
        """The `chosen` readings share a shift and an sd. `bias` is the mean of a multiplicative error's logarithm."""
        writer, readings = self.writer, self._readings
        slopes, log_sd = self._log_sd(column)
        predictor = predictor.plus(bias + scaled_by(writer.builder, bias, slopes, 2.0))
        seen = chosen & ~readings.censored
        if self.error.wild or writer.occasions is not None:
            for number in np.unique(self._occasion[seen]).tolist():
                own = (*log_sd, *(self._wild[number] if self.error.wild else ()))
                self._add_single(f"{label}[{number}]", seen & (self._occasion == number), predictor, sigma, own, number)
        elif seen.any():
            self._add_together(f"{label}[seen]", readings[seen], predictor, sigma, log_sd)
        if (chosen & readings.censored).any():
            self._add_censored(f"{label}[below]", readings[chosen & readings.censored], predictor, sigma, log_sd)

    @cached_property
    def _occasion(self) -> Array:
        """Each reading's number: that of its column, or in long form its rank in its unit."""
        return self._readings.column if self.writer.variable.error.readings is None else self._readings.ranks()

    @cached_property
    def _columns(self) -> list[int]:
        """Those that have a reading. The first is the unbiased one."""
        found = (sample.observed.readings.column for sample in self.writer.variable.samples)
        key = "columns read", self.writer.variable.name
        return self.writer.builder.learn(key, lambda: np.unique(np.concatenate(list(found))).tolist())

    @cached_property
    def _wild(self) -> list[tuple[Term, Term]]:
        writer, count = self.writer, max(int(self._occasion.max()) + 1, len(self.measured))
        limits.within(count, limits.SEPARATE_READINGS, f"readings of one value of {writer.variable.name!r} with `wild`")
        return add_wild(writer.builder, writer.table, writer.variable.name, writer.sample.latent, count)

    def _error_sd(self, suffix: str) -> tuple[Scalar, list[Term]]:
        """On the scale of the law, with any term that keeps the readings unbiased on the scale of the data."""
        builder, variable, name = (
            self.writer.builder,
            self.writer.variable,
            f"{self.writer.variable.name}~error_sd{suffix}",
        )
        if isinstance(self.error.sd, str):
            return 1.0, []
        is_lognormal, logged = variable.error.is_lognormal, (f"log({name})", f"log({name})[mean]")
        if builder.is_first(name):
            weights = np.concatenate([sample.observed.readings.weight for sample in variable.samples])
            usual = np.median(weights) if self.error.precision_weights and len(weights) else 1.0
            scale = variable.starting.natural_moments[1] if is_lognormal else variable.starting.scale
            builder.spread(name, scale * float(np.sqrt(usual)), self.error.sd)
            noise = self.writer.rough_noise.max(initial=0.0) or (variable.starting.scale / 2) ** 2
            if is_lognormal:
                builder.derive(logged, (name, self.writer.mean_square), log_error)
                builder.start(name, np.hypot(*variable.starting.natural_moments) * np.sqrt(-np.expm1(-noise)))
            elif (self.error.wild or self.writer.occasions is not None) and self.error.precision_weights is None:
                builder.start(name, np.sqrt(noise))  # a single reading leaves least squares no residual
        return (logged[0], [Term(logged[1], ())]) if is_lognormal else (name, [])

    def _is_biased(self, level: int, suffix: str) -> bool:
        """A later level of `differential` has its own shift if exact values or a prior can tell its size."""
        builder, variable = self.writer.builder, self.writer.variable
        name, is_validated = f"{variable.name}~shift{suffix}", variable.validated_pairs(level)[0].size > 1
        return builder.learn(("biased", name), lambda: is_validated or builder.setting(name) is not None)

    def _shift(self, label: str) -> str:
        name = f"{self.writer.variable.name}~shift[{label}]"
        if self.writer.builder.is_first(name):
            self.writer.builder.declare(
                Parameter(name, slope_prior(self.writer.variable.starting.scale), "coefficient")
            )
        return name

    def _log_sd(self, column: int) -> tuple[dict[str, Term], tuple[Term, ...]]:
        """For the readings in a column: the terms that have a slope, and all the terms."""
        writer, at, name = self.writer, self._readings.unit, self.writer.variable.name
        label = f"{name}~error_spread"
        terms = sd_terms(label, self.error.error_spread)
        plain = [term for term in terms if not (len(term) == 1 and names_in(term) == [name])]
        features = column_features(writer.builder, writer.table, label, plain, at)
        if len(plain) < len(terms):
            level = writer.builder.learn(("level", name), self._level)
            rough = np.asarray(level(writer.shrunk_guesses))[at]
            features.append(SpreadColumn(name, rough, factors=(Function((writer.read,), level),)))
        for other in self._columns[1:] if self.error.unequal else ():
            is_own = np.full(writer.table.rows, float(other == column))
            features.append(SpreadColumn(self.measured[other], 1.0 * (self._readings.column == other), is_own))
        if not features:
            return {}, ()
        slopes, constant = declare_slopes(writer.builder, label, features)
        return slopes, (*slopes.values(), constant)

    def _level(self) -> Level:
        variable = self.writer.variable
        is_positive = not variable.error.is_log and np.mean(self._readings.value > 0) >= NEARLY_ALL
        return Level(variable.starting.centre, variable.starting.scale, bool(is_positive))

    def _add_together(
        self, name: str, readings: Readings, predictor: Predictor, sigma: Scalar, log_sd: tuple[Term, ...]
    ) -> None:
        units = self.writer.table.rows
        means = readings.means(units)
        scatter = readings.weight * (readings.value - means[readings.unit]) ** 2
        totals = (readings.total(values, units) for values in (readings.weight, None, scatter, np.log(readings.weight)))
        equation = predictor.equation(name, ReplicatesLikelihood(None, *totals), means, sigma=sigma)
        self.writer.add(replace(equation, log_sd=log_sd))

    def _add_single(
        self, name: str, chosen: Array, predictor: Predictor, sigma: Scalar, log_sd: tuple[Term, ...], number: int
    ) -> None:
        writer, slot = self.writer, self._readings[chosen]
        likelihood = GaussianLikelihood(weights=writer.by_unit(slot, slot.weight, 1.0))
        equation = predictor.equation(name, likelihood, writer.by_unit(slot, slot.value, np.nan), sigma=sigma)
        writer.add(replace(equation, log_sd=log_sd))
        if writer.occasions is not None:
            writer.occasions.append(Occasion(writer.variable.name, number, writer.table.equations[-1]))

    def _add_censored(
        self, label: str, readings: Readings, predictor: Predictor, sigma: Scalar, log_sd: tuple[Term, ...]
    ) -> None:
        """Each reading beyond a limit is a bounded latent. Units without one get a free latent, of mass 1."""
        writer, starting = self.writer, self.writer.variable.starting
        for number, slot in enumerate(writer.slots(readings, "censored"), 1):
            name, guesses = f"{label}[{number}]", writer.variable.guesses[writer.sample.latent]
            lower = writer.by_unit(slot, np.where(slot.above, slot.value, -np.inf), -np.inf)
            upper = writer.by_unit(slot, np.where(slot.below, slot.value, np.inf), np.inf)
            guess = writer.by_unit(slot, beyond_limits(slot, starting.depths), guesses)
            writer.table.latents.append(Latent(name, guess, starting.scale, None, lower, upper))
            likelihood = GaussianLikelihood(weights=writer.by_unit(slot, slot.weight, np.median(slot.weight)))
            with writer.builder.writing(Role.CENSORED):
                writer.add(replace(predictor.equation(name, likelihood, name, sigma=sigma), log_sd=log_sd))
