"""Models put together from likelihoods and components."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from mismeasure.exceptions import ModelError
from mismeasure.model.assembly.builder import Assembly, Compiled, Part
from mismeasure.model.assembly.outcome import Outcome
from mismeasure.model.components import Component, FixedEffects, Intercept
from mismeasure.model.copy import CopyTargetLikelihood
from mismeasure.model.projector import LinearProjector
from mismeasure.options import CheckedConstructor


@dataclass(frozen=True, eq=False)
class LatentGaussianModel(CheckedConstructor):
    """A likelihood whose predictor is the offset, plus the components, plus the likelihood's copies.

    For several likelihoods give a dict by name, or a list (they are then named y1, y2, ...), and give the responses
    and any offsets in the same form. `components` is then one list for each likelihood, in that form too, or else a
    single list that spans the rows of them all, likelihood after likelihood.
    """

    likelihood: Any
    components: Any = ()
    projector: LinearProjector | None = None
    offset: Any = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if not self.targets():
            raise ModelError("A model needs at least one likelihood.")
        if not isinstance(self.projector, LinearProjector | None):
            raise ModelError("The third argument must be a LinearProjector; wrap a matrix as LinearProjector(matrix).")
        self.listed()

    def compile(self, y: Any) -> Compiled:
        """The description that the engine fits, for these responses."""
        targets, responses = self.targets(), self.each(y, "responses")
        offsets = [None] * len(targets) if self.offset is None else self.each(self.offset, "offsets")
        outcomes = [Outcome.bind(*arguments) for arguments in zip(targets, targets.values(), responses, offsets)]
        return Assembly(outcomes, self.listed(), self.projector).compile()

    def targets(self) -> dict[str, CopyTargetLikelihood]:
        given = self.likelihood
        if not isinstance(given, Mapping):
            given = {f"y{k}": one for k, one in enumerate(given, 1)} if isinstance(given, Sequence) else {"y": given}
        return {
            str(name): one if isinstance(one, CopyTargetLikelihood) else CopyTargetLikelihood(one)
            for name, one in given.items()
        }

    def each(self, given: Any, what: str) -> list[Any]:
        """One entry for each likelihood. A dict may leave out a likelihood that has no components or offset."""
        if not isinstance(self.likelihood, Mapping | Sequence):
            return [given]
        names = list(self.targets())
        if (
            isinstance(given, Mapping)
            and set(given) <= set(names)
            and (what != "responses" or len(given) == len(names))
        ):
            return [given.get(name) for name in names]
        if isinstance(given, Sequence) and len(given) == len(names):
            return list(given)
        raise ModelError(f"The likelihoods are {names}. Give their {what} as a dict with those keys, or as a list.")

    def listed(self) -> list[list[Part]]:
        """The components of each likelihood."""
        given = self.components if isinstance(self.components, Mapping | Sequence) else [self.components]
        if isinstance(given, Mapping) or any(isinstance(one, list | tuple) for one in given):
            groups = [one or [] for one in self.each(given, "components")]
        else:
            groups = [given] * len(self.targets())
        for group in groups:
            if not isinstance(group, Sequence) or not all(
                isinstance(one, Component | Intercept | FixedEffects) for one in group
            ):
                raise ModelError("`components` must list components, as in [Intercept(), IID(index)].")
            if len(set(group)) < len(group):
                raise ModelError("A component is listed twice. To add it a second time, use a Copy.")
        return [list(group) for group in groups]
