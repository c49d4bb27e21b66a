"""A method has one scale and one error wherever it appears, so readings that cannot share them are refused."""

from collections.abc import Mapping
from numbers import Real

import numpy as np
import pandas as pd

from mismeasure.calibration.estimates import Estimates
from mismeasure.calibration.spec.scheme import TRUE_SD, Scheme
from mismeasure.exceptions import DataError
from mismeasure.model.priors import Prior
from mismeasure.study.checks.known_errors import WRONG
from mismeasure.study.checks.two_sample import FAR_LARGER, MANY_ROWS, is_multiple

NORMAL_QUARTILES = 1.349  # sds apart


def check_consistent(scheme: Scheme, readings: pd.DataFrame, priors: Mapping[str, Prior | float]) -> None:
    for method, rows in readings.groupby("method", sort=False):
        if not isinstance(priors.get(scheme.name(method, "error_sd")), Real):
            _refuse_copies(str(method), rows)
        (first, ours), *others = rows.groupby("study", sort=False)["value"]
        for study, theirs in others:
            is_stated = any(TRUE_SD(name) in priors for name in (first, study))
            if not is_stated and is_multiple(ours.to_numpy(), theirs.to_numpy(), if_apart=FAR_LARGER):
                raise DataError(
                    f"The readings by {method!r} seem to be in different units in substudies {first!r} and {study!r}: "
                    f"their means are {ours.mean():.4g} and {theirs.mean():.4g}. Convert one, or give it a method of "
                    f"its own. If the subjects do differ so much, say so, as priors={{{TRUE_SD(study)!r}: ...}}."
                )


def _refuse_copies(method: str, rows: pd.DataFrame) -> None:
    """Either no subject's readings differ, or every reading has a twin."""
    subject = ["study", "subject"]
    is_copy, is_replicate = rows.duplicated([*subject, "value"], keep=False), rows.duplicated(subject, keep=False)
    if is_replicate.sum() >= MANY_ROWS and is_copy[is_replicate].all():
        raise DataError(
            f"Each of the {is_replicate.sum():,} replicates by {method!r} is an exact copy of another. Drop the "
            f"repeated rows; or, if the method is exact, give priors={{'{method}~error_sd': 0}}."
        )


def check_cohort(estimates: Estimates, readings: pd.DataFrame) -> None:
    """A cohort's readings cannot vary much less than their error, nor their middle half far more than before."""
    for (column, method), values in readings.groupby(["column", "method"], sort=False)["value"]:
        instrument, scheme = estimates.scheme.methods[method], estimates.scheme
        error = float(np.quantile(estimates.draws[scheme.name(method, "error_sd")], 0.025))
        is_narrow = instrument.typical is None and WRONG * values.std() < error
        is_wide = np.ptp(values.quantile([0.25, 0.75])) > FAR_LARGER * NORMAL_QUARTILES * instrument.spread
        if len(values) >= MANY_ROWS and (is_narrow or is_wide):
            raise DataError(
                f"Column {column!r} seems not to be in the units in which {method!r} was calibrated: its sd is "
                f"{values.std():.3g}, where the calibration's readings had {instrument.spread:.3g}, and an error of at "
                f"least {error:.3g}. Convert it, or calibrate the method on subjects like these."
            )
