"""The latents of a true variable, and the laws by which they vary."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from operator import mul

import numpy as np

from mismeasure.arrays import Array
from mismeasure.exceptions import DataError, ModelError
from mismeasure.model.description import Latent, Scalar, Term
from mismeasure.model.likelihoods import BinomialLikelihood, GaussianLikelihood, Likelihood
from mismeasure.model.parameters import Parameter
from mismeasure.model.priors import LEVEL_SD, SLOPE_SD, GaussianPrior
from mismeasure.study.covariates.evidence import Observations, known_precision
from mismeasure.study.covariates.variables import Sample, Variable, bring
from mismeasure.study.formula.parser import Terms, names_in
from mismeasure.study.predictor.builder import Builder, TableBuilder
from mismeasure.study.predictor.default_priors import Scale
from mismeasure.study.predictor.random_effects import random_terms
from mismeasure.study.predictor.regression import Naming, Predictor, Regression, design_of, finite_matrix

UNIT_DENSITY = 2 * np.pi  # the precision at which a normal density is one at its mean, so that the row adds nothing


@dataclass(frozen=True, eq=False)
class Exposure:
    """One sample of one variable. The readings measure `read`: the true value, or the L of a mixture."""

    builder: Builder
    variable: Variable
    sample: Sample

    @property
    def _is_split(self) -> bool:
        """Whether a Berkson error lies between L and the true value."""
        name, error, setting = self.variable.name, self.variable.error, self.builder.setting
        if error.berkson_ratio is not None:
            return error.berkson_ratio != 0 and setting(f"{name}~error_sd", error.sd) != 0
        return error.kind == "mixture" and setting(f"{name}~berkson_sd", error.berkson_sd) != 0

    @property
    def read(self) -> str:
        return f"{self.sample.latent}[L]" if self._is_split else self.sample.latent

    def add_latent(self, name: str | None = None, known: Array | None = None) -> None:
        """By default the true value itself, with all that is known of it."""
        evidence, variable = self.sample.evidence, self.variable
        known = np.fmax(evidence.exact, evidence.read_exactly) if known is None else known
        is_known, is_free = ~np.isnan(known), np.isnan(evidence.limit)
        bounds = {}
        if not is_free.all():
            bounds = {"upper": np.where(is_free, np.inf, evidence.limit), "lower": np.fmax(evidence.floor, -np.inf)}
        guess = np.where(is_known, known, variable.guesses[self.sample.latent])
        scale, exact = variable.guesser.scale, known if is_known.any() else None
        latent = Latent(name or self.sample.latent, guess, scale, exact, classes=len(variable.levels or ()), **bounds)
        self.sample.sheet.latents.append(latent)

    def add_law(self, terms: Terms, variables: Mapping[str, Variable]) -> None:
        """The regression of the variable on its `given` terms, or in a substudy on those that it can estimate."""
        builder, variable, (latent, sheet, evidence) = self.builder, self.variable, self._parts
        if latent == variable.name:
            bring(sheet, terms.covariates, variables)
        else:
            terms = Terms(tuple(term for term in terms.fixed if all(_varies(sheet, name) for name in names_in(term))))
        naming, design = Naming(latent), design_of(builder, sheet, latent, terms.fixed)
        regression = Regression(builder, sheet, design, naming, finite_matrix(design, sheet))
        centre, spread = variable.guesser.centre, variable.guesser.scale
        scale = Scale(float(np.log(centre / (1 - centre)))) if variable.levels else Scale(centre, spread)
        where, remedy = f"where {latent!r} was measured", "Choose the terms of its exposure model with `given`."
        regression.declare(scale, evidence.is_informed, where, remedy)
        likelihood: Likelihood = BinomialLikelihood()
        spreads = {}
        if not variable.levels:
            remedy = "The true values would be a function of their `given` terms."
            likelihood, spreads = (
                GaussianLikelihood(),
                {"sigma": builder.spread(naming("sigma"), spread, if_zero=remedy)},
            )
        predictor = regression.predictor().plus(random_terms(builder, sheet, terms.groups, naming, scale.unit))
        self.add_latent(self.read, evidence.read_exactly if self._is_split else None)
        sheet.equations.append(predictor.equation(naming("exposure"), likelihood, self.read, **spreads))

    @property
    def _parts(self) -> tuple[str, TableBuilder, Observations]:
        return self.sample.latent, self.sample.sheet, self.sample.evidence

    def add_mixture(self) -> None:
        """x = L + Berkson error."""
        builder, name, error = self.builder, self.variable.name, self.variable.error
        sigma: Scalar
        if error.berkson_ratio is None:
            sigma, weights = self._berkson_error()
        elif isinstance(error.sd, str) or error.differential:
            raise ModelError(
                f"`berkson_ratio` needs {name!r} to have one classical sd, not a column or `differential`."
            )
        else:
            sigma, weights = f"{name}~berkson_sd", 1.0
            if self._is_split and builder.is_first(sigma):
                builder.derive(sigma, (f"{name}~error_sd",), partial(mul, float(error.berkson_ratio)))
        if self._is_split:
            remedy = "In a mixture the Berkson sd must be positive in every row, or be the number 0."
            self.sample.sheet.frame.refuse(np.isinf(weights), f"Column {error.berkson_sd!r} is zero", remedy)
            self.add_latent(known=self.sample.evidence.exact)
            self._add_berkson_law(Predictor(terms=(Term(1.0, (self.read,)),)), sigma, weights)

    def add_berkson(self) -> None:
        """x = intercept + slope * w + error. Where the error is zero x is known."""
        (latent, sheet, evidence), error = self._parts, self.variable.error
        unknown = np.isnan(evidence.assigned) & (np.isnan(evidence.exact) | (not self.builder.is_replay))
        sheet.frame.refuse(unknown, f"Column {error.measured[0]!r} is empty", "Fill it in.")
        predictor, (sigma, weights) = self._assigned_line(), self._berkson_error()
        if error.precision_weights is not None:
            weights = weights * (given := sheet.frame.numbers(error.precision_weights))
            sheet.frame.refuse(~(given > 0), f"Column {error.precision_weights!r} is not positive", "Correct it.")
        if isinstance(sigma, str) and self.builder.is_zero(sigma):
            sigma, weights = 1.0, np.full(sheet.rows, np.inf)
        known, is_exact = evidence.exact, np.isinf(weights)
        if is_exact.any():
            if predictor.coefficients:
                raise ModelError(f"With no Berkson error, the intercept and slope of {latent!r} must be numbers.")
            assert predictor.offset is not None
            known, weights = np.where(is_exact, predictor.offset, known), np.where(is_exact, UNIT_DENSITY, weights)
        self.add_latent(known=known)
        self._add_berkson_law(predictor, sigma, weights)

    def _add_berkson_law(self, predictor: Predictor, sigma: Scalar, weights: Array | float) -> None:
        latent = self.sample.latent
        law = predictor.equation(f"{latent}~berkson", GaussianLikelihood(weights=weights), latent, sigma=sigma)
        self.sample.sheet.equations.append(law)

    def _berkson_error(self) -> tuple[Scalar, Array | float]:
        """The sd, and the precision weights."""
        given, frame, name = self.variable.error.berkson_sd, self.sample.sheet.frame, f"{self.variable.name}~berkson_sd"
        if isinstance(given, str):
            return 1.0, known_precision(frame, given, np.ones(frame.rows, dtype=bool))
        if self.builder.is_first(name):
            self.builder.spread(name, self.variable.guesser.scale, given)
        return name, 1.0

    def _assigned_line(self) -> Predictor:
        builder, variable, assigned = self.builder, self.variable, np.nan_to_num(self.sample.evidence.assigned)
        intercept, slope = f"{variable.name}~Intercept", f"{variable.name}~{variable.error.measured[0]}"
        if builder.is_first(intercept):
            centre, unit = variable.guesser.centre, variable.guesser.scale
            level = GaussianPrior(centre, LEVEL_SD * unit)
            centred = partial(Parameter, intercept, level, "coefficient", {slope: float(assigned.mean())})
            builder.parameter(intercept, centred, "coefficient", variable.error.intercept)
            builder.parameter(slope, partial(_slope, slope, unit, assigned), "coefficient", variable.error.slope)
        columns = {intercept: np.ones(len(assigned)), slope: assigned}
        free = tuple(name for name in columns if builder.parameters[name].is_free)
        known = [np.asarray(builder.parameters[name].prior) * columns[name] for name in columns if name not in free]
        design = np.array([columns[name] for name in free]).T if free else None
        return Predictor(design, free, offset=np.sum(known, axis=0) if known else None)


def _varies(sheet: TableBuilder, name: str) -> bool:
    frame = sheet.frame
    return name in frame and not frame.empty(name).any() and len(frame.categories(name).levels) > 1


def _slope(name: str, unit: float, assigned: Array) -> Parameter:
    if assigned.min() == assigned.max():
        raise DataError(f"The assigned value is constant, so {name!r} cannot be estimated.")
    return Parameter(name, GaussianPrior(0.0, SLOPE_SD * unit / float(assigned.std())), "coefficient")
