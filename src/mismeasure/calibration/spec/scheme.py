"""The structure of a calibration, and the names of its parameters."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from mismeasure.arrays import Array, Numeric

OCCASION_SD = "occasion_sd"
TRUE_SD, TRUE_MEAN, LEVEL = "true_sd[{}]".format, "true_mean[{}]".format, "level[{}]".format


@dataclass(frozen=True)
class Instrument:
    """A method with its options settled. The reference has no `parent`, and a constant variance no `typical` mean.

    `spread` is the standard deviation of its readings, which sets the scale of priors and numerical steps.
    """

    parent: str | None
    reader_effects: str
    readers: tuple[str, ...]
    baseline: str | None
    inherits: bool
    typical: float | None
    spread: float
    has_subject_effects: bool


@dataclass(frozen=True)
class Scheme:
    """`methods` starts with the reference, and lists parents before their children.

    `anchors` gives each substudy's method that is nearest the reference. `share` maps a name to the one that stands
    for it.
    """

    methods: Mapping[str, Instrument]
    anchors: Mapping[str, str]
    share: Mapping[str, str]
    has_occasions: bool

    @property
    def reference(self) -> str:
        return next(iter(self.methods))

    def shared(self, name: str) -> str:
        return self.share.get(name, name)

    def name(self, method: str, part: str) -> str:
        return self.shared(f"{method}~{part}")

    def effect(self, method: str, reader: str) -> str | None:
        """The name of a reader's effect, or None if it is zero."""
        instrument = self.methods[method]
        if instrument.reader_effects == "none" or reader in ("", instrument.baseline):
            return None
        return self.shared(f"{self.name(method, 'reader')}[{reader}]")

    def reader_sd(self, method: str) -> str:
        return self.shared(f"{self.name(method, 'reader')}_sd")

    @property
    def random_readers(self) -> dict[str, str]:
        """The name of each set of random reader effects, and a method that has them."""
        return {self.name(name, "reader"): name for name, one in self.methods.items() if one.reader_effects == "random"}

    def path(self, method: str) -> list[str]:
        """The methods from the reference, which is left out, down to this one."""
        parent = self.methods[method].parent
        return [] if parent is None else [*self.path(parent), method]

    def line(self, values: Mapping[str, Numeric], method: str) -> tuple[Numeric, Numeric]:
        """A and B such that the method's error-free value is A + B x, for a true value x."""
        intercept: Numeric = 0.0
        slope: Numeric = 1.0
        for step in self.path(method):
            own = values[self.name(step, "slope")]
            intercept, slope = values[self.name(step, "Intercept")] + own * intercept, own * slope
        return intercept, slope

    def true_mean(self, values: Mapping[str, Numeric], study: str) -> Array:
        intercept, slope = self.line(values, self.anchors[study])
        return np.asarray((values[self.shared(LEVEL(study))] - intercept) / slope)

    def inherited(self, readings: pd.DataFrame) -> Array:
        """For each reading, the parent's reader whose effect it inherits, or "".

        That is the only reader of the subject by the parent method; failing that, the reading's own reader, if the
        parent has them too.
        """
        result = np.full(len(readings), "", dtype=object)
        for method, instrument in self.methods.items():
            if instrument.inherits and instrument.parent is not None:
                rows = (readings["method"] == method).to_numpy()
                own, keys = readings[rows], ["study", "subject"]
                others = readings[(readings["method"] == instrument.parent) & (readings["subject"] != "")]
                only = others.drop_duplicates([*keys, "reader"]).drop_duplicates(keys, keep=False)
                found = own[keys].merge(only, how="left", on=keys)["reader"].to_numpy()
                same = np.where(own["reader"].isin(self.methods[instrument.parent].readers), own["reader"], "")
                result[rows] = np.where(pd.isna(found), same, found)
        return result
