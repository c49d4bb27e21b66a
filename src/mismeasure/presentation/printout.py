"""A fit in words: the model, what became of every row, the estimates beside the naive ones, and the priors."""

import math
import textwrap
from collections.abc import Iterator
from dataclasses import astuple

import numpy as np
import pandas as pd

from mismeasure.arrays import Numeric
from mismeasure.model.parameters import Parameter
from mismeasure.model.priors import GaussianPrior, Prior
from mismeasure.study.formula import Terms
from mismeasure.study.naive import naive_values
from mismeasure.study.study import Study
from mismeasure.study.variables import Variable

WIDTH = 100
FAMILIES = {
    "gaussian": ("Linear regression", "differences in the mean"),
    "binomial": ("Logistic regression", "log odds ratios"),
    "poisson": ("Poisson regression", "log rate ratios"),
    "weibull": ("Weibull regression", "log hazard ratios"),
    "cox": ("Cox regression", "log hazard ratios"),
}
PRIOR_BOUND = 0.4  # of the prior's sd; under separation about 0.6 of it remains, however many rows there are


def printout(study: Study, summary: pd.DataFrame, naive: pd.DataFrame | str | None) -> str:
    """`naive` is the summary of the fit that ignores the errors, or the reason that there is none."""
    specification = study.specification
    title, meaning = FAMILIES[specification.family]
    shown = summary.drop(index=list(_baseline(study)), errors="ignore")
    sections = [
        [f"{title}: {specification.formula.text.strip()}", *_wrap(_design(study), "")],
        _section("Rows", _rows(study)),
        _section("True values", (_describe(study, variable) for variable in study.variables.values())),
        [f"Estimates (the outcome's coefficients are {meaning})", *_table(shown, naive)],
        _wrap(_notes(study, summary, naive)),
        _section("Reliability", (line for v in study.variables.values() for line in _reliability(study, v, summary))),
        _priors(study),
    ]
    return "\n\n".join("\n".join(lines) for lines in sections if lines)


def _wrap(sentences: Iterator[str], indent: str = "  ") -> list[str]:
    wrapper = textwrap.TextWrapper(WIDTH, indent, indent + "  ", break_on_hyphens=False, break_long_words=False)
    return [wrapper.fill(sentence) for sentence in sentences]


def _section(heading: str, sentences: Iterator[str]) -> list[str]:
    lines = _wrap(sentences)
    return [heading, *lines] if lines else []


def _baseline(study: Study) -> tuple[str, ...]:
    names = study.outcome.hyperparameters.get("baseline", ())
    assert isinstance(names, tuple)
    return names


def _count(number: Numeric, noun: str) -> str:
    return f"{int(number):,} {noun}{'s' * (int(number) != 1)}"


def _listed(names: list[str]) -> str:
    return " and ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))


def _design(study: Study) -> Iterator[str]:
    if pieces := len(_baseline(study)):
        yield f"The baseline hazard has {_count(pieces, 'constant piece')}, which summary() lists."
    for name, effect in study.builder.effects.items():
        component = study.specification.effects.get(name)
        kind = "Random effect" if component is None else f"{type(component).__name__} effect"
        yield f"{kind} {name}: {_count(len(effect.levels), 'level')}."


def _rows(study: Study) -> Iterator[str]:
    rows, response = study.rows, study.response
    events = ""
    if study.specification.family in ("weibull", "cox"):
        events = f", with {_count(response.event[response.seen].sum(), 'event')}"
    elif study.specification.family == "binomial":
        events = f", with {_count(response.y[response.seen].sum(), 'event')}"
    yield f"{rows.frame.rows:,} of {_count(rows.source.rows, 'row')} used{events}."
    for reason, count in rows.dropped.items():
        yield f"Dropped {_count(count, 'row')} {reason}."
    if absent := np.count_nonzero(~response.seen):
        use = ", kept for the models of the true values" * bool(study.variables)
        yield f"No outcome in {_count(absent, 'row')}{use}."


