"""The covariates' effects in words and rounded figures. The tables come from `analysis.predict.effects`."""

import math
from collections.abc import Iterator, Mapping

import pandas as pd

from mismeasure.presentation.publication import EffectsTable
from mismeasure.presentation.sections import Section
from mismeasure.results.intervals import USUAL, Interval
from mismeasure.study.study import Study


def rounded(low: float, estimate: float, high: float, is_ratio: bool) -> tuple[str, str]:
    """The estimate and its interval, to two digits of the interval's width. A ratio has two decimals or more."""
    width = min(high - low, 10 * estimate) if is_ratio else high - low
    place = math.floor(math.log10(width)) - 1 if 0 < width < math.inf else -2

    def shown(value: float) -> str:
        if math.isnan(value):
            return "-"
        if place < -7 or abs(value) > 1e9 or (is_ratio and (0 < value < 10 ** min(place, -2) or value > 1e4)):
            return f"{value:.2g}" if is_ratio and not 0.5 < value < 2 else f"{value:.4g}"
        return f"{value:.{max(-place, 2 * is_ratio)}f}"

    return shown(estimate), f"({shown(low)}, {shown(high)})"


def _pairs(study: Study, row: pd.Series, prefixes: list[str]) -> Iterator[tuple[str, str]]:
    for prefix in prefixes:
        yield rounded(row[f"{prefix}low"], row[f"{prefix}estimate"], row[f"{prefix}high"], bool(study.family.ratio))


def answer(study: Study, table: pd.DataFrame, is_corrected: bool) -> Section:
    """What a printout leads with."""
    measure, prefixes = study.family.ratio or "difference", ["", *["naive "] * ("naive estimate" in table)]
    rows = [["", "corrected" if is_corrected else measure, USUAL.title, *["naive", USUAL.title] * (len(prefixes) - 1)]]
    for _, row in table[~table["is_reference"].astype(bool)].iterrows():
        cells = [cell for pair in _pairs(study, row, prefixes) for cell in pair]
        rows.append([f"{row['covariate']} {row['contrast']}", *cells])
    heading = f"{measure[0].upper()}{measure[1:]}s" + ", after and before the correction" * (len(prefixes) > 1)
    return Section(heading, (), rows if rows[1:] else ())


def for_publication(
    study: Study, table: pd.DataFrame, labels: Mapping[str, str], interval: Interval, method: str, is_corrected: bool
) -> EffectsTable:
    measure, counts = study.family.ratio or "difference", ["rows", *["events"] * bool(table["events"].notna().all())]
    columns = {"naive ": f"Naive {measure}"} if "naive estimate" in table else {}
    columns[""] = f"Corrected {measure}" if is_corrected else measure[0].upper() + measure[1:]
    rows = [
        ["Covariate", *["n", "Events"][: len(counts)], *(f"{name} ({interval.title})" for name in columns.values())]
    ]
    for _, row in table.iterrows():
        if row["is_reference"]:
            cells = [f"{int(bool(study.family.ratio))} (reference)"] * len(columns)
        else:
            cells = [" ".join(pair) for pair in _pairs(study, row, list(columns))]
        label = f"{labels.get(row['covariate'], row['covariate'])}: {row['step']}"
        rows.append([label, *(f"{row[count]:,.0f}" for count in counts), *cells])
    notes = [f"{study.family.title} of {study.response.label} in {study.response.seen.sum():,} rows, with {method}."]
    if is_corrected:
        names = ", ".join(labels.get(name, name) for name in (*study.variables, *study.specification.trajectories))
        notes.append(f"Corrected effects are those of the true values of {names}. Counts go by the recorded values.")
    figures = (
        table.drop(columns=["contrast", "is_reference"]).dropna(axis=1, how="all").set_index(["covariate", "step"])
    )
    return EffectsTable(f"{measure[0].upper()}{measure[1:]}s", rows, notes, figures)
