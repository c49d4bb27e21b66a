"""One compiled study, fitted by any method or by several."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

from mismeasure.analysis.adaptation import bayesian_fit, widened_for
from mismeasure.analysis.estimated import EstimatedFit
from mismeasure.analysis.result import Fit
from mismeasure.estimators.method import Method
from mismeasure.estimators.methods.registry import BAYES, resolve
from mismeasure.estimators.over_time import estimate_joint
from mismeasure.exceptions import MismeasureError, ModelError, linear_algebra_guard
from mismeasure.inference import single_blas_thread
from mismeasure.options import refuse_unknown
from mismeasure.study.study import Study, compile_study

AnyFit: TypeAlias = Fit | EstimatedFit
Methods: TypeAlias = str | Method | Iterable[str | Method] | Mapping[str, str | Method]
STUDY_OPTIONS = (
    "family",
    "errors",
    "effects",
    "priors",
    "trials",
    "offset",
    "missing",
    "pieces",
    "allow_values",
    "design",
    "correlated_errors",
)
BAYES_OPTIONS = ("int_strategy", "strategy")


def check_options(caller: str, options: Mapping[str, Any], own: tuple[str, ...]) -> None:
    refuse_unknown(caller, options, (*STUDY_OPTIONS, *BAYES_OPTIONS, "adapt", *own))


def compiled(formula: str, data: Any, options: Mapping[str, Any]) -> Study:
    return compile_study(formula, data, **{name: options[name] for name in STUDY_OPTIONS if name in options})


def labelled(methods: Methods) -> dict[str, Method | None]:
    """Each method under its label: the caller's key, or else its name and options."""
    if isinstance(methods, Mapping):
        pairs = [(str(label), resolve(method)) for label, method in methods.items()]
    else:
        listed = methods if isinstance(methods, Iterable) and not isinstance(methods, str) else [methods]
        pairs = [(method.label if method else BAYES, method) for method in map(resolve, listed)]
    if not pairs or len(dict(pairs)) < len(pairs):
        raise ModelError("`methods` must name at least one method, and none twice.")
    return dict(pairs)


@linear_algebra_guard()
def fit_study(study: Study, method: Method | None, seed: int | None, options: Mapping[str, Any]) -> AnyFit:
    adapt, integration = options.get("adapt", True), {name: options[name] for name in BAYES_OPTIONS if name in options}
    if not isinstance(adapt, bool):
        raise ModelError(f"`adapt` is True or False, not {adapt!r}.")
    if study.joint and integration.get("strategy") == "laplace":
        raise ModelError("strategy='laplace' does not apply to a Trajectory, whose random terms need quadrature.")
    adapt = adapt and not study.joint
    if method is None:
        return bayesian_fit(study, seed, adapt, **integration)
    with single_blas_thread():
        study = widened_for(method, study) if adapt else study
        estimate = estimate_joint(study, method, seed) if study.is_joint else method.estimate(study, seed)
        return EstimatedFit(study, method, estimate, seed)


def attempt(study: Study, method: Method | None, seed: int | None, options: Mapping[str, Any]) -> AnyFit | str:
    """The fit, or the reason that there is none."""
    try:
        return fit_study(study, method, seed, options)
    except MismeasureError as error:
        return str(error)


def rows_used(fit: AnyFit) -> int:
    return fit.rows if isinstance(fit, EstimatedFit) else int(fit.study.response.seen.sum())
