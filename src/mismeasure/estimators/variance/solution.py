"""Estimates on the scale on which they are close to normal: each sd as a variance, and all else as it is."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from mismeasure.arrays import Array, Numeric
from mismeasure.estimators.optimise.maximum_likelihood import Maximum, tabulate
from mismeasure.estimators.optimise.runaway import Runaway
from mismeasure.model.description import Model
from mismeasure.model.parameters import RANGES
from mismeasure.results.intervals import USUAL, Interval


@dataclass(frozen=True, eq=False)
class Solution:
    """`working` holds the estimates on that scale. `influence[i]` is what unit i adds to their error, to first order;
    it has no rows when errors were not asked for. Those `on_bound` stand a hair inside it, where the engine can go."""

    names: list[str]
    is_sd: Array
    working: Array
    influence: Array
    on_bound: Array
    runaway: Runaway = field(default_factory=Runaway)

    @classmethod
    def at(cls, maximum: Maximum, whitened: Array | None = None) -> "Solution":
        """`whitened` is each unit's influence, along the columns of `maximum.root`."""
        free, values = maximum.surface.target.coordinates.free, maximum.values
        is_sd = np.array([free[j].kind == "sd" for j in maximum.surface.columns], bool)
        chain = maximum.surface.stretch(maximum.point) * np.where(is_sd, 2 * values, 1)
        influence = np.zeros((0, len(values))) if whitened is None else whitened @ maximum.root.T * chain
        return cls(
            maximum.names, is_sd, np.where(is_sd, values**2, values), influence, maximum.on_bound, maximum.runaway
        )

    @property
    def _arrays(self) -> tuple[Array, ...]:
        return self.is_sd, self.working, self.influence, self.on_bound

    def only(self, chosen: Array) -> "Solution":
        names = [name for name, is_chosen in zip(self.names, chosen) if is_chosen]
        is_sd, working, influence, on_bound = (a[..., chosen] for a in self._arrays)
        return Solution(names, is_sd, working, influence, on_bound, self.runaway)

    def joined(self, other: "Solution") -> "Solution":
        is_sd, working, influence, on_bound = map(np.hstack, zip(self._arrays, other._arrays))
        return Solution(self.names + other.names, is_sd, working, influence, on_bound, self.runaway | other.runaway)

    def reported(self, working: Array) -> Array:
        return np.where(self.is_sd, np.sqrt(np.maximum(working, 0)), working)

    @cached_property
    def values(self) -> dict[str, float]:
        """With those of the pivots, at which a later stage holds them too."""
        return {**self.runaway.held, **dict(zip(self.names, self.reported(self.working).tolist()))}

    def tables(
        self, model: Model, covariance: Array, degrees: Numeric, interval: Interval = USUAL
    ) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The summary and the covariance as reported, in the model's order, from the covariance on the working scale.

        Intervals are Student's on the working scale, cut to each parameter's range.
        """
        kinds = {parameter.name: parameter.kind for parameter in model.parameters}
        low, high = np.reshape([RANGES[kinds[name]] for name in self.names], (-1, 2)).T
        values, spread = self.reported(self.working), np.sqrt(np.diag(covariance))
        reach = stdtrit(degrees, interval.probabilities[-1]) * np.where(spread > 0, spread, np.nan)
        lower, upper = (np.clip(self.reported(self.working + k * reach), low, high) for k in (-1, 1))
        values = np.where(self.on_bound, np.where(values - low < high - values, low, high), values)
        chain = np.where(self.on_bound, np.nan, 1 / np.where(self.is_sd & (values > 0), 2 * values, 1))
        order = [self.names.index(name) for name in kinds if name in self.names]
        names = [self.names[j] for j in order]
        table = tabulate(names, values[order], (spread * chain)[order], lower[order], upper[order], interval)
        scaled = (covariance * np.outer(chain, chain))[np.ix_(order, order)]
        return table, pd.DataFrame(scaled, table.index, table.index)
