"""What a study asks of the family of its outcome."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from mismeasure.arrays import Array
from mismeasure.exceptions import DataError, ModelError
from mismeasure.model.likelihoods import (
    Likelihood,
)
from mismeasure.options import CheckedConstructor
from mismeasure.study.families.response import Response
from mismeasure.study.formula.expressions import Expression
from mismeasure.study.formula.scope import Scope
from mismeasure.study.predictor.builder import Builder
from mismeasure.study.predictor.default_priors import Scale

WIDEST_OFFSET = 40.0  # a ratio of 1e17 between two rows' exposures


class OutcomeModel(NamedTuple):
    """All of the outcome's equation but its predictor."""

    likelihood: Likelihood
    response: Array | str
    hyperparameters: Mapping[str, Any]


@dataclass(frozen=True)
class Family(CheckedConstructor, ABC):
    """A kind of outcome. A subclass needs only `likelihood`; its fields, if it is a dataclass, are saved with a fit.

    name: by which `family=` knows a built-in one.
    title: of the printout.
    ratio: what exp(coefficient) is called. With None, coefficients are differences on the outcome's own scale.
    is_discrete: whether outcomes are whole numbers.
    """

    name: ClassVar[str] = ""
    title: ClassVar[str] = "Regression"
    ratio: ClassVar[str | None] = None
    is_discrete: ClassVar[bool] = False
    is_survival: ClassVar[bool] = False
    options: ClassVar[tuple[str, ...]] = ()  # those it takes of "trials", "strata" and "pieces"
    has_intercept: ClassVar[bool] = True  # false where its own parameters stand in for one
    centres_columns: ClassVar[bool] = True  # if so, whether they apply at the columns' means, and not at zero
    may_be_mismeasured: ClassVar[bool] = False
    may_be_misclassified: ClassVar[bool] = False
    allows_frailty: ClassVar[bool] = False  # whether its shape can tell a random effect for each row from its noise

    @abstractmethod
    def likelihood(self, response: Response) -> Likelihood:
        """The law of these rows' outcomes. Its `hyperparameters` become parameters of the fit, under their names."""

    @property
    def label(self) -> str:
        return self.name or type(self).__name__

    @property
    def is_centred(self) -> bool:
        """Whether the predictor is zero at the columns' means."""
        return False

    @property
    def meaning(self) -> str:
        """Of the coefficients."""
        return f"log {self.ratio}s" if self.ratio else "differences in the mean"

    @property
    def has_frailty(self) -> bool:
        """Whether each row's predictor has a normal effect of its own."""
        return False

    def labels(self, scope: Scope, outcome: Expression) -> tuple[Any, ...]:
        """The levels in their order, if the outcome is read as levels and not as numbers."""
        return ()

    def check(self, response: Response) -> None:
        """Refuse outcomes that the family cannot have, by `response.refuse`. New rows may have no outcome at all."""
        if self.is_discrete:
            y, remedy = (
                response.y,
                "Give counts; for a rate use `offset`, and for a proportion its successes and `trials`.",
            )
            response.refuse(y < 0, "is negative", "A count cannot be. Leave an unknown outcome empty.")
            response.refuse(y > np.floor(y), "is not a whole number", remedy)
        self.check_offset(response)

    def check_offset(self, response: Response) -> None:
        offset = response.offsets[response.seen]
        if self.ratio and len(offset) and np.ptp(offset) > WIDEST_OFFSET:
            raise DataError(
                f"The offset runs from {offset.min():.4g} to {offset.max():.4g}, but it is added on the log scale. "
                "For a time or a population at risk, give its logarithm, as in offset='log(years)'."
            )

    def scale(self, response: Response) -> Scale:
        """The predictor's crude level and unit, which the default priors follow. A `ratio` implies a log link."""
        y, offset = response.y[response.seen], response.offsets[response.seen]
        if self.ratio:
            if not y.sum() > 0:
                raise DataError(f"The outcome {response.label} has no events, so nothing can be estimated.")
            return Scale(float(np.log((y.sum() + 0.5 * self.is_discrete) / len(y)) - offset.mean()))
        response.require_spread(response.y - response.offsets)
        return Scale(float(np.mean(y - offset)), float(np.std(y - offset)))

    def levels(self, builder: Builder, response: Response) -> dict[str, Array]:
        """Without `has_intercept`, indicators of the sets of rows that have a level of their own."""
        return {}

    def strata(self, builder: Builder, response: Response) -> Array | None:
        """If rows are compared only within strata, the number of each row's, or -1 where that says nothing."""
        return None

    def model(self, builder: Builder, response: Response, scale: Scale) -> OutcomeModel:
        """Declare the family's own parameters."""
        likelihood = self.likelihood(response)
        names = [builder.declare(parameter) for parameter in likelihood.hyperparameters_for(scale.unit)]
        for name in names:
            if builder.is_zero(name) and builder.parameters[name].kind in ("sd", "positive", "shape"):
                raise ModelError(f"{name!r} must be above zero.")
        return OutcomeModel(likelihood, response.y, dict(zip(names, names)))

    def has_known_noise(self, response: Response, stated: Collection[str]) -> bool:
        """Whether an outcome's scatter about its mean is known, so that any more of it measures something else."""
        own = self.likelihood(response).hyperparameters()
        return all(parameter.name in stated or not parameter.is_free for parameter in own)

    def linear_response(self, response: Response) -> Array:
        """One number a row, whose covariance with a measurement is proportional to that with the true value."""
        return response.y if self.ratio else response.y - response.offsets

    def events(self, response: Response) -> float | None:
        """How many there were, if the printout should count them."""
        return None

    def describe(self, response: Response) -> Iterator[str]:
        """Sentences for the head of the printout."""
        yield from ()
