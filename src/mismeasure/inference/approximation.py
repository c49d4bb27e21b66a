"""The posterior of the parameters, in the one form that every integration rule returns."""

from dataclasses import dataclass, field

import numpy as np
from scipy.special import ndtr, ndtri

from mismeasure.arrays import Array

TAIL = float(ndtri(0.975))
PROBITS = np.arange(-18, 19) * (TAIL / 8)  # marginals are tabulated at these normal scores
PROBIT_WEIGHTS = np.exp(-0.5 * PROBITS**2) / np.exp(-0.5 * PROBITS**2).sum()
MOST_SKEW = 1.0  # that the quadratic bend of one component can give its draws
REPORTED = [10, 18, 26]  # the positions of 2.5%, 50% and 97.5%


def _bend(skew: Array) -> tuple[Array, Array, Array]:
    """a, and the mean and sd of (exp(a t) - 1) / a for standard normal t, whose skewness is about 3 a."""
    a = np.where(np.abs(skew) < 1e-6, 1e-6, skew) / 3
    return a, np.expm1(0.5 * a * a) / a, np.sqrt(np.expm1(a * a) * np.exp(a * a)) / np.abs(a)


def skewed(normal: Array, skew: Array) -> Array:
    """Standard normal scores as those of a shifted lognormal with mean zero, variance one and this skewness."""
    a, mean, sd = _bend(skew)
    return (np.expm1(a * normal) / a - mean) / sd


def unskewed(standard: Array, skew: Array) -> Array:
    a, mean, sd = _bend(skew)
    return np.log1p(np.maximum(a * (mean + sd * standard), -1 + 1e-15)) / a


def continued(at: Array, knots: Array, values: Array) -> Array:
    """Linear interpolation, continued at each end along the chord of the last three steps."""
    low, high = ((values[a] - values[b]) / (knots[a] - knots[b]) for a, b in ((0, 3), (-1, -4)))
    return np.interp(at, knots, values) + low * np.minimum(at - knots[0], 0) + high * np.maximum(at - knots[-1], 0)


def through_quantiles(normal: Array, quantiles: Array) -> Array:
    """Rows of normal scores, with the first columns mapped to the laws whose `quantiles` are tabulated at `PROBITS`."""
    values = normal.copy()
    for column, table in enumerate(quantiles):
        values[:, column] = continued(normal[:, column], PROBITS, table)
    return values


def scatter_root(rows: Array) -> Array:
    """A triangular square root of rows' @ rows, which stays accurate where the columns are nearly collinear."""
    return np.asarray(np.linalg.qr(rows, mode="r")).T


def unit_rows(basis: Array) -> Array:
    """Each coordinate's own direction in whitened space. Their products are the coordinates' correlations."""
    return basis / np.maximum(np.linalg.norm(basis, axis=-1, keepdims=True), 1e-300)


def spread_over(bases: Array, wanted: Array, order: int) -> tuple[Array, Array]:
    """Each coordinate's unit direction u_j in whitened space, and the c_j for which the tensor sum_j c_j u_j^order
    takes the `wanted` values along them.

    Corrections made there, and not coordinate by coordinate, keep the near-exact cancellation between an intercept and
    the slopes of covariates that are far from zero.
    """
    directions = unit_rows(bases)
    gram = (directions @ directions.swapaxes(-1, -2)) ** order + 0.02 * np.eye(bases.shape[-2])
    return directions, 1.02 * np.linalg.solve(gram, wanted[:, None])[..., 0]


def stretched(bases: Array, stretch: Array) -> Array:
    """The bases, with each coordinate's standard deviation multiplied by its `stretch`."""
    directions, amounts = spread_over(bases, stretch**2 - 1, 2)
    values, vectors = np.linalg.eigh((directions * amounts[..., None]).swapaxes(1, 2) @ directions)
    return bases @ (vectors * np.sqrt(np.clip(1 + values, 0.4, 2.5))[:, None]) @ vectors.swapaxes(1, 2)


def invert_cdf(values: Array, cdf: Array) -> Array:
    """The quantiles at `PROBITS`. Interpolation is between normal scores, which are nearly linear in the values."""
    return np.interp(PROBITS, ndtri(np.clip(cdf, 1e-12, 1 - 1e-12)), values)


def mixture_quantiles(weights: Array, means: Array, sds: Array, skew: Array) -> Array:
    """Marginals of a mixture of skewed components, from arrays of (component, coordinate)."""
    if len(weights) == 1:
        return means[0, :, None] + sds[0, :, None] * skewed(PROBITS, skew[:, None])
    centre = weights @ means
    spread = np.sqrt(weights @ (sds**2 + (means - centre) ** 2))
    values = centre[:, None] + spread[:, None] * 0.7 * np.sinh(np.linspace(-4, 4, 65))
    cdfs = np.tensordot(weights, ndtr(unskewed((values - means[..., None]) / sds[..., None], skew[:, None])), 1)
    return np.array([invert_cdf(*pair) for pair in zip(values, cdfs)]).reshape(-1, len(PROBITS))


