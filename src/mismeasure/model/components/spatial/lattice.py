"""The default mesh: equilateral triangles near the locations, which double in size again and again away from them.

Vertices are not put at the locations. On a regular lattice the elements' excess variance at the vertices and their
deficit between them cancel on average, and that is lost if every location is a vertex.
"""

import numpy as np
from scipy.spatial import KDTree

from mismeasure.arrays import Array
from mismeasure.exceptions import ModelError
from mismeasure.model.components.spatial.locations import Locations

AXES = np.array([[1.0, 0.0], [0.5, 3**0.5 / 2]])
HEXAGON = np.array([0, 1, 1j, -1 + 1j, -1, -1j, 1 - 1j])  # a vertex and its neighbours, as steps along the axes
REACH = 8.0  # of the locations' extent: the border inflates the variance within about one range of it
GRADING = 1.5  # a vertex gets closer neighbours if a location lies within this many of their steps
EDGES_TO_SPACING = 2.5  # finer than this, the mesh changes the posterior no more than its placing does
MOST_VERTICES = 500_000


def default_edge(locations: Locations, budget: float) -> float:
    """The finest edge that is worth having, or else that the budget of vertices allows."""
    edge = locations.spacing / EDGES_TO_SPACING
    while edge < locations.extent / 10 and _steps(locations, edge, budget) is None:
        edge *= 1.2
    return edge


def vertices(locations: Locations, edge: float) -> Array:
    """On the plane of `locations.flatten`."""
    found = _steps(locations, edge, MOST_VERTICES)
    if found is None:
        raise ModelError(f"an edge of {edge:g} needs more than {MOST_VERTICES:,} vertices. Give a longer `edge`.")
    return found


def _steps(locations: Locations, edge: float, most: float) -> Array | None:
    """Nested lattices from the coarsest down, or None once they hold too many vertices."""
    plane = locations.flatten(locations.points)
    centre, stretch = plane.mean(0), locations.stretch(plane)
    tree, step = KDTree(plane), edge / stretch.max()
    top = max(int(np.ceil(np.log2(REACH * np.hypot(*np.ptp(plane, axis=0)) / step))), 1)
    if top > 40:
        return None

    def positions(steps: Array) -> Array:
        return np.column_stack([steps.real, steps.imag]) @ AXES * step + centre

    found, active = HEXAGON * 2.0**top, HEXAGON[:1]
    for size in 2.0 ** np.arange(top - 1, -1, -1):
        new = np.unique(active[:, None] + size * HEXAGON)
        if len(found := np.union1d(found, new)) > most:
            return None
        distance, nearest = tree.query(positions(new))
        active = new[(distance < GRADING * size * step) & (size * step * stretch[nearest] > edge)]
    return positions(found)
