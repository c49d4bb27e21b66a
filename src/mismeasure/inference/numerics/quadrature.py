"""Quadrature rules for integrands that look roughly standard normal."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.special import ndtri

from mismeasure.arrays import Array, Numeric
from mismeasure.model.priors import LOG_TWO_PI

# In one dimension, at each level of resolution. The last few are for large counts that give a value two sharp modes.
NODES = (3, 5, 7, 9, 13, 19, 29, 45, 71, 111, 175, 275, 431, 681, 1075, 1701, 2689, 4249, 6713)
MOST_NODES = 8192
DRAW_NODES, LINE_DRAW_NODES = 48, 16
RESAMPLES = 32


@dataclass(frozen=True)
class Rule:
    """The integral of f over all space is about sum_k exp(log_weights[k]) f(nodes[:, k]).

    Axes after the nodes' own broadcast against the integrals that are being done.
    """

    nodes: Array
    log_weights: Array

    def aligned(self, axes: int) -> "Rule":
        """The rule with room for `axes` axes of integrals behind the node axis."""
        count, *rest = self.log_weights.shape
        shape = (count, *[1] * (axes - len(rest)), *rest)
        return Rule(self.nodes.reshape(len(self.nodes), *shape), self.log_weights.reshape(shape))


@cache
def line_rule(level: int) -> tuple[Array, Array]:
    """Gauss-Hermite while few nodes do. Integrands that need more have an edge or a long tail, and the trapezoid
    rule in asinh(t / 3) serves those better."""
    count = NODES[level]
    if count <= 13:
        nodes, weights = np.polynomial.hermite_e.hermegauss(count)
        return nodes, np.log(weights) + 0.5 * nodes**2
    reach = math.asinh((5 + 0.7 * math.sqrt(count)) / 3)
    even, spacing = np.linspace(-reach, reach, count, retstep=True)
    return 3 * np.sinh(even), np.log(3 * spacing * np.cosh(even))


def is_product(dimension: int, bounded: bool) -> bool:
    return dimension <= (2 if bounded else 3)


def count_nodes(dimension: int, level: int, bounded: bool) -> int:
    """The size of `rule`, which is a product rule in few dimensions and a low-discrepancy one in more."""
    return NODES[level] ** dimension if is_product(dimension, bounded) else 8 << level


def rule(dimension: int, level: int, units: int, bounded: bool = False) -> Rule:
    count = count_nodes(dimension, level, bounded)
    return _product_rule(dimension, level) if count % 2 else unit_shifted_rule(dimension, count, units)


@cache
def _product_rule(dimension: int, level: int) -> Rule:
    nodes, log_weights = line_rule(level)
    index = np.indices([len(nodes)] * dimension).reshape(dimension, -1)
    return Rule(nodes[index], log_weights[index].sum(0))


@cache
def gaussian_rule(dimension: int, with_means: bool) -> Rule:
    """For an integrand that is exactly Gaussian: its mode, or the points on the axes that also average any cubic."""
    eye = np.eye(dimension)
    nodes = math.sqrt(dimension) * np.hstack([eye, -eye]) if with_means else np.zeros((dimension, 1))
    return Rule(nodes, 0.5 * (dimension * LOG_TWO_PI + (nodes**2).sum(0)) - math.log(nodes.shape[1]))


@cache
def _degree_five_rule(dimension: int) -> Rule:
    """The centre, and on the sphere of radius sqrt(d + 2) points that average any quintic there: a hexagon, an
    icosahedron, or else the axes and the corners of a cube."""
    eye, d = np.eye(dimension), dimension
    if d == 2:
        sphere, shares = np.array([f(np.arange(6) * np.pi / 3) for f in (np.cos, np.sin)]), np.full(6, 1 / 6)
    elif d == 3:
        edge = np.array([[0, a, b * (1 + math.sqrt(5)) / 2] for a in (1, -1) for b in (1, -1)]).T
        sphere, shares = np.hstack([np.roll(edge, k, 0) for k in range(3)]), np.full(12, 1 / 12)
    else:
        corners = 2.0 * np.indices([2] * d).reshape(d, -1) - 1
        sphere = np.hstack([eye, -eye, corners])
        shares = np.repeat([1 / d, d / 2**d], [2 * d, 2**d]) / (d + 2)
    nodes = np.hstack([0 * eye[:, :1], math.sqrt(d + 2) * sphere / np.linalg.norm(sphere, axis=0)])
    return Rule(nodes, np.log(np.append(2, d * shares) / (d + 2)) + 0.5 * (d * LOG_TWO_PI + (nodes**2).sum(0)))


@cache
def _uneven_rule(counts: tuple[int, ...]) -> Rule:
    """The product of Gauss-Hermite rules with these numbers of nodes."""
    lines = [np.polynomial.hermite_e.hermegauss(count) for count in counts]
    nodes, weights = (np.reshape(np.meshgrid(*parts, indexing="ij"), (len(counts), -1)) for parts in zip(*lines))
    return Rule(nodes, (np.log(weights) + 0.5 * nodes**2).sum(0))


def _uneven_counts(is_direct: tuple[bool, ...], level: int) -> tuple[int, ...] | None:
    """The nodes for each value, where an uneven product serves: at level 0, and beyond three values while it fits."""
    if level < 0 or (level > 0 and is_product(len(is_direct), False)):
        return None
    many, few = (NODES[level], NODES[level - 1]) if level else (5, 2)
    counts = tuple(many if direct or not any(is_direct) else few for direct in is_direct)
    return counts if math.prod(counts) <= MOST_NODES else None


def count_cluster_nodes(is_direct: tuple[bool, ...], level: int) -> int:
    if counts := _uneven_counts(is_direct, level):
        return math.prod(counts)
    return (
        count_nodes(len(is_direct), level, False) if level > 0 else len(cluster_rule(is_direct, level, 1).log_weights)
    )


def cluster_rule(is_direct: tuple[bool, ...], level: int, units: int) -> Rule:
    """`rule`, or a smaller one, since every node costs a pass over all a cluster's rows.

    Levels -2 and -1 are of degree three and five, which serve large clusters. An uneven product gives fewer nodes to a
    value unless it `is_direct`ly in a non-Gaussian equation.
    """
    dimension = len(is_direct)
    if counts := _uneven_counts(is_direct, level):
        return _uneven_rule(counts)
    if level > 0 or (level == -1 and dimension == 1):
        return rule(dimension, max(level, 0), units)
    return gaussian_rule(dimension, True) if level == -2 else _degree_five_rule(dimension)


@cache
def sobol(dimension: int, count: int) -> Array:
    """The first `count` points, a power of two, of a fixed scrambled Sobol sequence: shape (count, dimension)."""
    from scipy.stats import qmc

    return qmc.Sobol(dimension, rng=np.random.default_rng(0)).random_base2(count.bit_length() - 1) + 2.0**-31


def _shifted_rule(points: Array, shifts: Array, spread: float) -> Rule:
    """Importance sampling from N(0, spread^2) at `points` (dimension, count), moved modulo one by each integral's own
    shift, so that the integrals' errors are independent. The fold about one half keeps the integrand continuous."""
    moved = points.reshape(points.shape + (1,) * (shifts.ndim - 1)) + shifts[:, None]
    moved -= moved >= 1
    normal = ndtri(np.clip(np.abs(2 * moved - 1), 1e-12, 1 - 1e-12))
    log_density = -0.5 * normal**2 - math.log(spread) - 0.5 * LOG_TWO_PI
    return Rule(spread * normal, -log_density.sum(0) - math.log(points.shape[1]))


