"""The variance that a survey's design gives to a posterior or to a method that is refitted."""

from dataclasses import dataclass, replace

import numpy as np

from mismeasure.arrays import Array
from mismeasure.exceptions import ConvergenceError
from mismeasure.inference import (
    Approximation,
    LogPosterior,
    single_blas_thread,
    unit_log_likelihoods,
)
from mismeasure.model.independence import IndependentUnits
from mismeasure.results.posterior import Posterior
from mismeasure.study.study import Study
from mismeasure.study.survey.sample import SurveySample

STEP = 0.02  # in posterior standard deviations
LEAST_VARIANCE = 1e-4  # relative to the weighted posterior's: few clusters leave some directions with none at all
LARGEST_CHANGE = 0.5  # of a replicate's weight, as a share of it


def design_based(study: Study, posterior: Posterior) -> Posterior:
    """The posterior of a study's weighted likelihood, rescaled to the variance of its survey design if it has one.

    Along axes in which that posterior has unit covariance, let H be the likelihood's information and J the design's
    covariance of its score. The priors supply I - H, which stays as it is, so the new covariance is c^2 J + I - H. The
    ratio c of Student's 97.5% point to the normal one allows for the design's degrees of freedom. Each marginal is
    stretched about its mean, and keeps its shape.
    """
    if study.survey is None or not posterior.target.coordinates.size:
        return posterior
    old, (centre, root) = posterior.approximation, posterior.approximation.moments()
    with single_blas_thread(), np.errstate(all="ignore"):
        scores, information = _scores_and_information(study.survey, posterior, centre, root)
    spread, size = study.survey.covariance(scores), root.shape[1]
    shares, axes = np.linalg.eigh(np.eye(size) - information)
    priors = (axes * np.clip(shares, LEAST_VARIANCE, 1)) @ axes.T
    basis = root @ np.linalg.cholesky(study.survey.widening**2 * spread + priors)
    new = Approximation.shaped(centre, basis, old.quantiles, old.log_evidence)
    effects = ((root @ (spread + priors)) * root).sum(1) / np.maximum((root**2).sum(1), 1e-200)  # "eb" leaves some at 0
    record = {"design_effects": dict(zip(posterior.target.coordinates.names, effects.tolist()))}
    return replace(posterior, approximation=new, record=posterior.record | record)


def _scores_and_information(
    survey: SurveySample, posterior: Posterior, centre: Array, root: Array
) -> tuple[Array, Array]:
    """Each cluster's weighted score, and the information, along the columns of `root`."""
    target, clusters = LogPosterior(posterior.model, prior=False), survey.clusters_of(posterior.model)
    target.resolution = posterior.target.resolution
    points = centre + STEP * np.vstack([root.T, -root.T])
    log, slopes = target.evaluate(points)
    if not np.isfinite(log).all():
        raise ConvergenceError("The likelihood has no value at the posterior's mean, so the design cannot scale it.")
    logs = unit_log_likelihoods(target, target.coordinates.values(points), clusters.labels, clusters.count)
    scores, hessian = (np.subtract(*np.split(values, 2)) / (2 * STEP) for values in (logs, slopes @ root))
    return scores.T, -(hessian + hessian.T) / 2


@dataclass(frozen=True, eq=False)
class ReplicateWeights:
    """Moves each cluster's weights at random, so that totals vary as in the design but by a small `share` of that.

    No row is lost, as a resample of a few clusters would often lose a level.
    """

    study: Study
    survey: SurveySample
    clusters: IndependentUnits

    @property
    def share(self) -> float:
        return LARGEST_CHANGE / (2 * np.sqrt(self.survey.factors.max(initial=2.0)))

    def draw(self, rng: np.random.Generator) -> Study:
        signs = rng.choice([-1.0, 1.0], (self.clusters.count, 1))
        factors, model = 1 + self.share * self.survey.deviations(signs)[:, 0], self.study.model
        tables = (
            replace(t, weights=np.asarray(t.weights) * factors[self.clusters.labels[t.name]]) for t in model.tables
        )
        return replace(self.study, model=replace(model, tables=tuple(tables)))
