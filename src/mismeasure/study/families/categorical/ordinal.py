"""Proportional-odds regression, for an outcome whose levels have an order."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
from scipy.special import expit, logit

from mismeasure.arrays import Array, Numeric
from mismeasure.exceptions import DataError, ModelError
from mismeasure.model.default_priors import level_prior
from mismeasure.model.likelihoods import Likelihood
from mismeasure.model.likelihoods.base import State, refuse_rows, weighted
from mismeasure.model.parameters import Parameter
from mismeasure.model.priors import Prior
from mismeasure.study import limits
from mismeasure.study.data.columns import Coded, recode, spell
from mismeasure.study.data.text import parse_numbers
from mismeasure.study.families.base import Family, OutcomeModel
from mismeasure.study.families.response import Response, scores_of
from mismeasure.study.formula.expressions import Expression
from mismeasure.study.formula.model_matrix import INTERCEPT
from mismeasure.study.formula.scope import Scope
from mismeasure.study.predictor.builder import Builder
from mismeasure.study.predictor.default_priors import Scale

MOST_LEVELS = 100


@dataclass(frozen=True, eq=False)
class OrdinalLikelihood(Likelihood):
    """P(y <= levels[k - 1]) = expit(`cut[k]` - eta). The cuts stand in for an intercept.

    `levels` are the rising values that y can take, and `cuts` has a prior or a number for each but the last. With l and
    u the cuts on either side of y, its probability is expit(u - eta) expit(eta - l) (1 - exp(l - u)).
    """

    levels: Sequence[float]
    cuts: Sequence[Prior | float] | None = None
    largest_step = 1.5
    log_scale = True
    has_level = is_rising = True

    def __post_init__(self) -> None:
        is_listed = np.ndim(self.levels) == 1 and all(isinstance(level, Real) for level in self.levels)
        if not (is_listed and len(self.levels) > 1 and (np.diff(self.levels) > 0).all()):
            raise ModelError(f"`levels` lists the outcome's values, two or more and rising, not {self.levels!r:.80}.")
        if self.cuts is not None and not (np.iterable(self.cuts) and len(self.cuts) == len(self.names)):
            raise ModelError(f"`cuts` lists a prior or a number for each of the {len(self.levels) - 1} cuts.")

    @property
    def names(self) -> list[str]:
        return [f"cut[{k}]" for k in range(1, len(self.levels))]

    @property
    def placeholder(self) -> float:
        return float(self.levels[0])

    def hyperparameters(self) -> tuple[Parameter, ...]:
        even = logit(np.arange(1, len(self.levels)) / len(self.levels))
        priors = [level_prior(centre, 1.0) for centre in even] if self.cuts is None else self.cuts
        return tuple(Parameter(name, prior) for name, prior in zip(self.names, priors))

    def columns(self, y: Array) -> dict[str, Array]:
        refuse_rows(~np.isnan(y) & ~np.isin(y, self.levels), "An ordinal outcome must be one of its `levels`")
        return {"y": y, "rank": np.where(np.isnan(y), 0, np.searchsorted(self.levels, y))}

    def _edges(self, state: State) -> Array:
        """The cuts along the last axis, between minus and plus infinity."""
        return np.concatenate(np.broadcast_arrays(-np.inf, *(state[name] for name in self.names), np.inf), axis=-1)

    def prepare(self, state: State) -> State:
        edges, rank = self._edges(state), state["rank"]
        log_width = np.log(-np.expm1(-np.diff(edges)))
        return {**state, "lower": edges[..., rank], "upper": edges[..., rank + 1], "log_width": log_width[..., rank]}

    def log_density(self, eta: Array, state: State) -> Array:
        return -_softplus(eta - state["upper"]) - _softplus(state["lower"] - eta)

    def constant(self, state: State) -> Numeric:
        return state["log_width"]

    def derivatives(self, eta: Array, state: State) -> tuple[Array, Array]:
        below, above = expit(state["lower"] - eta), expit(eta - state["upper"])
        return below - above, below * (below - 1) + above * (above - 1)

    def statistics(self, eta: Array, state: State, names: tuple[str, ...]) -> dict[str, Array]:
        return {"above": expit(eta - state["upper"])} if names else {}

    def gradient(self, slope: Array, statistics: State, state: State) -> dict[str, Array]:
        """Moving both of a row's cuts is as moving eta back, so their scores sum to minus the slope."""
        upper = statistics["above"] + np.exp(state["lower"] - state["upper"] - state["log_width"])
        rank, cuts = np.broadcast_to(state["rank"], slope.shape[-1])[:, None], np.arange(len(self.names))
        scores = weighted(upper, state) @ (rank == cuts) - weighted(slope + upper, state) @ (rank == cuts + 1)
        return {name: scores[..., k, None] for k, name in enumerate(self.names)}

    def chances(self, eta: Array, state: State) -> Iterator[Array]:
        """The probability of each level in turn."""
        below = np.zeros(())
        for name in self.names:
            up_to = expit(state[name] - eta)
            yield up_to - below
            below = up_to
        yield 1 - below

    def mean(self, eta: Array, state: State) -> Array:
        return np.asarray(sum(level * chance for level, chance in zip(self.levels, self.chances(eta, state))))

    def simulate(self, eta: Array, state: State, rng: np.random.Generator) -> Array:
        latent = eta + rng.logistic(size=eta.shape)
        return np.asarray(self.levels, float)[sum(latent > state[name] for name in self.names)]

    def require_estimable(self, y: Array) -> None:
        if len(y) and len(absent := np.setdiff1d(self.levels, y)):
            raise DataError(f"No row that is fitted has the ordinal level {absent[0]:g}, so its cuts have no place.")

    def crude_cuts(self, y: Array) -> Array:
        """Those of a predictor that is zero, with half an outcome added to each level."""
        counts = np.bincount(np.searchsorted(self.levels, y), minlength=len(self.levels)) + 0.5
        return logit(counts.cumsum()[:-1] / counts.sum())

    def working_response(self, columns: State) -> tuple[Array, Array]:
        """One step of Fisher's scoring from a predictor of zero."""
        up_to = np.r_[0, expit(self.crude_cuts(columns["y"])), 1]
        scores = up_to[:-1] + up_to[1:] - 1
        information = np.diff(up_to) @ scores**2
        return scores[columns["rank"]] / information, np.full(len(columns["y"]), information)

    def start(self, columns: State, residuals: Array) -> dict[str, Numeric]:
        """The working response has mean zero, so the residuals' mean is minus that of the predictor."""
        return dict(zip(self.names, self.crude_cuts(columns["y"]) - residuals.mean()))


