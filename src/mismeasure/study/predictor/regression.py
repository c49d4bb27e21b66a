"""The linear predictor of any equation of a study: the outcome's, an exposure model's or a surrogate's."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from mismeasure.arrays import Array
from mismeasure.exceptions import DataError
from mismeasure.model.description import Equation, Term
from mismeasure.model.likelihoods import Likelihood
from mismeasure.model.parameters import Parameter
from mismeasure.study import limits
from mismeasure.study.data.frames import refuse_huge
from mismeasure.study.formula.expressions import variables
from mismeasure.study.formula.model_matrix import Column, Design, evaluate_design, learn_design
from mismeasure.study.formula.parser import Product
from mismeasure.study.predictor.builder import Builder, TableBuilder
from mismeasure.study.predictor.default_priors import Residuals, Scale, residualise
from mismeasure.study.predictor.latent_terms import lower


class Naming(NamedTuple):
    """How one equation's parameters are called: "x~age", "q~sigma[y=1]", or plainly for the outcome."""

    owner: str = ""
    suffix: str = ""

    def __call__(self, name: str) -> str:
        return f"{self.owner}{'~' * bool(self.owner)}{name}{self.suffix}"


@dataclass(frozen=True, eq=False)
class Predictor:
    design: Array | None = None
    coefficients: tuple[str, ...] = ()
    terms: tuple[Term, ...] = ()
    offset: Array | None = None

    def plus(self, terms: list[Term]) -> "Predictor":
        return replace(self, terms=(*self.terms, *terms))

    def equation(self, name: str, likelihood: Likelihood, response: Array | str, **hyperparameters: Any) -> Equation:
        parts = self.design, self.coefficients, self.terms, self.offset
        return Equation(name, likelihood, response, *parts, hyperparameters)


def design_of(builder: Builder, table: TableBuilder, owner: str, terms: tuple[Product, ...]) -> Design:
    return builder.learn(("design", owner), lambda: learn_design(terms, table.scope))


def finite_matrix(design: Design, table: TableBuilder, seen: Array | None = None) -> Array:
    """The design, a row for each column. It must be finite in the rows `seen`, and is made so in the others."""
    matrix = evaluate_design(design, table.scope)
    if not max(matrix.max(initial=0), -matrix.min(initial=0)) <= limits.TERM_MAGNITUDE:
        for column, values in zip(design, matrix):
            bad = ~np.isfinite(values)
            if bad.any() and table.true:
                lower(column, 1.0, table)  # a true value outside a function's domain has a more telling refusal
            _refuse_undefined(column, table, bad if seen is None else bad & seen)
            values[bad] = 0.0
            refuse_huge(table.frame, values, repr(column.name))
    return matrix


def _refuse_undefined(column: Column, table: TableBuilder, bad: Array) -> None:
    for name in (name for name in variables(*column.factors) if name not in table.scope.values):
        table.frame.refuse(bad & table.frame.empty(name), f"Column {name!r} is empty", "Fill those cells in.")
    remedy = "Look for a division by zero, or the logarithm of a value that is not positive."
    table.frame.refuse(bad, f"{column.name!r} is not a finite number", remedy)


def _means_by(codes: Array, matrix: Array) -> Array:
    """The mean of each row of the matrix at each code, and last its mean over all."""
    counts = np.bincount(codes)
    means = np.array([np.bincount(codes, values) for values in matrix]).reshape(len(matrix), len(counts)) / counts
    return np.column_stack([means, matrix.mean(1)])


