"""A calibration in words."""

import textwrap
from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from mismeasure.calibration.scheme import Instrument, Scheme

WIDTH = 100
TITLES = {"bayes": "Posterior", "ml": "Maximum-likelihood estimates (sd is the standard error)"}


def printout(
    scheme: Scheme, readings: pd.DataFrame, summary: pd.DataFrame, table: pd.DataFrame, record: Mapping[str, Any]
) -> str:
    sections = {
        f"Calibration against {scheme.reference}": _paragraphs(_substudies(scheme, readings)),
        "Methods": _paragraphs(_method(name, instrument) for name, instrument in scheme.methods.items()),
        "Shared": _paragraphs(f"{name} is {other}" for name, other in scheme.share.items()),
        TITLES[record["estimator"]]: _figures(summary.drop(columns="q50")),
        "Before and after the inverse regression: median (quartiles), CV in percent": _before_and_after(table),
    }
    return "\n\n".join(f"{heading}\n{text}" for heading, text in sections.items() if text)


def _paragraphs(sentences: Iterator[str]) -> str:
    return "\n".join(map(textwrap.TextWrapper(WIDTH, "  ", "    ", break_on_hyphens=False).fill, sentences))


def _figures(table: pd.DataFrame) -> str:
    return textwrap.indent(table.to_string(float_format="{:.4g}".format), "  ")


def _substudies(scheme: Scheme, readings: pd.DataFrame) -> Iterator[str]:
    for study, rows in readings.groupby("study", sort=False):
        counts = ", ".join(
            f"{count:,} by {method}" for method, count in rows["method"].value_counts(sort=False).items()
        )
        yield f"Substudy {study!r}: {rows['subject'].nunique():,} subjects. Readings: {counts}."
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


def _before_and_after(table: pd.DataFrame) -> str:
    shown = {"n": table["n"]}
    for stage in ("before", "after"):
        columns = table[[f"{name}_{stage}" for name in ("median", "q25", "q75", "cv")]]
        shown[stage] = pd.Series(
            ["{:.4g} ({:.4g}, {:.4g}), {:.1f}".format(*row) for row in columns.to_numpy()], table.index
        )
    return _figures(pd.DataFrame(shown).assign(r=table["correlation"].map("{:.3f}".format)).rename_axis([None, None]))
