"""The parameters of a calibration, with default priors that follow each method's own location and scale."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from mismeasure.calibration.checks.chain import Tie, rough_true
from mismeasure.calibration.spec.scheme import LEVEL, OCCASION_SD, TRUE_SD, Scheme
from mismeasure.exceptions import ModelError, suggest
from mismeasure.model.default_priors import level_prior, slope_prior, spread_parameter
from mismeasure.model.likelihoods.power import DEFAULT_POWER, ROUGH_ERROR
from mismeasure.model.parameters import Parameter
from mismeasure.model.priors import Prior
from mismeasure.model.roles import Role

MINOR = 1 / 3  # of the readings' spread: the scale of reader, subject and occasion effects


def declare(
    scheme: Scheme, ties: Mapping[str, Tie], readings: pd.DataFrame, priors: Mapping[str, Prior | float]
) -> dict[str, Parameter]:
    """Every parameter once, however many names share it, under the caller's prior if there is one."""
    every = {p.name: p for method in scheme.methods for p in _of_method(scheme, method, ties, readings)}
    every |= {p.name: p for p in _of_substudies(scheme, ties, readings)}
    _check_share(scheme, every)
    parameters = {name: parameter for name, parameter in every.items() if name not in scheme.share}
    for name, prior in priors.items():
        if name in scheme.share:
            raise ModelError(f"{name!r} is shared, so its prior goes under the name {scheme.share[name]!r}.")
        if name not in parameters:
            raise ModelError(f"`priors` names {name!r}, which is not a parameter. {suggest(name, parameters)}")
        stated = replace(parameters[name], prior=prior, centring={})
        is_inside = stated.is_free and stated.start is not None and stated.bounds[0] < stated.start < stated.bounds[1]
        parameters[name] = stated if is_inside else replace(stated, start=None)
    _check_zeros(scheme, parameters)
    return parameters


def _spread(name: str, scale: float, start: float, role: Role = Role.EFFECT) -> Parameter:
    return replace(spread_parameter(name, None, scale), start=start * scale, role=role)


def _rough_error(method: str, ties: Mapping[str, Tie], readings: pd.DataFrame) -> float:
    """The sd of a method's readings about their subjects' means, with every method put on its scale; or zero."""
    true = rough_true(ties, readings)
    subjects = true.groupby([readings["study"], readings["subject"]])
    count = subjects.transform("size")
    squares = ((true - subjects.transform("mean")) ** 2 * count / (count - 1))[readings["method"] == method]
    return float(np.nan_to_num(abs(ties[method].slope) * squares.mean() ** 0.5))


def _of_method(scheme: Scheme, method: str, ties: Mapping[str, Tie], readings: pd.DataFrame) -> Iterator[Parameter]:
    instrument = scheme.methods[method]
    centre, unit = float(readings["value"][readings["method"] == method].mean()), instrument.spread
    if instrument.parent is not None:
        own, parent = ties[method], ties[instrument.parent]
        slope = own.slope / parent.slope
        intercept = own.intercept - slope * parent.intercept
        centring = {scheme.name(method, "slope"): (centre - intercept) / slope}
        yield Parameter(f"{method}~Intercept", level_prior(centre, unit), "coefficient", centring, intercept)
        yield Parameter(f"{method}~slope", level_prior(0.0, abs(slope)), start=slope)
    if f"{method}~reader" not in scheme.share:
        for reader in instrument.readers if instrument.reader_effects == "fixed" else ():
            if reader != instrument.baseline:
                yield Parameter(f"{method}~reader[{reader}]", slope_prior(unit), "coefficient")
        if instrument.reader_effects == "random":
            yield _spread(f"{method}~reader_sd", MINOR * unit, 0.5)
    if instrument.has_subject_effects:
        yield _spread(f"{method}~subject_sd", MINOR * unit, 0.5)
    yield _spread(f"{method}~error_sd", unit, _rough_error(method, ties, readings) / unit or ROUGH_ERROR, Role.READING)
    if instrument.typical is not None:
        yield Parameter(f"{method}~power", DEFAULT_POWER, start=1.0)


def _of_substudies(scheme: Scheme, ties: Mapping[str, Tie], readings: pd.DataFrame) -> Iterator[Parameter]:
    spreads = []
    for study, anchor in scheme.anchors.items():
        values = readings["value"][(readings["method"] == anchor) & (readings["study"] == study)]
        centre, unit = float(values.mean()), float(values.std(ddof=0) or scheme.methods[anchor].spread)
        spreads.append(unit / abs(ties[anchor].slope))
        yield Parameter(LEVEL(study), level_prior(centre, unit), "coefficient", start=centre)
        yield _spread(TRUE_SD(study), spreads[-1], 0.95, Role.EXPOSURE)
    if scheme.has_occasions:
        yield _spread(OCCASION_SD, MINOR * max(spreads), 0.5)


def _check_share(scheme: Scheme, every: Mapping[str, Parameter]) -> None:
    kinds = {name: parameter.kind for name, parameter in every.items()}
    kinds |= {f"{name}~reader": "readers" for name, instrument in scheme.methods.items() if instrument.readers}
    for pair in scheme.share.items():
        for name in pair:
            if name not in kinds:
                raise ModelError(f"`share` names {name!r}, which is not a parameter. {suggest(name, kinds)}")
        if kinds[pair[0]] != kinds[pair[1]]:
            raise ModelError(f"{pair[0]!r} and {pair[1]!r} are different kinds of parameter, so they cannot be shared.")


def _check_zeros(scheme: Scheme, parameters: Mapping[str, Parameter]) -> None:
    reference, exact = scheme.methods[scheme.reference], f"{scheme.reference}~error_sd"
    is_plain = len(reference.readers) < 2 and reference.typical is None and not reference.has_subject_effects
    may_be_exact = is_plain and not scheme.has_occasions and exact not in scheme.share.values()
    slopes, errors = ({scheme.name(method, part) for method in scheme.methods} for part in ("slope", "error_sd"))
    for name, parameter in parameters.items():
        if parameter.prior != 0 or (name == exact and may_be_exact):
            continue
        if name in slopes:
            raise ModelError(f"{name!r} cannot be fixed at zero: the method would say nothing of the true value.")
        if name in errors:
            raise ModelError(
                f"{name!r} cannot be fixed at zero. Only the reference can be exact, and only with a constant "
                "variance and no reader, subject or occasion effects."
            )
        if parameter.kind == "sd":
            raise ModelError(f"{name!r} cannot be fixed at zero. To drop an effect, turn its option off.")
