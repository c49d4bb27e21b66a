"""A marker's readings in long form, and the checks that they belong with the people's follow-up."""

from dataclasses import dataclass

import numpy as np

from mismeasure.arrays import Array
from mismeasure.exceptions import DataError
from mismeasure.study.covariates.error_model import ErrorModel
from mismeasure.study.covariates.measurements.censored import Limits
from mismeasure.study.data.columns import Cells, recode
from mismeasure.study.data.frames import Frame, Subset
from mismeasure.study.families.response import Response

ROUNDING = 1e-3  # of the longest follow-up: a visit on the day of the event may be recorded this much after it
# Visits that all fall within the first of these shares of the follow-up are in other units, such as years for months.
# So are those within the second, as in weeks for days, if each person's last visit is in step with their exit.
FAR_TOO_EARLY, TOO_EARLY, IN_STEP = 0.1, 0.3, 0.7


@dataclass(frozen=True, eq=False)
class Visits:
    """Those with a reading. `frame` has their rows of the table. `value` is on the path's scale, and is the limit where
    `side` is BELOW or ABOVE. `person` is a row of the people's frame."""

    frame: Frame
    person: Array
    time: Array
    value: Array
    side: Array


class AtVisits(Subset):
    """The people's columns at each visit, and its time."""

    def __init__(self, people: Frame, visits: Visits, time: str) -> None:
        super().__init__(people, visits.person)
        self.names, self.labels, self.title = [*people.names, time], visits.frame.labels, visits.frame.title
        self._time, self._times = time, visits.time

    def header(self, name: str) -> str:
        return name if name == self._time else super().header(name)

    def _load(self, name: str) -> Cells:
        return self._times if name == self._time else super()._load(name)


def read_visits(error: ErrorModel, table: Frame, people: Frame, source: Frame) -> Visits:
    """`source` holds the people before any was dropped; the visits of those are left out."""
    by, time, (measured,) = str(error.by), error.options["time"], error.options["measured"]
    ids, named = people.categories(by), table.categories(by)
    remedy = "The data have one row for each person, and `readings` one for each visit."
    people.refuse(np.bincount(ids.codes)[ids.codes] > 1, f"{by!r} is repeated", remedy)
    strangers = recode(named, source.categories(by).levels) < 0
    table.refuse(strangers, f"{by!r} is empty or is not found in the data", "Correct or remove those readings.")
    limits = error.options["limit"], error.options["above"], next(iter(error.options["flag"]), None)
    if any(one is not None for one in limits):
        value, side = Limits(*limits, may_be_absent=True).read(table, measured)
    else:
        value, side = table.numbers(measured), np.zeros(table.rows, np.intp)
    if error.is_log:
        remedy = "The log scale needs positive values. If these are below a limit of detection, flag them as such."
        table.refuse(value <= 0, f"Column {measured!r} is zero or negative", remedy)
        value = np.log(value)
    position, times = recode(named, ids.levels), table.numbers(time)
    used = (position >= 0) & ~np.isnan(value)
    table.refuse(used & np.isnan(times), f"Column {time!r} is empty beside a reading", "Every reading needs its time.")
    kept = np.flatnonzero(used)
    return Visits(Subset(table, kept), np.argsort(ids.codes)[position[kept]], times[kept], value[kept], side[kept])


def check_clocks(visits: Visits, response: Response, time: str, by: str) -> None:
    """Refuse visits after the end of follow-up, and times that cannot be on the outcome's clock."""
    exit, longest, latest = response.y[visits.person], float(np.nanmax(response.y)), float(visits.time.max())
    clocks = (
        f"The clocks disagree: {time!r} runs from {visits.time.min():.4g} to {latest:.4g}, and the follow-up in "
        f"{response.label} from {response.entry[response.seen].min():.4g} to {longest:.4g}. Put both in one unit, "
        "from one origin."
    )
    late = visits.time > exit + ROUNDING * longest
    if late.sum() > 0.5 * np.count_nonzero(visits.time > visits.time.min()):
        raise DataError(clocks)
    if late.any():
        ids = response.frame.categories(by)
        who = ", ".join(str(ids.levels[code]) for code in np.unique(ids.codes[visits.person[late]])[:5])
        problem = f"A visit comes after the event or the end of follow-up ({by} {who})"
        visits.frame.refuse(late, problem, "Correct those times, or remove those readings.")
    last = np.full(len(response.y), -np.inf)
    np.maximum.at(last, visits.person, visits.time)
    both, entries = response.seen & np.isfinite(last), response.entry[response.seen]
    is_varied = both.sum() > 2 and np.ptp(last[both]) > 0 and np.ptp(response.y[both]) > 0
    in_step = is_varied and np.corrcoef(last[both], response.y[both])[0, 1] > IN_STEP
    is_early = 0 < latest < longest * (TOO_EARLY if in_step else FAR_TOO_EARLY)
    if is_early or (np.ptp(entries) > 0 and latest < entries.min()):
        raise DataError(clocks)


def check_constant(name: str, column: str, table: Frame, by: str) -> None:
    """A covariate of the path is taken from the people's table, so it must not change from visit to visit."""
    if column in table:
        cells, person = table.peek(column), table.categories(by).codes
        values = cells if isinstance(cells, np.ndarray) else np.where(cells.codes < 0, np.nan, cells.codes)
        first = np.full(person.max() + 1, np.nan)
        np.fmin.at(first, person, values)
        remedy = f"The path of {name!r} takes one value for each person, from the data. Drop it from the readings."
        table.refuse(values > first[person], f"Column {column!r} changes within a person", remedy)
