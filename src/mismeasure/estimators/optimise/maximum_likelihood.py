"""Maximum likelihood for any described model, with Wald and profile-likelihood intervals.

Priors play no part, except that a number fixes its parameter and a prior's support bounds it.
"""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import compress

import numpy as np
import pandas as pd

from mismeasure.arrays import Array
from mismeasure.estimators.optimise.runaway import NO_FALL, Runaway, describe, is_open, pivots_of
from mismeasure.estimators.optimise.surface import Surface, square_root, surface_of
from mismeasure.exceptions import ConvergenceError, ModelError, NoModeError, linear_algebra_guard, suggest
from mismeasure.inference import Mode, find_mode, single_blas_thread
from mismeasure.model.description import Model
from mismeasure.model.roles import Role
from mismeasure.results.intervals import USUAL, Interval

TOLERANCE = 1e-3  # this and the next four are in standard errors
STALLED = 0.05  # where the search for a runaway's direction stops, while its curvature can still be measured
PROBE = 0.05
ON_BOUND = 0.05
NEAR_BOUND = 2.0  # nearer than this, a Wald interval on the log or logit scale runs away
LOPSIDED = 0.3  # the relative change of curvature over one probe; a group with a single event gives 0.025
REMEDY = (
    "This happens when a covariate separates the outcomes, or when the design does not identify the parameter. "
    "Remove the term, fix the parameter at a number, or use method='bayes'."
)


@dataclass(frozen=True, eq=False)
class Maximum:
    """`root @ root.T` is the inverse of the observed information in the surface's coordinates.

    A parameter `on_bound`, or too near one for a curvature, has a row of zeros: the others' errors take it as known.
    `basis` is the optimiser's own square root, which has full rank. The surface holds the pivots of any `runaway`,
    and `whole` is then the same maximum with none held.
    """

    surface: Surface
    point: Array
    log_likelihood: float
    root: Array
    basis: Array
    on_bound: Array
    runaway: Runaway = field(default_factory=Runaway)
    whole: "Maximum | None" = None

    @property
    def names(self) -> list[str]:
        return self.surface.names

    @cached_property
    def values(self) -> Array:
        """The estimates, a hair inside their bounds so that the engine can take them."""
        return self.surface.values(self.point)

    @property
    def estimates(self) -> Array:
        """Exactly on a bound where the optimiser cannot tell them from it."""
        low, high = self.surface.low, self.surface.high
        is_there = self.surface.to_bound(self.point) < 3 * TOLERANCE * np.linalg.norm(self.basis, axis=1)
        return np.where(is_there, np.where(self.values - low < high - self.values, low, high), self.values)

    @cached_property
    def covariance(self) -> Array:
        """Of the parameters as reported, by the delta method."""
        root = self.surface.stretch(self.point)[:, None] * self.root
        return root @ root.T

    def unbounded(self) -> tuple[Array, Array]:
        """The estimates on the engine's log and logit scales, and a square root of their covariance there."""
        inner, chain = self.surface.inner(self.point[None])
        return inner[0, self.surface.columns], chain[0][:, None] * self.root

    def from_unbounded(self, values: Array) -> Array:
        """The inverse of that change of scale, for each row of `values`."""
        inner = np.zeros((len(values), len(self.surface.guess)))
        inner[:, self.surface.columns] = values
        with np.errstate(over="ignore"):
            return self.surface.target.coordinates.reported(inner)[:, self.surface.columns]

    def summary(self, profiled: Collection[str] = (), interval: Interval = USUAL) -> pd.DataFrame:
        """The estimate, its standard error and an interval, in the columns of every other summary.

        Intervals are Wald's, on the log scale for an sd and the logit scale between two bounds. They come from the
        profile likelihood for the names in `profiled`, and for any estimate on or near a bound.
        """
        centre, root = self.unbounded()
        low, high = self.from_unbounded(centre + np.outer(interval.scores[::2], np.linalg.norm(root, axis=1)))
        is_near = self.surface.to_bound(self.point) < NEAR_BOUND * np.linalg.norm(self.basis, axis=1)
        coordinates = self.surface.target.coordinates
        reported = set(compress(coordinates.names, coordinates.is_reported))
        for j, name in enumerate(self.names):
            if name in reported and (is_near[j] or name in profiled):
                low[j], high[j] = self.profile(name, interval.level)
        error = np.where(self.on_bound, np.nan, np.sqrt(np.diag(self.covariance)))
        return tabulate(self.names, self.estimates, error, low, high, interval)

    def profile(self, name: str, level: float = 0.95) -> tuple[float, float]:
        """The values that a likelihood-ratio test does not reject.

        A limit is the parameter's bound, perhaps infinite, if the likelihood never falls far enough, and NaN if the
        other parameters have no maximum on the way there.
        """
        maximum = self.whole if self.whole and name in self.runaway.limits else self
        if name not in maximum.names:
            raise ModelError(f"There is no estimate of {name!r}. {suggest(name, self.names)}")
        critical = float(Interval(level).scores[-1])
        with single_blas_thread(), linear_algebra_guard():
            profile, limit = partial(_Profile, maximum, maximum.names.index(name)), self.runaway.limits.get(name)
            low, high = (
                side * math.inf if limit == side * math.inf else profile().limit(side, critical) for side in (-1, 1)
            )
        return low, high


