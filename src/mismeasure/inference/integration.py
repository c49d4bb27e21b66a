"""Chooses and runs the rule that integrates over the parameters."""

from dataclasses import replace
from typing import Any

import numpy as np

from mismeasure.arrays import Array
from mismeasure.exceptions import ModelError, linear_algebra_guard, suggest
from mismeasure.inference.approximation import PROBITS, Approximation, unit_rows
from mismeasure.inference.laplace.ccd import on_design
from mismeasure.inference.laplace.conditional import Expansions, expand
from mismeasure.inference.laplace.expansion import PROBE, Shape, expanded, probe
from mismeasure.inference.laplace.grid import MOST_POINTS, on_grid
from mismeasure.inference.laplace.mode import Mode
from mismeasure.inference.laplace.tail_check import lower_tail_strain
from mismeasure.inference.log_posterior import PATIENCE, QUICK, LogPosterior
from mismeasure.inference.multimodal import find_modes, merged
from mismeasure.inference.sampling import importance
from mismeasure.inference.sampling.driver import by_sampling
from mismeasure.progress import beat

INT_STRATEGIES = ("auto", "grid", "ccd", "eb")
MOST_GRIDDED = len(MOST_POINTS)
MOST_PARAMETERS = 1500
GRID_POINTS = (10, 50, 250)  # about this many have a stencil of their own, in one, two and three dimensions

Record = dict[str, Any]


@linear_algebra_guard()
def integrate(
    target: LogPosterior, int_strategy: str = "auto", mode: Mode | None = None
) -> tuple[Approximation, Record]:
    """The posterior of the parameters, and a record of how it was found and checked. `mode` is one that the
    caller has found already."""
    if int_strategy not in INT_STRATEGIES:
        raise ModelError(f"Unknown int_strategy {int_strategy!r}. {suggest(int_strategy, INT_STRATEGIES)}")
    size = target.coordinates.size
    if size > MOST_PARAMETERS:
        raise ModelError(
            f"The model has {size} free parameters, and the limit is {MOST_PARAMETERS}. "
            "Make a factor with many levels a random effect."
        )
    if not size:
        return _with_no_parameters(target)
    beat("finding the mode")
    modes = find_modes(target, mode)[: None if int_strategy in ("auto", "grid") else 1]
    parts, records = zip(*(_around(target, mode, int_strategy) for mode in modes))
    record = records[0] | {"quadrature": {kind: getattr(target.resolution, kind) for kind in target.kinds}}
    record["evaluations"] = target.evaluations
    if len(modes) == 1:
        return parts[0], record
    target.restore_correction()
    return merged(modes, parts), record | {"modes": len(modes), "verified": all(one["verified"] for one in records)}


def _around(target: LogPosterior, mode: Mode, int_strategy: str) -> tuple[Approximation, Record]:
    target.restore_correction()
    beat("measuring the posterior's shape")
    record: Record = {"iterations": mode.iterations, "last_step": mode.decrement}
    joint, shape = _expand(target, mode)
    if (
        1 < shape.strain.max() < 3
        and "row" in target.kinds
        and target.refine(_most_strained(joint, shape), joint.basis[0])
    ):
        joint, shape = _expand(target, mode)  # the strain may have been only the error of the quadrature
    approximation, checks = _apply(target, joint, shape, int_strategy)
    return approximation, record | checks


def _expand(target: LogPosterior, mode: Mode) -> tuple[Expansions, Shape]:
    joint = expand(target, mode.point[None], mode.basis[None])
    if joint.converged[0]:
        target.linearise_correction(joint.mode[0], joint.correction_slope[0], joint.basis[0])
    else:
        joint = replace(
            joint, mode=mode.point[None], basis=mode.basis[None], third_derivatives=0 * joint.third_derivatives
        )
    return joint, probe(target, joint, 0)


def _most_strained(joint: Expansions, shape: Shape) -> Array:
    """The two probes that found the greatest strain."""
    direction = unit_rows(joint.basis[0, shape.strain.argmax()])
    return joint.mean + np.outer([PROBE, -PROBE], joint.basis[0] @ direction)


def _with_no_parameters(target: LogPosterior) -> tuple[Approximation, Record]:
    point, nothing = np.empty((1, 0)), np.empty((0, 0))
    target.refine(point, nothing)
    log = float(np.sum(target.evaluate_corrected(point, gradient=False)[::2]))
    approximation = Approximation(np.ones(1), point, nothing[None], np.empty(0), np.empty((0, len(PROBITS))), log)
    return approximation, {"rule": "none", "verified": True}


def _on_fine_grid(
    target: LogPosterior, joint: Expansions, shape: Shape, held: Array, budget: float = np.inf
) -> tuple[Approximation, Array]:
    """The units' nodes were chosen at the mode. A grid that reaches far from it may need more."""
    beat("integrating on a grid")
    while True:
        approximation, strain = on_grid(target, joint, shape, held, budget)
        if np.isinf(strain).all() or not target.refine_at_edges(approximation, joint.basis[0]):
            return approximation, strain


