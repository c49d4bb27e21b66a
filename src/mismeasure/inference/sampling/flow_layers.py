"""Smooth invertible maps that straighten the bends and funnels of a cloud of points.

A `ConditionalLayer` picks one direction, and makes the centre and the spread of all the others functions of it. A
`BilinearLayer` moves them by the product of two, as when an intercept makes up for a slope times the mean of a true
value. A `SkewLayer` skews each parameter by itself, as when many levels of a factor have no events.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr

from mismeasure.arrays import Array
from mismeasure.inference.approximation import scatter_root, unit_rows

KNOTS = 6
MOST_BILINEAR, MOST_CONDITIONAL = 8, 6
MOST_DIMENSIONS = 60  # beyond this, a few thousand points show no bend that chance would not explain
CANDIDATES = 3  # of each kind
LEAST_GAIN = 0.03  # in mean log density
REACH = 2.5  # in standard deviations: spreads level off beyond this


def _hinges(t: Array, knots: Array) -> tuple[Array, Array]:
    """1, t and a rounded |t - knot| for each knot, as columns; and their derivatives."""
    gap = t[:, None] - knots
    root = np.sqrt(gap * gap + (np.ptp(knots) / KNOTS + 0.05) ** 2)
    return np.column_stack([np.ones_like(t), t, root]), np.column_stack([0 * t, np.ones_like(t), gap / root])


def _squashed(t: Array) -> Array:
    return REACH * np.tanh(t / REACH)


@dataclass(frozen=True, eq=False)
class ConditionalLayer:
    """Maps (t, z) to hinges(t) @ path + (z * exp(rates * squashed(t))) @ others.

    `inverse` takes an image to t in its first column, and undoes `others` in the rest.
    """

    knots: Array
    path: Array
    rates: Array
    others: Array
    inverse: Array

    def forward(self, points: Array) -> Array:
        t = points[:, 0]
        scaled = points[:, 1:] * np.exp(np.outer(_squashed(t), self.rates))
        return _hinges(t, self.knots)[0] @ self.path + scaled @ self.others

    def backward(self, images: Array) -> Array:
        t = images @ self.inverse[:, 0]
        scaled = (images - _hinges(t, self.knots)[0] @ self.path) @ self.inverse[:, 1:]
        return np.column_stack([t, scaled * np.exp(-np.outer(_squashed(t), self.rates))])

    def log_volume(self, points: Array) -> Array:
        """The log of the Jacobian determinant."""
        return _squashed(points[:, 0]) * self.rates.sum() - np.linalg.slogdet(self.inverse)[1]

    def pull_back(self, points: Array, slopes: Array) -> Array:
        """The gradient of a log density plus `log_volume` at the points, from that of the density at their images."""
        t, squashed = points[:, 0], _squashed(points[:, 0])
        rest = slopes @ self.others.T * np.exp(np.outer(squashed, self.rates))
        along = (_hinges(t, self.knots)[1] * (slopes @ self.path.T)).sum(1)
        return np.column_stack([along + (rest * points[:, 1:] + 1) @ self.rates * (1 - (squashed / REACH) ** 2), rest])


@dataclass(frozen=True, eq=False)
class BilinearLayer:
    """Maps z to w = mean + z @ root, plus `lift` times the product of w @ axes, to which it is at right angles."""

    mean: Array
    root: Array
    axes: Array
    lift: Array

    def forward(self, points: Array) -> Array:
        moved = self.mean + points @ self.root
        return moved + np.outer((moved @ self.axes).prod(1), self.lift)

    def backward(self, images: Array) -> Array:
        return (images - np.outer((images @ self.axes).prod(1), self.lift) - self.mean) @ np.linalg.inv(self.root)

    def log_volume(self, points: Array) -> Array:
        return np.full(len(points), np.log(np.diag(self.root)).sum())

    def pull_back(self, points: Array, slopes: Array) -> Array:
        factors = (self.mean + points @ self.root) @ self.axes
        return (slopes + (slopes @ self.lift)[:, None] * factors[:, ::-1] @ self.axes.T) @ self.root.T


@dataclass(frozen=True, eq=False)
class SkewLayer:
    """Maps z to s = mean + z @ root, and that to (centre + scale * (s + skew * sqrt(s^2 + 1))) @ inverse(axes)."""

    mean: Array
    root: Array
    centre: Array
    scale: Array
    skew: Array
    axes: Array

    def forward(self, points: Array) -> Array:
        s = self.mean + points @ self.root
        return (self.centre + self.scale * (s + self.skew * np.sqrt(s * s + 1))) @ np.linalg.inv(self.axes)

    def backward(self, images: Array) -> Array:
        t, room = (images @ self.axes - self.centre) / self.scale, 1 - self.skew**2
        return ((t - self.skew * np.sqrt(t * t + room)) / room - self.mean) @ np.linalg.inv(self.root)

    def log_volume(self, points: Array) -> Array:
        s, fixed = self.mean + points @ self.root, np.linalg.slogdet(self.root)[1] - np.linalg.slogdet(self.axes)[1]
        return np.log(self.scale * (1 + self.skew * s / np.sqrt(s * s + 1))).sum(1) + fixed

    def pull_back(self, points: Array, slopes: Array) -> Array:
        s = self.mean + points @ self.root
        length = np.sqrt(s * s + 1)
        stretch = 1 + self.skew * s / length
        along = slopes @ np.linalg.inv(self.axes).T * self.scale * stretch + self.skew / (length**3 * stretch)
        return along @ self.root.T


Layer = ConditionalLayer | BilinearLayer | SkewLayer


def fit_layers(white: Array, natural: Array, effective: float) -> list[Layer]:
    """Layers, outermost first, for a cloud with mean zero and unit covariance that is worth `effective` independent
    points. The rows of `natural` are the parameters' own directions."""
    layers: list[Layer] = []
    coordinates = white @ natural.T
    stages = [([_best_bilinear], MOST_BILINEAR), ([_best_conditional, _best_skew], MOST_CONDITIONAL)]
    for kinds, most in stages if 2 < white.shape[1] <= MOST_DIMENSIONS else [([_best_skew], 1)]:
        for _ in range(most):
            axes = unit_rows(coordinates.T @ white)
            gain, layer = max((best(white, axes, effective) for best in kinds), key=lambda pair: pair[0])
            if not gain > LEAST_GAIN:
                break
            layers.append(layer)
            white = layer.backward(white)
    return layers


