"""Linear combinations of parameters and latent values."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from mismeasure.analysis.arguments import number, numbers
from mismeasure.analysis.latent.contents import Contents, LatentValues
from mismeasure.analysis.latent.predictors import BUDGET, LEAST_DRAWS, MOST_DRAWS
from mismeasure.arrays import Array
from mismeasure.exceptions import ModelError
from mismeasure.randomness import own_stream
from mismeasure.results.posterior import Posterior
from mismeasure.results.sampling import affordable, even_points, joint_latents

PARAMETER_DRAWS = 16_384  # where no latent value is needed, draws cost next to nothing


def combination_draws(posterior: Posterior, contents: Contents, wanted: Any, count: int | None) -> Array:
    """As (draw, combination). Each of `wanted` maps a parameter's name to its weight, and that of a latent to the
    weights of its values."""
    coordinates = posterior.target.coordinates
    names, own = (
        [parameter.name for parameter in posterior.model.parameters],
        np.zeros((len(coordinates.labels), len(wanted))),
    )
    latent: dict[str, Array] = {}
    for k, weights in enumerate(wanted):
        if not isinstance(weights, Mapping) or not weights:
            raise ModelError(f"A combination is a dict of weights, as in {{'a': 1, 'b': -1}}, not {weights!r:.80}.")
        for name, weight in weights.items():
            if name in names and not (name in contents.latents and pd.api.types.is_list_like(weight)):
                own[coordinates.column(name), k] = number(weight, f"the weight of {name}")
            else:
                values = contents.latent(name, names)
                latent.setdefault(name, np.zeros((len(values.nodes), len(wanted))))[:, k] = _weights(values, weight)
    usual = affordable(posterior.target.cost, BUDGET, LEAST_DRAWS, MOST_DRAWS) if latent else PARAMETER_DRAWS
    points = even_points(posterior, count or usual)
    sources = {source for name in latent if (source := contents.latents[name].source)}
    drawn = joint_latents(posterior.target, points, sorted(sources), own_stream())
    parts = (contents.latents[name].of(drawn, len(points)) @ weights for name, weights in latent.items())
    return sum(parts, coordinates.values(points)[:, : len(own)] @ own)


def _weights(values: LatentValues, given: Any) -> Array:
    """From a dict or a series by label, or one weight for each value."""
    if isinstance(given, Mapping | pd.Series):
        weights = np.zeros(len(values.nodes))
        for label, weight in given.items():
            weights[values.position(label)] += number(weight, f"a weight of {values.title}")
        return weights
    weights = numbers(given, f"the weights of {values.title}")
    if len(weights) != len(values.nodes):
        raise ModelError(
            f"{values.title} has {len(values.nodes):,} values. Give a weight for each, or some by label, as in "
            f"{{{values.example}: 1}}."
        )
    return weights
