"""The posterior density of the parameters, with every latent value integrated out."""

import copy
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from mismeasure.arrays import Array
from mismeasure.exceptions import ConvergenceError, ModelError, suggest
from mismeasure.inference.approximation import unit_rows
from mismeasure.inference.coordinates import Coordinates
from mismeasure.inference.cox.baseline import (
    FOR_LATENTS,
    FOR_LIKELIHOOD,
    FOR_POSTERIOR,
    FOR_RULES,
    Solved,
    find_baseline,
)
from mismeasure.inference.refinement import OFF_CENTRE, Refinement
from mismeasure.inference.units import evaluate
from mismeasure.inference.units.partition import lay_out
from mismeasure.inference.units.plan import is_gaussian, make_plan
from mismeasure.inference.units.request import FIRST, Request, Resolution
from mismeasure.model.description import Model

if TYPE_CHECKING:
    from mismeasure.inference.field.laplace import FieldModes, LaplaceField

STRATEGIES = ("units", "laplace")
QUICK, PATIENCE = 5e7, 3e10  # in units of `LogPosterior.cost`: about two seconds' work, and twenty minutes'
FEW_EDGES = 3  # hyperparameters, for a rule whose own evaluations are too few to afford a check of all
SLIGHT = 0.12  # in posterior standard deviations


