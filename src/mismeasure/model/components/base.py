"""What a latent component tells a model about itself."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from mismeasure.arrays import Array
from mismeasure.exceptions import DataError, ModelError
from mismeasure.model.default_priors import spread_parameter  # noqa: F401
from mismeasure.model.description import Field, Table
from mismeasure.model.parameters import Parameter
from mismeasure.options import CheckedConstructor


@dataclass(frozen=True, eq=False)
class Block:
    """A component's share of a model. Rows at level k link to entry `nodes[k]` of the latent or field `source`.

    The source may have more entries than there are levels. `amplitude` names the parameter that multiplies the whole
    effect, if there is one: when that is fixed at zero the caller leaves the block out. `centre` and `scale` are the
    rough mean and spread of the values.
    """

    source: str
    nodes: Array
    parameters: tuple[Parameter, ...] = ()
    tables: tuple[Table, ...] = ()
    fields: tuple[Field, ...] = ()
    amplitude: str | None = None
    centre: float = 0.0
    scale: float = 1.0


@dataclass(frozen=True, eq=False, kw_only=True)
class Component(CheckedConstructor, ABC):
    """Latent values, one for each level of something.

    `index` holds each row's level; `fit` takes it from the column that the effect is keyed by, which also gives the
    `name`. `levels` lists every level in order, or counts them, where the rows do not show them all.
    """

    index: Any = None
    levels: Any = None
    name: str | None = None

    @abstractmethod
    def describe(self, name: str, levels: Array, scale: float) -> Block:
        """The block for these sorted distinct levels. Default priors follow `scale`, the spread of the predictor."""

    def stated_levels(self) -> Array | None:
        """The levels given by the `levels` argument."""
        if self.levels is None:
            return None
        levels = pd.Index(range(self.levels) if isinstance(self.levels, Integral) else self.levels)
        if levels.has_duplicates or levels.hasnans or levels.empty:
            raise ModelError(f"{type(self).__name__}: `levels` must name each level once, with no empty entry.")
        return levels.to_numpy()

    def all_levels(self, seen: Array | None) -> Array | None:
        """Every level that has a value, given the sorted ones that rows refer to. None if nothing says."""
        stated = self.stated_levels()
        return seen if stated is None else stated


def locate(values: Any, levels: Array, name: str) -> Array:
    """The position of each value among the levels."""
    positions = pd.Index(levels).get_indexer(pd.Index(values))
    if (positions < 0).any():
        unknown = pd.unique(np.asarray(values)[positions < 0])
        raise DataError(f"{name!r} has no level {listing(unknown)}. Its levels are {listing(levels)}.")
    return positions


def listing(values: Any) -> str:
    """The first few values, for a message."""
    return ", ".join(map(repr, pd.Index(values[:5]).tolist())) + (", ..." if len(values) > 5 else "")


def as_numbers(values: Any, what: str) -> Array:
    """A copy as floats, with NaN for empty cells."""
    try:
        if isinstance(values, pd.Series | pd.DataFrame):
            return values.astype(float).to_numpy(copy=True)
        return np.array(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise DataError(f"{what} must hold numbers: {error}.") from None
