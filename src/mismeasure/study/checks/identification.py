"""The size of an error must come from the design, a number or an explicit prior. Default priors never supply it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import NoReturn

import numpy as np

from mismeasure.arrays import Array
from mismeasure.exceptions import ModelError
from mismeasure.model.parameters import Parameter
from mismeasure.study.predictor.units import Units


class UnidentifiedError(ModelError):
    """`reason` says which parameter nothing identifies, and why, as a clause."""

    reason = ""


@dataclass(frozen=True, eq=False)
class Identification:
    """What a law or a measurement may ask of the rest of the study when it checks itself.

    `stated` names the parameters whose prior or value the caller gave, and `assumed` those given in `priors`. The rows
    `seen` have an outcome, whose noise may be known. `weights` has a survey's, by table. `claimed` lists the units
    whose unexplained spread in the outcome already measures some variance.
    """

    parameters: Mapping[str, Parameter]
    stated: Collection[str]
    assumed: Collection[str]
    outcomes: Collection[str]
    covariates: Collection[str]
    seen: Array
    has_known_noise: bool
    weights: Mapping[str, Array]
    claimed: list[Units] = field(default_factory=list)

    def is_open(self, name: str) -> bool:
        """Whether the parameter exists and has a default prior."""
        return name in self.parameters and name not in self.stated

    def sampled(self, units: Units, chosen: Array) -> tuple[Array, float]:
        """The weight of each chosen unit, which may repeat, and how many equally weighted units they are worth."""
        weights = self.weights.get(units.name, np.ones(units.rows))
        distinct = weights[np.unique(chosen)]
        return weights[chosen], float(distinct.sum() ** 2 / (distinct @ distinct))

    def outcome_measures(self, units: Units) -> bool:
        """Whether the outcome can tell a variance between these units from its own noise, and no other variance has
        taken that role. It then takes it."""
        is_repeated = np.bincount(units.codes[self.seen]).max() > 1
        is_taken = any(other.rows == units.rows and units.index_into(other) is not None for other in self.claimed)
        self.claimed.append(units)
        return not is_taken and (is_repeated or self.has_known_noise)

    @staticmethod
    def refuse(name: str, cause: str, *remedies: str) -> NoReturn:
        ways = "; ".join((*remedies, f"or state what you know of it, as priors={{{name!r}: ...}}"))
        error = UnidentifiedError(
            f"Nothing identifies {name!r}: {cause}, so only its default prior would decide it. To mend this, {ways}."
        )
        error.reason = f"nothing identifies {name!r}: {cause}"
        raise error
