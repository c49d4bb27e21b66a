"""Large generated cases against R-INLA."""

from functools import partial

from speed.isolation import WARM_UP_ROWS
from speed.peer import RECORDED, find_peer, footer
from speed.recipes.simulate import LARGE
from speed.settings import Settings
from speed.studies import analyse, read, slope_error, write
from speed.tables import Row, Table

SEED = 0  # of the data on which R-INLA's times were recorded


def measure(settings: Settings, record: dict) -> Row:
    design, rows = LARGE[record["design"]], settings.size(record["rows"])
    analyse(read(write(design, WARM_UP_ROWS, SEED, priors=True)))
    folder = write(design, rows, SEED, priors=True)
    arguments, start = read(folder), settings.clock()
    fit, summary, _ = analyse(arguments)
    seconds, recorded = settings.clock() - start, record["seconds"] if rows == record["rows"] else None
    row = {"rows": len(arguments["data"]), "slope error": slope_error(summary, record["true_slope"])}
    return row | {"rule": fit.record["rule"]} | find_peer(settings).race(seconds, folder, recorded, 1, record["target"])


def table(settings: Settings) -> Table:
    peer = find_peer(settings)
    method = f"""One call of `fit`, `summary` and `true_values`, after a small study of the same design has loaded the
        code. The slope error is the distance from the simulated truth, in posterior sds. {peer.method}"""
    rows = {name: partial(measure, settings, record) for name, record in RECORDED["cases"].items()}
    columns = ["case", "rows", "rule", "slope error", *peer.columns]
    return Table("Large cases against R-INLA", method, columns, rows, footer)
