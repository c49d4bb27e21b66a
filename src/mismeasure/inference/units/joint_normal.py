"""Many linear Gaussian equations of a row, as one multivariate normal.

Stack all that they read into the row's features v: columns of data, true values and indicators of classes. Their
residuals are then r = B v, with precisions T, and their log density is a constant less r'T r / 2. Most of v is known.
With v0 holding a guess for the rest, and d the moves from it,

    log density = log0 + g'd - d'L d / 2,   where   g = -B'T B v0   and   L = B'T B,

cut down to the few entries that are open in the row. So the integral never sees the equations themselves. Their scores
need only M, the sum over rows of E v v': that in B is -T B M.
"""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mismeasure.arrays import Array, Numeric
from mismeasure.inference.numerics.segment_sum import SegmentSum
from mismeasure.inference.numerics.small_matrices import Matrix, dot, total
from mismeasure.inference.units.bound_model import BoundEquation, BoundTerm, is_constant
from mismeasure.inference.units.slots import Slots
from mismeasure.model.description import Latent


class OpenFeature(NamedTuple):
    """A feature that is not known: what gives its value, its place in v (for each row, if a slot), and its guess."""

    term: BoundTerm
    place: Array | int
    origin: Numeric

    @property
    def variable(self) -> str | None:
        """Its name, if it is a variable as it stands."""
        return self.term.plain[0] if self.term.is_single and self.term.weight is None else None


@dataclass(frozen=True, eq=False)
class Quadratic:
    """A `JointNormal` at a batch of parameter values: log0, g and L of the open features, and B and sigma."""

    features: Sequence[OpenFeature]
    log: Array
    slope: list[Numeric]
    precision: Matrix
    loadings: Array
    sigma: Array

    def at(self, moves: Sequence[Numeric]) -> Numeric:
        rows = enumerate(zip(self.slope, self.precision, moves))
        return total(
            [self.log, *(move * (g - 0.5 * row[i] * move - dot(row[:i], moves)) for i, (g, row, move) in rows)]
        )

    def score(self, feature: int, moves: Sequence[Numeric]) -> Numeric:
        return self.slope[feature] - dot(self.precision[feature], moves)


def _plain(name: str) -> BoundTerm:
    return BoundTerm(None, False, None, (name,), ())


class _Features:
    """The distinct features of some equations, and the entries of B as (equation, feature's key, column, factor). A
    column of -1 stands for a coefficient of one."""

    def __init__(self, equations: Sequence[BoundEquation], classes: Mapping[str, int]) -> None:
        self.classes = classes
        self.terms: dict[Hashable, BoundTerm] = {}
        self.data: dict[Hashable, Array] = {}
        self.entries: list[tuple[int, Hashable, int, float]] = []
        for k, equation in enumerate(equations):
            self.entries += [(k, self._datum(row), at, 1.0) for row, at in zip(equation.design, equation.coefficients)]
            self.entries += [(k, *self._term(term)) for term in equation.terms]
            if equation.offset is not None:
                self.entries.append((k, self._datum(equation.offset), -1, 1.0))
            own = self._datum(equation.columns["y"]) if equation.response is None else self.variable(equation.response)
            self.entries.append((k, own, -1, -1.0))

    def _datum(self, column: Array) -> Hashable:
        self.data.setdefault(key := column.tobytes(), column)
        return key

    def variable(self, name: str) -> Hashable:
        self.terms.setdefault(name, _plain(name))
        return name

    def _term(self, term: BoundTerm) -> tuple[Hashable, int, float]:
        column = -1 if term.column is None else int(term.column)
        if term.weight is not None and not is_constant(term.weight):
            self.terms[term] = BoundTerm(None, False, term.weight, term.plain, term.functions)
            return term, column, 1.0
        factor, bare = (
            1.0 if term.weight is None else float(term.weight[0]),
            BoundTerm(None, False, None, term.plain, term.functions),
        )
        key: Hashable = term
        has_data = any(function.columns for function in term.functions)
        if term.is_single:
            key = term.plain[0]
        elif len(term.variables) == 1 and (name := min(term.variables)) in self.classes and not has_data:
            # Every law has its own copy of a class's indicator, so they are matched by their values.
            key = name, *np.ravel(bare.multiplier({name: np.arange(float(self.classes[name]))}))
        self.terms.setdefault(key, bare)
        return key, column, factor


