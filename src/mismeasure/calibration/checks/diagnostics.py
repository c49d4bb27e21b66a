"""Tables that show what a calibration did, and whether its model fits."""

import numpy as np
import pandas as pd

from mismeasure.arrays import Array
from mismeasure.calibration.apply.inverse import cells, inverse_values
from mismeasure.calibration.apply.population import substudy_draws
from mismeasure.calibration.apply.truth import true_values
from mismeasure.calibration.estimates import Estimates
from mismeasure.calibration.spec.readings import number
from mismeasure.exceptions import ModelError
from mismeasure.inference import TAIL

STAGES = ("before", "after")


def before_and_after(estimates: Estimates, readings: pd.DataFrame) -> pd.DataFrame:
    """For admitted readings."""
    groups = readings.assign(after=inverse_values(estimates, readings)).groupby(["study", "method"], sort=False)
    rows = {key: _compare(rows["value"].to_numpy(), rows["after"].to_numpy()) for key, rows in groups}
    return pd.DataFrame.from_dict(rows, "index").rename_axis(["study", "method"])


def _compare(before: Array, after: Array) -> dict[str, float]:
    """The interval of the correlation is Fisher's: tanh(atanh(r) +- 1.96 / sqrt(n - 3))."""
    row: dict[str, float] = {"n": len(before)}
    with np.errstate(all="ignore"):
        for stage, values in zip(STAGES, (before, after)):
            figures = *np.quantile(values, [0.5, 0.25, 0.75]), 100 * pd.Series(values).std() / np.abs(values.mean())
            row |= {f"{name}_{stage}": figure for name, figure in zip(("median", "q25", "q75", "cv"), figures)}
        r = np.corrcoef(before, after)[0, 1] if len(before) > 3 else np.nan
        low, high = np.tanh(np.arctanh(r) + np.array([-TAIL, TAIL]) / np.sqrt(len(before) - 3))
    return row | {"correlation": r, "correlation_q2.5": low, "correlation_q97.5": high}


def pairs(estimates: Estimates, readings: pd.DataFrame) -> pd.DataFrame:
    """Each subject's mean by a `method` (y) and by the one it is `against` (x), at each stage.

    That other is its parent, where the two share subjects, or else the method nearest the reference that does.
    """
    methods, parts = estimates.scheme.methods, []
    both = readings.assign(before=readings["value"], after=inverse_values(estimates, estimates.admit(readings)))
    for study, rows in both.groupby("study", sort=False):
        means = rows.groupby(["subject", "method"])[list(STAGES)].mean().unstack()
        seen = means["before"].notna()
        present = [name for name in methods if name in seen]
        for position, method in enumerate(present):
            others = [other for other in present[:position] if (seen[other] & seen[method]).sum() > 1]
            if others:
                against = methods[method].parent if methods[method].parent in others else others[0]
                key = {"study": study, "method": method, "against": against}
                columns = {stage: {"x": means[stage, against], "y": means[stage, method]} for stage in STAGES}
                parts += [pd.DataFrame({**key, "stage": stage, **xy}).dropna() for stage, xy in columns.items()]
    if not parts:
        raise ModelError("No two methods have subjects in common, so there are no pairs to compare.")
    return pd.concat(parts).reset_index()


def agreement(pairs: pd.DataFrame) -> pd.DataFrame:
    """Bland and Altman's figures: the mean of the differences, and that plus and minus 1.96 of their sd."""
    keys = [pairs[name] for name in ("study", "method", "against", "stage")]
    table = (pairs["y"] - pairs["x"]).groupby(keys, sort=False).agg(n="size", difference="mean", sd="std")
    return table.assign(lower=table["difference"] - TAIL * table["sd"], upper=table["difference"] + TAIL * table["sd"])


def residuals(estimates: Estimates, readings: pd.DataFrame) -> pd.DataFrame:
    """A reading's fitted value is what the subject's readings by the other methods predict, so its own error is no
    part of it. The residual has the variance of that error plus slope^2 times that of the prediction."""
    admitted, true = estimates.admit(readings), np.empty((len(readings), 2))
    for (study, method), rows in readings.groupby(["study", "method"]).indices.items():
        others = admitted[(admitted["study"] == study) & (admitted["method"] != method)]
        true[rows] = _predicted(estimates, others, study, readings["subject"].iloc[rows])
    fitted, variance = np.empty((2, len(readings)))
    for rows, cell in cells(estimates, admitted):
        mean, sd = true[rows].T
        fitted[rows], variance[rows] = cell.expected(mean), cell.noise(mean) + (cell.mean_slope * sd) ** 2
    residual = readings["value"] - fitted
    return readings.assign(fitted=fitted, residual=residual, standardised=residual / np.sqrt(variance))


def _predicted(estimates: Estimates, readings: pd.DataFrame, study: str, subjects: pd.Series) -> Array:
    """The mean and sd of each subject's true value given these readings; the substudy's own, if they have none."""
    mean, sd = substudy_draws(estimates, study)
    result = np.tile([mean.mean(), sd.mean()], (len(subjects), 1))
    if len(readings):
        figures = true_values(estimates, readings.assign(unit=number(readings, "subject")), mean, sd)[:, :2]
        known = pd.DataFrame(figures, readings["subject"]).groupby(level=0).first().reindex(subjects).to_numpy()
        result = np.where(np.isnan(known), result, known)
    return result
