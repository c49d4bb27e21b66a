"""Integration over a few coordinates by a grid or a central composite design, with an expansion at each point."""

from dataclasses import dataclass
from itertools import combinations, count, product
from operator import add, sub

import numpy as np
from scipy.special import logsumexp

from mismeasure.arrays import Array
from mismeasure.inference.approximation import PROBITS, Approximation, invert_cdf, mixture_quantiles
from mismeasure.inference.expansion import Shape, Slices, fit_slices, probe
from mismeasure.inference.mode import symmetric_root
from mismeasure.inference.rules import normalise
from mismeasure.inference.target import Target
from mismeasure.model.priors import LOG_TWO_PI

DEPTH = 6.0  # the grid grows until the log weight has fallen this far
COARSEST = 1.6
MOST_POINTS = (200, 1500, 6000, 30_000, 100_000)  # by the number of axes


@dataclass(frozen=True, eq=False)
class Split:
    """A Gaussian as `held` coordinates with a square root of their covariance, and the others given them: how all
    coordinates move with the held ones, and the basis of what is left."""

    held: Array
    root: Array
    regression: Array
    basis: Array

    @staticmethod
    def of(basis: Array, held: Array) -> "Split":
        rotation, triangle = np.linalg.qr(basis[held].T, mode="complete")
        root, rest = triangle[: len(held)].T, basis @ rotation[:, len(held) :]
        moving = np.setdiff1d(np.arange(len(basis)), held)
        rest[held] = 0.0
        rest[moving] = symmetric_root(rest[moving]) if len(moving) else 0.0
        return Split(held, root, basis @ rotation[:, : len(held)] @ np.linalg.inv(root), rest)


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


def _mixture(slices: Slices, log_weights: Array, shape: Shape, held: Array) -> tuple[Array, Array, Array]:
    """The weights, bases and marginals of the slices together. The held coordinates' marginals are left to fill."""
    weights, bases = np.exp(log_weights - logsumexp(log_weights)), slices.basis * shape.stretch[:, None]
    moving = np.setdiff1d(np.arange(len(shape.skew)), held)
    sds, quantiles = np.linalg.norm(bases[:, moving], axis=2), np.empty((len(shape.skew), len(PROBITS)))
    quantiles[moving] = mixture_quantiles(weights, slices.mean[:, moving], sds, shape.skew[moving])
    return weights, bases, quantiles


def _log_reach(target: Target, joint: Slices, points: Array) -> Array:
    """A point far from the mode, in any parameter as reported, counts for more in a variance than its weight says."""
    coordinates = target.coordinates
    centre = coordinates.reported(joint.mode)
    sd = coordinates.stretch(centre)[0] * np.linalg.norm(joint.basis[0], axis=1)
    with np.errstate(over="ignore"):
        return np.log1p(np.minimum(0.25 * (((coordinates.reported(points) - centre) / sd) ** 2).max(1), 1e8))


def _flood(target: Target, joint: Slices, split: Split, axes: list[_Axis]) -> tuple[Array, Slices, Array]:
    """Grow the grid outward, in waves, for as long as the trend from its neighbours says that a point could matter.

    A new point starts from its neighbour's mode, carried on along the line from the last.
    """
    moves = [move for move in product((0, -1, 1), repeat=len(axes)) if np.count_nonzero(move) <= 2]
    moves.sort(key=np.count_nonzero)
    worth: dict[tuple[int, ...], float] = {}
    wave = dict.fromkeys(moves, (joint.mode[0], split.regression, split.basis))
    batches, log_weights = [], []
    while wave and len(worth) < MOST_POINTS[len(axes) - 1]:
        index = np.array(list(wave))
        positions = np.column_stack([axis.position(k) for axis, k in zip(axes, index.T)])
        origins, slopes, bases = map(np.array, zip(*wave.values()))
        move = positions - origins[:, split.held]
        starts = origins + np.einsum("gdk,gk->gd", slopes, move)
        starts[:, split.held] = positions
        batches.append(slices := fit_slices(target, starts, bases))
        log_weights.append(slices.log + sum(axis.log_width(k) for axis, k in zip(axes, index.T)))
        slopes += (slices.mode - starts)[..., None] * (move / ((move**2).sum(1, keepdims=True) + 1e-300))[:, None]
        floor = max(map(np.max, log_weights)) - DEPTH - 0.5 * (len(axes) - 1)
        worth.update(zip(wave, (log_weights[-1] + _log_reach(target, joint, slices.mode)).tolist()))
        parents = sorted(((key, k) for k, key in enumerate(wave) if worth[key] > floor), key=lambda p: -worth[p[0]])
        wave = {}
        for step, (key, k) in product(moves[1:], parents):
            new = tuple(map(add, key, step))
            if new not in worth and new not in wave:
                trend = worth[key] - worth.get(tuple(map(sub, key, step)), worth[key])
                if worth[key] + trend * (len(axes) > 1) - 2 * (sum(map(abs, step)) - 1) > floor:
                    wave[new] = slices.mode[k], slopes[k], slices.basis[k]
    return np.array(list(worth)), Slices.join(batches), np.concatenate(log_weights)


