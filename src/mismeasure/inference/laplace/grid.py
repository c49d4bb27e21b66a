"""Integration over a few coordinates by a grid, with an expansion in the others at each point."""

from dataclasses import dataclass, replace
from itertools import product
from operator import add, sub

import numpy as np
from scipy.special import logsumexp

from mismeasure.arrays import Array
from mismeasure.inference.approximation import PROBIT_WEIGHTS, Approximation, invert_cdf, mixture_quantiles
from mismeasure.inference.laplace.conditional import Expansions, Split, expand, expand_reusing_hessians
from mismeasure.inference.laplace.expansion import Shape, mixture, probe
from mismeasure.inference.log_posterior import LogPosterior
from mismeasure.inference.numerics.quadrature import normalise
from mismeasure.progress import beat

DEPTH = 6.0  # the grid grows until the log weight has fallen this far
CELL_POINTS = 11
COARSEST = 1.6
MOST_POINTS = (200, 1500, 6000, 30_000, 100_000)  # by the number of axes
WORTH_REUSING = 20_000  # the cost of a wave's stencils, below which a further batch would cost more than it saves

Key = tuple[int, ...]


@dataclass(frozen=True)
class _Axis:
    """Whole numbers k stand at centre + step * (k + widening), where the steps widen toward a long tail."""

    centre: float
    step: float
    tail: float

    def position(self, k: Array) -> Array:
        return self.centre + self.step * (k + self.tail * np.maximum(self.tail * k - 2, 0) ** 3 / 24)

    def log_width(self, k: Array) -> Array:
        return np.log(self.step * (1 + np.maximum(self.tail * k - 2, 0) ** 2 / 8))

    def marginal(self, index: Array, weights: Array) -> tuple[Array, Array]:
        """The quantiles, and the probabilities at which each point's cell starts and ends."""
        from scipy.interpolate import CubicSpline

        mass = np.bincount(index - index.min(), weights)
        ends = np.concatenate([[0.0], np.cumsum(mass)])
        knots = np.arange(index.min() - 1, index.max() + 2)
        fall = np.log(mass.max()) - np.log(np.maximum(mass, 1e-13))
        # One more knot at each end continues the tail. The log tames a cliff, on which a spline would ring.
        rises = np.diff(fall, prepend=fall[0], append=fall[-1])
        beyond = fall[0] + max(-rises[1], 1.0), fall[-1] + max(rises[-2], 1.0)
        fine = np.linspace(knots[0], knots[-1], 24 * len(knots))
        density = np.exp(-np.exp(CubicSpline(knots, np.log(np.r_[beyond[0], fall, beyond[1]] + 12))(fine)))
        cdf = np.concatenate([[0.0], np.cumsum(density[1:] + density[:-1])])
        quantiles = invert_cdf(self.position(fine), cdf / cdf[-1])
        return quantiles, np.column_stack([ends[:-1], ends[1:]])[index - index.min()]


def _log_reach(target: LogPosterior, joint: Expansions, points: Array) -> Array:
    """A point far from the mode, in any parameter as reported, counts for more in a variance than its weight says."""
    coordinates = target.coordinates
    centre = coordinates.reported(joint.mode)
    sd = coordinates.stretch(centre)[0] * np.linalg.norm(joint.basis[0], axis=1)
    with np.errstate(over="ignore"):
        return np.log1p(np.minimum(0.25 * (((coordinates.reported(points) - centre) / sd) ** 2).max(1), 1e8))


