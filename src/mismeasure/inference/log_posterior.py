"""The posterior density of the parameters, with every latent value integrated out."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from mismeasure.arrays import Array
from mismeasure.exceptions import ConvergenceError, ModelError, suggest
from mismeasure.inference.approximation import Approximation, unit_rows
from mismeasure.inference.coordinates import Coordinates
from mismeasure.inference.numerics import quadrature
from mismeasure.inference.units import evaluate
from mismeasure.inference.units.partition import lay_out
from mismeasure.inference.units.plan import is_gaussian, make_plan
from mismeasure.inference.units.request import Request, Resolution
from mismeasure.model.description import Model

if TYPE_CHECKING:
    from mismeasure.inference.field.laplace import LaplaceField, Modes

STRATEGIES = ("units", "laplace")
QUICK, PATIENCE = 5e7, 3e10  # in units of `LogPosterior.cost`: about two seconds' work, and twenty minutes'
SLIGHT = 0.12  # in posterior standard deviations
QUADRATURE_SHIFT = 0.015  # in posterior standard deviations: how far finer quadrature may move the mode
QUADRATURE_LOG = 0.02  # and how far it may move the log density, for each thousand units


class LogPosterior:
    """Evaluates batches of points in the model's `coordinates`. With `prior` false it is the log likelihood."""

    def __init__(self, model: Model, strategy: str = "units", prior: bool = True) -> None:
        if strategy not in STRATEGIES:
            raise ModelError(f"Unknown strategy {strategy!r}. {suggest(strategy, STRATEGIES)}")
        self.model, self.prior, self.coordinates = model, prior, Coordinates(model)
        self.plan = make_plan(model, self.coordinates, strategy)
        self.alone, self.linked, sites = lay_out(self.plan)
        self.resolution, self.evaluations = Resolution(), 0
        self.field: "LaplaceField | None" = None  # noqa: UP037
        if self.linked:
            from mismeasure.inference.field.laplace import LaplaceField  # these bring in numba
            from mismeasure.inference.field.structure import FieldStructure

            structure = FieldStructure(self.plan.sources, sites, self.coordinates)
            self.field = LaplaceField(structure, self.linked)
        self.corrects = bool(self.field) and strategy == "units" and not all(map(is_gaussian, self.plan.tables))
        self._tangent: tuple[Array, float, Array] | None = None
        self.kinds = sorted(set().union(*(piece.kinds() for piece in self.alone + self.linked)))

    @property
    def cost(self) -> float:
        """The work of one evaluation, in rough units of a row with one-dimensional quadrature."""
        request = Request(self.resolution)
        alone, linked = (sum(piece.width(request) for piece in pieces) for pieces in (self.alone, self.linked))
        return alone + (10 * linked + 20 * self.field.structure.size + 1000 if self.field else 0)

    def evaluate(self, points: Array, gradient: bool = True) -> tuple[Array, Array]:
        """The log density at each point, or -inf where it is impossible; and, if asked, its gradient."""
        return self._evaluate(points, gradient, correct=False)[:2]

    def survey(self, points: Array, gradient: bool = True) -> tuple[Array, Array, Array]:
        """`evaluate`, and the second-order correction that the log density lacks where there is a field."""
        log, slopes, correction = self._evaluate(points, gradient, self.corrects and not self._tangent)
        if self._tangent:
            centre, level, lean = self._tangent
            correction = level + np.clip((points - centre) @ lean, -3 * SLIGHT, 3 * SLIGHT)
        return log, slopes, correction

    def simplify(self, centre: Array, lean: Array, basis: Array) -> None:
        """Let the correction's tangent stand in for it, where that changes next to nothing.

        Its gradient, `lean`, must hardly move the posterior, and it must stay near the tangent as each hyperparameter
        moves.
        """
        if self.corrects and np.linalg.norm(lean @ basis) < SLIGHT:
            moves = 2 * unit_rows(basis[self.coordinates.is_hyper]) @ basis.T
            moves = np.vstack([0 * centre, moves, -moves])
            level = self.survey(centre + moves, gradient=False)[2] - moves @ lean
            if np.ptp(level) < SLIGHT / 2:
                self._tangent = centre, float(level[0]), lean

    def restore(self) -> None:
        """Undo `simplify`."""
        self._tangent = None

    def _evaluate(self, points: Array, gradient: bool, correct: bool) -> tuple[Array, Array, Array]:
        coordinates = self.coordinates
        self.evaluations += len(points)
        log, slopes, correction = np.full(len(points), -np.inf), np.zeros(points.shape), np.zeros(len(points))
        with np.errstate(all="ignore"):
            scalars = coordinates.values(points)
            kept = np.flatnonzero(coordinates.is_possible(scalars))
            scalars = scalars[kept]
            result = evaluate.totals(self.alone, scalars, None, Request(self.resolution, parameters=gradient))
            value, scores = result.log, result.gradient
            if self.field:
                marginal, correction[kept] = self._over_field(
                    points[kept], scalars, scores if gradient else None, correct
                )
                value = value + marginal
            stretch, bend = coordinates.stretch(scalars)
            if self.prior:
                value = value + coordinates.log_prior(scalars, scores) + np.log(stretch).sum(1)
            if gradient:
                slopes[kept] = coordinates.through_derived(scalars, scores) * stretch + self.prior * bend
            log[kept] = value
            failed = ~np.isfinite(log + slopes.sum(1) + correction)
        log[failed], slopes[failed], correction[failed] = -np.inf, 0.0, 0.0
        return log, slopes, correction

    def _over_field(self, points: Array, scalars: Array, scores: Array | None, correct: bool) -> tuple[Array, Array]:
        """The field's part of the log density, and its correction. Its gradient is added to `scores`, if given."""
        from mismeasure.inference.field.second_order import second_order

        assert self.field is not None
        log, correction = np.full(len(points), -np.inf), np.zeros(len(points))
        for at, modes in self.field.batches(points, scalars, self.resolution):
            log[at] = modes.log
            if correct or scores is not None:
                spread = self.field.spread(modes)
                if scores is not None:
                    scores[at] += self.field.gradient(modes, spread, self.resolution)
                if correct:
                    correction[at] = second_order(self.field, modes, spread, self.resolution)
        return log, correction

    def refine(self, points: Array, basis: Array, current: tuple[Array, Array] | None = None, slack: float = 1) -> bool:
        """Add nodes until more would not matter at `points`, and say whether any were added.

        `basis` is a square root of the posterior covariance, and `current` the evaluation at the points, if there is
        one. `slack` widens the tolerances, for points that carry little weight.
        """
        start, pieces = self.resolution, self.alone + self.linked
        allowed = slack * QUADRATURE_LOG * max(sum(piece.size for piece in pieces) / 1000, 1)
        # All kinds at once first, as they usually pass together; then each kind, for as long as it fails.
        for kinds in [self.kinds] * (len(self.kinds) > 1) + [[kind] for kind in self.kinds]:
            log, slopes = current = current or self.evaluate(points)
            while True:
                coarse = self.resolution
                self.resolution = self._finer(kinds)
                fine_log, fine_slopes = self.evaluate(points)
                both = np.isfinite(log) & np.isfinite(fine_log)
                shift = np.linalg.norm((fine_slopes - slopes)[both] @ basis, axis=1) / np.sqrt(1 + basis.shape[1] / 8)
                holds = (shift < slack * QUADRATURE_SHIFT).all() and (abs(fine_log[both] - log[both]) < allowed).all()
                if holds or len(kinds) > 1:
                    self.resolution = coarse
                    break
                log, slopes = current = fine_log, fine_slopes
            if holds and kinds == self.kinds:
                break
        return self.resolution != start

    def _finer(self, kinds: list[str]) -> Resolution:
        finer = self.resolution._replace(**{kind: getattr(self.resolution, kind) + 1 for kind in kinds})
        if (
            max(finer) == len(quadrature.NODES)
            or max(p.most_nodes(finer) for p in self.alone + self.linked) > quadrature.MOST_NODES
        ):
            raise ConvergenceError(
                "The integral over the true values or random effects does not settle, even on the finest rule. The "
                "data pin them too sharply for their spread: give the sds and slopes tighter priors, or simplify any "
                "non-linear terms."
            )
        return finer

    def refine_at_edges(self, approximation: Approximation, basis: Array) -> bool:
        """`refine` at the design points where each hyperparameter is at its 5% and 95% quantiles."""
        orders = np.argsort(approximation.means[:, self.coordinates.is_hyper], axis=0).T
        edges = [order[np.searchsorted(np.cumsum(approximation.weights[order]), [0.05, 0.95])] for order in orders]
        return bool(edges) and self.refine(approximation.means[np.unique(edges)], basis, slack=4)

    def modes(self, points: Array, scalars: Array) -> Iterator[tuple[Array, "Modes"]]:
        """The field's modes at points that are known to be possible."""
        found = 0
        for at, modes in self.field.batches(points, scalars, self.resolution) if self.field else ():
            found += len(at)
            yield at, modes
        if self.field and found < len(points):
            raise ConvergenceError("The mode of the latent field could not be found at a draw of the parameters.")
