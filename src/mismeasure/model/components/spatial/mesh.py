"""Triangular meshes, and the matrices of linear finite elements on them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial import Delaunay, QhullError

from mismeasure.arrays import Array
from mismeasure.exceptions import DataError, ModelError
from mismeasure.model.components.base import as_numbers
from mismeasure.model.components.spatial.locations import as_pairs, as_points
from mismeasure.options import CheckedConstructor

FLAT = 1e-9  # a triangle's area over its squared sides: rounding leaves such slivers along a straight border


@dataclass(frozen=True, eq=False)
class Mesh(CheckedConstructor):
    """`vertices` has two columns, like the coordinates of the field. Each row of `triangles` numbers three vertices,
    all from 0 or all from 1. Left out, the triangles are Delaunay's."""

    vertices: Any
    triangles: Any = None

    def __post_init__(self) -> None:
        points = as_points(self.vertices, "A mesh's vertices")
        if len(np.unique(points)) < max(len(points), 3):
            raise ModelError("A mesh needs three or more vertices, each listed once.")
        object.__setattr__(self, "vertices", as_pairs(points))
        if self.triangles is None:
            return
        triangles = as_numbers(self.triangles, "A mesh's triangles")
        numbers = np.unique(triangles)
        if triangles.shape[1:] != (3,) or not any(np.array_equal(numbers, np.arange(len(points)) + k) for k in (0, 1)):
            raise ModelError("A mesh's triangles must have three columns, and use every vertex's number and no other.")
        object.__setattr__(self, "triangles", (triangles - numbers[0]).astype(int))


class Elements:
    """Linear basis functions, one for each vertex of a mesh on the plane."""

    def __init__(self, vertices: Array, triangles: Array | None = None) -> None:
        try:
            triangles = Delaunay(vertices).simplices if triangles is None else triangles
        except QhullError:
            raise ModelError("the vertices of its mesh lie on one line.") from None
        sides = vertices[triangles[:, [2, 0, 1]]] - vertices[triangles[:, [1, 2, 0]]]  # each opposite its corner
        areas = np.abs(np.linalg.det(sides[:, :2])) / 2
        kept = areas > FLAT * (sides**2).sum((1, 2))
        self.vertices, self.triangles, self._sides, self._areas = vertices, triangles[kept], sides[kept], areas[kept]
        if not self.mass.all():
            raise ModelError("some vertices of its mesh lie only in triangles that have no area.")

    @cached_property
    def mass(self) -> Array:
        """The integral of each basis function."""
        return np.bincount(self.triangles.ravel(), np.repeat(self._areas / 3, 3), len(self.vertices))

    @cached_property
    def stiffness(self) -> Any:
        """The integrals of the products of their gradients: in each triangle, side_i . side_j / (4 area)."""
        values = np.einsum("tik,tjk->tij", self._sides, self._sides) / (4 * self._areas[:, None, None])
        rows, columns = np.repeat(self.triangles, 3, axis=1), np.tile(self.triangles, 3)
        matrix = sparse.csr_array((values.ravel(), (rows.ravel(), columns.ravel())), (len(self.vertices),) * 2)
        return (matrix + matrix.T) / 2

    def interpolation(self, points: Array) -> tuple[Any, Array]:
        """The basis functions at the points, and the mean squared distance from each point to its triangle's corners
        under those weights, which is zero at a vertex."""
        from matplotlib.tri import Triangulation

        try:
            finder = Triangulation(self.vertices[:, 0], self.vertices[:, 1], self.triangles).get_trifinder()
        except RuntimeError:
            raise ModelError("the triangles of its mesh overlap.") from None
        found = np.asarray(finder(points[:, 0], points[:, 1]))
        if (found < 0).any():
            raise DataError(f"{(found < 0).sum():,} of the {len(points):,} locations lie outside the mesh. Extend it.")
        corners = self.triangles[found]
        offsets = self.vertices[corners] - points[:, None]
        weights = np.abs(np.linalg.det(offsets[:, [[1, 2], [2, 0], [0, 1]]]))
        weights /= weights.sum(1, keepdims=True)
        shape = len(points), len(self.vertices)
        matrix = sparse.csr_array((weights.ravel(), corners.ravel(), 3 * np.arange(len(points) + 1)), shape)
        return matrix, (weights * (offsets**2).sum(2)).sum(1)
