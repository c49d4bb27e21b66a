"""The methods that `Fit` and `InlaResult` share."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from mismeasure.analysis.arguments import generator, whole
from mismeasure.analysis.assess.loo import Loo, leave_one_out
from mismeasure.analysis.export.draws import Draws, Imputer, to_arviz
from mismeasure.analysis.latent import densities
from mismeasure.analysis.latent.combinations import combination_draws
from mismeasure.analysis.latent.contents import Contents
from mismeasure.analysis.latent.predictors import Criterion, FittedDraws, require_conditional
from mismeasure.exceptions import ModelError
from mismeasure.results.core import PosteriorResult
from mismeasure.results.intervals import Interval
from mismeasure.results.sampling import summarise_draws

LEAST_DRAWS, MOST_DRAWS = 64, 65_536
PREDICTOR = "linear_predictor"


def draw_count(draws: int | None) -> int | None:
    return None if draws is None else whole(draws, "draws", LEAST_DRAWS, MOST_DRAWS)


class LatentResult(PosteriorResult):
    """Where a method takes `draws`, it rests on that many evenly spread ones: by default, as many as are quick."""

    seed: int | None = None

    @property
    @abstractmethod
    def _contents(self) -> Contents: ...

    @property
    def _imputer(self) -> Imputer:
        return None

    def marginal(self, name: str, at: Any = None) -> pd.DataFrame:
        """A posterior density, as the columns `value` and `density`.

        `name` is a parameter. With the label `at` of one value, it is a true variable, an effect or "linear_predictor".
        """
        contents, parameters = self._contents, self.posterior.reported
        if at is None and name in parameters:
            return densities.of_parameter(self.posterior, name)
        if name == PREDICTOR and name not in contents.latents:
            outcome, row = contents.row(at)
            return densities.of_draws(next(self._fitted.predictors(outcome, np.array([row]), False))[1])
        if name in parameters and name not in contents.latents:
            raise ModelError(f"{name!r} is one parameter, so it takes no `at`.")
        values = contents.latent(name, [*parameters, PREDICTOR])
        if at is None:
            raise ModelError(f"{name!r} has many values. Say which, as in marginal({name!r}, at={values.example}).")
        return densities.of_latent(self.posterior, values, values.position(at))

    def linear_predictor(self, *, draws: int | None = None, level: float = 0.95) -> pd.DataFrame:
        """Each row's predictor, with its offset, given all the data. Rows with no outcome have one too."""
        return self._by_row(False, draws, Interval(level))

    def fitted(self, *, draws: int | None = None, level: float = 0.95) -> pd.DataFrame:
        """What each row's predictor implies: its mean, the probability in one trial, or the multiple of the hazard."""
        return self._by_row(True, draws, Interval(level))

    def combination(self, weights: Mapping[str, Any], *, draws: int | None = None, level: float = 0.95) -> pd.DataFrame:
        """A summary of the weighted sum {"a": 1, "b": -1} of parameters and latent values.

        The weights of an effect or a true variable are a list with one for each value, or a dict by label.
        """
        found = combination_draws(self.posterior, self._contents, [weights], draw_count(draws))
        return Interval(level).table(summarise_draws(found, Interval(level)), pd.Index(["combination"]))

    def combinations(self, named: Mapping[Any, Any], *, draws: int | None = None, level: float = 0.95) -> pd.DataFrame:
        """A row for each `combination` in a dict, all from the same draws."""
        if not isinstance(named, Mapping) or not named:
            raise ModelError("`combinations` takes a dict from a name to the weights of a combination.")
        found = combination_draws(self.posterior, self._contents, list(named.values()), draw_count(draws))
        return Interval(level).table(summarise_draws(found, Interval(level)), pd.Index(list(named)))

    def draws(self, n: int = 4000, *, seed: Any = None, include: Iterable[str] = ()) -> pd.DataFrame:
        """Joint posterior draws, a column for each parameter, and for each entry of the true variables and random
        effects named in `include`. With no `seed`, the fit's own is used."""
        rng = self._generator(seed)
        return Draws(self._contents, self.posterior, whole(n, "n", 1), rng, self._imputer).table(include)

    def to_arviz(
        self, draws: int | None = None, *, seed: Any = None, include: Iterable[str] = (), pointwise: bool = True
    ) -> Any:
        """`draws` for ArviZ, as an InferenceData or a DataTree according to its version, with the observed outcomes.

        Unless `pointwise` is false, it also holds each row's log likelihood and replicated outcomes.
        """
        return to_arviz(self._contents, self.posterior, draws, self._generator(seed), include, pointwise, self._imputer)

    def loo(self, *, draws: int | None = None, refits: int = 10) -> Loo:
        """Leave-one-out prediction of each outcome, with its true values and random effects integrated out.

        Up to `refits` rows that are too influential for importance sampling are left out by fitting again.
        """
        return leave_one_out(self._contents, self.posterior, draw_count(draws), whole(refits, "refits", 0))

    def waic(self, *, draws: int | None = None) -> Criterion:
        """The widely applicable information criterion, given every true value and random effect."""
        fitted = self._scoring("WAIC", draws)
        return Criterion("WAIC", self._contents.joined([fitted.waic(one) for one in self._contents.outcomes]))

    def dic(self, *, draws: int | None = None) -> Criterion:
        """The deviance information criterion, given every true value and random effect."""
        fitted = self._scoring("DIC", draws)
        return Criterion("DIC", self._contents.joined([fitted.dic(one) for one in self._contents.outcomes]))

    def _scoring(self, name: str, draws: int | None) -> FittedDraws:
        require_conditional(name, self.posterior, self._contents.outcomes)
        return self._fitted_by(draws)

    @cached_property
    def _fitted(self) -> FittedDraws:
        return FittedDraws(self.posterior, self._contents.outcomes, None)

    def _fitted_by(self, draws: int | None) -> FittedDraws:
        return (
            self._fitted if draws is None else FittedDraws(self.posterior, self._contents.outcomes, draw_count(draws))
        )

    def _by_row(self, is_mean: bool, draws: int | None, interval: Interval) -> pd.DataFrame:
        contents, fitted = self._contents, self._fitted_by(draws)
        return contents.joined([fitted.summary(outcome, is_mean, interval) for outcome in contents.outcomes])

    def _generator(self, seed: Any) -> np.random.Generator:
        return generator(self.seed if seed is None else seed)
