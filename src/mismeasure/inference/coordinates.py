"""The unbounded coordinates in which the parameters are explored, and their prior."""

import math

import numpy as np
from scipy.special import expit, logit

from mismeasure.arrays import Array, Numeric
from mismeasure.model.description import Model, Scalar
from mismeasure.model.parameters import RANGES
from mismeasure.model.priors import GaussianPrior, Prior
from mismeasure.model.roles import Role

SHARP, VAGUE = 0.05, 0.12  # the sd of the log of an sd that has 200 degrees of freedom, and 35


class Coordinates:
    """Maps points, one coordinate for each free parameter, to the values of all scalars, and gradients back.

    The columns of a `values` matrix are the free parameters, the fixed ones, the derived values, then any constants.
    A parameter with one bound is explored on the log scale, and one with two on the logit scale.
    """

    def __init__(self, model: Model) -> None:
        self.free = [p for p in model.parameters if p.is_free]
        fixed = [p for p in model.parameters if not p.is_free]
        self.size, self.names = len(self.free), [p.name for p in self.free]
        self._derived = model.derived
        self.labels = [*self.names, *(p.name for p in fixed), *(name for d in model.derived for name in d.names)]
        self._columns: dict[Scalar, int] = {name: column for column, name in enumerate(self.labels)}
        self._rest = [p.prior for p in fixed if not isinstance(p.prior, Prior)]
        self._rest += [math.nan] * (len(self.labels) - len(model.parameters))
        self._ranges = [RANGES[p.kind] for p in (*self.free, *fixed)]
        self.is_hyper = np.array([p.kind != "coefficient" for p in self.free], bool)
        self.is_reported = np.array([p.role != Role.SHAPE for p in self.free], bool)
        self.is_effect = np.array([p.role == Role.EFFECT for p in self.free], bool)
        self.low, self.high = np.array([p.bounds for p in self.free]).reshape(-1, 2).T
        linear = np.array([p.kind == "shape" for p in self.free], bool)
        self.is_logit = np.isfinite(self.high)
        self.is_log = np.isfinite(self.low) & ~self.is_logit & ~linear
        self._logs, self._logits = np.flatnonzero(self.is_log), np.flatnonzero(self.is_logit)
        self._centring = np.eye(len(self.labels), self.size)
        for column, parameter in enumerate(self.free):
            for other, weight in parameter.centring.items():
                self._centring[self._columns[other], column] += weight
        self._split_priors()
        ordered = (equation for table in model.tables for equation in table.equations if equation.likelihood.is_rising)
        self._rising = [
            [self.column(one) for one in e.hyperparameters.values() if not isinstance(one, tuple)] for e in ordered
        ]

    def _split_priors(self) -> None:
        """Gather the untruncated Gaussian priors, which are most of them, into one quadratic form."""
        self._means, self._precisions = np.zeros((2, self.size))
        self._constant, self._others = 0.0, []
        for column, parameter in enumerate(self.free):
            prior = parameter.prior
            if isinstance(prior, GaussianPrior) and self.low[column] == -math.inf:
                self._means[column], self._precisions[column] = prior.mean, prior.sd**-2
                self._constant += float(prior.log_density(prior.mean))
            else:
                self._others.append((column, parameter))

    def vagueness_of_spreads(self, basis: Array) -> float:
        """From a root of the posterior covariance, the largest sd of a log sd whose nearing zero would open a funnel.

        A true value with no spread sets its slope free. That can double the slope's variance, from so far out that few
        draws give a sign of it. The sd of an effect, or of a reading's error, frees nothing at zero. Doubt about a
        long tail makes an sd vague without bringing it any nearer to zero, so a law's shape is held.
        """
        shapes = np.linalg.qr(basis[~self.is_reported].T)[0]
        sds = np.linalg.norm(basis - basis @ shapes @ shapes.T, axis=1)
        harmless = (Role.EFFECT, Role.READING, Role.SHAPE)
        return float(sds[[p.kind == "sd" and p.role not in harmless for p in self.free]].max(initial=0.0))

    def column(self, scalar: Scalar) -> int:
        """Where a name or a constant stands in `values`."""
        if not isinstance(scalar, str) and scalar not in self._columns:
            self._columns[scalar] = self.size + len(self._rest)
            self._rest.append(float(scalar))
        return self._columns[scalar]

    def varies(self, column: int) -> bool:
        return column < self.size or len(self._ranges) <= column < len(self.labels)

    def reported(self, points: Array) -> Array:
        """The free parameters as users see them."""
        values = np.array(points)
        values[..., self._logs] = np.exp(points[..., self._logs])
        if len(self._logits):
            low, high = self.low[self._logits], self.high[self._logits]
            values[..., self._logits] = low + (high - low) * expit(points[..., self._logits])
        return values

    def internal(self, reported: Array) -> Array:
        points = np.array(reported, dtype=float)
        points[..., self._logs] = np.log(reported[..., self._logs])
        low, high = self.low[self._logits], self.high[self._logits]
        points[..., self._logits] = logit((reported[..., self._logits] - low) / (high - low))
        return points

    def values(self, points: Array) -> Array:
        return self.complete(self.reported(points))

    def complete(self, reported: Array) -> Array:
        """All scalars, from the free parameters as reported."""
        values = np.empty((len(reported), self.size + len(self._rest)))
        values[:, : self.size], values[:, self.size :] = reported, self._rest
        for derived in self._derived:
            values[:, self._at(derived.names)] = derived.values(values[:, self._at(derived.inputs)].T).T
        return values

    def _at(self, names: tuple[str, ...]) -> list[int]:
        return [self._columns[name] for name in names]

    def is_possible(self, values: Array) -> Array:
        free = values[:, : self.size]
        possible = np.isfinite(values).all(1) & ((free > self.low) & (free < self.high)).all(1)
        for columns in self._rising:
            possible &= (np.diff(values[:, columns]) > 0).all(1)
        return possible

    def step(self, value: Numeric, column: int) -> Numeric:
        """A step for central differences that stays inside the scalar's range."""
        low, high = self._ranges[column] if column < len(self._ranges) else RANGES["real"]
        return 1e-5 * np.minimum(np.abs(value) + 1e-3, np.minimum(value - low, high - value))

    def log_prior(self, values: Array, gradient: Array) -> Array:
        """The prior density of the reported parameters. Its derivatives are added to `gradient`."""
        named = len(self.labels)
        centred = values[:, :named] @ self._centring
        slopes = (self._means - centred) * self._precisions
        total = self._constant + 0.5 * (slopes * (centred - self._means)).sum(1)
        for column, parameter in self._others:
            total += parameter.log_prior(centred[:, column])
            slopes[:, column] = parameter.prior_slope(centred[:, column])
        gradient[:, :named] += slopes @ self._centring.T
        return total

    def with_prior(self, values: Array, log: Numeric, scores: Array, gradient: bool) -> tuple[Array, Array]:
        """A log likelihood and its `scores` in the scalars, which are overwritten, as the log posterior of the
        coordinates and, if asked, its gradient."""
        stretch, jacobian_slope = self.stretch(values)
        log = log + self.log_prior(values, scores) + np.log(stretch).sum(1)
        return log, self.through_derived(values, scores) * stretch + jacobian_slope if gradient else 0 * stretch

    def prior_density(self, points: Array, gradient: bool = True) -> tuple[Array, Array]:
        """The log prior of the coordinates, which is -inf where they are impossible, and its gradient."""
        values = self.values(points)
        return self.with_prior(
            values, np.where(self.is_possible(values), 0.0, -np.inf), np.zeros(values.shape), gradient
        )

    def prior_precision(self) -> Array:
        """Curvature of the Gaussian priors."""
        centring = self._centring[: self.size]
        return (centring * self._precisions) @ centring.T

    def stretch(self, values: Array) -> tuple[Array, Array]:
        """d value / d coordinate for each free parameter, and the derivative of its log."""
        free = values[:, : self.size]
        first, second = np.where(self.is_log, free, 1.0), np.tile(self.is_log * 1.0, (len(free), 1))
        if len(self._logits):
            low, high = self.low[self._logits], self.high[self._logits]
            share = (free[:, self._logits] - low) / (high - low)
            first[:, self._logits], second[:, self._logits] = (high - low) * share * (1 - share), 1 - 2 * share
        return first, second

    def through_derived(self, values: Array, gradient: Array) -> Array:
        """The gradient in the free parameters as reported, from that in all scalars, which is overwritten."""
        for derived in reversed(self._derived):
            columns = self._at(derived.inputs)
            if moving := sorted(filter(self.varies, set(columns))):
                steps = np.array([self.step(values[:, column], column) for column in moving])
                moves = np.equal.outer(columns, moving)[..., None] * steps  # as (input, moved input, point)
                below, above = (derived.values(values[:, columns].T[:, None] + k * moves) for k in (-1, 1))
                pulled = np.einsum("po,omp->mp", gradient[:, self._at(derived.names)], above - below)
                gradient[:, moving] += (pulled / (2 * steps)).T
        return gradient[:, : self.size]
