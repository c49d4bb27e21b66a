"""The Matérn process written densely, as the twin of the component."""

import numpy as np
from scipy import special
from scipy.spatial.distance import cdist


def matern(first, second, range_):
    scaled = np.sqrt(8) * cdist(first, second) / range_ + 1e-14
    return scaled * special.kv(1, scaled)


def draw(points, range_, rng, copies=1):
    root = np.linalg.cholesky(matern(points, points, range_) + 1e-9 * np.eye(len(points)))
    return np.squeeze(root @ rng.normal(size=(len(points), copies))).T


def _summary(values, weights):
    """Of a marginal that is tabulated at evenly spaced values of some increasing function."""
    mean = weights @ values
    quantiles = np.interp([0.025, 0.5, 0.975], np.cumsum(weights) - weights / 2, values)
    return [mean, np.sqrt(weights @ (values - mean) ** 2), *quantiles]


def posterior(points, design, y, priors, ranges, sds, sigmas):
    """Summaries of the coefficients, sigma, the sd and the range, by brute force on a grid: even in sigma, and in the
    logs of the other two. `priors` has the coefficients' sd, then the priors of sigma, the sd and the range."""
    spread, of_sigma, of_sd, of_range = priors
    size, logs, means, variances = design.shape[1], [], [], []
    for range_ in ranges:
        values, vectors = np.linalg.eigh(matern(points, points, range_))
        turned = vectors.T @ np.column_stack([design, y])
        noise = sds[:, None, None] ** 2 * values.clip(0) + sigmas[:, None] ** 2
        products = np.tensordot(1 / noise, turned[:, :, None] * turned[:, None], 1)
        covariance = np.linalg.inv(products[..., :size, :size] + np.eye(size) / spread**2)
        mean = (covariance @ products[..., :size, size:])[..., 0]
        misfit = products[..., size, size] - (mean * products[..., :size, size]).sum(-1)
        log = 0.5 * (np.linalg.slogdet(covariance)[1] - np.log(noise).sum(-1) - misfit) + of_sigma.log_density(sigmas)
        logs.append(
            log + (of_sd.log_density(sds) + np.log(sds))[:, None] + of_range.log_density(range_) + np.log(range_)
        )
        means.append(mean)
        variances.append(np.diagonal(covariance, axis1=-2, axis2=-1))
    weights = special.softmax(np.array(logs))
    kept = weights > 1e-7 * weights.max()
    rows = []
    for mean, variance in zip(np.array(means)[kept].T, np.array(variances)[kept].T):
        centre = weights[kept] @ mean
        sd = np.sqrt(weights[kept] @ (variance + (mean - centre) ** 2))
        grid = centre + sd * np.linspace(-4, 4, 81)
        below = special.ndtr((grid[:, None] - mean) / np.sqrt(variance)) @ weights[kept]
        rows.append([centre, sd, *np.interp([0.025, 0.5, 0.975], below, grid)])
    margins = [(sigmas, (0, 1)), (sds, (0, 2)), (ranges, (1, 2))]
    return np.array(rows + [_summary(values, weights.sum(axes)) for values, axes in margins])