class _AdaptiveGrid:
    """Grows the grid outward, in waves, for as long as the trend from its neighbours says that a point could matter.

    A point next to one that has a stencil of its own reuses its Hessian. The grid is left unfinished when it has
    too many points, or when the target's evaluations reach `last`.
    """

    def __init__(self, target: LogPosterior, joint: Expansions, split: Split, axes: list[_Axis], last: float) -> None:
        self.target, self.joint, self.held, self.axes = target, joint, split.held, axes
        moves = (move for move in product((0, -1, 1), repeat=len(axes)) if np.count_nonzero(move) <= 2)
        self.moves = sorted(moves, key=np.count_nonzero)
        self.worth: dict[Key, float] = {}
        self.measured: dict[Key, Expansions] = {}
        self.batches: list[Expansions] = []
        self.log_weights: list[Array] = []
        wave = dict.fromkeys(self.moves, (joint.mode[0], split.regression, split.basis))
        while wave and len(self.worth) < MOST_POINTS[len(axes) - 1]:
            wave = self._advance(wave)
            if target.evaluations > last:
                break
        self.is_whole = not wave

    def _choose_sources(self, keys: list[Key], rank: int) -> dict[Key, Key]:
        """For each point that reuses a Hessian: the earlier point, or the one of `keys`, that measures it."""
        source_of: dict[Key, Key] = {}
        if len(keys) * 2 * rank * self.target.cost > WORTH_REUSING:
            owners = set(self.measured)
            for key in keys:
                neighbours = (tuple(map(add, key, move)) for move in self.moves[1:])
                if source := next((neighbour for neighbour in neighbours if neighbour in owners), None):
                    source_of[key] = source
                else:
                    owners.add(key)
        return source_of

    def _expand(self, keys: list[Key], starts: Array, bases: Array) -> Expansions:
        source_of = self._choose_sources(keys, bases.shape[2])
        reuses = np.array([key in source_of for key in keys])
        parts = [] if reuses.all() else [expand(self.target, starts[~reuses], bases[~reuses])]
        for k, key in enumerate(key for key in keys if key not in source_of):
            self.measured[key] = parts[0].take(slice(k, k + 1))
        if not source_of:
            return parts[0]
        sources = Expansions.join([self.measured[source] for source in source_of.values()])
        parts.append(expand_reusing_hessians(self.target, starts[reuses], sources))
        return Expansions.join(parts).take(np.argsort(np.argsort(reuses, kind="stable")))

    def _advance(self, wave: dict[Key, tuple[Array, Array, Array]]) -> dict[Key, tuple[Array, Array, Array]]:
        """Each point of a wave comes with a neighbour's mode, the way that mode moves, and its basis."""
        index = np.array(list(wave))
        positions = np.column_stack([axis.position(k) for axis, k in zip(self.axes, index.T)])
        origins, slopes, bases = map(np.array, zip(*wave.values()))
        move = positions - origins[:, self.held]
        starts = origins + np.einsum("gdk,gk->gd", slopes, move)
        starts[:, self.held] = positions
        self.batches.append(expansions := self._expand(list(wave), starts, bases))
        self.log_weights.append(expansions.log + sum(axis.log_width(k) for axis, k in zip(self.axes, index.T)))
        slopes += (expansions.mode - starts)[..., None] * (move / ((move**2).sum(1, keepdims=True) + 1e-300))[:, None]
        exact = expansions.converged & np.isfinite(expansions.log) & np.array([key in self.measured for key in wave])
        slopes[exact] = expansions.tangents(self.held)[exact]
        worth = self.log_weights[-1] + _log_reach(self.target, self.joint, expansions.mode)
        self.worth.update(zip(wave, worth.tolist()))
        return {
            new: (expansions.mode[k], slopes[k], expansions.basis[k]) for new, k in self._frontier(list(wave)).items()
        }

    def _frontier(self, keys: list[Key]) -> dict[Key, int]:
        """The next points, each with the position among `keys` of the neighbour that it starts from."""
        worth, floor = self.worth, max(map(np.max, self.log_weights)) - DEPTH - 0.5 * (len(self.axes) - 1)
        parents = sorted(((key, k) for k, key in enumerate(keys) if worth[key] > floor), key=lambda p: -worth[p[0]])
        frontier: dict[Key, int] = {}
        for move, (key, k) in product(self.moves[1:], parents):
            new = tuple(map(add, key, move))
            if new not in worth and new not in frontier:
                trend = worth[key] - worth.get(tuple(map(sub, key, move)), worth[key])
                if worth[key] + trend * (len(key) > 1) - 2 * (sum(map(abs, move)) - 1) > floor:
                    frontier[new] = k
        return frontier


def _coarseness(index: Array, weights: Array) -> float:
    """The mean second difference of an axis's log marginal: for a Gaussian, the square of its step in sds."""
    mass = np.pad(np.bincount(index - index.min(), weights), 1)
    return float(mass[1:-1] @ np.abs(np.diff(np.log(mass + 1e-4), 2)))


def on_fine_grid(
    target: LogPosterior, joint: Expansions, shape: Shape, held: Array, budget: float = np.inf
) -> tuple[Approximation, Array]:
    """`_on_grid`, again for as long as its edges need more quadrature nodes than were chosen at the mode."""
    beat("integrating on a grid")
    while True:
        approximation, strain = _on_grid(target, joint, shape, held, budget)
        if np.isinf(strain).all() or not target.refine_at_edges(
            approximation.means, approximation.weights, joint.basis[0]
        ):
            return approximation, strain