def _coarseness(index: Array, weights: Array) -> float:
    """The mean second difference of an axis's log marginal: for a Gaussian, the square of its step in sds."""
    mass = np.pad(np.bincount(index - index.min(), weights), 1)
    return float(mass[1:-1] @ np.abs(np.diff(np.log(mass + 1e-4), 2)))


def on_grid(target: Target, joint: Slices, joint_shape: Shape, held: Array) -> tuple[Approximation, Array]:
    """The posterior from a grid over `held`, and each other coordinate's strain within the slices."""
    split = Split.of(joint.basis[0], held)
    steps = (0.65 + 0.15 * len(held)) / np.linalg.norm(np.linalg.inv(split.root), axis=0)
    tails = np.sign(joint_shape.skew[held]) * (np.abs(joint_shape.skew[held]) > 0.3)
    for _ in range(3):
        axes = [_Axis(*parts) for parts in zip(joint.mode[0, held], steps, tails)]
        index, slices, log_weights = _flood(target, joint, split, axes)
        coarseness = np.array([_coarseness(k, normalise(log_weights)[1]) for k in index.T])
        if (coarseness < COARSEST).all():
            break
        steps = steps / np.sqrt(np.clip(coarseness / 0.7, 1, 9))
    is_whole = len(index) < MOST_POINTS[len(held) - 1]
    kept = np.flatnonzero(log_weights > log_weights.max() - 25)
    kept = kept[np.lexsort(index[kept].T[::-1])]
    index, slices, log_weights = index[kept], slices.take(kept), log_weights[kept]
    worth = normalise(log_weights + _log_reach(target, joint, slices.mode))[1]
    shape = _probe_across(target, slices, worth, int(log_weights.argmax()))
    weights, bases, quantiles = _mixture(slices, log_weights, shape, held)
    cells = np.empty((len(weights), len(held), 2))
    for k, (column, axis) in enumerate(zip(held, axes)):
        quantiles[column], cells[:, k] = axis.marginal(index[:, k], weights)
    evidence = float(logsumexp(log_weights))
    strain = shape.strain if is_whole and worth[~slices.settled].sum() < 5e-3 else shape.strain + np.inf
    return Approximation(weights, slices.mean, bases, shape.skew, quantiles, evidence, held, cells), strain


def _probe_across(target: Target, slices: Slices, weights: Array, heaviest: int) -> Shape:
    """Probe the heaviest slice, and the roughest of those that carry weight, unless the two are alike."""
    roughness = np.linalg.norm(slices.thirds, axis=2).max(1, initial=0.0)
    order = np.argsort(roughness)
    roughest = int(order[np.searchsorted(np.cumsum(weights[order]), 0.95)])
    shape = probe(target, slices, heaviest)
    if roughness[roughest] < 1.15 * roughness[heaviest] + 0.03:
        return shape
    return Shape(shape.stretch, shape.skew, np.maximum(shape.strain, probe(target, slices, roughest).strain / 1.5))


def composite_design(size: int) -> tuple[Array, Array]:
    """Points and weights for a standard normal: the centre, the axes and a two-level fraction of resolution five.

    The fraction's columns are Walsh functions, no four or fewer of which multiply to a constant.
    """
    columns: list[int] = []
    taken = {0}
    for _ in range(size):
        new = next(number for number in count(1) if number not in taken)
        taken |= {new, *(new ^ a for a in columns), *(new ^ a ^ b for a, b in combinations(columns, 2))}
        columns.append(new)
    runs = np.arange(1 << max(columns).bit_length())
    corners = (1 - 2.0 * (np.bitwise_count(runs[:, None] & np.array(columns)) % 2)) / np.sqrt(size)
    shell = np.sqrt(size + 2) * np.vstack([np.eye(size), -np.eye(size), corners[: len(corners) * (size > 1)]])
    return np.vstack([np.zeros(size), shell]), np.r_[2, np.full(len(shell), size / len(shell))] / (size + 2)


def on_design(target: Target, joint: Slices, whole: Approximation, held: Array, is_composite: bool) -> Approximation:
    """The posterior from a central composite design over `held`, or from its mode alone (empirical Bayes).

    A design gives moments and not quantiles, so the held coordinates keep their marginals from the expansion `whole`.
    """
    split = Split.of(joint.basis[0], held)
    if is_composite:
        nodes, node_weights = composite_design(len(held))
        centre = joint.mean[0, held]
    else:
        nodes, node_weights = np.zeros((1, len(held))), np.ones(1)
        centre = joint.mean[0, held] - 0.5 * whole.skew[held] * np.linalg.norm(split.root, axis=1)
    starts = joint.mode[0] + (centre + nodes @ split.root.T - joint.mode[0, held]) @ split.regression.T
    slices = fit_slices(target, starts, np.repeat(split.basis[None], len(nodes), 0))
    log_weights = slices.log + np.log(node_weights) + 0.5 * ((nodes**2).sum(1) + len(held) * LOG_TWO_PI)
    shape = probe(target, slices, 0)
    weights, bases, quantiles = _mixture(slices, log_weights, shape, held)
    quantiles[held] = whole.quantiles[held]
    evidence = float(logsumexp(log_weights) + np.linalg.slogdet(split.root)[1])
    return Approximation(weights, slices.mean, bases, shape.skew, quantiles, evidence)
