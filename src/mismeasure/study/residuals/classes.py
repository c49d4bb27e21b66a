"""A residual that is a mixture of normal laws, one for each value of a latent class.

The mixture is standardised, so the equation's predictor stays its mean and its sigma stays its sd. Given the class,
everything is Gaussian again.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy.special import exprel, log_softmax

from mismeasure.arrays import Array, Numeric
from mismeasure.model.description import Equation, Function, Latent, Term
from mismeasure.model.likelihoods.base import Likelihood, State
from mismeasure.model.parameters import Parameter
from mismeasure.model.priors import GaussianPrior
from mismeasure.model.roles import Role
from mismeasure.study.predictor.builder import Builder, TableBuilder

# Priors on the steps from one class to the next: in the log share, in the mean (in pooled within-class sds), and in the
# log sd. They reach from a heavy tail to separate humps, and keep a class that the data barely show from vanishing.
STEPS = {"share": GaussianPrior(0.0, 1.5), "mean": GaussianPrior(0.0, 3.0), "sd": GaussianPrior(0.0, 0.7)}
NARROWEST = 0.1  # of the whole sd. Without a floor, a class could shrink onto a value that is often repeated.
TAIL_RATIO = 0.35  # of each class's share to that of the one before, at the start, along a long tail
SKEWED, SKEW_PRIOR = "skewed", GaussianPrior(0.0, 1.0)  # classes that follow a lognormal law, and its log sd
SKEWED_CLASSES, REMAINDER = 5, 0.55  # the least sd about each node at which the classes merge into one hump
EM_STEPS, EM_ROWS = 25, 2000


@dataclass(frozen=True, eq=False)
class LogShareLikelihood(Likelihood):
    """The law of a latent class, whose predictor is the log of that class's share."""

    def log_density(self, eta: Array, state: State) -> Array:
        return eta + 0.0

    def derivatives(self, eta: Array, state: State) -> tuple[Array, Array]:
        return np.ones_like(eta), np.zeros_like(eta)


@dataclass(frozen=True)
class IsAmong:
    classes: tuple[int, ...]

    def __call__(self, value: Numeric) -> Numeric:
        return np.isin(value, self.classes) * 1.0


def in_class(latent: str, *classes: int) -> tuple[Function]:
    """The factors of a term that counts only in these classes."""
    return (Function((latent,), IsAmong(classes)),)


def add_class_latent(builder: Builder, table: TableBuilder, latent: str, log_shares: Sequence[str]) -> None:
    table.latents.append(Latent(latent, np.zeros(table.rows), classes=len(log_shares)))
    terms = tuple(Term(name, in_class(latent, k)) for k, name in enumerate(log_shares))
    with builder.writing(Role.SHAPE):
        builder.add(table, Equation(latent, LogShareLikelihood(), latent, terms=terms))


def class_count(classes: int | str | None) -> int:
    """For a value of the option `classes`."""
    return SKEWED_CLASSES if isinstance(classes, str) else classes or 1


def standardised(steps: Sequence[Numeric]) -> tuple[Array, Array, Array]:
    """The log shares, means and sds of a mixture with mean 0 and variance 1, with the classes along the first axis."""
    log_shares, means, variances = _skewed(np.asarray(steps[0])) if len(steps) == 1 else _free(steps)
    shares = np.exp(log_shares)
    means = means - (shares * means).sum(0)
    scale = (1 - NARROWEST**2) / (shares * (variances + means**2)).sum(0)
    return log_shares, means * np.sqrt(scale), np.sqrt(variances * scale + NARROWEST**2)


