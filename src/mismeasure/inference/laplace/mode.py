"""The mode of a target, by a quasi-Newton method whose Hessian is refreshed from differences of the exact gradient."""

from dataclasses import dataclass

import numpy as np

from mismeasure.arrays import Array
from mismeasure.exceptions import NoModeError, linear_algebra_guard
from mismeasure.inference.laplace.start import starting_point
from mismeasure.inference.log_posterior import LogPosterior
from mismeasure.inference.objective import Objective

DIFFERENCE = 0.05  # in standard deviations
CHEAP = 4000  # a Hessian that costs less than this is lost in the overhead of a call, and is measured at each step
LONGEST_LOG_STEP = 1.5
MOST_ITERATIONS = 300
WIDE, SPOT_CHECKS = 60, 8  # with this many parameters, so many evaluations may spare a new Hessian
STALE = 0.3  # the length of a row of the whitened Hessian's error, which moves an sd by at most 15%
VANISHED = 1e-10  # an sd this far below its prior's median is zero, for data of up to sixteen digits
UNRESOLVED = 1e-12  # a posterior sd this small beside its coordinate leaves the differences under 250 roundings long


@dataclass(frozen=True, eq=False)
class Mode:
    """`basis @ basis.T` is the inverse of the negative Hessian. `decrement` is the length of the last Newton step."""

    point: Array
    log: float
    basis: Array
    iterations: int
    decrement: float


def symmetric_root(basis: Array) -> Array:
    """The square root of `basis @ basis.T` that does not depend on the parameters' order or units."""
    scale = np.linalg.norm(basis, axis=-1, keepdims=True)
    left, _, right = np.linalg.svd(basis / scale, full_matrices=False)
    return basis @ (left @ right).swapaxes(-1, -2)


def _prior_scales(target: Objective) -> dict[int, float]:
    """The log of the prior median of each sd that is explored on the log scale."""
    if not isinstance(target, LogPosterior):
        return {}
    coordinates = target.coordinates
    columns = (int(k) for k in np.flatnonzero(coordinates.is_log) if coordinates.free[k].kind == "sd")
    return {k: float(np.log(coordinates.free[k].prior_quantile(0.5))) for k in columns}


