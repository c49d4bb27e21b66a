"""Leave-one-out cross-validation of whole people: their readings and their outcome together."""

from dataclasses import replace

import numpy as np

from mismeasure.analysis.assess.loo import BUDGET, Loo, cross_validate
from mismeasure.analysis.assess.withholding import unobserved
from mismeasure.arrays import Array
from mismeasure.inference import unit_log_likelihoods
from mismeasure.model.description import Model
from mismeasure.results.posterior import Posterior
from mismeasure.results.sampling import affordable, even_points
from mismeasure.study import limits
from mismeasure.study.study import Study

MOST_DENSITIES = 100_000_000


def leave_people_out(study: Study, posterior: Posterior, draws: int | None, refits: int) -> Loo:
    assert study.joint is not None
    target, table, paths = posterior.target, study.table, study.joint.paths.values()
    count = draws or affordable(target.cost, BUDGET, most=2048)
    limits.within(count * table.rows, MOST_DENSITIES, "densities of people at draws", "Ask for fewer `draws`.")
    known = np.flatnonzero(study.response.seen | (sum(path.counts for path in paths) > 0))

    def log_densities(points: Array) -> Array:
        labels = {table.name: np.arange(table.rows)}
        return unit_log_likelihoods(target, target.coordinates.values(points), labels, table.rows)[:, known]

    def without(number: int) -> Model:
        chosen = np.arange(table.rows) == known[number]
        equations = tuple(unobserved(equation, chosen) for equation in table.equations)
        return replace(study.model, tables=(replace(table, equations=equations),))

    read = sorted(
        f"log({p.error.options['measured'][0]})" if p.error.is_log else p.error.options["measured"][0] for p in paths
    )
    scored = (*study.scored, *(f"the readings {column}" for column in read))
    logs = log_densities(even_points(posterior, count))
    scores = cross_validate(logs, lambda points, k: log_densities(points)[:, k], without, refits)
    return Loo(scores.set_axis(study.rows.frame.labels[known]), scored)
