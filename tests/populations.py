"""A cohort whose population quantities are known, for the tests and for the study of their coverage."""

import numpy as np
import pandas as pd
from scipy.special import expit

ERROR_SD, SLOPE = 0.7, 0.6


def people(rng, rows, skewed=False, error_sd=ERROR_SD):
    """The true x has a residual sd of one, and is read once in all and twice in half."""
    z, group = rng.normal(size=rows), rng.integers(2, size=rows)
    x = 0.4 * z + 0.5 * group + ((rng.gamma(3, size=rows) - 3) / 3**0.5 if skewed else rng.normal(size=rows))
    first, second = rng.normal(x, error_sd, (2, rows))
    columns = {"truth": x, "z": z, "group": group, "w1": first, "w2": np.where(rng.random(rows) < 0.5, second, np.nan)}
    return pd.DataFrame(columns | {"y": rng.binomial(1, risk(x, z, group))})


def risk(x, z, group):
    return expit(-1 + SLOPE * x + 0.8 * z - 0.3 * group)


def truths(skewed=False, error_sd=ERROR_SD):
    """From a population of half a million."""
    data = people(np.random.default_rng(99), 500_000, skewed, error_sd)
    x, quartile = data.truth, pd.qcut(data.truth, 4, labels=False)
    design = np.column_stack([data[["w1", "w2"]].mean(axis=1), data.z, data.group, np.ones(len(x))])
    risks = [risk(value, data.z, data.group).mean() for value in (-1, 1)]
    return {
        **{f"quantile {p}": x.quantile(p) for p in (0.1, 0.5, 0.9)},
        "share above 1.5": (x > 1.5).mean(),
        "share above 1.5 in group 1": (x[data.group == 1] > 1.5).mean(),
        "reliability": x.corr(data.w1) ** 2,
        "attenuation": np.linalg.lstsq(design, x)[0][0],
        "top quartile": np.exp(SLOPE * (x[quartile == 3].mean() - x[quartile == 0].mean())),
        "risk at 1": risks[1],
        "risk difference": risks[1] - risks[0],
    }


def answers(fit):
    """A summary row for each of `truths`."""
    parts = [
        fit.quantiles("x", [0.1, 0.5, 0.9]),
        fit.share("x", above=1.5),
        fit.share("x", above=1.5, by="group")[1:],
        fit.reliability("x"),
        fit.categories("x")[3:4],
        fit.standardise("x", 1),
        fit.standardise("x", 1, scale="difference", reference=-1),
    ]
    return pd.concat(parts, ignore_index=True)[list(parts[0])]
