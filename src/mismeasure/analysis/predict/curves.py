"""Ratios, differences and dose-response curves, all in terms of true values."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mismeasure.analysis.arguments import number, numbers
from mismeasure.analysis.predict.coefficients import Coefficients
from mismeasure.analysis.predict.contrasts import (
    FormulaCovariate,
    covariate_names,
    held,
    mean_design,
)
from mismeasure.arrays import Array
from mismeasure.exceptions import DataError, ModelError
from mismeasure.results.intervals import USUAL, Interval
from mismeasure.study.families.base import Family
from mismeasure.study.spec.specification import one_of


class Step(NamedTuple):
    """Contrasts in one covariate: their weights on the coefficients, the values that they lead to, and each in words,
    which end in the `conditions` on the covariates that it interacts with."""

    weights: Array
    ends: list[Any]
    words: list[str]
    conditions: list[str]


@dataclass(frozen=True, eq=False)
class Contrasts:
    """`spread(name, "sd")` gives the start, if any, and the size of a covariate's step of one "sd" or "iqr"."""

    coefficients: Coefficients
    spread: Callable[[str, str], tuple[float | None, float]]
    interval: Interval = USUAL

    @property
    def _family(self) -> Family:
        return self.coefficients.study.family

    def measure(self, is_ratio: bool) -> str:
        if not is_ratio:
            return "difference"
        if self._family.ratio is None:
            raise ModelError(f"The coefficients are {self._family.meaning}, not ratios. Use fit.difference(...).")
        return self._family.ratio

    def steps(self, name: str | None, is_ratio: bool, per: Any, fold: Any, start: Any, at: Any) -> pd.DataFrame:
        """One row for a step in a number, or for each level of a factor against its reference."""
        study, measure = self.coefficients.study, self.measure(is_ratio)
        every = [one for one in covariate_names(study) if one not in study.specification.effects]
        if name is None and (start is not None or not every):
            raise ModelError("Name the covariate, as in fit.ratio('age', per=10).")
        weights, labels = [np.empty((0, len(study.design)))], list[str]()
        for one in every if name is None else [name]:
            step = self.step(one, per, fold, start, at, name is None)
            weights, labels = [*weights, step.weights], labels + [f"{one} {words}" for words in step.words]
        table = self.coefficients.summarise(np.concatenate(weights), np.exp if is_ratio else np.asarray, self.interval)
        return self.interval.table(table, pd.Index(labels, name=measure))

    def step(self, name: str, per: Any, fold: Any, start: Any, at: Any, is_all: bool) -> Step:
        study, settings = self.coefficients.study, held(self.coefficients.study, at)
        names = [column.name for column in study.design]
        if name in names and name not in covariate_names(study) and fold is None:
            size = 1.0 if per is None else number(per, "per")
            return Step(size * (np.array(names) == name)[None], [size], [f"per {size:g}"], [])
        covariate = FormulaCovariate(study, name)
        if name in study.specification.effects:
            raise ModelError(f"{name!r} has a latent effect, whose levels fit.curve({name!r}) compares.")
        if covariate.levels and not is_all and (per is not None or fold is not None):
            raise ModelError(f"{name!r} has levels, which are compared with each other. Leave out `per` and `fold`.")
        unit, usual = "", covariate.reference
        if isinstance(per, str) and not covariate.levels:
            unit = one_of(per, ("sd", "iqr"), "step")
            lowest, per = self.spread(name, unit)
            if not per > 0:
                raise DataError(f"The {unit} of {name!r} is zero, as most rows share one value. Give `per` a number.")
            usual = usual if lowest is None else lowest
        start = (at or {}).get(name, usual) if start is None else start
        ends, labels = (
            _level_steps(covariate, start) if covariate.levels else _number_step(covariate, start, per, fold, unit)
        )
        rows = self._rows(covariate, [start, *ends], settings)
        conditions = [
            f"{other} = {at[other]}" if other in settings else f"{other} averaged" for other in covariate.partners
        ]
        return Step(rows[1:] - rows[0], ends, [", ".join([label, *conditions]) for label in labels], conditions)

    def _rows(self, covariate: FormulaCovariate, values: list[Any], settings: Mapping[str, Any]) -> Array:
        rows = np.tile(mean_design(self.coefficients.study, settings), (len(values), 1))
        rows[:, covariate.positions] = covariate.rows(values, settings)
        return rows

    def curve(self, name: str, values: Any, reference: Any, at: Any, scale: str | None) -> pd.DataFrame:
        study = self.coefficients.study
        scale = scale or ("ratio" if self._family.ratio else "difference")
        is_relative = one_of(scale, ("ratio", "difference", "mean"), "scale") != "mean"
        if not is_relative and self._family.is_survival:
            raise ModelError("A survival outcome has no mean curve. Use scale='ratio', or fit.survival(new).")
        measure, covariate = self.measure(scale == "ratio") if is_relative else scale, FormulaCovariate(study, name)
        values, reference = _grid(covariate, values), covariate.reference if reference is None else reference
        rows, effect = self._rows(covariate, [reference, *values], held(study, at)), None
        if name in study.specification.effects:
            effect = self.coefficients.effect(name)[:, list(map(covariate.position, [reference, *values]))]
            effect = effect[:, 1:] - is_relative * effect[:, :1]
        weights = rows[1:] - is_relative * rows[0]
        if is_relative:
            figures = self.coefficients.summarise(
                weights, np.exp if scale == "ratio" else np.asarray, self.interval, effect
            )
        else:
            figures = self.coefficients.summarise_mean(weights, self.interval, effect)
        table = self.interval.table(figures, pd.Index(values, name=name))
        table.attrs = {"measure": measure, "scale": scale, "reference": reference if is_relative else None}
        return table


def _level_steps(covariate: FormulaCovariate, start: Any) -> tuple[list[Any], list[str]]:
    reference = covariate.levels[covariate.position(start)]
    ends = [level for level in covariate.levels if level != reference]
    return ends, [f"{level} vs {reference}" for level in ends]


def _number_step(
    covariate: FormulaCovariate, start: Any, per: Any, fold: Any, unit: str
) -> tuple[list[float], list[str]]:
    if per is not None and fold is not None:
        raise ModelError("Give `per`, which adds to the covariate, or `fold`, which multiplies it; not both.")
    start, size = number(start, "start"), 1.0 if per is None else number(per, "per")
    end = start + size if fold is None else start * number(fold, "fold")
    is_plain = covariate.is_linear and fold is None
    if unit:
        return [end], [f"per {unit} ({size:.4g})" if is_plain else f"per {unit} ({end:.4g} vs {start:.4g})"]
    return [end], [f"per {size:g}" if is_plain else f"{end:g} vs {start:g}"]


def _grid(covariate: FormulaCovariate, values: Any) -> list[Any]:
    if covariate.levels:
        return list(covariate.levels if values is None else values if pd.api.types.is_list_like(values) else [values])
    if values is None:
        low, high = np.quantile(covariate.sample, [0.01, 0.99])
        values = np.linspace(low, high, 51)
    return numbers(values, "values").tolist()
