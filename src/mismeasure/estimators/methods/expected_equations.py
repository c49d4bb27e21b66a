"""Expected estimating equations."""

from dataclasses import dataclass

import numpy as np

from mismeasure.estimators.optimise.maximum_likelihood import maximise
from mismeasure.estimators.two_stage.base import Stage, TwoStage
from mismeasure.estimators.two_stage.parts import empty_pieces
from mismeasure.estimators.variance.sandwich import second_stage
from mismeasure.estimators.variance.solution import Solution
from mismeasure.model.independence import IndependentUnits
from mismeasure.study.study import Study

NOTE = "Expected estimating equations: the outcome's score is averaged over the true values, given all the data."


@dataclass(frozen=True)
class EEE(TwoStage):
    """Solves sum_i E[score(y_i, x_i) | all of unit i's data] = 0, with the nuisance parameters by moments.

    By Fisher's identity that sum is the gradient of the unit integrals in the outcome's parameters.
    """

    name, title = "eee", "EEE"

    def solve(
        self, study: Study, nuisance: Solution, independent: IndependentUnits | None, rng: np.random.Generator
    ) -> Stage:
        maximum = maximise(study.model, nuisance.values | empty_pieces(study.model))
        solution = second_stage(maximum, nuisance, maximum.surface.holding, independent)
        return Stage(solution, int(study.response.seen.sum()), NOTE, {})
