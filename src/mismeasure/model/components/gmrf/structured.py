"""Components whose values are tied together by a sparse precision matrix."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from mismeasure.arrays import Array
from mismeasure.exceptions import ModelError
from mismeasure.model.components.base import Block, Component, locate
from mismeasure.model.default_priors import spread_parameter
from mismeasure.model.description import Field
from mismeasure.model.parameters import Parameter
from mismeasure.model.priors import Prior

# A correlation or a share that rounds to one leaves this much independent variance, so that a precision exists.
LEAST_SHARE = 1e-9


@dataclass(frozen=True, eq=False)
class Structure:
    """The precision at sd = 1: R = sum_k weights(*hyperparameters)[k] * matrices[k], for dense or sparse matrices.

    `log_determinant(*hyperparameters)` is that of R; left out, a sparse Cholesky factorisation finds it. `nodes` gives
    each level's row of R, where that is not its position. `constraints`, `pins`, `flat` and `basis` are those of
    `Field`.
    """

    matrices: Sequence[Any]
    weights: Callable[..., Sequence[float]] = lambda: (1.0,)
    log_determinant: Callable[..., float] | None = None
    nodes: Array | None = None
    constraints: Any = None
    pins: tuple[int, ...] = ()
    flat: int = 0
    basis: Any = None


@dataclass(frozen=True, eq=False, kw_only=True)
class StructuredComponent(Component):
    """u ~ N(0, sd^2 R^-1). A subclass gives R through `structure`, and declares any hyperparameters that R has."""

    sd: Prior | float | None = None

    def hyperparameters(self) -> tuple[Parameter, ...]:
        """Those besides the sd. One named "rho" is reported as "rho(name)"."""
        return ()

    @abstractmethod
    def structure(self, levels: Array) -> Structure: ...

    def describe(self, name: str, levels: Array, scale: float) -> Block:
        levels = pd.Index(levels).to_numpy()
        every = self.all_levels(levels)
        assert every is not None
        try:
            structure = self.structure(every)
        except ModelError as error:
            raise ModelError(f"The {type(self).__name__} effect on {name!r}: {error}") from None
        nodes = np.arange(len(levels)) if every is levels else locate(levels, every, name)
        others = (replace(parameter, name=f"{parameter.name}({name})") for parameter in self.hyperparameters())
        parameters = (spread_parameter(f"sd({name})", self.sd, scale), *others)
        field = _field(name, structure, tuple(parameter.name for parameter in parameters), scale)
        if structure.nodes is not None:
            nodes = structure.nodes[nodes]
        elif field.size != len(every):
            raise ModelError(f"The effect on {name!r} has {len(every)} levels, but its matrix has {field.size} rows.")
        return Block(name, nodes, parameters, fields=(field,), amplitude=parameters[0].name, scale=scale)


def _field(name: str, structure: Structure, parameters: tuple[str, ...], scale: float) -> Field:
    """Q = R / sd^2, so log |Q| = log |R| - 2 rank log sd."""
    matrices = tuple(sparse.csr_array(matrix, dtype=float) for matrix in structure.matrices)
    constraints = None if structure.constraints is None else sparse.csr_array(structure.constraints, dtype=float)
    rank = matrices[0].shape[0] - structure.flat - (0 if constraints is None else constraints.shape[0])
    unit = structure.log_determinant or _by_factorisation(structure, matrices, constraints)

    def weights(sd: float, *others: float) -> Array:
        return np.asarray(structure.weights(*others), dtype=float) / sd**2

    def log_determinant(sd: float, *others: float) -> float:
        return unit(*others) - 2 * rank * np.log(sd)

    pins, flat, basis = structure.pins, structure.flat, structure.basis
    return Field(name, matrices, parameters, weights, log_determinant, constraints, pins, flat, scale, basis)


def _by_factorisation(structure: Structure, matrices: tuple[Any, ...], constraints: Any) -> Callable[..., float]:
    from mismeasure.sparse import ConstrainedFactor, Pattern, analyse

    proper = slice(matrices[0].shape[0] - structure.flat)
    parts = [Pattern.from_matrix(matrix[proper, proper]) for matrix in matrices]
    pins = [pin for pin in structure.pins if pin < proper.stop]
    rows, columns = (np.concatenate([getattr(part, axis) for part, _ in parts]) for axis in ("rows", "columns"))
    pattern, positions = Pattern.from_entries(parts[0][0].size, rows, columns)
    analysis = analyse(pattern)

    @lru_cache(maxsize=16)
    def log_determinant(*hyperparameters: float) -> float:
        weights = structure.weights(*hyperparameters)
        terms = np.concatenate([weight * values for weight, (_, values) in zip(weights, parts, strict=True)])
        factor = analysis.factor() if constraints is None else ConstrainedFactor(analysis, constraints[:, proper], pins)
        factor.factorise(np.bincount(positions, terms, pattern.entries))
        return factor.log_determinant()

    return log_determinant