class _Search:
    def __init__(self, target: Objective, point: Array, basis: Array) -> None:
        self.target, self.point, self.basis = target, point, basis
        self.is_concave = False
        self._scales = _prior_scales(target)
        self.refresh()
        if not np.isfinite(self.log):
            raise NoModeError(
                "The model gives these data no probability at the starting values",
                "Check any parameters that are fixed, and any priors with bounds.",
            )

    @property
    def decrement(self) -> float:
        return float(np.linalg.norm(self.slope @ self.basis))

    def _around(self, point: Array, whole: bool) -> tuple[Array, Array]:
        """The evaluation at a point and, if `whole`, a short way along each axis from it."""
        return self.target.evaluate(np.vstack([point, point + DIFFERENCE * self.basis.T]) if whole else point[None])

    def _whiten(self, log: Array, slopes: Array) -> bool:
        """Whiten the basis by the Hessian that `_around` measured. False if the basis proves far too long for that."""
        self.log, self.slope, self.age = log[0], slopes[0], 0
        if not np.isfinite(log).all():
            self.basis = self.basis * np.where(np.isfinite(log[1:]), 1.0, 0.05)
            return False
        hessian = (slopes[0] - slopes[1:]) @ self.basis / DIFFERENCE
        values, vectors = np.linalg.eigh(0.5 * (hessian + hessian.T))
        self.is_concave = bool((values > 0).all())
        self.basis = self.basis @ vectors / np.sqrt(np.maximum(np.abs(values), 1e-3))
        return bool(values.max(initial=0.0) < 400)

    def refresh(self) -> None:
        for _ in range(8):
            if self._whiten(*self._around(self.point, whole=True)):
                break

    def is_still_white(self) -> bool:
        """Whether a wide model's old Hessian will do. For a random vector of signs z, the square of an entry of
        Hz - z has the mean of the squared length of that row of H - I, so a few evaluations check every row."""
        if len(self.point) < WIDE or not self.is_concave:
            return False
        signs = np.random.default_rng(0).choice([-1.0, 1.0], (SPOT_CHECKS, len(self.point)))
        log, slopes = self.target.evaluate(self.point + DIFFERENCE * signs @ self.basis.T)
        errors = (self.slope - slopes) @ self.basis / DIFFERENCE - signs
        return bool(np.isfinite(log).all() and np.sqrt((errors**2).mean(0).max()) < STALE)

    def advance(self) -> bool:
        """One step with backtracking, and the BFGS update of the basis. False if no step raises the density."""
        coordinates, direction = self.target.coordinates, self.slope @ self.basis
        step, promise = self.basis @ direction, direction @ direction
        longest = np.abs(step[coordinates.is_log | coordinates.is_logit]).max(initial=0.0)
        length = min(1.0, LONGEST_LOG_STEP / max(longest, 1e-300))
        is_cheap = self.target.cost * len(step) < CHEAP
        for _ in range(12):
            logs, slopes = self._around(self.point + length * step, is_cheap)
            slope, gain = slopes[0], logs[0] - self.log
            # Close to the mode, quadrature error can outweigh the gain, so there a smaller gradient is enough.
            if gain > 1e-4 * length * promise or (
                gain > -0.05 and np.linalg.norm(slope @ self.basis) < 0.7 * promise**0.5
            ):
                break
            length *= max(0.5 * length * promise / (length * promise - gain), 0.1) if gain < 0 else 0.5
            self.age += 2
        else:
            return False
        self.point = self.point + length * step
        if is_cheap:
            if not self._whiten(logs, slopes):
                self.refresh()
            return True
        move, change = length * direction, (self.slope - slope) @ self.basis
        curvature = move @ change
        if curvature > 0.05 * (move @ move):
            self.basis = self.basis + np.outer(
                self.basis @ move, move / np.sqrt(curvature * (move @ move)) - change / curvature
            )
        else:
            self.age += 4
        self.log, self.slope, self.age = logs[0], slope, self.age + 1
        return True

    def refuse_exact_fit(self) -> None:
        """An sd whose equation leaves no residual falls until rounding gives it a false mode, or a singular Hessian.
        Stop it on the way: once it has vanished, or has pinned some coefficient to its last digits."""
        if not self._scales:
            return
        column = min(self._scales, key=lambda k: self.point[k] - self._scales[k])
        share = np.exp(self.point[column] - self._scales[column])
        is_unresolved = (np.linalg.norm(self.basis, axis=1) < UNRESOLVED * np.abs(self.point)).any()
        if share < (np.sqrt(VANISHED) if is_unresolved else VANISHED):
            name = self.target.coordinates.names[column]
            raise NoModeError(
                f"No mode was found: {name!r} falls to zero, so the other terms of its equation fit the data exactly",
                "Look for a covariate or a reading that repeats another, or fix that sd at a number.",
                name,
                is_exact_fit=True,
            )

    def refine(self) -> bool:
        return self.target.refine(self.point[None], self.basis, (np.array([self.log]), self.slope[None]))

    def result(self, iterations: int) -> Mode:
        point, decrement = self.point + self.basis @ (self.slope @ self.basis), self.decrement
        return Mode(point, self.log + 0.5 * decrement**2, symmetric_root(self.basis), iterations, decrement)

    def leave_saddle(self) -> bool:
        """Move to the best point one standard deviation away along an axis, if that is higher."""
        trials = self.point + np.vstack([self.basis.T, -self.basis.T])
        log = self.target.evaluate(trials, gradient=False)[0]
        if log.max() > self.log:
            self.point = trials[log.argmax()]
        return bool(log.max() > self.log)


@linear_algebra_guard()
def find_mode(target: Objective, start: tuple[Array, Array] | None = None, tolerance: float = 0.25) -> Mode:
    """Stop once a Newton step on an up-to-date Hessian is under `tolerance` sds, and take that step."""
    if start is None:
        assert isinstance(target, LogPosterior), "only a model has a starting point of its own"
        start = starting_point(target)
        target.economise(start[0])
    search = _Search(target, *start)
    patience = 8 + target.coordinates.size // 2
    for iteration in range(MOST_ITERATIONS):
        search.refuse_exact_fit()
        if search.decrement < tolerance:
            if search.refine() or (search.age and not search.is_still_white()):
                search.refresh()
            if search.decrement < tolerance:
                if search.is_concave or not search.leave_saddle():
                    return search.result(iteration)
                search.refresh()
        was_fresh = not search.age
        if search.advance():
            if search.age > patience:
                search.refresh()
        elif search.refine() or not was_fresh:
            search.refresh()
        elif search.decrement < 4 * tolerance:  # the rest of the climb is lost in the error of the integrals
            return search.result(iteration)
        else:
            break
    moving = np.abs(search.basis @ (search.slope @ search.basis)) / np.linalg.norm(search.basis, axis=1)
    name = target.coordinates.names[moving.argmax()]
    remedy = "The data may say too little about it; fix it, or give it a tighter prior."
    raise NoModeError(f"No mode was found: {name!r} does not settle", remedy, name)
