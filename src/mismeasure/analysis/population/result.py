"""What a posterior says of the population."""

from typing import Any

import pandas as pd

from mismeasure.analysis.population import distribution
from mismeasure.analysis.population.categories import categories
from mismeasure.analysis.population.draws import Population
from mismeasure.analysis.population.reliability import reliability
from mismeasure.analysis.population.standardisation import standardise
from mismeasure.analysis.regression import RegressionResult
from mismeasure.results.intervals import Interval


class PopulationResult(RegressionResult):
    """The part of `Fit` that is about true values in the population. Intervals count the sampling of the rows too."""

    def quantiles(
        self,
        name: str,
        probabilities: Any = (0.05, 0.25, 0.5, 0.75, 0.95),
        *,
        by: str | None = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """Percentiles of a true variable, in the whole population or in each level of the column `by`."""
        return distribution.quantiles(self._population, name, probabilities, by, Interval(level))

    def share(
        self, name: str, *, above: Any = None, below: Any = None, by: str | None = None, level: float = 0.95
    ) -> pd.DataFrame:
        """The share of the population whose true value is `above` or `below` each threshold, or between the two.

        A binary variable or a factor takes no threshold, and has a row for each level.
        """
        return distribution.share(self._population, name, above, below, by, Interval(level))

    def density(self, name: str) -> pd.DataFrame:
        """The smoothed density of a true variable on a grid, with that of one measurement in the column "measured"."""
        return distribution.density(self._population, name)

    def reliability(self, name: str, level: float = 0.95) -> pd.DataFrame:
        """The "reliability" of one measurement, which is its squared correlation with the true value; and the
        "attenuation" factor, the slope of the true value on what the naive fit takes, given the error-free terms."""
        return reliability(self._population, name, Interval(level))

    def categories(
        self, name: str, cuts: Any = 4, *, reference: int = 1, at: Any = None, level: float = 0.95
    ) -> pd.DataFrame:
        """The ratio, or a Gaussian outcome's difference, between categories of a true value, and their trend.

        cuts: a number of equal groups, or a list of cut points.
        reference: the category that the others are set against, counted from one.

        Each is the formula's curve averaged within the category, so only a spline lets them depart from a line.
        """
        is_own = self._population.study is self.study  # and not that of a wider model that imputes for it
        population = self._population if is_own else Population(self.study, self._law)
        return categories(population, name, cuts, reference, at, Interval(level))

    def standardise(
        self,
        name: str,
        values: Any = None,
        *,
        time: Any = None,
        scale: str = "mean",
        reference: Any = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """The mean outcome or risk if everyone had each value of a covariate; by default each level of a factor.

        time: for a survival outcome, the time or times by which the risk is taken.
        scale: "mean"; "survival" for one less the risk; or the "difference" or "ratio" against `reference`, which is
            the first value by default.
        """
        return standardise(self._population, name, values, time, scale, reference, Interval(level))
