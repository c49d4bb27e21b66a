"""A table of the description, bound to columns of the scalars and ready to be subset."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from mismeasure.arrays import Array, Numeric
from mismeasure.inference.coordinates import Coordinates
from mismeasure.inference.numerics.segment_sum import SegmentSum
from mismeasure.inference.numerics.small_matrices import times, total
from mismeasure.model.description import Equation, Function, Latent, Link, Table, Term
from mismeasure.model.likelihoods.base import Likelihood, State, refuse_rows

Selection = Array | slice
Column = TypeVar("Column", Array, Array | None)


def _take(values: Array | None, rows: Selection) -> Array | None:
    return None if values is None else values[rows]


def is_constant(values: Array) -> bool:
    return bool(values[0] == values[-1] and (values == values[0]).all())


@dataclass(frozen=True, eq=False)
class BoundTerm:
    """`column` is None where the coefficient is one. The term of a slot has a column for each row."""

    column: int | Array | None
    varies: bool
    weight: Array | None
    plain: tuple[str, ...]
    functions: tuple[Function, ...]

    @cached_property
    def curved(self) -> frozenset[str]:
        """The variables in which the term is not linear, even with the others held fixed."""
        repeated = {name for name in self.plain if self.plain.count(name) > 1}
        return frozenset(repeated.union(*(f.variables for f in self.functions)))

    @cached_property
    def variables(self) -> frozenset[str]:
        return self.curved.union(self.plain)

    @property
    def is_single(self) -> bool:
        """Whether its only factor is one variable as it stands."""
        return len(self.plain) == 1 and not self.functions

    @cached_property
    def typical_weight(self) -> float:
        return 1.0 if self.weight is None else float(np.abs(self.weight).mean())

    def coefficient(self, scalars: Array) -> Numeric:
        if isinstance(self.column, np.ndarray):
            return self._by_column.gather(scalars)
        return 1.0 if self.column is None else scalars[:, self.column, None]

    @cached_property
    def _by_column(self) -> SegmentSum:
        return SegmentSum(np.asarray(self.column))

    def add_scores(self, scores: Array, gradient: Array) -> None:
        """Sum the rows' scores for the coefficient into the gradient in the scalars."""
        if isinstance(self.column, np.ndarray):
            self._by_column.add(scores, gradient)
        else:
            gradient[..., self.column] += scores.sum(-1)

    def multiplier(self, values: Mapping[str, Numeric], bases: dict[object, Array] | None = None) -> Numeric:
        """The weight times the factors, leaving out any plain factor that `values` lacks. `bases` keeps each basis that
        is evaluated, for other terms at the same values."""
        product: Numeric = 1.0 if self.weight is None else self.weight
        for name in self.plain:
            product = times(product, values.get(name, 1.0))
        for function in self.functions:
            arguments = *(values[name] for name in function.variables), *function.columns
            if bases is None or function.basis is None:
                product = times(product, function.evaluate(*arguments))
                continue
            whole, position = function.basis
            if whole not in bases:
                bases[whole] = np.asarray(whole(*arguments))
            product = times(product, bases[whole][position])
        return product

    def derivative(self, values: Mapping[str, Numeric], name: str, scale: float) -> Numeric:
        """The derivative of `multiplier` in one of its variables."""
        if name not in self.curved:
            return self.multiplier({**values, name: 1.0})
        step = 1e-3 * scale
        below, above = (self.multiplier({**values, name: values[name] + k * step}) for k in (-1, 1))
        return (above - below) / (2 * step)

    def take(self, rows: Selection) -> "BoundTerm":
        functions = tuple(replace(f, columns=tuple(c[rows] for c in f.columns)) for f in self.functions)
        return BoundTerm(self.column, self.varies, _take(self.weight, rows), self.plain, functions)

    def renamed(self, names: Mapping[str, str]) -> "BoundTerm":
        functions = tuple(replace(f, variables=tuple(names.get(v, v) for v in f.variables)) for f in self.functions)
        return BoundTerm(self.column, self.varies, self.weight, tuple(names.get(v, v) for v in self.plain), functions)


@dataclass(frozen=True, eq=False)
class Prepared:
    """An equation at a batch of parameter values: the predictor's known part, the terms' coefficients, the state."""

    base: Numeric
    coefficients: list[Numeric]
    state: State
    log_sd: list[Numeric]  # the coefficients of those terms


