"""A fit in words: the model, what became of every row, the estimates beside the naive ones, and the priors."""

from collections.abc import Iterator
from dataclasses import astuple
from typing import Any

import numpy as np
import pandas as pd

from mismeasure.model.likelihoods import BreslowLikelihood
from mismeasure.model.priors import Prior
from mismeasure.model.roles import Role
from mismeasure.presentation.checks import WARNING, Checks
from mismeasure.presentation.joint import describe_causes, describe_paths
from mismeasure.presentation.sections import Section, estimate_cells, figure
from mismeasure.study.covariates.naive import naive_values
from mismeasure.study.covariates.variable import Variable
from mismeasure.study.families.registry import FAMILIES
from mismeasure.study.formula.parser import Terms
from mismeasure.study.study import Study
from mismeasure.wording import counted, listed

MODELS = "Models of the true values"


def opening(study: Study) -> list[Section]:
    """The model and its data, whatever the method."""
    specification = study.specification
    return [
        Section(
            f"{study.family.title}: {specification.formula.text.strip()}", [*_design(study), *describe_causes(study)]
        ),
        Section("Rows", [*_rows(study)]),
        Section("Survey design", [*study.survey.describe()] if study.survey else []),
        Section("True values", [_describe(study, variable) for variable in study.variables.values()]),
        Section("Paths", [*describe_paths(study)]),
        Section("How the data widened the model", [*_widenings(study)]),
    ]


def _widenings(study: Study) -> Iterator[str]:
    wider = study.imputer or study
    if not wider.widenings:
        return
    yield from (f"{finding}." for finding in wider.widenings)
    specification = wider.specification
    family = wider.family
    is_named = family.name in FAMILIES and FAMILIES[family.name]() == family
    options: dict[str, Any] = {
        "family": family.name if is_named else family,
        "errors": dict(specification.written["errors"]),
    }
    options |= {"correlated_errors": dict(specification.correlated_errors)}
    stated = ", ".join(f"{name}={value!r}" for name, value in options.items() if value)
    if study.imputer is None:
        yield f"To state this model outright: {stated}, adapt=False."
    else:
        formula = specification.formula.text
        yield f"The estimates are those of your own model, on true values imputed by {formula!r} with {stated}."
    yield "With adapt=False and nothing else, the model is fitted as it was written."


def sections(
    study: Study,
    answer: Section,
    checks: Checks,
    summary: pd.DataFrame,
    naive: pd.DataFrame | str | None,
    bounded: list[str],
) -> list[Section]:
    """The `answer` leads, and then any check that failed. `naive` is the summary of the fit that ignores the errors, or
    the reason that there is none. `bounded` names the coefficients that rest on their default priors."""
    (title, *account), (main, rest) = opening(study), split(study, summary)
    failed = [f"{check}: {message}" for check, status, message in checks.findings if status == WARNING]
    notes, variables = [*_notes(study, naive, bounded)], study.variables.values()
    return [
        title,
        answer,
        Section("Checks that failed", failed),
        *account,
        Section(f"Estimates (the outcome's coefficients are {study.family.meaning})", notes, _table(main, naive)),
        Section("Reliability", [line for variable in variables for line in _reliability(study, variable, summary)]),
        Section("Stated priors", (), _priors(study, are_stated=True), 3),
        Section(MODELS, (), _table(rest, None) if len(rest) else (), is_detail=True),
        Section("What the correction changed", [*_changes(study, summary, naive)], is_detail=True),
        Section(
            "Default priors (a centred one applies at the means of the other terms)",
            (),
            _priors(study, are_stated=False),
            3,
            is_detail=True,
        ),
    ]


