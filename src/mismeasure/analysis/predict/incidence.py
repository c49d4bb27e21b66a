"""The chance that a cause comes first, from the causes' hazards over short steps of time.

Within a step each cause gets its share of the step's hazard. That is exact while the hazards keep their ratio, and its
error falls with the square of the step.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from mismeasure.arrays import Array
from mismeasure.model.likelihoods import Likelihood

INCIDENCE_STEPS = 48


def step_ends(times: Array, hazards: Sequence[Likelihood], cause: int | None) -> Array:
    """They start at zero, and hold all the `times`."""
    ends = [0.0, *times]
    if cause is not None and len(hazards) > 1:
        knots = [knot for hazard in hazards for stratum in getattr(hazard, "knots", ()) for knot in stratum]
        ends += [*times.max() * np.linspace(0, 1, INCIDENCE_STEPS) ** 2, *np.minimum(knots, times.max())]
    return np.unique(ends)


def chances(gains: Sequence[Iterable[Array]], cause: int | None) -> Iterator[Array]:
    """From each cause's integrated hazard in each step: the incidence of the cause with this number by the step's end,
    or with None the chance of no event at all."""
    incidence: Any = 0.0
    surviving: Any = 1.0
    for step in zip(*gains):
        whole = sum(step)
        if cause is not None:
            incidence = incidence - surviving * np.expm1(-whole) * step[cause] / np.maximum(whole, 1e-300)
        surviving = surviving * np.exp(-whole)
        yield surviving if cause is None else incidence
