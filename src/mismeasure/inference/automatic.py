"""The policy of `int_strategy="auto"`: the cheapest rule that passes its own checks on what is reported."""

from collections.abc import Iterator

import numpy as np

from mismeasure.arrays import Array
from mismeasure.inference.approximation import Approximation, unit_rows
from mismeasure.inference.emulation import driver as emulation
from mismeasure.inference.laplace.conditional import Expansions
from mismeasure.inference.laplace.expansion import Shape, expanded
from mismeasure.inference.laplace.grid import on_fine_grid
from mismeasure.inference.laplace.tail_check import lower_tail_strain
from mismeasure.inference.log_posterior import PATIENCE, QUICK, LogPosterior
from mismeasure.inference.record import Attempt, Record
from mismeasure.inference.sampling import importance
from mismeasure.inference.sampling.driver import by_sampling
from mismeasure.inference.variational import fit as variational

GRID_POINTS = (10, 50, 250)  # about this many need a Hessian of their own, on one, two and three axes
MOMENT = QUICK / 25  # work that nobody notices, within which the more exact rule comes first
CLEARLY_STRAINED = 1.15  # a strain just over one often passes once another coordinate is gridded
BEYOND_MEASURE = 10.0  # strains above this say only that a probe left the posterior
COEFFICIENT_SHARE = 0.3  # a hyperparameter strains the coefficients that depend on it, and seldom the other way round
MOST_CONDITION = 10.0  # of the axes' directions: beyond this, a grid along them would be nearly all empty
UNRELATED = 0.25  # a correlation below which gridding one coordinate will not relieve another
FEW = 6  # parameters, for which a second axis costs less than a first that fails


def automatic(target: LogPosterior, joint: Expansions, shape: Shape) -> tuple[Approximation, Record]:
    """Try the rules in order of cost, and stop at the first that passes.

    1. The expansion about the mode.
    2. Grids over the most strained coordinates, an axis more each time, while they take only a moment; or, where at
       most one hyperparameter is strained, while they cost less than the next rule.
    3. Independent components, whose cost does not grow with the number of skewed parameters; and an emulator, which
       needs few evaluations. The cheaper comes first, and between them any grids that cost less than the second.
    4. Further grids, while they cost less than sampling.
    5. Sampling, which starts from the best approximation so far.

    Parameters that are not reported are far from Gaussian and nobody reads them, so their model has only 3 and 5.
    """
    start = Attempt("expansion", expanded(joint, shape), shape.strain)
    for attempt in _attempts(target, joint, shape, start):
        if attempt.passes:
            return attempt.approximation, attempt.record(target)
        if start.rule != "variational" and (attempt.rule != "variational" or attempt.strain.max() < BEYOND_MEASURE):
            start = attempt
    return by_sampling(target, start, int(shape.strain.argmax()))


def _attempts(target: LogPosterior, joint: Expansions, shape: Shape, expansion: Attempt) -> Iterator[Attempt]:
    costs = {
        variational.by_components: variational.expected_evaluations(target),
        emulation.by_emulation: emulation.expected_evaluations(target, joint, shape),
    }
    rules = sorted((rule for rule in costs if costs[rule] < np.inf), key=costs.__getitem__)
    grids = None
    if target.coordinates.is_reported.all():
        grids = _Grids(target, joint, shape, _with_tail_check(target, joint, shape, expansion))
        has_one_cause = (grids.strain[target.coordinates.is_hyper] > CLEARLY_STRAINED).sum() <= 1
        yield grids.grow(max(MOMENT / target.cost, has_one_cause * costs[rules[0]]))
    for rule, affordable in zip(rules, [*map(costs.__getitem__, rules[1:]), np.inf]):
        if attempt := rule(target, joint, shape):
            yield attempt
        if grids:
            yield grids.grow(min(affordable, _cost_of_sampling(target)))


