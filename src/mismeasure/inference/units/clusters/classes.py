"""Clusters whose rows share values with classes, as a person's visits share whether the person smokes."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mismeasure.arrays import Array
from mismeasure.exceptions import ModelError
from mismeasure.inference.numerics import quadrature
from mismeasure.inference.units.chunk import UnitChunk
from mismeasure.inference.units.request import Request
from mismeasure.inference.units.row_pattern import PatternMeans
from mismeasure.model.description import Latent

MOST_COMBINATIONS = 128  # of a cluster's unknown classes, each of which takes a pass over its rows


@dataclass(frozen=True, eq=False)
class SummedChunk(UnitChunk):
    """A sum, over the combinations of the `discrete` values' classes, of the clusters' integrals given those.

    For each part, `readers` maps its variables to their positions in `discrete`.
    """

    discrete: Sequence[Latent] = ()
    readers: Sequence[Mapping[str, int]] = ()

    def __post_init__(self) -> None:
        if (count := math.prod(latent.classes for latent in self.discrete)) > MOST_COMBINATIONS:
            names = ", ".join(repr(latent.name) for latent in self.discrete)
            raise ModelError(
                f"The shared values {names} have {count:,} combinations of levels where all are unknown. The limit is "
                f"{MOST_COMBINATIONS}."
            )

    @cached_property
    def _terms(self) -> list[UnitChunk]:
        def given(classes: tuple[int, ...]) -> UnitChunk:
            parts = [
                replace(
                    part,
                    held={
                        **part.held,
                        **{name: np.full(part.pattern.size, float(classes[j])) for name, j in own.items()},
                    },
                )
                for part, own in zip(self.parts, self.readers)
            ]
            return UnitChunk(self.size, parts, self.latents, self.is_gaussian)

        return [given(classes) for classes in np.ndindex(*(latent.classes for latent in self.discrete))]

    def width(self, request: Request) -> float:
        return len(self._terms) * self._terms[0].width(request)

    def cost(self, request: Request) -> float:
        return len(self._terms) * self._terms[0].cost(request)

    def integrate(self, scalars: Array, sites: Array | None, request: Request) -> tuple[Array, list[PatternMeans]]:
        """A draw is made in every combination, and each cluster keeps that of the one which it picks."""
        is_drawn = request.rng is not None
        found = [term.integrate(scalars, sites, request.value_only if is_drawn else request) for term in self._terms]
        log, shares = quadrature.normalise(np.array([log for log, _ in found]))
        if request.rng is not None:
            numbers = np.arange(len(found)).reshape(-1, *[1] * log.ndim)
            shares = 1.0 * (numbers == quadrature.pick(shares, [numbers], request.rng)[0])
            found = [term.integrate(scalars, sites, request) for term in self._terms]
        mixed = []
        for part, outcomes in zip(self.parts, zip(*(outcomes for _, outcomes in found))):
            own = part.unit.gather(shares) if outcomes[0].means else shares
            means = {
                key: sum(np.where(share > 0, share * one.means[key], 0.0) for share, one in zip(own, outcomes))
                for key in outcomes[0].means
            }
            mixed.append(replace(outcomes[0], means=means))
        return log, mixed
