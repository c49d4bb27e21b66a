"""The outcome at a snapshot, with what its screens have in common."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr

from mismeasure.arrays import Array
from mismeasure.exceptions import MismeasureError
from mismeasure.model.description import Equation
from mismeasure.model.likelihoods import BreslowLikelihood
from mismeasure.model.likelihoods.base import State
from mismeasure.model.likelihoods.hazards import HazardsLikelihood
from mismeasure.model.likelihoods.risk_sets import RiskSets
from mismeasure.model.roles import Role
from mismeasure.study.study import Study
from mismeasure.widening.snapshot import Snapshot
from mismeasure.widening.statistics import score_test

ABSORBING = 0.5  # a leverage at which the true values can take up all the misfit, so that no score shows it
SMALL_DOUBT = 0.3
LEAST_SHARE = 0.1  # of a variance, below which a difference of two is lost in the error of the modes


@dataclass(frozen=True, eq=False)
class OutcomeScores:
    """By Fisher's identity, a row's score is the mean over its true values of its score given them."""

    snapshot: Snapshot

    @property
    def study(self) -> Study:
        return self.snapshot.study

    @property
    def drawn(self) -> dict[str, Array]:
        return self.snapshot.draws

    @cached_property
    def _read(self) -> list[str]:
        """The continuous variables whose own measurements say how much they vary, and leave them uncertain."""
        variables = (self.study.variables[name] for name in self.study.given)
        read = (v for v in variables if any(sample.observed.counts.any() for sample in v.samples))
        return [v.name for v in read if not v.levels and not v.error.law.assigned]

    @cached_property
    def conflict(self) -> float:
        """The chance that the outcome would pull some sd so far from where its measurements alone put it.

        A joint model absorbs a fault of the outcome into the spread of the true values or of their errors, and then
        looks right row by row. The two estimates' difference has the difference of their variances (Hausman's test).
        """
        joint, scores = self.snapshot, [0.0]
        for name in self._read:
            alone = Snapshot.of_variable(self.study, name, joint.drawn_for(self.study), joint.values)
            with suppress(MismeasureError):
                for own in (p.name for p in alone.target.coordinates.free if p.kind == "sd" and p.owner == name):
                    (with_outcome, variance), (without, larger) = joint.estimate(own), alone.estimate(own)
                    scores.append(abs(with_outcome - without) / np.sqrt(max(larger - variance, LEAST_SHARE * larger)))
        return float(2 * ndtr(-max(scores)) * max(len(self._read), 1))

    @cached_property
    def predictor(self) -> tuple[Array, State]:
        """A free baseline hazard is Breslow's estimate at each draw."""
        likelihood = self.study.outcome.likelihood
        eta, state = self.snapshot.predictor(self.study.table, self.study.outcome, self.drawn)
        if isinstance(likelihood, BreslowLikelihood):
            sets = self.risk_sets
            totals = sets.over_follow_up(sets.events / sets.over_risk_set(np.exp(eta)))
            state = likelihood.prepare({**state, "follow_up": np.log(totals + 1e-300) - state["log_hazard"]})
        return eta, state

    @cached_property
    def risk_sets(self) -> RiskSets:
        outcome = self.study.outcome
        assert isinstance(outcome.likelihood, HazardsLikelihood)
        return outcome.likelihood.risk_sets(np.asarray(outcome.response, float))

    @cached_property
    def derivatives(self) -> tuple[Array, Array]:
        """Of the log density in the predictor, as (draw, row)."""
        return self.study.outcome.likelihood.derivatives(*self.predictor)

    def test(self, scores: Array) -> tuple[float, float]:
        """`score_test`, for scores as (parameter, draw, row)."""
        seen = self.study.response.seen
        weights = self.study.survey.weights[seen] if self.study.survey else 1.0
        return score_test(weights * scores.mean(1)[:, seen], weights * self._fitted[:, seen])

    @cached_property
    def leverage(self) -> float:
        """The doubt that the true values leave in a row's predictor, against the noise of its outcome. A fault of the
        outcome's model reaches the correction in about this proportion, or with its square where it is small."""
        study, seen = self.study, self.study.response.seen
        rough = {name: np.tile(study.variables[name].guesses[name], (len(self.drawn[name]), 1)) for name in study.given}
        gaps = self.predictor[0] - self.snapshot.predictor(study.table, study.outcome, self.drawn | rough)[0]
        doubt = np.sqrt(np.nanmean((np.abs(self.derivatives[1]) * gaps**2)[:, seen]))
        return float(np.clip(doubt * min(doubt / SMALL_DOUBT, 1), 1e-3, 1))

    @cached_property
    def _fitted(self) -> Array:
        """The scores of the fitted parameters, or enough of them to take up what those could have absorbed."""
        (eta, state), slope, outcome = self.predictor, self.derivatives[0], self.study.outcome
        likelihood, columns = outcome.likelihood, () if outcome.design is None else outcome.design.T
        scores = [slope.mean(0) * column for column in (1.0, *columns)] + [(slope * eta).mean(0)]
        scores += [(slope * self.true(name)).mean(0) for name in self.study.given if name in outcome.variables]
        for name in (name for name, value in outcome.hyperparameters.items() if isinstance(value, str)):
            step = 1e-4 * state[name]
            moved = [likelihood.prepare({**state, name: state[name] + k * step}) for k in (-1, 1)]
            below, above = (likelihood.log_density(eta, at) + likelihood.constant(at) for at in moved)
            scores.append((above - below).mean(0))
        for equation in self.study.table.equations:
            scores += (
                self._of_gaussian(equation) if equation.role in (Role.EXPOSURE, Role.READING, Role.BERKSON) else []
            )
        return np.nan_to_num(np.array(scores))

    def true(self, name: str) -> Array:
        """A true variable's latent in each row."""
        return self.drawn[name][:, self.study.variables[name].units.codes]

    def _of_gaussian(self, equation: Equation) -> list[Array]:
        if not equation.likelihood.is_gaussian:
            return []
        eta, state = self.snapshot.predictor(self.study.table, equation, self.drawn)
        response = self.drawn[equation.response] if isinstance(equation.response, str) else equation.response
        pull = np.nan_to_num(state["precision"] * (response - eta))
        spread = np.nan_to_num(pull * (response - eta)) + state["scatter"] / state["sigma"] ** 2 - state["count"]
        sigma = equation.hyperparameters["sigma"]
        is_known = not isinstance(sigma, str) or (
            sigma in self.study.parameters and not self.study.parameters[sigma].is_free
        )
        return [spread.mean(0)] * (not is_known) + [pull.mean(0)] * bool(equation.coefficients)