@dataclass(frozen=True, eq=False)
class Approximation:
    """A mixture over design points, in the target's coordinates.

    Component g is `means[g] + bases[g] @ normal`, with the normal bent so that each coordinate has its `skew`.
    Its first entries are then mapped to the standardised laws that `component_quantiles` tabulates, if there are any.
    Each coordinate in `mapped` then has its row of `unmapped_quantiles`, and is carried from those to its `quantiles`.
    Importance samples are components with no spread. For the coordinates in `gridded`, a component stands for a cell
    of the grid, and `cells[g, k]` holds the marginal probabilities at which that cell starts and ends. `quantiles`
    tabulates each marginal at `PROBITS`. `log_evidence` is the log of the posterior's normalising constant.
    """

    weights: Array
    means: Array
    bases: Array
    skew: Array
    quantiles: Array
    log_evidence: float
    gridded: Array = field(default_factory=lambda: np.empty(0, int))
    cells: Array = field(default_factory=lambda: np.empty((0, 0, 2)))
    component_quantiles: Array = field(default_factory=lambda: np.empty((0, len(PROBITS))))
    mapped: Array = field(default_factory=lambda: np.empty(0, int))
    unmapped_quantiles: Array = field(default_factory=lambda: np.empty((0, len(PROBITS))))

    @staticmethod
    def shaped(centre: Array, basis: Array, shapes: Array, log_evidence: float) -> "Approximation":
        """One component, whose marginals are the quantiles `shapes` moved and stretched to its means and sds."""
        offsets = shapes - (shapes @ PROBIT_WEIGHTS)[:, None]
        standard = offsets / np.sqrt(np.maximum(offsets**2 @ PROBIT_WEIGHTS, 1e-300))[:, None]
        quantiles = centre[:, None] + standard * np.linalg.norm(basis, axis=1)[:, None]
        skew = np.clip(standard**3 @ PROBIT_WEIGHTS, -MOST_SKEW, MOST_SKEW)
        return Approximation(np.ones(1), centre[None], basis[None], skew, quantiles, log_evidence)

    @property
    def is_sample(self) -> bool:
        return not self.bases.size and not len(self.gridded) and len(self.weights) > 1

    def moments(self) -> tuple[Array, Array]:
        """The mean and a square root of the covariance."""
        mean, root = self.weights @ self.means, np.sqrt(self.weights)
        between, within = (self.means - mean) * root[:, None], (self.bases * root[:, None, None]).swapaxes(1, 2)
        return mean, scatter_root(np.concatenate([between, *within]))

    def transform(self, choice: Array, normal: Array) -> Array:
        """Points from a uniform number and a row of standard normal ones each."""
        chosen = np.minimum(np.searchsorted(np.cumsum(self.weights), choice), len(self.weights) - 1)
        points, rank = self.means[chosen], self.bases.shape[2]
        used = np.unique(chosen) if rank else np.empty(0, int)
        for component, directions, amounts in zip(used, *spread_over(self.bases[used], self.skew, 3)):
            rows = np.flatnonzero(chosen == component)
            white = normal[rows, :rank]
            bent = white + ((white @ directions.T) ** 2 - 1) * (amounts / 6) @ directions
            points[rows] += through_quantiles(bent, self.component_quantiles) @ self.bases[component].T
        for column, source in zip(self.mapped, self.unmapped_quantiles):
            points[:, column] = continued(points[:, column], source, self.quantiles[column])
        if len(self.gridded):
            held, root = self.means[:, self.gridded], np.sqrt(self.weights)[:, None]
            centred, scale = held - self.weights @ held, held.std(0) + 1e-300
            slopes = np.linalg.lstsq(root * centred / scale, root * (self.means - self.weights @ self.means))[0]
            points += (self.within_cells(chosen, ndtr(normal[:, rank:])) - held[chosen]) / scale @ slopes
        return points

    def within_cells(self, chosen: Array, uniform: Array) -> Array:
        """Values of the gridded coordinates that fill the `chosen` cells as their marginals do."""
        start, end = self.cells[chosen].T
        scores = ndtri(np.clip(start + (end - start) * uniform.T, 0.0, 1.0))
        return np.column_stack([np.interp(row, PROBITS, self.quantiles[j]) for row, j in zip(scores, self.gridded)])

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        choice = rng.permutation((np.arange(count) + rng.random()) / count)
        return self.transform(choice, rng.standard_normal((count, self.means.shape[1])))

    def support(self, count: int, is_rough: bool = False) -> Array:
        """Equally weighted points with the posterior's mean and covariance, over which to average smooth functions.

        A single component needs only the corners of a simplex. A mixture, or a function that `is_rough`, gets about
        `count` points, spread evenly.
        """
        size = self.means.shape[1]
        if len(self.weights) == 1 and not (is_rough and self.bases.size):
            rank = self.bases.shape[2]
            corners = np.cos(np.pi * np.outer(np.arange(rank + 1) + 0.5, np.arange(1, rank + 1)) / (rank + 1))
            return self.means + np.sqrt(2) * corners @ self.bases[0].T
        half = max(count // 2, 2 * size)
        normal = np.random.default_rng(0).standard_normal((half, 1, size)) * [[1], [-1]]
        points = self.transform((np.arange(2 * half) + 0.5) / (2 * half), normal.reshape(-1, size))
        mean, root = self.moments()
        white = np.linalg.lstsq(root, (points - points.mean(0)).T, rcond=1e-13)[0]
        left, _, right = np.linalg.svd(white, full_matrices=False)
        return mean + np.sqrt(len(points)) * (root @ left @ right).T
