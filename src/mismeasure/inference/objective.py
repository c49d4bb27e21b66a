"""What the search for a mode needs of the function that it climbs."""

from collections.abc import Sequence
from typing import Protocol

from mismeasure.arrays import Array


class ObjectiveAxes(Protocol):
    """The coordinates' number and names, and which are logs or logits, along which a step must be short."""

    @property
    def size(self) -> int: ...
    @property
    def names(self) -> Sequence[str]: ...
    @property
    def is_log(self) -> Array: ...
    @property
    def is_logit(self) -> Array: ...


class Objective(Protocol):
    """A log density with its gradient, computed by quadrature that can be made finer. `LogPosterior` is one."""

    @property
    def coordinates(self) -> ObjectiveAxes: ...

    @property
    def cost(self) -> float:
        """The work of one evaluation, in rough units of a row with one-dimensional quadrature."""

    def evaluate(self, points: Array, gradient: bool = True) -> tuple[Array, Array]:
        """The log density at each point, or -inf where it is impossible; and, if asked, its gradient."""

    def refine(self, points: Array, basis: Array, current: tuple[Array, Array] | None = None) -> bool:
        """Add nodes until more would not matter at `points`, and say whether any were added."""
