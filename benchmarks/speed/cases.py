"""The reference cases against R-INLA."""

from functools import partial

from references import CASES, figures

from speed import stored
from speed.peer import find_peer, footer
from speed.settings import Settings
from speed.studies import analyse, read
from speed.tables import Row, Table

REPEATS = 5


def warm_seconds(settings: Settings, case: str) -> float:
    work = partial(analyse, read(stored.folder(case)))
    work()
    return settings.seconds(work, REPEATS)


def measure(settings: Settings, case: str) -> Row:
    record, seconds = figures(case, "rinla"), warm_seconds(settings, case)
    target = 3 if record["form"] == "plain" else 10
    race = find_peer(settings).race(seconds, stored.folder(case), record["seconds"], 3, target)
    return race | {"R-INLA's model": record["form"]}


def table(settings: Settings) -> Table:
    peer = find_peer(settings)
    method = f"""`fit`, `summary` and `true_values` from a data frame: the median of {REPEATS} calls after the first.
        The target for the geometric mean is 25 times. {peer.method}"""
    rows = {case: partial(measure, settings, case) for case in CASES if (CASES[case] / "rinla.json").exists()}
    return Table("The reference cases against R-INLA", method, ["case", "R-INLA's model", *peer.columns], rows, footer)
