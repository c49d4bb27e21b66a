"""The misclassification matrix that a fit has estimated."""

import numpy as np
import pandas as pd

from mismeasure.exceptions import ModelError, suggest
from mismeasure.results.intervals import Interval
from mismeasure.results.posterior import Posterior
from mismeasure.results.sampling import even_points, summarise_draws
from mismeasure.study.covariates.measurements.classifications import Classifications
from mismeasure.study.study import Study

DRAWS = 8192


def misclassification(study: Study, posterior: Posterior, name: str, interval: Interval) -> pd.DataFrame:
    rated = {key: part for key, one in study.variables.items() if (part := one.error.find(Classifications))}
    if name not in rated:
        raise ModelError(f"The fit has no misclassified variable {name!r}. {suggest(name, rated)}")
    variable, coordinates = study.variables[name], posterior.target.coordinates
    draws = dict(zip(coordinates.labels, coordinates.values(even_points(posterior, DRAWS)).T))
    matrices = np.array([rated[name].chances(variable, level, draws) for level in range(len(variable.suffixes))])
    axes = {"true": variable.levels, "rated": variable.levels}
    if variable.error.differential:
        axes = {"stratum": tuple(suffix[1:-1] for suffix in variable.suffixes), **axes}
    index = pd.MultiIndex.from_product([list(levels or ()) for levels in axes.values()], names=list(axes))
    return interval.table(summarise_draws(matrices.reshape(len(index), -1).T, interval), index)