def tabulate(
    names: list[str], estimate: Array, error: Array, low: Array, high: Array, interval: Interval = USUAL
) -> pd.DataFrame:
    """The estimate stands under both "mean" and "q50", and its standard error under "sd"."""
    figures = np.column_stack([estimate, error, low, estimate, high])
    return interval.table(figures, pd.Index(names, dtype=object))


def maximise(model: Model, held: Mapping[str, float] | None = None) -> Maximum:
    """The maximum over the free parameters that are not `held`. NoModeError if it is not unique, or if
    none of the outcome's estimates is finite."""
    with single_blas_thread():
        surface, start = surface_of(model, held or {})
        try:
            return climb(surface, start)
        except NoModeError:
            if maximum := _at_infinity(surface, start):
                return maximum
            raise


def _at_infinity(surface: Surface, start: tuple[Array, Array]) -> Maximum | None:
    """The maximum with any runaway's pivots far out. It must be no lower there, and lower with them back where they
    started: a likelihood that is level both ways does not identify them."""

    def holding(point: Array) -> tuple[Surface, tuple[Array, Array]]:
        held = surface.holding({surface.names[j]: surface.values(point)[j] for j in pivots})
        return held, (point[others], square_root(start[1][others]))

    try:
        mode = _mode(surface, start, STALLED)
        pivots, far = pivots_of(surface, start, mode)
        others = ~np.isin(np.arange(len(far)), pivots)
        if others.all():
            return None
        maximum = climb(*holding(far))
        near = _mode(*holding(np.where(surface.is_positive & ~others, 0.1, 1) * start[0]), STALLED)
    except NoModeError:
        return None
    if maximum.log_likelihood < max(mode.log - NO_FALL, near.log + NO_FALL):
        return None
    far[others], root = maximum.point, np.zeros((len(far), maximum.root.shape[1]))
    root[others] = maximum.root
    runaway = describe(surface, start, pivots, far, root)
    free = surface.target.coordinates.free
    outcome = {free[j].name for j in surface.columns if free[j].role == Role.OUTCOME}
    if outcome and outcome <= set(runaway.limits):
        return None
    whole = Maximum(surface, far, maximum.log_likelihood, root, start[1], ~others)
    return replace(maximum, runaway=runaway, whole=whole)


def climb(surface: Surface, start: tuple[Array, Array], tolerance: float = TOLERANCE) -> Maximum:
    """From a point and a rough square root of the covariance."""
    try:
        mode = _mode(surface, start, tolerance)
    except NoModeError as error:
        raise NoModeError(f"The likelihood has no maximum. {error.finding}", REMEDY, error.parameter) from error
    errors = np.linalg.norm(mode.basis, axis=1)
    room = surface.to_bound(mode.point) / errors
    on_bound = room < ON_BOUND
    axes = np.zeros((len(errors), np.count_nonzero(~on_bound)))
    axes[~on_bound] = square_root(mode.basis[~on_bound])
    root = _whitened(surface, mode.point, axes, min(PROBE, 0.05 * room[~on_bound].min(initial=np.inf)))
    has_soared = on_bound & is_open(surface) & (surface.values(mode.point) > surface.guess[surface.columns])
    if root is None or has_soared.any():
        name = surface.names[int(np.argmax((has_soared | ~on_bound) * errors / np.linalg.norm(start[1], axis=1)))]
        raise NoModeError(f"The likelihood has no finite, unique maximum in {name!r}", REMEDY, name)
    return Maximum(surface, mode.point, float(mode.log), root, mode.basis, on_bound)


