"""What a latent component tells a model about itself."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from mismeasure.arrays import Array
from mismeasure.exceptions import DataError, ModelError
from mismeasure.model.description import Equation, Field, Table
from mismeasure.model.likelihoods.base import refuse_rows
from mismeasure.model.parameters import Parameter
from mismeasure.options import CheckedConstructor


@dataclass(frozen=True, eq=False)
class Block:
    """A component's share of a model. Rows at level k link to entry `nodes[k]` of the latent or field `source`.

    The source may have more entries than there are levels. `amplitude` names the parameter that multiplies the whole
    effect, if there is one: when that is fixed at zero the caller leaves the block out. `centre` and `scale` are the
    rough mean and spread of the values. With replicates or groups, `nodes` has the levels of each copy in turn.

    A field that has values between its levels gives `predict(levels, copy, entries, scalars)`: from draws of the
    source's entries and of the parameters by name, the mean and sd at new levels of one copy, as (draw, level).
    """

    source: str
    nodes: Array
    parameters: tuple[Parameter, ...] = ()
    tables: tuple[Table, ...] = ()
    fields: tuple[Field, ...] = ()
    amplitude: str | None = None
    centre: float = 0.0
    scale: float = 1.0
    predict: Callable[..., tuple[Array, Array]] | None = None
    edge: float = 0.0  # of its mesh, if it has one: its second parameter is then its range

    def renamed(self, names: Mapping[str, str]) -> "Block":
        """With each of its parameters under a new name."""
        inner = self.predict

        def new(scalar: Any) -> Any:
            return tuple(map(new, scalar)) if isinstance(scalar, tuple) else names.get(scalar, scalar)

        def equation(one: Equation) -> Equation:
            own = {key: new(value) for key, value in one.hyperparameters.items()}
            terms = tuple(replace(term, coefficient=new(term.coefficient)) for term in one.terms)
            return replace(one, coefficients=new(one.coefficients), terms=terms, hyperparameters=own)

        def predict(levels: Array, copy: int, entries: Array, scalars: Mapping[str, Array]) -> tuple[Array, Array]:
            assert inner is not None
            return inner(levels, copy, entries, {old: scalars[name] for old, name in names.items()})

        return replace(
            self,
            parameters=tuple(replace(one, name=new(one.name)) for one in self.parameters),
            tables=tuple(replace(table, equations=tuple(map(equation, table.equations))) for table in self.tables),
            fields=tuple(replace(field, parameters=new(field.parameters)) for field in self.fields),
            amplitude=new(self.amplitude),
            predict=inner and predict,
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class Component(CheckedConstructor, ABC):
    """Latent values, one for each level of something.

    `index` holds each row's level; `fit` takes it from the column that `index` names, or else the one that the
    effect is keyed by. `levels` lists every level in order, or counts them, where the rows do not show them all.
    """

    index: Any = None
    levels: Any = None
    name: str | None = None

    is_continuous: ClassVar[bool] = False  # whether its levels are points, with values between them

    @abstractmethod
    def describe(self, name: str, levels: Array, scale: float) -> Block:
        """The block for these sorted distinct levels. Default priors follow `scale`, the spread of the predictor."""

    def stated_levels(self) -> Array | None:
        """The levels given by the `levels` argument."""
        return None if self.levels is None else listed_levels(self.levels, f"{type(self).__name__}: `levels`")

    def all_levels(self, seen: Array | None) -> Array | None:
        """Every level that has a value, given the sorted ones that rows refer to. None if nothing says."""
        stated = self.stated_levels()
        return seen if stated is None else stated

    @property
    def key(self) -> Any:
        """What places each row among the levels."""
        return self.index

    @property
    def longitude(self) -> int | None:
        """Which coordinate is the longitude, if its levels are points on the Earth."""
        return None

    def key_columns(self, name: str) -> tuple[str, ...]:
        """The columns that `fit` reads that from, for an effect of this name."""
        return (self.index if isinstance(self.index, str) else name,)

    def copy_columns(self, name: str) -> dict[str, str]:
        for role in (role for role, key in self.copy_keys.items() if not isinstance(key, str)):
            raise ModelError(f"In `fit`, the `{role}` of {name!r} is the name of a column.")
        return self.copy_keys

    def columns(self, name: str) -> tuple[str, ...]:
        return *self.key_columns(name), *self.copy_columns(name).values()

    def as_levels(self, key: Any, name: str) -> pd.Index:
        """Each row's level, from something in the form of `key`."""
        return as_index(key, f"The index of {name!r}")

    def label_columns(self, levels: Array, name: str) -> list[pd.Index]:
        """The levels as they are reported."""
        return [pd.Index(levels, name=self.index if isinstance(self.index, str) else name, tupleize_cols=False)]

    @property
    def copy_keys(self) -> dict[str, Any]:
        """What places each row among the copies, by role: "replicate", then "group"."""
        return {}

    @property
    def copy_levels(self) -> dict[str, Array]:
        """The levels of those roles, where they are known."""
        return {}

    def with_copies(self, seen: Mapping[str, Array]) -> "Component":
        """With the levels of its copies settled, given the sorted ones that rows refer to."""
        return self


def as_index(values: Any, what: str) -> pd.Index:
    if np.ndim(values) != 1:
        raise DataError(f"{what} must be one column, with each row's level. To count levels use `levels`.")
    values = np.asarray(values)
    refuse_rows(pd.isna(values), f"{what} is empty")
    return pd.Index(values)


def listed_levels(given: Any, what: str) -> Array:
    """From a list of levels, or their count."""
    is_list = np.iterable(given) and not isinstance(given, str)
    levels = pd.Index(range(given) if isinstance(given, Integral) else given if is_list else [])
    if levels.has_duplicates or levels.hasnans or levels.empty:
        raise ModelError(f"{what} must name each level once, with no empty entry.")
    return levels.to_numpy()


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
