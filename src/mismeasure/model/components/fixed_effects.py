"""Coefficients of covariates that are free of error."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from mismeasure.arrays import Array
from mismeasure.exceptions import DataError, ModelError, suggest
from mismeasure.model.components.base import as_numbers
from mismeasure.model.likelihoods.base import refuse_rows
from mismeasure.model.priors import Prior
from mismeasure.options import CheckedConstructor


@dataclass(frozen=True, eq=False)
class FixedEffects(CheckedConstructor):
    """columns @ coefficients. `columns` is a data frame, a dict of columns or an array.

    `prior` is one prior or number for every coefficient, or a dict by name. `names` defaults to the columns' own.
    """

    columns: Any
    prior: Prior | float | Mapping[str, Prior | float] | None = None
    names: Sequence[str] = field(default=(), kw_only=True)

    def __post_init__(self) -> None:
        count = self._matrix.shape[1]
        names = [self.names] if isinstance(self.names, str) else list(self.names) or self._own_names(count)
        object.__setattr__(self, "names", tuple(map(str, names)))
        if len(set(self.names)) != count or len(self.names) != count:
            raise ModelError(f"FixedEffects has {count} columns, and needs a distinct name for each: {self.names}.")
        for name in self.prior if isinstance(self.prior, Mapping) else ():
            if name not in self.names:
                raise ModelError(f"FixedEffects has no column {name!r} to put a prior on. {suggest(name, self.names)}")
        for name, column in zip(self.names, self._matrix.T):
            refuse_rows(~np.isfinite(column), f"The covariate {name!r} is empty or infinite")

    def _own_names(self, count: int) -> list[str]:
        if isinstance(self.columns, Mapping) or hasattr(self.columns, "columns"):
            return list(getattr(self.columns, "columns", self.columns))
        name = getattr(self.columns, "name", None)
        return [name] if name else [f"beta[{k}]" for k in range(count)]

    @cached_property
    def _matrix(self) -> Array:
        if isinstance(self.columns, Mapping):
            matrix = as_numbers(list(self.columns.values()), "FixedEffects").T
        else:
            matrix = as_numbers(self.columns, "FixedEffects")
        if matrix.ndim not in (1, 2) or not matrix.size:
            raise DataError(f"FixedEffects needs one or more columns, not an array of shape {matrix.shape}.")
        return matrix.reshape(len(matrix), -1)

    def design(self, rows: int) -> Array:
        if len(self._matrix) != rows:
            raise DataError(f"FixedEffects {self.names} has {len(self._matrix)} rows, but the response has {rows}.")
        return self._matrix

    def stated_prior(self, name: str) -> Prior | float | None:
        return self.prior.get(name) if isinstance(self.prior, Mapping) else self.prior