class JointNormal:
    """`equations` are those of `slots.joint_equations`, and `own` the row's latents, of which some are `known`."""

    def __init__(
        self,
        equations: Sequence[BoundEquation],
        own: Sequence[Latent],
        known: Mapping[str, Array],
        slots: Slots,
        weights: Array | None,
    ) -> None:
        found = _Features(equations, {latent.name: latent.classes for latent in own if latent.classes})
        keys = [*map(found.variable, slots.names)]
        keys += [key for key in found.terms if key not in slots.names]
        guesses = {v.name: v.guess if v.known is None else np.where(np.isnan(v.known), v.guess, v.known) for v in own}
        # v is the slots' padding, the features that may be open, the data, and last a one.
        self._size, first = len(equations[0].observed), len(slots.latents)
        place = {key: first + k for k, key in enumerate([*keys, *found.data])}
        self._open, values = first + len(keys), np.zeros((first + len(place) + 1, self._size))
        self.features = [
            OpenFeature(_plain(v.name), slots.places(k, first), v.guess) for k, v in enumerate(slots.latents)
        ]
        self._padding = np.flatnonzero([not latent.classes for latent in slots.latents])
        for key in keys:
            term = found.terms[key]
            if term.variables <= known.keys():
                values[place[key]] = term.multiplier(known)
            elif isinstance(key, str) and key in guesses:
                values[place[key]] = guesses[key]
                self.features += [OpenFeature(term, place[key], guesses[key])] * (key not in slots.names)
            else:
                self.features.append(OpenFeature(term, place[key], 0.0))
        for key, column in found.data.items():
            values[place[key]] = column
        centres = values.mean(1)  # taken out, since M would lose the precision of a feature that is far from zero
        self._values = values - centres[:, None]
        self._values[-1] = 1.0
        self._products = (self._values if weights is None else self._values * weights) @ self._values.T
        self._total = self._size if weights is None else weights.sum()
        self._map_loadings([(k, place[key], *rest) for k, key, *rest in found.entries], centres, len(equations))
        self._map_features()
        self._sigma = SegmentSum(np.array([equation.hyperparameters["sigma"][0] for equation in equations]))
        self._weight, self._count, self._scatter, self._normaliser = (
            np.array([equation.columns[name][0] for equation in equations])
            for name in ("weight", "count", "scatter", "normaliser")
        )

    def _map_loadings(self, entries: list, centres: Array, equations: int) -> None:
        """B, flattened, is linear in the scalars. Each feature's centre goes to the entry of the constant."""
        *indices, factor = map(np.array, zip(*entries))
        equation, feature, column = (np.tile(index, 2) for index in indices)
        feature[len(factor) :], factor = len(centres) - 1, np.append(factor, factor * centres[indices[1]])
        flat, varies = equation * len(centres) + feature, column >= 0
        self._fixed = np.bincount(flat[~varies], factor[~varies], equations * len(centres))
        self._entries, self._columns, self._factors = (
            SegmentSum(flat[varies]),
            SegmentSum(column[varies]),
            factor[varies],
        )

    def _map_features(self) -> None:
        """Where each open feature lies in an array of (feature, row), and each pair of them in L."""
        rows, places = np.arange(self._size), [np.atleast_1d(feature.place) for feature in self.features]
        self._cells = [place * self._size + rows for place in places]
        self._pairs = [
            [SegmentSum(one * self._open + other) for other in places[: i + 1]] for i, one in enumerate(places)
        ]

    @property
    def cost(self) -> float:
        """For each row, in passes over an array: matrix products do about thirty multiplications in the time of one."""
        return len(self._weight) * (3 + (len(self._values) + 2 * self._open) / 30)

    def prepare(self, scalars: Array) -> Quadratic:
        count, sigma = len(scalars), self._sigma.gather(scalars)
        loadings = np.tile(self._fixed, (count, 1))
        self._entries.add(self._columns.gather(scalars) * self._factors, loadings)
        loadings = loadings.reshape(count, len(self._weight), -1)
        scaled = loadings * (np.sqrt(self._weight) / sigma)[..., None]
        residuals = (scaled.reshape(-1, len(self._values)) @ self._values).reshape(count, -1, self._size)
        constant = (self._normaliser - self._count * np.log(sigma) - 0.5 * self._scatter / sigma**2).sum(1)
        log = constant[:, None] - 0.5 * np.einsum("ber,ber->br", residuals, residuals)
        across = np.ascontiguousarray(scaled[..., : self._open].swapaxes(1, 2))
        slopes, whole = (-across @ residuals).reshape(count, -1), across @ across.swapaxes(1, 2)
        whole[:, self._padding, self._padding] = 1.0
        precision: Matrix = [[pair.gather(whole.reshape(count, -1)) for pair in row] for row in self._pairs]
        for i, row in enumerate(precision):
            row += [later[i] for later in precision[i + 1 :]]
        return Quadratic(self.features, log, [slopes.take(at, 1) for at in self._cells], precision, loadings, sigma)

    def add_gradient(
        self, quadratic: Quadratic, first: Sequence[Array], second: Sequence[Sequence[Array]], gradient: Array
    ) -> None:
        """From the posterior means of d and of the lower triangle of d d', each row's times any sampling weight."""
        lead, size = gradient.shape[:-1], self._open
        moves, squares = np.zeros((*lead, size * self._size)), np.zeros((*lead, size * size))
        for i, (cells, pairs) in enumerate(zip(self._cells, self._pairs)):
            moves[..., cells] = first[i]
            for j, pair in enumerate(pairs):
                own = second[i][j] if len(pair.index) == self._size else np.sum(second[i][j], -1, keepdims=True)
                pair.add(0.5 * own if i == j else own, squares)
        half = (moves.reshape(-1, self._size) @ self._values.T).reshape(*lead, size, -1)
        half[..., :size] += squares.reshape(*lead, size, size)
        # M = v0 v0' + half + half', where half fills the rows of the features that may be open.
        loadings = quadratic.loadings
        product = loadings @ self._products + loadings[..., :size] @ half
        product[..., :size] += loadings @ half.swapaxes(-1, -2)
        sigma, precision = quadratic.sigma, self._weight / quadratic.sigma**2
        scores = (-precision[..., None] * product).reshape(*lead, -1)
        self._columns.add(self._entries.gather(scores) * self._factors, gradient)
        squared = precision * (product * loadings).sum(-1) + self._total * (self._scatter / sigma**2 - self._count)
        self._sigma.add(squared / sigma, gradient)