def _apply(target: LogPosterior, joint: Expansions, shape: Shape, int_strategy: str) -> tuple[Approximation, Record]:
    whole, hypers = expanded(joint, shape), np.flatnonzero(target.coordinates.is_hyper)
    if int_strategy == "auto":
        return _automatic(target, joint, shape, whole)
    if not len(hypers):
        return whole, _checks(target, "expansion", shape.strain)
    if int_strategy != "grid":
        approximation = on_design(target, joint, whole, hypers, is_composite=int_strategy == "ccd")
        return approximation, _checks(target, int_strategy, shape.strain)
    if len(hypers) > MOST_GRIDDED:
        raise ModelError(
            f'A grid takes at most {MOST_GRIDDED} hyperparameters, and this model has {len(hypers)}. Use "auto".'
        )
    approximation, strain = _on_fine_grid(target, joint, shape, hypers)
    return approximation, _checks(target, "grid", strain, hypers)


def _checks(target: LogPosterior, rule: str, strain: Array, held: Array | None = None) -> Record:
    names = target.coordinates.names
    record = {"rule": rule, "verified": bool(strain.max() <= 1), "strain": float(min(strain.max(), 1e6))}
    gridded = {} if held is None else {"gridded": [names[column] for column in held]}
    return record | {"most_strained": names[strain.argmax()]} | gridded


def _strained_apart(joint: Expansions, strain: Array) -> bool:
    """Whether the two most strained coordinates both fail, and too independently for one to explain the other."""
    pair = np.argsort(strain)[-2:]
    directions = unit_rows(joint.basis[0, pair])
    return bool(len(pair) == 2 and strain[pair[0]] > 1.2 and abs(directions[0] @ directions[1]) < 0.25)


def _next_axis(target: LogPosterior, joint: Expansions, strain: Array, held: Array) -> int | None:
    """The coordinate to add to the grid, if a larger grid is affordable and could take up the strain.

    A hyperparameter comes first: it strains the coefficients that depend on it, and seldom the other way round. Where
    several are strained beyond measure, the likeliest cause is an sd or a probability that is barely determined.
    """
    coordinates, room = target.coordinates, len(GRID_POINTS) - len(held)
    vagueness = (coordinates.is_log | coordinates.is_logit) * np.linalg.norm(joint.basis[0], axis=1)
    score = np.where(strain < 10, strain, 10 * (1 + vagueness)) * np.where(coordinates.is_hyper, 1.0, 0.3)
    score[held] = 0.0
    if not room or (len(held) and np.isinf(strain).all()):
        return None
    strained = (strain > 1.15).sum()
    if (room == 1 and strained > 1) or (not coordinates.is_hyper[score.argmax()] and strained > room + 1):
        return None
    return int(score.argmax()) if GRID_POINTS[len(held)] * 2 * len(strain) < _grid_budget(target) else None


def _grid_budget(target: LogPosterior) -> float:
    """The evaluations that a grid may take: those of a moment's work, or else about what sampling would cost."""
    as_sampling = max(2 * importance.EFFECTIVE, 100 * target.coordinates.size)
    return float(np.clip(0.25 * QUICK, as_sampling * target.cost, PATIENCE) / target.cost)


def _automatic(
    target: LogPosterior, joint: Expansions, shape: Shape, whole: Approximation
) -> tuple[Approximation, Record]:
    """The expansion if it holds; else a grid over the few coordinates that strain it; else sampling."""

    def with_tail_check(found: Approximation, strain: Array) -> Array:
        return (
            np.maximum(strain, lower_tail_strain(target, joint, shape.strain, found)) if strain.max() <= 1 else strain
        )

    approximation, strain, held = whole, with_tail_check(whole, shape.strain), np.empty(0, int)
    checks, worst = _checks(target, "expansion", strain), int(strain.argmax())
    while not checks["verified"] and (axis := _next_axis(target, joint, strain, held)) is not None:
        held = np.append(held, axis)
        if np.linalg.cond(unit_rows(joint.basis[0, held])) > 10:
            break  # a grid along these axes would be nearly all empty
        if (
            len(held) == 1
            and _strained_apart(joint, np.where(target.coordinates.is_hyper, strain, 0))
            and len(strain) <= 6
        ):
            continue  # one axis would not be enough
        found, strain = _on_fine_grid(target, joint, shape, held, _grid_budget(target))
        strain = with_tail_check(found, strain)
        if len(held) == 1 or not np.isinf(strain).all():
            approximation, checks = found, _checks(target, "grid", strain, held)
    return (approximation, checks) if checks["verified"] else by_sampling(target, approximation, worst)