def split(study: Study, summary: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The outcome's parameters with the sizes of the errors, and the coefficients of the true values' own models."""
    shown = summary.drop(index=study.names(Role.BASELINE), errors="ignore")
    parameters = (study.parameters[name] for name in shown.index)
    is_rest = np.array(
        [p.role in (Role.EXPOSURE, Role.INDIRECT) or (p.role == Role.EFFECT and p.owner != "") for p in parameters],
        bool,
    )
    return shown[~is_rest], shown[is_rest]


def _design(study: Study) -> Iterator[str]:
    yield from study.family.describe(study.response)
    if isinstance(study.outcome.likelihood, BreslowLikelihood):
        rule = "Efron" if study.outcome.likelihood.efron else "Breslow"
        yield f"The baseline hazard is left free, as in the partial likelihood, with {rule}'s rule for tied times."
    elif pieces := len(study.names(Role.BASELINE)):
        yield f"The baseline hazard has {counted(pieces, 'constant piece')}, which summary() lists."
    for name, effect in study.effects.items():
        component = effect.component and effect.component.component
        kind = "Random effect" if component is None else f"{type(component).__name__} effect"
        size = effect.component.extent if effect.component else counted(len(effect.levels), "level")
        yield f"{kind} {name}: {size}."


def _rows(study: Study) -> Iterator[str]:
    rows, response = study.rows, study.response
    events = "" if (count := study.family.events(response)) is None else f", with {counted(count, 'event')}"
    yield f"{rows.frame.rows:,} of {counted(rows.source.rows, 'row')} used{events}."
    for reason, dropped in rows.dropped.items():
        yield f"Dropped {counted(dropped, 'row')} {reason}."
    if absent := np.count_nonzero(~response.seen):
        use = ", kept for the models of the true values" * bool(study.variables)
        yield f"No outcome in {counted(absent, 'row')}{use}."


def _describe(study: Study, variable: Variable) -> str:
    error, observed = variable.error, variable.observed
    is_exact, sentences = ~np.isnan(observed.known), [*filter(None, (part.describe(variable) for part in error.parts))]
    if not (error.measured or error.law.assigned or error.reads_own_column):
        sentences.insert(0, f"{variable.name} is measured indirectly")
    sentences[0] += ", on the log scale" * error.is_log
    sentences += [f"The error depends on {error.differential}"] * bool(error.differential)
    outside = "The table of readings elsewhere" if error.law.places else "An external study"
    sentences += [f"{outside} has {counted(sample.units.rows, 'row')}" for sample in variable.samples[1:]]
    if variable.name in study.given and (terms := _terms(study.given[variable.name])):
        sentences.append(f"It is modelled given {terms}")
    counts = {
        "exact": is_exact,
        "below a limit": observed.is_bounded & np.isnan(observed.floor),
        "between two limits": ~np.isnan(observed.limit + observed.floor),
        "above a limit": observed.is_bounded & np.isnan(observed.limit),
        "with one reading": observed.counts == 1,
        "with several readings": observed.counts > 1,
        "with a reading below its limit": observed.readings.total(observed.readings.below, len(is_exact)) > 0,
        "with a reading above its limit": observed.readings.total(observed.readings.above, len(is_exact)) > 0,
        "with no measurement": ~observed.is_informed,
    }
    if parts := [f"{np.count_nonzero(chosen):,} {label}" for label, chosen in counts.items() if chosen.any()]:
        units = "rows" if variable.units.groups is None else f"levels of {error.by}"
        sentences.append(f"Of {variable.units.rows:,} {units}: {', '.join(parts)}")
    return f"{'. '.join(sentences)}."


def _terms(terms: Terms) -> str:
    names = [":".join(factor.name for factor in term) for term in terms.fixed if term]
    names += [f"a random effect of {':'.join(group.columns)}" for group in terms.groups]
    return listed(names)


def _table(summary: pd.DataFrame, naive: pd.DataFrame | str | None) -> list[list[str]]:
    rows = [
        ["", "mean", "sd", "95% interval"],
        *([str(name), *estimate_cells(row)] for name, row in summary.iterrows()),
    ]
    if isinstance(naive, pd.DataFrame):
        rows[0] += ["naive", "95% interval"]
        for row in rows[1:]:
            row += estimate_cells(naive.loc[row[0]])[::2] if row[0] in naive.index else ["", ""]
    return rows


def _changes(study: Study, summary: pd.DataFrame, naive: pd.DataFrame | str | None) -> Iterator[str]:
    """For each true covariate's coefficients, and any other that moved by more than half its sd."""
    for column in study.design if isinstance(naive, pd.DataFrame) else ():
        assert isinstance(naive, pd.DataFrame)
        if not column.factors or column.name not in summary.index or column.name not in naive.index:
            continue
        new, old = summary.loc[column.name], naive.loc[column.name]
        is_true = study.parameters[column.name].kind != "coefficient"
        if is_true or abs(new["mean"] - old["mean"]) > 0.5 * new["sd"]:
            before, after = (figure(row["mean"], new["sd"]) for row in (old, new))
            width = (new["q97.5"] - new["q2.5"]) / (old["q97.5"] - old["q2.5"])
            yield f"{column.name}: from {before} to {after}, with an interval {width:.1f} times as wide."


def _notes(study: Study, naive: pd.DataFrame | str | None, bounded: list[str]) -> Iterator[str]:
    if isinstance(naive, str):
        yield f"There is no naive fit to compare with. {naive}"
    elif naive is not None and study.joint:
        yield "The naive fit takes as exact each marker's last reading, carried forward."
    elif naive is not None:
        stand_ins = [naive_values(variable) for variable in study.variables.values()]
        rows = np.count_nonzero(study.response.seen & ~np.isnan(sum(one.values for one in stand_ins)))
        limited = (bool(variable.observed.is_bounded.any()) for variable in study.variables.values())
        used = "; ".join(one.description + ", or its limit" * is_limited for one, is_limited in zip(stand_ins, limited))
        yield f"The naive fit has {counted(rows, 'row')} and takes as exact: {used}."
    if bounded:
        yield (
            f"The data say little about {listed(bounded)} in at least one direction, as when a covariate separates "
            "the outcomes: the default prior bounds the estimate."
        )


def _reliability(study: Study, variable: Variable, summary: pd.DataFrame) -> Iterator[str]:
    """The true values' share of a reading's variance, with both variances at their posterior medians."""
    parameters, readings = study.parameters, variable.observed.readings

    def typical(name: str) -> float:
        prior = parameters[name].prior
        return float(summary.loc[name, "q50"] if isinstance(prior, Prior) else prior)

    if f"{variable.name}~sigma" not in parameters:
        return
    given = study.given[variable.name]
    spread, is_adjusted = typical(f"{variable.name}~sigma") ** 2, len(given.fixed) > 1 or bool(given.groups)
    for level, suffix in enumerate(variable.suffixes):
        name, weights = f"{variable.name}~error_sd{suffix}", readings.weight[readings.level == level]
        noises = {}
        if len(weights):
            noises[f"One reading of {variable.name}"] = (typical(name) if name in parameters else 1) ** 2 / np.median(
                weights
            )
        for column in variable.error.indirect:
            if (slope := f"{column}~{variable.name}{suffix}") in parameters and typical(slope):
                noises[column] = (typical(f"{column}~sigma{suffix}") / typical(slope)) ** 2
        for label, noise in noises.items():
            rest = ", beyond what the other terms explain," * is_adjusted
            yield f"{label}{suffix}: {spread / (spread + noise):.0%} of its variance{rest} is signal."


def _priors(study: Study, are_stated: bool) -> list[list[str]]:
    unlisted, rows = (Role.BASELINE, Role.SHAPE), [["", "", ""]]
    for parameter in (p for p in study.model.parameters if p.role not in unlisted or p.name in study.stated):
        if (parameter.name in study.stated) != are_stated:
            continue
        prior = parameter.prior
        if isinstance(prior, Prior):
            text = f"{type(prior).__name__}({', '.join(f'{value:.3g}' for value in astuple(prior))})"
        else:
            text = f"fixed at {prior:g}"
        origin = "centred" * (bool(parameter.centring) and not are_stated)
        rows.append([parameter.name, text, origin])
    return rows if rows[1:] else []
