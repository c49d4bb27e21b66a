"""A model's log likelihood, in coordinates in which an estimate on a bound is an ordinary maximum."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from mismeasure.arrays import Array
from mismeasure.inference import LogPosterior, starting_point
from mismeasure.model.description import Model

FLOOR = 1e-3  # of an sd's first guess: the engine cannot take zero, and the likelihood there differs by FLOOR^2
RIM = 1 - 1e-5  # how near a probability or a correlation comes to its bounds


class Axes(NamedTuple):
    """What the optimiser reads of a target's coordinates."""

    size: int
    names: list[str]
    is_log: Array
    is_logit: Array


class Surface:
    """`LogPosterior(model, prior=False)` as a function of the parameters that are not `held`.

    On the engine's log and logit scales a bound lies at infinity. Here an sd is sqrt(u^2 + floor^2), and a parameter
    with two bounds is centre + radius * sin(u), so the likelihood is smooth and even about each bound.
    """

    def __init__(self, target: LogPosterior, guess: Array, held: Mapping[str, float]) -> None:
        """`guess` has a rough value for each of the target's free parameters, as reported."""
        inner = target.coordinates
        self.target, self.guess, self.held = target, guess, dict(held)
        self.columns = at = np.array([j for j, name in enumerate(inner.names) if name not in held], int)
        self.names = [inner.names[j] for j in at]
        self._rest = np.array([held.get(name, value) for name, value in zip(inner.names, guess)], float)
        self.is_positive, self.is_between = inner.is_log[at], inner.is_logit[at]
        self.low, self.high = inner.low[at], inner.high[at]
        self._floor = FLOOR * np.abs(guess[at])
        low, high = (np.where(self.is_between, bound, end) for bound, end in ((self.low, -1), (self.high, 1)))
        self._centre, self._radius = (high + low) / 2, RIM * (high - low) / 2
        self.coordinates = Axes(len(at), self.names, np.zeros(len(at), bool), self.is_between)

    @property
    def cost(self) -> float:
        return self.target.cost

    def holding(self, values: Mapping[str, float]) -> "Surface":
        """The same likelihood with more parameters held. Names that the model lacks are passed over."""
        return Surface(self.target.fork(), self.guess, {**self.held, **values})

    def values(self, points: Array) -> Array:
        """The parameters as reported."""
        values = np.where(self.is_positive, np.hypot(points, self._floor), points)
        return np.where(self.is_between, self._centre + self._radius * np.sin(points), values)

    def point(self, values: Array) -> Array:
        folded = np.sqrt(np.maximum(values**2 - self._floor**2, 0))
        angle = np.arcsin(np.clip((values - self._centre) / self._radius, -1, 1))
        return np.where(self.is_positive, folded, np.where(self.is_between, angle, values))

    def stretch(self, points: Array) -> Array:
        """d value / d coordinate."""
        slope = np.where(self.is_between, self._radius * np.cos(points), 1.0)
        return np.divide(points, self.values(points), out=slope, where=self.is_positive)

    def to_bound(self, point: Array) -> Array:
        """Each coordinate's distance from its nearest bound."""
        return np.where(self.is_positive, np.abs(point), np.where(self.is_between, np.abs(np.cos(point)), np.inf))

    def reported(self, points: Array) -> Array:
        """All the target's free parameters, held ones too."""
        values = np.tile(self._rest, (len(points), 1))
        values[:, self.columns] = self.values(points)
        return values

    def inner(self, points: Array) -> tuple[Array, Array]:
        """The target's own points, and their derivatives in these coordinates."""
        coordinates, reported = self.target.coordinates, self.reported(points)
        return coordinates.internal(reported), self.stretch(points) / coordinates.stretch(reported)[0][:, self.columns]

    def evaluate(self, points: Array, gradient: bool = True) -> tuple[Array, Array]:
        inner, chain = self.inner(points)
        log, slopes = self.target.evaluate(inner, gradient)
        return log, slopes[:, self.columns] * chain

    def refine(self, points: Array, basis: Array, *_: object, **__: object) -> bool:
        if not self.target.kinds:
            return False
        inner, chain = self.inner(points)
        full = np.zeros((inner.shape[1], basis.shape[1]))
        full[self.columns] = chain[0][:, None] * basis
        return self.target.refine(inner, full)


def surface_of(model: Model, held: Mapping[str, float]) -> tuple[Surface, tuple[Array, Array]]:
    """The surface, with the engine's starting point and rough square root of the covariance."""
    target = LogPosterior(model, prior=False)
    if not target.coordinates.size:
        return Surface(target, np.zeros(0), held), (np.zeros(0), np.zeros((0, 0)))
    inner, basis = starting_point(target)
    surface = Surface(target, target.coordinates.reported(inner), held)
    point = surface.point(surface.guess[surface.columns])
    chain = np.maximum(np.abs(surface.inner(point[None])[1][0]), 1e-300)
    return surface, (point, square_root(basis[surface.columns]) / chain[:, None])


def square_root(rows: Array) -> Array:
    """A square matrix with the same `rows @ rows.T`."""
    return np.asarray(np.linalg.qr(rows.T, mode="r")).T
