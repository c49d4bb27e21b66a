"""Cox regression."""

from dataclasses import dataclass, field, replace
from numbers import Integral

import numpy as np

from mismeasure.arrays import Array
from mismeasure.exceptions import ModelError
from mismeasure.model.default_priors import level_prior
from mismeasure.model.likelihoods import BreslowLikelihood, Likelihood
from mismeasure.model.parameters import Parameter
from mismeasure.model.roles import Role
from mismeasure.study import limits
from mismeasure.study.families.base import OutcomeModel
from mismeasure.study.families.baseline import Baseline, learn_baseline
from mismeasure.study.families.response import Response
from mismeasure.study.families.strata import Strata, learn_strata
from mismeasure.study.families.survival import SurvivalFamily
from mismeasure.study.families.ties import tied
from mismeasure.study.predictor.builder import Builder
from mismeasure.study.predictor.default_priors import Scale

AUTO = "auto"


@dataclass(frozen=True)
class Cox(SurvivalFamily):
    """A baseline hazard in each stratum, times exp(eta).

    pieces: with None the baseline is left free, as in the partial likelihood. Otherwise it has so many constant pieces
        in each stratum, which are parameters; "auto" chooses their number by the events.
    ties: "breslow" or "efron", for events at the same time under a free baseline.
    format_1: for fits saved in that format, which keep their figures. Times that differ only by rounding stay apart,
        and relative hazards have the columns' means taken off twice.
    """

    pieces: int | str | None = None
    ties: str = "breslow"
    format_1: bool = field(default=False, kw_only=True, repr=False)

    name, title = "cox", "Cox regression"
    options, has_intercept, extrapolates = ("strata", "pieces"), False, False

    def __post_init__(self) -> None:
        if self.ties not in ("breslow", "efron"):
            raise ModelError(f"`ties` must be 'breslow' or 'efron', not {self.ties!r}.")
        if self.ties == "efron" and self.pieces is not None:
            raise ModelError("Efron's rule for ties belongs to the free baseline. Leave out `pieces`.")
        if self.pieces not in (None, AUTO):
            if not isinstance(self.pieces, Integral) or self.pieces < 1:
                raise ModelError(f"`pieces` must be a positive whole number or 'auto', not {self.pieces!r}.")
            limits.within(int(self.pieces), limits.BASELINE_PIECES, "pieces of the baseline hazard")

    @property
    def is_centred(self) -> bool:
        return not self.format_1

    def likelihood(self, response: Response) -> Likelihood:
        response = self._tied(response)
        if self.pieces is None:
            return self._free(learn_strata(response), response)
        return self._pieces(response).likelihood(response)[0]

    def levels(self, builder: Builder, response: Response) -> dict[str, Array]:
        return {"the baseline hazard": np.ones(len(response.y))}

    def strata(self, builder: Builder, response: Response) -> Array:
        return self._strata(builder, response).of(response.frame)

    def model(self, builder: Builder, response: Response, scale: Scale) -> OutcomeModel:
        response = self._tied(response)
        with builder.writing(Role.BASELINE):
            if self.pieces is not None:
                baseline: Baseline = builder.learn("baseline", lambda: self._pieces(response))
                names = [builder.declare(Parameter(k, prior, start=prior.mean)) for k, prior in baseline.priors.items()]
                return OutcomeModel(*baseline.likelihood(response), {"baseline": tuple(names)})
            strata = self._strata(builder, response)
            likelihood = self._free(strata, response)
            if not response.shares_values:
                return OutcomeModel(likelihood, response.y, {"baseline": 0.0})
            # Values that many rows share can stand in for a baseline's level, so that it must be integrated over.
            labels, level = strata.with_own_level(np.asarray(likelihood.stratum))
            names = [builder.declare(Parameter(f"baseline[{k}]", level_prior(0.0, 1.0), start=0.0)) for k in labels]
        return OutcomeModel(replace(likelihood, level=level), response.y, {"baseline": tuple(names)})

    def _strata(self, builder: Builder, response: Response) -> Strata:
        return builder.learn("strata with events", lambda: learn_strata(response))

    def _pieces(self, response: Response) -> Baseline:
        return learn_baseline(response, None if isinstance(self.pieces, str) else self.pieces)

    def _tied(self, response: Response) -> Response:
        entry, time = (response.entry, response.y) if self.format_1 else tied(response.entry, response.y)
        return replace(response, entry=entry, y=time)

    def _free(self, strata: Strata, response: Response) -> BreslowLikelihood:
        stratum, efron = strata.numbered(response), self.ties == "efron"
        return BreslowLikelihood(stratum, event=response.event, entry=response.entry, efron=efron)
