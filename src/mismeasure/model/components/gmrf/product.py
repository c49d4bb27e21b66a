"""Copies of a field that share its hyperparameters: independent replicates, or groups that evolve over time."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from mismeasure.arrays import Array, Numeric
from mismeasure.exceptions import ModelError, suggest
from mismeasure.model.components.base import listing
from mismeasure.model.components.gmrf.autoregression import DEFAULT_RHO, autoregression
from mismeasure.model.components.gmrf.positions import are_whole, has_positions, positions_of
from mismeasure.model.components.gmrf.structure import Structure, by_factorisation, sparse_parts
from mismeasure.model.default_priors import spread_parameter
from mismeasure.model.parameters import Parameter
from mismeasure.model.priors import Prior

GROUP_MODELS = ("ar1", "rw1")
MOST_EMPTY_STEPS = 10  # for each group: an autoregression holds a whole copy of the field at every step


@dataclass(frozen=True, eq=False)
class Across:
    """How the copies are tied: a positive definite `structure` with these `parameters`, under which the copy at
    position k has the variance `variance(k, *parameters)`."""

    structure: Structure
    parameters: tuple[Parameter, ...] = ()
    variance: Callable[..., Numeric] = lambda *_: 1.0


def replicated(count: int, groups: Across | None) -> Across:
    """Independent replicates, each with all the groups if there are any."""
    each = Across(Structure([sparse.eye_array(count)], log_determinant=lambda: 0.0))
    if groups is None:
        return each
    structure = kronecker(each, groups.structure)
    assert structure.nodes is not None
    size = len(structure.nodes) // count
    return Across(structure, groups.parameters, lambda k, *values: groups.variance(k % size, *values))


def require_ordered(levels: Array) -> None:
    if not has_positions(levels):
        raise ModelError(
            f"The levels of `group` ({listing(levels)}) have no order. Use numbers or dates, or list them in "
            "`group_levels`. For independent copies use `replicate`."
        )


def evolving(levels: Array, model: str, prior: Prior | float | None) -> Across:
    if model not in GROUP_MODELS:
        raise ModelError(f"there is no `group_model` {model!r}. {suggest(model, GROUP_MODELS)}")
    if len(levels) < 2:
        raise ModelError("`group` needs at least 2 levels.")
    positions = positions_of(levels, True)
    if model == "rw1":
        if prior == 0:
            raise ModelError("a walk's drift cannot be fixed at zero. Leave out `group`.")
        return walk(positions, spread_parameter("group_drift", prior, 1.0))
    gaps = np.diff(np.sort(positions))
    if not are_whole(gaps / gaps.min()) or gaps.sum() > MOST_EMPTY_STEPS * len(levels) * gaps.min():
        raise ModelError("its groups are unevenly spaced. Number them in whole steps, or say group_model='rw1'.")
    rho = Parameter("group_rho", DEFAULT_RHO if prior is None else prior, "correlation")
    return Across(autoregression(positions), (rho,))


def walk(positions: Array, drift: Parameter) -> Across:
    """The first copy has unit variance. By the last, a random walk has added drift^2."""
    times = (positions - positions.min()) / np.ptp(positions)
    gaps, size = np.diff(np.sort(times)), len(times)
    rises = sparse.diags_array(gaps**-0.5) @ (sparse.eye_array(size - 1, size, k=1) - sparse.eye_array(size - 1, size))
    matrices = [sparse.csr_array(([1.0], ([0], [0])), (size, size)), rises.T @ rises]
    structure = Structure(
        matrices,
        lambda drift: (1.0, drift**-2.0),
        lambda drift: -float(np.log(drift**2 * gaps).sum()),
        np.argsort(np.argsort(times)),
    )
    return Across(structure, (drift,), lambda k, drift: 1 + times[k] * drift**2)


def kronecker(across: Across, within: Structure) -> Structure:
    """R = T (x) S, for T across the copies and S within each. log |R| = rank(S) log |T| + size(T) log |S|.

    Its hyperparameters are those of S and then those of T, and its levels run through those of S for each copy in turn.
    Every copy keeps the constraints of S. Nodes that have no prior are moved to the end, where a field wants them.
    """
    outer, (inner, constraints, rank) = across.structure, sparse_parts(within)
    count, size, own = outer.matrices[0].shape[0], inner[0].shape[0], len(across.parameters)
    order = np.argsort(np.tile(np.arange(size) >= size - within.flat, count), kind="stable")
    place, each = np.argsort(order).reshape(count, size), sparse.eye_array(count)
    of_outer, of_inner = (part.log_determinant or by_factorisation(part) for part in (outer, within))

    def split(values: tuple[float, ...]) -> tuple[tuple[float, ...], tuple[float, ...]]:
        return values[len(values) - own :], values[: len(values) - own]

    def weights(*values: float) -> Array:
        theirs, ours = split(values)
        return np.outer(outer.weights(*theirs), within.weights(*ours)).ravel()

    def log_determinant(*values: float) -> float:
        theirs, ours = split(values)
        return rank * of_outer(*theirs) + count * of_inner(*ours)

    def square(left: Any, right: Any) -> Any:
        return sparse.csr_array(sparse.kron(left, right, format="csr"))[order][:, order]

    nodes = place[slice(None) if outer.nodes is None else outer.nodes]
    return replace(
        within,
        matrices=[square(left, right) for left in outer.matrices for right in inner],
        weights=weights,
        log_determinant=log_determinant,
        nodes=nodes[:, slice(None) if within.nodes is None else within.nodes].ravel(),
        constraints=None if constraints is None else sparse.kron(each, constraints, format="csr")[:, order],
        pins=tuple(place[:, list(within.pins)].ravel().tolist()),
        flat=count * within.flat,
        basis=None if within.basis is None else square(each, within.basis),
    )
