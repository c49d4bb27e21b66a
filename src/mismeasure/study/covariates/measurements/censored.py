"""Values that are known only to lie below or above a limit."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mismeasure.arrays import Array
from mismeasure.exceptions import DataError
from mismeasure.study.checks.identification import Identification
from mismeasure.study.checks.known_errors import check_limits
from mismeasure.study.covariates.measurements.base import Measurement
from mismeasure.study.covariates.observations import ABOVE, BELOW, Observations
from mismeasure.study.covariates.part import StandIn
from mismeasure.study.covariates.reader import Reader
from mismeasure.study.covariates.variable import Variable
from mismeasure.study.data.frames import Frame

LEAST_MISPLACED = 5


@dataclass(frozen=True, eq=False)
class Limits:
    """The lower `limit` and the upper one, `above`, are numbers or columns, and `flag` marks the values beyond them.

    A cell such as "<0.2" or ">200" needs none of these.
    """

    limit: float | str | None
    above: float | str | None
    flag: str | None
    may_be_absent: bool  # whether an empty cell can be a reading that was not taken

    def read(self, frame: Frame, name: str) -> tuple[Array, Array]:
        """A column's values, with the limit in place of each that is censored, and the side on which each lies."""
        flag, written = self.flag, frame.written_limits(name)
        limit, top = frame.number_or_column(self.limit), frame.number_or_column(self.above)
        frame.refuse(limit >= top, f"The `limit` of {name!r} is not under `above`", "Correct one of them.")
        below, above = frame.marked_below(name), frame.marked_above(name)
        flagged = np.zeros(frame.rows, dtype=bool) if flag is None else frame.binary(flag) == 1
        values = frame.numbers(name, ignore=below | above | flagged)
        if self.above is not None:
            above |= flagged & ~below & (np.isnan(limit) & ~np.isnan(top) | (frame.numbers_among(name) >= top))
        below |= flagged & ~above
        if flag is not None and (self.limit is None or (flagged & above).any()):
            problem = f"Column {flag!r} is empty beside a value of {name!r} that is not below `above`"
            frame.refuse(frame.empty(flag) & (values >= top), problem, "Say in each whether it is above the limit.")
            self._refuse_misplaced(frame, name, values, np.fmax(written, top)[above], ABOVE)
        else:
            above |= values >= top
        if flag is None:
            below |= values < limit
            self._refuse_ambiguous(frame, name, below, above, np.isnan(values) & ~below & ~above, values == limit)
        else:
            problem = f"Column {flag!r} is empty beside a value of {name!r} that is not above its limit"
            frame.refuse(frame.empty(flag) & (values <= limit), problem, "Say in each whether it is below the limit.")
        bounds = np.where(np.isnan(written), np.where(above, top, limit), written)
        for censored, option in ((below, "limit"), (above, "above")):
            problem = f"{name!r} is flagged but has no limit"
            frame.refuse(censored & np.isnan(bounds), problem, f"Give `{option}` for those rows.")
        if flag is not None:
            self._refuse_misplaced(frame, name, values, bounds[below], BELOW)
        return np.where(below | above, bounds, values), BELOW * below + ABOVE * above

    def _refuse_misplaced(self, frame: Frame, name: str, values: Array, limits: Array, side: int) -> None:
        """A few values may be reported from beyond the farthest limit, but not most, and not all of them at it."""
        if not len(limits):
            return
        detected, excess = ~np.isnan(values), side * values - (side * limits).max()
        beyond = excess > 0 if (excess < 0).any() else detected
        if beyond.sum() > max(detected.sum() / 2, LEAST_MISPLACED):
            place, word = ("under", "below") if side == BELOW else ("over", "above")
            remedy = (
                f"Check that {self.flag!r} is true where a value is {word} its limit, and that the two share a scale."
            )
            frame.refuse(beyond, f"Column {name!r} is at or {place} every limit and yet not flagged", remedy)

    def _refuse_ambiguous(
        self, frame: Frame, name: str, below: Array, above: Array, empty: Array, at_limit: Array
    ) -> None:
        """An empty cell may be a non-detect. With an upper limit alone, it is missing if others are shown above it."""
        remedy = "Say which cells are below the limit: give `flag`, or write them as '<0.2'."
        if self.limit is None and not below.any() and (self.above is not None or above.any()):
            problem = f"Column {name!r} is empty, which may mean missing or above the limit,"
            frame.refuse(empty & ~above.any(), problem, "Give `flag`, or write those above it as '>200'.")
        elif not (self.may_be_absent and below.any()):
            frame.refuse(empty, f"Column {name!r} is empty, which may mean missing or below the limit,", remedy)
        if not below.any() and at_limit.sum() > 1:
            frame.refuse(at_limit, f"Column {name!r} equals its limit, which may be a substitute,", remedy)


def refuse_undetected(name: str, observed: Observations, flags: tuple[str, ...]) -> None:
    if observed.is_direct.any() and np.isnan(observed.known).all() and observed.readings.censored.all():
        sides = [word for word, side in (("below", BELOW), ("above", ABOVE)) if len(observed.beside_limits(side)[1])]
        where = " or ".join(sides)
        check = f", or check that {flags[0]!r} is true only {where} the limit" if flags else ""
        raise DataError(f"{name!r} is {where} its limit wherever it was measured. Remove it from the formula{check}.")


@dataclass(frozen=True, eq=False)
class CensoredColumn(Measurement):
    """The variable's own column, exact except where it lies between `lower` and `limit`, or beyond `above`."""

    limit: float | str | None = None
    flag: str | None = None
    lower: float | str | None = None
    above: float | str | None = None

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

        limits = Limits(usable(self.limit), usable(self.above), usable(self.flag), may_be_absent=False)
        values, sides = limits.read(frame, name)
        values = reader.scaled(frame, values, f"Column {name!r}, or its limit,")
        lower = frame.number_or_column(usable(self.lower))
        limit, floor = (np.where(sides == BELOW, one, np.nan) for one in (values, lower))
        if reader.coding.is_log:
            floor = np.log(np.where(floor > 0, floor, np.nan))
        frame.refuse(floor >= limit, f"`lower` is not below the limit of {name!r}", "Correct one of them.")
        floor = np.where(sides == ABOVE, values, floor)
        return replace(observed, exact=np.where(sides == 0, values, np.nan), limit=limit, floor=floor)

    def check_observed(self, name: str, observed: Observations) -> None:
        refuse_undetected(name, observed, self.flags)
        if self.limit is None and self.above is None and not self.flag and not observed.is_bounded.any():
            raise DataError(
                f"Nothing says which values of {name!r} are censored. Give `limit` or `above`, or write cells as "
                "'<0.2' or '>200'."
            )

    def check(self, identification: Identification, variable: Variable) -> None:
        check_limits(identification, variable)

    def stand_in(self, variable: Variable) -> StandIn:
        return StandIn(np.fmax(variable.observed.exact, variable.observed.bound), f"{variable.name} as recorded")

    def describe(self, variable: Variable) -> str:
        has_upper = self.above is not None or len(variable.observed.beside_limits(ABOVE)[1])
        return f"{variable.name} is exact unless it is {'beyond' if has_upper else 'below'} a limit"