def _describe(study: Study, variable: Variable) -> str:
    error, evidence = variable.error, variable.evidence
    measured, is_exact = _listed(list(error.measured)), ~np.isnan(np.fmax(evidence.exact, evidence.read_exactly))
    sentences = [
        {
            "classical": f"is read with classical error by {measured}" if measured else "is measured indirectly",
            "berkson": f"scatters about {measured} with Berkson error",
            "mixture": f"is read by {measured} with both classical and Berkson error",
            "censored": "is exact unless it is below a limit",
            "missing": "is exact where it is not missing",
            "misclassified": f"is binary, and may be misclassified by {measured}",
        }[error.kind]
        + ", on the log scale" * (error.transform == "log")
    ]
    for role, columns in (("Surrogate", error.surrogates), ("Instrument", error.instruments)):
        sentences += [f"{role} {c}: {_count(np.isfinite(evidence.indirect[c]).sum(), 'value')}" for c in columns]
    sentences += [f"The error depends on {error.differential}"] * bool(error.differential)
    sentences += [f"An external study has {_count(sample.sheet.rows, 'row')}" for sample in variable.samples[1:]]
    if variable.name in study.given and (terms := _terms(study.given[variable.name])):
        sentences.append(f"It is modelled given {terms}")
    counts = {
        "exact": is_exact,
        "below a limit": ~np.isnan(evidence.limit),
        "with one reading": evidence.counts == 1,
        "with several readings": evidence.counts > 1,
        "with a reading below its limit": evidence.readings.total(evidence.readings.below, len(is_exact)) > 0,
        "with no measurement": ~evidence.is_informed,
    }
    if parts := [f"{np.count_nonzero(chosen):,} {label}" for label, chosen in counts.items() if chosen.any()]:
        units = "rows" if variable.sheet.groups is None else f"levels of {error.by}"
        sentences.append(f"Of {variable.sheet.rows:,} {units}: {', '.join(parts)}")
    return f"{variable.name} {'. '.join(sentences)}."


def _terms(terms: Terms) -> str:
    names = [":".join(factor.name for factor in term) for term in terms.fixed if term]
    names += [f"a random effect of {':'.join(group.columns)}" for group in terms.groups]
    return _listed(names)


def _number(value: float, sd: float) -> str:
    """With enough digits to show two of the sd, and at least three decimals for values of ordinary size."""
    place = math.floor(math.log10(sd)) - 1 if 0 < sd < math.inf else -3
    if -7 <= place <= 6:
        return f"{value:.{max(-place, 3 if sd < 1 else 0)}f}"
    return f"{value:.3e}"


def _estimate(row: pd.Series) -> list[str]:
    mean, sd, low, high = (_number(row[column], row["sd"]) for column in ("mean", "sd", "q2.5", "q97.5"))
    return [mean, sd, f"({low}, {high})"]


def _table(summary: pd.DataFrame, naive: pd.DataFrame | str | None) -> list[str]:
    rows = [["", "mean", "sd", "95% interval"], *([str(name), *_estimate(row)] for name, row in summary.iterrows())]
    if isinstance(naive, pd.DataFrame):
        rows[0] += ["naive", "95% interval"]
        for row in rows[1:]:
            row += _estimate(naive.loc[row[0]])[::2] if row[0] in naive.index else ["", ""]
    first, *widths = (max(map(len, column)) for column in zip(*rows))
    return ["  ".join(["", name.ljust(first), *map(str.rjust, cells, widths)]).rstrip() for name, *cells in rows]


def _notes(study: Study, summary: pd.DataFrame, naive: pd.DataFrame | str | None) -> Iterator[str]:
    if isinstance(naive, str):
        yield f"There is no naive fit to compare with. {naive}"
    elif naive is not None:
        stand_ins = [naive_values(variable) for variable in study.variables.values()]
        rows = np.count_nonzero(study.response.seen & ~np.isnan(sum(one.values for one in stand_ins)))
        used = "; ".join(one.description for one in stand_ins)
        yield f"The naive fit has {_count(rows, 'row')} and takes as exact: {used}."
    if bounded := [p.name for p in study.model.parameters if _is_prior_bound(study, p, summary)]:
        yield (
            f"The data say little about {_listed(bounded)} in at least one direction, as when a covariate separates "
            "the outcomes: the default prior bounds the estimate."
        )


def _is_prior_bound(study: Study, parameter: Parameter, summary: pd.DataFrame) -> bool:
    if parameter.name in study.builder.stated or parameter.centring or not isinstance(parameter.prior, GaussianPrior):
        return False
    return bool(summary.loc[parameter.name, "sd"] > PRIOR_BOUND * parameter.prior.sd)


def _reliability(study: Study, variable: Variable, summary: pd.DataFrame) -> Iterator[str]:
    """The true values' share of a reading's variance, with both variances at their posterior medians."""
    parameters, readings = study.builder.parameters, variable.evidence.readings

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


def _priors(study: Study) -> list[str]:
    baseline = _baseline(study)
    parameters = [p for p in study.model.parameters if p.name not in baseline or p.name in study.builder.stated]
    width, lines = max((len(parameter.name) for parameter in parameters), default=0), []
    for parameter in parameters:
        prior = parameter.prior
        if isinstance(prior, Prior):
            text = f"{type(prior).__name__}({', '.join(f'{value:.3g}' for value in astuple(prior))})"
        else:
            text = f"fixed at {prior:g}"
        origin = "" if parameter.name in study.builder.stated else "  default" + ", centred" * bool(parameter.centring)
        lines.append(f"  {parameter.name:{width}}  {text}{origin}")
    return ["Priors (a centred one applies at the means of the other terms)", *lines] if lines else []