def _softplus(x: Array) -> Array:
    return np.maximum(x, 0) + np.log1p(np.exp(-np.minimum(np.abs(x), 700.0)))  # NumPy is slow where it underflows


@dataclass(frozen=True)
class Ordinal(Family):
    """P(y <= level k) = expit(`cut[k]` - eta), so a coefficient above zero favours the higher levels.

    order: the outcome's labels from lowest to highest. Numbers and an ordered categorical need none.
    """

    order: Sequence[Any] | None = None

    name, title, ratio = "ordinal", "Ordinal regression with proportional odds", "odds ratio"
    is_discrete, has_intercept, centres_columns = True, False, False

    def __post_init__(self) -> None:
        if self.order is not None:
            is_list = np.iterable(self.order) and not isinstance(self.order, str | set | dict)
            order = tuple(np.asarray(self.order, object).tolist()) if is_list else ()
            if len(order) < 2 or not all(isinstance(x, str | Real) for x in order) or len(set(order)) < len(order):
                raise ModelError(f"`order` lists two or more labels, each once, lowest first; not {self.order!r:.80}.")
            object.__setattr__(self, "order", order)

    def labels(self, scope: Scope, outcome: Expression) -> tuple[Any, ...]:
        found = scope.categories(outcome)
        limits.within(len(found.levels), MOST_LEVELS, "levels of an ordinal outcome", "Group them, or use 'student'.")
        if self.order is not None:
            scope.codes(outcome, tuple(self.order))
            positions = recode(Coded(np.arange(len(found.levels)), found.levels), tuple(self.order))
            return tuple(self.order[k] for k in np.sort(positions))
        if found.origin == "number":
            scope.column(outcome)  # read as numbers, so that a code for a missing value is refused
        elif isinstance(outcome, str) and _is_only_sorted(found) and not scope.frame.is_ordered(outcome):
            raise DataError(
                f"The order of the labels of {outcome!r} is not known: {', '.join(found.words[:10])}. List them from "
                "lowest to highest, as in family=Ordinal(['low', 'middle', 'high']), or use an ordered categorical."
            )
        return found.levels

    def likelihood(self, response: Response) -> OrdinalLikelihood:
        return OrdinalLikelihood(tuple(scores_of(response.labels)))

    def check(self, response: Response) -> None:
        self.check_offset(response)

    def scale(self, response: Response) -> Scale:
        response.require_spread(response.y)
        return Scale(-float(response.offsets[response.seen].mean()))

    def levels(self, builder: Builder, response: Response) -> dict[str, Array]:
        return {INTERCEPT.name: np.ones(len(response.y))}

    def model(self, builder: Builder, response: Response, scale: Scale) -> OutcomeModel:
        """A cut's default prior is about its crude value, at the means of the columns."""
        likelihood, centring = self.likelihood(response), {name: -mean for name, mean in scale.centring.items()}
        for parameter, cut in zip(likelihood.hyperparameters(), likelihood.crude_cuts(response.y[response.seen])):
            builder.declare(replace(parameter, prior=level_prior(cut - scale.level, 1.0), centring=centring))
        priors = [builder.parameters[name].prior for name in likelihood.names]
        fixed = [prior for prior in priors if not isinstance(prior, Prior)]
        if (np.diff(fixed) <= 0).any():
            raise ModelError("The cuts that `priors` fixes must rise with their number.")
        return OutcomeModel(likelihood, response.y, dict(zip(likelihood.names, likelihood.names)))

    def has_known_noise(self, response: Response, stated: Collection[str]) -> bool:
        return False

    def describe(self, response: Response) -> Iterator[str]:
        order = " < ".join(map(spell, response.labels))
        yield f"The outcome's levels are {order}. An odds ratio is that of a higher level."


def _is_only_sorted(found: Coded) -> bool:
    """Whether the labels are words in the alphabetical order that they get when nobody gives them one."""
    return bool(np.isnan(parse_numbers(found.words)).any()) and found.words == sorted(found.words)
