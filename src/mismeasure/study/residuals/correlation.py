"""Errors that are correlated within a row and an occasion.

Each reading's equation is conditioned on the residuals of those before it on the same occasion. With u their
standardised residuals and R the correlations, its own is N(R_ba R_aa^-1 u, 1 - R_ba R_aa^-1 R_ab), which is linear in
the true values, so it folds as it did before. Rows differ in which readings they have: each pattern gets an equation.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from typing import TypeAlias

import numpy as np

from mismeasure.arrays import Array, Numeric
from mismeasure.exceptions import ModelError
from mismeasure.model.description import Equation, Scalar, Term
from mismeasure.model.likelihoods import GaussianLikelihood
from mismeasure.model.parameters import Parameter
from mismeasure.model.priors import BetaPrior, Prior
from mismeasure.model.roles import Role
from mismeasure.study import limits
from mismeasure.study.predictor.builder import Builder
from mismeasure.wording import listed

Correlations: TypeAlias = Mapping[tuple[str, str], float | str | Prior | None]  # None asks for the default prior
DEFAULT = BetaPrior(2.0, 2.0)


def correlation_name(pair: tuple[str, str]) -> str:
    return f"error_cor({pair[0]},{pair[1]})"


@dataclass(frozen=True, eq=False)
class Occasion:
    """A plain Gaussian equation with at most one value in each row: a variable's reading on its `number`th occasion."""

    variable: str
    number: int
    equation: Equation

    @property
    def seen(self) -> Array:
        return ~np.isnan(self.equation.response)

    @property
    def root_weights(self) -> Array:
        assert isinstance(self.equation.likelihood, GaussianLikelihood)
        return np.sqrt(self.equation.likelihood.weights) * np.ones(len(self.seen))

    @property
    def sigma(self) -> Scalar:
        sigma = self.equation.hyperparameters["sigma"]
        assert not isinstance(sigma, tuple)
        return sigma


def correlate(builder: Builder, correlations: Correlations, occasions: Sequence[Occasion]) -> None:
    """Rewrite the equations of the `occasions`, which are in the rows' table. An outcome must come first."""
    known = {frozenset(pair): _declare(builder, pair, given) for pair, given in correlations.items()}
    linked = _blocks(list(known))
    for block in dict.fromkeys(linked.values()):
        _start_where_possible(builder, sorted(block), known)
    for position, own in enumerate(occasions):
        earlier = [one for one in occasions[:position] if one.number == own.number and one.variable != own.variable]
        earlier = [one for one in earlier if one.variable in linked[own.variable]]
        if not earlier:
            continue
        patterns, which = np.unique([one.seen & own.seen for one in earlier], axis=1, return_inverse=True)
        remedy = "Keep to the errors that were made on the same occasions."
        limits.within(patterns.shape[1], limits.READING_PATTERNS, "patterns of correlated readings", remedy)
        at = builder.rows.equations.index(own.equation)
        builder.rows.equations[at : at + 1] = [
            _conditioned(builder, own, [one for one, is_seen in zip(earlier, pattern) if is_seen], rows, known, k)
            for k, pattern in enumerate(patterns.T)
            if (rows := own.seen & (which.ravel() == k)).any()
        ]


def _blocks(pairs: list[frozenset[str]]) -> dict[str, frozenset[str]]:
    """For each variable, those that a chain of pairs joins it to."""
    blocks: dict[str, frozenset[str]] = {}
    for pair in pairs:
        joined = pair.union(*(blocks.get(name, ()) for name in pair))
        blocks |= dict.fromkeys(joined, joined)
    return blocks


def _start_where_possible(builder: Builder, names: list[str], known: Mapping[frozenset[str], str | Array]) -> None:
    """Beside fixed correlations, zero may be impossible for a free one. Columns are checked row by row, later."""
    pairs = {at: known.get(frozenset(names[k] for k in at)) for at in combinations(range(len(names)), 2)}
    if any(isinstance(pair, np.ndarray) for pair in pairs.values()):
        return
    parameters = {at: builder.parameters[pair] for at, pair in pairs.items() if isinstance(pair, str)}
    free = [at for at, parameter in parameters.items() if parameter.is_free]

    def least_eigenvalue(values: Array) -> float:
        matrix = np.eye(len(names))
        for at, parameter in parameters.items():
            matrix[at] = values[free.index(at)] if isinstance(parameter.prior, Prior) else parameter.prior
        return float(np.linalg.eigvalsh(matrix, "U")[0])

    starts = np.zeros(len(free))
    if free and least_eigenvalue(starts) <= 0:
        from scipy.optimize import minimize  # slow to import, and seldom needed

        starts = minimize(lambda values: -least_eigenvalue(values), starts, method="Powell").x
        for at, start in zip(free, starts):
            builder.start(parameters[at].name, start)
    if least_eigenvalue(starts) <= 0:
        raise ModelError(
            f"The correlations of the errors of {listed(names)} are impossible together. A pair that "
            "`correlated_errors` leaves out has none: name it too, or make the others smaller."
        )


def _declare(builder: Builder, pair: tuple[str, str], given: float | str | Prior | None) -> str | Array:
    """The name of the correlation's parameter, or its value in each row."""
    if isinstance(given, str):
        values = builder.frame.numbers(given)
        builder.frame.refuse(np.abs(values) >= 1, f"Column {given!r} is not between -1 and 1", "Correct those cells.")
        return values
    name = correlation_name(pair)
    if builder.setting(name, given) in (-1, 1):
        raise ModelError(f"{name!r} must be fixed strictly between -1 and 1.")
    with builder.writing(Role.READING, pair[1]):
        return builder.parameter(
            name, partial(Parameter, name, DEFAULT, "correlation", start=0.0), "correlation", given
        )