def unit_shifted_rule(dimension: int, count: int, units: int) -> Rule:
    shifts = np.random.default_rng(units).random((dimension, units))
    return _shifted_rule(sobol(dimension, count).T, shifts, 1.0)


def count_draw_nodes(dimension: int, level: int, bounded: bool, is_fine: bool = False) -> int:
    """A line needs few, unless it `is_fine`: several draws come from the one rule, or there may be two modes."""
    if dimension == 1 and not is_fine:
        return max(LINE_DRAW_NODES, 3 * NODES[level])
    wanted = max(DRAW_NODES * dimension, 3 * count_nodes(dimension, level, bounded))
    return min(1 << (wanted - 1).bit_length(), MOST_NODES)


def random_rule(
    dimension: int, count: int, shape: tuple[int, ...], rng: np.random.Generator, is_close: bool = False
) -> Rule:
    """A rule shifted at random for each integral: a node picked by its weight is a draw from the integrand.

    A single node serves an integrand that is exactly standard normal. Unless it `is_close` to that, the nodes are
    spread wider, to reach its tails.
    """
    if count == 1:
        normal = rng.standard_normal((dimension, *shape))[:, None]
        return Rule(normal, 0.5 * (normal**2 + LOG_TWO_PI).sum(0))
    shifts = rng.random((dimension, *shape))
    if dimension == 1:
        return _shifted_line(count, shifts[0])
    return _shifted_rule(sobol(dimension, count).T, shifts, 1.0 if is_close else 1 + 0.6 / dimension)


