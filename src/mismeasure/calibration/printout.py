"""A calibration in words."""

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from mismeasure.calibration.checks.diagnostics import STAGES
from mismeasure.calibration.spec.scheme import Instrument, Scheme
from mismeasure.presentation.sections import Section, estimate_cells


def sections(
    scheme: Scheme, readings: pd.DataFrame, summary: pd.DataFrame, table: pd.DataFrame, record: Mapping[str, Any]
) -> list[Section]:
    is_bayes = record["estimator"] == "bayes"
    heading = ["", "mean", "sd", "95% interval"] if is_bayes else ["", "estimate", "se", "95% interval"]
    estimates = [heading, *([str(name), *estimate_cells(row)] for name, row in summary.iterrows())]
    return [
        Section(f"Calibration against {scheme.reference}", [*_substudies(scheme, readings, record["empty_rows"])]),
        Section("Methods", [_method(name, instrument) for name, instrument in scheme.methods.items()]),
        Section("Shared parameters", [f"{name} is {other}" for name, other in scheme.share.items()]),
        Section("Estimates" if is_bayes else "Estimates by maximum likelihood", rows=estimates),
        Section("Before and after the inverse regression", rows=[*_before_and_after(table)], words=2),
    ]


def _substudies(scheme: Scheme, readings: pd.DataFrame, empty: int) -> Iterator[str]:
    for study, rows in readings.groupby("study", sort=False):
        counts = ", ".join(
            f"{count:,} by {method}" for method, count in rows["method"].value_counts(sort=False).items()
        )
        yield f"Substudy {study!r}: {rows['subject'].nunique():,} subjects. Readings: {counts}."
    if empty:
        yield f"Left out {empty:,} row{'s' * (empty > 1)} with no value."
    if scheme.has_occasions:
        yield "Readings of one occasion share its effect."


def _method(name: str, instrument: Instrument) -> str:
    count, parent = len(instrument.readers), instrument.parent
    parts = ["the reference" if parent is None else f"a line on {parent}" + " and its reader" * instrument.inherits]
    if instrument.reader_effects == "random":
        parts.append(f"random readers ({count} seen)")
    elif count:
        parts.append(f"{count} fixed readers, relative to {instrument.baseline}" if count > 1 else "one reader")
    parts.append("subject effects" if instrument.has_subject_effects else "no subject effects")
    typical = instrument.typical
    parts.append("constant variance" if typical is None else f"variance a power of the mean over {typical:.4g}")
    return f"{name}: {'; '.join(parts)}."


def _before_and_after(table: pd.DataFrame) -> Iterator[list[str]]:
    yield ["", "", "n", "median (quartiles)", "CV", "calibrated", "CV", "correlation"]
    for (study, method), row in table.to_dict("index").items():
        cells = [study, method, f"{row['n']:,}"]
        for stage in STAGES:
            median, low, high, cv = (row[f"{name}_{stage}"] for name in ("median", "q25", "q75", "cv"))
            cells += [f"{median:.4g} ({low:.4g}, {high:.4g})", f"{cv:.1f}%"]
        yield [*cells, f"{row['correlation']:.3f}"]
