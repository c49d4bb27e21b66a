"""The parts of the sparse field that no parameter changes: its layout, its prior's matrices and the pattern of H."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from mismeasure.arrays import Array
from mismeasure.inference.coordinates import Coordinates
from mismeasure.inference.numerics.segment_sum import Scatter
from mismeasure.inference.units.partition import Sites, source_size
from mismeasure.model.description import Field, Latent
from mismeasure.model.priors import LOG_TWO_PI
from mismeasure.sparse import ConstrainedFactor, Pattern, analyse


def _row_products(matrix: Any, left: Array, right: Array) -> tuple[Array, Array, Array, Array]:
    """Each stored entry of row left[k] with each of row right[k]: their two columns, their product, and k."""
    lengths = np.diff(matrix.indptr)
    counts = lengths[left] * lengths[right]
    pair = np.repeat(np.arange(len(left)), counts)
    first, second = np.divmod(np.arange(len(pair)) - (np.cumsum(counts) - counts)[pair], lengths[right][pair])
    first, second = matrix.indptr[left][pair] + first, matrix.indptr[right][pair] + second
    return matrix.indices[first], matrix.indices[second], matrix.data[first] * matrix.data[second], pair


class FieldStructure:
    """The field stacks its sources' unknown entries. A latent among them has no prior here: its law is an equation.

    Arrays of fields and of sites have the batch first.
    """

    def __init__(self, sources: Sequence[Latent | Field], sites: Sites, coordinates: Coordinates) -> None:
        self._coordinates = coordinates
        known = np.concatenate([self._attribute(source, "known", np.nan) for source in sources])
        unknown = np.isnan(known)
        self.size = int(unknown.sum())
        self.start = np.concatenate([self._attribute(source, "guess", 0.0) for source in sources])[unknown]
        starts = np.cumsum([0, *map(source_size, sources)])
        nodes = np.concatenate([[0], np.cumsum(unknown)])
        self.fields = [(s, int(nodes[start])) for s, start in zip(sources, starts) if isinstance(s, Field)]
        self._columns = [[coordinates.column(scalar) for scalar in field.parameters] for field, _ in self.fields]
        self._flat = self.size - sum(field.size - field.flat for field, _ in self.fields)
        self._basis = self._join_bases()
        self._connect(sources, dict(zip((s.name for s in sources), starts)), sites, known)
        self._outlets = sites.outlets
        self._assemble()
        self._constrain()

    @staticmethod
    def _attribute(source: Latent | Field, attribute: str, default: float) -> Array:
        values = getattr(source, attribute, None)
        return np.full(source_size(source), default) if values is None else values

    def _join_bases(self) -> Any:
        """The matrix from the nodes to the sources' unknown entries, or None for the identity."""
        given = [(field.basis, start) for field, start in self.fields if field.basis is not None]
        blocks, end = [], 0
        for basis, start in given:
            blocks += [sparse.eye_array(start - end), basis]
            end = start + basis.shape[0]
        return sparse.block_diag([*blocks, sparse.eye_array(self.size - end)], format="csr") if given else None

    def _connect(self, sources: Sequence[Latent | Field], starts: dict[str, int], sites: Sites, known: Array) -> None:
        """The sites' values are A u + offset."""
        count, scale_of = len(known), {source.name: source.scale for source in sources}
        data, columns, lengths = [np.ones(count)], [np.arange(count)], [np.ones(count, int)]
        scales = [np.full(source_size(source), source.scale) for source in sources]
        for link in sites.matrices:
            data.append(link.matrix.data)
            columns.append(link.matrix.indices + starts[link.source])
            lengths.append(np.diff(link.matrix.indptr))
            scales.append(np.full(link.matrix.shape[0], scale_of[link.source]))
        pointers = np.cumsum(np.concatenate([[0], *lengths, [0]]))  # the last row is empty, for padding
        outlets = sparse.csr_array(
            (np.concatenate(data), np.concatenate(columns), pointers), (len(pointers) - 1, count)
        )
        reading = outlets[sites.outlets.ravel()]
        self._offset = reading @ np.nan_to_num(known)
        self._projection = reading if self.size == count else reading[:, np.flatnonzero(np.isnan(known))]
        if self._basis is not None:
            self._projection = self._projection @ self._basis
        self._transpose = self._projection.T.tocsr()
        self.steps = 1e-5 * np.concatenate([*scales, [1.0]])[sites.outlets]
        size = len(self.steps)
        self.nudges = (np.eye(size + 1, size, -1)[:, :, None] * self.steps).reshape(size + 1, 1, -1)

    def _assemble(self) -> None:
        """The pattern of H, and the linear maps to its values from the prior's weights and from the blocks of W."""
        size, units = self.steps.shape
        row, column, unit = np.indices((size, size, units)).reshape(3, -1)
        parts = [_row_products(self._projection, row * units + unit, column * units + unit)]
        for field, start in self.fields:
            for matrix in (sparse.coo_array(matrix) for matrix in field.structures):
                parts.append((matrix.row + start, matrix.col + start, matrix.data, np.full(matrix.nnz, len(parts) - 1)))
        self._structures, first, last = len(parts) - 1, len(parts[0][0]), sum(len(part[0]) for part in parts)
        inputs = self._structures + len(unit)
        parts[0][3][:] += self._structures
        if self._basis is not None:  # the entries' variances need these pairs of nodes in the pattern
            parts.append(_row_products(self._basis, np.arange(self.size), np.arange(self.size)))
            parts[-1][3][:] += inputs
        rows, columns, values, owner = map(np.concatenate, zip(*parts))
        stacked = (owner[first:last] * self.size + rows[first:last], columns[first:last])
        self._stack = sparse.csr_array((values[first:last], stacked), (self._structures * self.size, self.size))
        rows, columns, values, owner = (part[rows >= columns] for part in (rows, columns, values, owner))
        self.pattern, positions = Pattern.from_entries(self.size, rows, columns)
        shape, doubled = (inputs + self.size, self.pattern.entries), values * (2 - (rows == columns))
        own = owner < inputs
        self._assembly = sparse.csr_array((values[own], (positions[own], owner[own])), (shape[1], inputs))
        contraction = sparse.csr_array((doubled, (owner, positions)), shape)
        self._contraction, self._variances = contraction[:inputs], contraction[inputs:]

    def _constrain(self) -> None:
        blocks = [(sparse.csr_array(f.constraints), start) for f, start in self.fields if f.constraints is not None]
        wide = [sparse.csr_array((c.data, c.indices + start, c.indptr), (c.shape[0], self.size)) for c, start in blocks]
        self._constraints = sparse.vstack(wide, format="csr") if wide else sparse.csr_array((0, self.size))
        self._pins = np.array([start + pin for field, start in self.fields for pin in field.pins], int)
        self._analysis = analyse(self.pattern)

    @cached_property
    def twins(self) -> Scatter:
        """Gathers the units that read the same sites."""
        label = self._outlets[0]
        for outlet in self._outlets:
            label = np.unique(label * (outlet.max() + 2) + outlet + 1, return_inverse=True)[1]
        return Scatter(label)

    @cached_property
    def outlets(self) -> Scatter:
        """Gathers the sites that read the same value."""
        return Scatter(self._outlets.ravel() + 1)

    def factor(self) -> ConstrainedFactor:
        return ConstrainedFactor(self._analysis, self._constraints, self._pins)

    def entries(self, field: Array) -> Array:
        """The sources' unknown entries, given the nodes."""
        return field if self._basis is None else (self._basis @ field.T).T

    def entry_variances(self, covariance: Array) -> Array:
        return covariance[:, self.pattern.diagonal] if self._basis is None else (self._variances @ covariance.T).T

    def at_sites(self, field: Array) -> Array:
        return (self._projection @ field.T).T + self._offset

    def from_sites(self, scores: Array) -> Array:
        return (self._transpose @ scores.T).T

    def products(self, field: Array) -> Array:
        """Each structure matrix times each field, as (structure, batch, node)."""
        return (self._stack @ field.T).reshape(self._structures, self.size, len(field)).transpose(0, 2, 1)

    def hessians(self, weights: Array, blocks: Array) -> Array:
        inputs = np.concatenate([weights.T, blocks.swapaxes(2, 3).reshape(-1, len(weights))])
        return np.ascontiguousarray((self._assembly @ inputs).T)

    def traces(self, covariance: Array) -> Array:
        """tr(covariance @ structure) for each structure matrix."""
        return (self._contraction @ covariance.T)[: self._structures].T

    def site_covariance(self, covariance: Array) -> Array:
        """Each unit's block of A H^-1 A', as (row, column, batch, unit)."""
        size, units = self.steps.shape
        blocks = (self._contraction @ covariance.T)[self._structures :].reshape(size, size, units, -1).swapaxes(2, 3)
        return 0.5 * (blocks + blocks.swapaxes(0, 1))

    def prior(self, scalars: Array) -> tuple[Array, Array]:
        """The structure matrices' weights, and the log of the constant that the prior and Laplace's method leave."""
        weights, log_constant = [np.empty((len(scalars), 0))], np.full(len(scalars), 0.5 * self._flat * LOG_TWO_PI)
        for (field, _), columns in zip(self.fields, self._columns):
            own, log_determinant = self._own_prior(field, scalars[:, columns])
            weights.append(own)
            log_constant += 0.5 * log_determinant
        return np.concatenate(weights, axis=1), log_constant

    @staticmethod
    def _own_prior(field: Field, values: Array) -> tuple[Array, Array]:
        """Points of a batch often share a field's parameters, so each distinct set is evaluated once."""
        keys = list(map(tuple, values))
        found = {key: (*field.weights(*key), field.log_determinant(*key)) for key in set(keys)}
        table = np.array([found[key] for key in keys], dtype=float)
        return table[:, :-1], table[:, -1]

    def add_prior_gradient(self, scalars: Array, by_weight: Array, gradient: Array) -> None:
        """Add the derivative of log|Q| / 2, and carry `by_weight`, a gradient in the weights, to the scalars."""
        first = 0
        for (field, _), columns in zip(self.fields, self._columns):
            own = by_weight[:, first : first + len(field.structures)]
            first += len(field.structures)
            for column in filter(self._coordinates.varies, set(columns)):
                step = self._coordinates.step(scalars[:, column], column)
                move = step[:, None] * np.equal(columns, column)
                below, above = (self._own_prior(field, scalars[:, columns] + k * move) for k in (-1, 1))
                gradient[:, column] += (((above[0] - below[0]) * own).sum(1) + 0.5 * (above[1] - below[1])) / (2 * step)
