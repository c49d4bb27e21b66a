"""A precision matrix that is a weighted sum of fixed matrices."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import sparse

from mismeasure.arrays import Array
from mismeasure.model.description import Field

# A correlation or a share that rounds to one leaves this much independent variance, so that a precision exists.
LEAST_SHARE = 1e-9


@dataclass(frozen=True, eq=False)
class Structure:
    """The precision at sd = 1: R = sum_k weights(*hyperparameters)[k] * matrices[k], for dense or sparse matrices.

    `log_determinant(*hyperparameters)` is that of R; left out, a sparse Cholesky factorisation finds it. `nodes` gives
    each level's row of R, where that is not its position. `constraints`, `pins`, `flat` and `basis` are those of
    `Field`. A field that has values between its levels gives `predict(new levels, values, *hyperparameters)`: from
    draws of the levels' values and of the hyperparameters, the mean and the variance at sd = 1, as (draw, new level).
    """

    matrices: Sequence[Any]
    weights: Callable[..., Any] = lambda: (1.0,)
    log_determinant: Callable[..., float] | None = None
    nodes: Array | None = None
    constraints: Any = None
    pins: tuple[int, ...] = ()
    flat: int = 0
    basis: Any = None
    predict: Callable[..., tuple[Array, Array]] | None = None
    edge: float = 0.0  # the typical edge of its mesh about the levels, if it has one


def sparse_parts(structure: Structure) -> tuple[tuple[Any, ...], Any, int]:
    """The matrices and the constraints in compressed rows, and the rank of R."""
    matrices = tuple(sparse.csr_array(matrix, dtype=float) for matrix in structure.matrices)
    constraints = None if structure.constraints is None else sparse.csr_array(structure.constraints, dtype=float)
    rank = matrices[0].shape[0] - structure.flat - (0 if constraints is None else constraints.shape[0])
    return matrices, constraints, rank


def as_field(name: str, structure: Structure, parameters: tuple[str, ...], scale: float) -> Field:
    """Q = R / sd^2, so log |Q| = log |R| - 2 rank log sd."""
    matrices, constraints, rank = sparse_parts(structure)
    unit = structure.log_determinant or by_factorisation(structure)

    def weights(sd: float, *others: float) -> Array:
        return np.asarray(structure.weights(*others), dtype=float) / sd**2

    def log_determinant(sd: float, *others: float) -> float:
        return unit(*others) - 2 * rank * np.log(sd)

    pins, flat, basis = structure.pins, structure.flat, structure.basis
    return Field(name, matrices, parameters, weights, log_determinant, constraints, pins, flat, scale, basis)


def by_factorisation(structure: Structure) -> Callable[..., float]:
    """log |R| as a function of the hyperparameters."""
    from mismeasure.sparse import ConstrainedFactor, Pattern, analyse

    matrices, constraints, _ = sparse_parts(structure)
    proper = slice(matrices[0].shape[0] - structure.flat)
    parts = [Pattern.from_matrix(matrix[proper, proper]) for matrix in matrices]
    pins = [pin for pin in structure.pins if pin < proper.stop]
    rows, columns = (np.concatenate([getattr(part, axis) for part, _ in parts]) for axis in ("rows", "columns"))
    pattern, positions = Pattern.from_entries(parts[0][0].size, rows, columns)
    analysis = analyse(pattern)

    @lru_cache(maxsize=256)
    def log_determinant(*hyperparameters: float) -> float:
        weights = structure.weights(*hyperparameters)
        terms = np.concatenate([weight * values for weight, (_, values) in zip(weights, parts, strict=True)])
        factor = analysis.factor() if constraints is None else ConstrainedFactor(analysis, constraints[:, proper], pins)
        factor.factorise(np.bincount(positions, terms, pattern.entries))
        return factor.log_determinant()

    return log_determinant