def mirrored_rule(dimension: int, pairs: int, shape: tuple[int, ...], rng: np.random.Generator) -> Rule:
    """Standard normal draws and their negatives: a `random_rule` for an integrand that is nearly standard normal."""
    normal = rng.standard_normal((dimension, pairs, *shape))
    nodes = np.concatenate([normal, -normal], axis=1)
    return Rule(nodes, 0.5 * (nodes**2 + LOG_TWO_PI).sum(0) - math.log(2 * pairs))


def _shifted_line(count: int, shifts: Array) -> Rule:
    """The trapezoid rule in x = asinh(t / 1.5), moved by each integral's own share of one spacing."""
    reach = math.asinh((6 + 0.5 * math.sqrt(count)) / 1.5)
    even, spacing = np.linspace(-reach, reach, count, endpoint=False, retstep=True)
    # By the addition formulas, one matrix product gives sinh or cosh at every node.
    fixed, moved = 1.5 * np.column_stack([np.sinh(even), np.cosh(even)]), spacing * shifts.ravel()
    own, shape = np.array([np.cosh(moved), np.sinh(moved)]), (count, *shifts.shape)
    return Rule((fixed @ own).reshape(1, *shape), np.log((spacing * fixed[:, ::-1]) @ own).reshape(shape))


def normalise(log_terms: Array) -> tuple[Array, Array]:
    """The log of the sum over the first axis, and each term's share."""
    largest = log_terms.max(0)
    shares = np.exp(log_terms - largest)
    total = shares.sum(0)
    shares /= total
    return largest + np.log(total), shares


def average(shares: Array, values: Numeric) -> Array:
    """The mean over the first axis of `shares`. Values at nodes that have no weight may have overflowed."""
    values = np.asarray(values)
    if values.ndim < shares.ndim:
        return values
    is_large = shares.size > 4096 and np.shape(values) == shares.shape  # where a temporary costs more than einsum
    mean = np.einsum("n...,n...->...", shares, values) if is_large else (shares * values).sum(0)
    return mean if math.isfinite(mean.sum()) else np.where(shares > 0, shares * values, 0.0).sum(0)


def pick(shares: Array, nodes: list[Array], rng: np.random.Generator) -> list[Array]:
    """Each array of `nodes` at one node, drawn by its share."""
    return [values[0] for values in pick_at(shares, nodes, rng.random(shares.shape[1:])[None])]


def pick_at(shares: Array, nodes: list[Array], uniform: Array) -> list[Array]:
    """Each array of `nodes` where the running sum of the shares passes `uniform`, whose first axis is the draws."""
    below, chosen = np.zeros(shares.shape[1:]), np.zeros((len(uniform), *shares.shape[1:]), np.int16)
    for share in shares[:-1]:
        below += share
        chosen += below < uniform
    return [np.take_along_axis(np.broadcast_to(values, shares.shape), chosen, 0) for values in nodes]


def pick_evenly(shares: Array, nodes: Array, rng: np.random.Generator) -> Array:
    """`RESAMPLES` draws of the nodes by their shares, one from each equal step of probability, on a new first axis."""
    edges = (
        np.floor(RESAMPLES * np.nan_to_num(shares).cumsum(0) + rng.random(shares.shape[1:]))
        .clip(0, RESAMPLES)
        .astype(int)
    )
    edges[-1] = RESAMPLES
    counts = np.moveaxis(np.diff(edges, axis=0, prepend=0), 0, -1)
    picked = np.repeat(np.moveaxis(np.broadcast_to(nodes, shares.shape), 0, -1), counts.ravel())
    return np.moveaxis(picked.reshape(*shares.shape[1:], RESAMPLES), -1, 0)
