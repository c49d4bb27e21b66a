"""The equations of a true variable's measurements: readings, binary tests, surrogates and instruments."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import logit

from mismeasure.arrays import Array, Numeric
from mismeasure.exceptions import DataError, ModelError
from mismeasure.model.description import Latent, Scalar, Term
from mismeasure.model.likelihoods import BinomialLikelihood, GaussianLikelihood, ReplicatesLikelihood
from mismeasure.model.parameters import Parameter
from mismeasure.model.priors import SLOPE_SD, BetaPrior, GaussianPrior
from mismeasure.study import limits
from mismeasure.study.covariates.evidence import Readings
from mismeasure.study.covariates.variables import Sample, Variable, bring
from mismeasure.study.formula.expressions import Call
from mismeasure.study.formula.model_matrix import INTERCEPT, Column
from mismeasure.study.formula.parser import Terms, parse_terms
from mismeasure.study.predictor.builder import Builder
from mismeasure.study.predictor.default_priors import Scale
from mismeasure.study.predictor.random_effects import random_terms
from mismeasure.study.predictor.regression import Naming, Predictor, Regression, design_of, finite_matrix

VALIDATED_ACCURACY = BetaPrior(1.0, 1.0)
UNVALIDATED_ACCURACY = BetaPrior(4.0, 1.0)  # with no true value in sight, only a prior says which class is which
CERTAIN = 30.0  # the log odds that stand for a probability of one


@dataclass(frozen=True, eq=False)
class Measurement:
    """One sample of one variable. Its readings and instruments measure the latent `read`."""

    builder: Builder
    variable: Variable
    sample: Sample
    read: str

    def _slots(self, readings: Readings, what: str) -> list[Readings]:
        """Split readings so that no unit has two in one part."""
        ranks = readings.ranks()
        count = int(ranks.max(initial=-1)) + 1
        limits.within(count, limits.SEPARATE_READINGS, f"{what} readings of one value of {self.variable.name!r}")
        return [readings[ranks == rank] for rank in range(count)]

    def _spread_out(self, readings: Readings, values: Array, otherwise: Array | float) -> Array:
        column = np.full(self.sample.sheet.rows, otherwise)
        column[readings.unit] = values
        return column

    def add_readings(self) -> None:
        """w = x + shift + error, with one equation for each set of readings that share a shift and an sd."""
        error, readings = self.variable.error, self.sample.evidence.readings
        for level, suffix in enumerate(self.variable.suffixes):
            sigma, in_level = self._error_sd(suffix), readings[readings.level == level]
            shifts = [self._shift(suffix[1:-1])] if level and self._is_biased(level, suffix) else []
            sets = in_level.column * error.shift
            for column in np.flatnonzero(np.bincount(sets)).tolist():
                chosen = in_level[sets == column]
                names = (*shifts, *([self._shift(error.measured[column])] if self._is_later(column) else []))
                design = np.ones((self.sample.sheet.rows, len(names))) if names else None
                label = f"{self.sample.latent}~readings[{column}]{suffix}"
                predictor = Predictor(design, names, (Term(1.0, (self.read,)),))
                self._add_seen(f"{label}[seen]", chosen[~chosen.below], predictor, sigma)
                if chosen.below.any():
                    self._add_censored(f"{label}[below]", chosen[chosen.below], predictor, sigma)

    def _error_sd(self, suffix: str) -> Scalar:
        variable, name = self.variable, f"{self.variable.name}~error_sd{suffix}"
        if isinstance(variable.error.sd, str):
            return 1.0
        if self.builder.is_first(name):
            weights = np.concatenate([sample.evidence.readings.weight for sample in variable.samples])
            typical = np.median(weights) if variable.error.precision_weights and len(weights) else 1.0
            self.builder.spread(name, variable.guesser.scale * float(np.sqrt(typical)), variable.error.sd)
        return name

    def _is_later(self, column: int) -> bool:
        """The first column that has readings is the unbiased one."""
        if not self.variable.error.shift:
            return False
        columns = (sample.evidence.readings.column for sample in self.variable.samples)
        first = self.builder.learn(("first", self.variable.name), lambda: np.concatenate(list(columns)).min())
        return bool(column != first)

    def _is_biased(self, level: int, suffix: str) -> bool:
        """A later level of `differential` has its own shift if exact values or a prior can tell its size."""
        name = f"{self.variable.name}~shift{suffix}"
        is_validated = validated_pairs(self.variable, level)[0].size > 1
        return self.builder.learn(("biased", name), lambda: is_validated or self.builder.setting(name) is not None)

    def _shift(self, label: str) -> str:
        name = f"{self.variable.name}~shift[{label}]"
        if self.builder.is_first(name):
            prior = GaussianPrior(0.0, SLOPE_SD * self.variable.guesser.scale)
            self.builder.parameter(name, partial(Parameter, name, prior, "coefficient"), "coefficient")
        return name

    def _add_seen(self, name: str, readings: Readings, predictor: Predictor, sigma: Scalar) -> None:
        if not len(readings):
            return
        sheet, means = self.sample.sheet, readings.means(self.sample.sheet.rows)
        scatter = readings.weight * (readings.value - means[readings.unit]) ** 2
        totals = (
            readings.total(values, sheet.rows) for values in (readings.weight, None, scatter, np.log(readings.weight))
        )
        sheet.equations.append(predictor.equation(name, ReplicatesLikelihood(None, *totals), means, sigma=sigma))

    def _add_censored(self, label: str, readings: Readings, predictor: Predictor, sigma: Scalar) -> None:
        """Each reading below a limit is a bounded latent. Units without one get a free latent, of mass 1."""
        sheet, guesser = self.sample.sheet, self.variable.guesser
        for number, slot in enumerate(self._slots(readings, "censored"), 1):
            name, upper = f"{label}[{number}]", self._spread_out(slot, slot.value, np.inf)
            guess = self._spread_out(slot, slot.value - guesser.depth, self.variable.guesses[self.sample.latent])
            sheet.latents.append(Latent(name, guess, guesser.scale, None, np.full(sheet.rows, -np.inf), upper))
            likelihood = GaussianLikelihood(weights=self._spread_out(slot, slot.weight, np.median(slot.weight)))
            sheet.equations.append(predictor.equation(name, likelihood, name, sigma=sigma))

    def add_tests(self) -> None:
        """logit P(w = 1 | x) = -logit(specificity) + (logit(sensitivity) + logit(specificity)) x."""
        readings, sheet, name = self.sample.evidence.readings, self.sample.sheet, self.variable.name
        for level, suffix in enumerate(self.variable.suffixes):
            base, slope = f"{name}~false_positive_log_odds{suffix}", f"{name}~log_odds_ratio{suffix}"
            if self.builder.is_first(base):
                sensitivity, specificity = self._accuracies(level, suffix)
                self.builder.derive(base, (specificity,), _false_positive_log_odds)
                self.builder.derive(slope, (sensitivity, specificity), _log_odds_ratio)
            predictor = Predictor(terms=(Term(base, ()), Term(slope, (self.read,))))
            for number, slot in enumerate(self._slots(readings[readings.level == level], "binary"), 1):
                label, response = f"{self.read}~test{suffix}[{number}]", self._spread_out(slot, slot.value, np.nan)
                sheet.equations.append(predictor.equation(label, BinomialLikelihood(), response))

    def _accuracies(self, level: int, suffix: str) -> list[str]:
        builder, variable, names = self.builder, self.variable, []
        truth, reading = validated_pairs(variable, level)
        for option, value in (("sensitivity", 1), ("specificity", 0)):
            name, right = f"{variable.name}~{option}{suffix}", reading[truth == value] == value
            prior = VALIDATED_ACCURACY if len(right) else UNVALIDATED_ACCURACY
            default = partial(Parameter, name, prior, "probability")
            names.append(builder.parameter(name, default, "probability", getattr(variable.error, option)))
            builder.start(name, (right.sum() + 1.6) / (len(right) + 2))  # better than a coin, so classes do not swap
        return names

    def add_indirect(self, given: Terms, variables: Mapping[str, Variable]) -> None:
        """q = intercept + slope * x + terms + noise, separately in each level of `differential`."""
        error, evidence = self.variable.error, self.sample.evidence
        for column, text in error.indirect.items():
            terms = Terms(given.fixed) if text is None else parse_terms(text or "1")
            if self.sample.latent == self.variable.name:
                bring(self.sample.sheet, terms.covariates, variables)
            elif terms.groups:
                raise ModelError(
                    f"The terms of {column!r} cannot hold a random effect when there is an external study."
                )
            for level, suffix in enumerate(self.variable.suffixes):
                response = np.where(evidence.level == level, evidence.indirect[column], np.nan)
                if not np.isnan(response).all():
                    self._add_regression(Naming(column, suffix), terms, response)

    def _add_regression(self, naming: Naming, terms: Terms, response: Array) -> None:
        builder, sheet, name, seen = self.builder, self.sample.sheet, self.variable.name, ~np.isnan(response)
        others = design_of(builder, sheet, naming(""), terms.fixed)
        own = Column(name, (Call(np.log, (name,)) if self.variable.error.transform else name,), frozenset({(name, 1)}))
        design = (*others[: INTERCEPT in others], own, *(c for c in others if c != INTERCEPT and c.name != name))
        regression = Regression(builder, sheet, design, naming, finite_matrix(design, sheet, seen))
        scale = builder.learn(("scale", naming), lambda: _scale_of(response[seen], naming.owner))
        if builder.is_first(naming):
            remedy = f"Choose its terms, as in surrogates={{{naming.owner!r}: ''}} for none."
            regression.declare(scale, seen, f"where {naming.owner!r} was measured{naming.suffix}", remedy)
            builder.spread(naming("sigma"), scale.unit, if_zero="An exact measurement belongs in `validation`.")
        predictor = regression.predictor().plus(random_terms(builder, sheet, terms.groups, naming, scale.unit))
        if naming.owner in self.variable.error.instruments:
            predictor = replace(predictor, terms=tuple(map(self._on_read, predictor.terms)))
        label = f"{self.sample.latent}~indirect[{naming.owner}]{naming.suffix}"
        sheet.equations.append(predictor.equation(label, GaussianLikelihood(), response, sigma=naming("sigma")))

    def _on_read(self, term: Term) -> Term:
        """The term with L in place of the true value."""

        def renamed(name: str) -> str:
            return self.read if name == self.sample.latent else name

        factors = (
            renamed(f) if isinstance(f, str) else replace(f, variables=tuple(map(renamed, f.variables)))
            for f in term.factors
        )
        return replace(term, factors=tuple(factors))


def validated_pairs(variable: Variable, level: int) -> tuple[Array, Array]:
    """Exact values and their readings, in one level of `differential`, over the main study and any substudy."""
    pairs = []
    for evidence in (sample.evidence for sample in variable.samples):
        readings, truth = evidence.readings, np.fmax(evidence.exact, evidence.read_exactly)[evidence.readings.unit]
        chosen = (readings.level == level) & ~np.isnan(truth)
        pairs.append((truth[chosen], readings.value[chosen]))
    truths, values = zip(*pairs)
    return np.concatenate(truths), np.concatenate(values)


def _scale_of(values: Array, name: str) -> Scale:
    if values.min() == values.max():
        raise DataError(f"Column {name!r} is constant, so it says nothing of the true value. Leave it out.")
    return Scale(float(values.mean()), float(values.std()))


def _log_odds(probability: Numeric) -> Numeric:
    return np.clip(logit(probability), -CERTAIN, CERTAIN)


def _false_positive_log_odds(specificity: Numeric) -> Numeric:
    return -_log_odds(specificity)


def _log_odds_ratio(sensitivity: Numeric, specificity: Numeric) -> Numeric:
    return _log_odds(sensitivity) + _log_odds(specificity)
