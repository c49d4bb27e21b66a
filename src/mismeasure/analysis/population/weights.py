"""How a study's rows stand for its population. Every population quantity takes its weights from here."""

from typing import NamedTuple

import numpy as np

from mismeasure.arrays import Array
from mismeasure.model.independence import independent_units
from mismeasure.study.study import Study

LEAST_CLUSTERS = 30  # fewer say too little of other clusters, so the population is that of these ones


class RowWeights(NamedTuple):
    """`usual` has each row's weight, and `drawn` is (draw, row): a mean by these varies as the population's might.

    `are_simple` says that the rows are a simple random sample of the model's own independent units.
    """

    usual: Array
    drawn: Array
    are_simple: bool


def row_weights(study: Study, count: int, rng: np.random.Generator) -> RowWeights:
    """The Bayesian bootstrap: an exponential weight for each cluster, or else for each level of `by`, or each row.

    A survey's weights vary as its design says.
    """
    if survey := study.survey:
        return RowWeights(survey.weights, survey.replicate_weights(count, rng), False)
    rows = study.rows.frame.rows
    labels = np.unique(independent_units(study.model).labels[study.table.name], return_inverse=True)[1]
    if not (are_simple := bool(labels.max() + 1 >= min(LEAST_CLUSTERS, rows))):
        labels = min((variable.units.codes for variable in study.variables.values()), key=np.max, default=labels[:0])
        labels = labels if len(labels) else np.arange(rows)
    drawn = rng.standard_exponential((count, labels.max() + 1), np.float32)
    return RowWeights(np.ones(rows), drawn.take(labels, 1), are_simple)
