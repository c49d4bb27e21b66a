"""Random coefficients, `(terms | group)`, and the structured components of `effects`."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import combinations

import numpy as np

from mismeasure.arrays import Array, Numeric
from mismeasure.exceptions import DataError, ModelError
from mismeasure.model.description import Equation, Latent, Term
from mismeasure.model.likelihoods import GaussianLikelihood
from mismeasure.model.parameters import Parameter
from mismeasure.model.priors import BetaPrior
from mismeasure.model.roles import Role
from mismeasure.study import limits
from mismeasure.study.formula.expressions import Call
from mismeasure.study.formula.model_matrix import INTERCEPT, Column, Design
from mismeasure.study.formula.parser import Grouped
from mismeasure.study.predictor.builder import Builder, RandomEffect, TableBuilder
from mismeasure.study.predictor.covariance import centre_intercept, normalise_correlations
from mismeasure.study.predictor.latent_terms import lower
from mismeasure.study.predictor.regression import Naming, design_of, finite_matrix

FRAILTY = "effect(frailty)"
DEFAULT_CORRELATION = BetaPrior(2.0, 2.0)
# An intercept this many sds from its slopes' columns is so tied to those slopes that its posterior is a thin curved
# ridge. It is then taken at the columns' means, and its parameters' names say so.
FAR_ORIGIN, AT_MEANS = 5.0, "[at means]"


def random_terms(
    builder: Builder, table: TableBuilder, groups: Iterable[Grouped], naming: Naming, unit: float
) -> list[Term]:
    with builder.writing(Role.EFFECT):
        return [term for group in groups for term in _RandomCoefficients(builder, table, group, naming).terms(unit)]


def frailty_term(builder: Builder) -> Term:
    """A normal effect for each row of the data."""
    with builder.writing(Role.EFFECT):
        sd = builder.spread("sd(frailty)", 1.0, if_zero="Leave out `frailty`.")
        builder.rows.latents.append(Latent(FRAILTY, np.zeros(builder.rows.rows), 1.0))
        builder.add(
            builder.rows, Equation(f"{FRAILTY}~law", GaussianLikelihood(), FRAILTY, hyperparameters={"sigma": sd})
        )
    return Term(1.0, (FRAILTY,))


class _RandomCoefficients:
    """Each level's coefficients are jointly normal, written as a chain of regressions on the ones before."""

    def __init__(self, builder: Builder, table: TableBuilder, group: Grouped, naming: Naming) -> None:
        self.builder, self.table, self.group, self.naming = builder, table, group, naming
        self.label, self.home = ":".join(group.columns), builder.grouping(group.columns)
        self.design, self.origin = design_of(builder, table, naming(repr(group)), group.terms), ""

    def _key(self, name: str) -> str:
        return self.label if name == INTERCEPT.name else f"{name}|{self.label}"

    def terms(self, unit: float) -> list[Term]:
        builder, index = self.builder, self.table.units.index_into(self.home.units)
        assert self.home.units.groups is not None
        if index is None or self.home is self.table:
            raise ModelError(f"In the model of {self.naming.owner!r}, {self.label!r} must group its `by` levels.")
        means, scales = builder.learn(("scales", self.naming, self.group), lambda: self._scales(unit))
        follows = self._follows_columns()
        is_moved = follows and scales[0] > FAR_ORIGIN * unit
        self.origin = AT_MEANS * is_moved
        kept, terms = [], []
        for column, mean, scale in zip(self.design, means, scales):
            key, is_centred = self._key(column.name), follows and column == INTERCEPT
            sd = builder.spread(self._name(f"sd({key})", column.name), unit if is_centred else scale)
            latent = self.naming(f"effect({key})")
            source = None if builder.is_zero(sd) else latent
            builder.effects[self.naming(key)] = RandomEffect(
                self.home.units.groups.levels, source, np.arange(self.home.rows)
            )
            if source:
                kept.append((column.name, sd, latent))
                self.home.latents.append(Latent(latent, np.zeros(self.home.rows), unit if is_centred else scale))
                self.table.link(latent, index)
                terms += lower(
                    less(column, mean) if is_moved and not is_centred else column, 1.0, self.table, (latent,)
                )
        for block in [kept] if self.group.correlated and kept else [[one] for one in kept]:
            inputs = self._laws(*zip(*block))
            if follows and not is_moved:
                centre_intercept(builder, inputs[: len(kept)], inputs[len(kept) :], means, scales)
        return terms

    def _name(self, name: str, column: str) -> str:
        return self.naming(name + self.origin * (column == INTERCEPT.name))

    def _follows_columns(self) -> bool:
        """Whether an intercept is correlated with slopes, and its sd and correlations all have default priors."""
        first, *slopes = (column.name for column in self.design)
        own = [f"sd({self.label})", *(f"cor({first},{slope}|{self.label})" for slope in slopes)]
        is_stated = any(self.builder.setting(self.naming(name)) is not None for name in own)
        is_reduced = any(self.builder.setting(self.naming(f"sd({self._key(slope)})")) == 0 for slope in slopes)
        return self.group.correlated and first == INTERCEPT.name and bool(slopes) and not (is_stated or is_reduced)

    def _scales(self, unit: float) -> tuple[Array, list[float]]:
        """A slope moves the predictor by one unit over its column's spread, and the intercept must make up for it."""
        if self.home.rows < 2:
            raise DataError(f"{self.label!r} has one level, so it cannot have a random effect. Remove the term.")
        matrix = finite_matrix(self.design, self.table)
        means = matrix.mean(1) * (INTERCEPT in self.design)
        spreads = np.sqrt(np.mean((matrix - means[:, None]) ** 2, axis=1))
        return means, effect_scales(self.design, means, spreads, unit, self.label)

    def _laws(self, names: tuple[str, ...], sds: tuple[str, ...], latents: tuple[str, ...]) -> tuple[str, ...]:
        """Returns the names of the sds, and then those of the correlations."""
        remedy = "Write (terms || group) for independent ones."
        limits.within(len(names), limits.CORRELATED_EFFECTS, f"correlated effects of {self.label!r}", remedy)
        inputs = (*sds, *(self._correlation(*pair) for pair in combinations(names, 2)))
        for name, pair in zip(inputs[len(sds) :], combinations(sds, 2)):
            self.builder.parameters[name] = replace(self.builder.parameters[name], sds=pair)
        if len(names) > 2:
            normalise_correlations(self.builder, inputs[len(sds) :], len(sds))
        for row, latent in enumerate(latents):
            derived = [
                self.builder.derive(f"{latent}~{other}", inputs, _Conditional(len(names), row, column))
                for column, other in enumerate((*latents[:row], "sigma") if row else ())
            ]
            terms = tuple(Term(slope, (other,)) for slope, other in zip(derived, latents[:row]))
            spread = {"sigma": derived[-1] if row else sds[0]}
            law = Equation(f"{latent}~law", GaussianLikelihood(), latent, terms=terms, hyperparameters=spread)
            self.builder.add(self.home, law)
        return inputs

    def _correlation(self, first: str, second: str) -> str:
        name = self._name(f"cor({first},{second}|{self.label})", first)
        if self.builder.setting(name) in (-1, 1):
            raise ModelError(f"{name!r} must be fixed strictly between -1 and 1.")
        default = partial(Parameter, name, DEFAULT_CORRELATION, "correlation", start=0.0)
        return self.builder.parameter(name, default, "correlation")


