"""A log-linear model for the sd of a residual. Its sigma stays the root mean square over the rows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mismeasure.arrays import Array, Numeric
from mismeasure.exceptions import ModelError
from mismeasure.model.description import Function, Term
from mismeasure.model.parameters import Parameter
from mismeasure.model.priors import GaussianPrior
from mismeasure.model.roles import Role
from mismeasure.study.formula.model_matrix import INTERCEPT
from mismeasure.study.formula.parser import Product, names_in, parse_terms
from mismeasure.study.predictor.builder import Builder, TableBuilder
from mismeasure.study.predictor.regression import design_of, finite_matrix

SLOPE = GaussianPrior(0.0, 0.5)  # of the log sd, for one sd of a column: a factor of 2.7 is within its reach
TYPICAL_ROWS = 256  # over which the mean square is taken
FLOOR = 0.1  # of a positive value's mean: below this its error stops shrinking


class SpreadColumn(NamedTuple):
    """A column of the model: `weight` times the factors. `rough` holds its values where the residuals lie."""

    name: str
    rough: Array
    weight: Array | None = None
    factors: tuple[Function, ...] = ()


@dataclass(frozen=True)
class Level:
    """The size of a true value: its logarithm if it is positive, so that an sd can be a power of it, and otherwise a
    function that is straight near its centre and logarithmic in the tails."""

    centre: float
    scale: float
    is_positive: bool

    def __call__(self, value: Numeric) -> Numeric:
        if self.is_positive:
            return np.log(np.logaddexp(0.0, value / (FLOOR * self.centre)) + 1)
        return np.arcsinh((value - self.centre) / self.scale)


def sd_terms(owner: str, text: str | None) -> tuple[Product, ...]:
    terms = parse_terms(text or "1")
    if terms.groups:
        raise ModelError(f"The sd in {owner!r} takes plain terms, and no random effect: {text!r}.")
    return terms.fixed


def column_features(
    builder: Builder, table: TableBuilder, owner: str, terms: Sequence[Product], at: Array
) -> list[SpreadColumn]:
    """Those of error-free terms. The residuals lie in the table's rows `at`."""
    for name in (name for name in names_in(*terms) if name in table.true):
        raise ModelError(f"The sd in {owner!r} cannot depend on the true value {name!r}. Use error-free columns.")
    if not any(terms):
        return []
    design = tuple(column for column in design_of(builder, table, owner, tuple(terms)) if column != INTERCEPT)
    return [
        SpreadColumn(column.name, values[at], values) for column, values in zip(design, finite_matrix(design, table))
    ]


@dataclass(frozen=True, eq=False)
class _LogNormaliser:
    """The constant that makes the mean square of exp(constant + slopes @ features) one over typical rows."""

    features: Array

    def __call__(self, *slopes: Numeric) -> Numeric:
        return -0.5 * np.log(np.exp(2 * np.moveaxis(np.array(slopes), 0, -1) @ self.features).mean(-1))


def declare_slopes(builder: Builder, owner: str, features: Sequence[SpreadColumn]) -> tuple[dict[str, Term], Term]:
    """By name, each feature's term for the log sd; and the constant term that goes with them all."""
    centres, sds, typical = builder.learn(("spread", owner), lambda: _moments(owner, features))
    names, constant = [f"{owner}[{feature.name}]" for feature in features], f"{owner}[]"
    if builder.is_first(constant):
        with builder.writing(Role.SHAPE):
            for name, sd in zip(names, sds):
                builder.declare(Parameter(name, replace(SLOPE, sd=SLOPE.sd / sd), start=0.0))
        builder.derive(constant, tuple(names), _LogNormaliser(typical))
    terms = {feature.name: _centred(name, feature, centre) for name, feature, centre in zip(names, features, centres)}
    return terms, Term(constant, ())


def _moments(owner: str, features: Sequence[SpreadColumn]) -> tuple[Array, Array, Array]:
    values = np.array([feature.rough for feature in features])
    for feature in (feature for feature in features if np.ptp(feature.rough) == 0):
        raise ModelError(f"{feature.name!r} is constant, so the sd in {owner!r} cannot depend on it.")
    centred = values - values.mean(1, keepdims=True)
    ranks = ((np.arange(TYPICAL_ROWS) + 0.5) * values.shape[1] / TYPICAL_ROWS).astype(int)
    return values.mean(1), values.std(1), centred[:, np.lexsort(centred[::-1])[ranks]]


@dataclass(frozen=True)
class _Less:
    function: Callable[..., Numeric]
    centre: float

    def __call__(self, value: Numeric) -> Numeric:
        return self.function(value) - self.centre


def _centred(name: str, feature: SpreadColumn, centre: float) -> Term:
    if feature.weight is not None:
        return Term(name, (), feature.weight - centre)
    (factor,) = feature.factors
    return Term(name, (replace(factor, evaluate=_Less(factor.evaluate, centre)),))


def scaled_by(builder: Builder, terms: Sequence[Term], log_sd: Mapping[str, Term], power: float) -> list[Term]:
    """Terms to add to ones that should grow as this power of the sd, to first order in its `log_sd` terms."""
    scaled = []
    for term, slope in ((term, slope) for term in terms for slope in log_sd.values()):
        name = f"{term.coefficient}*{slope.coefficient}"
        if builder.is_first(name):
            builder.derive(name, (str(term.coefficient), str(slope.coefficient)), _Product(power))
        weights = [weight for weight in (term.weight, slope.weight) if weight is not None]
        scaled.append(Term(name, (*term.factors, *slope.factors), np.prod(weights, axis=0) if weights else None))
    return scaled


@dataclass(frozen=True)
class _Product:
    multiple: float

    def __call__(self, left: Numeric, right: Numeric) -> Numeric:
        return self.multiple * left * right
