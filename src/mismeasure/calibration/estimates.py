"""A fitted scheme: all that is needed to calibrate further readings."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from mismeasure.arrays import Array
from mismeasure.calibration.model.laws import LawWriter
from mismeasure.calibration.spec.readings import in_order, number
from mismeasure.calibration.spec.scheme import Scheme
from mismeasure.exceptions import DataError, suggest
from mismeasure.study.data.columns import as_numbered

LISTED = 5


@dataclass(frozen=True, eq=False)
class Estimates:
    """`draws` are joint draws of every parameter, fixed ones and the effects of random readers included."""

    scheme: Scheme
    draws: Mapping[str, Array]

    @property
    def count(self) -> int:
        return len(next(iter(self.draws.values())))

    def admit(self, readings: pd.DataFrame) -> pd.DataFrame:
        """The readings with their subjects numbered as "unit", and their "inherited" readers; or a refusal."""
        methods = self.scheme.methods
        readings = readings.assign(method=_as_known(readings["method"], methods))
        readers = {reader for method in methods.values() for reader in method.readers}
        readings = readings.assign(reader=_as_known(readings["reader"], readers))
        if unknown := [name for name in readings["method"].unique() if name not in methods]:
            raise DataError(f"The calibration has no method {_listed(unknown)}. {suggest(unknown[0], methods)}")
        for method, rows in readings.groupby("method", sort=False):
            self._check_readers(method, rows["reader"].unique())
        return readings.assign(unit=number(readings, "subject"), inherited=self.scheme.inherited(readings))

    def _check_readers(self, method: str, readers: Array) -> None:
        instrument = self.scheme.methods[method]
        if "" in readers and (len(instrument.readers) > 1 or instrument.reader_effects == "random"):
            raise DataError(
                f"Some readings by {method!r} have no reader. Give each its reader, or name the one `reader`."
            )
        unknown = [reader for reader in readers if reader and reader not in instrument.readers]
        if unknown and instrument.reader_effects == "fixed":
            raise DataError(
                f"The calibration has no reader {_listed(unknown)} of {method!r}, whose readers are "
                f"{', '.join(instrument.readers)}. Add their readings to a substudy, or fit with readers='random'."
            )

    def writer(self, readings: pd.DataFrame, prefix: str = "") -> LawWriter:
        """For admitted readings. The effects of random readers who were not in the calibration become latents."""
        unseen: dict[str, tuple[str, ...]] = {}
        for method, rows in readings.groupby("method", sort=False):
            instrument, stem = self.scheme.methods[method], self.scheme.name(method, "reader")
            strangers = set(rows["reader"].unique()) - set(instrument.readers)
            if strangers and instrument.reader_effects == "random":
                unseen[stem] = in_order([*unseen.get(stem, ()), *strangers])
        return LawWriter(self.scheme, unseen, [name for name, draws in self.draws.items() if not draws.any()], prefix)

    def effect(self, method: str, reader: str) -> tuple[Array, Array]:
        """Draws of a reader's effect, and of the variance that is left in it: all of it, for a new random reader."""
        name, zeros = self.scheme.effect(method, reader), np.zeros(self.count)
        if name is None or name in self.draws:
            return self.draws.get(name or "", zeros), zeros
        return zeros, self.draws[self.scheme.reader_sd(method)] ** 2


def _as_known(labels: pd.Series, known: Collection[str]) -> pd.Series:
    """One table may hold a label as the text "01", and another as the number 1."""
    given, names = tuple(labels.unique()), tuple(known)
    by_number = dict(zip(as_numbered(names), names))
    return labels.map(
        {
            label: label if label in known else by_number.get(number, label)
            for label, number in zip(given, as_numbered(given))
        }
    )


def _listed(names: list[str]) -> str:
    return ", ".join(map(repr, names[:LISTED])) + ", ..." * (len(names) > LISTED)
