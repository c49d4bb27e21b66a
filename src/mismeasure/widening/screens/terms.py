"""The exposure model lacks something that the outcome is adjusted for.

The slope is then learnt where the true values vary less than the model thinks, and is corrected too little.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import matrix_power

from mismeasure.arrays import Array
from mismeasure.model.description import Field
from mismeasure.study.covariates.ordering import has_many_levels, spell_terms
from mismeasure.study.formula.expressions import spell_expression, variables
from mismeasure.study.formula.model_matrix import evaluate_design, learn_design
from mismeasure.study.formula.parser import Grouped, Product, Terms, names_in
from mismeasure.study.formula.splines import ns
from mismeasure.study.predictor.units import combine
from mismeasure.study.study import Study
from mismeasure.widening.statistics import (
    LEAST_ROWS,
    association,
    unexplained,
    variance_component,
)
from mismeasure.widening.step import INDIRECT, Widening
from mismeasure.widening.subject import Subject
from mismeasure.wording import listed

REACH = 3  # in steps between neighbours: the distance over which a structured effect is looked for
ENTRY_DF = 3


def adjusts_beyond_terms(study: Study) -> bool:
    specification, terms = study.specification, study.specification.formula.terms
    return bool(terms.groups or terms.strata or specification.offsets or specification.entry)


def missing_terms(subject: Subject) -> Iterator[Widening]:
    """What `given` states is left alone, and so is a stated x~sigma, which is the spread about the default terms."""
    study, name = subject.study, subject.name
    if not subject.variable.error.law.takes_default or f"{name}~sigma" in study.stated:
        return
    if not adjusts_beyond_terms(study):
        return
    units, _, residuals, _ = subject.residuals
    rows = np.unique(subject.variable.units.codes, return_index=True)[1][units]

    def adding(text: str, what: str, chance: float) -> Widening:
        finding = f"{name} depends on {what}, so its exposure model has that too"
        given = f"{subject.option('given') or '.'} + {text}"
        return Widening(finding, chance, least=None, variable=name, options={"given": given})

    for text, what, columns in _fixed(study, rows):
        if text not in (subject.option("given") or ""):
            left = unexplained(columns, subject.columns[:, units])
            yield adding(text, what, association(residuals, left[left.var(1) > 1e-9 * columns.var(1)]))
    terms = study.specification.formula.terms
    strata = [Grouped(((),), (one,)) for one in terms.strata if has_many_levels(subject.variable.units.frame, one)]
    for group in (*terms.groups, *strata):
        if all(group.columns != own.columns for own in study.given[name].groups):
            yield adding(*_random(study, group, rows, residuals))


def missing_effects(subject: Subject) -> Iterator[Widening]:
    study, name = subject.study, subject.name
    if (
        not (study.specification.effects and subject.is_open("effects"))
        or not subject.variable.error.law.takes_default
        or f"{name}~sigma" in study.stated
    ):
        return
    units, _, residuals, _ = subject.residuals
    rows = np.unique(subject.variable.units.codes, return_index=True)[1][units]
    chances = {key: _structured(study, key, rows, residuals) for key in study.specification.effects}
    if chosen := tuple(key for key, chance in chances.items() if chance < INDIRECT):
        finding = f"{name} follows {listed(chosen)}, so its exposure model has that effect too"
        yield Widening(finding, min(chances.values()), least=None, variable=name, options={"effects": chosen})


def _fixed(study: Study, rows: Array) -> Iterator[tuple[str, str, Array]]:
    """The offsets and the time of entry: their text as terms, what they are, and their columns in these rows."""
    specification = study.specification
    entry = [] if specification.entry is None else [specification.entry]
    for expression in (*specification.offsets, *entry):
        if variables(expression) and (text := spell_expression(expression)):
            values = study.scope.column(expression)[rows]
            if not np.isfinite(values).all() or not np.ptp(values):
                continue
            if expression in entry and len(np.unique(values)) > LEAST_ROWS:
                curves = ns(values, ENTRY_DF).functions.values()
                yield f"ns({text}, df={ENTRY_DF})", "the time of entry", np.array([curve(values) for curve in curves])
            else:
                what = "the time of entry" if expression in entry else "the offset"
                yield text if isinstance(expression, str) else f"I({text})", what, values[None]


def _loadings(index: Array, values: Array | None = None, size: int | None = None) -> Any:
    entries = np.ones(len(index)) if values is None else values
    return sparse.csr_array((entries, index, np.arange(len(index) + 1)), (len(index), size or int(index.max()) + 1))


def _random(study: Study, group: Grouped, rows: Array, residuals: Array) -> tuple[str, str, float]:
    """The group's intercept, with those of its error-free slopes along which the residuals have trends of their own."""
    label = ":".join(group.columns)
    codes = combine(study.rows.frame, group.columns).codes[rows]
    identity, sizes = sparse.eye_array(int(codes.max()) + 1), np.maximum(np.bincount(codes), 1)
    chances: dict[Product, float] = {(): variance_component(residuals, _loadings(codes), identity)}
    within = _without_intercepts(residuals, codes, sizes)
    for term in (term for term in group.terms if term and not set(names_in(term)) & set(study.variables)):
        for column in evaluate_design(learn_design([(), term], study.scope)[1:], study.scope)[:, rows]:
            centred = column - (np.bincount(codes, column) / sizes)[codes]
            chance = variance_component(within, _loadings(codes, centred), identity)
            chances[term] = min(chance, chances.get(term, 1.0))
    kept = ((), *(term for term, chance in chances.items() if term and chance < INDIRECT))
    what = f"the level of {label}" + " and its own trend there" * (len(kept) > 1)
    return spell_terms(Terms((), (group._replace(terms=kept),))), what, min(chances.values())


def _without_intercepts(residuals: Array, codes: Array, sizes: Array) -> Array:
    """Residuals that are independent and of variance one, if a random intercept is all that the groups share.

    Merely taking out each group's mean would leave them negatively correlated, which looks like a trend.
    """
    means = (np.bincount(codes, residuals) / sizes)[codes]
    deviations = residuals - means
    noise = deviations @ deviations / max(len(codes) - len(np.unique(codes)), 1) or 1.0
    shared = max(np.mean(residuals**2) - noise, 0.0)
    return deviations / np.sqrt(noise) + means / np.sqrt(noise + sizes[codes] * shared)


def _structured(study: Study, key: str, rows: Array, residuals: Array) -> float:
    """Whether the residuals are alike within the effect's levels, or within reach of each other."""
    source = study.effects[key].source
    link = next((link for link in study.table.links if link.source == source), None)
    if link is None:
        return 1.0
    field = next((field for field in study.model.fields if field.name == source), None)
    size = None if field is None else field.size
    loadings = sparse.csr_array(link.matrix)[rows] if link.index is None else _loadings(link.index[rows], size=size)
    kernels = [sparse.eye_array(loadings.shape[1]), *([] if field is None else [_nearness(field)])]
    return len(kernels) * min(variance_component(residuals, loadings, kernel) for kernel in kernels)


def _nearness(field: Field) -> Any:
    """The chance of a walk of a few steps between two nodes. A field with a basis is a walk over ordered levels."""
    if field.basis is None:
        neighbours = sparse.csr_array(sum(abs(sparse.csr_array(matrix)) for matrix in field.structures)).sign()
    else:
        neighbours = sparse.diags_array([1.0, 1.0, 1.0], offsets=[-1, 0, 1], shape=(field.size,) * 2)
    scale = sparse.diags_array(np.maximum(neighbours.sum(axis=1), 1) ** -0.5)
    return matrix_power(sparse.csr_array(scale @ neighbours @ scale), REACH)
