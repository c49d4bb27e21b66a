"""The density of each row's outcome given all the other data, at many draws of the parameters."""

from mismeasure.arrays import Array
from mismeasure.inference import Coordinates, LeftOutRows
from mismeasure.results.interpolation import interpolate

ERROR = 0.02  # allowed at one point in a row's interpolated log density, and times sqrt(n) in the sum of n rows'


class Pointwise(LeftOutRows):
    def interpolated(self, points: Array) -> Array:
        """`log_densities` at many evenly spread points, from the integrals at as few of them as will do."""

        def is_close(_: Array, errors: Array) -> bool:
            return max((errors**2).mean(0).max(), (errors.sum(1) ** 2).mean() / errors.shape[1]) < ERROR**2

        return interpolate(self.log_densities, points, Coordinates(self.model), is_close)
