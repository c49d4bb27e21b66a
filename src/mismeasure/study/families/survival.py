"""What the families of times to an event share."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from mismeasure.arrays import Array
from mismeasure.exceptions import DataError, ModelError
from mismeasure.study.data.frames import not_binary
from mismeasure.study.families.base import Family
from mismeasure.study.families.response import Response
from mismeasure.study.predictor.default_priors import Scale


@dataclass(frozen=True)
class SurvivalFamily(Family):
    """Proportional hazards for `Surv(time, event)` or `Surv(entry, time, event)`.

    frailty: whether each row's log hazard has a normal effect of its own, whose sd is "sd(frailty)".
    """

    frailty: bool = field(default=False, kw_only=True)

    ratio = "hazard ratio"
    is_survival, allows_frailty = True, True
    extrapolates: ClassVar[bool] = True  # whether it has a hazard beyond the longest follow-up

    def check(self, response: Response) -> None:
        refuse, y, seen, label = response.frame.refuse, response.y, response.seen, response.label
        refuse(y <= 0, f"The time in {label} is not positive", "Remove those rows, or give them a short follow-up.")
        remedy = "Code an event as 1 and censoring as 0, or write a test such as Surv(t, status == 2)."
        refuse(seen & not_binary(response.event), f"The event indicator in {label} is not 0 or 1", remedy)
        late, remedy = seen & ((response.entry < 0) | (response.entry >= y)), "The order is Surv(entry, exit, event)."
        refuse(late, f"The entry in {label} is negative or not before the exit", remedy)
        super().check(response)

    def scale(self, response: Response) -> Scale:
        """With half an event added, as for a count."""
        if not (events := self.events(response)):
            raise DataError(f"The outcome {response.label} has no events, so nothing can be estimated.")
        return Scale(float(np.log((events + 0.5) / response.seen.sum()) - response.offsets[response.seen].mean()))

    @property
    def has_frailty(self) -> bool:
        if not isinstance(self.frailty, bool):
            raise ModelError(f"`frailty` is True, for a normal effect in each row, or False; not {self.frailty!r}.")
        return self.frailty

    def has_known_noise(self, response: Response, stated: Collection[str]) -> bool:
        return False

    def linear_response(self, response: Response) -> Array:
        return np.where(response.seen, response.event, np.nan)

    def events(self, response: Response) -> float:
        return float(response.event[response.seen].sum())
