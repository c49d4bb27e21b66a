"""What is asked of the unit integrals."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from mismeasure.arrays import Array
from mismeasure.model.description import Latent


class Resolution(NamedTuple):
    """The level of each kind of quadrature, which is an index into `quadrature.NODES`, and two economies."""

    predictor: int = 1
    row: int = 2
    cluster: int = 1
    adapted: int = 1  # whether a row's nodes are moved by a first pass, where their proposal leaves something out
    truncated: int = 2  # where bounded values get nodes: 0 nowhere, 1 in product rules, 2 everywhere; else EP serves
    sobol: int = 0  # for rows with too many values on nodes for a product rule; zero follows `row`


LEVELS = ("predictor", "row", "cluster", "sobol")
FIRST = Resolution(sobol=2)
COARSEST = Resolution(predictor=0, row=1, cluster=-2, adapted=0, truncated=0, sobol=1)


@dataclass(frozen=True)
class Request:
    """The log integral always; scores for parameters or for field values; four moments of the named latents; or, given
    `rng`, a draw of every latent."""

    resolution: Resolution = field(default_factory=Resolution)
    parameters: bool = False
    sites: bool = False
    moments: frozenset[str] = frozenset()
    mixing: tuple[Latent, ...] = ()  # if any: for each combination of their classes, its chance and three moments
    rng: np.random.Generator | None = None
    resampled: str = ""  # with `rng`: a latent of which to return many draws, where it is on nodes, and nothing else
    shifter: np.random.Generator | None = None  # moves Sobol nodes anew at each point, so their errors average out
    picks: Array | None = None  # with `rng`: uniform numbers, each to draw the clusters' values and nothing else
    small_shifts: bool = False  # whether the sites' shifts are all so small that one set of nodes serves them

    newton: Mapping[str, float] | None = None  # supplied variables, with their scales: their scores and information

    @property
    def order(self) -> int:
        return 4 if self.moments else 2 if self.parameters or self.sites or self.newton else 0

    @property
    def value_only(self) -> "Request":
        return Request(self.resolution)
