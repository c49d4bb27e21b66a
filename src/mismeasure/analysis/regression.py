"""What a fitted study offers, whatever its method."""

from abc import abstractmethod
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from mismeasure.analysis.latent.result import draw_count
from mismeasure.analysis.population.distribution import spread
from mismeasure.analysis.population.draws import Population
from mismeasure.analysis.population.weights import row_weights
from mismeasure.analysis.predict.coefficients import Coefficients
from mismeasure.analysis.predict.curves import Contrasts
from mismeasure.analysis.predict.effects import effects, shown_covariates
from mismeasure.analysis.predict.forecast import Sampled
from mismeasure.analysis.predict.joint_tests import joint_tests
from mismeasure.analysis.predict.prediction import Predicting, predicting
from mismeasure.arrays import Array
from mismeasure.exceptions import DataError, ModelError
from mismeasure.presentation.display import notebook
from mismeasure.presentation.effects import answer, for_publication
from mismeasure.presentation.publication import EffectsTable
from mismeasure.presentation.sections import Section, printout
from mismeasure.results.core import Result, computing
from mismeasure.results.intervals import USUAL, Interval
from mismeasure.results.posterior import Posterior
from mismeasure.study.spec.specification import one_of
from mismeasure.study.study import Study


class RegressionResult(Result):
    """The base of `Fit` and `EstimatedFit`."""

    study: Study

    @property
    @abstractmethod
    def _coefficients(self) -> Coefficients: ...

    @property
    @abstractmethod
    def _naive_coefficients(self) -> Coefficients | None:
        """Those that a correction is set beside."""

    @property
    @abstractmethod
    def _law(self) -> Posterior:
        """Of the parameters of the study as `_view` has it."""

    @property
    @abstractmethod
    def _intervals(self) -> str:
        """What kind they are, as a table's note says."""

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

        A number rises by `per` (one by default, or the "sd" or "iqr" of its true values) or is multiplied by `fold`,
        from `start` (its median by default). A factor's levels are set against `start` (its reference by default).
        `at={"age": 60}` holds the covariates that it interacts with; the log ratio is averaged over the rows in any
        others. Quote the median, as a ratio's mean is pulled upwards.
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

    def test(self, terms: Any = None) -> pd.DataFrame:
        """Wald tests, each with its chi2, df and p. A Bayesian fit uses its posterior mean and covariance.

        A covariate's name, or none for them all, tests all its terms, its non-linear part and its interactions. A list
        of covariates, coefficients or interactions such as "x:group" tests those together.
        """
        return joint_tests(self._coefficients, terms)

    def table(
        self, names: Any = None, *, per: Any = None, labels: Mapping[str, str] | None = None, level: float = 0.95
    ) -> EffectsTable:
        """Naive and corrected effects with their counts, to print, or to `save` as Markdown, HTML, LaTeX or Excel.

        names: the covariates, by default all, with the true ones first.
        per: the step of every number, or a dict of steps by name; by default a round number near each one's sd.
        labels: the words to show for each name.
        """
        known, labels = tuple(shown_covariates(self.study)), {} if labels is None else labels
        if not isinstance(labels, Mapping):
            raise ModelError(f"`labels` is a dict, as in {{'sbp': 'Systolic pressure'}}, not {labels!r:.80}.")
        names = list(known if names is None else names if pd.api.types.is_list_like(names) else [names])
        steps = per if isinstance(per, Mapping) else dict.fromkeys(names, per)
        for name in (*names, *steps, *(name for name in labels if name not in self.study.variables)):
            one_of(name, known, "covariate")
        if not names:
            raise ModelError("There is no covariate to put in a table.")
        figures = effects(self._contrasts(level), self._naive_coefficients, {name: steps.get(name) for name in names})
        words = {name: str(label) for name, label in labels.items()}
        return for_publication(self.study, figures, words, Interval(level), self._intervals, self._is_corrected)

    def predict(
        self,
        new: Any = None,
        *,
        scale: str = "mean",
        readings: Mapping[str, Any] | None = None,
        groups: str = "fitted",
        draws: int | None = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """A summary for each row of `new`, or of the fit, from its measurements and never from its outcome.

        A column named after a true variable gives its exact value. The intervals carry the doubt about the true values
        as well as that about the parameters.

        scale: "mean" for the mean, probability or expected count, or the hazard relative to the average row's; "link"
            for the linear predictor; "outcome" for a new observation; "levels" for the chance of each ordinal level.
        readings: for a true variable, these rows' readings in long form.
        groups: "fitted" gives a group that the fit knows its own effect; "new" treats every group as new.
        """
        self._check_scale(scale)
        return self._predicting(new, readings, groups, draws).predict(scale, Interval(level))

    def survival(
        self,
        new: Any = None,
        times: Any = None,
        *,
        readings: Mapping[str, Any] | None = None,
        groups: str = "fitted",
        draws: int | None = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """The probability of no event by each time, indexed by row and time. The other arguments are `predict`'s."""
        return self._predicting(new, readings, groups, draws).survival(times, Interval(level))

    def describe(self) -> str:
        """The full account: the printout, with the models of the true values and any default priors."""
        return printout(self._sections())

    @property
    def _is_corrected(self) -> bool:
        return bool(self.study.variables or self.study.joint)

    def _view(self, study: Study) -> tuple[Study, Array | bool]:
        """The fitted study, or its replay on new rows, as the method sees it; and the rows that it can use."""
        return study, True

    @cached_property
    def _sampled(self) -> Sampled:
        return Sampled(self._view(self.study)[0], self._law)

    @cached_property
    def _population(self) -> Population:
        return Population(self.study, self._law)

    def _predicting(self, new: Any, readings: Any, groups: str, draws: int | None) -> Predicting:
        sampled = self._sampled
        if draws is not None:
            sampled = Sampled(sampled.study, self._law, draw_count(draws))
        return predicting(self.study, sampled, new, readings, groups, self._view)

    def _check_scale(self, scale: str) -> None:
        """Refuse a prediction that has no meaning under the method."""

    def _contrasts(self, level: float) -> Contrasts:
        return Contrasts(self._coefficients, self._spread, Interval(level))

    def _spread(self, name: str, measure: str) -> tuple[float | None, float]:
        if name in self.study.specification.moving:
            raise ModelError(f"{name!r} changes over time, so it has no one spread. Give `per` as a number.")
        if name in self.study.variables and self._is_corrected:
            members = self._population.members(name)
            return spread(members.values, members.usual, measure)
        values, weights = self._recorded(name), row_weights(self.study, 0, np.random.default_rng(0)).usual
        return spread(values[None, ~np.isnan(values)], weights[~np.isnan(values)], measure)

    def _recorded(self, name: str) -> Array:
        return self.study.scope.column(name)

    def _answer(self) -> Section:
        """The effects of the true values; or with none, any ratios, since those are not the coefficients."""
        names = shown_covariates(self.study)
        true = {*self.study.variables, *self.study.specification.moving}
        names = [name for name in names if name in true] or names * bool(self.study.family.ratio or self._is_corrected)
        try:
            figures = effects(self._contrasts(USUAL.level), self._naive_coefficients, dict.fromkeys(names))
        except DataError as error:
            return Section("Effects", [f"{error} Choose a step with ratio() or difference()."])
        return answer(self.study, figures, self._is_corrected)

    def __repr__(self) -> str:
        with computing():
            sections = self._sections()
        more = any(one.is_detail and (one.rows or one.sentences) for one in sections)
        return (
            printout([one for one in sections if not one.is_detail])
            + "\n\nFor the full account: describe(), or the command's --full." * more
        )

    def _repr_html_(self) -> str:
        with computing():
            return notebook(self._sections())
