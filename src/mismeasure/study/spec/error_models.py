"""The public constructors of error models. Each composes a law with measurements."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields
from typing import Any

from mismeasure.exceptions import ModelError
from mismeasure.model.components import Component
from mismeasure.options import checked_options
from mismeasure.study.covariates.error_model import ErrorModel
from mismeasure.study.covariates.laws.berkson import BerksonLaw
from mismeasure.study.covariates.laws.field import FieldLaw
from mismeasure.study.covariates.laws.mixture import BerksonScatter
from mismeasure.study.covariates.laws.regression import RegressionLaw
from mismeasure.study.covariates.measurements.binary_tests import BinaryTests
from mismeasure.study.covariates.measurements.censored import CensoredColumn
from mismeasure.study.covariates.measurements.exact import OwnColumn, Validation
from mismeasure.study.covariates.measurements.indirect import Instrumental, Surrogate
from mismeasure.study.covariates.measurements.ratings import Ratings
from mismeasure.study.covariates.measurements.reading_equations import ReadingError
from mismeasure.study.covariates.measurements.replicates import Replicates
from mismeasure.study.covariates.part import Part, Setting
from mismeasure.study.spec.error_options import Columns, Indirect, checked_error_options
from mismeasure.study.trajectory.law import Trajectory


def _part(kind: type[Any], options: Mapping[str, Any]) -> Any:
    """A part, from those of the options that are its fields."""
    return kind(**{entry.name: options[entry.name] for entry in fields(kind) if entry.name in options})


def _replicates(options: Mapping[str, Any]) -> Part:
    return _part(Replicates, {**options, "error": _part(ReadingError, options)})


def _compose(constructor: Callable[..., ErrorModel], options: Mapping[str, Any], *own: Part) -> ErrorModel:
    """A constructor's `own` parts, and then those that several offer."""
    parts = [*own]
    for option, kind in (("instruments", Instrumental), ("surrogates", Surrogate)):
        parts += [kind(column, terms) for column, terms in options.get(option, {}).items()]
    parts += [Validation(options["validation"])] if options.get("validation") else []
    error = ErrorModel(constructor, options, tuple(parts))
    for column in (column for column in error.columns if error.columns.count(column) > 1):
        raise ModelError(f"{constructor.__name__}: {column!r} is named twice, but it is one measurement.")
    return error


@checked_options
def Classical(
    measured: Columns = None,
    *,
    sd: Setting | str = None,
    shift: bool | None = None,
    validation: str | None = None,
    surrogates: Indirect = None,
    given: str | Sequence[str] | None = None,
    by: str | None = None,
    transform: str | None = None,
    precision_weights: str | None = None,
    differential: str | None = None,
    limit: float | str | None = None,
    above: float | str | None = None,
    flag: Columns = None,
    readings: Any = None,
    external: Any = None,
    field: Component | None = None,
    effects: Columns = None,
    classes: int | str | None = None,
    spread: str | Sequence[str] | None = None,
    lognormal: bool | None = None,
    positive: bool | str | None = None,
    error_spread: str | Sequence[str] | None = None,
    unequal: bool | None = None,
    wild: bool | None = None,
) -> ErrorModel:
    """Each column of `measured` is an unbiased reading, w = x + error.

    The size of the error comes from replicates, `sd` (a number, a column or a prior), a `validation` column of exact
    values or an `external` substudy. A surrogate is a biased reading, q = a + b x + terms + noise.

    With a Matern `field` the true value varies smoothly over space. `external` then holds readings that were taken
    elsewhere, as by monitors, and the data's own rows need none.
    """
    options = checked_error_options("Classical", locals())
    for name in (
        ("surrogates", "differential", "by", "classes", "spread", "lognormal", "positive", "effects") if field else ()
    ):
        if options[name]:
            raise ModelError(f"Classical: `field` cannot be combined with `{name}`.")
    readings = [_replicates(options)] * bool(options["measured"])
    return _compose(Classical, options, _part(FieldLaw if field else RegressionLaw, options), *readings)


@checked_options
def Berkson(
    measured: Columns,
    *,
    sd: Setting | str = None,
    intercept: Setting = 0.0,
    slope: Setting = 1.0,
    validation: str | None = None,
    surrogates: Indirect = None,
    by: str | None = None,
    transform: str | None = None,
    precision_weights: str | None = None,
    external: Any = None,
) -> ErrorModel:
    """The true value scatters about an assigned one, x = intercept + slope * w + error.

    `intercept` and `slope` are known numbers, or are estimated when they are priors or None.
    """
    options = checked_error_options("Berkson", locals())
    if len(options["measured"]) != 1:
        raise ModelError("Berkson: `measured` is the one column that holds the assigned value.")
    return _compose(Berkson, options, _part(BerksonLaw, options | {"column": options["measured"][0]}))