def _best_skew(white: Array, axes: Array, effective: float) -> tuple[float, Layer]:
    """Skews those of the `axes` that are skewed beyond chance, and that the others do not pin down."""
    size, (low, middle, high) = len(axes), np.quantile(white @ axes.T, ndtr([-1.5, 0, 1.5]), axis=0)
    skew = np.clip((high + low - 2 * middle) / (high - low) * 1.5 / (np.hypot(1.5, 1) - 1), -0.85, 0.85)
    skew *= (skew**2 > 30 / effective) & ((np.linalg.inv(axes) ** 2).sum(0) < 4)
    layer = SkewLayer(np.zeros(size), np.eye(size), middle - skew * (high - low) / 3, (high - low) / 3, skew, axes.T)
    bent = layer.backward(white)
    layer = replace(layer, mean=bent.mean(0), root=scatter_root(bent - bent.mean(0)).T / np.sqrt(len(bent)))
    return float(-layer.log_volume(layer.backward(white)).mean() - 2 * np.count_nonzero(skew) / effective), layer


def _best_bilinear(white: Array, axes: Array, effective: float) -> tuple[float, Layer]:
    """The layer for the pair of `axes` whose product says most of the other directions, and its gain beyond chance."""
    (count, size), along = white.shape, white @ axes.T
    scores = np.zeros((size, size))
    for i in range(1, size):
        products = along[:, :i] * along[:, i : i + 1]
        moments, overlap = products.T @ white / count, axes[:i] @ axes[i]
        first, second = moments @ axes[i], (moments * axes[:i]).sum(1)
        own = first**2 + (second - overlap * first) ** 2 / (1 - overlap**2 + 1e-12)
        scores[i, :i] = ((moments**2).sum(1) - own) / (products.var(0) - own + 1e-12)
    pair = list(np.unravel_index(scores.argmax(), scores.shape))
    product, plane = along[:, pair].prod(1), np.linalg.qr(axes[pair].T)[0]
    lift = np.linalg.lstsq(np.column_stack([product, np.ones(count), along[:, pair]]), white)[0][0]
    lift -= plane @ (lift @ plane)
    rest = white - np.outer(product, lift)
    layer = BilinearLayer(rest.mean(0), np.linalg.cholesky(np.cov(rest.T, bias=True)).T, axes[pair].T, lift)
    return float(-layer.log_volume(white[:1])[0] - 1.5 * size / effective), layer