def _free(steps: Sequence[Numeric]) -> tuple[Array, Array, Array]:
    by_part = np.array(steps).reshape((3, len(steps) // 3, *np.shape(steps[0])))
    logits, means, log_sds = np.concatenate([0 * by_part[:, :1], np.cumsum(by_part, axis=1)], axis=1)
    log_shares, variances = log_softmax(logits, axis=0), np.exp(2 * log_sds)
    return log_shares, means, variances / (np.exp(log_shares) * variances).sum(0)


def _skewed(a: Array) -> tuple[Array, Array, Array]:
    """The shifted lognormal (exp(a t) - 1) / a. The standard normal t is a Gauss-Hermite node plus a normal remainder,
    and each class has the mean and variance that its node gives."""
    nodes, weights = (part.reshape(-1, *[1] * a.ndim) for part in hermegauss(SKEWED_CLASSES))
    centres = np.sqrt(1 - REMAINDER**2) * nodes + a * REMAINDER**2 / 2
    variances = np.exp(2 * a * centres) * REMAINDER**2 * exprel((a * REMAINDER) ** 2)
    return np.log(weights / weights.sum()) + 0 * a, centres * exprel(a * centres), variances


def _class_values(sigma: Numeric, *steps: Numeric) -> Array:
    log_shares, means, sds = standardised(steps)
    return np.concatenate([log_shares, sigma * means, np.log(sds)])


def declare_steps(builder: Builder, owner: str, classes: int | str, rough: Array, noise: Array) -> tuple[str, ...]:
    """The parameters of the mixture's shape. `rough` residuals, with this variance of noise in them, give a start."""
    with builder.writing(Role.SHAPE):
        if isinstance(classes, str):
            skew = np.mean((rough - rough.mean()) ** 3) / max(rough.var() - noise.mean(), rough.var() / 10) ** 1.5
            return (builder.declare(Parameter(f"{owner}~skew", SKEW_PRIOR, start=float(np.tanh(skew / 3)))),)
        starts = builder.learn(("classes", owner), lambda: first_steps(classes, rough, noise))
        return tuple(
            builder.declare(Parameter(f"{owner}~class_{part}[{k}]", prior, start=float(start)))
            for (part, prior), row in zip(STEPS.items(), starts)
            for k, start in enumerate(row, 2)
        )


def add_classes(
    builder: Builder, table: TableBuilder, owner: str, sigma: str, steps: tuple[str, ...]
) -> tuple[list[Term], list[Term]]:
    """The terms to add to an equation's predictor and to its log sd."""
    latent, count = f"{owner}[class]", len(standardised([0.0] * len(steps))[0])
    shares, means, sds = ([f"{latent}~{part}[{k}]" for k in range(count)] for part in STEPS)
    builder.derive((*shares, *means, *sds), (sigma, *steps), _class_values)
    add_class_latent(builder, table, latent, shares)
    in_mean, in_sd = ([Term(name, in_class(latent, k)) for k, name in enumerate(names)] for names in (means, sds))
    return in_mean, in_sd


def first_steps(count: int, rough: Array, noise: Array | float) -> Array:
    """From slices of the sorted residuals that thin out toward the longer tail, improved by a few steps of EM for
    values that are seen through Gaussian noise."""
    order = np.argsort(rough)[:: max(len(rough) // EM_ROWS, 1)]
    values = (rough[order] - rough.mean()) / rough.std()
    noise = np.minimum(np.broadcast_to(noise, rough.shape)[order] / rough.var(), 0.9)
    skew = float(np.mean(values**3))
    shares = TAIL_RATIO ** (np.clip(skew, -1, 1) * np.arange(count))
    shares /= shares.sum()
    means = np.quantile(values, np.cumsum(shares) - shares / 2) * np.sqrt(1 - noise.mean())
    variances = (1 - noise.mean()) / count * (1 + np.abs(means))
    for _ in range(EM_STEPS):
        total, gaps = variances[:, None] + noise, values - means[:, None]
        weights = np.exp(log_softmax(np.log(shares)[:, None] - 0.5 * (np.log(total) + gaps**2 / total), axis=0))
        gain, mass = variances[:, None] / total, weights.sum(1) + 1
        move = (weights * gain * gaps).sum(1) / mass
        square = (weights * ((gain * gaps - move[:, None]) ** 2 + gain * noise)).sum(1)
        shares, means, variances = mass / mass.sum(), means + move, (square + variances) / mass + NARROWEST**4
    return np.diff([np.log(shares), means / np.sqrt(shares @ variances), 0.5 * np.log(variances)], axis=1)
