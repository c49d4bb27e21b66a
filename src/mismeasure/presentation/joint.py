"""Paths and competing causes in words."""

from collections.abc import Iterator

import numpy as np

from mismeasure.model.likelihoods.hazards import HazardsLikelihood
from mismeasure.model.roles import Role
from mismeasure.study.covariates.ordering import spell_terms
from mismeasure.study.study import Study
from mismeasure.study.trajectory.path import Path
from mismeasure.wording import counted


def describe_paths(study: Study) -> Iterator[str]:
    if study.joint:
        yield from map(_describe, study.joint.paths.values())
        if any(len(vine.terms) > 2 for vine in study.joint.vines):
            yield "A pcor is a correlation given the terms between the two; correlations() has the plain ones."


def _describe(path: Path) -> str:
    (measured,), counts, beyond = path.error.options["measured"], path.counts, np.count_nonzero(path.visits.side)
    sentences = [
        f"{path.name} changes with {path.error.options['time']}{', on the log scale' * path.error.is_log}",
        f"Its path is {spell_terms(path.terms)}",
        f"It has {counted(counts.sum(), 'reading')} in {measured}, up to {counts.max()} for one person",
        *[f"Beyond a limit: {counted(beyond, 'reading')}"] * bool(beyond),
        *[f"People with no reading: {np.count_nonzero(counts == 0):,}"] * bool((counts == 0).any()),
    ]
    return f"{'. '.join(sentences)}."


def describe_causes(study: Study) -> Iterator[str]:
    for equation in study.table.equations:
        if equation.role == Role.COMPETING and isinstance(equation.likelihood, HazardsLikelihood):
            events = counted(np.sum(equation.likelihood.event), "event")
            yield f"Competing cause {equation.owner}: {events}, and a hazard of its own, under {equation.owner}~."
