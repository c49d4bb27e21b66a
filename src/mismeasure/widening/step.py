"""One way in which a model could be widened, with the evidence for it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mismeasure.study.covariates.ordering import spell_terms
from mismeasure.study.families.base import Family
from mismeasure.study.formula.expressions import quoted, spell_expression
from mismeasure.study.formula.parser import Formula, Terms, parse_formula
from mismeasure.study.predictor.builder import Builder
from mismeasure.study.residuals.correlation import Correlations
from mismeasure.study.study import Study, assemble

# The chance that a screen flags a model that is right. A departure that goes straight into a reported coefficient, as
# skewness does into a bend, biases it before it is plain to see, so it gets most of the false alarms that we allow.
DIRECT, INDIRECT = 0.01, 0.0005
TOLERATED_BIAS = 0.25  # in posterior sds


@dataclass(frozen=True, eq=False)
class Widening:
    """`finding` says what the data showed and what is done about it. The change is made by options that a user could
    state: `options` of the error model of `variable`, another `family`, or `correlations`. A change of the
    formula's `terms`, or any other that would alter the meaning of the coefficients, `only_imputes`.

    A screen's `chance` is its p-value. `leverage` is the rough bias of the answer, in posterior sds, for each standard
    error of the departure. The likelihood confirms a widening if twice its gain exceeds `least`; with None the screen
    itself is conclusive. `then` is the step to try after it, which no screen can see.
    """

    finding: str
    chance: float = 0.0
    allowed: float = INDIRECT
    leverage: float = 1.0
    least: float | None = 4.0
    variable: str = ""
    options: Mapping[str, Any] = field(default_factory=dict)
    family: Family | None = None
    correlations: Correlations = field(default_factory=dict)
    terms: Terms | None = None
    only_imputes: bool = False
    then: "Widening | None" = None

    @property
    def needed(self) -> float:
        """Twice the gain in log likelihood at which the departure is both real and large enough to matter."""
        assert self.least is not None
        return self.least if self.least <= 0 else max(self.least, (TOLERATED_BIAS / self.leverage) ** 2)

    @property
    def topic(self) -> tuple[Any, ...]:
        """A later step on the same topic replaces this one."""
        return self.variable, *self.options, self.family is not None, *self.correlations, self.terms

    def applied(self, study: Study) -> Study:
        """The study as if the options had been stated. It is refused as such a study would be."""
        old = study.specification
        errors, written = dict(old.errors), dict(old.written["errors"])
        if self.variable:
            errors[self.variable] = written[self.variable] = errors[self.variable].with_options(**self.options)
        specification = replace(
            old,
            formula=old.formula if self.terms is None else _restated(old.formula, self.terms),
            errors=errors,
            family=self.family or old.family,
            correlated_errors={**old.correlated_errors, **self.correlations},
            written={**old.written, "errors": written},
        )
        frame = study.rows.frame
        return assemble(Builder(frame, old.priors), specification, study.rows, np.ones(frame.rows, dtype=bool))


def _restated(formula: Formula, terms: Terms) -> Formula:
    parts = ["0"] * (() not in terms.fixed) + [spell_terms(replace(terms, fixed=tuple(filter(None, terms.fixed))))]
    parts += [f"strata({quoted(column)})" for column in terms.strata]
    parts += [f"offset({spell_expression(offset)})" for offset in terms.offsets]
    return parse_formula(f"{spell_terms(Terms(((formula.response,),)))} ~ {' + '.join(parts)}")