def _on_grid(
    target: LogPosterior, joint: Expansions, joint_shape: Shape, held: Array, budget: float = np.inf
) -> tuple[Approximation, Array]:
    """The posterior from a grid over `held`, and each other coordinate's strain within the expansions. The strain is
    infinite if the grid is unsound, or needs more than a `budget` of evaluations."""
    last = target.evaluations + budget
    split = Split.of(joint.basis[0], held)
    steps = (0.65 + 0.15 * len(held)) / np.linalg.norm(np.linalg.inv(split.root), axis=0)
    tails = np.sign(joint_shape.skew[held]) * (np.abs(joint_shape.skew[held]) > 0.3)
    for _ in range(3):
        axes = [_Axis(*parts) for parts in zip(joint.mode[0, held], steps, tails)]
        grid = _AdaptiveGrid(target, joint, split, axes, last)
        index, expansions = np.array(list(grid.worth)), Expansions.join(grid.batches)
        log_weights = np.concatenate(grid.log_weights)
        coarseness = np.array([_coarseness(k, normalise(log_weights)[1]) for k in index.T])
        if (coarseness < COARSEST).all() or not grid.is_whole:
            break
        steps = steps / np.sqrt(np.clip(coarseness / 0.7, 1, 9))
    kept = np.flatnonzero(log_weights > log_weights.max() - 25)
    kept = kept[np.lexsort(index[kept].T[::-1])]
    index, expansions, log_weights = index[kept], expansions.take(kept), log_weights[kept]
    worth = normalise(log_weights + _log_reach(target, joint, expansions.mode))[1]
    shape = _probe_across(target, expansions, worth, int(log_weights.argmax()))
    weights, bases, quantiles = mixture(expansions, log_weights, shape, held)
    cells = np.empty((len(weights), len(held), 2))
    for k, (column, axis) in enumerate(zip(held, axes)):
        quantiles[column], cells[:, k] = axis.marginal(index[:, k], weights)
    evidence = float(logsumexp(log_weights))
    strain = shape.strain if grid.is_whole and worth[~expansions.converged].sum() < 5e-3 else shape.strain + np.inf
    approximation = Approximation(weights, expansions.mean, bases, shape.skew, quantiles, evidence, held, cells)
    _fill_gaps(approximation, expansions.tangents(held), steps)
    return approximation, strain


def _fill_gaps(approximation: Approximation, tangents: Array, steps: Array) -> None:
    """A coordinate that follows the grid closely would have a comb for its marginal. Spread each slice over its cell,
    then restore the mean and variance, which the comb has right."""
    weights, means, held = approximation.weights, approximation.means, approximation.gridded
    sds = np.linalg.norm(approximation.bases, axis=2)
    is_comb = weights @ np.abs(tangents * steps).max(2) > 1.5 * weights @ sds
    columns = np.flatnonzero(is_comb & sds.any(0))
    if len(columns):
        chosen = np.repeat(np.arange(len(weights)), CELL_POINTS)
        lattice = np.outer(np.arange(len(chosen)), 2 * np.arange(len(held)) + 1) % CELL_POINTS
        moves = approximation.within_cells(chosen, (lattice + 0.5) / CELL_POINTS) - means[chosen][:, held]
        means, sds, shares = means[:, columns], sds[:, columns], weights[chosen] / CELL_POINTS
        spread = means[chosen] + np.einsum("gdk,gk->gd", tangents[:, columns][chosen], moves)
        quantiles = mixture_quantiles(shares, spread, sds[chosen], approximation.skew[columns]).T
        variance = weights @ (sds**2 + (means - weights @ means) ** 2)
        quantiles -= PROBIT_WEIGHTS @ quantiles
        quantiles *= np.sqrt(variance / (PROBIT_WEIGHTS @ quantiles**2))
        approximation.quantiles[columns] = (quantiles + weights @ means).T


def _probe_across(target: LogPosterior, expansions: Expansions, weights: Array, heaviest: int) -> Shape:
    """Probe the heaviest slice, and the roughest of those that carry weight, unless the two are alike."""
    roughness = np.linalg.norm(expansions.whitened_thirds, axis=2).max(1, initial=0.0)
    order = np.argsort(roughness)
    roughest = int(order[np.searchsorted(np.cumsum(weights[order]), 0.95)])
    shape = probe(target, expansions, heaviest)
    if roughness[roughest] < 1.15 * roughness[heaviest] + 0.03:
        return shape
    return replace(shape, strain=np.maximum(shape.strain, probe(target, expansions, roughest).strain / 2))
