"""What the methods share that estimate the measurements' parameters first and the outcome's second."""

from abc import abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np

from mismeasure.estimators.method import Estimate, Method, at_least
from mismeasure.estimators.parallel import generator
from mismeasure.estimators.two_stage.nuisance import estimate_nuisance, has_open_berkson
from mismeasure.estimators.two_stage.selection import chosen_on_outcome
from mismeasure.estimators.variance.bootstrap import bootstrap
from mismeasure.estimators.variance.sandwich import sandwich
from mismeasure.estimators.variance.solution import Solution
from mismeasure.model.independence import IndependentUnits
from mismeasure.study.formula.parser import parse_terms
from mismeasure.study.spec.specification import one_of
from mismeasure.study.study import Study


class Stage(NamedTuple):
    """The outcome's estimates, with the count of rows behind them and an account of the method."""

    solution: Solution
    rows: int
    note: str
    details: dict[str, Any]


@dataclass(frozen=True)
class TwoStage(Method):
    """se: "sandwich", or "bootstrap", which is the default once `resamples` is given. Either counts the error of the
        first stage.
    anchor: in a mixture with one reading, instrument and surrogate, what serves as the third measurement of L: the
        "surrogate", or the "outcome", which is unstable when the effect is weak.
    """

    se: str | None = field(default=None, kw_only=True)
    resamples: int | None = field(default=None, kw_only=True)
    anchor: str = field(default="surrogate", kw_only=True)
    usual_resamples: ClassVar[int] = 200

    def __post_init__(self) -> None:
        one_of("sandwich" if self.se is None else self.se, ("sandwich", "bootstrap"), "`se`")
        one_of(self.anchor, ("surrogate", "outcome"), "anchor")
        at_least(self._resamples, 10, "resamples")

    @property
    def _resamples(self) -> int:
        return self.usual_resamples if self.resamples is None else self.resamples

    @property
    def _bootstraps(self) -> bool:
        return self.resamples is not None if self.se is None else self.se == "bootstrap"

    @abstractmethod
    def solve(
        self, study: Study, nuisance: Solution, independent: IndependentUnits | None, rng: np.random.Generator
    ) -> Stage:
        """The second stage. It has an influence for each of the `independent` units, if there are any."""

    def check(self, study: Study) -> None:
        self.require_identified(study)
        outcomes = study.specification.outcomes
        for name, variable in study.variables.items():
            error = variable.error
            if name in outcomes:
                self.refuse(f"it corrects covariates, and {name!r} is the outcome")
            terms = {c for text in error.indirect.values() if text for c in parse_terms(text).covariates}
            if terms.union([error.differential or ""]).intersection(outcomes):
                self.refuse(f"the error of {name!r} depends on the outcome")
            if has_open_berkson(study, variable) and not error.surrogates:
                self.refuse(f"only the outcome's own scatter tells the size of the Berkson error of {name!r}")
            if self._bootstraps and error.readings is not None and error.by is None and not study.survey:
                reason = f"its bootstrap needs `by` to say whose the readings of {name!r} are"
                self.refuse(reason, f"{type(self).__name__}(se='sandwich'), or give `by`")

    def estimate(self, study: Study, seed: int | None = None) -> Estimate:
        self.check(study)
        independent, count = self.units(study)
        if chosen := chosen_on_outcome(study, independent.labels[study.table.name], study.variables):
            self.refuse(f"which rows have {chosen} depends on the outcome, and its first stage takes them as typical")
        solution, stage = self._both(study, None if self._bootstraps else independent, generator(seed, 0))
        details = stage.details
        if not self._bootstraps:
            covariance, degrees, units = sandwich(study, solution.influence, count)
            how = f"the sandwich over {units}"
        else:
            covariance, failures = bootstrap(study, independent, self._refit, solution.names, self._resamples, seed)
            degrees = study.survey.degrees if study.survey else count - 1
            kind = "sets of replicate weights" if study.survey else f"bootstrap resamples of {count:,} units"
            how = f"{self._resamples:,} {kind}, of which {len(failures)} failed"
            details = details | {"failures": failures}
        notes = (stage.note, f"Standard errors count the estimation of the measurements' parameters, by {how}.")
        return Estimate.of(solution, study.model, covariance, degrees, stage.rows, notes, details)

    def _both(
        self, study: Study, independent: IndependentUnits | None, rng: np.random.Generator
    ) -> tuple[Solution, Stage]:
        nuisance = estimate_nuisance(study, independent, self.anchor)
        stage = self.solve(study, nuisance, independent, rng)
        return stage.solution.joined(nuisance.only(~np.isin(nuisance.names, stage.solution.names))), stage

    def _refit(self, study: Study, rng: np.random.Generator) -> Solution:
        return self._both(study, None, rng)[0]