def regression(size: int, correlations: Sequence[Numeric]) -> tuple[Array, Array]:
    """From the correlations of all pairs, the slopes of the last variable on the others and its residual sd, or NaN."""
    correlations = np.broadcast_arrays(*correlations)
    matrix = np.zeros((*correlations[0].shape, size, size)) + np.eye(size)
    for (i, j), value in zip(combinations(range(size), 2), correlations):
        matrix[..., i, j] = matrix[..., j, i] = value
    is_valid = np.isfinite(matrix).all((-1, -2))
    is_valid &= np.linalg.eigvalsh(np.nan_to_num(matrix))[..., 0] > 0
    last = np.linalg.inv(np.where(is_valid[..., None, None], matrix, np.eye(size)))[..., -1]
    last = np.moveaxis(np.where(is_valid[..., None], last, np.nan), -1, 0)
    return -last[:-1] / last[-1], last[-1] ** -0.5


@dataclass(frozen=True)
class _Coefficients:
    """The conditional sd; then for each earlier residual its slope, and that slope times each of its coefficients.

    `correlations` and `sigmas` hold numbers, or the names of `inputs`. With no `correlations` the slopes are one.
    """

    inputs: tuple[str, ...]
    correlations: tuple[Scalar, ...]
    sigmas: tuple[Scalar, ...]
    coefficients: tuple[tuple[Scalar, ...], ...]

    def __call__(self, *inputs: Numeric) -> list[Numeric]:
        one, values = np.ones_like(inputs[0]), dict(zip(self.inputs, inputs))

        def value(scalar: Scalar) -> Numeric:
            return values[scalar] if isinstance(scalar, str) else scalar * one

        *sigmas, own = map(value, self.sigmas)
        slopes, sd = [one] * len(sigmas), one
        if self.correlations:
            found, sd = regression(len(self.sigmas), [value(scalar) for scalar in self.correlations])
            slopes = list(found)
        outputs = [own * sd]
        for slope, sigma, coefficients in zip(slopes, sigmas, self.coefficients):
            outputs += [slope * own / sigma * value(scalar) for scalar in (1.0, *coefficients)]
        return outputs


def _conditioned(
    builder: Builder,
    own: Occasion,
    earlier: list[Occasion],
    rows: Array,
    known: Mapping[frozenset[str], str | Array],
    number: int,
) -> Equation:
    equation = replace(own.equation, name=f"{own.equation.name}[pattern {number}]")
    equation = replace(equation, response=np.where(rows, equation.response, np.nan))
    if not earlier:
        return equation
    pairs = [known.get(frozenset([a.variable, b.variable]), 0.0) for a, b in combinations([*earlier, own], 2)]
    by_row, row_sd = np.ones((len(earlier), len(rows))), np.ones(len(rows))
    if any(isinstance(pair, np.ndarray) for pair in pairs):
        by_row, row_sd, pairs = *_by_row(builder, pairs, rows, len(earlier) + 1), []
    residuals = [_as_terms(one.equation) for one in earlier]
    scalars = (
        tuple(pair for pair in pairs if not isinstance(pair, np.ndarray)),
        tuple(one.sigma for one in (*earlier, own)),
    )
    coefficients = tuple(tuple(term.coefficient for term in terms) for terms in residuals)
    inputs = tuple(dict.fromkeys(s for part in (*scalars, *coefficients) for s in part if isinstance(s, str)))
    inputs = inputs or (next(iter(builder.parameters)),)  # all is known, but a derived value needs some input
    names = [f"{equation.name}[{k}]" for k in range(1 + sum(1 + len(terms) for terms in residuals))]
    builder.derive(tuple(names), inputs, _Coefficients(inputs, *scalars, coefficients))
    sigma, terms = names.pop(0), list(equation.terms)
    for one, multiple, predicted in zip(earlier, by_row, residuals):
        weight = np.where(rows, multiple * one.root_weights / own.root_weights, 0.0)
        value = np.asarray(one.equation.response) - (0.0 if one.equation.offset is None else one.equation.offset)
        terms.append(Term(names.pop(0), (), weight * np.nan_to_num(value)))
        terms += [Term(names.pop(0), t.factors, -weight * (1.0 if t.weight is None else t.weight)) for t in predicted]
    likelihood = GaussianLikelihood(weights=(own.root_weights / row_sd) ** 2)
    return replace(equation, likelihood=likelihood, terms=tuple(terms), hyperparameters={"sigma": sigma})


def _as_terms(equation: Equation) -> list[Term]:
    columns = () if equation.design is None else equation.design.T
    return [*(Term(name, (), column) for name, column in zip(equation.coefficients, columns)), *equation.terms]


def _by_row(builder: Builder, pairs: list[str | Array | float], rows: Array, size: int) -> tuple[Array, Array]:
    """Where some correlation is a column, every row has a regression of its own, so all must be known."""
    values = [builder.parameters[pair].prior if isinstance(pair, str) else pair for pair in pairs]
    if any(isinstance(value, Prior) for value in values):
        raise ModelError("Beside a column of correlations, those of the same errors must be numbers or columns too.")
    slopes, sd = regression(size, [value for value in values if not isinstance(value, Prior)])
    remedy = "Give each row's correlations, which must be possible together."
    builder.frame.refuse(rows & np.isnan(sd), "The errors' correlations are empty or impossible", remedy)
    return np.nan_to_num(slopes), np.nan_to_num(sd, nan=1.0)
