"""The spatial fields of a fit, by the names that users give them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from mismeasure.arrays import Array
from mismeasure.exceptions import ModelError, suggest
from mismeasure.model.components.effect import Effect
from mismeasure.model.roles import Role
from mismeasure.results.intervals import Interval
from mismeasure.results.posterior import Posterior
from mismeasure.results.surfaces import surface_at
from mismeasure.study.data.frames import Source
from mismeasure.study.study import Study


def spatial_fields(study: Study) -> dict[str, Effect]:
    """Each Matern effect, and each continuous true variable that has one in its exposure model."""
    placed = {name: effect.component for name, effect in study.effects.items() if effect.component}
    effects = {name: effect for name, effect in placed.items() if effect.component.is_continuous}
    owners = {study.parameters[effect.block.parameters[0].name].owner: effect for effect in effects.values()}
    return {name: owners[name] for name, one in study.variables.items() if name in owners and not one.levels} | effects


def study_surface(study: Study, posterior: Posterior, name: str, at: Any, interval: Interval) -> pd.DataFrame:
    fields = spatial_fields(study)
    if name not in fields:
        raise ModelError(f"The fit has no Matern field {name!r}. {suggest(name, fields)}")
    effect = fields[name]
    if at is not None and not isinstance(at, np.ndarray):
        frame, columns = Source(at, "the places", any_case=True), list(effect.labels.names)
        at = {one: frame.numbers(one) for one in columns[-2:]} | {
            one: np.array([*(found := frame.categories(one)).levels, None], object)[found.codes] for one in columns[:-2]
        }
    if name not in study.variables:
        return surface_at(posterior, effect, at, interval)
    equations = study.table_of(study.variables[name].units).equations
    law = next(one for one in equations if one.role == Role.EXPOSURE and one.owner == name)
    if any(isinstance(term.coefficient, str) for term in law.terms):
        raise ModelError(f"{name!r} depends on other true values, so only its field can be mapped: {effect.name!r}.")

    def level(scalars: Mapping[str, Array]) -> Array:
        means = () if law.design is None else law.design.mean(0)
        return sum((mean * scalars[one] for mean, one in zip(means, law.coefficients)), np.zeros(1))

    return surface_at(posterior, effect, at, interval, level, study.variables[name].error.is_log)
