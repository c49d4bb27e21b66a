"""What each independent unit of a study says about the parameters."""

from typing import NamedTuple

import numpy as np

from mismeasure.arrays import Array
from mismeasure.estimators.variance.sandwich import STEP
from mismeasure.inference import unit_log_likelihoods
from mismeasure.model.independence import independent_units
from mismeasure.results.posterior import Posterior
from mismeasure.study.study import Study


class UnitScores(NamedTuple):
    """`scores` is (unit, axis), along the axes `root` of the posterior about its `mean`. `units` has each row's."""

    units: Array
    scores: Array
    mean: Array
    root: Array

    def totals(self, values: Array) -> Array:
        """Of the rows' values in each unit."""
        return np.bincount(self.units, values, len(self.scores))


def posterior_scores(study: Study, posterior: Posterior) -> UnitScores | None:
    """By central differences of the units' log integrals. Under crossed or structured effects there are no units."""
    target, (mean, root) = posterior.target, posterior.approximation.moments()
    if target.field or not root.size:
        return None
    independent, scalars = (
        independent_units(study.model),
        target.coordinates.values(mean + STEP * np.vstack([root.T, -root.T])),
    )
    ahead, behind = np.split(unit_log_likelihoods(target, scalars, independent.labels, independent.count), 2)
    return UnitScores(independent.labels[study.table.name], (ahead - behind).T / (2 * STEP), mean, root)
