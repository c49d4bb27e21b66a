"""The Matérn field on a mesh, as the solution of (kappa^2 - Laplacian) w = white noise."""

from collections.abc import Callable
from functools import cache

import numpy as np
from scipy import sparse

from mismeasure.arrays import Array
from mismeasure.exceptions import NotPositiveDefiniteError
from mismeasure.model.components.gmrf.structure import Structure, by_factorisation
from mismeasure.model.components.spatial.locations import Locations
from mismeasure.model.components.spatial.mesh import Elements

# The variance that linear elements cannot hold, over kappa^2 times the mean squared distance to the corners. With this
# value the residual sd of a Gaussian outcome agrees best with the exact process, over meshes from coarse to fine.
UNRESOLVED = 0.25
DEGREE = 9  # over a unit of log range, where it leaves log |K| within 1e-8 for each vertex


class OnMesh:
    """u = A w + d z at the locations, where A interpolates the vertices' values w, and the independent z stand for
    what varies within a triangle. Without them that variance would be taken for noise in the outcome.

    With C the mass and G the stiffness, w has the precision K C^-1 K / (4 pi kappa^2), where K = kappa^2 C + G.
    The variance of d z is proportional to kappa^2 while that is small, and tends to one on average as the range
    shrinks to nothing.
    """

    def __init__(self, locations: Locations, elements: Elements) -> None:
        plane = locations.flatten(locations.points)
        self._mass, self._stiffness = elements.mass * locations.stretch(elements.vertices) ** 2, elements.stiffness
        self._interpolation, squares = elements.interpolation(plane)
        self._squares = UNRESOLVED * squares * locations.stretch(plane) ** 2
        self._typical = float(self._squares.mean())

    def _unresolved_precision(self, range_: float) -> float:
        return range_**2 / 8 + self._typical

    def nugget(self, range_: float) -> Array:
        """The variance of each location's own part."""
        return self._squares / self._unresolved_precision(range_)

    def structure(self) -> Structure:
        (sites, size), mass, stiffness = self._interpolation.shape, sparse.diags_array(self._mass), self._stiffness
        squared = stiffness @ sparse.diags_array(1 / self._mass) @ stiffness
        nothing, independent = sparse.csr_array((sites, sites)), sparse.eye_array(sites)
        matrices = [sparse.block_diag([nothing, matrix]) for matrix in (mass, stiffness, (squared + squared.T) / 2)]
        matrices.append(sparse.block_diag([independent, sparse.csr_array((size, size))]))
        basis = sparse.block_array(
            [[sparse.diags_array(self._squares**0.5), self._interpolation], [None, sparse.eye_array(size)]],
            format="csr",
        )
        of_operator = _tabulated(by_factorisation(Structure([mass, stiffness], lambda range_: (8 / range_**2, 1.0))))
        of_mass = float(np.log(self._mass).sum())

        def weights(range_: float) -> tuple[float, ...]:
            square = 8 / range_**2
            return *(np.array([square, 2, 1 / square]) / (4 * np.pi)), self._unresolved_precision(range_)

        def log_determinant(range_: float) -> float:
            at_vertices = 2 * of_operator(range_) - of_mass - size * np.log(32 * np.pi / range_**2)
            return at_vertices + sites * np.log(self._unresolved_precision(range_))

        edge = 2 * (self._typical / UNRESOLVED) ** 0.5  # in an equilateral triangle the mean square is edge^2 / 4
        return Structure(matrices, weights, log_determinant, np.arange(sites), basis=basis, edge=edge)


def _tabulated(function: Callable[[float], float]) -> Callable[[float], float]:
    """A smooth function of the range, as a Chebyshev series on each unit of log range that is ever visited."""

    @cache
    def piece(start: float) -> Callable[[float], float]:
        try:
            return np.polynomial.Chebyshev.interpolate(
                lambda logs: np.array([function(one) for one in np.exp(logs)]), DEGREE, [start, start + 1]
            )
        except NotPositiveDefiniteError:  # at a range so absurd that K is singular to rounding
            return lambda _: -np.inf

    return lambda range_: float(piece(np.floor(np.log(range_)))(np.log(range_)))