@dataclass(frozen=True, eq=False)
class BoundEquation:
    """`design` has a row for each of the distinct columns `coefficients`. `response` names a latent, or is None."""

    name: str
    likelihood: Likelihood
    response: str | None
    columns: dict[str, Array]
    observed: Array
    design: Array
    coefficients: Array
    offset: Array | None
    terms: tuple[BoundTerm, ...]
    hyperparameters: dict[str, Array]
    estimated: tuple[str, ...]
    log_sd: tuple[BoundTerm, ...]

    @cached_property
    def is_gaussian(self) -> bool:
        return self.likelihood.is_gaussian

    @cached_property
    def variables(self) -> frozenset[str]:
        names = {name for term in self.terms for name in term.variables} | self.in_sd
        return frozenset(names if self.response is None else {*names, self.response})

    @cached_property
    def has_parameters(self) -> bool:
        return bool(len(self.coefficients) or self.estimated or any(t.varies for t in (*self.terms, *self.log_sd)))

    @cached_property
    def in_sd(self) -> frozenset[str]:
        """The variables on which a Gaussian equation's sd depends."""
        return frozenset(name for term in self.log_sd for name in term.variables)

    @cached_property
    def curved(self) -> frozenset[str]:
        """The variables in which the equation is not linear, even with the others held fixed."""
        return self.in_sd.union(*(term.curved for term in self.terms))

    def take(self, rows: Selection) -> "BoundEquation":
        return replace(
            self,
            columns={name: values[rows] for name, values in self.columns.items()},
            observed=self.observed[rows],
            hyperparameters={
                label: at[rows] if label == self.likelihood.row_hyperparameter else at
                for label, at in self.hyperparameters.items()
            },
            design=self.design[:, rows],
            offset=_take(self.offset, rows),
            terms=tuple(term.take(rows) for term in self.terms),
            log_sd=tuple(term.take(rows) for term in self.log_sd),
        )

    def given(self, known: Mapping[str, Array]) -> "BoundEquation":
        """With the terms in these values alone moved into the design, where one matrix product serves them all."""
        moved = [t for t in self.terms if isinstance(t.column, int) and t.variables and t.variables <= known.keys()]
        if not moved:
            return self
        design, bases = dict(zip(self.coefficients.tolist(), self.design)), dict[object, Array]()
        for term in moved:
            design[term.column] = design.get(term.column, 0.0) + term.multiplier(known, bases)
        terms = tuple(term for term in self.terms if term not in moved)
        return replace(self, design=np.array([*design.values()]), coefficients=np.array([*design]), terms=terms)

    def compacted(self) -> "BoundEquation":
        """With each constant column cut to one entry, so that what follows from it is computed once."""
        columns = {
            name: values[:1] if name != "y" and is_constant(values) else values for name, values in self.columns.items()
        }
        return replace(self, columns=columns, design=np.ascontiguousarray(self.design))

    def prepare(self, scalars: Array) -> Prepared:
        base = scalars[:, self.coefficients] @ self.design if len(self.coefficients) else 0.0
        if self.offset is not None:
            base = base + self.offset
        coefficients, log_sd = ([term.coefficient(scalars) for term in terms] for terms in (self.terms, self.log_sd))
        state = self.columns | {name: scalars[:, columns] for name, columns in self.hyperparameters.items()}
        return Prepared(base, coefficients, self.likelihood.prepare(state), log_sd)

    def multipliers(self, values: Mapping[str, Numeric]) -> list[Numeric]:
        bases: dict[object, Array] = {}
        return [term.multiplier(values, bases) for term in self.terms]

    def state_at(self, prepared: Prepared, values: Mapping[str, Numeric]) -> State:
        """The likelihood's state, with the terms of `log_sd` taken into its sd."""
        if not self.log_sd:
            return prepared.state
        log = total([times(c, term.multiplier(values)) for c, term in zip(prepared.log_sd, self.log_sd)])
        return self.likelihood.prepare({**prepared.state, "sigma": prepared.state["sigma"] * np.exp(log)})

    def renamed(self, names: Mapping[str, str]) -> "BoundEquation":
        terms, log_sd = (tuple(term.renamed(names) for term in terms) for terms in (self.terms, self.log_sd))
        return replace(self, terms=terms, log_sd=log_sd)


