"""Cox regression."""

from dataclasses import dataclass
from numbers import Integral

from mismeasure.arrays import Array
from mismeasure.exceptions import ModelError
from mismeasure.model.likelihoods import Likelihood
from mismeasure.model.parameters import Parameter
from mismeasure.model.roles import Role
from mismeasure.study import limits
from mismeasure.study.families.base import OutcomeModel
from mismeasure.study.families.baseline import Baseline, learn_baseline
from mismeasure.study.families.response import Response
from mismeasure.study.families.survival import SurvivalFamily
from mismeasure.study.predictor.builder import Builder
from mismeasure.study.predictor.default_priors import Scale


@dataclass(frozen=True)
class Cox(SurvivalFamily):
    """A baseline hazard with so many constant `pieces` in each stratum, times exp(eta)."""

    pieces: int | None = None

    name, title = "cox", "Cox regression"
    options, has_intercept, extrapolates = ("strata", "pieces"), False, False

    def __post_init__(self) -> None:
        if self.pieces is not None:
            if not isinstance(self.pieces, Integral) or self.pieces < 1:
                raise ModelError(f"`pieces` must be a positive whole number, not {self.pieces!r}.")
            limits.within(self.pieces, limits.BASELINE_PIECES, "pieces of the baseline hazard")

    def likelihood(self, response: Response) -> Likelihood:
        return learn_baseline(response, self.pieces).likelihood(response)[0]

    def _baseline(self, builder: Builder, response: Response) -> Baseline:
        return builder.learn("baseline", lambda: learn_baseline(response, self.pieces))

    def levels(self, builder: Builder, response: Response) -> dict[str, Array]:
        return self._baseline(builder, response).indicators(response.frame)

    def model(self, builder: Builder, response: Response, scale: Scale) -> OutcomeModel:
        baseline = self._baseline(builder, response)
        with builder.writing(Role.BASELINE):
            names = [
                builder.declare(Parameter(name, prior, start=prior.mean)) for name, prior in baseline.priors.items()
            ]
        return OutcomeModel(*baseline.likelihood(response), {"baseline": tuple(names)})
