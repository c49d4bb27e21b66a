"""The second law of a `Mixture`: x = L + Berkson error, where L has the exposure model and the readings."""

from dataclasses import dataclass
from functools import partial
from operator import mul

import numpy as np

from mismeasure.exceptions import ModelError
from mismeasure.model.description import Scalar, Term
from mismeasure.model.roles import Role
from mismeasure.study.checks.identification import Identification
from mismeasure.study.covariates.laws.base import Law
from mismeasure.study.covariates.laws.berkson import add_scatter, berkson_error, check_berkson_sd
from mismeasure.study.covariates.part import Setting
from mismeasure.study.covariates.variable import Variable
from mismeasure.study.covariates.writer import SampleWriter
from mismeasure.study.predictor.builder import Builder
from mismeasure.study.predictor.regression import Predictor


@dataclass(frozen=True, eq=False)
class BerksonScatter(Law):
    """A string in `sd` names a column. `ratio` ties the sd to that of the readings."""

    sd: Setting | str = None
    ratio: float | None = None

    role = Role.BERKSON

    def splits(self, builder: Builder, variable: Variable) -> bool:
        if self.ratio is not None:
            return self.ratio != 0 and builder.setting(f"{variable.name}~error_sd", variable.error.sd) != 0
        return builder.setting(f"{variable.name}~berkson_sd", self.sd) != 0

    def write(self, writer: SampleWriter) -> None:
        builder, name, error = writer.builder, writer.variable.name, writer.variable.error
        is_split = self.splits(builder, writer.variable)
        sigma: Scalar
        if self.ratio is None:
            sigma, weights = berkson_error(writer, self.sd)
        elif isinstance(error.sd, str) or error.differential:
            raise ModelError(
                f"`berkson_ratio` needs {name!r} to have one classical sd, not a column or `differential`."
            )
        else:
            sigma, weights = f"{name}~berkson_sd", 1.0
            if is_split and builder.is_first(sigma):
                builder.derive(sigma, (f"{name}~error_sd",), partial(mul, float(self.ratio)))
        if is_split:
            remedy = "In a mixture the Berkson sd must be positive in every row, or be the number 0."
            writer.table.frame.refuse(np.isinf(weights), f"Column {self.sd!r} is zero", remedy)
            about = Predictor(terms=(Term(1.0, (writer.read,)),))
            add_scatter(writer, writer.sample.observed.exact, about, sigma, weights)

    def check(self, identification: Identification, variable: Variable) -> None:
        check_berkson_sd(identification, variable, 0, "give `berkson_sd` or `berkson_ratio`")

    def describe(self, variable: Variable) -> str:
        return "It also has a Berkson error"
