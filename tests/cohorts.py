"""Simulated substudies and cohorts for calibrations."""

import numpy as np
import pandas as pd

import mismeasure as mm

# intercept, slope, error sd at 140 and power, on the true value; then the effects of the readers.
METHODS = {
    "new": (0.0, 1.0, 8.0, 1.5, {1: 0.0, 2: 4.0, 3: -5.0}),
    "old": (6.0, 0.9, 9.0, 1.5, {1: 0.0, 2: -3.0, 3: 2.0}),
    "oldest": (-10.0, 1.2, 14.0, 1.2, {5: 0.0, 6: 5.0, 7: -6.0, 8: 9.0}),
}


def read(rng, true, method, times=1, power=True, subject_sd=0.0, effects=None):
    """Readings of these true values, each by a reader chosen at random."""
    intercept, slope, sd, exponent, usual = METHODS[method]
    effects, subject = effects or usual, np.repeat(np.arange(len(true)), times)
    reader = rng.choice(list(effects), len(subject))
    mean = intercept + slope * true[subject] + pd.Series(reader).map(effects).to_numpy()
    mean += subject_sd * rng.normal(size=len(true))[subject]
    value = rng.normal(mean, sd * (np.abs(mean) / 140) ** (power * exponent / 2))
    return pd.DataFrame({"subject": subject, "method": method, "reader": reader, "value": value, "true": true[subject]})


def substudies(rng, machine=100, reread=300, **options):
    """The reference and "old" in one group of people; "old" and "oldest" in another, whose mean is 25 lower."""
    first, second = rng.normal(150, 28, machine), rng.normal(125, 24, reread)
    return {
        "machine": pd.concat([read(rng, first, name, 2, **options) for name in ("new", "old")], ignore_index=True),
        "reread": pd.concat([read(rng, second, name, **options) for name in ("old", "oldest")], ignore_index=True),
    }


def calibrated(rng, power=True, machine=100, reread=300, **options):
    variance = "power" if power else "constant"
    data = substudies(rng, machine, reread, power=power)
    return mm.calibrate(data, "new", variance=variance, typical=140, subject_effects=False, **options)
