"""Stored and brute-force reference posteriors, and the limits that a fit must keep to."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, interpolate, stats

CASES = {path.parent.name: path.parent for path in sorted(Path(__file__).parent.glob("regression/*/*/model.toml"))}
PUBLIC_DATA = Path(__file__).resolve().parents[2] / "shared/oracles/public"
LIMITS = {"mean": 0.10, "sd": 0.07, "q2.5": 0.20, "q97.5": 0.20}  # in posterior sds of the reference


def figures(case, source):
    return json.loads((CASES[case] / f"{source}.json").read_text())


def inputs(case):
    """The folder that holds a case's model and data. The public data are other people's, and are not in the project."""
    folder = CASES[case] if CASES[case].parent.name == "simulated" else PUBLIC_DATA / case
    if not (folder / "data.csv").exists():
        pytest.skip(f"the public data of {case} are absent")
    return folder


def misses(got, want, share=1.0):
    """Where one set of summaries, by name, lies beyond this share of the limits from another."""
    got = got.to_dict("index") if isinstance(got, pd.DataFrame) else got
    distances = {
        (name, key): abs(got[name][key] - row[key]) / row["sd"] for name, row in want.items() for key in LIMITS
    }
    return {at: round(float(far), 3) for at, far in distances.items() if not far <= share * LIMITS[at[1]]}


def on_grid(log_joint, ranges, points=41):
    """Summaries by name and the log marginal likelihood, by summing the joint density over a box that holds it."""
    axes = [np.linspace(*ends, points) for ends in ranges.values()]
    log_density = log_joint(*(axis[..., None] for axis in np.meshgrid(*axes, indexing="ij", sparse=True)))
    density, summaries = np.exp(log_density - log_density.max()).reshape([points] * len(axes)), {}
    for k, (name, axis) in enumerate(zip(ranges, axes)):
        marginal = np.moveaxis(density, k, 0).reshape(points, -1).sum(1)
        assert max(marginal[0], marginal[-1]) < 1e-3 * marginal.max(), f"the range of {name} is too narrow"
        mean, fine = np.average(axis, weights=marginal), np.linspace(axis[0], axis[-1], 2000)
        cdf = integrate.cumulative_trapezoid(interpolate.CubicSpline(axis, marginal)(fine).clip(0), initial=0)
        low, high = np.interp([0.025, 0.975], cdf / cdf[-1], fine)
        sd = np.sqrt(np.average((axis - mean) ** 2, weights=marginal))
        summaries[name] = {"mean": mean, "sd": sd, "q2.5": low, "q97.5": high}
    return summaries, log_density.max() + np.log(density.sum() * np.prod([axis[1] - axis[0] for axis in axes]))


def condition(mean, covariance, design, noise, y):
    """For u ~ N(mean, covariance) and y ~ N(design u, diag(noise)): the means and sds of u given y, and log p(y)."""
    total = design @ covariance @ design.T + np.diag(np.broadcast_to(noise, len(y)))
    gain = np.linalg.solve(total, design @ covariance).T
    sds = np.sqrt(np.diag(covariance - gain @ design @ covariance))
    moments = np.column_stack([mean + gain @ (y - design @ mean), sds])
    return moments, stats.multivariate_normal(design @ mean, total).logpdf(y)
