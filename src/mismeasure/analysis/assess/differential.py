"""Whether a test's sensitivity or specificity varies with the outcome or a covariate.

It is a score test. With P_i the chance that row i is truly in a class, and p that class's share of positive readings,
the score for a term z in their log odds is sum_i P_i (w_i - p) z_i. What the fitted parameters could absorb is
projected out, so the test also holds where the outcome decided who was validated.
"""

from collections.abc import Iterator

import numpy as np
from scipy.special import ndtr

from mismeasure.analysis.assess.scores import UnitScores, posterior_scores
from mismeasure.analysis.predict.contrasts import exact_columns
from mismeasure.arrays import Array
from mismeasure.presentation.checks import OK, SIGNIFICANT, WARNING, Finding
from mismeasure.results.posterior import Posterior
from mismeasure.study.covariates.variable import Variable
from mismeasure.study.formula.model_matrix import evaluate_design
from mismeasure.study.study import Study

LEAST_ROWS = 20  # in which a reading can be judged: beside an exact value or another reading
LARGE_CHANGE = 0.25  # in the log odds of a right reading, over two sds of the term
SAME = 0.05  # scores that differ by less are one score, worked out in two ways


def differential_misclassification(study: Study, posterior: Posterior) -> Iterator[Finding]:
    """Nothing is said of a survey, whose scores have another variance."""
    if study.survey:
        return
    tested = [one for name, one in study.variables.items() if name in study.given and _can_be_judged(one)]
    scores = posterior_scores(study, posterior) if tested else None
    for variable in tested:
        tests = [*_tests(study, variable, posterior.latent(variable.name)[:, 0], scores)]
        title, chance = f"Misclassification of {variable.name}", SIGNIFICANT / max(len(tests), 1)
        if failed := [test for test in tests if test[0] < chance and abs(test[1]) > LARGE_CHANGE]:
            p, change, accuracy, term = min(failed)
            yield Finding(
                title,
                WARNING,
                f"Its {accuracy} {'rises' if change > 0 else 'falls'} with {term} (p = {max(p, 1e-16):.1g}). Name a "
                "column that groups the rows by that as `differential`.",
            )
        else:
            yield Finding(title, OK, "It does not seem to vary with the outcome or the covariates.")


def _can_be_judged(variable: Variable) -> bool:
    observed = variable.observed
    pairs = observed.counts + ~np.isnan(observed.known) > 1
    return len(variable.levels or ()) == 2 and pairs.sum() >= LEAST_ROWS


def _tests(
    study: Study, variable: Variable, chance: Array, scores: UnitScores | None
) -> Iterator[tuple[float, float, str, str]]:
    """For each class and term: the p-value, and a first estimate of the change in the log odds of a right reading."""
    readings, codes, size = variable.observed.readings, variable.units.codes, variable.units.rows
    first = np.unique(codes, return_index=True)[1][readings.unit]  # a row of each reading's unit
    units = readings.unit if scores is None else scores.units[first]
    count, parts = size if scores is None else len(scores.scores), {}
    for accuracy, share, right in (
        ("sensitivity", chance, readings.value),
        ("specificity", 1 - chance, 1 - readings.value),
    ):
        weight = share[readings.unit]
        mean = (np.bincount(readings.level, weight * right) / np.maximum(np.bincount(readings.level, weight), 1e-300))[
            readings.level
        ]
        parts[accuracy] = weight * (right - mean), weight * mean * (1 - mean)
    levels = np.unique(readings.level)
    fitted = [np.bincount(units, part * (readings.level == k), count) for part, _ in parts.values() for k in levels]
    absorbed = np.column_stack(fitted if scores is None else [*fitted, scores.scores])
    absorbed = absorbed / np.maximum(np.linalg.norm(absorbed, axis=0), 1e-300)
    inverse = np.linalg.pinv(absorbed, rcond=SAME)
    for term, values in _terms(study).items():
        values = (np.bincount(codes, values, size) / np.bincount(codes, minlength=size))[readings.unit]
        values -= (np.bincount(readings.level, values) / np.maximum(np.bincount(readings.level), 1))[readings.level]
        for accuracy, (part, information) in parts.items() if values.std() > 1e-9 * np.abs(values).max() > 0 else ():
            standard = values / values.std()
            score = np.bincount(units, part * standard, count)
            left = score - absorbed @ (inverse @ score)
            # Few wrong readings can make the score's own scatter far too small.
            shortfall = max(float(information @ standard**2 / (part**2 @ standard**2 + 1e-300)), 1.0)
            variance = max(float(left @ left), 1e-300)
            yield (
                float(2 * ndtr(-abs(left.sum()) / np.sqrt(variance * shortfall))),
                2 * left.sum() / variance,
                accuracy,
                term,
            )


def _terms(study: Study) -> dict[str, Array]:
    """The outcome, and the columns of its design that hold no true value."""
    design = exact_columns(study)
    outcome = study.family.linear_response(study.response)
    terms = {"the outcome": np.where(np.isnan(outcome), np.nanmean(outcome), outcome)}
    return terms | {
        column.name: np.nan_to_num(row) for column, row in zip(design, evaluate_design(design, study.scope))
    }
