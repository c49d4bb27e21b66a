"""How far each method lets the data widen a study."""

import numpy as np

from mismeasure.analysis.joint.result import fit_class
from mismeasure.analysis.result import Fit
from mismeasure.estimators.method import Method
from mismeasure.estimators.methods.likelihood import ML, Naive
from mismeasure.estimators.two_stage.base import TwoStage
from mismeasure.estimators.variance.survey import design_based
from mismeasure.exceptions import ModelError
from mismeasure.inference import single_blas_thread
from mismeasure.progress import job
from mismeasure.results.posterior import infer, posterior_of
from mismeasure.study.study import Study
from mismeasure.widening.projection import imputing_posterior, project
from mismeasure.widening.search import widen, widen_terms

REFUSED_BIAS = 1.0  # in standard errors: far enough that a right model is almost never refused


def bayesian_fit(
    study: Study, seed: int | None, adapt: bool, int_strategy: str = "auto", strategy: str = "units"
) -> Fit:
    if not adapt:
        return fit_class(study)(study, design_based(study, infer(study.model, int_strategy, strategy)), seed)
    with job("Fitting"), single_blas_thread():
        study, snapshot = widen(study)
        if study.imputer is None:
            if strategy == "units":
                posterior = posterior_of(snapshot.target, int_strategy, snapshot.found_mode)
            else:
                posterior = infer(study.model, int_strategy, strategy)
            return fit_class(study)(study, design_based(study, posterior), seed)
        if strategy != "units":
            remedy = "That needs strategy='units'. To fit the model as written, use adapt=False."
            raise ModelError(f"{study.imputer.widenings[-1]}. {remedy}")
        posterior = design_based(study.imputer, imputing_posterior(snapshot, int_strategy))
        with np.errstate(all="ignore"):
            return Fit(study, project(study, posterior), seed, Fit(study.imputer, posterior, seed))


def widened_for(method: Method, study: Study) -> Study:
    """The two-stage methods stay the textbook ones, but for the terms of their exposure models."""
    if isinstance(method, Naive):
        return study
    if isinstance(method, TwoStage):
        return widen_terms(study)
    if not isinstance(method, ML):
        return widen(study)[0]
    # One likelihood cannot impute under one model and report another.
    if (study := widen(study, tolerated=REFUSED_BIAS)[0]).imputer:
        cause = "the data contradict the form of the outcome's model, and that would bias the correction"
        method.refuse(cause, "'bayes' or 'mi', which impute under a wider one")
    return study
