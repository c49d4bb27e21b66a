"""Values that are known only to lie below a limit."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mismeasure.arrays import Array
from mismeasure.exceptions import DataError
from mismeasure.study.checks.identification import Identification
from mismeasure.study.checks.known_errors import check_limits
from mismeasure.study.covariates.measurements.base import Measurement
from mismeasure.study.covariates.observations import Observations
from mismeasure.study.covariates.part import StandIn
from mismeasure.study.covariates.reader import Reader
from mismeasure.study.covariates.variable import Variable
from mismeasure.study.data.frames import Frame

LEAST_MISPLACED = 5


@dataclass(frozen=True, eq=False)
class Limit:
    """A number or a column, and the column that flags the values below it. A cell such as "<0.2" needs neither."""

    limit: float | str | None
    flag: str | None
    may_be_absent: bool  # whether an empty cell can be a reading that was not taken

    def read(self, frame: Frame, name: str) -> tuple[Array, Array]:
        """A column's values, with the limit in place of each that is below it, and which those are."""
        flag, written, limit = self.flag, frame.written_limits(name), frame.number_or_column(self.limit)
        below = frame.marked_below(name) | (flag is not None and frame.binary(flag) == 1)
        values = frame.numbers(name, ignore=below)
        if flag is None:
            below |= values < limit
            self._refuse_ambiguous(frame, name, below, np.isnan(values) & ~below, values == limit)
        else:
            problem = f"Column {flag!r} is empty beside a value of {name!r} that is not above its limit"
            frame.refuse(frame.empty(flag) & (values <= limit), problem, "Say in each whether it is below the limit.")
        values = np.where(below, np.where(np.isnan(written), limit, written), values)
        frame.refuse(below & np.isnan(values), f"{name!r} is flagged but has no limit", "Give `limit` for those rows.")
        if flag is not None and below.any():
            self._refuse_misplaced(frame, name, np.where(below, np.nan, values), values[below].min())
        return values, below

    def _refuse_misplaced(self, frame: Frame, name: str, values: Array, limit: float) -> None:
        """A few values may be reported from under the least limit, but not most of them, and not all of them at it."""
        detected = ~np.isnan(values)
        under = values < limit if (values > limit).any() else detected
        if under.sum() > max(detected.sum() / 2, LEAST_MISPLACED):
            remedy = (
                f"Check that {self.flag!r} is true where a value is below its limit, and that the two share a scale."
            )
            frame.refuse(under, f"Column {name!r} is at or under every limit and yet not flagged", remedy)

    def _refuse_ambiguous(self, frame: Frame, name: str, below: Array, empty: Array, at_limit: Array) -> None:
        remedy = "Say which cells are below the limit: give `flag`, or write them as '<0.2'."
        if not (self.may_be_absent and below.any()):
            frame.refuse(empty, f"Column {name!r} is empty, which may mean missing or below the limit,", remedy)
        if not below.any() and at_limit.sum() > 1:
            frame.refuse(at_limit, f"Column {name!r} equals its limit, which may be a substitute,", remedy)


def refuse_undetected(name: str, observed: Observations, flags: tuple[str, ...]) -> None:
    if observed.is_direct.any() and np.isnan(observed.known).all() and observed.readings.below.all():
        check = f", or check that {flags[0]!r} is true only below the limit" if flags else ""
        raise DataError(f"{name!r} is below its limit wherever it was measured. Remove it from the formula{check}.")


@dataclass(frozen=True, eq=False)
class CensoredColumn(Measurement):
    """The variable's own column, which is exact except where it lies between `lower` and `limit`."""

    limit: float | str | None = None
    flag: str | None = None
    lower: float | str | None = None

    reads_own_column = True

    @property
    def flags(self) -> tuple[str, ...]:
        return (self.flag,) if self.flag else ()

    def gather(self, reader: Reader, observed: Observations) -> Observations:
        frame, name = reader.frame, reader.name
        if name not in frame:
            return observed

        def usable(option: Any) -> Any:
            """New rows that give the true value need no flag or limit."""
            return None if reader.is_replay and isinstance(option, str) and option not in frame else option

        values, below = Limit(usable(self.limit), usable(self.flag), may_be_absent=False).read(frame, name)
        values = reader.scaled(frame, values, f"Column {name!r}, or its limit,")
        limit, floor = (np.where(below, one, np.nan) for one in (values, frame.number_or_column(usable(self.lower))))
        if reader.coding.is_log:
            floor = np.log(np.where(floor > 0, floor, np.nan))
        frame.refuse(floor >= limit, f"`lower` is not below the limit of {name!r}", "Correct one of them.")
        return replace(observed, exact=np.where(below, np.nan, values), limit=limit, floor=floor)

    def check_observed(self, name: str, observed: Observations) -> None:
        refuse_undetected(name, observed, self.flags)
        if self.limit is None and not self.flag and np.isnan(observed.limit).all():
            raise DataError(
                f"Nothing says which values of {name!r} are censored. Give `limit`, or write cells as '<0.2'."
            )

    def check(self, identification: Identification, variable: Variable) -> None:
        check_limits(identification, variable)

    def stand_in(self, variable: Variable) -> StandIn:
        return StandIn(np.fmax(variable.observed.exact, variable.observed.limit), f"{variable.name} as recorded")

    def describe(self, variable: Variable) -> str:
        return f"{variable.name} is exact unless it is below a limit"
