"""Pareto-smoothed importance sampling (Vehtari, Simpson, Gelman, Yao and Gabry), for many rows at once."""

import numpy as np
from scipy.special import exprel, softmax

from mismeasure.arrays import Array


def smooth(log_ratios: Array) -> tuple[Array, Array]:
    """Weights that sum to one along each row of `log_ratios`, whose entries must rise, and each row's Pareto shape.

    The largest ratios are replaced by the quantiles of a generalised Pareto law that is fitted to them.
    """
    draws = log_ratios.shape[1]
    count = int(np.ceil(min(0.2 * draws, 3 * np.sqrt(draws))))
    weights = np.exp(log_ratios - log_ratios[:, -1:])
    floor = weights[:, -count - 1, None]
    shape, scale = _fit_pareto(np.maximum(weights[:, -count:] - floor, 1e-12))
    exponential = -np.log1p(-(np.arange(count) + 0.5) / count)
    weights[:, -count:] = np.minimum(floor + scale * exponential * exprel(shape * exponential), 1.0)
    return weights / weights.sum(1, keepdims=True), shape[:, 0]


def _fit_pareto(excess: Array) -> tuple[Array, Array]:
    """Zhang and Stephens's posterior mean over a grid, with the shape then drawn towards 1/2 as by ten more values."""
    count = excess.shape[1]
    grid = 30 + int(np.sqrt(count))
    quartile = excess[:, int(count / 4 + 0.5) - 1, None]
    rates = 1 / excess[:, -1:] + (1 - np.sqrt(grid / (np.arange(grid) + 0.5))) / (3 * quartile)
    rates[rates == 0] = 1e-100
    shapes = np.stack([np.log1p(-rate[:, None] * excess).mean(1) for rate in rates.T], axis=1)
    rate = (softmax(count * (np.log(-rates / shapes) - shapes - 1), axis=1) * rates).sum(1, keepdims=True)
    shape = np.log1p(-rate * excess).mean(1, keepdims=True)
    return (count * shape + 5) / (count + 10), -shape / rate
