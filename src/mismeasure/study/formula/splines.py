"""Polynomial and spline bases. Each learns from values once, and is then a fixed function on the whole line."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mismeasure.arrays import Array, Numeric
from mismeasure.study import limits

MOST_CANCELLATION = 1e6  # of truncated powers, which then still leave a spline ten digits


class Basis(NamedTuple):
    """Functions by label. If they sum to a constant, the first is dropped beside an intercept."""

    functions: Mapping[int, Callable[[Numeric], Numeric]]
    spans_intercept: bool = False


@dataclass(frozen=True, eq=False)
class TruncatedPowers:
    """All the splines of a basis at once, which a true value needs at every node: with t = x - origin, they are
    `weights` times 1, t, ..., t^degree and max(t - knot, 0)^degree for each knot."""

    origin: float
    knots: Array
    weights: Array

    @classmethod
    def of(cls, origin: float, first: Array, knots: Array, leading: Array, span: float) -> "TruncatedPowers | None":
        """From the first piece's series at `origin` as (power, spline), and the later pieces' `leading` coefficients.
        None where the powers would cancel too much over the `span` of the values."""
        jumps = np.diff(leading, axis=0, prepend=first[-1:])
        is_stable = np.abs(jumps).max(initial=0.0) * span ** (len(first) - 1) < MOST_CANCELLATION
        return cls(origin, knots - origin, np.vstack([first, jumps]).T) if is_stable else None

    def __call__(self, values: Numeric) -> Array:
        moved, degree = np.ravel(values) - self.origin, self.weights.shape[1] - len(self.knots) - 1
        powers = np.empty((self.weights.shape[1], len(moved)))
        powers[0], hinges = 1.0, np.maximum(moved - self.knots[:, None], 0.0)
        for k in range(degree):
            np.multiply(powers[k], moved, out=powers[k + 1])
            np.multiply(powers[degree + 1 :] if k else 1.0, hinges, out=powers[degree + 1 :])
        return (self.weights @ powers).reshape(len(self.weights), *np.shape(values))


@dataclass(frozen=True, eq=False)
class Curve:
    """`shape` of a value, continued as a straight line beyond `low` and `high`. It is at `position` in `basis`."""

    shape: Any
    low: float = -np.inf
    high: float = np.inf
    slopes: tuple[float, float] | None = None
    basis: TruncatedPowers | None = None
    position: int = 0

    def __call__(self, values: Numeric) -> Numeric:
        if self.slopes is None:
            return self.shape(values)
        inside = np.clip(values, self.low, self.high)
        return self.shape(inside) + (values - inside) * np.where(values < self.low, *self.slopes)


def poly(values: Array, degree: int = 1, raw: bool = False) -> Basis:
    """Polynomials that are orthonormal over the values, from the QR decomposition of their powers."""
    _require_count("degree", degree, 1, min(limits.DEGREE, len(np.unique(values)) - 1))
    weights, domain = np.eye(degree + 1), np.array([-1.0, 1.0])
    if not raw:
        domain = values.mean() + values.std() * domain
        triangle = np.linalg.qr(np.vander((values - values.mean()) / values.std(), degree + 1, True), mode="r")
        weights = np.linalg.inv(triangle) * np.sign(np.diag(triangle))
    return Basis({k: Curve(np.polynomial.Polynomial(weights[:, k], domain)) for k in range(1, degree + 1)})


def bs(
    values: Array,
    df: int | None = None,
    knots: tuple[float, ...] | None = None,
    degree: int = 3,
    include_intercept: bool = False,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
) -> Basis:
    """B-splines with knots at quantiles. The end polynomials carry on beyond the bounds."""
    from scipy.interpolate import BSpline, PPoly

    _require_count("degree", degree, 1, limits.DEGREE)
    least = degree + bool(include_intercept)
    placed = _knots(values, least if df is None and knots is None else df, least, knots, lower_bound, upper_bound)
    padded, size = np.pad(placed, degree, mode="edge"), len(placed) + degree - 1
    first = 0 if include_intercept else 1
    splines = BSpline(padded, np.eye(size), degree)
    series = np.array([splines(placed[:-1], order) / math.factorial(order) for order in range(degree, -1, -1)])
    whole = TruncatedPowers.of(placed[0], series[::-1, 0, first:], placed[1:-1], series[0, 1:, first:], np.ptp(placed))
    curves = {k: Curve(PPoly(series[..., k], placed), basis=whole, position=k - first) for k in range(first, size)}
    return Basis(curves, first == 0)


def cr(
    values: Array,
    df: int | None = None,
    knots: tuple[float, ...] | None = None,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
    constraints: str | None = None,
) -> Basis:
    """Natural cubic splines, each 1 at its own knot and 0 at the others; or, under "center", of mean zero."""
    from scipy.interpolate import CubicSpline

    if constraints not in (None, "center"):
        raise ValueError("constraints must be 'center' or None")
    placed = _knots(np.unique(values), df, 1 if constraints else 2, knots, lower_bound, upper_bound)
    heights = np.eye(len(placed))
    if constraints:
        means = _natural(CubicSpline(placed, heights, bc_type="natural"), values)
        heights = np.linalg.qr(means[:, None], mode="complete")[0][:, 1:]
    splines = [CubicSpline(placed, column, bc_type="natural") for column in heights.T]
    series = np.stack([spline.c for spline in splines], -1)
    line, leading = series[::-1, 0] * [[1], [1], [0], [0]], np.pad(series[0], ((0, 1), (0, 0)))
    whole, ends = TruncatedPowers.of(placed[0], line, placed, leading, np.ptp(placed)), placed[[0, -1]]
    curves = [
        Curve(spline, placed[0], placed[-1], tuple(spline(ends, 1)), whole, k) for k, spline in enumerate(splines)
    ]
    return Basis(dict(enumerate(curves, 1)), not constraints)


def _natural(spline: Any, values: Array) -> Array:
    """The mean over the values of each natural spline, straight beyond its knots."""
    inside = np.clip(values, spline.x[0], spline.x[-1])
    return np.mean(spline(inside) + (values - inside)[:, None] * spline(inside, 1), axis=0)


def ns(values: Array, df: int | None = None, knots: tuple[float, ...] | None = None) -> Basis:
    """A natural cubic spline with `df` columns beside the intercept, as in R."""
    return cr(values, df, knots, constraints="center")


def _knots(values: Array, df: Any, least: int, knots: Any, low: float | None, high: float | None) -> Array:
    """The bounds, and between them `knots` or else df - least quantiles."""
    if (df is None) == (knots is None):
        raise ValueError("give either df or knots")
    low, high = values.min() if low is None else low, values.max() if high is None else high
    if knots is None:
        _require_count("df", df, least, limits.COLUMNS)
        knots = np.quantile(values[(values >= low) & (values <= high)], np.linspace(0, 1, df - least + 2)[1:-1])
    placed = np.array([low, *sorted(knots), high], dtype=float)
    if not np.isfinite(placed).all() or not (np.diff(placed) > 1e-12 * np.ptp(placed)).all():
        raise ValueError("its knots must differ and lie inside the range of the values; lower df or give knots")
    return placed


def _require_count(name: str, value: Any, least: int, most: int) -> None:
    if not isinstance(value, int) or not least <= value <= most:
        raise ValueError(f"{name} must be a whole number from {least} to {most}")


BASES: dict[str, Callable[..., Basis]] = {"poly": poly, "bs": bs, "cr": cr, "ns": ns}
