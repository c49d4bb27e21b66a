"""Errors that are not as written: wild, uneven, shifted or correlated. Replicates and exact values show them."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import combinations

import numpy as np
from scipy.special import stdtr

from mismeasure.model.priors import Prior
from mismeasure.study.covariates.contrasts import paired_errors
from mismeasure.study.formula.expressions import quoted
from mismeasure.study.residuals.classes import class_count
from mismeasure.study.study import Study
from mismeasure.widening.screens.law import combinations_left, lognormal
from mismeasure.widening.statistics import (
    LEAST_ROWS,
    association,
    kurtosis,
    partial_association,
)
from mismeasure.widening.step import DIRECT, INDIRECT, Widening
from mismeasure.widening.subject import ERROR_LEVERAGE, Subject
from mismeasure.wording import listed

CONFIRMED = 10.0  # twice the gain, where choosing whom to measure again could have misled the screen
MOST_WILD_READINGS = 4  # of one value; beyond that a wild one has little weight, and would cost a class each


def _is_estimated(subject: Subject) -> bool:
    """A known sd is the user's statement of the error's size in every row."""
    error = subject.variable.error
    return error.replicates is not None and isinstance(error.sd, Prior | None) and len(subject.errors[0]) >= LEAST_ROWS


def wild(subject: Subject) -> Iterator[Widening]:
    """Not beside an error that changes with the level, as each class would then need a quadrature of its own."""
    if subject.option("lognormal") or subject.option("error_spread") == quoted(subject.name):
        return
    if not (_is_estimated(subject) and subject.is_open("wild")):
        return
    count, classes = len(subject.readings[0]), class_count(subject.option("classes"))
    if count <= MOST_WILD_READINGS and (count + 2) * classes <= combinations_left(subject.study, subject.name):
        excess, chance = kurtosis(subject.errors[0])
        finding = f"Some readings of {subject.name} are wild (excess kurtosis {excess:.1f}), so that is allowed for"
        chance = min(chance, kurtosis(subject.residuals.standard)[1])
        yield Widening(finding, chance, leverage=subject.error_leverage, variable=subject.name, options={"wild": True})


def uneven(subject: Subject) -> Iterator[Widening]:
    """An error that grows with the level looks like a bend, and one that differs between groups like an interaction."""
    if not _is_estimated(subject):
        return
    name, (errors, units, levels) = subject.name, subject.errors
    chance = association(np.abs(errors), np.argsort(np.argsort(levels)) * 1.0)
    allowed, leverage = (DIRECT / 4, 1.0) if subject.is_curved else (INDIRECT, subject.error_leverage)
    if step := lognormal(subject, f"The error of {name} grows with its level"):
        yield replace(step, chance=chance, allowed=allowed, leverage=leverage)
    if not subject.is_open("error_spread"):
        return
    spread = partial(Widening, variable=name)
    finding = f"The error of {name} changes with {{}}, so its sd has a log-linear model"
    if not (subject.option("wild") or subject.variable.error.is_log):
        yield spread(finding.format("its level"), chance, allowed, leverage, options={"error_spread": quoted(name)})
    for text, (columns, interacts) in subject.terms.items() if subject.variable.error.external is None else ():
        chance = association(np.abs(errors), columns[:, units])
        allowed, leverage = (DIRECT / 2, 1.0) if interacts else (INDIRECT / len(subject.terms), subject.error_leverage)
        yield spread(finding.format(text), chance, allowed, leverage, options={"error_spread": text})


def unlike_columns(subject: Subject) -> Iterator[Widening]:
    """Columns whose means or errors differ. The likelihood then tells that from a choice of whom to read again."""
    error, (values, _) = subject.variable.error, subject.readings
    if error.replicates is None or error.readings is not None or len(values) < 2:
        return
    shifts, scales = [1.0], [1.0]
    for later in values[1:]:
        both = ~np.isnan(values[0] + later)
        gaps, sums = (values[0] - later)[both], (values[0] + later)[both]
        if len(gaps) >= LEAST_ROWS and np.ptp(gaps):
            shifts.append(2 * stdtr(len(gaps) - 1, -abs(gaps.mean()) * np.sqrt(len(gaps)) / gaps.std(ddof=1)))
            scales.append(association(gaps, sums))
    step, columns = partial(Widening, variable=subject.name, least=CONFIRMED), listed(error.measured)
    if subject.is_open("shift"):
        finding = f"{columns} differ on average, so each after the first has its own shift"
        yield step(finding, min(shifts) * (len(values) - 1), leverage=ERROR_LEVERAGE, options={"shift": True})
    if subject.is_open("unequal") and _is_estimated(subject):
        finding = f"{columns} are not equally precise, so each has its own error sd"
        yield step(finding, min(scales) * (len(values) - 1), 4 * INDIRECT, options={"unequal": True})


def biased(subject: Subject) -> Iterator[Widening]:
    """A lone column of readings that exact values show to lie off the line w = x."""
    error, observed = subject.variable.error, subject.variable.observed
    is_plain = set(error.stated) <= {"measured", "validation", "given", "effects", "by"} and len(error.measured) == 1
    is_plain &= error.replicates is not None and not error.is_mixture and subject.name not in error.measured
    if not is_plain or f"{subject.name}~error_sd" in subject.study.stated:
        return
    both = ~np.isnan(observed.exact + subject.readings[0][0])
    if (count := int(both.sum())) >= LEAST_ROWS:
        gaps, (column,) = (subject.readings[0][0] - observed.exact)[both], error.measured
        offset = 2 * stdtr(count - 1, -abs(gaps.mean()) * np.sqrt(count) / gaps.std(ddof=1))
        tilts = [
            association(gaps, one[:, both]) for one in (observed.exact[None], *(t for t, _ in subject.terms.values()))
        ]
        finding = (
            f"{column} is biased where {subject.name} is known exactly, so it is a surrogate with a line of its own"
        )
        chance = min(offset, tilts[0], min(tilts) * len(tilts))
        options = {"measured": None, "surrogates": column}
        yield Widening(finding, chance, 2 * INDIRECT, least=CONFIRMED, variable=subject.name, options=options)


def differential(subject: Subject) -> Iterator[Widening]:
    """Readings that, beside exact values, depend on the outcome too, as when cases recall more than controls.

    The likelihood cannot confirm this without the outcome's own model, so the screen is conclusive.
    """
    study, variable, error = subject.study, subject.variable, subject.variable.error
    outcome = study.specification.outcomes[-1]
    if not (subject.is_open("differential") and error.measured and error.readings is None) or variable.is_factor:
        return
    if outcome in study.variables or variable.units.groups is not None or subject.name in error.measured:
        return
    y, exact = study.family.linear_response(study.response), variable.observed.exact
    gaps = variable.observed.readings[~variable.observed.readings.censored].means(len(y)) - exact
    if np.count_nonzero(both := ~np.isnan(gaps + y)) < LEAST_ROWS:
        return
    columns = np.array([y * exact, y * (1 - exact)] if variable.levels else [y])[:, both]
    known = np.vstack([exact, subject.columns])[:, both]
    weights = study.survey.weights if study.survey else np.ones(len(y))
    chance = partial_association(gaps[both], columns, known, weights[both])
    step = partial(Widening, chance=chance, allowed=2 * INDIRECT, least=None, variable=subject.name)
    finding = f"The error of {subject.name} depends on {outcome}, so"
    if len(study.rows.frame.categories(outcome).levels) == 2:
        yield step(f"{finding} each level of that has its own", options={"differential": outcome})
    elif len(error.measured) == 1 and not (variable.levels or error.indirect):
        terms = " + ".join([*subject.terms, quoted(outcome)])
        options = {"measured": None, "surrogates": {error.measured[0]: terms}}
        yield step(f"{finding} {error.measured[0]} is a surrogate with a term for it", options=options)


def correlated(study: Study) -> Iterator[Widening]:
    """Once any pair of errors is plainly correlated, so is every pair that was read on the same occasions."""
    stated = {frozenset(pair) for pair in study.specification.correlated_errors}
    names = [name for name, v in study.variables.items() if v.error.replicates and v.units.groups is None]
    found = {}
    for pair in (pair for pair in combinations(names, 2) if frozenset(pair) not in stated):
        first, second = paired_errors(*(study.variables[name] for name in pair))
        if len(first) >= LEAST_ROWS and np.ptp(first) * np.ptp(second):
            found[pair] = association(first, second), float(np.corrcoef(first, second)[0, 1])
    if found:
        involved = {name for pair, (chance, _) in found.items() if chance < DIRECT for name in pair}
        pairs, (a, b) = [pair for pair in found if involved.issuperset(pair)], min(found, key=found.__getitem__)
        finding = f"The errors of {a} and {b} are correlated ({found[a, b][1]:.2f})" + ", as are others" * (
            len(pairs) > 1
        )
        chance = found[a, b][0] * len(found)
        yield Widening(
            f"{finding}, so that is estimated", chance, DIRECT / 2, least=None, correlations=dict.fromkeys(pairs)
        )
