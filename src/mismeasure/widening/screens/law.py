"""True values that are not normal: skewed, two-humped, positive, or with a spread that differs between rows."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.special import chdtri, ndtr

from mismeasure.arrays import Array
from mismeasure.model.roles import Role
from mismeasure.study.residuals.classes import SKEWED, class_count
from mismeasure.study.spec.error_options import IMPUTED, NOT_LOGNORMAL
from mismeasure.study.study import Study
from mismeasure.widening.statistics import (
    LEAST_ROWS,
    association,
    censored_skewness,
    kurtosis,
    skewness,
    unexplained,
)
from mismeasure.widening.step import DIRECT, INDIRECT, Widening
from mismeasure.widening.subject import Subject

MOST_CLASSES = 4  # free ones; more fit single points of a tail, and leave a posterior that must be sampled
ROWS_PER_CLASS = 250  # with fewer, a third class leaves a posterior that takes minutes to sample
MOST_COMBINATIONS = 18  # of the classes of all a row's variables, by which the work of a fit is multiplied
FURTHER_CLASS = 9.0  # twice the gain that three more parameters bring by chance three times in a hundred
# The same, as seldom as an indirect screen errs. One class more than the data need takes minutes to integrate.
NESTED_CLASS = float(chdtri(3, INDIRECT))
FINER = 0.5  # the log scale, and each free class after the first, halve what is left to reach the answer
CENSORED_LEVERAGE = 0.15  # measured on gamma values, about half of them below the limit, fitted as lognormal
RIGHT_SKEW = 2.0  # exposures are skewed to the right far more often than otherwise, so that side gets more chances
NEGATIVES = 0.002  # expected in one set of imputed values, which is one in 25 runs of twenty sets
HARMLESS_BOUND = -6.0  # twice the loss in log likelihood, beyond which the data do want negative values


def combinations_left(study: Study, name: str) -> int:
    """How many classes the variable may have, beside those of all the others."""
    own = {
        equation.response
        for equation in study.table_of(study.variables[name].units).equations
        if equation.owner == name and equation.role == Role.SHAPE
    }
    shaped = {e.response for table in study.model.tables for e in table.equations if e.role == Role.SHAPE}
    others = [v.classes for table in study.model.tables for v in table.latents if v.name in shaped - own]
    return MOST_COMBINATIONS // math.prod(others)


def _classes(
    subject: Subject, classes: int | str, figures: str, least: float | None = Widening.least
) -> Widening | None:
    """After a skewed law come three free classes, since two have already lost to it."""
    wild = (len(subject.readings[0]) + 2) if subject.option("wild") else 1
    if class_count(classes) > combinations_left(subject.study, subject.name) // wild:
        return None
    if isinstance(classes, int) and classes > np.clip(len(subject.residuals.units) // ROWS_PER_CLASS, 2, MOST_CLASSES):
        return None
    of = f"log({subject.name})" if subject.variable.error.is_log else subject.name
    mended = (0 if isinstance(classes, str) else classes - 1) + subject.variable.error.is_lognormal
    more, needed = (3, FURTHER_CLASS) if isinstance(classes, str) else (classes + 1, NESTED_CLASS)
    law = "a skewed one" if classes == SKEWED else f"a mixture of {classes} normal classes"
    return Widening(
        f"{of} is not normal ({figures}), so its law is {law}",
        leverage=subject.shape_leverage * FINER**mended,
        least=least,
        variable=subject.name,
        options={"classes": classes},
        then=_classes(subject, more, figures, needed),
    )


def shape(subject: Subject) -> Iterator[Widening]:
    """A third or fourth moment proposes a skewed law, two classes or the log scale. More classes may follow."""
    (skew, right), (excess, heavy) = skewness(subject.residuals.standard), kurtosis(subject.residuals.standard)
    chance = min(right / RIGHT_SKEW, 4 * (1 - right), 4 * heavy, 4 * (1 - heavy))
    allowed, figures = DIRECT if subject.is_curved else INDIRECT, f"skewness {skew:.2f}, excess kurtosis {excess:.2f}"
    for classes in (SKEWED, 2) if subject.is_open("classes") and not subject.is_heaped else ():
        if step := _classes(subject, classes, figures):
            yield replace(step, chance=chance, allowed=allowed)
    if step := lognormal(subject, f"{subject.name} is positive and skewed ({figures})"):
        yield replace(step, chance=right / RIGHT_SKEW, allowed=allowed, leverage=subject.shape_leverage)


def censored_shape(subject: Subject) -> Iterator[Widening]:
    """Values drawn beyond a limit follow the fitted law, and hide its faults from `shape`. Yet the law is all that
    places them, so a slight fault moves even a straight line's slope."""
    units, _, _, ends = subject.residuals
    if ends is None or not subject.is_open("classes") or subject.is_heaped:
        return
    least = float(chdtri(1, INDIRECT))  # in a small study this screen errs more often than it says
    if step := _classes(subject, SKEWED, "judged by the values within its limits", least):
        chance, leverage = censored_skewness(ends, subject.columns[:, units]), CENSORED_LEVERAGE * subject.doubt
        yield replace(step, chance=chance, leverage=max(step.leverage, leverage * subject.strength**0.5), then=None)


