"""How far each method lets the data widen a study."""

from mismeasure.estimators.method import Method
from mismeasure.estimators.methods.likelihood import Naive
from mismeasure.estimators.two_stage.base import TwoStage
from mismeasure.inference import single_blas_thread
from mismeasure.progress import job
from mismeasure.results.posterior import Posterior, posterior_of
from mismeasure.study.study import Study
from mismeasure.widening.search import widen, widen_terms


def widened_posterior(study: Study, int_strategy: str = "auto", strategy: str = "units") -> tuple[Study, Posterior]:
    with job("Fitting"), single_blas_thread():
        study, snapshot = widen(study, strategy)
        return study, posterior_of(snapshot.target, int_strategy, snapshot.found_mode)


def widened_for(method: Method, study: Study) -> Study:
    """The two-stage methods stay the textbook ones, but for the terms of their exposure models."""
    if isinstance(method, Naive):
        return study
    return widen_terms(study) if isinstance(method, TwoStage) else widen(study)[0]