class Regression:
    """A design in one table, of which the rows `seen` inform the coefficients."""

    def __init__(self, builder: Builder, table: TableBuilder, design: Design, naming: Naming, matrix: Array) -> None:
        self.builder, self.table, self.design, self.naming, self.matrix = builder, table, design, naming, matrix
        self.names = [naming(column.name) for column in design]
        self.is_true = [any(name in table.true for name in variables(*column.factors)) for column in design]
        self._means: Array | None = None

    def declare(
        self,
        scale: Scale,
        seen: Array,
        where: str,
        remedy: str,
        levels: Mapping[str, Array] | None = None,
        strata: Array | None = None,
    ) -> None:
        """Declare the coefficients. `levels` are indicators that stand in for an intercept. With `strata`, which
        number the rows, only differences within a stratum inform them."""
        builder, levels, matrix = self.builder, levels or {}, self.matrix
        if strata is not None:
            seen = seen & (strata >= 0)
            means = builder.learn(("stratum means", self.naming), lambda: _means_by(strata[seen], matrix[:, seen]))
            self._means = means[:, strata]
            if means.shape[1] > 2:
                matrix, where = matrix - self._means + means[:, -1:], "within the strata"
        names = [*levels, *self.names]
        residuals = builder.learn(
            ("residuals", self.naming), lambda: self._residuals(matrix, seen, levels, where, remedy)
        )
        for position, is_true in enumerate(self.is_true, len(levels)):
            kind = "real" if is_true else "coefficient"
            builder.parameter(names[position], partial(residuals.default, position, names, kind, scale), kind)
        if levels and strata is None:
            self._means = residuals.loadings[: len(levels), len(levels) :].T @ np.array(list(levels.values()))

    def defaults(self, scale: Scale, seen: Array, where: str, remedy: str) -> list[Parameter]:
        """The coefficients with their default priors, for a caller that changes those before it declares them."""
        learn = partial(self._residuals, self.matrix, seen, {}, where, remedy)
        residuals = self.builder.learn(("residuals", self.naming), learn)
        kinds = ("real" if is_true else "coefficient" for is_true in self.is_true)
        return [residuals.default(position, self.names, kind, scale) for position, kind in enumerate(kinds)]

    def _residuals(self, matrix: Array, seen: Array, levels: Mapping[str, Array], where: str, remedy: str) -> Residuals:
        names = [*levels, *self.names]
        free = [j for j, name in enumerate(names) if not isinstance(self.builder.setting(name), Real)]
        if len(free) > (rows := np.count_nonzero(seen)):
            raise DataError(f"There are {len(free)} coefficients to estimate {where}, but only {rows} rows. {remedy}")
        for column, values in zip(self.design, self.matrix):
            if 0 < max(values.max(), -values.min()) < 1 / limits.TERM_MAGNITUDE:
                raise DataError(f"{column.name!r} is never over {1 / limits.TERM_MAGNITUDE:g} in size. Rescale it.")
        matrix = np.vstack([*levels.values(), matrix]) if levels else matrix
        design = (*(Column(name, (name,) * (len(levels) > 1)) for name in levels), *self.design)
        residuals = residualise(design, matrix if seen.all() else matrix.compress(seen, axis=1))
        residuals.refuse_collinear(free, where, remedy)
        return residuals

    def uncentre(self) -> dict[str, float]:
        """Leave the columns as they are beside a single level, and return the mean of each coefficient's column."""
        assert self._means is not None
        means, self._means = self._means[:, 0], None
        return dict(zip(self.names, means.tolist()))

    def predictor(self) -> Predictor:
        """Beside `levels` or `strata`, each column is taken from its mean there. A Cox baseline and the predictor are
        exponentiated apart, and would overflow if they had to cancel the columns' distance from zero."""
        known = [j for j, is_true in enumerate(self.is_true) if not is_true]
        true = [j for j, is_true in enumerate(self.is_true) if is_true]
        terms, matrix = [term for j in true for term in lower(self.design[j], self.names[j], self.table)], self.matrix
        if self._means is not None:
            terms, matrix = [Term(self.names[j], (), -self._means[j]) for j in true] + terms, matrix - self._means
        design = (matrix[known] if true else matrix).T if known else None
        return Predictor(design, tuple(self.names[j] for j in known), tuple(terms))
