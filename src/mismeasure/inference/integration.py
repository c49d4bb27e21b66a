"""The integration over the parameters: the modes, an expansion about each, and the rule that was asked for."""

import numpy as np

from mismeasure.arrays import Array
from mismeasure.exceptions import ModelError, linear_algebra_guard, suggest
from mismeasure.inference.approximation import PROBITS, Approximation, unit_rows
from mismeasure.inference.automatic import automatic
from mismeasure.inference.laplace.ccd import on_design
from mismeasure.inference.laplace.conditional import Expansions, expand
from mismeasure.inference.laplace.expansion import PROBE, Shape, expanded, probe
from mismeasure.inference.laplace.grid import MOST_POINTS, on_fine_grid
from mismeasure.inference.laplace.mode import Mode
from mismeasure.inference.log_posterior import LogPosterior
from mismeasure.inference.multimodal import find_modes, merged
from mismeasure.inference.record import Attempt, Record
from mismeasure.progress import beat

INT_STRATEGIES = ("auto", "grid", "ccd", "eb")
MOST_GRIDDED = len(MOST_POINTS)
MOST_PARAMETERS = 2500
# A stencil that has not converged after two tries, or that finds such a third derivative, has met a wall. The mode's
# own Hessian then serves better.
JOINT_STENCILS, WALL = 2, 2.0
QUADRATURE_STRAIN = 3.0  # a strain below this may be only the error of the quadrature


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
    joint, shape = _expand(target, mode, with_stencil=int_strategy != "auto" or target.coordinates.is_reported.all())
    may_be_quadrature = joint.converged[0] and "row" in target.kinds and 1 < shape.strain.max() < QUADRATURE_STRAIN
    if may_be_quadrature and target.refine(_most_strained(joint, shape), joint.basis[0]):
        joint, shape = _expand(target, mode, with_stencil=True)
    if int_strategy == "auto":
        approximation, checks = automatic(target, joint, shape)
        return approximation, record | checks
    attempt = _by_named_rule(target, joint, shape, int_strategy)
    return attempt.approximation, record | attempt.record(target)


def _expand(target: LogPosterior, mode: Mode, with_stencil: bool | np.bool_) -> tuple[Expansions, Shape]:
    """The expansion over all the coordinates, and its probes. Without a stencil that converges, it is the Gaussian
    that the search for the mode found."""
    joint = expand(target, mode.point[None], mode.basis[None], JOINT_STENCILS) if with_stencil else None
    if joint and joint.converged[0] and np.abs(joint.whitened_thirds).max() < WALL:
        target.linearise_correction(joint.mode[0], joint.correction_slope[0], joint.basis[0])
    else:
        joint = Expansions.gaussian(mode.point[None], mode.basis[None], np.array([mode.log]))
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


def _by_named_rule(target: LogPosterior, joint: Expansions, shape: Shape, int_strategy: str) -> Attempt:
    whole, hypers = expanded(joint, shape), np.flatnonzero(target.coordinates.is_hyper)
    if not len(hypers):
        return Attempt("expansion", whole, shape.strain)
    if int_strategy != "grid":
        return Attempt(int_strategy, on_design(target, joint, whole, hypers, int_strategy == "ccd"), shape.strain)
    if len(hypers) > MOST_GRIDDED:
        raise ModelError(
            f'A grid takes at most {MOST_GRIDDED} hyperparameters, and this model has {len(hypers)}. Use "auto".'
        )
    return Attempt("grid", *on_fine_grid(target, joint, shape, hypers))
