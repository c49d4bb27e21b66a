"""The joint prior of the sds and correlations of random coefficients."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from mismeasure.arrays import Array, Numeric
from mismeasure.exceptions import ModelError
from mismeasure.model.parameters import Parameter
from mismeasure.model.priors import BetaPrior, PCPrecision, Prior
from mismeasure.study.predictor.builder import Builder

SOBOL_POWER = 14  # 2^14 points give the share of valid matrices to about 0.001


@dataclass(frozen=True)
class CutBetaPrior(BetaPrior):
    """A beta density divided by `share`, the part of a product of correlations' priors that lies on valid matrices."""

    share: float

    def log_density(self, value: Numeric) -> Numeric:
        return super().log_density(value) - math.log(self.share)


def normalise_correlations(builder: Builder, names: Sequence[str], size: int) -> None:
    """Three or more correlations are not all possible together, so their priors are cut to the matrices that are."""
    parameters = [builder.parameters[name] for name in names]
    share = builder.learn(("valid share", *names), lambda: _valid_share(parameters, size))
    if share == 0:
        raise ModelError(f"No correlation matrix agrees with the values and priors of {', '.join(map(repr, names))}.")
    for parameter in parameters:
        if isinstance(prior := parameter.prior, BetaPrior):
            builder.parameters[parameter.name] = replace(parameter, prior=CutBetaPrior(prior.a, prior.b, share))
            return


def _valid_share(parameters: list[Parameter], size: int) -> float:
    from scipy.stats import qmc

    points = qmc.Sobol(len(parameters), rng=np.random.default_rng(0)).random_base2(SOBOL_POWER)
    matrices = np.tile(np.eye(size), (len(points), 1, 1))
    for (i, j), parameter, levels in zip(combinations(range(size), 2), parameters, points.T):
        matrices[:, j, i] = parameter.prior_quantile(levels) if isinstance(parameter.prior, Prior) else parameter.prior
    return float(np.mean(np.linalg.eigvalsh(matrices, UPLO="L")[:, 0] > 0))


def centre_intercept(
    builder: Builder, sds: Sequence[str], correlations: Sequence[str], means: Array, scales: Sequence[float]
) -> None:
    """Move the default priors of the intercept's sd and correlations to the effect at the means of the slopes' columns.

    That effect is c = sum_j means[j] b_j, where the intercept is first and its mean is one. The priors are on sd(c)
    and cor(c, b_j), and reach the reported parameters with the Jacobian (sd(b_0) / sd(c))^k for k effects. The sd's
    prior is exponential, so moving its argument by log(Jacobian) / rate multiplies it by just that.
    """
    inputs, names = (*sds, *correlations), (sds[0], *correlations[: len(sds) - 1])
    prior = builder.parameters[sds[0]].prior
    assert isinstance(prior, PCPrecision)
    for position, name in enumerate(names):
        centred = builder.derive(f"{name}[centred]", inputs, _AtMeans(tuple(means), position, prior.rate))
        builder.parameters[name] = replace(builder.parameters[name], centring={name: -1.0, centred: 1.0})
    # The optimiser starts where c and the slopes are independent.
    for name, scale in zip(sds, scales):
        builder.start(name, scale / 2)
    for name, mean, scale in zip(names[1:], means[1:], scales[1:]):
        builder.start(name, -mean * scale / scales[0])


@dataclass(frozen=True)
class _AtMeans:
    """From the sds and correlations, the argument of the prior of sd(c) at `position` zero, or else cor(c, b_j)."""

    means: tuple[float, ...]
    position: int
    rate: float

    def __call__(self, *inputs: Numeric) -> Numeric:
        span = range(len(self.means))
        sds, pairs = inputs[: len(span)], dict(zip(combinations(span, 2), inputs[len(span) :]))
        parts = [mean * sd for mean, sd in zip(self.means, sds)]
        along = [sum(parts[i] * pairs.get((min(i, j), max(i, j)), 1.0) for i in span) for j in span]
        with np.errstate(all="ignore"):
            sd = np.sqrt(sum(part * projection for part, projection in zip(parts, along)))
            return along[self.position] / sd if self.position else sd + len(span) * np.log(sd / sds[0]) / self.rate