def _recorded(subject: Subject) -> Array:
    """Every value and limit, in the main study and any other."""
    observed = [sample.observed for sample in subject.variable.samples]
    values = np.concatenate([part for one in observed for part in (one.known, one.limit, one.readings.value)])
    return values[~np.isnan(values)]


def lognormal(subject: Subject, why: str) -> Widening | None:
    error = subject.variable.error
    is_stated = any(error.options.get(option) not in (None, {}) for option in (*NOT_LOGNORMAL, "positive", "shift"))
    is_stated |= bool(subject.study.specification.correlated_errors) or error.options.get("positive") is False
    if is_stated or not subject.is_open("lognormal") or not _recorded(subject).min() > 0:
        return None
    finding = f"{why}, so it is lognormal" + ", with errors in proportion to it" * bool(error.measured)
    return Widening(finding, variable=subject.name, options={"lognormal": True})


def log_scale(subject: Subject) -> Iterator[Widening]:
    """A quantity that must be kept positive gets its scale before any classes, of which it then needs fewer."""
    yield from (step for step in positivity(subject) if "lognormal" in step.options)


def log_classes(subject: Subject) -> Iterator[Widening]:
    """Where many values lie far below the limit, a normal law fits better than a lognormal by making them negative."""
    for step in log_scale(subject) if subject.is_open("classes") and subject.variable.observed.is_bounded.any() else ():
        finding = f"{step.finding}, in a mixture of 2 classes"
        yield replace(step, finding=finding, least=FURTHER_CLASS, options={**step.options, "classes": 2})


def positivity(subject: Subject) -> Iterator[Widening]:
    """Values that are never recorded as negative must not be imputed so, unless the likelihood says that some are."""
    variable = subject.variable
    if variable.error.is_log or not subject.is_open("positive") or not _recorded(subject).min(initial=np.inf) >= 0:
        return
    if _expected_negatives(subject) > NEGATIVES:
        why = f"{subject.name} is never recorded as negative"
        if step := lognormal(subject, why):
            yield replace(step, least=0.0)
        finding = f"{why}, so it is bounded at zero"
        yield Widening(finding, least=HARMLESS_BOUND, variable=subject.name, options={"positive": True})


def floor(subject: Subject) -> Iterator[Widening]:
    """Where exact values settle the sign and yet a bound would distort the law, as in a column with many zeros."""
    observed = subject.variable.observed
    is_settled = not (observed.counts.any() or observed.is_bounded.any())
    if is_settled and any("positive" in step.options for step in positivity(subject)):
        finding = f"{subject.name} is never recorded as negative, so no value is imputed below zero"
        yield Widening(finding, least=None, variable=subject.name, options={"positive": IMPUTED})


def _expected_negatives(subject: Subject) -> float:
    """Taking each unknown value to be normal, about a line through the rough values and with the scatter of a draw."""
    observed, rough = subject.variable.observed, subject.variable.guesses[subject.name]
    drawn, total = subject.snapshot.draw[subject.name][0], 0.0
    is_unknown = np.isnan(observed.known) & ~(observed.floor >= 0)
    if (chosen := is_unknown & (observed.counts > 0)).sum() >= LEAST_ROWS:
        left = unexplained(drawn[chosen], rough[None, chosen])
        total += ndtr((left - drawn[chosen]) / left.std()).sum()
    mean, sd = drawn.mean(), drawn.std()
    below = ndtr((np.fmin(observed.limit, np.inf) - mean) / sd)[is_unknown & (observed.counts == 0)]
    return float(total + (ndtr(-mean / sd) / np.maximum(below, 1e-300)).sum())


def spread(subject: Subject) -> Iterator[Widening]:
    """A spread that differs along a term changes how far the readings are shrunk there, which looks like an
    interaction."""
    units, _, residuals, _ = subject.residuals
    for text, (columns, interacts) in subject.terms.items() if subject.is_open("spread") else ():
        yield Widening(
            f"The spread of {subject.name} differs with {text}, so its sd has a log-linear model",
            association(residuals**2, columns[:, units]),
            DIRECT / 2 if interacts else INDIRECT / len(subject.terms),
            subject.doubt if interacts else subject.shape_leverage * (1.0 if subject.is_curved else subject.strength),
            variable=subject.name,
            options={"spread": text},
        )
