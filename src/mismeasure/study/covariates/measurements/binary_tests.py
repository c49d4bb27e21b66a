"""Imperfect tests of a binary value."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import logit

from mismeasure.arrays import Array, Numeric
from mismeasure.exceptions import DataError, ModelError
from mismeasure.model.description import Term
from mismeasure.model.likelihoods import BinomialLikelihood
from mismeasure.model.parameters import Parameter
from mismeasure.model.priors import BetaPrior, Prior
from mismeasure.study.checks.identification import Identification
from mismeasure.study.covariates.measurements.classifications import Classifications
from mismeasure.study.covariates.part import Setting
from mismeasure.study.covariates.reader import CellCoding
from mismeasure.study.covariates.variable import Variable
from mismeasure.study.covariates.writer import SampleWriter
from mismeasure.study.data.frames import Frame
from mismeasure.study.predictor.builder import Builder
from mismeasure.study.predictor.regression import Predictor
from mismeasure.wording import listed

VALIDATED_ACCURACY = BetaPrior(1.0, 1.0)
UNVALIDATED_ACCURACY = BetaPrior(4.0, 1.0)  # with no true value in sight, only a prior says which class is which
CERTAIN = 30.0  # the log odds that stand for a probability of one
BEYOND_CHANCE = 4.0  # standard errors


@dataclass(frozen=True, eq=False)
class BinaryTests(Classifications):
    """logit P(w = 1 | x) = -logit(specificity) + (logit(sensitivity) + logit(specificity)) x."""

    sensitivity: Setting = None
    specificity: Setting = None

    def settle(self, name: str, coding: CellCoding, frame: Frame) -> CellCoding:
        """A sensitivity is that of the positive level, so with one the readings must say which that is."""
        levels = None if self.are_yes_or_no(frame) else self.levels_in(name, frame)
        if self.sensitivity is None and self.specificity is None:
            return replace(coding, levels=levels or (0, 1))
        if len(levels or ()) > 2:
            remedy = "Give its `matrix` or `counts`; or, if it is binary, code it as 0/1 and leave other cells empty."
            raise ModelError(f"{name!r} has the levels {levels}, so it has no one sensitivity or specificity. {remedy}")
        return replace(coding, levels=(0, 1))

    def write(self, writer: SampleWriter) -> None:
        builder, readings, name = writer.builder, writer.sample.observed.readings, writer.variable.name
        for level, suffix in enumerate(writer.variable.suffixes):
            base, slope = f"{name}~false_positive_log_odds{suffix}", f"{name}~log_odds_ratio{suffix}"
            if builder.is_first(base):
                sensitivity, specificity = self._accuracies(builder, writer.variable, level)
                builder.derive(base, (specificity,), _false_positive_log_odds)
                builder.derive(slope, (sensitivity, specificity), _log_odds_ratio)
            predictor = Predictor(terms=(Term(base, ()), Term(slope, (writer.read,))))
            for number, slot in enumerate(writer.slots(readings[readings.level == level], "binary"), 1):
                label, response = f"{writer.read}~test{suffix}[{number}]", writer.by_unit(slot, slot.value, np.nan)
                writer.add(predictor.equation(label, BinomialLikelihood(), response))

    def _accuracies(self, builder: Builder, variable: Variable, level: int) -> list[str]:
        names, (truth, reading) = _names(variable, level), variable.validated_pairs(level)
        for name, value, given in zip(names, (1, 0), (self.sensitivity, self.specificity)):
            right = reading[truth == value] == value
            prior = VALIDATED_ACCURACY if len(right) else UNVALIDATED_ACCURACY
            builder.parameter(name, partial(Parameter, name, prior, "probability"), "probability", given)
            builder.start(name, (right.sum() + 1.6) / (len(right) + 2))  # better than a coin, so classes do not swap
        return names

    def check(self, identification: Identification, variable: Variable) -> None:
        for level in range(len(variable.suffixes)):
            names, truth = _names(variable, level), variable.validated_pairs(level)[0]
            for name, value in zip(names, (1, 0)):
                if identification.is_open(name) and value not in truth and not is_retested(variable, level):
                    cause = f"no row has a reading beside a validated {value}, or two readings"
                    remedies = "give `sensitivity` and `specificity`", "add `validation` or `external` data"
                    identification.refuse(name, cause, *remedies)
            parameters = [identification.parameters[name] for name in names]
            total = np.sum([p.prior_quantile(0.975) if isinstance(p.prior, Prior) else p.prior for p in parameters])
            if total <= 1:
                raise ModelError(
                    f"{names[0]!r} and {names[1]!r} sum to at most {total:.3g}, so the test would be no better than a "
                    "coin. Their sum must exceed 1; if the readings are coded the other way round, swap 0 and 1."
                )
            if len(known := [p.prior for p in parameters if not isinstance(p.prior, Prior)]) == len(parameters):
                _refuse_contradicted(identification, variable, level, *known)

    def chances(self, variable: Variable, level: int, draws: Mapping[str, Array]) -> Array:
        sensitivity, specificity = (draws[name] for name in _names(variable, level))
        return np.array([[specificity, 1 - specificity], [1 - sensitivity, sensitivity]])

    def describe(self, variable: Variable) -> str:
        return f"{variable.name} is binary, and may be misclassified by {listed(self.measured)}"


def _names(variable: Variable, level: int) -> list[str]:
    return [f"{variable.name}~{option}{variable.suffixes[level]}" for option in ("sensitivity", "specificity")]


def _refuse_contradicted(
    identification: Identification, variable: Variable, level: int, sensitivity: float, specificity: float
) -> None:
    """Whatever the prevalence, the share of positive readings lies between 1 - specificity and sensitivity."""
    readings = variable.observed.readings[variable.observed.readings.level == level]
    if not len(readings):
        return
    weights, units = identification.sampled(variable.units, readings.unit)
    share = np.average(readings.value, weights=weights)
    nearest = np.clip(share, 1 - specificity, sensitivity)
    if abs(share - nearest) > BEYOND_CHANCE * np.sqrt(nearest * (1 - nearest) / units):
        raise DataError(
            f"{share:.0%} of the readings of {variable.name!r}{variable.suffixes[level]} are positive, but a "
            f"sensitivity of {sensitivity:g} and a specificity of {specificity:g} give between "
            f"{1 - specificity:.0%} and {sensitivity:.0%}, whatever the prevalence. Correct them, or give priors."
        )


def is_retested(variable: Variable, level: int) -> bool:
    """Two readings and the outcome, or three readings, separate the classes."""
    samples = [sample.observed.readings for sample in variable.samples]
    counts = [np.bincount(readings.unit[readings.level == level], minlength=1) for readings in samples]
    return bool(counts[0].max() >= (3 if variable.error.differential else 2) or counts[-1].max() >= 3)


def _log_odds(probability: Numeric) -> Numeric:
    return np.clip(logit(probability), -CERTAIN, CERTAIN)


def _false_positive_log_odds(specificity: Numeric) -> Numeric:
    return -_log_odds(specificity)


def _log_odds_ratio(sensitivity: Numeric, specificity: Numeric) -> Numeric:
    return _log_odds(sensitivity) + _log_odds(specificity)