@checked_options
def Mixture(
    measured: Columns,
    *,
    instruments: Indirect = None,
    surrogates: Indirect = None,
    sd: Setting | str = None,
    berkson_sd: Setting | str = None,
    berkson_ratio: float | None = None,
    shift: bool | None = None,
    validation: str | None = None,
    given: str | Sequence[str] | None = None,
    by: str | None = None,
    transform: str | None = None,
    precision_weights: str | None = None,
    differential: str | None = None,
    readings: Any = None,
    external: Any = None,
    effects: Columns = None,
    classes: int | str | None = None,
    spread: str | Sequence[str] | None = None,
    error_spread: str | Sequence[str] | None = None,
    unequal: bool | None = None,
    wild: bool | None = None,
) -> ErrorModel:
    """Both kinds of error about a latent L: x = L + Berkson error, and w = L + classical error.

    Instruments regress on L and surrogates on x. `berkson_ratio` fixes the Berkson sd at that multiple of the
    classical sd.
    """
    options = checked_error_options("Mixture", locals())
    if berkson_sd is not None and berkson_ratio is not None:
        raise ModelError("Mixture: give `berkson_sd` or `berkson_ratio`, not both.")
    if not options["measured"]:
        raise ModelError("Mixture: `measured` must name at least one column of readings.")
    scatter = BerksonScatter(berkson_sd, berkson_ratio)
    return _compose(Mixture, options, _part(RegressionLaw, options), _replicates(options), scatter)


@checked_options
def Censored(
    limit: float | str | None = None,
    *,
    above: float | str | None = None,
    flag: str | None = None,
    lower: float | str | None = None,
    surrogates: Indirect = None,
    given: str | Sequence[str] | None = None,
    by: str | None = None,
    transform: str | None = None,
    effects: Columns = None,
    classes: int | str | None = None,
    spread: str | Sequence[str] | None = None,
    lognormal: bool | None = None,
    positive: bool | str | None = None,
) -> ErrorModel:
    """The variable's own column is exact, except where it is known only to lie below `limit` (and above `lower`), or
    beyond the upper limit `above`.

    A true `flag` marks those rows. So does a cell such as `<0.2` or `>200`, which gives its own limit.
    """
    options = checked_error_options("Censored", locals())
    column = CensoredColumn(limit, next(iter(options["flag"]), None), lower, above)
    return _compose(Censored, options, _part(RegressionLaw, options), column)


@checked_options
def Missing(
    given: str | Sequence[str] | None = None,
    *,
    surrogates: Indirect = None,
    by: str | None = None,
    transform: str | None = None,
    categorical: bool = False,
    effects: Columns = None,
    classes: int | str | None = None,
    spread: str | Sequence[str] | None = None,
    lognormal: bool | None = None,
    positive: bool | str | None = None,
) -> ErrorModel:
    """The variable's own column, a number or a factor, is exact where it is not empty, and missing at random.

    Numbers are the codes of a factor if it is `categorical`, or if a formula has it as C(x).
    """
    options = checked_error_options("Missing", locals())
    return _compose(Missing, options, _part(RegressionLaw, options), _part(OwnColumn, options))


@checked_options
def Misclassified(
    measured: Columns = None,
    *,
    validation: str | None = None,
    sensitivity: Setting = None,
    specificity: Setting = None,
    matrix: Any = None,
    counts: Any = None,
    categorical: bool = False,
    given: str | Sequence[str] | None = None,
    differential: str | None = None,
    readings: Any = None,
    by: str | None = None,
    external: Any = None,
    effects: Columns = None,
) -> ErrorModel:
    """A binary x whose readings have P(w = 1 | x = 1) = sensitivity and P(w = 0 | x = 0) = specificity, or a factor.

    For any number of levels, `matrix[true][rated]` is the known chance of each rating, or `counts[true][rated]` are
    those of an earlier validation study, which give the matrix a prior. Each is a dict of dicts, or a DataFrame with a
    row for each true level. Numbers are the codes of a factor if it is `categorical`, or if a formula has it as C(x).
    """
    options = checked_error_options("Misclassified", locals())
    is_crossed = [matrix is not None, counts is not None]
    if sum(is_crossed) + (sensitivity is not None or specificity is not None) > 1:
        raise ModelError("Misclassified: give one of `matrix`, `counts`, or `sensitivity` and `specificity`.")
    readings = _part(Ratings if any(is_crossed) else BinaryTests, options)
    return _compose(Misclassified, options, _part(RegressionLaw, options), readings)


@checked_options
def Calibrated(
    calibration: Any,
    measured: Columns,
    *,
    method: Columns = None,
    reader: Columns = None,
    validation: str | None = None,
    given: str | Sequence[str] | None = None,
    by: str | None = None,
    transform: str | None = None,
    readings: Any = None,
    effects: Columns = None,
    classes: int | str | None = None,
    spread: str | Sequence[str] | None = None,
) -> ErrorModel:
    """Each column of `measured` holds raw readings by methods that `calibrate` has put on the reference's scale.

    `method` is the name of a method or a column of such names, and `reader` a column; either may be a list, with one
    for each of `measured`. Left out, they are the columns that the calibration was made with.
    """
    options = checked_error_options("Calibrated", locals())
    if not hasattr(calibration, "covariate"):
        raise ModelError(f"Calibrated: `calibration` is what calibrate() returns, not {type(calibration).__name__}.")
    if not options["measured"]:
        raise ModelError("Calibrated: `measured` must name at least one column of readings.")
    options["calibration"] = covariate = calibration.covariate
    readings = covariate.measurement(options["measured"], options["method"], options["reader"])
    return _compose(Calibrated, options, _part(RegressionLaw, options), readings)


CONSTRUCTORS: dict[str, Callable[..., ErrorModel]] = {
    make.__name__: make
    for make in (Classical, Berkson, Mixture, Censored, Missing, Misclassified, Calibrated, Trajectory)
}
