"""Polynomial and spline bases. Each learns from values once, and is then a fixed function on the whole line."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mismeasure.arrays import Array, Numeric
from mismeasure.study import limits


class Basis(NamedTuple):
    """Functions by label. If they sum to a constant, the first is dropped beside an intercept."""

    functions: dict[int, Callable[[Numeric], Numeric]]
    spans_intercept: bool = False


@dataclass(frozen=True, eq=False)
class Curve:
    """`shape` of a value, continued as a straight line beyond `low` and `high`."""

    shape: Any
    low: float = -np.inf
    high: float = np.inf
    slopes: tuple[float, float] | None = None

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
    # A true value's basis is evaluated at every node, where Taylor series at the knots are quicker than B-splines.
    splines = BSpline(padded, np.eye(size), degree)
    series = np.array([splines(placed[:-1], order) / math.factorial(order) for order in range(degree, -1, -1)])
    return Basis({k: Curve(PPoly(series[..., k], placed)) for k in range(first, size)}, first == 0)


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
    curves = [Curve(spline, placed[0], placed[-1], tuple(spline(placed[[0, -1]], 1))) for spline in splines]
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
