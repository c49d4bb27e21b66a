"""`calibrate`: from tables of readings to a fitted calibration."""

from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from mismeasure.calibration.checks.consistency import check_consistent
from mismeasure.calibration.checks.identification import Moments, check_identified, with_subject_effects
from mismeasure.calibration.estimation import ESTIMATORS, estimate
from mismeasure.calibration.model.compilation import compile_model
from mismeasure.calibration.model.parameters import declare
from mismeasure.calibration.result import Calibration
from mismeasure.calibration.spec.design import method_options, settle
from mismeasure.calibration.spec.options import DEFAULTS, MethodOptions
from mismeasure.calibration.spec.readings import Roles, read_substudies
from mismeasure.calibration.spec.scheme import Scheme
from mismeasure.exceptions import ModelError, suggest
from mismeasure.model.description import Model
from mismeasure.model.priors import Prior
from mismeasure.options import checked_options
from mismeasure.study.data.columns import spell
from mismeasure.study.data.missing_codes import allowed_values


@checked_options
def calibrate(
    data: Any,
    reference: str,
    *,
    subject: str = "subject",
    method: str = "method",
    value: str = "value",
    reader: str | None = "reader",
    study: str | None = None,
    occasion: str | None = None,
    readers: str = "fixed",
    variance: str = "constant",
    typical: float | None = None,
    subject_effects: bool | str = "auto",
    methods: Mapping[str, MethodOptions] | None = None,
    share: Mapping[str, str] | None = None,
    priors: Mapping[str, Prior | float] | None = None,
    allow_values: float | Iterable[float] | None = None,
    estimator: str = "bayes",
    seed: int = 0,
) -> Calibration:
    """Put methods and their readers on the scale of a `reference` method, which has error of its own.

    A reading is `intercept + slope * x + reader effect + subject effect + error`, where x is the error-free value of
    the next method towards the reference. True values are normal, with their own mean and sd in each substudy.

    data: a table with one row for each reading, or a dict of such tables, one for each substudy.
    subject, method, value, reader, study, occasion: the names of its columns. Readers may be absent. `study` splits a
        table into substudies. Readings of one `occasion` share the subject's departure from their usual value.
    readers: "fixed", "random" or "none".
    variance: "constant", or "power" for error_sd^2 (mean / typical)^power. `typical` is the median reading by default.
    subject_effects: whether each method but the reference has a lasting bias of its own for each subject. With "auto"
        it does wherever replicates can show one.
    methods: a `Method` for each method whose options differ from those above.
    share: maps the name of a parameter to that of another, which then stands for both.
    priors: a prior, or a number that fixes it, for any parameter.
    allow_values: numbers such as 999 that are real, though they would be refused as codes for a missing value.
    estimator: "bayes", or "ml" for maximum likelihood.
    seed: of the draws that carry the parameters' uncertainty into `apply`.
    """
    if estimator not in ESTIMATORS:
        raise ModelError(f"There is no estimator {estimator!r}. {suggest(estimator, ESTIMATORS)}")
    for name, given in (("methods", methods), ("share", share), ("priors", priors)):
        if not isinstance(given, Mapping | None):
            raise ModelError(f"`{name}` must be a dict, not {type(given).__name__}.")
    if isinstance(seed, bool) or not isinstance(seed, int) or seed < 0:
        raise ModelError(f"`seed` must be a whole number, zero or more, not {seed!r}.")
    defaults = MethodOptions(readers=readers, variance=variance, typical=typical, subject_effects=subject_effects)
    columns = Roles(subject, method, value, reader, study, occasion)
    allowed = allowed_values(allow_values)
    readings, empty = read_substudies(data, columns, allowed)
    options = method_options(readings, spell(reference), defaults.over(DEFAULTS), methods or {})
    scheme, model = _compile(readings, spell(reference), options, share or {}, priors or {}, estimator)
    estimates, summary, record = estimate(scheme, model, estimator, seed)
    return Calibration(columns, readings, estimates, summary, record | {"empty_rows": empty}, allowed)


def _compile(
    readings: pd.DataFrame,
    reference: str,
    options: Mapping[str, MethodOptions],
    share: Mapping[str, str],
    priors: Mapping[str, Prior | float],
    estimator: str,
) -> tuple[Scheme, Model]:
    scheme, ties = settle(readings, reference, options, share)
    stated = [name for name, prior in priors.items() if estimator == "bayes" or not isinstance(prior, Prior)]
    moments, undecided = Moments(readings), [name for name in scheme.methods if options[name].subject_effects == "auto"]
    scheme = with_subject_effects(scheme, moments, undecided, stated)
    parameters = declare(scheme, ties, readings, priors)
    check_identified(scheme, moments, parameters, stated)
    check_consistent(scheme, readings, priors)
    return scheme, compile_model(scheme, ties, parameters, readings)
