"""Each covariate's effect before and after the correction, for the printout and for a paper."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from mismeasure.analysis.predict.coefficients import Coefficients
from mismeasure.analysis.predict.contrasts import FormulaCovariate, covariate_names
from mismeasure.analysis.predict.curves import Contrasts
from mismeasure.arrays import Array
from mismeasure.study.covariates.naive import naive_values
from mismeasure.study.data.columns import spell
from mismeasure.study.study import Study

ROUND_STEPS = np.array([1, 2, 5, 10])


def shown_covariates(study: Study) -> list[str]:
    """Those with true values first."""
    names = [name for name in covariate_names(study) if name not in study.specification.effects]
    return sorted(names, key=lambda name: name not in study.variables)


def effects(contrasts: Contrasts, naive: Coefficients | None, per: Mapping[str, Any]) -> pd.DataFrame:
    """A row for each named number's step `per`, or a round one with None, and for each level of a factor.

    A reference level has counts alone. The `naive` fit is set the same contrasts.
    """
    study, interval, rows, weights = contrasts.coefficients.study, contrasts.interval, [], []
    for name, size in per.items():
        covariate = FormulaCovariate(study, name)
        size = _round_step(covariate) if size is None and not covariate.levels else size
        step = contrasts.step(name, size, None, None, None, is_all=True)
        counts = dict(_counts(covariate))
        if covariate.levels:
            rows.append(
                (name, spell(covariate.reference), spell(covariate.reference), True, *counts[covariate.reference])
            )
        for end, words in zip(step.ends, step.words):
            own = counts[end if covariate.levels else None]
            rows.append(
                (name, words, ", ".join([spell(end), *step.conditions]) if covariate.levels else words, False, *own)
            )
        weights.append(step.weights)
    table = pd.DataFrame(rows, columns=["covariate", "contrast", "step", "is_reference", "rows", "events"])
    transform = np.exp if study.family.ratio else np.asarray
    for prefix, fit in (("naive ", naive), ("", contrasts.coefficients)):
        if fit is not None and weights:
            figures = fit.summarise(np.concatenate(weights), transform, interval)
            table.loc[~table["is_reference"], [prefix + one for one in ("low", "estimate", "high")]] = figures[:, 2:]
    return table


def _round_step(covariate: FormulaCovariate) -> float:
    """The nearest to its standard deviation, as one unit may be tiny or huge."""
    size = np.log10(covariate.sample.std() or 1.0)
    return float(f"{ROUND_STEPS[np.abs(np.log10(ROUND_STEPS) - size % 1).argmin()]}e{np.floor(size):.0f}")


def _counts(covariate: FormulaCovariate) -> Iterator[tuple[Any, tuple[int, float]]]:
    """The rows with an outcome in which each level, or any value of a number, was recorded, and their events."""
    study, name = covariate.study, covariate.name
    response, variable = study.response, study.variables.get(name)
    recorded = naive_values(variable).values if variable else None
    for k, level in enumerate(covariate.levels or [None]):
        chosen: Array
        if recorded is not None:
            chosen = ~np.isnan(recorded) if level is None else recorded == covariate.setting(level)
        else:
            chosen = response.seen if level is None else covariate.codes == k
        events = study.family.events(replace(response, y=np.where(chosen, response.y, np.nan)))
        yield level, (int((chosen & response.seen).sum()), np.nan if events is None else events)
