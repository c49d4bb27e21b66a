"""A check on the far side of each sd that is not well determined.

In a small study an sd can trade places with another, and leave a plateau of probability where it nears zero. That
starts about three standard deviations from the mode, which is beyond what the probes of an expansion see.
"""

import numpy as np

from mismeasure.arrays import Array
from mismeasure.inference.approximation import PROBITS, Approximation
from mismeasure.inference.laplace.conditional import Expansions, Split, expand
from mismeasure.inference.log_posterior import LogPosterior
from mismeasure.model.priors import LOG_TWO_PI

FAR = 4  # the position among `PROBITS`, a probability of 0.03%
VAGUE = 0.08  # the sd of the log of an sd that has about 80 degrees of freedom
SUSPECT = 0.5  # strain
EXCESS = np.log(2.5)  # of the density there, over what the approximation claims


def lower_tail_strain(
    target: LogPosterior, joint: Expansions, joint_strain: Array, approximation: Approximation
) -> Array:
    """For each coordinate, the excess of its marginal density far below the mode, as a multiple of the limit."""
    strain, mode, basis = np.zeros(len(joint_strain)), joint.mode[0], joint.basis[0]
    is_suspect = target.coordinates.is_log & (np.linalg.norm(basis, axis=1) > VAGUE) & (joint_strain > SUSPECT)
    for column in np.setdiff1d(np.flatnonzero(is_suspect), approximation.gridded):
        split = Split.of(basis, np.array([column]))
        below, far, above = approximation.quantiles[column, FAR - 1 : FAR + 2]
        start = mode + split.regression[:, 0] * (far - mode[column])
        there = Split.of(basis * np.exp(joint.growth(start[None]).clip(-1, 1)), np.array([column]))
        found = expand(target, start[None], there.basis[None]).log[0] - approximation.log_evidence
        stretch = (PROBITS[FAR + 1] - PROBITS[FAR - 1]) / (above - below)
        claimed = np.log(stretch) - 0.5 * (PROBITS[FAR] ** 2 + LOG_TWO_PI)
        strain[column] = max(found - claimed, 0) / EXCESS
    return strain
