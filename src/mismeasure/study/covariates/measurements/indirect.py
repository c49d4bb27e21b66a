"""Biased measurements: q = intercept + slope * x + terms + noise, in each level of `differential` apart."""

from dataclasses import dataclass, replace

import numpy as np

from mismeasure.arrays import Array
from mismeasure.exceptions import DataError, ModelError
from mismeasure.model.description import Term
from mismeasure.model.likelihoods import GaussianLikelihood
from mismeasure.model.roles import Role
from mismeasure.study import limits
from mismeasure.study.checks.identification import Identification
from mismeasure.study.checks.two_sample import LEAST_PAIRS
from mismeasure.study.covariates.measurements.base import Measurement
from mismeasure.study.covariates.observations import Observations
from mismeasure.study.covariates.part import Lines, StandIn, typical
from mismeasure.study.covariates.reader import Reader
from mismeasure.study.covariates.variable import Variable, bring
from mismeasure.study.covariates.writer import SampleWriter
from mismeasure.study.formula.expressions import Call
from mismeasure.study.formula.model_matrix import INTERCEPT, Column
from mismeasure.study.formula.parser import Terms, parse_terms
from mismeasure.study.predictor.builder import Builder
from mismeasure.study.predictor.default_priors import Scale
from mismeasure.study.predictor.random_effects import random_terms
from mismeasure.study.predictor.regression import Naming, Predictor, Regression, design_of, finite_matrix
from mismeasure.wording import counted


@dataclass(frozen=True, eq=False)
class Surrogate(Measurement):
    """With None for its `terms`, it has the fixed ones of the exposure model."""

    column: str
    terms: str | None = None

    role = Role.INDIRECT

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.column,)

    def gather(self, reader: Reader, observed: Observations) -> Observations:
        values = reader.column(reader.frame, self.column)
        level = np.where(np.isnan(values), observed.level, reader.stratum(reader.frame, ~np.isnan(values)))
        return replace(observed, indirect=observed.indirect | {self.column: values}, level=level)

    def lines(self, builder: Builder, name: str) -> Lines:
        a, b = typical(builder, f"{self.column}~Intercept"), typical(builder, f"{self.column}~{name}") or 1
        return {self.column: (-a / b, 1 / b)}

    def write(self, writer: SampleWriter) -> None:
        observed = writer.sample.observed
        terms = Terms(writer.given.fixed) if self.terms is None else parse_terms(self.terms or "1")
        if writer.is_main:
            bring(writer.table, terms.covariates, writer.variables)
        elif terms.groups:
            raise ModelError(
                f"The terms of {self.column!r} cannot hold a random effect when there is an external study."
            )
        for level, suffix in enumerate(writer.variable.suffixes):
            response = np.where(observed.level == level, observed.indirect[self.column], np.nan)
            if not np.isnan(response).all():
                naming = Naming(self.column, suffix)
                predictor = self._predictor(writer, naming, terms, response)
                label = f"{writer.sample.latent}~indirect[{self.column}]{suffix}"
                writer.add(predictor.equation(label, GaussianLikelihood(), response, sigma=naming("sigma")))

    def _predictor(self, writer: SampleWriter, naming: Naming, terms: Terms, response: Array) -> Predictor:
        builder, table, name, seen = writer.builder, writer.table, writer.variable.name, ~np.isnan(response)
        others = design_of(builder, table, naming(""), terms.fixed)
        own = Column(name, (Call(np.log, (name,)) if writer.variable.error.is_log else name,), frozenset({(name, 1)}))
        design = (*others[: INTERCEPT in others], own, *(c for c in others if c != INTERCEPT and c.name != name))
        alike = sum(type(part) is Surrogate and part.terms == self.terms for part in writer.variable.error.parts)
        limits.within(alike * len(design), limits.PARAMETERS, "parameters")  # before each has its matrix
        regression = Regression(builder, table, design, naming, finite_matrix(design, table, seen))
        scale = builder.learn(("scale", naming), lambda: _scale_of(response[seen], self.column))
        if builder.is_first(naming):
            remedy = f"Choose its terms, as in surrogates={{{self.column!r}: ''}} for none."
            regression.declare(scale, seen, f"where {self.column!r} was measured{naming.suffix}", remedy)
            builder.spread(naming("sigma"), scale.unit, if_zero="An exact measurement belongs in `validation`.")
        return regression.predictor().plus(random_terms(builder, table, terms.groups, naming, scale.unit))

    def check(self, identification: Identification, variable: Variable) -> None:
        column = self.column
        if all(np.isnan(sample.observed.indirect[column]).all() for sample in variable.samples):
            raise DataError(f"Column {column!r} is empty in every row. Leave it out of the model of {variable.name!r}.")
        for level, suffix in enumerate(variable.suffixes):
            names = [f"{column}~{part}{suffix}" for part in (variable.name, "Intercept", "sigma")]
            for name in filter(identification.is_open, names if variable.overlap(column, level) < LEAST_PAIRS else ()):
                cause = f"fewer than {LEAST_PAIRS} rows have both {column!r} and an unbiased measurement"
                identification.refuse(
                    name, cause, "add `validation`, `measured` or `external` data for the same people"
                )

    def stand_in(self, variable: Variable) -> StandIn | None:
        return StandIn(variable.observed.indirect[self.column], self.column)

    def describe(self, variable: Variable) -> str:
        return f"Surrogate {self.column}: {self._count(variable)}"

    def _count(self, variable: Variable) -> str:
        return counted(np.isfinite(variable.observed.indirect[self.column]).sum(), "value")


@dataclass(frozen=True, eq=False)
class Instrumental(Surrogate):
    """An instrument: a surrogate for the L of a mixture, which owes nothing to the Berkson error."""

    def _predictor(self, writer: SampleWriter, naming: Naming, terms: Terms, response: Array) -> Predictor:
        def renamed(name: str) -> str:
            return writer.read if name == writer.sample.latent else name

        def on_read(term: Term) -> Term:
            factors = (
                renamed(f) if isinstance(f, str) else replace(f, variables=tuple(map(renamed, f.variables)))
                for f in term.factors
            )
            return replace(term, factors=tuple(factors))

        predictor = super()._predictor(writer, naming, terms, response)
        return replace(predictor, terms=tuple(map(on_read, predictor.terms)))

    def stand_in(self, variable: Variable) -> None:
        return None

    def describe(self, variable: Variable) -> str:
        return f"Instrument {self.column}: {self._count(variable)}"


def _scale_of(values: Array, name: str) -> Scale:
    if values.min() == values.max():
        raise DataError(f"Column {name!r} is constant, so it says nothing of the true value. Leave it out.")
    return Scale(float(values.mean()), float(values.std()))
