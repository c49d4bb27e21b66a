"""Distance from the long NUTS runs."""

from functools import partial

import numpy as np
from references import CASES, LIMITS, figures

from speed import stored
from speed.settings import Settings
from speed.studies import analyse, read
from speed.tables import Row, Table, tally

ERRORS = {"mean": ["mean"], "sd": ["sd"], "tail": ["q2.5", "q97.5"]}


def measure(case: str) -> Row:
    nuts, (fit, summary, true) = figures(case, "nuts"), analyse(read(stored.folder(case)))
    pairs = {name: (summary.loc[name], want) for name, want in nuts["parameters"].items()}
    for name, rows in nuts["true_values"].items():
        pairs |= {f"{name}[{row}]": (true[name].iloc[int(row)], want) for row, want in rows.items()}
    row = {"rule": fit.record["rule"], "met": True}
    for column, keys in ERRORS.items():
        error, name = max(
            (float(np.nan_to_num(abs(got[key] - want[key]) / want["sd"], nan=np.inf)), name)
            for name, (got, want) in pairs.items()
            for key in keys
        )
        row |= {column: f"{error:.3f} `{name}`", "met": row["met"] and error <= LIMITS[keys[0]]}
    return row


def table(settings: Settings) -> Table:
    method = f"""The worst error under default settings, over every parameter and the first rows' true values, against
        20,000 stored NUTS draws and in their posterior sds. The limits are {LIMITS["mean"]} for a mean, {LIMITS["sd"]}
        for an sd and {LIMITS["q2.5"]} for the 2.5% and 97.5% quantiles. The rule is the integration that was chosen."""
    rows = {case: partial(measure, case) for case in CASES}
    return Table("Accuracy against NUTS", method, ["case", *ERRORS, "rule", "met"], rows, tally)
