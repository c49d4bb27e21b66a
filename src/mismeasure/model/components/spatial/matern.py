"""The Matérn field on point coordinates."""

import math
import re
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from mismeasure.arrays import Array
from mismeasure.exceptions import ModelError
from mismeasure.model.components.gmrf.structure import Structure
from mismeasure.model.components.gmrf.structured import StructuredComponent
from mismeasure.model.components.spatial import lattice
from mismeasure.model.components.spatial.exact import AtLocations
from mismeasure.model.components.spatial.kriging import Kriging
from mismeasure.model.components.spatial.locations import Locations, as_points
from mismeasure.model.components.spatial.mesh import Elements, Mesh
from mismeasure.model.components.spatial.spde import OnMesh
from mismeasure.model.default_priors import range_prior
from mismeasure.model.parameters import Parameter
from mismeasure.model.priors import Prior

LONGITUDE, LATITUDE = {"lon", "long", "lng", "longitude"}, {"lat", "latitude"}
MOST_EXACT_ENTRIES = 400**2  # of the dense precision, over all replicates and groups: past it a mesh costs less
VERTICES = 8000  # the default mesh's budget over all replicates and groups, with one more for every two locations


@dataclass(frozen=True, eq=False)
class Matern(StructuredComponent):
    """A stationary field of smoothness one, with marginal sd `sd` and a correlation of 0.14 at the distance `range`.

    `coordinates` names two columns in `fit`, and holds them in `inla`. Columns with names such as "lon" and "lat" are
    degrees on the Earth, and distances are then in km; `lonlat` overrules the names. A few hundred locations are
    fitted exactly, and more on a mesh, whose shortest `edge` may be set. `mesh` is one of your own.
    """

    coordinates: Any
    _: KW_ONLY
    range: Prior | float | None = None
    lonlat: bool | None = None
    edge: float | None = None
    mesh: Mesh | None = None

    is_continuous = True

    def __post_init__(self) -> None:
        if self.index is not None or self.levels is not None:
            raise ModelError("Matern takes no `index` or `levels`: its `coordinates` place each row.")
        if isinstance(self.coordinates, str) or (self._are_names and len(set(self.coordinates)) != 2):
            raise ModelError(f'Matern needs two coordinates, as in Matern(["x", "y"]), not {self.coordinates!r}.')
        if not isinstance(self.lonlat, bool | None):
            raise ModelError(f"`lonlat` is true or false, not {self.lonlat!r}.")
        if self.edge is not None and not (isinstance(self.edge, Real) and 0 < self.edge < math.inf):
            raise ModelError(f"Matern: `edge` must be a positive number, not {self.edge!r}.")
        if self.mesh is not None and (not isinstance(self.mesh, Mesh) or self.edge is not None):
            raise ModelError("Matern: `mesh` is a Mesh(vertices, triangles), and takes the place of `edge`.")

    @property
    def _are_names(self) -> bool:
        return isinstance(self.coordinates, list | tuple) and all(isinstance(one, str) for one in self.coordinates)

    @property
    def axis_names(self) -> tuple[str, ...]:
        if self._are_names or isinstance(self.coordinates, Mapping):
            return tuple(self.coordinates)
        return tuple(map(str, getattr(self.coordinates, "columns", "xy")))

    @property
    def longitude(self) -> int | None:
        words = [set(re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", n).lower())) for n in self.axis_names]
        named = next((k for k in (0, 1) if words[k] & LONGITUDE and words[1 - k] & LATITUDE), None)
        return named if self.lonlat is None else (named or 0) if self.lonlat else None

    @property
    def key(self) -> Any:
        return self.coordinates

    def key_columns(self, name: str) -> tuple[str, ...]:
        if not self._are_names:
            raise ModelError(f'In `fit`, the coordinates of {name!r} are names of columns: Matern(["x", "y"]).')
        return self.axis_names

    def as_levels(self, key: Any, name: str) -> pd.Index:
        if key is self.coordinates and self._are_names:
            raise ModelError(f"In `inla`, Matern takes the coordinates themselves, as in Matern(data[{list(key)}]).")
        return pd.Index(as_points(key, f"The coordinates of {name!r}"))

    def label_columns(self, levels: Array, name: str) -> list[pd.Index]:
        return [pd.Index(part, name=axis) for part, axis in zip((levels.real, levels.imag), self.axis_names)]

    def declared(self, levels: Array) -> tuple[Parameter, ...]:
        locations = self._locations(levels)
        prior = range_prior(locations.spacing, locations.extent) if self.range is None else self.range
        start = locations.extent / 5 if self.range is None else None
        return (Parameter("range", prior, "positive", start=start),)

    def structure(self, levels: Array) -> Structure:
        locations = self._locations(levels)
        is_exact = self.mesh is None and self.edge is None and len(levels) ** 2 * self.copies <= MOST_EXACT_ENTRIES
        form = AtLocations(locations) if is_exact else OnMesh(locations, self._elements(locations))
        return replace(form.structure(), predict=Kriging(locations, form.nugget))

    def _locations(self, levels: Array) -> Locations:
        if len(levels) < 3:
            raise ModelError(f"it needs at least 3 distinct locations, and has {len(levels)}.")
        return Locations(np.asarray(levels, complex), self.longitude)

    def _elements(self, locations: Locations) -> Elements:
        if self.mesh is not None:
            return Elements(locations.flatten(self.mesh.vertices @ [1, 1j]), self.mesh.triangles)
        budget = (VERTICES + len(locations.points) / 2) / self.copies
        return Elements(lattice.vertices(locations, self.edge or lattice.default_edge(locations, budget)))
