"""Scaled copies of a component in a likelihood's predictor."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from mismeasure.arrays import Numeric
from mismeasure.exceptions import ModelError
from mismeasure.model.components import Component
from mismeasure.model.components.base import as_numbers
from mismeasure.model.components.effect import Keys
from mismeasure.model.likelihoods import Likelihood
from mismeasure.model.likelihoods.base import refuse_rows
from mismeasure.model.parameters import Parameter
from mismeasure.model.priors import Prior
from mismeasure.options import CheckedConstructor


@dataclass(frozen=True, eq=False)
class Copy(CheckedConstructor):
    """Adds beta * weights * component[index] to the predictor of its likelihood.

    `beta` is a number or a prior; left out, its prior follows the scales of the predictor and the component. It is
    reported under the component's name, or `name`. `index` holds each row's level, by default the component's own,
    or its coordinates for a Matern field. So do `replicate` and `group`, if the component has them. With `same_as`,
    another Copy in any likelihood of the model, the two share that one's coefficient.
    """

    component: Component
    beta: Prior | float | None = None
    _: KW_ONLY
    index: Any = None
    replicate: Any = None
    group: Any = None
    weights: Numeric = 1.0
    name: str | None = None
    same_as: "Copy | None" = None

    def __post_init__(self) -> None:
        if not isinstance(self.component, Component):
            raise ModelError(f"Copy takes a latent component, such as MEC or IID, not {type(self.component).__name__}.")
        refuse_rows(
            ~np.isfinite(as_numbers(self.weights, "A Copy's weights")), "A Copy's weights are empty or infinite"
        )
        if self.same_as is not None and not (isinstance(self.same_as, Copy) and self.beta is self.name is None):
            raise ModelError("`same_as` takes another Copy, which sets the coefficient: give no `beta` or `name` here.")
        if self.beta is not None:
            Parameter("beta", self.beta)
        for role in ("replicate", "group"):
            if getattr(self, role) is not None and role not in self.component.copy_keys:
                raise ModelError(f"A Copy takes `{role}` only if its component has one.")

    @property
    def leader(self) -> "Copy":
        """The Copy whose coefficient it has: itself, unless it shares one."""
        return self if self.same_as is None else self.same_as.leader

    @property
    def keys(self) -> Keys:
        own = self.component.copy_keys
        copies = {role: key if getattr(self, role) is None else getattr(self, role) for role, key in own.items()}
        return Keys(self.component.key if self.index is None else self.index, copies)

    @property
    def typical_factor(self) -> float:
        """The root mean square of what is known to multiply the component."""
        known = 1.0 if (beta := self.leader.beta) is None or isinstance(beta, Prior) else beta
        return float(np.sqrt(np.mean(np.square(known * np.asarray(self.weights, dtype=float))))) or 1.0


@dataclass(frozen=True, eq=False, init=False)
class CopyTargetLikelihood(CheckedConstructor):
    """A likelihood whose predictor receives copies. A component that it copies is not also added to it unscaled."""

    likelihood: Likelihood
    copies: tuple[Copy, ...]

    def __init__(self, likelihood: Likelihood, *copies: Copy | Sequence[Copy]) -> None:
        flat = tuple(copy for given in copies for copy in (given if isinstance(given, list | tuple) else [given]))
        if not isinstance(likelihood, Likelihood):
            raise ModelError(f"Expected a likelihood, such as GaussianLikelihood(), not {likelihood!r}.")
        if not all(isinstance(copy, Copy) for copy in flat):
            raise ModelError("CopyTargetLikelihood takes a likelihood, then one or more Copy objects.")
        object.__setattr__(self, "likelihood", likelihood)
        object.__setattr__(self, "copies", flat)
