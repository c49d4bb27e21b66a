"""Bias and coverage of calibrated values, over rounds that each simulate two substudies and a cohort.

The machine study has 96 subjects with a true mean of 150, the reread study 1,516 and the cohort 2,000, with a true
mean of 120. The cohort is read by the method that lies two links from the reference.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import mismeasure as mm

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
from cohorts import calibrated, read

MEAN, SLOPE = 120, 0.03


def covers(table, true):
    return np.mean((table["q2.5"] < true) & (true < table["q97.5"]))


def one_round(rng, estimator):
    calibration = calibrated(rng, machine=96, reread=1516, estimator=estimator)
    cohort, figures = read(rng, rng.normal(MEAN, 24, 2000), "oldest"), {}
    for kind in ("inverse", "posterior"):
        table = calibration.apply(cohort, kind)
        figures[f"{kind}: bias"] = np.mean(table["mean"] - cohort["true"])
        figures[f"{kind}: coverage"] = covers(table, cohort["true"])
    mean = calibration.population(cohort).loc["true_mean"]
    figures["machine study's mean less the cohort's"] = (
        calibration.summary()["mean"]["true_mean[machine]"] - mean["mean"]
    )
    figures["cohort's mean: coverage"] = covers(mean, MEAN)
    cohort["y"] = rng.normal(SLOPE * cohort["true"], 1)
    slope = mm.fit("y ~ x", cohort, errors={"x": mm.Calibrated(calibration, "value")}).summary().loc["x"]
    return figures | {
        "outcome's slope over its truth": slope["mean"] / SLOPE,
        "outcome's slope: coverage": covers(slope, SLOPE),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=100)
    parser.add_argument("--estimator", default="bayes")
    arguments = parser.parse_args()
    rounds = pd.DataFrame(
        one_round(np.random.default_rng(seed), arguments.estimator) for seed in range(arguments.rounds)
    )
    print(rounds.agg(["mean", "sem"]).T.to_string(float_format="{:.3f}".format))
