"""The posterior density of the parameters, with every latent value integrated out."""

import copy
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
    from mismeasure.inference.field.laplace import FieldModes, LaplaceField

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
        self.kinds = sorted(set().union(*(chunk.kinds() for chunk in self.alone + self.linked)))

    def fork(self) -> "LogPosterior":
        """A twin that starts from this one's state and never changes it.

        Evaluating changes a target: it counts, refines and remembers modes to start from. A result therefore lends out
        only forks, so that its answers depend neither on earlier calls nor on other threads.
        """
        twin = copy.copy(self)
        twin.field = self.field and self.field.fork()
        return twin

    @property
    def cost(self) -> float:
        """The work of one evaluation, in rough units of a row with one-dimensional quadrature."""
        request = Request(self.resolution)
        alone, linked = (sum(chunk.width(request) for chunk in chunks) for chunks in (self.alone, self.linked))
        return alone + (10 * linked + 20 * self.field.structure.size + 1000 if self.field else 0)

    def evaluate(self, points: Array, gradient: bool = True) -> tuple[Array, Array]:
        """The log density at each point, or -inf where it is impossible; and, if asked, its gradient."""
        return self._evaluate(points, gradient, correct=False)[:2]

    def evaluate_corrected(self, points: Array, gradient: bool = True) -> tuple[Array, Array, Array]:
        """`evaluate`, and the second-order correction that the log density lacks where there is a field."""
        log, slopes, correction = self._evaluate(points, gradient, self.corrects and not self._tangent)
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

    survey, simplify, restore = evaluate_corrected, linearise_correction, restore_correction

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
            stretch, jacobian_slope = coordinates.stretch(scalars)
            if self.prior:
                value = value + coordinates.log_prior(scalars, scores) + np.log(stretch).sum(1)
            if gradient:
                slopes[kept] = coordinates.through_derived(scalars, scores) * stretch + self.prior * jacobian_slope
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
                covariance = self.field.covariance(modes)
                if scores is not None:
                    scores[at] += self.field.gradient(modes, covariance, self.resolution)
                if correct:
                    correction[at] = second_order(self.field, modes, covariance, self.resolution)
        return log, correction

    def refine(self, points: Array, basis: Array, current: tuple[Array, Array] | None = None, slack: float = 1) -> bool:
        """Add nodes until more would not matter at `points`, and say whether any were added.

        A rule is fine enough when the next finer one agrees with it at every point: see `_agree`. The kinds of
        quadrature usually pass together, so one evaluation first tries them all at once. If that fails, each kind in
        turn is raised for as long as it fails alone.

        `basis` is a square root of the posterior covariance, and `current` the evaluation at the points, if there is
        one. `slack` widens the tolerances, for points that carry little weight.
        """
        if not self.kinds:
            return False
        start, current = self.resolution, current or self.evaluate(points)
        if len(self.kinds) > 1 and self._agree(current, self._evaluate_finer(points, self.kinds), basis, slack):
            return False
        for kind in self.kinds:
            while not self._agree(current, finer := self._evaluate_finer(points, [kind]), basis, slack):
                self.resolution, current = self._finer([kind]), finer
        return self.resolution != start

    def _evaluate_finer(self, points: Array, kinds: list[str]) -> tuple[Array, Array]:
        coarse, self.resolution = self.resolution, self._finer(kinds)
        try:
            return self.evaluate(points)
        finally:
            self.resolution = coarse

    def _agree(self, coarse: tuple[Array, Array], fine: tuple[Array, Array], basis: Array, slack: float) -> bool:
        """Whether the finer rule moves neither the mode nor the log density by more than is allowed.

        A change g in the gradient moves the mode by |basis' g| standard deviations. With many parameters that length
        is shared out among them, so its allowance grows as the root of their number.
        """
        both = np.isfinite(coarse[0]) & np.isfinite(fine[0])
        shift = np.linalg.norm((fine[1] - coarse[1])[both] @ basis, axis=1) / np.sqrt(1 + basis.shape[1] / 8)
        change = abs(fine[0][both] - coarse[0][both]) / max(sum(c.size for c in self.alone + self.linked) / 1000, 1)
        return bool((shift < slack * QUADRATURE_SHIFT).all() and (change < slack * QUADRATURE_LOG).all())

    def _finer(self, kinds: list[str]) -> Resolution:
        finer = self.resolution._replace(**{kind: getattr(self.resolution, kind) + 1 for kind in kinds})
        if (
            max(finer) == len(quadrature.NODES)
            or max(chunk.most_nodes(finer) for chunk in self.alone + self.linked) > quadrature.MOST_NODES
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

    def modes(self, points: Array, scalars: Array) -> Iterator[tuple[Array, "FieldModes"]]:
        """The field's modes at points that are known to be possible."""
        found = 0
        for at, modes in self.field.batches(points, scalars, self.resolution) if self.field else ():
            found += len(at)
            yield at, modes
        if self.field and found < len(points):
            raise ConvergenceError("The mode of the latent field could not be found at a draw of the parameters.")