def _mode(surface: Surface, start: tuple[Array, Array], tolerance: float) -> Mode:
    if surface.names:
        return find_mode(surface, start, tolerance)
    surface.refine(start[0][None], start[1])
    return Mode(start[0], float(surface.evaluate(start[0][None], gradient=False)[0][0]), start[1], 0, 0.0)


def _whitened(surface: Surface, point: Array, axes: Array, probe: float) -> Array | None:
    """`axes` rescaled by a central-difference Hessian, or None if the likelihood is not close to quadratic there.

    Where an estimate runs off to infinity the gradient vanishes too, but the curvature differs on the two sides.
    """
    size = axes.shape[1]
    if not size:
        return axes
    log, slopes = surface.evaluate(point + probe * np.vstack([np.zeros(len(point)), axes.T, -axes.T]))
    centre, ahead, behind = np.split(slopes @ axes / probe, [1, size + 1])
    hessian, change = (behind - ahead) / 2, centre - (behind + ahead) / 2
    values, vectors = np.linalg.eigh((hessian + hessian.T) / 2)
    if not np.isfinite(log).all() or values[0] < 0.2 or values[-1] > 5 or np.abs(change).max() > LOPSIDED * values[0]:
        return None
    return axes @ vectors / np.sqrt(values)


class _Profile:
    """Walks one coordinate outwards, each maximisation over the others starting where the last one ended."""

    def __init__(self, maximum: Maximum, column: int) -> None:
        self.maximum, self.column, surface = maximum, column, maximum.surface
        self.others = np.arange(len(maximum.point)) != column
        self.origin = surface.point(maximum.values)[column]
        self.error = float(np.linalg.norm(maximum.basis[column]))
        self.basis = square_root(maximum.basis[self.others])
        self.visited = {0.0: maximum.point[self.others]}
        is_positive, is_between = surface.is_positive[column], surface.is_between[column]
        self.ends = (-math.pi / 2, math.pi / 2) if is_between else (0.0 if is_positive else -math.inf, math.inf)

    def _value(self, offset: float) -> float:
        return float(self.maximum.surface.values(np.full(len(self.others), self.origin + offset))[self.column])

    def _depth(self, offset: float) -> float:
        """The root of twice the fall in log likelihood, which is nearly linear in the offset."""
        if offset == 0:
            return 0.0
        maximum, nearest = self.maximum, min(self.visited, key=lambda known: abs(known - offset))
        surface = maximum.surface.holding({maximum.names[self.column]: self._value(offset)})
        mode = _mode(surface, (self.visited[nearest], self.basis), 0.02)
        self.visited[offset] = mode.point
        return math.sqrt(2 * max(maximum.log_likelihood - mode.log, 0)) if np.isfinite(mode.log) else 1e3

    def limit(self, side: int, critical: float) -> float:
        from scipy.optimize import brentq

        surface, room = self.maximum.surface, abs(self.ends[side > 0] - self.origin)
        bound = float((surface.high if side > 0 else surface.low)[self.column])
        if np.isinf(room):  # a shape is bounded but not folded
            room = 0.999 * abs(bound - self.origin)
        near, far = 0.0, min(0.55 * critical * self.error, room)
        try:
            for _ in range(12):
                if self._depth(side * far) > critical:
                    found = brentq(lambda t: self._depth(side * t) - critical, near, far, xtol=1e-3 * far)
                    return self._value(side * found)
                if far == room:
                    break
                near, far = far, min(2 * far, room)
        except ConvergenceError:
            return math.nan
        return bound