class LogPosterior:
    """Evaluates batches of points in the model's `coordinates`. With `prior` false it is the log likelihood."""

    def __init__(self, model: Model, strategy: str = "units", prior: bool = True) -> None:
        if strategy not in STRATEGIES:
            raise ModelError(f"Unknown strategy {strategy!r}. {suggest(strategy, STRATEGIES)}")
        self.model, self.prior, self.coordinates = model, prior, Coordinates(model)
        self.plan = make_plan(model, self.coordinates, strategy)
        self.alone, self.linked, sites = lay_out(self.plan)
        self._refinement, self.evaluations = Refinement(self.alone, self.linked, FIRST), 0
        self.field: "LaplaceField | None" = None  # noqa: UP037
        if self.linked and any(table.weights is not None for table in model.tables):
            raise ModelError(
                "Sampling weights need rows or clusters that are independent, so they cannot go with structured, "
                "crossed or doubly nested effects, nor with strategy='laplace'. Leave those out: the design's own "
                "`clusters` allow for the likeness of their rows."
            )
        if self.linked:
            from mismeasure.inference.field.laplace import LaplaceField  # these bring in numba
            from mismeasure.inference.field.structure import FieldStructure

            structure = FieldStructure(self.plan.sources, sites, self.coordinates)
            self.field = LaplaceField(structure, self.linked)
        self.baseline = find_baseline(model, self.coordinates)
        self.corrects = bool(self.field) and strategy == "units" and not all(map(is_gaussian, self.plan.tables))
        self._tangent: tuple[Array, float, Array] | None = None
        self.kinds = self._refinement.kinds

    @property
    def resolution(self) -> Resolution:
        """The quadrature that has passed its checks."""
        return self._refinement.resolution

    @resolution.setter
    def resolution(self, resolution: Resolution) -> None:
        self._refinement = Refinement(self.alone, self.linked, resolution)

    def fork(self) -> "LogPosterior":
        """A twin that starts from this one's `resolution` and remembered modes, and never changes it.

        Evaluating changes a target: it counts, refines and remembers modes to start from. A result therefore lends out
        only forks, so that its answers depend neither on earlier calls nor on other threads.
        """
        twin = copy.copy(self)
        twin.field, twin.resolution = self.field and self.field.fork(), self.resolution
        twin.baseline = self.baseline and self.baseline.fork()
        return twin

    @property
    def cost(self) -> float:
        """The work of one evaluation, in rough units of a row with one-dimensional quadrature."""
        return self.cost_at(self._refinement.in_use)

    def cost_at(self, resolution: Resolution) -> float:
        request, graded = Request(resolution), self._refinement.grading.chunks
        alone, linked = (sum(chunk.cost(request) for chunk in chunks) for chunks in (graded, self.linked))
        once = alone + (10 * linked + 20 * self.field.structure.size + 1000 if self.field else 0)
        return once * (self.baseline.passes if self.baseline else 1)

    def scalars(self, points: Array, rng: np.random.Generator | None = None) -> Array:
        """All that the unit integrals read at these points. A Cox baseline is at its mode, or is drawn by `rng`."""
        scalars = self.coordinates.values(points)
        if not self.baseline:
            return scalars
        log_jumps = self.log_jumps(scalars)
        return self.baseline.extended(scalars, log_jumps if rng is None else self.baseline.drawn(log_jumps, rng))

    def log_jumps(self, scalars: Array, tolerance: float = FOR_LATENTS) -> Array:
        """Those of a Cox baseline at its mode, as (point, event time)."""
        with np.errstate(all="ignore"):
            points = self.coordinates.internal(scalars[:, : self.coordinates.size])
            return self._over_baseline(points, scalars, self.resolution, tolerance).log_jumps

    def evaluate(self, points: Array, gradient: bool = True) -> tuple[Array, Array]:
        """The log density at each point, or -inf where it is impossible; and, if asked, its gradient."""
        return self._evaluate_in_use(points, gradient, False, FOR_POSTERIOR)[:2]

    def evaluate_at(self, resolution: Resolution, points: Array) -> tuple[Array, Array]:
        """`evaluate`, by this very rule."""
        return self._evaluate(points, True, False, resolution, FOR_POSTERIOR)[:2]

    def evaluate_corrected(self, points: Array, gradient: bool = True) -> tuple[Array, Array, Array]:
        """`evaluate`, and the second-order correction that the log density lacks where there is a field."""
        log, slopes, correction = self._evaluate_in_use(
            points, gradient, self.corrects and not self._tangent, FOR_RULES
        )
        if self._tangent:
            centre, level, slope = self._tangent
            correction = level + np.clip((points - centre) @ slope, -3 * SLIGHT, 3 * SLIGHT)
        return log, slopes, correction

    def linearise_correction(self, centre: Array, slope: Array, basis: Array) -> None:
        """Let the correction's tangent stand in for it, where that changes next to nothing.

        Its gradient, `slope`, must hardly move the posterior, and it must stay near the tangent as each hyperparameter
        moves.
        """
        if self.corrects and np.linalg.norm(slope @ basis) < SLIGHT:
            moves = 2 * unit_rows(basis[self.coordinates.is_hyper]) @ basis.T
            moves = np.vstack([0 * centre, moves, -moves])
            level = self.evaluate_corrected(centre + moves, gradient=False)[2] - moves @ slope
            if np.ptp(level) < SLIGHT / 2:
                self._tangent = centre, float(level[0]), slope

    def restore_correction(self) -> None:
        """Undo `linearise_correction`."""
        self._tangent = None

    def _evaluate_in_use(
        self, points: Array, gradient: bool, correct: bool, tolerance: float
    ) -> tuple[Array, Array, Array]:
        log, slopes, correction = self._evaluate(points, gradient, correct, self._refinement.in_use, tolerance)
        if tangent := self._refinement.tangent:
            log, slopes = tangent.added_to(points, (log, slopes))
        return log, slopes, correction

    def _evaluate(
        self, points: Array, gradient: bool, correct: bool, resolution: Resolution, tolerance: float
    ) -> tuple[Array, Array, Array]:
        """`tolerance` is that of a Cox baseline."""
        coordinates = self.coordinates
        self.evaluations += len(points)
        log, slopes, correction = np.full(len(points), -np.inf), np.zeros(points.shape), np.zeros(len(points))
        with np.errstate(all="ignore"):
            scalars = coordinates.values(points)
            kept = np.flatnonzero(coordinates.is_possible(scalars))
            scalars = scalars[kept]
            if self.baseline:
                tolerance = tolerance if self.prior else FOR_LIKELIHOOD
                value, scores, log_jumps = self._over_baseline(points[kept], scalars, resolution, tolerance)
                if correct:
                    extended = self.baseline.extended(scalars, log_jumps)
                    correction[kept] = self._over_field(points[kept], extended, None, True, resolution)[1]
            else:
                value, scores, correction[kept] = self._integrals(points[kept], scalars, gradient, correct, resolution)
            if self.prior:
                value, slopes[kept] = coordinates.with_prior(scalars, value, scores, gradient)
            elif gradient:
                slopes[kept] = coordinates.through_derived(scalars, scores) * coordinates.stretch(scalars)[0]
            log[kept] = value
            failed = ~np.isfinite(log + slopes.sum(1) + correction)
        log[failed], slopes[failed], correction[failed] = -np.inf, 0.0, 0.0
        return log, slopes, correction

    def _integrals(
        self, points: Array, scalars: Array, gradient: bool, correct: bool, resolution: Resolution
    ) -> tuple[Array, Array, Array]:
        """The log likelihood, its gradient in the scalars, and the field's correction."""
        result = evaluate.totals(
            self._refinement.grading.chunks, scalars, None, Request(resolution, parameters=gradient)
        )
        if not self.field:
            return result.log, result.gradient, np.zeros(len(points))
        scores = result.gradient if gradient else None
        marginal, correction = self._over_field(points, scalars, scores, correct, resolution)
        return result.log + marginal, result.gradient, correction

    def _over_baseline(self, points: Array, scalars: Array, resolution: Resolution, tolerance: float) -> Solved:
        def integrate(at: Array, extended: Array) -> tuple[Array, Array]:
            return self._integrals(points[at], extended, True, False, resolution)[:2]

        assert self.baseline is not None
        return self.baseline.solve(scalars, integrate, tolerance)

    def _over_field(
        self, points: Array, scalars: Array, scores: Array | None, correct: bool, resolution: Resolution
    ) -> tuple[Array, Array]:
        """The field's part of the log density, and its correction. Its gradient is added to `scores`, if given."""
        from mismeasure.inference.field.second_order import second_order

        assert self.field is not None
        log, correction = np.full(len(points), -np.inf), np.zeros(len(points))
        for at, modes in self.field.batches(points, scalars, resolution):
            log[at] = modes.log
            if correct or scores is not None:
                covariance = self.field.covariance(modes)
                if scores is not None:
                    scores[at] += self.field.gradient(modes, covariance, resolution)
                if correct:
                    correction[at] = second_order(self.field, modes, covariance, resolution)
        return log, correction

    def economise(self, start: Array) -> None:
        """Let a coarser rule stand in for `resolution` where that pays, from a search that begins at `start`."""
        self._refinement.economise(self, start)

    def refine(self, points: Array, basis: Array, current: tuple[Array, Array] | None = None, slack: float = 1) -> bool:
        """Add nodes until more would not matter at `points`, and say whether evaluations will now differ.

        `basis` is a square root of the posterior covariance, and `current` the evaluation at the points, if there is
        one. `slack` widens the tolerances, for points that carry little weight. `Refinement` has the policy.
        """
        return self._refinement.refine(self, points, basis, current, slack)

    def refine_at_edges(self, points: Array, weights: Array, basis: Array, most: int | None = None) -> bool:
        """`refine` at the points where each hyperparameter, or the `most` vaguest, is at its 5% and 95% quantiles."""
        columns = np.flatnonzero(self.coordinates.is_hyper & (self.coordinates.is_reported | (most is None)))
        columns = columns[np.argsort(-np.linalg.norm(basis[columns], axis=1))[:most]]
        orders = np.argsort(points[:, columns], axis=0).T
        edges = [order[np.searchsorted(np.cumsum(weights[order]), [0.05, 0.95])] for order in orders]
        return bool(edges) and self.refine(points[np.unique(edges)], basis, slack=OFF_CENTRE)

    def modes(self, points: Array, scalars: Array, starts: Array | None = None) -> Iterator[tuple[Array, "FieldModes"]]:
        """The field's modes at points that are known to be possible."""
        found = 0
        for at, modes in self.field.batches(points, scalars, self.resolution, starts) if self.field else ():
            found += len(at)
            yield at, modes
        if self.field and found < len(points):
            raise ConvergenceError("The mode of the latent field could not be found at a draw of the parameters.")
