"""Marginal densities. At the quantile q(z) of a normal score z, the density is phi(z) / q'(z)."""

import numpy as np
import pandas as pd
from scipy.special import ndtr

from mismeasure.analysis.latent.contents import LatentValues
from mismeasure.analysis.latent.predictors import BUDGET, LEAST_DRAWS, MOST_DRAWS
from mismeasure.arrays import Array
from mismeasure.exceptions import ModelError
from mismeasure.inference import PROBITS, is_curved, latent_moments, mixing_classes
from mismeasure.results.core import computing
from mismeasure.results.marginals import tabulate_moments
from mismeasure.results.posterior import Posterior
from mismeasure.results.sampling import affordable, even_points, marginal_latents

SCORES = np.linspace(-3.2, 3.2, 161)
EXACT_WIDTH, SAMPLED_WIDTH = 0.25, 0.45  # of the smoother, in normal scores: a sample's quantiles are noisy


def _from_quantiles(quantiles: Array, width: float) -> pd.DataFrame:
    """From those at `PROBITS`. Local cubic regression gives the quantile function and its slope."""
    offsets = PROBITS - SCORES[:, None]
    weights = np.exp(-0.25 * (offsets / width) ** 2)
    fits = np.linalg.pinv(weights[..., None] * offsets[..., None] ** np.arange(4)) * weights[:, None] @ quantiles
    values, slopes = np.clip(fits[:, 0], quantiles[0], quantiles[-1]), np.where(fits[:, 1] > 0, fits[:, 1], np.nan)
    return pd.DataFrame({"value": values, "density": np.exp(-0.5 * SCORES**2) / np.sqrt(2 * np.pi) / slopes})


def of_parameter(posterior: Posterior, name: str) -> pd.DataFrame:
    sample, coordinates = posterior.approximation, posterior.target.coordinates
    quantiles = posterior.quantiles[column := coordinates.names.index(name)]
    if quantiles[0] == quantiles[-1]:
        raise ModelError(f"{name!r} was held at its mode, so it has no marginal to plot.")
    if "modes" not in posterior.record:
        return _from_quantiles(quantiles, SAMPLED_WIDTH if sample.is_sample else EXACT_WIDTH)
    drawn = coordinates.reported(sample.means)[:, column]  # smoothing would bridge the gap between the modes
    density, edges = np.histogram(drawn, 50, tuple(quantiles[[4, -5]]), density=True, weights=sample.weights)
    return pd.DataFrame({"value": (edges[1:] + edges[:-1]) / 2, "density": density})


def of_latent(posterior: Posterior, values: LatentValues, position: int) -> pd.DataFrame:
    if values.is_discrete:
        raise ModelError(f"{values.title} has levels, and so no density. `true_values` gives their probabilities.")
    source, node, target = values.source, values.nodes[position], posterior.target
    if source is None:
        return of_draws(np.zeros(1))
    if is_curved(target, source) or mixing_classes(target, source):  # four moments cannot describe a second mode
        points = even_points(posterior, affordable(target.cost, BUDGET, LEAST_DRAWS, MOST_DRAWS))
        return of_draws(values.natural(marginal_latents(posterior, target, points, [source], "fit")[source][:, node]))
    points = even_points(posterior, affordable(target.cost, BUDGET / 4))
    centre, moments = latent_moments(target, source, points, np.full(len(points), 1 / len(points)))
    return _unless_known(values.natural(tabulate_moments(centre[node], moments[:, node])), EXACT_WIDTH)


def of_draws(draws: Array) -> pd.DataFrame:
    return _unless_known(np.quantile(draws, ndtr(PROBITS)), SAMPLED_WIDTH)


def _unless_known(quantiles: Array, width: float) -> pd.DataFrame:
    if quantiles[0] == quantiles[-1]:
        raise ModelError(f"That value is known to be {quantiles[0]:g}, so it has no density.")
    return _from_quantiles(quantiles, width)


def beside_prior(posterior: Posterior, name: str) -> pd.DataFrame:
    """A parameter's posterior and prior densities, by value. A centred prior is taken with the other parameters at
    their posterior means."""
    values, density = of_parameter(posterior, name).to_numpy().T
    coordinates, parameter = posterior.target.coordinates, next(p for p in posterior.model.parameters if p.name == name)
    means = posterior.summary(coordinates.names)["mean"].to_numpy()
    points = np.where(np.array(coordinates.names) == name, values[:, None], means)
    with computing():
        scalars = dict(zip(coordinates.labels, coordinates.complete(points).T))
        prior = np.exp(parameter.log_prior(values + sum(w * scalars[other] for other, w in parameter.centring.items())))
    return pd.DataFrame({"posterior": density, "prior": prior}, values)
