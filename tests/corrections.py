"""Simulated studies for the tests of the classical corrections."""

import os

import numpy as np
import pandas as pd
from scipy.special import expit

import mismeasure as mm

REPLICATES = {"x": mm.Classical(["w1", "w2"])}
MIXTURE = {"x": mm.Mixture("w1", instruments="m", surrogates="q")}


def cohort(seed=0, rows=300, family="gaussian", berkson=0.0, slope=1.0):
    """y on x and z, with x read twice (w1, w2), validated (v), and seen through an instrument and a surrogate."""
    rng = np.random.default_rng(seed)
    z = rng.normal(size=rows)
    latent = rng.normal(0.5 * z, 1)
    x = rng.normal(latent, berkson)
    eta, half = 0.3 + slope * x - 0.5 * z, np.arange(rows) % 2 == 0
    times = (rng.exponential(size=rows) / np.exp(eta)) ** (1 / 1.3)
    outcomes = {
        "gaussian": rng.normal(eta),
        "binomial": rng.binomial(1, expit(eta)),
        "poisson": rng.poisson(np.exp(eta)),
    }
    columns = {"y": outcomes.get(family, times.clip(max=1.0)), "d": times < 1, "x": x, "z": z}
    columns |= {"w1": rng.normal(latent, 0.6), "w2": rng.normal(latent, 0.6), "v": np.where(half, x, np.nan)}
    return pd.DataFrame(columns | {"m": rng.normal(1 - 2 * latent + z), "q": rng.normal(2 * x - 1)})


def least_squares(y, *columns):
    """The intercept, then a slope for each column."""
    return np.linalg.lstsq(np.column_stack([np.ones(len(y)), *columns]), np.asarray(y, float))[0]


def estimates(fit, names=("Intercept", "x", "z"), column="mean"):
    return fit.summary().loc[list(names), column].to_numpy()


def cohort_from_a_frail_worker(folder, parent, rng):
    """Records who made each data set. The worker that makes the fifth dies on the spot."""
    assert os.getpid() != parent
    data = cohort(rng, 80)
    (folder / f"{os.getpid()} {data.y[0]}").touch()
    if len(list(folder.iterdir())) >= 5:
        try:
            (folder.parent / "lost").touch(exist_ok=False)
        except FileExistsError:
            return data
        os._exit(1)
    return data
