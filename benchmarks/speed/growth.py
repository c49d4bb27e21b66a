"""What ten times the rows, the covariates or the levels costs."""

from functools import partial

from speed.isolation import cost
from speed.settings import Settings
from speed.studies import cohort
from speed.tables import Row, Table, cell, tally

MOST_GROWTH = 12
Shape = tuple[int, int, int]  # rows, covariates, levels
STEPS: dict[str, tuple[Shape, Shape]] = {
    "rows": ((10_000, 3, 0), (100_000, 3, 0)),
    "covariates": ((10_000, 3, 0), (10_000, 30, 0)),
    "levels and rows": ((5_000, 3, 1_000), (50_000, 3, 10_000)),
    "levels alone": ((30_000, 3, 1_000), (30_000, 3, 10_000)),
}


def measure(settings: Settings, shapes: tuple[Shape, Shape]) -> Row:
    sides = []
    for full, covariates, levels in shapes:
        rows = settings.size(full)
        design = partial(cohort, covariates=covariates, levels=levels * rows // full)
        found = cost(settings, design, rows, partial(cohort, levels=100 if levels else 0))
        side = {"rows": rows, **design.keywords, "rule": found.rule, "seconds": found.seconds}
        sides.append(side | {"peak (MB)": found.peak, "added (MB)": round(found.added)})
    small, large = sides
    row = {key: small[key] if small[key] == large[key] else f"{cell(small[key])} → {cell(large[key])}" for key in small}
    ratios = {"time ratio": large["seconds"] / small["seconds"], "peak ratio": large["peak (MB)"] / small["peak (MB)"]}
    return row | ratios | {"met": max(ratios.values()) <= MOST_GROWTH}


def table(settings: Settings) -> Table:
    method = f"""`fit`, `summary` and `true_values` for a logistic outcome with replicates of one covariate, each size
        in a process of its own. Levels are those of a random intercept. The peak is the whole process's; "added" is how
        far the analysis raised it. The target is at most {MOST_GROWTH} times the time and the peak."""
    columns = ["ten times the", "rows", "covariates", "levels", "rule", "seconds", "time ratio"]
    columns += ["peak (MB)", "added (MB)", "peak ratio", "met"]
    rows = {name: partial(measure, settings, shapes) for name, shapes in STEPS.items()}
    return Table("Growth", method, columns, rows, tally)
