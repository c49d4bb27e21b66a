"""Data files and the command."""

from collections.abc import Callable
from functools import partial

import pandas as pd

import mismeasure as mm
from speed.features.calibration import readings
from speed.features.feature import Feature
from speed.startup import command, python
from speed.studies import cohort, new_folder, write


def running(subcommand: str, *options: str) -> Feature:
    return lambda rows, seed: partial(python, *command(subcommand, write(cohort, rows, seed)), *options)


def calibrating(rows: int, seed: int) -> Callable[[], object]:
    path = new_folder() / "readings.csv"
    pd.concat(readings(rows, seed), names=["study", None]).reset_index("study").to_csv(path, index=False)
    return partial(python, "-m", "mismeasure", "calibrate", path, "--reference", "new", "--study", "study")


FEATURES: dict[str, Feature] = {
    "read_data: CSV": lambda rows, seed: partial(mm.read_data, write(cohort, rows, seed) / "data.csv"),
    "command: fit --json": running("fit", "--json"),
    "command: compare naive, rc, ml, bayes": running("compare", "--methods", "naive,rc,ml,bayes"),
    "command: calibrate": calibrating,
}
