"""Readings of which a few are wild: each has, with a small chance, an error several times the usual one.

A unit's class says which of its readings are wild: none, one alone, or all. That is exact for two readings. The error's
sigma stays its root mean square, wild readings included.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_expit

from mismeasure.arrays import Numeric
from mismeasure.model.description import Term
from mismeasure.model.parameters import Parameter
from mismeasure.model.priors import GaussianPrior
from mismeasure.model.roles import Role
from mismeasure.study.predictor.builder import Builder, TableBuilder
from mismeasure.study.residuals.classes import add_class_latent, in_class

CHANCE = GaussianPrior(-3.0, 1.0)  # log odds: 95% between one reading in 150 and one in four
EXCESS = GaussianPrior(1.0, 0.8)  # the log of (the ratio of the two sds, less one): 95% between 1.6 and 14 times


@dataclass(frozen=True)
class _Values:
    """The log sd of a usual reading relative to sigma, the log ratio of a wild one's, and the classes' log shares."""

    readings: int

    def __call__(self, log_odds: Numeric, excess: Numeric) -> list[Numeric]:
        wild, usual, log_ratio = log_expit(log_odds), log_expit(-log_odds), np.logaddexp(0.0, excess)
        none, one = self.readings * usual, wild + (self.readings - 1) * usual
        several = [np.log(-np.expm1(np.logaddexp(none, one + np.log(self.readings))))] if self.readings > 1 else []
        return [-0.5 * np.logaddexp(usual, wild + 2 * log_ratio), log_ratio, none, *[one] * self.readings, *several]


def add_wild(builder: Builder, table: TableBuilder, owner: str, sample: str, readings: int) -> list[tuple[Term, Term]]:
    """The terms for the log sd of each of a unit's readings. `owner`'s parameters serve all its samples."""
    names = f"{owner}~wild_log_odds", f"{owner}~wild_log_excess"
    if builder.is_first(names):
        with builder.writing(Role.SHAPE):
            for name, prior in zip(names, (CHANCE, EXCESS)):
                builder.declare(Parameter(name, prior, start=prior.mean))
    latent = f"{sample}[wild]"
    usual, ratio, *shares = (f"{latent}[{k}]" for k in range(3 + readings + (readings > 1)))
    builder.derive((usual, ratio, *shares), names, _Values(readings))
    add_class_latent(builder, table, latent, shares)
    return [(Term(usual, ()), Term(ratio, in_class(latent, 1 + k, 1 + readings))) for k in range(readings)]
