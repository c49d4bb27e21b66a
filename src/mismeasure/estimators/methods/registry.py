"""The methods by name."""

from typing import Any

from mismeasure.estimators.method import Method
from mismeasure.estimators.methods.expected_equations import EEE
from mismeasure.estimators.methods.imputation import MI
from mismeasure.estimators.methods.likelihood import ML, Naive
from mismeasure.estimators.methods.regression_calibration import RC
from mismeasure.estimators.methods.simex import SIMEX
from mismeasure.study.spec.specification import one_of

BAYES = "bayes"
CLASSICAL: dict[str, Method] = {method.name: method for method in (Naive(), RC(), SIMEX(), ML(), EEE(), MI())}
NAMES = (*CLASSICAL, BAYES)


def resolve(method: Any) -> Method | None:
    """The method that a name or an object stands for. None is the Bayesian fit."""
    return method if isinstance(method, Method) else CLASSICAL.get(one_of(method, NAMES, "method"))
