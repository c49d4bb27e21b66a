"""The option `correlated_errors`."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

from mismeasure.exceptions import ModelError, suggest
from mismeasure.model.priors import Prior
from mismeasure.study.covariates.error_model import ErrorModel
from mismeasure.study.families.base import Family
from mismeasure.study.families.gaussian import Gaussian
from mismeasure.study.formula.expressions import variables
from mismeasure.study.formula.parser import TermFactor
from mismeasure.study.residuals.correlation import Correlations

EXAMPLE = "as in {('a', 'b'): 0.3}"


def read_correlations(given: Any) -> Correlations:
    if given is not None and not isinstance(given, Mapping):
        raise ModelError(f"`correlated_errors` is a dict from a pair of variables to their correlation, {EXAMPLE}.")
    given = dict(given or {})
    for pair, value in given.items():
        if not (isinstance(pair, tuple) and len(set(pair)) == len(pair) == 2 and all(isinstance(n, str) for n in pair)):
            raise ModelError(f"A key of `correlated_errors` is two different names, {EXAMPLE}, not {pair!r}.")
        if pair[::-1] in given:
            raise ModelError(f"`correlated_errors` names {pair[0]!r} and {pair[1]!r} twice. Keep one order.")
        if isinstance(value, bool) or not isinstance(value, Real | str | Prior | None):
            raise ModelError(f"The correlation of {pair} is a number, a column, a prior or None, not {value!r:.80}.")
    return given


def check_correlated(
    correlations: Correlations, errors: Mapping[str, ErrorModel], family: Family, response: TermFactor
) -> None:
    outcomes = [*variables(response.expression), response.name]
    for name in dict.fromkeys(name for pair in correlations for name in pair):
        if name in errors:
            if errors[name].replicates is None:
                raise ModelError(f"`correlated_errors` names {name!r}, which has no classical reading in each row.")
        elif name not in outcomes:
            hint = suggest(name, [*errors, *outcomes])
            raise ModelError(f"`correlated_errors` names {name!r}, which has no error model. {hint}")
        elif not isinstance(family, Gaussian):
            raise ModelError(f"The outcome {name!r} must be Gaussian for an error to be correlated with it.")
