"""The size of an error must come from the design, a number or an explicit prior. Default priors never supply it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from mismeasure.arrays import Array
from mismeasure.exceptions import DataError, ModelError
from mismeasure.model.priors import Prior
from mismeasure.study.checks.agreement import check_agreement
from mismeasure.study.checks.known_errors import check_known_error, check_limits
from mismeasure.study.checks.two_sample import LEAST_PAIRS
from mismeasure.study.covariates.measurement import validated_pairs
from mismeasure.study.covariates.variables import Variable
from mismeasure.study.families.response import Response
from mismeasure.study.predictor.builder import Builder, TableBuilder
from mismeasure.study.predictor.random_effects import AT_MEANS
from mismeasure.study.spec.specification import Specification

BEYOND_CHANCE = 4.0  # standard errors


def check_identified(
    builder: Builder, specification: Specification, response: Response, variables: Mapping[str, Variable]
) -> None:
    check = _Identification(builder, specification, response)
    check.random_intercepts()
    for variable in variables.values():
        check_agreement(builder, variable, specification.allow_values)
        if variable.error.kind == "misclassified":
            check.accuracy(variable)
            continue
        check.indirect(variable)
        check_limits(builder, variable)
        if variable.error.kind in ("classical", "mixture") and variable.error.measured:
            check.classical(variable)
        if variable.error.kind in ("berkson", "mixture"):
            check.berkson(variable)


def _refuse(name: str, cause: str, *remedies: str) -> None:
    ways = "; ".join((*remedies, f"or state what you know of it, as priors={{{name!r}: ...}}"))
    raise ModelError(
        f"Nothing identifies {name!r}: {cause}, so only its default prior would decide it. To mend this, {ways}."
    )


@dataclass(frozen=True, eq=False)
class _Identification:
    """`claimed` lists the tables whose unexplained spread in the outcome already measures some variance."""

    builder: Builder
    specification: Specification
    response: Response
    claimed: list[TableBuilder] = field(default_factory=list)

    def _is_open(self, name: str) -> bool:
        """Whether the parameter exists and has a default prior."""
        return name in self.builder.parameters and name not in self.builder.stated

    def _outcome_measures(self, sheet: TableBuilder) -> bool:
        """Whether the outcome can tell a variance between the table's units from its own noise, and no other variance
        has taken that role. It then takes it."""
        family, seen = self.specification.family, self.response.seen
        is_repeated = np.bincount(sheet.codes[seen]).max() > 1
        has_known_noise = {
            "gaussian": not self._is_open("sigma"),
            "binomial": bool((self.response.trials[seen] > 1).any()),
            "poisson": True,
        }.get(family, False)
        is_taken = any(other.rows == sheet.rows and sheet.index_into(other) is not None for other in self.claimed)
        self.claimed.append(sheet)
        return not is_taken and (is_repeated or has_known_noise)

    def random_intercepts(self) -> None:
        for group in self.specification.formula.terms.groups:
            name = f"sd({':'.join(group.columns)})"
            is_open = self._is_open(name) or self._is_open(name + AT_MEANS)
            if not is_open or self._outcome_measures(self.builder.grouping(group.columns)):
                continue
            if self.specification.family in ("gaussian", "binomial"):
                cause = "its levels have one outcome each, or are those of another random effect"
                _refuse(name, cause, "remove the term")

    @staticmethod
    def _overlap(variable: Variable, column: str, level: int | None = None) -> int:
        """The units that have both this indirect measurement and a direct one."""
        count = 0
        for evidence in (sample.evidence for sample in variable.samples):
            both = ~np.isnan(evidence.indirect[column]) & (evidence.is_direct | ~np.isnan(evidence.assigned))
            count += int((both if level is None else both & (evidence.level == level)).sum())
        return count

    def indirect(self, variable: Variable) -> None:
        for column in variable.error.indirect:
            if all(np.isnan(sample.evidence.indirect[column]).all() for sample in variable.samples):
                raise DataError(
                    f"Column {column!r} is empty in every row. Leave it out of the model of {variable.name!r}."
                )
            for level, suffix in enumerate(variable.suffixes):
                names = [f"{column}~{part}{suffix}" for part in (variable.name, "Intercept", "sigma")]
                if self._overlap(variable, column, level) < LEAST_PAIRS:
                    for name in filter(self._is_open, names):
                        cause = f"fewer than {LEAST_PAIRS} rows have both {column!r} and an unbiased measurement"
                        _refuse(name, cause, "add `validation`, `measured` or `external` data for the same people")

    def classical(self, variable: Variable) -> None:
        name, error = variable.name, variable.error
        if not any(
            sample.evidence.counts.any() or np.isfinite(sample.evidence.read_exactly).any()
            for sample in variable.samples
        ):
            raise DataError(f"The readings of {name!r} ({', '.join(error.measured)}) are empty in every row.")
        is_outcome = name in self.specification.outcomes
        has_spread = not self._is_open("sigma" if is_outcome else f"{name}~sigma")
        has_third = any(self._overlap(variable, column) >= LEAST_PAIRS for column in error.indirect)
        for level, suffix in enumerate(variable.suffixes):
            sd = f"{name}~error_sd{suffix}"
            if self._is_open(sd) and not (self._is_replicated(variable, level) or has_spread or has_third):
                cause = f"no unit has two readings of {name!r}, or a reading beside an exact value"
                remedies = "name replicates in `measured`", "give a known `sd`", "add `validation` or `external` data"
                _refuse(sd, cause, *remedies)
            check_known_error(self.builder, variable, level, is_outcome)

    def _is_replicated(self, variable: Variable, level: int) -> bool:
        """Whether some contrast between measurements of one unit is left once the shifts are estimated."""
        truth, values = validated_pairs(variable, level)
        contrasts, differs, columns = len(truth), bool((truth != values).any()), set()
        for evidence in (sample.evidence for sample in variable.samples):
            readings = evidence.readings[evidence.readings.level == level]
            one = np.empty(len(evidence.exact))
            one[readings.unit] = readings.value
            contrasts += len(readings) - int(np.count_nonzero(readings.total(None, len(one))))
            differs |= bool((one[readings.unit] != readings.value).any())
            columns |= set(np.unique(readings.column)) if variable.error.shift else set()
        if contrasts and not differs:
            remedy = "If they are exact, give sd=0; if one is a copy, leave it out."
            raise DataError(f"The measurements of {variable.name!r} agree exactly in every row. {remedy}")
        return contrasts > max(len(columns) - 1, 0)

    def berkson(self, variable: Variable) -> None:
        name, error = variable.name, variable.error
        validated = sum(np.count_nonzero(~np.isnan(sample.evidence.exact)) for sample in variable.samples)
        line = [f"{name}~Intercept", f"{name}~{error.measured[0]}"] if error.kind == "berkson" else []
        for part in filter(self._is_open, line if validated < LEAST_PAIRS else []):
            _refuse(part, f"fewer than {LEAST_PAIRS} rows have an exact {name!r}", "add `validation` data")
        free = sum(self.builder.parameters[part].is_free for part in line)
        has_surrogate = any(self._overlap(variable, column) >= LEAST_PAIRS for column in error.surrogates)
        if not self._is_open(f"{name}~berkson_sd") or validated > free or has_surrogate:
            return
        if name not in self.specification.formula.terms.covariates or not self._outcome_measures(variable.sheet):
            known = "give a known `sd`" if line else "give `berkson_sd` or `berkson_ratio`"
            cause = "the outcome cannot tell it from its own noise"
            _refuse(f"{name}~berkson_sd", cause, known, "add `validation` data or a surrogate")

    def accuracy(self, variable: Variable) -> None:
        for level, suffix in enumerate(variable.suffixes):
            names = [f"{variable.name}~{option}{suffix}" for option in ("sensitivity", "specificity")]
            truth = validated_pairs(variable, level)[0]
            for name, value in zip(names, (1, 0)):
                if self._is_open(name) and value not in truth and not self._is_retested(variable, level):
                    cause = f"no row has a reading beside a validated {value}, or two readings"
                    _refuse(name, cause, "give `sensitivity` and `specificity`", "add `validation` or `external` data")
            parameters = [self.builder.parameters[name] for name in names]
            total = np.sum([p.prior_quantile(0.975) if isinstance(p.prior, Prior) else p.prior for p in parameters])
            if total <= 1:
                raise ModelError(
                    f"{names[0]!r} and {names[1]!r} sum to at most {total:.3g}, so the test would be no better than a "
                    "coin. Their sum must exceed 1; if the readings are coded the other way round, swap 0 and 1."
                )
            if len(known := [p.prior for p in parameters if not isinstance(p.prior, Prior)]) == len(parameters):
                self._refuse_contradicted(variable, level, *known)

    @staticmethod
    def _refuse_contradicted(variable: Variable, level: int, sensitivity: float, specificity: float) -> None:
        """Whatever the prevalence, the share of positive readings lies between 1 - specificity and sensitivity."""
        readings = variable.evidence.readings[variable.evidence.readings.level == level]
        if not len(readings):
            return
        share, units = readings.value.mean(), len(np.unique(readings.unit))
        nearest = np.clip(share, 1 - specificity, sensitivity)
        if abs(share - nearest) > BEYOND_CHANCE * np.sqrt(nearest * (1 - nearest) / units):
            raise DataError(
                f"{share:.0%} of the readings of {variable.name!r}{variable.suffixes[level]} are positive, but a "
                f"sensitivity of {sensitivity:g} and a specificity of {specificity:g} give between "
                f"{1 - specificity:.0%} and {sensitivity:.0%}, whatever the prevalence. Correct them, or give priors."
            )

    @staticmethod
    def _is_retested(variable: Variable, level: int) -> bool:
        """Two readings and the outcome, or three readings, separate the two classes."""
        counts: list[Array] = [
            np.bincount(sample.evidence.readings.unit[sample.evidence.readings.level == level], minlength=1)
            for sample in variable.samples
        ]
        return bool(counts[0].max() >= (3 if variable.error.differential else 2) or counts[-1].max() >= 3)