def less(column: Column, mean: float) -> Column:
    product = reduce(lambda left, right: Call(np.multiply, (left, right)), column.factors)
    return column._replace(factors=(Call(np.subtract, (product, float(mean))),))


def effect_scales(design: Design, means: Array, spreads: Array, unit: float, label: str) -> list[float]:
    slopes = np.array([column != INTERCEPT for column in design])
    for column, mean, spread in zip(design, means, spreads):
        if column != INTERCEPT and spread <= 1e-11 * abs(mean):
            raise DataError(f"{column.name!r} is constant, so it cannot have a random slope by {label!r}.")
    reach = np.sqrt(1 + np.sum((means[slopes] / spreads[slopes]) ** 2))
    return [float(unit / spread if is_slope else unit * reach) for spread, is_slope in zip(spreads, slopes)]


@dataclass(frozen=True)
class _Conditional:
    """From `size` sds and their correlations, the regression of effect `row` on those before it: the coefficient of
    effect `column`, or the residual sd if `column` is `row`. NaN if the correlations are impossible together."""

    size: int
    row: int
    column: int

    def __call__(self, *inputs: Numeric) -> Numeric:
        sds, pairs = inputs[: self.size], dict(zip(combinations(range(self.size), 2), inputs[self.size :]))
        span = range(self.row + 1)
        matrix = [[1.0 if i == j else pairs[min(i, j), max(i, j)] for j in span] for i in span]
        with np.errstate(all="ignore"):
            for k in range(self.row):  # Gauss-Jordan elimination leaves the coefficients in the last column
                pivot: list[Numeric] = [entry / np.where(matrix[k][k] > 0, matrix[k][k], np.nan) for entry in matrix[k]]
                matrix = [
                    pivot if i == k else [a - line[k] * b for a, b in zip(line, pivot)] for i, line in enumerate(matrix)
                ]
            entry = matrix[self.column][self.row]
            return sds[self.row] * (np.sqrt(entry) if self.column == self.row else entry / sds[self.column])
