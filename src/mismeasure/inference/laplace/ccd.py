"""Integration over the hyperparameters by a central composite design, with an expansion at each point."""

from itertools import combinations, count

import numpy as np
from scipy.special import logsumexp

from mismeasure.arrays import Array
from mismeasure.inference.approximation import Approximation
from mismeasure.inference.laplace.conditional import Expansions, Split, expand
from mismeasure.inference.laplace.expansion import mixture, probe
from mismeasure.inference.log_posterior import LogPosterior
from mismeasure.model.priors import LOG_TWO_PI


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


def on_design(
    target: LogPosterior, joint: Expansions, whole: Approximation, held: Array, is_composite: bool
) -> Approximation:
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
    expansions = expand(target, starts, np.repeat(split.basis[None], len(nodes), 0))
    log_weights = expansions.log + np.log(node_weights) + 0.5 * ((nodes**2).sum(1) + len(held) * LOG_TWO_PI)
    shape = probe(target, expansions, 0)
    weights, bases, quantiles = mixture(expansions, log_weights, shape, held)
    quantiles[held] = whole.quantiles[held]
    evidence = float(logsumexp(log_weights) + np.linalg.slogdet(split.root)[1])
    return Approximation(weights, expansions.mean, bases, shape.skew, quantiles, evidence)
