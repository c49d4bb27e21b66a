"""A fitted study."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from mismeasure.exceptions import MismeasureError, ModelError, suggest
from mismeasure.presentation.printout import printout
from mismeasure.results.posterior import Posterior, infer
from mismeasure.study.naive import naive_values
from mismeasure.study.study import Study

COLUMNS = pd.Index(["mean", "sd", "q2.5", "q50", "q97.5"])


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """The posterior of a study. Print it for an account in words."""

    study: Study
    posterior: Posterior
    seed: int | None = None

    def summary(self) -> pd.DataFrame:
        """One row for each parameter that is not fixed: mean, sd, q2.5, q50 and q97.5."""
        return self.posterior.summary()

    def true_values(self, name: str) -> pd.DataFrame:
        """The posterior of each row's true value, on the data's index. A row that was dropped holds NaN.

        Values are in the units of the data, also under transform="log". Two labels count as 0 and 1, in order.
        """
        variables, rows = self.study.variables, self.study.rows
        if name not in variables:
            raise ModelError(f"The fit has no true variable {name!r}. {suggest(name, variables)}")
        variable = variables[name]
        figures = self.posterior.latent(name, "exp" if variable.error.transform == "log" else None)
        if variable.levels:
            figures = variable.natural(figures) - variable.natural(np.zeros(1)) * (COLUMNS == "sd")
        table = np.full((rows.source.rows, len(COLUMNS)), np.nan)
        table[rows.kept] = figures[variable.sheet.codes]
        return pd.DataFrame(table, rows.source.labels, COLUMNS, copy=False)

    def random_effects(self, name: str) -> pd.DataFrame:
        """One row for each level. Names follow those of the sds: "id", "time|id", "x~id" or a key of `effects`."""
        effects = self.study.builder.effects
        if name not in effects:
            raise ModelError(f"The fit has no random effect {name!r}. {suggest(name, effects)}")
        effect, figures = effects[name], np.zeros((len(effects[name].levels), len(COLUMNS)))
        if effect.source is not None:
            figures = self.posterior.latent(effect.source)[effect.nodes]
        return pd.DataFrame(figures, pd.Index(effect.levels, name=name), COLUMNS)

    @property
    def log_marginal_likelihood(self) -> float:
        """The log density of the outcome and of every measurement, each on the scale on which it is modelled."""
        return float(self.posterior.log_marginal_likelihood)

    @property
    def record(self) -> Mapping[str, Any]:
        """How the posterior was computed, and the outcome of its checks."""
        return self.posterior.record

    @cached_property
    def _naive(self) -> pd.DataFrame | str | None:
        """The fit that takes measurements at face value, or why there is none."""
        if not self.study.variables:
            return None
        try:
            values = {name: naive_values(variable).values for name, variable in self.study.variables.items()}
            return infer(self.study.plain(values)).summary()
        except MismeasureError as error:
            return str(error)

    def __repr__(self) -> str:
        return printout(self.study, self.summary(), self._naive)
