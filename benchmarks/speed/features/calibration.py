"""Calibration of methods and readers. The rows are readings."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from cohorts import calibrated, read, substudies

import mismeasure as mm
from speed.features.feature import Feature
from speed.studies import analyse


def readings(rows: int, seed: int, power: bool = False) -> dict[str, pd.DataFrame]:
    return substudies(np.random.default_rng(seed), rows // 10, 3 * rows // 10, power=power)


def calibrating(rows: int, seed: int, variance: str = "constant", readers: str = "fixed") -> Callable[[], object]:
    data = readings(rows, seed, variance == "power")
    return lambda: mm.calibrate(data, "new", variance=variance, readers=readers).summary()


def _new_readings(rows: int, seed: int) -> tuple[mm.Calibration, pd.DataFrame]:
    rng = np.random.default_rng(seed)
    new = read(rng, rng.normal(140, 25, rows), "oldest")
    return calibrated(rng), new.assign(y=rng.normal(0.02 * new["true"]))


def applying(rows: int, seed: int, kind: str) -> Callable[[], object]:
    calibration, new = _new_readings(rows, seed)
    return partial(calibration.apply, new, kind)


def as_covariate(rows: int, seed: int) -> Callable[[], object]:
    calibration, new = _new_readings(rows, seed)
    return lambda: analyse({"formula": "y ~ x", "data": new, "errors": {"x": mm.Calibrated(calibration, "value")}})


FEATURES: dict[str, Feature] = {
    **{f"calibrate: {name} variance": partial(calibrating, variance=name) for name in ("constant", "power")},
    "calibrate: random readers": partial(calibrating, readers="random"),
    **{f"calibration.apply: {kind}": partial(applying, kind=kind) for kind in ("inverse", "posterior")},
    "calibrated covariate, Gaussian": as_covariate,
}
