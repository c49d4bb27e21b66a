"""What the engine asks of a likelihood."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, TypeAlias

import numpy as np

from mismeasure.arrays import Array, Numeric
from mismeasure.exceptions import DataError, ModelError
from mismeasure.model.parameters import Parameter
from mismeasure.options import CheckedConstructor

State: TypeAlias = Mapping[str, Any]  # arrays, and whatever else a likelihood prepares
SAMPLING_WEIGHT = "sampling weight"  # in the state that `gradient` gets, under a survey design

# Each shortcut, and the methods from which it is worked out. Overriding one of those brings back its general form.
_FOLLOWS_FROM = {
    "derivatives": ("log_density",),
    "simulate": ("log_density",),
    "statistics": ("log_density", "constant"),
    "gradient": ("log_density", "constant"),
    "is_gaussian": ("log_density", "constant", "prepare"),
}


class IncompleteLikelihoodError(ModelError, NotImplementedError):
    """A call needs an optional method that the likelihood lacks."""


class Likelihood(CheckedConstructor, ABC):
    """The law of a response given its predictor `eta`, row by row.

    A subclass needs only `log_density`; derivatives then come from finite differences. Rows run along the last axis of
    every array, and all arrays broadcast against `eta`. `state` holds the columns, with the response as "y", and each
    hyperparameter under its own name.

    A subclass that changes the density does not inherit what was worked out from its parent's: see `_FOLLOWS_FROM`.
    """

    largest_step: ClassVar[float] = np.inf  # the longest move of eta over which the curvature can be trusted
    log_scale: ClassVar[bool] = False  # whether eta is the log of a mean, of odds or of a hazard, and so has no units
    is_gaussian: ClassVar[bool] = False  # whether the engine may use the Gaussian's closed forms for the density
    row_hyperparameter: ClassVar[str] = ""  # one that has a value for each row, which the engine finds for itself
    is_rising: ClassVar[bool] = False  # whether each of its hyperparameters must exceed the one before
    has_level: ClassVar[bool] = False  # whether its hyperparameters stand in for an intercept

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)

        def depth(name: str) -> int:
            return next(k for k, owner in enumerate(cls.__mro__) if name in vars(owner))

        stale = [name for name, sources in _FOLLOWS_FROM.items() if min(map(depth, sources)) < depth(name)]
        if depth("prepare") < min(depth("statistics"), depth("gradient")):  # either may answer for a new `prepare`
            stale += ["statistics", "gradient"]
        for name in stale:
            setattr(cls, name, vars(Likelihood)[name])

    def hyperparameters(self) -> tuple[Parameter, ...]:
        return ()

    def hyperparameters_for(self, unit: float) -> tuple[Parameter, ...]:
        """With any default prior that follows the scale of the response, of which `unit` is the rough spread."""
        return self.hyperparameters()

    @property
    def placeholder(self) -> Numeric:
        """A response that any row could have, to stand in where one is about to be predicted."""
        return 0.0

    def centring(self, observed: State) -> dict[str, float]:
        """Weights of hyperparameters that, added to the intercept, make it free of the response's units."""
        return {}

    def lacks(self, observed: State) -> str | None:
        """What these rows lack, if they can give no estimate."""
        return None

    def columns(self, y: Array) -> dict[str, Array]:
        """Checked data with one entry a row. NaN in `y` marks a row that was not observed."""
        return {"y": y}

    def prepare(self, state: State) -> State:
        """The state, with whatever is worth computing once for many values of eta."""
        return state

    @abstractmethod
    def log_density(self, eta: Array, state: State) -> Array:
        """log p(y | eta), less `constant`. A new array, which the caller may overwrite."""

    def constant(self, state: State) -> Numeric:
        """The part of the log density that is free of eta."""
        return 0.0

    def derivatives(self, eta: Array, state: State) -> tuple[Array, Array]:
        """First and second derivatives of the log density in eta."""
        step = 1e-4 * (1 + np.abs(eta))
        below, centre, above = (self.log_density(eta + k * step, state) for k in (-1, 0, 1))
        return (above - below) / (2 * step), (above - 2 * centre + below) / step**2

    def statistics(self, eta: Array, state: State, names: tuple[str, ...]) -> dict[str, Array]:
        """Functions of eta whose posterior means `gradient` needs: here, the score of each named hyperparameter."""
        scores = {}
        for name in names:
            step = 1e-5 * (np.abs(state[name]) + 1e-3)
            moved = [self.prepare({**state, name: state[name] + k * step}) for k in (-1, 1)]
            below, above = (self.log_density(eta, at) + self.constant(at) for at in moved)
            scores[name] = (above - below) / (2 * step)
        return scores

    def gradient(self, slope: Array, statistics: State, state: State) -> dict[str, Array]:
        """Each hyperparameter's score, summed by `over_rows`, from posterior means: `slope` is that
        of the first derivative in eta."""
        return {name: over_rows(score, state) for name, score in statistics.items()}

    def inverse_link(self, eta: Array) -> Array:
        """What eta stands for: the mean of one trial, or the multiple of the baseline hazard."""
        raise IncompleteLikelihoodError(
            f"{type(self).__name__} does not say what its mean is. Give it a method inverse_link(eta), or ask for "
            "the linear predictor."
        )

    def mean(self, eta: Array, state: State) -> Array:
        """The mean outcome, of one trial. It differs from `inverse_link` where it depends on a hyperparameter."""
        return self.inverse_link(eta)

    def simulate(self, eta: Array, state: State, rng: np.random.Generator) -> Array:
        """A new response for each entry of eta, which has the axes (draw, row)."""
        raise IncompleteLikelihoodError(
            f"{type(self).__name__} cannot be simulated. For new outcomes, give it a method simulate(eta, state, rng)."
        )

    def unbounded_below(self, y: Array) -> dict[str, Array]:
        """For a vector of hyperparameters, which entries have their maximum likelihood at minus infinity."""
        return {}

    def bound_together(self, rows: int) -> Array | None:
        """Where rows are not independent for all that they share no value, a number for each such set; else -1."""
        return None

    def require_estimable(self, y: Array) -> None:
        """Refuse observed responses that leave the hyperparameters with no mode."""
        return None

    def working_response(self, columns: State) -> tuple[Array, Array]:
        """A rough value of eta for each row and its precision, to start the optimiser."""
        return np.zeros_like(columns["y"]), np.ones_like(columns["y"])

    def start(self, columns: State, residuals: Array) -> dict[str, Numeric]:
        """First guesses of hyperparameters, given the residuals of the working response."""
        return {}


def weighted(scores: Array, state: State) -> Array:
    return scores * state[SAMPLING_WEIGHT] if SAMPLING_WEIGHT in state else scores


def over_rows(scores: Array, state: State) -> Array:
    """The total of the rows' scores, each times any sampling weight. It keeps its axis."""
    return weighted(scores, state).sum(-1, keepdims=True)


def per_row(values: Numeric, rows: int, name: str) -> Array:
    """A number or a column, as one float a row."""
    array = np.asarray(values, dtype=float)
    if array.shape not in ((), (rows,)):
        raise DataError(f"{name} has shape {array.shape}, but the response has {rows} rows.")
    return np.broadcast_to(array, rows)


def refuse_rows(bad: Array, problem: str) -> None:
    """Raise a DataError that lists the first bad rows, by position from zero."""
    if bad.any():
        rows = np.flatnonzero(bad)
        listed = ", ".join(map(str, rows[:5])) + (", ..." if len(rows) > 5 else "")
        raise DataError(f"{problem}: {len(rows)} row{'s' * (len(rows) > 1)} (position {listed}).")
