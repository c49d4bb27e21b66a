"""What a fitted study offers, whatever its method."""

from abc import abstractmethod
from typing import Any

import pandas as pd

from mismeasure.analysis.predict.coefficients import Coefficients
from mismeasure.analysis.predict.curves import Contrasts
from mismeasure.presentation.printout import Section, printout
from mismeasure.results.core import Result, computing
from mismeasure.results.intervals import Interval
from mismeasure.study.study import Study


class RegressionResult(Result):
    """The base of `Fit` and `EstimatedFit`."""

    study: Study

    @property
    @abstractmethod
    def _coefficients(self) -> Coefficients: ...

    @abstractmethod
    def _sections(self) -> list[Section]: ...

    def ratio(
        self,
        name: str | None = None,
        *,
        per: Any = None,
        fold: Any = None,
        start: Any = None,
        at: Any = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """The odds, rate or hazard ratio for a change in a covariate's true value; with no name, for each covariate.

        A number rises by `per` (one by default) or is multiplied by `fold`, from `start` (its median by default). A
        factor's levels are set against `start` (its reference by default). `at={"age": 60}` holds the covariates that
        it interacts with; the log ratio is averaged over the rows in any others.
        """
        return self._contrasts(level).steps(name, True, per, fold, start, at)

    def difference(
        self,
        name: str | None = None,
        *,
        per: Any = None,
        fold: Any = None,
        start: Any = None,
        at: Any = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """As `ratio`, for the difference in a Gaussian outcome's mean, or in any other outcome's linear predictor."""
        return self._contrasts(level).steps(name, False, per, fold, start, at)

    def curve(
        self,
        name: str,
        values: Any = None,
        *,
        reference: Any = None,
        at: Any = None,
        scale: str | None = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """The dose-response curve at true `values`, by default over the middle 98% of the measured ones.

        `scale` is "ratio" or "difference" against `reference` (the median by default), or "mean" for the outcome's
        own mean with the other terms at `at` or at their averages, and with no offset or random effect.
        """
        return self._contrasts(level).curve(name, values, reference, at, scale)

    def _contrasts(self, level: float) -> Contrasts:
        return Contrasts(self._coefficients, Interval(level))

    def __repr__(self) -> str:
        with computing():
            return printout(self._sections())
