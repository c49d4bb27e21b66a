"""Every public feature, on a small and a large input.

A feature takes a number of rows and a seed, prepares its inputs, and returns the work to be timed.
"""

from functools import partial

from speed.features import after, calibration, commands, estimators, extensions, models
from speed.features.feature import Feature
from speed.growth import MOST_GROWTH
from speed.settings import Settings
from speed.tables import Row, Table

SMALL, LARGE = 1_000, 10_000
FEATURES = {
    name: feature
    for module in (models, extensions, estimators, after, calibration, commands)
    for name, feature in module.FEATURES.items()
}


def measure(settings: Settings, feature: Feature) -> Row:
    feature(settings.size(SMALL), settings.seed)()
    small, large = (settings.seconds(feature(settings.size(rows), settings.seed + rows)) for rows in (SMALL, LARGE))
    return {"small (s)": small, "large (s)": large, "ratio": large / small}


def footer(rows: dict[str, Row]) -> str:
    slowest = sorted(rows, key=lambda name: -rows[name]["large (s)"])[:5]
    steep = [name for name, row in rows.items() if row["ratio"] > MOST_GROWTH]
    return f"Slowest: {'; '.join(slowest)}. With a ratio above {MOST_GROWTH}: {'; '.join(steep) or 'none'}."


def table(settings: Settings) -> Table:
    method = f"""One call on {settings.size(SMALL):,} rows and one on {settings.size(LARGE):,}, under default priors and
        options, after a call on other data has loaded the code. Unless a row says otherwise, the outcome is logistic
        and x has replicates. A model's time covers `fit` and `summary`, and up to the `inla` rows `true_values`. What
        follows a fit is timed on a new fit, without the fitting. A command is a whole process."""
    rows = {name: partial(measure, settings, feature) for name, feature in FEATURES.items()}
    return Table("Every feature", method, ["feature", "small (s)", "large (s)", "ratio"], rows, footer)
