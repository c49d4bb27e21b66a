"""The parts of the sparse field that no parameter changes: its layout, its prior's matrices and the pattern of H."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from mismeasure.arrays import Array
from mismeasure.inference.coordinates import Coordinates
from mismeasure.inference.numerics.segment_sum import SegmentSum
from mismeasure.inference.units.partition import Sites, source_size
from mismeasure.model.description import Field, Latent
from mismeasure.model.priors import LOG_TWO_PI
from mismeasure.sparse import ConstrainedFactor, Pattern, analyse

# When a dense block pays: BLAS is some ten times quicker for each entry, but gathering its lines has a cost too.
DENSE_SHARE, LEAST_DENSE, FEWEST_DENSE_LINES = 0.2, 2000, 6


def _row_products(matrix: Any, left: Array, right: Array, offset: int) -> tuple[Array, Array, Array, Array]:
    """Each stored entry of row left[k] with each of row right[k]: their two columns, their product, and offset + k."""
    lengths = np.diff(matrix.indptr)
    counts = lengths[left] * lengths[right]
    pair = np.repeat(np.arange(len(left)), counts)
    first, second = np.divmod(np.arange(len(pair)) - (np.cumsum(counts) - counts)[pair], lengths[right][pair])
    first, second = matrix.indptr[left][pair] + first, matrix.indptr[right][pair] + second
    return matrix.indices[first], matrix.indices[second], matrix.data[first] * matrix.data[second], offset + pair


class _Packed:
    """A sparse matrix that multiplies the rows of a batch. If its filled rows and columns make a block that is
    mostly full, as with an exact Matern field, that block is kept dense for BLAS."""

    def __init__(self, matrix: Any) -> None:
        self._matrix, self._width = matrix, matrix.shape[0]
        self._rows = np.flatnonzero(np.diff(matrix.indptr))
        self._columns = np.flatnonzero(np.bincount(matrix.indices, minlength=matrix.shape[1]))
        is_full = matrix.nnz > max(DENSE_SHARE * len(self._rows) * len(self._columns), LEAST_DENSE)
        if is_full and min(len(self._rows), len(self._columns)) > FEWEST_DENSE_LINES:
            self._matrix = matrix[self._rows].toarray()[:, self._columns].T.copy()

    def __call__(self, batch: Array) -> Array:
        if sparse.issparse(self._matrix):
            return (self._matrix @ batch.T).T
        found = (batch if len(self._columns) == batch.shape[1] else batch[:, self._columns]) @ self._matrix
        if len(self._rows) == self._width:
            return found
        whole = np.zeros((len(batch), self._width))
        whole[:, self._rows] = found
        return whole


class FieldStructure:
    """The field stacks its sources' unknown entries. A latent among them has no prior here: its law is an equation.

    Arrays of fields and of sites have the batch first.
    """

    def __init__(self, sources: Sequence[Latent | Field], sites: Sites, coordinates: Coordinates) -> None:
        self._coordinates = coordinates
        known = np.concatenate([self._attribute(source, "known", np.nan) for source in sources])
        self._known, unknown = known, np.isnan(known)
        self.size = int(unknown.sum())
        self.start = np.concatenate([self._attribute(source, "guess", 0.0) for source in sources])[unknown]
        starts = np.cumsum([0, *map(source_size, sources)])
        self._spans = {source.name: slice(*ends) for source, *ends in zip(sources, starts, starts[1:])}
        nodes = np.concatenate([[0], np.cumsum(unknown)])
        self.fields = [(s, int(nodes[start])) for s, start in zip(sources, starts) if isinstance(s, Field)]
        self._columns = [[coordinates.column(scalar) for scalar in field.parameters] for field, _ in self.fields]
        self._flat = self.size - sum(field.size - field.flat for field, _ in self.fields)
        self._basis = self._join_bases()
        self._connect(sources, dict(zip((s.name for s in sources), starts)), sites, known)
        self._addresses = sites.addresses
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
        addresses = sparse.csr_array(
            (np.concatenate(data), np.concatenate(columns), pointers), (len(pointers) - 1, count)
        )
        reading = addresses[sites.addresses.ravel()]
        self._offset = reading @ np.nan_to_num(known)
        self._projection = reading if self.size == count else reading[:, np.flatnonzero(np.isnan(known))]
        if self._basis is not None:
            self._projection = self._projection @ self._basis
        self._transpose = self._projection.T.tocsr()
        self.steps = 1e-5 * np.concatenate([*scales, [1.0]])[sites.addresses]
        size = len(self.steps)
        self.difference_shifts = (np.eye(size + 1, size, -1)[:, :, None] * self.steps).reshape(size + 1, 1, -1)

    def _assemble(self) -> None:
        """The pattern of H = sum_k w_k Q_k + A'WA, and the linear maps to and from its values.

        H is linear in its inputs x, which are the weights w followed by the entries of W's blocks: H = sum_m x_m B_m,
        where B_m is Q_k, or a_i a_j' for two sites of one unit, a_i being a row of A. The two assemblies give H's
        values from x. For a symmetric S on the pattern, `traces` gives tr(Q_k S) and `_contraction` the covariances
        a_i' S a_j. `_variances` does the same for the rows of the basis, whose pairs of nodes
        must therefore be in the pattern too.
        """
        size, units = self.steps.shape
        row, column, unit = np.indices((size, size, units)).reshape(3, -1)
        priors = [(sparse.coo_array(q), start) for field, start in self.fields for q in field.structures]
        self._structures, inputs = len(priors), len(priors) + len(unit)
        # Each term is (rows, columns, values, m): entries of the matrices B_m.
        terms = [(q.row + start, q.col + start, q.data, np.full(q.nnz, k)) for k, (q, start) in enumerate(priors)]
        terms.append(_row_products(self._projection, row * units + unit, column * units + unit, len(priors)))
        if self._basis is not None:
            terms.append(_row_products(self._basis, np.arange(self.size), np.arange(self.size), inputs))
        rows, columns, values, owner = map(np.concatenate, zip(*terms))
        prior = slice(sum(q.nnz for q, _ in priors))
        stacked = (owner[prior] * self.size + rows[prior], columns[prior])
        self._stack = _Packed(sparse.csr_array((values[prior], stacked), (self._structures * self.size, self.size)))
        # The pattern is the lower triangle, so in a trace an entry off the diagonal counts twice.
        rows, columns, values, owner = (part[rows >= columns] for part in (rows, columns, values, owner))
        self.pattern, positions = Pattern.from_entries(self.size, rows, columns)
        entries, in_h = self.pattern.entries, owner < inputs
        assembly = sparse.csr_array((values[in_h], (positions[in_h], owner[in_h])), (entries, inputs))
        self._prior_assembly, of_units = _Packed(assembly[:, : len(priors)]), assembly[:, len(priors) :]
        self._touched = np.flatnonzero(np.diff(of_units.indptr))  # the entries to which the units add
        self._assembly = of_units[self._touched]
        traces = sparse.csr_array((values * (2 - (rows == columns)), (owner, positions)), (inputs + self.size, entries))
        self.traces = _Packed(traces[: len(priors)])
        self._contraction, self._variances = traces[len(priors) : inputs][:, self._touched], traces[inputs:]

    def _constrain(self) -> None:
        blocks = [(sparse.csr_array(f.constraints), start) for f, start in self.fields if f.constraints is not None]
        wide = [sparse.csr_array((c.data, c.indices + start, c.indptr), (c.shape[0], self.size)) for c, start in blocks]
        self._constraints = sparse.vstack(wide, format="csr") if wide else sparse.csr_array((0, self.size))
        self._pins = np.array([start + pin for field, start in self.fields for pin in field.pins], int)
        self._analysis = analyse(self.pattern)

    @cached_property
    def same_sites(self) -> SegmentSum:
        """Gathers the units that read the same sites."""
        label = self._addresses[0]
        for address in self._addresses:
            label = np.unique(label * (address.max() + 2) + address + 1, return_inverse=True)[1]
        return SegmentSum(label)

    @cached_property
    def same_entry(self) -> SegmentSum:
        """Gathers the sites that read the same value."""
        return SegmentSum(self._addresses.ravel() + 1)

    def factor(self) -> ConstrainedFactor:
        return ConstrainedFactor(self._analysis, self._constraints, self._pins)

    def entries(self, field: Array) -> Array:
        """The sources' unknown entries, given the nodes."""
        return field if self._basis is None else (self._basis @ field.T).T

    def by_source(self, field: Array) -> dict[str, Array]:
        """All the entries of each source, known ones too, given the nodes."""
        whole = np.tile(self._known, (len(field), 1))
        whole[:, np.isnan(self._known)] = self.entries(field)
        return {name: whole[:, span] for name, span in self._spans.items()}

    def entry_variances(self, covariance: Array) -> Array:
        return covariance[:, self.pattern.diagonal] if self._basis is None else (self._variances @ covariance.T).T

    def at_sites(self, field: Array) -> Array:
        return (self._projection @ field.T).T + self._offset

    def from_sites(self, scores: Array) -> Array:
        return (self._transpose @ scores.T).T

    def products(self, field: Array) -> Array:
        """Each structure matrix times each field, as (structure, batch, node)."""
        return self._stack(field).reshape(len(field), self._structures, self.size).swapaxes(0, 1)

    def hessians(self, weights: Array, blocks: Array) -> Array:
        values = np.ascontiguousarray(self._prior_assembly(weights))
        values[:, self._touched] += (self._assembly @ blocks.swapaxes(2, 3).reshape(-1, len(weights))).T
        return values

    def site_covariance(self, covariance: Array) -> Array:
        """Each unit's block of A H^-1 A', as (row, column, batch, unit)."""
        size, units = self.steps.shape
        blocks = (self._contraction @ covariance[:, self._touched].T).reshape(size, size, units, -1).swapaxes(2, 3)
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
                move = np.outer(step, np.equal(columns, column))
                below, above = (self._own_prior(field, scalars[:, columns] + k * move) for k in (-1, 1))
                gradient[:, column] += (((above[0] - below[0]) * own).sum(1) + 0.5 * (above[1] - below[1])) / (2 * step)
