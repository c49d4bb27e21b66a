"""How many nodes the unit integrals get: a rule that is fine enough, and a cheaper one that may stand in for it.

A rule is fine enough where the next finer one agrees with it. In a large model most of a coarse rule's error is the
same all over the posterior, because it is a sum over many units. So the coarse rule plus the tangent of its error,
measured once at the mode, gives the fine rule's answer. That is checked at typical points, and wherever else the
integration asks.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np

from mismeasure.arrays import Array
from mismeasure.exceptions import ConvergenceError
from mismeasure.inference.approximation import unit_rows
from mismeasure.inference.numerics import quadrature
from mismeasure.inference.units.chunk import UnitChunk
from mismeasure.inference.units.grading import Grading, can_be_graded
from mismeasure.inference.units.request import COARSEST, LEVELS, Resolution

SHIFT = 0.015  # in posterior standard deviations: how far finer quadrature may move the mode
LOG_CHANGE = 0.02  # and how far it may move the log density, for each thousand units
SOBOL_SLACK = 2.5  # times those: Sobol nodes' error is noise, of which each parameter then gets about 0.013 sds
OFF_CENTRE = 4  # times those, away from the mode: an error there bends the posterior and does not move it
MOST_PULL = 0.05  # in its own sds, on any one parameter: at one sd from the mode, that is an error of 2.5% in its sd
WORTH_A_TANGENT = 2e5  # the cost of a Hessian, about 10 ms, below which a stand-in saves less than its checks take
WORTH_GRADING = 1e5  # and below which the further chunks of `Grading` would cost what they save
LEAST_SAVING = 1.8  # a stand-in must be this many times cheaper, since its tangent costs about one more Hessian
WORTH_A_CURVATURE = 50  # times cheaper: a direction takes two fine evaluations, which only such a saving repays
MOST_DIRECTIONS = 6
ROUGH_LOG = 0.01  # for each row: a rule that is further out than this is not used even to look for the mode
CHECK_BUDGET = 60  # evaluations of the stand-in that one check of it may cost, though it gets four points at least

Evaluation: TypeAlias = tuple[Array, Array]  # the log density and its gradient at some points


class Integrals(Protocol):
    """A log density whose quadrature can be chosen."""

    def evaluate_at(self, resolution: Resolution, points: Array) -> Evaluation: ...

    def cost_at(self, resolution: Resolution) -> float: ...

    def scalars(self, points: Array) -> Array: ...


@dataclass(frozen=True, eq=False)
class Tangent:
    """What a coarse rule lacks near `centre`. A rule's scores are not quite the derivatives of its own values, so each
    has its own correction. Any `curvature` adds a quadratic q as q / sqrt(1 + q^2), which cannot swamp a tail."""

    centre: Array
    level: float
    value_slope: Array
    score: Array
    curvature: Array | None = None

    def added_to(self, points: Array, evaluation: Evaluation) -> Evaluation:
        (log, slopes), moves = evaluation, points - self.centre
        rise, score = self.level + moves @ self.value_slope, self.score
        if self.curvature is not None:
            quadratic = 0.5 * ((pulls := moves @ self.curvature) * moves).sum(1)
            fade = 1 / np.hypot(1, quadratic)
            rise, score = rise + quadratic * fade, score + pulls * fade[:, None] ** 3
        return log + rise, slopes + np.isfinite(log)[:, None] * score


class _Check(NamedTuple):
    """Points at which a stand-in must match the `fine` evaluation."""

    points: Array
    fine: Evaluation
    basis: Array

    @property
    def slack(self) -> float:
        """A single point is a mode, and several lie around one."""
        return 1 if len(self.points) == 1 else OFF_CENTRE


class Refinement:
    """`resolution` is the rule that is trusted. While there is a `coarse` one, that and its `tangent` stand in."""

    def __init__(self, alone: Sequence[UnitChunk], linked: Sequence[UnitChunk], resolution: Resolution) -> None:
        self.chunks = chunks = [*alone, *linked]
        self.resolution, self.grading = resolution, Grading.even(alone)
        self._levers = sorted(set().union(*(chunk.kinds() for chunk in chunks)))
        self.kinds = [kind for kind in self._levers if kind in LEVELS]
        self.coarse: Resolution | None = None
        self.tangent: Tangent | None = None
        self._is_economical = False
        self._anchor: _Check | None = None
        self._checks: list[_Check] = []
        self._noise = 0.0  # the trusted rule's own misfit, where that is random, which is not held against a stand-in

    @property
    def in_use(self) -> Resolution:
        return self.coarse or self.resolution

    def economise(self, integrals: Integrals, point: Array) -> None:
        """Allow a stand-in from now on. Until the mode is known it is the coarsest rule that is roughly right."""
        self._is_economical = True
        if not self._pays(integrals, self._coarsest(), len(point)):
            return
        rows = sum(part.pattern.size for chunk in self.chunks for part in chunk.parts)
        fine = integrals.evaluate_at(self.resolution, point[None])[0][0]

        def error(rule: Resolution) -> float:
            return float(np.nan_to_num(abs(integrals.evaluate_at(rule, point[None])[0][0] - fine), nan=np.inf))

        rule = self._coarsest()
        while self._pays(integrals, rule, len(point)) and not error(rule) < ROUGH_LOG * rows:
            rule = min(self._next_rules(integrals, rule), key=error, default=self.resolution)
        self.coarse = rule if self._pays(integrals, rule, len(point)) else None

    def refine(
        self, integrals: Integrals, points: Array, basis: Array, current: Evaluation | None, slack: float
    ) -> bool:
        """Make the rule in use good enough at `points`, and say whether it changed."""
        if not self.kinds:
            return False
        before, fine = self._state, None if self.coarse else current
        if self.coarse:
            points = self._affordable(integrals, points, basis)
            fine = integrals.evaluate_at(self.resolution, points)
            # Two rules so far apart that agree vouch for each other.
            check = _Check(points, fine, basis)
            if self.tangent and self._misfit(integrals, self.coarse, self.tangent, check) < 1:
                return False
            if self.tangent and len(points) > 1 and "sobol" not in self.kinds:  # a finer rule costs more than this
                self._fit_stand_in(integrals, check)
                if self.coarse:
                    return True
                self._checks.pop()
        check = _Check(points, self._raise_levels(integrals, points, basis, fine, slack), basis)
        if self.resolution.sobol != before[0].sobol:  # the earlier checks hold the noise of fewer nodes
            self._checks.clear()
            if self._anchor and len(points) > 1:
                self._anchor = self._anchor._replace(fine=integrals.evaluate_at(self.resolution, self._anchor.points))
        is_finer = (self.resolution, self.grading) != before[:2]
        if self._is_economical and (self.coarse or is_finer or not self._anchor):
            self._fit_stand_in(integrals, check)
        return self._state != before

    @property
    def _state(self) -> tuple[Resolution, Grading, Resolution | None, Tangent | None]:
        return self.resolution, self.grading, self.coarse, self.tangent

    def _raise_levels(
        self, integrals: Integrals, points: Array, basis: Array, current: Evaluation | None, slack: float
    ) -> Evaluation:
        """Raise `resolution` until the next finer rule agrees with it, and return the evaluation there.

        The kinds of quadrature usually pass together, so one evaluation first tries them all at once. If that fails,
        each kind in turn is raised for as long as it fails alone. A Sobol rule is instead set against its own first
        half, from which it differs by about its own error.
        """
        current = current or integrals.evaluate_at(self.resolution, points)
        if "sobol" in self.kinds:
            level, half = self.resolution.sobol or self.resolution.row, integrals.evaluate_at(self._half(), points)
            while self._distance(half, current, basis) > SOBOL_SLACK * slack:
                self.resolution = self._checked(self.resolution._replace(sobol=(level := level + 1)))
                half, current = current, integrals.evaluate_at(self.resolution, points)
        kinds = [kind for kind in self.kinds if kind != "sobol"]
        if len(kinds) > 1 and self._distance(current, integrals.evaluate_at(self._finer(kinds), points), basis) < slack:
            return current
        for kind in kinds:
            while True:
                finer = integrals.evaluate_at(rule := self._finer([kind]), points)
                if self._distance(current, finer, basis) < slack:
                    break
                grading = self.grading
                if kind == "row" and self._is_worth_grading(integrals, points.shape[1]):
                    scalars = integrals.scalars(points[np.isfinite(current[0] + finer[0])])
                    self.grading, rule = grading.refined(scalars, self.resolution, rule)
                self.resolution = rule
                current = finer if self.grading is grading else integrals.evaluate_at(rule, points)
        return current

    def _is_worth_grading(self, integrals: Integrals, parameters: int) -> bool:
        return integrals.cost_at(self.resolution) * parameters > WORTH_GRADING and can_be_graded(self.chunks)

    def _half(self) -> Resolution:
        return self.resolution._replace(sobol=max((self.resolution.sobol or self.resolution.row) - 1, 1))

    def _finer(self, kinds: list[str]) -> Resolution:
        return self._checked(self.resolution._replace(**{kind: getattr(self.resolution, kind) + 1 for kind in kinds}))

    def _checked(self, finer: Resolution) -> Resolution:
        if max(finer) == len(quadrature.NODES) or max(c.most_nodes(finer) for c in self.chunks) > quadrature.MOST_NODES:
            raise ConvergenceError(
                "The integral over the true values or random effects does not settle, even on the finest rule. The "
                "data pin them too sharply for their spread: give the sds and slopes tighter priors, or simplify any "
                "non-linear terms."
            )
        return finer

    def _distance(self, coarse: Evaluation, fine: Evaluation, basis: Array) -> float:
        """How far the finer rule moves the mode or the log density, as a multiple of what is allowed.

        A change g in the gradient moves the mode by |basis' g| standard deviations. With many parameters that length
        is shared out among them, so its allowance grows as the root of their number.
        """
        both = np.isfinite(coarse[0]) & np.isfinite(fine[0])
        shift = np.linalg.norm((fine[1] - coarse[1])[both] @ basis, axis=1) / _allowed_shift(basis)
        change = abs(fine[0][both] - coarse[0][both]) / max(sum(chunk.size for chunk in self.chunks) / 1000, 1)
        return float(max(shift.max(initial=0.0), change.max(initial=0.0) / LOG_CHANGE))

    def _coarsest(self) -> Resolution:
        return self.resolution._replace(**{kind: getattr(COARSEST, kind) for kind in self._levers})

    def _pays(self, integrals: Integrals, rule: Resolution, parameters: int) -> bool:
        cost = integrals.cost_at(self.resolution)
        return cost * parameters > WORTH_A_TANGENT and cost > LEAST_SAVING * integrals.cost_at(rule)

    def _next_rules(self, integrals: Integrals, rule: Resolution) -> Iterator[Resolution]:
        """For each kind, the next rule on the way to `resolution` that makes a difference."""
        for kind in self._levers:
            levels = range(getattr(rule, kind) + 1, getattr(self.resolution, kind) + 1)
            raised = (rule._replace(**{kind: level}) for level in levels)
            yield from islice((one for one in raised if integrals.cost_at(one) != integrals.cost_at(rule)), 1)

    def _affordable(self, integrals: Integrals, points: Array, basis: Array) -> Array:
        """The points that are furthest from the anchor, as many as the budget allows."""
        count = max(int(CHECK_BUDGET * integrals.cost_at(self.in_use) / integrals.cost_at(self.resolution)), 4)
        if len(points) <= count or not self._anchor:
            return points
        whitened = np.linalg.lstsq(basis, (points - self._anchor.points[0]).T)[0]
        return points[np.argsort(-np.linalg.norm(whitened, axis=0))[:count]]

    def _fit_stand_in(self, integrals: Integrals, check: _Check) -> None:
        """The cheapest rule that passes every check so far, found by raising whichever kind helps most; or none.

        A single point is a mode, where the tangent is measured anew. It brings two typical points to check, one
        standard deviation along every axis at once.
        """
        rule, size = self.coarse or self._coarsest(), check.points.shape[1]
        self.coarse = self.tangent = None
        if not self._pays(integrals, rule, size):
            return
        if len(check.points) == 1 or not self._anchor:
            self._anchor = check._replace(points=check.points[:1], fine=(check.fine[0][:1], check.fine[1][:1]))
            move = check.basis @ np.random.default_rng(0).choice([-1.0, 1.0], check.basis.shape[1])
            typical = check.points[0] + [move, -move]
            self._checks.append(_Check(typical, integrals.evaluate_at(self.resolution, typical), check.basis))
        anchor, checks = self._anchor, self._checks
        checks += [check] * (len(check.points) > 1)

        def score_misfit(rule: Resolution) -> float:
            tangent = _score_tangent(integrals, rule, anchor)
            return max(self._misfit(integrals, rule, tangent, one, values=False) for one in checks)

        self._noise = 0.0
        if "sobol" in self.kinds and score_misfit(rule) >= 1:
            self._noise = min(score_misfit(self._half()), 1.0)
        while self._pays(integrals, rule, size):
            tangent = self._curved(integrals, rule, _score_tangent(integrals, rule, anchor), anchor.basis)
            if all(self._misfit(integrals, rule, tangent, one, values=False) < 1 for one in checks):
                tangent = _with_value_slope(integrals, rule, tangent, anchor.basis)
                if all(self._misfit(integrals, rule, tangent, one) < 1 for one in checks):
                    self.coarse, self.tangent = rule, tangent
                    return
            cheap = (one for one in self._next_rules(integrals, rule) if self._pays(integrals, one, size))
            rule = min(cheap, key=score_misfit, default=self.resolution)

    def _curved(self, integrals: Integrals, rule: Resolution, tangent: Tangent, basis: Array) -> Tangent:
        """Where a far cheaper rule fails, add the curvature C of its error in the few directions that matter.

        In whitened coordinates the gradient's error at a point z is C z, which leans toward C's leading eigenvectors.
        Probes along its direction s measure y = C s, and y s' + s y' - (s'y) s s' is the least symmetric change that
        gives it. The checks lie at other points, so they still judge the result.
        """
        if integrals.cost_at(self.resolution) < WORTH_A_CURVATURE * integrals.cost_at(rule):
            return tangent
        inverse, size = np.linalg.pinv(basis), len(basis)

        def errors(points: Array, fine: Evaluation) -> Array:
            log, slopes = tangent.added_to(points, integrals.evaluate_at(rule, points))
            return np.isfinite(log + fine[0])[:, None] * (fine[1] - slopes) @ basis

        worst = np.inf
        for _ in range(MOST_DIRECTIONS):
            misfits = [self._misfit(integrals, rule, tangent, one, values=False) for one in self._checks]
            if not 1 <= max(misfits) < worst:
                break
            worst, check = max(misfits), self._checks[int(np.argmax(misfits))]
            s = max(errors(check.points, check.fine), key=np.linalg.norm)
            s /= np.linalg.norm(s)
            probes = tangent.centre + np.outer([1, -1], basis @ s)
            y = [0.5, -0.5] @ errors(probes, integrals.evaluate_at(self.resolution, probes))
            change = inverse.T @ (np.outer(y, s) + np.outer(s, y) - (s @ y) * np.outer(s, s)) @ inverse
            known = np.zeros((size, size)) if tangent.curvature is None else tangent.curvature
            tangent = replace(tangent, curvature=known + change)
        return tangent

    def _misfit(
        self, integrals: Integrals, rule: Resolution, tangent: Tangent, check: _Check, values: bool = True
    ) -> float:
        """A stand-in's error as a multiple of what is allowed. Its level is exact at the anchor, so an error in its
        value tilts the posterior just as one in its gradient does, and has the same allowance. Such errors tend to
        gather in one sd, so no single parameter may take more than `MOST_PULL`."""
        log, slopes = tangent.added_to(check.points, integrals.evaluate_at(rule, check.points))
        possible, allowed = np.isfinite(check.fine[0]), check.slack * _allowed_shift(check.basis)
        pulls, changes = (slopes - check.fine[1])[possible] @ check.basis, abs(log[possible] - check.fine[0][possible])
        errors = np.linalg.norm(pulls, axis=1) / allowed, abs(pulls @ unit_rows(check.basis).T) / MOST_PULL
        worst = np.concatenate([*map(np.ravel, errors), changes / allowed if values else changes[np.isinf(changes)]])
        return float(np.nan_to_num(worst, nan=np.inf).max(initial=0.0)) - self._noise


def _allowed_shift(basis: Array) -> float:
    return SHIFT * float(np.sqrt(1 + basis.shape[1] / 8))


def _score_tangent(integrals: Integrals, rule: Resolution, anchor: _Check) -> Tangent:
    log, slopes = integrals.evaluate_at(rule, anchor.points)
    level, score = np.nan_to_num(anchor.fine[0][0] - log[0], posinf=0.0), anchor.fine[1][0] - slopes[0]
    return Tangent(anchor.points[0], float(level), score, score)


def _with_value_slope(integrals: Integrals, rule: Resolution, tangent: Tangent, basis: Array) -> Tangent:
    """Over a short step h, a rule's value V rises by h'(G + G_h) / 2 if its scores G are V's derivatives. What it rises
    beyond that is the slope of its inconsistency. That is measured along every axis, unless four mixed directions show
    it to be a small part of what is allowed."""

    def excess(directions: Array) -> Array:
        steps = 0.2 * directions / (lengths := np.linalg.norm(directions, axis=1))[:, None] @ basis.T
        log, slopes = integrals.evaluate_at(rule, tangent.centre + np.vstack([0 * steps[0], steps]))
        rise = log[1:] - log[0] - 0.5 * ((slopes[1:] + slopes[0]) * steps).sum(1)
        return np.where(np.isfinite(rise), rise, 0.0) * lengths / 0.2

    size = basis.shape[1]
    if np.abs(excess(np.random.default_rng(1).choice([-1.0, 1.0], (4, size)))).max() < _allowed_shift(basis):
        return tangent
    slope = tangent.score - np.linalg.lstsq(basis.T, excess(np.eye(size)))[0]
    return replace(tangent, value_slope=slope)
