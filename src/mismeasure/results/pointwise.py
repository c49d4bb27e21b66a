"""The density of each row's outcome given all the other data, at many draws of the parameters."""

from collections.abc import Callable
from functools import partial

from mismeasure.arrays import Array
from mismeasure.inference import Coordinates, LeftOutRows
from mismeasure.results.interpolation import interpolate

ERROR = 0.02  # allowed at one point in a row's interpolated log density, and times sqrt(n) in the sum of n rows'


class Pointwise(LeftOutRows):
    def interpolated(self, points: Array, jumps_at: Callable[[Array], Array] | None = None) -> Array:
        """`log_densities` at many evenly spread points, from the integrals at as few of them as will do."""

        def is_close(_: Array, errors: Array) -> bool:
            return max((errors**2).mean(0).max(), (errors.sum(1) ** 2).mean() / errors.shape[1]) < ERROR**2

        return interpolate(partial(self.log_densities, jumps_at=jumps_at), points, Coordinates(self.model), is_close)

    def of_row(self, points: Array, row: int) -> Array:
        """One column of `interpolated`."""
        return self.alone(points, row) if self.are_independent else self.interpolated(points)[:, row]
