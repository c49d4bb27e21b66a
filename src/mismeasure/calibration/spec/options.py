"""What a caller may say about one method."""

import math
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

from mismeasure.exceptions import ModelError
from mismeasure.options import checked_options

CHOICES: dict[str, tuple[Any, ...]] = {
    "readers": ("fixed", "random", "none"),
    "variance": ("constant", "power"),
    "subject_effects": ("auto", True, False),
    "inherit_readers": (True, False),
}


@dataclass(frozen=True)
class MethodOptions:
    """None leaves an option to `calibrate`'s argument of the same name, or to the design.

    With `inherit_readers`, a method's line acts on its parent's value including the effect of the parent's reader.
    That reader is the subject's only one by the parent method; failing that the reading's own reader, if the parent
    has them; failing that the baseline.
    """

    against: str | None = None
    readers: str | None = None
    baseline: Any = None
    inherit_readers: bool = False
    variance: str | None = None
    typical: float | None = None
    subject_effects: bool | str | None = None

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            value = getattr(self, name)
            if value is not None and not (isinstance(value, str | bool) and value in choices):
                raise ModelError(f"`{name}` must be one of {', '.join(map(repr, choices))}, not {value!r}.")
        if self.typical is not None and not (isinstance(self.typical, Real) and 0 < self.typical < math.inf):
            raise ModelError(f"`typical` must be a positive number, not {self.typical!r}.")

    def over(self, defaults: "MethodOptions") -> "MethodOptions":
        return replace(defaults, **{name: value for name, value in vars(self).items() if value is not None})


DEFAULTS = MethodOptions(readers="fixed", variance="constant", subject_effects="auto")


@checked_options
def Method(
    *,
    against: str | None = None,
    readers: str | None = None,
    baseline: Any = None,
    inherit_readers: bool = False,
    variance: str | None = None,
    typical: float | None = None,
    subject_effects: bool | str | None = None,
) -> MethodOptions:
    """One method's own options, for `calibrate(methods={name: Method(...)})`.

    `against` is the method on whose error-free value its intercept and slope act. `baseline` is the fixed reader whose
    effect is zero. With `inherit_readers`, that error-free value includes the effect of the other method's reader.
    The rest override `calibrate`'s arguments.
    """
    return MethodOptions(**locals())
