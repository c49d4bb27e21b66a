"""Components whose values are tied together by a sparse precision matrix."""

import math
from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from mismeasure.arrays import Array
from mismeasure.exceptions import ModelError
from mismeasure.model.components.base import Block, Component, listed_levels, locate
from mismeasure.model.components.gmrf import product
from mismeasure.model.components.gmrf.structure import Structure, as_field
from mismeasure.model.default_priors import spread_parameter
from mismeasure.model.parameters import Parameter
from mismeasure.model.priors import Prior

MOST_COPIED_VALUES = 1_000_000  # levels times replicates times groups


@dataclass(frozen=True, eq=False, kw_only=True)
class StructuredComponent(Component):
    """u ~ N(0, sd^2 R^-1). A subclass gives R through `structure`, and declares any hyperparameters that R has.

    Each level of `replicate` has an independent copy of u. Each level of `group` has a copy too, and these evolve by
    the `group_model`, "ar1" or "rw1", whose one parameter takes `group_prior`. Both are given as `index` is.
    `replicate_levels` and `group_levels` list all their levels, where the rows do not show them all.
    """

    sd: Prior | float | None = None
    replicate: Any = None
    replicate_levels: Any = None
    group: Any = None
    group_levels: Any = None
    group_model: str = "ar1"
    group_prior: Prior | float | None = None

    def hyperparameters(self) -> tuple[Parameter, ...]:
        """Those besides the sd. One named "rho" is reported as "rho(name)"."""
        return ()

    def declared(self, levels: Array) -> tuple[Parameter, ...]:
        """The hyperparameters, for a component whose default priors follow its levels."""
        return self.hyperparameters()

    @abstractmethod
    def structure(self, levels: Array) -> Structure: ...

    @property
    def copy_keys(self) -> dict[str, Any]:
        if self.group is None and not (self.group_levels is self.group_prior is None and self.group_model == "ar1"):
            raise ModelError("`group_model`, `group_prior` and `group_levels` need `group`.")
        return {role: key for role, key in (("replicate", self.replicate), ("group", self.group)) if key is not None}

    @property
    def copy_levels(self) -> dict[str, Array]:
        given = {role: getattr(self, f"{role}_levels") for role in self.copy_keys}
        return {role: listed_levels(one, f"`{role}_levels`") for role, one in given.items() if one is not None}

    @property
    def copies(self) -> int:
        return math.prod(map(len, self.copy_levels.values()))

    def with_copies(self, seen: Mapping[str, Array]) -> Component:
        if "group" in seen and self.group_levels is None:
            product.require_ordered(seen["group"])
        levels: dict[str, Any] = {f"{role}_levels": one for role, one in {**seen, **self.copy_levels}.items()}
        return replace(self, **levels) if levels else self

    def describe(self, name: str, levels: Array, scale: float) -> Block:
        levels = pd.Index(levels).to_numpy()
        every = self.all_levels(levels)
        assert every is not None
        try:
            if self.copies > 1 and len(every) * self.copies > MOST_COPIED_VALUES:
                raise ModelError(f"its {self.copies:,} copies would hold over {MOST_COPIED_VALUES:,} values.")
            own, within, across = self.declared(every), self.structure(every), self._across()
        except ModelError as error:
            raise ModelError(f"The {type(self).__name__} effect on {name!r}: {error}") from None
        if within.nodes is None and (size := np.shape(within.matrices[0])[0]) != len(every):
            raise ModelError(f"The effect on {name!r} has {len(every)} levels, but its matrix has {size} rows.")
        structure = within if across is None else product.kronecker(across, within)
        others = (replace(p, name=f"{p.name}({name})") for p in (*own, *(across.parameters if across else ())))
        parameters = (spread_parameter(f"sd({name})", self.sd, scale), *others)
        names = [parameter.name for parameter in parameters]
        field = as_field(name, structure, tuple(names), scale)
        nodes = (np.arange(field.size) if structure.nodes is None else structure.nodes).reshape(-1, len(every))
        predict = within.predict and _predictor(within.predict, across, nodes, names, len(own))
        nodes = nodes if every is levels else nodes[:, locate(levels, every, name)]
        return Block(
            name, nodes.ravel(), parameters, (), (field,), names[0], scale=scale, predict=predict, edge=within.edge
        )

    def _across(self) -> product.Across | None:
        levels = self.copy_levels
        across = product.evolving(levels["group"], self.group_model, self.group_prior) if "group" in levels else None
        return product.replicated(len(levels["replicate"]), across) if "replicate" in levels else across


def _predictor(
    within: Callable[..., Any], across: product.Across | None, nodes: Array, names: list[str], own: int
) -> Callable[..., tuple[Array, Array]]:
    """The covariance is a product, so the values of one copy are all that bears on that copy's new levels."""

    def predict(levels: Array, copy: int, entries: Array, scalars: Mapping[str, Array]) -> tuple[Array, Array]:
        sd, *others = (scalars[name] for name in names)
        mean, variance = within(levels, entries[:, nodes[copy]], *others[:own])
        factor = sd**2 * (across.variance(copy, *others[own:]) if across else 1.0)
        return mean, np.sqrt(factor[:, None] * variance)

    return predict
