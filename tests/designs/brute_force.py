"""Posteriors by the midpoint rule, over each unit's true values and over the few parameters that are not fixed.

A model is a function of the parameters by name. It returns the log joint density of each unit's data and true values,
cell widths included, with units on the first axis and one further axis for each true value.
"""

import itertools

import numpy as np
import pandas as pd
from references import LIMITS, misses
from scipy import integrate, interpolate, special, stats

import mismeasure as mm

WIDE = mm.GaussianPrior(0, 2)
SPREAD = mm.LogNormalPrior(-0.5, 0.5)


class Columns(dict):
    """A table whose columns, as attributes, broadcast against `axes` axes of nodes."""

    def __init__(self, axes=1, **columns):
        super().__init__(columns)
        self.__dict__ |= {name: np.reshape(values, (-1,) + (1,) * axes) for name, values in columns.items()}


def normal(value, mean, sd):
    """Like each density here, it is the logarithm, and zero where the value is absent."""
    return np.where(np.isnan(value), 0, -0.5 * ((value - mean) / sd) ** 2 - np.log(sd * np.sqrt(2 * np.pi)))


def bernoulli(value, logit):
    return np.where(np.isnan(value), 0, value * logit - np.log1p(np.exp(logit)))


def poisson(value, log_mean):
    return value * log_mean - np.exp(log_mean) - special.gammaln(value + 1)


def weibull(time, event, eta, shape, entry=0):
    return event * (np.log(shape * time ** (shape - 1)) + eta) - (time**shape - entry**shape) * np.exp(eta)


def blank(rng, values, share):
    return np.where(rng.random(len(values)) < share, np.nan, values)


def nodes(low=-5.0, high=5.0, exact=np.nan, count=100, axis=1, axes=1):
    """Midpoints and log widths for each unit. Where the value is exact, every node is that value and they weigh one."""
    low, high, exact = (np.reshape(end, (-1,) + (1,) * axes) for end in (low, high, exact))
    steps = (np.arange(count) + 0.5).reshape([count if k == axis else 1 for k in range(axes + 1)])
    is_free = np.isnan(exact)
    points = np.where(is_free, low + (high - low) * steps / count, exact)
    return points, np.log(np.where(is_free, high - low, 1) / count)


def classes(exact=np.nan, count=2, axis=1, axes=1):
    """The values 0, 1, ... and their log weights, which rule out all but the exact value where there is one."""
    values = np.arange(count, dtype=float).reshape([count if k == axis else 1 for k in range(axes + 1)])
    exact = np.reshape(exact, (-1,) + (1,) * axes)
    return values, np.where(np.isnan(exact) | (exact == values), 0, -np.inf)


def total(terms, keep=1):
    """The logarithm of the sum over all but the first `keep` axes."""
    axes = tuple(range(keep, terms.ndim))
    top = terms.max(axes, keepdims=True)
    return top + np.log(np.exp(terms - top).sum(axes, keepdims=True))


def nested(rows, shared, size):
    """Terms for rows in consecutive clusters of `size`, which share the value on axis 1, of log density `shared`."""
    own = total(rows, keep=2)
    cluster = np.repeat(own.reshape(-1, size, *own.shape[1:]).sum(1) + shared, size, axis=0)
    return rows - own + cluster - total(cluster) * (1 - 1 / size)


def law(name, prior):
    match prior:
        case mm.GaussianPrior():
            return stats.norm(prior.mean, prior.sd)
        case mm.LogNormalPrior():
            return stats.lognorm(prior.sd, scale=np.exp(prior.mu))
        case mm.PCPrecision():
            return stats.expon(scale=-prior.u / np.log(prior.alpha))
        case mm.BetaPrior():
            return stats.beta(prior.a, prior.b, *((-1, 2) if name.startswith("cor(") else ()))


def _axis(row, density, count):
    """Cells that cover the fit's own posterior. `_parameter` checks that they hold the true one."""
    low, high = (row["q50"] + 2.7 * (row[end] - row["q50"]) for end in ("q2.5", "q97.5"))
    edges = np.linspace(max(low, density.support()[0]), min(high, density.support()[1]), count + 1)
    return (edges[1:] + edges[:-1]) / 2


