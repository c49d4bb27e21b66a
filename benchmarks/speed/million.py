"""A million rows."""

from functools import partial

from speed.isolation import cost
from speed.peer import RECORDED
from speed.recipes.simulate import LARGE
from speed.settings import Settings
from speed.tables import Row, Table

ROWS, MOST_SECONDS, MOST_MEGABYTES = 1_000_000, 20, 1500
DESIGN = "replicates_logistic"


def measure(settings: Settings) -> Row:
    rows = settings.size(ROWS)
    found = cost(settings, LARGE[DESIGN], rows, LARGE[DESIGN])
    row = {"rows": rows, "rule": found.rule, "slope error": found.slope_error}
    row |= {"seconds": found.seconds, "peak (MB)": found.peak}
    return row | ({"met": found.seconds < MOST_SECONDS and found.peak < MOST_MEGABYTES} if rows == ROWS else {})


def table(settings: Settings) -> Table:
    peer = RECORDED["cases"][f"{DESIGN}_100000"]
    method = f"""`fit`, `summary` and `true_values` for a logistic outcome with replicates, in a process of its own. The
        peak is that of the whole process, data included. The targets are {MOST_SECONDS} s and {MOST_MEGABYTES:,} MB.
        For {peer["rows"]:,} rows, R-INLA was recorded at {peer["seconds"]:.0f} s and {peer["peak_megabytes"]:,} MB."""
    columns = ["case", "rows", "rule", "slope error", "seconds", "peak (MB)", "met"]
    return Table("A million rows", method, columns, {DESIGN: partial(measure, settings)})