def _with_tail_check(target: LogPosterior, joint: Expansions, shape: Shape, attempt: Attempt) -> Attempt:
    if not attempt.passes:
        return attempt
    below = lower_tail_strain(target, joint, shape.strain, attempt.approximation)
    return Attempt(attempt.rule, attempt.approximation, np.maximum(attempt.strain, below))


def _grid_evaluations(target: LogPosterior, axes: int) -> int:
    return GRID_POINTS[axes - 1] * 2 * target.coordinates.size


def _cost_of_sampling(target: LogPosterior) -> float:
    """In evaluations: about what sampling would take, but at least half a second's work and at most all patience."""
    evaluations = max(2 * importance.EFFECTIVE, 100 * target.coordinates.size)
    return float(np.clip(0.25 * QUICK, evaluations * target.cost, PATIENCE) / target.cost)


class _Grids:
    """Grids over more and more coordinates. `best` is the last that was sound, or else the expansion."""

    def __init__(self, target: LogPosterior, joint: Expansions, shape: Shape, expansion: Attempt) -> None:
        self.target, self.joint, self.shape, self.best = target, joint, shape, expansion
        self.held, self.strain = np.empty(0, int), expansion.strain

    def grow(self, affordable: float) -> Attempt:
        """Add axes until a grid passes, none would help, or the next would take over `affordable` evaluations."""
        target = self.target
        while not self.best.passes and (held := self._next_axes()) is not None:
            if _grid_evaluations(target, len(held)) > affordable:
                break
            found = Attempt("grid", *on_fine_grid(target, self.joint, self.shape, held, _cost_of_sampling(target)))
            found = _with_tail_check(target, self.joint, self.shape, found)
            self.held, self.strain = held, found.strain
            if not np.isinf(found.strain).all():
                self.best = found
        return self.best

    def _next_axes(self) -> Array | None:
        """The axes so far and the most strained of the other coordinates; or None if that grid could not pass.

        It could not if the last grid was unsound, if more coordinates are strained than the axes that are left could
        take up, or if the axes are nearly collinear. A hyperparameter can relieve any number of coordinates as the
        first axis, any number of coefficients as the second, and only itself as the last. Where several are strained
        beyond measure, the likeliest cause is the vaguest sd or probability.
        """
        coordinates, basis, strain = self.target.coordinates, self.joint.basis[0], self.strain
        room, strained = len(GRID_POINTS) - len(self.held), (strain > CLEARLY_STRAINED).sum()
        if not room or (len(self.held) and np.isinf(strain).all()) or (room == 1 and strained > 1):
            return None
        if len(self.held) and (strain[coordinates.is_hyper] > CLEARLY_STRAINED).sum() > room:
            return None
        vagueness = (coordinates.is_log | coordinates.is_logit) * np.linalg.norm(basis, axis=1)
        score = np.where(strain < BEYOND_MEASURE, strain, BEYOND_MEASURE * (1 + vagueness))
        score *= np.where(coordinates.is_hyper, 1.0, COEFFICIENT_SHARE)
        score[self.held] = 0.0
        order = np.argsort(-score, kind="stable")
        if not coordinates.is_hyper[order[0]] and strained > room + 1:
            return None
        held = np.append(self.held, order[: 1 + (not len(self.held) and room > 1 and self._needs_two_axes())])
        return held if np.linalg.cond(unit_rows(basis[held])) <= MOST_CONDITION else None

    def _needs_two_axes(self) -> bool:
        """Whether two hyperparameters are clearly strained and unrelated. One axis might still do, and is tried all
        the same unless there are few parameters or it would take more than a moment."""
        strain = np.where(self.target.coordinates.is_hyper, self.strain, 0.0)
        is_worth_trying = len(strain) > FEW and _grid_evaluations(self.target, 1) * self.target.cost < MOMENT
        if len(strain) < 2 or is_worth_trying:
            return False
        pair = np.argsort(strain)[-2:]
        first, second = unit_rows(self.joint.basis[0, pair])
        return bool(strain[pair[0]] > CLEARLY_STRAINED and abs(first @ second) < UNRELATED)
