"""A true variable as a regression on the terms that it is `given`: linear, or logistic if it is binary."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logit

from mismeasure.arrays import Array
from mismeasure.exceptions import ModelError, suggest
from mismeasure.model.description import Term
from mismeasure.model.likelihoods import BinomialLikelihood, GaussianLikelihood
from mismeasure.study.covariates.laws.base import Law
from mismeasure.study.covariates.variable import Variable, bring
from mismeasure.study.covariates.writer import SampleWriter
from mismeasure.study.data.frames import Frame
from mismeasure.study.formula.model_matrix import INTERCEPT
from mismeasure.study.formula.parser import Terms, names_in
from mismeasure.study.predictor.default_priors import Scale
from mismeasure.study.predictor.random_effects import random_terms
from mismeasure.study.predictor.regression import Naming, Regression, design_of, finite_matrix
from mismeasure.study.predictor.structured_effects import structured_terms
from mismeasure.study.residuals.classes import add_classes, class_count, declare_steps
from mismeasure.study.residuals.lognormal import LogScale
from mismeasure.study.residuals.spread import column_features, declare_slopes, scaled_by, sd_terms


@dataclass(frozen=True, eq=False)
class RegressionLaw(Law):
    """An option that is None has not been stated, and so may be widened.

    The residual has so many normal `classes`, or is "skewed". Its log sd has the terms of `spread`. `effects` names
    those of the fit's own that the variable follows too. A substudy keeps the fixed terms that can be estimated there.
    """

    given: str | None = None
    effects: tuple[str, ...] | None = None
    classes: int | str | None = None
    spread: str | None = None
    lognormal: bool | None = None
    positive: bool | str | None = None

    @property
    def terms(self) -> str | None:
        return self.given

    def write(self, writer: SampleWriter) -> None:
        builder, table, observed, variable = writer.builder, writer.table, writer.sample.observed, writer.variable
        naming, terms = Naming(writer.sample.latent), terms_of(writer)
        design = design_of(builder, table, naming.owner, terms.fixed)
        regression = Regression(builder, table, design, naming, finite_matrix(design, table))
        where, remedy = f"where {naming.owner!r} was measured", "Choose the terms of its exposure model with `given`."
        scale = self._scale(writer)
        regression.declare(scale, observed.is_informed, where, remedy)
        known = observed.known if writer.read == naming.owner else observed.read_exactly
        writer.add_latent(writer.read, known, is_positive=self.positive is True and not variable.error.is_log)
        if variable.levels:
            self._refuse_shape(variable)
            predictor = regression.predictor().plus(self._effects(writer, terms, 1.0))
            writer.add(predictor.equation(naming("exposure"), BinomialLikelihood(), writer.read))
            return
        remedy = "The true values would be a function of their `given` terms."
        sigma, steps = builder.spread(naming("sigma"), scale.unit, if_zero=remedy), tuple[str, ...]()
        if class_count(self.classes) > 1:
            steps = declare_steps(builder, naming.owner, self.classes or 1, *_rough_residuals(writer, regression))
        if self.lognormal:
            regression, sigma = _on_log_scale(writer, regression, sigma, steps)
        in_mean, log_sd = self._residual(writer, sigma, steps)
        predictor = regression.predictor().plus(self._effects(writer, terms, variable.starting.scale) + in_mean)
        equation = predictor.equation(naming("exposure"), GaussianLikelihood(), writer.read, sigma=sigma)
        writer.add(replace(equation, log_sd=tuple(log_sd)))

    def _scale(self, writer: SampleWriter) -> Scale:
        starting = writer.variable.starting
        if writer.variable.levels:
            return Scale(float(logit(starting.centre)))
        return Scale(*starting.natural_moments) if self.lognormal else Scale(starting.centre, starting.scale)

    def _refuse_shape(self, variable: Variable) -> None:
        if class_count(self.classes) > 1 or self.spread or self.lognormal:
            raise ModelError(f"{variable.name!r} has levels, so it takes no `classes`, `spread` or `lognormal`.")

    def _effects(self, writer: SampleWriter, terms: Terms, unit: float) -> list[Term]:
        builder, naming = writer.builder, Naming(writer.sample.latent)
        found = random_terms(builder, writer.table, terms.groups, naming, unit)
        if not (self.effects and writer.is_main):
            return found
        for name in (name for name in self.effects if name not in writer.effects):
            hint = suggest(name, writer.effects)
            raise ModelError(f"{naming.owner!r} follows {name!r}, which is not among the fit's `effects`. {hint}")
        chosen = {name: writer.effects[name] for name in self.effects}
        return found + structured_terms(builder, writer.table, chosen, naming, unit)

    def _residual(self, writer: SampleWriter, sigma: str, steps: tuple[str, ...]) -> tuple[list[Term], list[Term]]:
        """The terms that its shape adds to the predictor and to the log sd."""
        builder, table, owner = writer.builder, writer.table, writer.sample.latent
        in_mean, log_sd = add_classes(builder, table, owner, sigma, steps) if steps else ([], [])
        label, at = f"{owner}~spread", np.flatnonzero(writer.sample.observed.is_informed)
        if writer.is_main and (features := column_features(builder, table, label, sd_terms(label, self.spread), at)):
            slopes, constant = declare_slopes(builder, label, features)
            return in_mean + scaled_by(builder, in_mean, slopes, 1.0), [*log_sd, *slopes.values(), constant]
        return in_mean, log_sd


def terms_of(writer: SampleWriter) -> Terms:
    if writer.is_main:
        bring(writer.table, writer.given.covariates, writer.variables)
        return writer.given
    frame = writer.table.frame
    return Terms(tuple(term for term in writer.given.fixed if all(_varies(frame, name) for name in names_in(term))))


def _varies(frame: Frame, name: str) -> bool:
    return name in frame and not frame.empty(name).any() and len(frame.categories(name).levels) > 1


def _least_squares(writer: SampleWriter, regression: Regression) -> tuple[Array, Array]:
    """The coefficients and residuals of the rough values."""
    informed = writer.sample.observed.is_informed
    columns, values = regression.matrix[:, informed].T, writer.variable.guesses[writer.sample.latent][informed]
    lengths = np.maximum(np.linalg.norm(columns, axis=0), 1e-300)
    coefficients = np.linalg.lstsq(columns / lengths, values)[0] / lengths
    return coefficients, values - columns @ coefficients


def _rough_residuals(writer: SampleWriter, regression: Regression) -> tuple[Array, Array]:
    """And the variance of the noise in each. Values below a limit are spread out evenly beneath it."""
    observed, residuals = writer.sample.observed, _least_squares(writer, regression)[1]
    below = ~np.isnan(observed.limit[observed.is_informed])
    residuals[below] += writer.variable.starting.depths[0] * np.linspace(-1, 1, np.count_nonzero(below))
    return residuals, writer.rough_noise[observed.is_informed]


def _on_log_scale(
    writer: SampleWriter, regression: Regression, sigma: str, steps: tuple[str, ...]
) -> tuple[Regression, str]:
    """The regression of the logarithm and its sd, as functions of the parameters on the data's own scale."""
    builder, owner, informed = writer.builder, writer.sample.latent, writer.sample.observed.is_informed
    if regression.design[:1] != (INTERCEPT,):
        raise ModelError(f"A lognormal {owner!r} needs an intercept among its `given` terms.")

    def learn() -> tuple[LogScale, list[float]]:
        columns, (coefficients, residuals) = regression.matrix[1:, informed], _least_squares(writer, regression)
        centred = columns - columns.mean(1, keepdims=True)
        log_scale = LogScale(columns.mean(1), centred @ centred.T / informed.sum())
        sd = np.sqrt(max(residuals.var() - writer.rough_noise[informed].mean(), residuals.var() / 10))
        intercept, slopes, spread, _ = log_scale.inverse(coefficients[0], coefficients[1:], sd)
        return log_scale, [intercept, *slopes, spread]

    log_scale, starts = builder.learn(("log scale", owner), learn)
    for name, start in zip([*regression.names, sigma], starts):
        builder.start(name, start)
    logged = Regression(builder, writer.table, regression.design, Naming(f"log({owner})"), regression.matrix)
    outputs = (*logged.names, logged.naming("sigma"), writer.mean_square)
    builder.derive(outputs, (*regression.names, sigma, *steps), log_scale)
    return logged, logged.naming("sigma")