@dataclass(frozen=True, eq=False)
class BoundTable:
    """Rows of one table, or of several that match one to one. `origin` gives their positions in each of those."""

    size: int
    equations: tuple[BoundEquation, ...]
    latents: tuple[Latent, ...]
    links: tuple[Link, ...]
    origin: dict[str, Array]
    weights: Array | None = None

    def take(self, rows: Array) -> "BoundTable":
        first = int(rows[0])
        is_run = rows[-1] - first == len(rows) - 1 and bool((rows[1:] > rows[:-1]).all())
        if is_run and len(rows) == self.size:
            return self
        at = slice(first, first + len(rows)) if is_run else rows
        latents = tuple(
            Latent(v.name, v.guess[at], v.scale, _take(v.known, at), _take(v.lower, at), _take(v.upper, at), v.classes)
            for v in self.latents
        )
        links = tuple(Link(k.name, k.source, _take(k.index, at), _take(k.matrix, at)) for k in self.links)
        origin = {name: positions[at] for name, positions in self.origin.items()}
        return BoundTable(
            len(rows), tuple(e.take(at) for e in self.equations), latents, links, origin, _take(self.weights, at)
        )

    def renamed(self, names: Mapping[str, str]) -> "BoundTable":
        return replace(self, equations=tuple(equation.renamed(names) for equation in self.equations))


def bind(table: Table, coordinates: Coordinates) -> BoundTable:
    """Links get names that are unique in the model."""
    names = {link.name: f"{table.name}\0{link.name}" for link in table.links}
    links = tuple(
        Link(names[k.name], k.source, k.index, None if k.matrix is None else k.matrix.tocsr()) for k in table.links
    )
    equations = tuple(_bind_equation(equation, table.rows, coordinates) for equation in table.equations)
    rows = BoundTable(table.rows, equations, table.latents, links, {table.name: np.arange(table.rows)}, table.weights)
    return rows.renamed(names) if names else rows


def _bind_equation(equation: Equation, size: int, coordinates: Coordinates) -> BoundEquation:
    latent = equation.response if isinstance(equation.response, str) else None
    y = np.zeros(size) if latent else np.asarray(equation.response, dtype=float)
    refuse_rows(np.isinf(y), f"The response of {equation.name!r} is infinite")
    columns = equation.likelihood.columns(y)
    observed = ~np.isnan(columns["y"])
    complete = bool(observed.all())

    def filled(values: Column) -> Column:
        """Unobserved rows may hold anything, and must add nothing."""
        if complete or values is None:
            return values
        return np.where(observed, values, 0.0)

    design = np.empty((0, size)) if equation.design is None else filled(np.asarray(equation.design, dtype=float).T)
    coefficients = np.array([coordinates.column(name) for name in equation.coefficients], int)
    if len(set(equation.coefficients)) < len(coefficients):
        distinct = np.unique(coefficients)
        design, coefficients = (distinct[:, None] == coefficients) @ design, distinct
    hyperparameters = {
        label: np.array([coordinates.column(s) for s in (scalar if isinstance(scalar, tuple) else (scalar,))])
        for label, scalar in equation.hyperparameters.items()
    }
    if equation.likelihood.row_hyperparameter:  # its values follow all the other scalars
        hyperparameters[equation.likelihood.row_hyperparameter] = np.arange(-size, 0)
    return BoundEquation(
        equation.name,
        equation.likelihood,
        latent,
        columns | {"y": filled(columns["y"])},
        observed,
        design,
        coefficients,
        filled(equation.offset),
        tuple(_bind_term(term, filled(term.weight), coordinates) for term in equation.terms),
        hyperparameters,
        tuple(label for label, at in hyperparameters.items() if at[0] < 0 or any(map(coordinates.varies, at))),
        tuple(_bind_term(term, filled(term.weight), coordinates) for term in equation.log_sd),
    )


def _bind_term(term: Term, weight: Array | None, coordinates: Coordinates) -> BoundTerm:
    column = None if term.coefficient == 1.0 else coordinates.column(term.coefficient)
    plain = tuple(f for f in term.factors if isinstance(f, str))
    functions = tuple(f for f in term.factors if isinstance(f, Function))
    return BoundTerm(column, column is not None and coordinates.varies(column), weight, plain, functions)