def _best_conditional(white: Array, axes: Array, effective: float) -> tuple[float, Layer]:
    """Tries the few directions with the largest third moments, among all and among the `axes`."""
    third = np.array([(white.T * column) @ white for column in white.T]).reshape(white.shape[1], -1)
    square = third @ third.T
    trials = [
        *axes[np.argsort((axes @ square * axes).sum(1))[-CANDIDATES:]],
        *np.linalg.eigh(square)[1].T[-CANDIDATES:],
    ]
    return max((_fit_conditional(white, axis, effective) for axis in trials), key=lambda pair: pair[0])


def _fit_conditional(white: Array, axis: Array, effective: float) -> tuple[float, ConditionalLayer]:
    """The layer along a unit `axis`, and the mean log density that it gains beyond chance."""
    (count, size), t = white.shape, white @ axis
    knots, across = np.quantile(t, np.linspace(0.03, 0.97, KNOTS)), np.linalg.svd(axis[None])[2][1:]
    basis, rest = _hinges(t, knots)[0], white @ across.T
    gram = basis.T @ basis / count + np.diag([0, 0, *[0.1 / effective] * KNOTS])
    path = np.linalg.solve(gram, basis.T @ rest / count)
    explained, directions = np.linalg.eigh(path.T @ gram @ path)
    chance = (np.sqrt(size) + np.sqrt(KNOTS)) ** 2 / effective  # the largest eigenvalue that noise gives
    bent = directions[:, explained > chance]
    path = path @ bent @ bent.T
    rest = rest - basis @ path
    root = np.linalg.cholesky(rest.T @ rest / count + 1e-10 * np.eye(size - 1))
    rates, scales = _fit_log_scales(rest @ np.linalg.inv(root).T, _squashed(t), effective)
    path, root = path @ across, root @ scales
    path[1] += axis
    layer = ConditionalLayer(
        knots, path, rates, root.T @ across, np.column_stack([axis, np.linalg.solve(root, across).T])
    )
    penalty = chance * bent.shape[1] + size / effective * np.count_nonzero(rates)
    return float(-layer.log_volume(t[:, None]).mean() - penalty), layer


def _fit_log_scales(white: Array, driver: Array, effective: float) -> tuple[Array, Array]:
    """Rates, and a root whose columns have the standard deviations exp(rate * driver)."""
    centred = driver - driver.mean()
    contrast = centred / (centred @ centred)
    tilts, directions = np.linalg.eigh((white.T * contrast) @ white)
    is_real = tilts**2 * driver.var() > 5 * len(tilts) / effective
    square, rates = (white @ directions) ** 2, np.zeros(len(tilts))
    for _ in range(4):  # Fisher scoring
        scaled = square * np.exp(-2 * np.outer(driver, rates))
        rates = np.clip(rates + 0.5 * is_real * (contrast @ scaled) / scaled.mean(0), -1.5, 1.5)
    return rates, directions * np.sqrt((square * np.exp(-2 * np.outer(driver, rates))).mean(0))
