"""The default priors of `fit`, `inla` and `calibrate`. Each follows the data's scale, so units do not matter."""

import numpy as np

from mismeasure.arrays import Array
from mismeasure.model.parameters import Parameter
from mismeasure.model.priors import GaussianPrior, PCPrecision, PCRange, Prior

# The sds of the coefficients' default priors, in units of the predictor's scale.
LEVEL_SD = 5.0  # of the predictor at the means of the columns
SLOPE_SD = 2.5  # of the change in the predictor for one sd of a column
LARGE_SPREAD = 3.0  # times the scale: an sd is above this with probability `TAIL`
TAIL = 0.05
LEAST_RANGE = 1 / 500  # of the locations' extent, for those that come in tight clusters
COLLINEAR = 1e-11  # of a column's length: what rounding could leave of one that the others explain


def level_prior(centre: float, scale: float) -> GaussianPrior:
    """For a predictor at the means of its columns, whose rough value is `centre`."""
    return GaussianPrior(centre, LEVEL_SD * scale)


def slope_prior(scale: float, spread: float = 1.0) -> GaussianPrior:
    """For the coefficient of a column with this spread, in a predictor with this scale."""
    return GaussianPrior(0.0, SLOPE_SD * scale / spread)


def spread_parameter(name: str, prior: Prior | float | None, scale: float) -> Parameter:
    """A standard deviation, whose default prior is exponential."""
    return Parameter(name, PCPrecision(LARGE_SPREAD * scale, TAIL) if prior is None else prior, "sd")


def range_prior(spacing: float, extent: float) -> PCRange:
    """A field whose range is below the spacing of its locations cannot be told from noise, so that is improbable."""
    return PCRange(max(spacing, LEAST_RANGE * extent), TAIL)


def square_triangle(columns: Array) -> Array:
    """The square R of a QR decomposition, with rows of zeros if there are too few rows."""
    square = np.zeros((columns.shape[1],) * 2)
    if columns.size:
        square[: min(columns.shape)] = np.linalg.qr(columns, mode="r")
    return square


def explained_columns(triangle: Array) -> Array:
    """The columns that those before them determine. Only a default prior would decide their coefficients."""
    return np.flatnonzero(np.abs(np.diag(triangle)) <= COLLINEAR * np.linalg.norm(triangle, axis=0))