def _parameter(axis, weights, density):
    half = (axis[1] - axis[0]) / 2
    for end, edge, bound in zip((0, -1), (axis[0] - half, axis[-1] + half), density.support()):
        assert weights[end] < 0.01 * weights.max() or abs(edge - bound) < 1e-9, "the fit misses much of the posterior"
    fine = np.linspace(axis[0] - half, axis[-1] + half, 1000)
    heights = interpolate.CubicSpline(axis, weights)(fine).clip(0)
    return _figures(fine, heights, integrate.cumulative_trapezoid(heights, initial=0) / integrate.trapezoid(heights))


def _figures(values, weights, cdf):
    mean, (low, high) = np.average(values, weights=weights), np.interp([0.025, 0.975], cdf, values)
    return {"mean": mean, "sd": np.sqrt(np.average((values - mean) ** 2, weights=weights)), "q2.5": low, "q97.5": high}


def _true_value_misses(name, got, values, mass):
    mass = mass.sum(tuple(k for k in range(1, mass.ndim) if values.shape[k] == 1)).reshape(len(mass), -1)
    values, found = np.broadcast_to(values.reshape(len(values), -1), mass.shape), {}
    if "mean" not in got:  # a factor: the probability of each level is the mean of its indicator
        assert (np.abs(got - mass) <= LIMITS["mean"] * np.sqrt(mass * (1 - mass).clip(0)) + 1e-9).all(axis=None)
        return found
    for unit, (row, points, weights) in enumerate(zip(got.to_dict("records"), values, mass, strict=True)):
        want = _figures(points, weights, weights.cumsum() - weights / 2)
        if want["sd"] < 1e-9:
            assert np.allclose([row["mean"], row["sd"]], [want["mean"], 0], atol=1e-6)
        elif len(points) == 2:
            assert abs(row["mean"] - want["mean"]) < 0.01
        else:
            found |= misses({(name, unit): row}, {(name, unit): want})
    return found


def posterior(model, priors, axes):
    """The joint's weights on the axes, each unit's weights on its nodes, and the log marginal likelihood."""
    log_prior = {name: dict(zip(axis, law(name, priors[name]).logpdf(axis))) for name, axis in axes.items()}
    logs, mass, top = [], 0.0, -np.inf
    for point in itertools.product(*axes.values()):
        terms = model(priors | dict(zip(axes, point)))
        peaks = terms.max(tuple(range(1, terms.ndim)), keepdims=True)
        weights = np.exp(terms - peaks)
        sums = weights.sum(tuple(range(1, terms.ndim)), keepdims=True)
        logs.append((peaks + np.log(sums)).sum() + sum(log_prior[name][at] for name, at in zip(axes, point)))
        new = max(top, logs[-1])
        mass, top = mass * np.exp(top - new) + weights * (np.exp(logs[-1] - new) / sums), new
    weights = np.exp(np.array(logs) - top).reshape([len(axis) for axis in axes.values()])
    volume = np.prod([axis[1] - axis[0] for axis in axes.values()])
    return weights / weights.sum(), mass / weights.sum(), top + np.log(weights.sum() * volume)


def check(model, formula, data, priors, true=None, every=1, points=17, **options):
    """Fit, and compare with the model. `true` holds the nodes by name; a unit is `every` consecutive rows."""
    fit = mm.fit(formula, pd.DataFrame(dict(data)), priors=priors, **options)
    summary, free = fit.summary(), [name for name, prior in priors.items() if law(name, prior)]
    assert sorted(summary.index) == sorted(free)
    axes = {name: _axis(summary.loc[name], law(name, priors[name]), points) for name in free}
    weights, mass, evidence = posterior(model, priors, axes)
    margins = {name: np.moveaxis(weights, k, 0).reshape(points, -1).sum(1) for k, name in enumerate(free)}
    found = misses(summary, {name: _parameter(axes[name], margins[name], law(name, priors[name])) for name in free})
    for name, values in (true or {}).items():
        found |= _true_value_misses(name, fit.true_values(name).iloc[::every], values, mass)
    assert not found, found
    assert abs(fit.log_marginal_likelihood - evidence) < 0.05, (fit.log_marginal_likelihood, evidence)
    return fit
