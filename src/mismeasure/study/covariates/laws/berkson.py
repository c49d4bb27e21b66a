"""A true value that scatters about an assigned one: x = intercept + slope * w + error."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from mismeasure.arrays import Array
from mismeasure.exceptions import DataError, ModelError
from mismeasure.model.default_priors import level_prior, slope_prior
from mismeasure.model.description import Scalar
from mismeasure.model.likelihoods import GaussianLikelihood
from mismeasure.model.parameters import Parameter
from mismeasure.model.roles import Role
from mismeasure.study.checks.identification import Identification
from mismeasure.study.checks.two_sample import LEAST_PAIRS
from mismeasure.study.covariates.laws.base import Law
from mismeasure.study.covariates.observations import Observations
from mismeasure.study.covariates.part import Lines, Setting, StandIn, typical
from mismeasure.study.covariates.reader import Reader, known_sds, precision_of
from mismeasure.study.covariates.variable import Variable
from mismeasure.study.covariates.writer import SampleWriter
from mismeasure.study.predictor.builder import Builder
from mismeasure.study.predictor.regression import Predictor

UNIT_DENSITY = 2 * np.pi  # the precision at which a normal density is one at its mean, so that the row adds nothing


@dataclass(frozen=True, eq=False)
class BerksonLaw(Law):
    """A string in `sd` names a column. Where the error is zero the true value is known."""

    column: str
    sd: Setting | str = None
    intercept: Setting = 0.0
    slope: Setting = 1.0
    precision_weights: str | None = None

    role = Role.BERKSON

    @property
    def assigned(self) -> str:
        return self.column

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.column,)

    def line(self, name: str) -> tuple[str, str]:
        """The names of the intercept and the slope."""
        return f"{name}~Intercept", f"{name}~{self.column}"

    def gather(self, reader: Reader, observed: Observations) -> Observations:
        return replace(observed, assigned=reader.column(reader.frame, self.column))

    def lines(self, builder: Builder, name: str) -> Lines:
        intercept, slope = self.line(name)
        return {None: (typical(builder, intercept, self.intercept), typical(builder, slope, self.slope) or 1)}

    def write(self, writer: SampleWriter) -> None:
        builder, frame, observed = writer.builder, writer.table.frame, writer.sample.observed
        unknown = np.isnan(observed.assigned) & (np.isnan(observed.exact) | (not builder.is_replay))
        frame.refuse(unknown, f"Column {self.column!r} is empty", "Fill it in.")
        predictor, (sigma, weights) = self._predictor(writer), berkson_error(writer, self.sd)
        if self.precision_weights is not None:
            weights = weights * (given := frame.numbers(self.precision_weights))
            frame.refuse(~(given > 0), f"Column {self.precision_weights!r} is not positive", "Correct it.")
        if isinstance(sigma, str) and builder.is_zero(sigma):
            sigma, weights = 1.0, np.full(frame.rows, np.inf)
        known, is_exact, latent = observed.exact, np.isinf(weights), writer.sample.latent
        if is_exact.any():
            if predictor.coefficients:
                raise ModelError(f"With no Berkson error, the intercept and slope of {latent!r} must be numbers.")
            assert predictor.offset is not None
            known, weights = np.where(is_exact, predictor.offset, known), np.where(is_exact, UNIT_DENSITY, weights)
        add_scatter(writer, known, predictor, sigma, weights)

    def _predictor(self, writer: SampleWriter) -> Predictor:
        builder, variable, assigned = writer.builder, writer.variable, np.nan_to_num(writer.sample.observed.assigned)
        intercept, slope = self.line(variable.name)
        if builder.is_first(intercept):
            centre, unit = variable.starting.centre, variable.starting.scale
            level = level_prior(centre, unit)
            centred = partial(Parameter, intercept, level, "coefficient", {slope: float(assigned.mean())})
            builder.parameter(intercept, centred, "coefficient", self.intercept)
            builder.parameter(slope, partial(_slope, slope, unit, assigned), "coefficient", self.slope)
        columns = {intercept: np.ones(len(assigned)), slope: assigned}
        free = tuple(name for name in columns if builder.parameters[name].is_free)
        known = [np.asarray(builder.parameters[name].prior) * columns[name] for name in columns if name not in free]
        design = np.array([columns[name] for name in free]).T if free else None
        return Predictor(design, free, offset=np.sum(known, axis=0) if known else None)

    def check(self, identification: Identification, variable: Variable) -> None:
        line = self.line(variable.name)
        for name in filter(identification.is_open, line if validated(variable) < LEAST_PAIRS else ()):
            cause = f"fewer than {LEAST_PAIRS} rows have an exact {variable.name!r}"
            identification.refuse(name, cause, "add `validation` data")
        free = sum(identification.parameters[name].is_free for name in line)
        check_berkson_sd(identification, variable, free, "give a known `sd`")

    def stand_in(self, variable: Variable) -> StandIn:
        return StandIn(variable.observed.assigned, self.column)

    def describe(self, variable: Variable) -> str:
        return f"{variable.name} scatters about {self.column} with Berkson error"


def berkson_error(writer: SampleWriter, sd: Setting | str) -> tuple[Scalar, Array | float]:
    """The sd, and the precision weights."""
    frame, name = writer.table.frame, f"{writer.variable.name}~berkson_sd"
    if isinstance(sd, str):
        return 1.0, precision_of(known_sds(frame, sd, np.ones(frame.rows, dtype=bool)))
    if writer.builder.is_first(name):
        writer.builder.spread(name, writer.variable.starting.scale, sd)
    return name, 1.0


def add_scatter(writer: SampleWriter, known: Array, about: Predictor, sigma: Scalar, weights: Array | float) -> None:
    latent = writer.sample.latent
    writer.add_latent(latent, known)
    writer.add(about.equation(f"{latent}~berkson", GaussianLikelihood(weights=weights), latent, sigma=sigma))


def validated(variable: Variable) -> int:
    return sum(int(np.count_nonzero(~np.isnan(sample.observed.exact))) for sample in variable.samples)


def check_berkson_sd(identification: Identification, variable: Variable, free: int, remedy: str) -> None:
    """`free` exact values are used up by the line."""
    name = f"{variable.name}~berkson_sd"
    has_surrogate = any(variable.overlap(column) >= LEAST_PAIRS for column in variable.error.surrogates)
    if not identification.is_open(name) or validated(variable) > free or has_surrogate:
        return
    if variable.name not in identification.covariates or not identification.outcome_measures(variable.units):
        cause = "the outcome cannot tell it from its own noise"
        identification.refuse(name, cause, remedy, "add `validation` data or a surrogate")


def _slope(name: str, unit: float, assigned: Array) -> Parameter:
    if assigned.min() == assigned.max():
        raise DataError(f"The assigned value is constant, so {name!r} cannot be estimated.")
    return Parameter(name, slope_prior(unit, float(assigned.std())), "coefficient")
