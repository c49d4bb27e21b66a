"""Counts of which a share are zero whatever their mean."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit, lambertw, logit

from mismeasure.arrays import Array, Numeric
from mismeasure.exceptions import ModelError
from mismeasure.model.likelihoods import Likelihood, PoissonLikelihood
from mismeasure.model.likelihoods.base import State, over_rows
from mismeasure.model.parameters import Parameter
from mismeasure.model.priors import BetaPrior, Prior
from mismeasure.study.families.base import Family, OutcomeModel
from mismeasure.study.families.counts.negative_binomial import DEFAULT_SIZE, NegativeBinomialLikelihood
from mismeasure.study.families.response import Response
from mismeasure.study.predictor.builder import Builder
from mismeasure.study.predictor.default_priors import Scale

DEFAULT_SHARE = BetaPrior(1.0, 1.0)
START_RANGE = (0.05, 0.9)  # of the share: at either end the likelihood is flat in its log odds


@dataclass(frozen=True, eq=False)
class ZeroInflatedLikelihood(Likelihood):
    """Zero with probability p, the `zero_share`, and otherwise a count with density f and mean exp(eta).

    With `marginal` that mean is exp(eta) / (1 - p), so that exp(eta) is the mean of all outcomes. The density is
    (1 - p) [f + p / (1 - p) if y is 0]. Its derivatives are those of log f, times the chance that f gave the outcome.
    """

    zero_share: Prior | float = DEFAULT_SHARE
    marginal: bool = False
    largest_step = 1.5
    log_scale = True

    def __post_init__(self) -> None:
        _require_some_counts(self.zero_share)

    @property
    @abstractmethod
    def counts(self) -> Likelihood:
        """The law f, whose `constant` is zero at y = 0."""

    def hyperparameters(self) -> tuple[Parameter, ...]:
        return (*self.counts.hyperparameters(), Parameter("zero_share", self.zero_share, "probability"))

    def columns(self, y: Array) -> dict[str, Array]:
        return self.counts.columns(y)

    def prepare(self, state: State) -> State:
        share = state["zero_share"]
        return {**state, "log_odds": np.where(state["y"] == 0, logit(share), -np.inf), "log_kept": np.log1p(-share)}

    def _log_mean(self, eta: Array, state: State) -> Array:
        return eta - state["log_kept"] if self.marginal else eta

    def _counted(self, log_mean: Array, state: State) -> Array:
        """The chance that each outcome is a count, and not an added zero."""
        return expit(self.counts.log_density(log_mean, state) - state["log_odds"])

    def log_density(self, eta: Array, state: State) -> Array:
        return np.logaddexp(self.counts.log_density(self._log_mean(eta, state), state), state["log_odds"])

    def constant(self, state: State) -> Numeric:
        return self.counts.constant(state) + state["log_kept"]

    def derivatives(self, eta: Array, state: State) -> tuple[Array, Array]:
        log_mean = self._log_mean(eta, state)
        counted, (slope, curvature) = self._counted(log_mean, state), self.counts.derivatives(log_mean, state)
        return counted * slope, counted * curvature + counted * (1 - counted) * slope * slope

    def statistics(self, eta: Array, state: State, names: tuple[str, ...]) -> dict[str, Array]:
        if not names:
            return {}
        log_mean = self._log_mean(eta, state)
        counted = self._counted(log_mean, state)
        own = self.counts.statistics(log_mean, state, tuple(name for name in names if name != "zero_share"))
        return {name: counted * own[name] if name in own else counted for name in names}

    def gradient(self, slope: Array, statistics: State, state: State) -> dict[str, Array]:
        scores = self.counts.gradient(slope, statistics, state) if "size" in statistics else {}
        if "zero_share" in statistics:
            share, counted = state["zero_share"], statistics["zero_share"]
            score = (1 - counted) / share + (self.marginal * slope - counted) / (1 - share)
            scores["zero_share"] = over_rows(score, state)
        return scores

    def inverse_link(self, eta: Array) -> Array:
        return np.exp(eta)

    def mean(self, eta: Array, state: State) -> Array:
        return np.exp(eta) if self.marginal else (1 - state["zero_share"]) * np.exp(eta)

    def simulate(self, eta: Array, state: State, rng: np.random.Generator) -> Array:
        counts = self.counts.simulate(self._log_mean(eta, state), state, rng)
        return counts * (rng.random(eta.shape) >= state["zero_share"])

    def working_response(self, columns: State) -> tuple[Array, Array]:
        """A zero weighs as much as the chance that it is a count."""
        y, share = columns["y"], _crude_share(columns["y"])
        working, precision = self.counts.working_response(columns)
        counted = np.clip(1 - share / max(np.mean(y == 0), share), START_RANGE[0], 1.0)
        return working + self.marginal * np.log1p(-share), np.where(y == 0, counted, 1.0) * precision

    def start(self, columns: State, residuals: Array) -> dict[str, Numeric]:
        y = columns["y"]
        own = self.counts.start({"y": y[y > 0]}, residuals[y > 0]) if y.any() else {}
        return own | {"zero_share": _crude_share(y)}


def _crude_share(y: Array) -> float:
    """By maximum likelihood, were all counts Poisson with one mean m. Those above zero average m / (1 - exp(-m))."""
    average = y[y > 0].mean() if y.any() else 1.0
    mean = average + lambertw(-average * np.exp(-average)).real if average > 1 else 0.0
    return float(np.clip(1 - y.mean() / mean if mean > 0 else 0.0, *START_RANGE))


def _require_some_counts(share: Prior | float) -> None:
    if share == 1:
        raise ModelError("'zero_share' must be below one, or every outcome would be zero.")


@dataclass(frozen=True, eq=False)
class ZeroInflatedPoissonLikelihood(ZeroInflatedLikelihood):
    """Zero with probability `zero_share`, and otherwise Poisson. With `marginal`, exp(eta) is the overall mean."""

    @cached_property
    def counts(self) -> Likelihood:
        return PoissonLikelihood()


@dataclass(frozen=True, eq=False)
class ZeroInflatedNegativeBinomialLikelihood(ZeroInflatedLikelihood):
    """Zero with probability `zero_share`, and otherwise negative binomial with this `size`."""

    size: Prior | float = DEFAULT_SIZE

    @cached_property
    def counts(self) -> Likelihood:
        return NegativeBinomialLikelihood(self.size)


@dataclass(frozen=True)
class ZeroInflatedFamily(Family):
    """exp(eta) is the mean of the counts, or with `marginal` that of all outcomes. Only the intercept differs."""

    marginal: bool = False

    ratio, is_discrete = "rate ratio", True

    def __post_init__(self) -> None:
        if not isinstance(self.marginal, bool | np.bool_):
            raise ModelError(f"`marginal` is True or False, not {self.marginal!r}.")

    def model(self, builder: Builder, response: Response, scale: Scale) -> OutcomeModel:
        _require_some_counts(builder.setting("zero_share"))
        return super().model(builder, response, scale)


@dataclass(frozen=True)
class ZeroInflatedPoisson(ZeroInflatedFamily):
    """Zero with probability `zero_share`, and otherwise Poisson. With `marginal`, exp(eta) is the overall mean."""

    name, title = "zero_inflated_poisson", "Zero-inflated Poisson regression"
    allows_frailty = True

    def likelihood(self, response: Response) -> Likelihood:
        return ZeroInflatedPoissonLikelihood(marginal=self.marginal)


@dataclass(frozen=True)
class ZeroInflatedNegativeBinomial(ZeroInflatedFamily):
    """Zero with probability `zero_share`, and otherwise negative binomial with a `size`."""

    name, title = "zero_inflated_negative_binomial", "Zero-inflated negative binomial regression"

    def likelihood(self, response: Response) -> Likelihood:
        return ZeroInflatedNegativeBinomialLikelihood(marginal=self.marginal)
