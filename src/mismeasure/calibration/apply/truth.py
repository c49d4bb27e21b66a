"""The posterior of each subject's true value, given all of that subject's readings and a normal population.

It is averaged over draws of the calibration, which the new readings do not update: they hold no comparison of
methods, and would only mistake the shape of their own population for one.
"""

import numpy as np
import pandas as pd

from mismeasure.arrays import Array
from mismeasure.calibration.apply.inverse import rough_true_values
from mismeasure.calibration.estimates import Estimates
from mismeasure.calibration.model.tables import gaussian_law, reader_tables, subject_tables
from mismeasure.inference import LogPosterior, latent_moments, single_blas_thread
from mismeasure.model.description import Latent, Model
from mismeasure.model.parameters import Parameter
from mismeasure.model.priors import GaussianPrior
from mismeasure.results.intervals import USUAL, Interval
from mismeasure.results.marginals import summarise_moments

POINTS, PROBES = 256, 3
UNUSED_PRIOR = GaussianPrior(0.0, 1.0)  # marks a parameter as free; its values come from the draws


def true_values(
    estimates: Estimates, readings: pd.DataFrame, mean: Array, sd: Array, interval: Interval = USUAL
) -> Array:
    """The five columns of a summary for each admitted reading's subject. `mean` and `sd` go with the draws."""
    latent, writer = (
        Latent("true", rough_true_values(estimates, readings), float(sd.mean())),
        estimates.writer(readings),
    )
    laws = writer.laws(estimates.scheme.reference, readings)
    tables = subject_tables(latent, gaussian_law(latent, "sd", "mean"), readings, laws, writer.occasion_sd)
    tables += reader_tables(writer)
    draws = {"mean": mean, "sd": sd} | writer.values(estimates.draws)
    parameters = tuple(Parameter(name, UNUSED_PRIOR) for name in draws)
    points = np.column_stack(list(draws.values()))[:POINTS]
    with single_blas_thread():
        target = LogPosterior(Model(parameters, tuple(tables)), prior=False)
        target.refine(points[:PROBES], np.zeros((len(draws), 1)))
        centre, moments = latent_moments(target, latent.name, points, np.full(len(points), 1 / len(points)))
    return summarise_moments(centre, moments, interval=interval)[readings["unit"]]
